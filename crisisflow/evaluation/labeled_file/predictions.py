"""Score the posts of a labeled file, into the columns that `EnsembleEvaluator` reads."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from crisisflow.data.labels import Targets
from crisisflow.data.posts_table import get_label_column
from crisisflow.evaluation.ensemble import FILE, MEMBER_COLUMN_PREFIX, SINGLE_MODALITY_COLUMNS
from crisisflow.evaluation.labeled_file.models import EvaluatedModel
from crisisflow.evaluation.ranking import list_probability_columns
from crisisflow.heads import join_label_set, split_label_set
from crisisflow.inference.base import URGENCY, Predictor
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.inputs import InputRow
from crisisflow.io.image_sources import (
    ImageSources,
    resolve_image_sources,
    validate_image_directory,
)
from crisisflow.io.images import ImageError, hash_image
from crisisflow.text.language import UNSUPPORTED_LANGUAGE
from crisisflow.types import IMAGE, TEXT


def read_input_rows(
    posts: pd.DataFrame, input_fields: frozenset[str], image_directory: Path
) -> list[InputRow]:
    """Return a row with only `input_fields` for each of `posts`."""
    image_cells = [ImageSources()] * len(posts)
    if "photos" in input_fields:
        image_cells = resolve_image_sources(posts["image"], image_directory)
        validate_image_directory(image_cells)
    return [
        InputRow.from_text(
            text if "text" in input_fields else "",
            images.sources,
            time if "time" in input_fields and pd.notna(time) else None,
            (images.error,),
        )
        for text, time, images in zip(posts["text"], posts["time"], image_cells, strict=True)
    ]


def hash_row_images(row: InputRow) -> list[dict[str, str]]:
    """Return the `photos` cell of the posts table. Scoring reports the images that it omits."""
    records = []
    for source in row.images:
        with suppress(ImageError):
            records.append({"digest": hash_image(source)})
    return records


def predict_targets(
    model: EvaluatedModel,
    predictor: Predictor,
    posts: pd.DataFrame,
    rows: Sequence[InputRow],
    targets: Targets,
) -> dict[str, pd.DataFrame]:
    """Return a table with every row of `posts` for each of `targets`.

    `targets` may have classes that the model lacks, whose probability is 0. `predicted` is null
    where the model gives no label, and `is_scored` is false if it gives none for any target.
    """
    predictions = predictor.score_rows(rows)
    probabilities = predictor.get_probabilities(predictions)
    errors = pd.Series([prediction.error for prediction in predictions], posts.index, "str")
    shared_columns = posts[["event", "group", "has_surplus_cells"]].assign(
        part=FILE,
        source=FILE,
        error=errors,
        uncovered=errors.str.contains(UNSUPPORTED_LANGUAGE, regex=False),
        is_scored=[prediction.labels[0] is not None for prediction in predictions],
    )
    if predictor.has_urgency:
        shared_columns[URGENCY] = np.array([item.urgency for item in predictions], float)

    tables = {}
    for target, classes in targets.items():
        index = predictor.targets.index(target)
        labels = {"predicted": [prediction.labels[index] for prediction in predictions]}
        if isinstance(model.manifest, EnsembleManifest):
            for member_index, member in enumerate(model.manifest.members):
                labels[MEMBER_COLUMN_PREFIX + member] = [
                    prediction.member_labels[member_index] for prediction in predictions
                ]
            labels |= _predict_single_modalities(predictor, rows)
        label_table = pd.DataFrame(labels, posts.index, dtype="str")
        if target in model.thresholds:
            label_table = _reorder_label_sets(label_table, classes)
        class_table = pd.DataFrame(probabilities[target], posts.index, model.classes[target])
        class_table = class_table.reindex(columns=classes, fill_value=0.0)
        class_table.columns = list_probability_columns("predicted", classes)
        tables[target] = pd.concat([shared_columns, label_table, class_table], axis=1).assign(
            target=target,
            label=posts[get_label_column(target)],
            predicted_score=np.array([item.scores[index] for item in predictions], float),
        )
    return tables


def _predict_single_modalities(
    predictor: Predictor, rows: Sequence[InputRow]
) -> dict[str, list[str | None]]:
    """Label each row that has text and images from either alone. Other rows get None."""
    multimodal_rows = [row for row in rows if row.text and row.images]
    if not multimodal_rows:
        return {}
    text_predictions = predictor.score_rows([row._replace(images=()) for row in multimodal_rows])
    image_predictions = predictor.score_rows([row._replace(text="") for row in multimodal_rows])
    labels_by_row = {
        row: {TEXT: from_text.labels[0], IMAGE: from_image.labels[0]}
        for row, from_text, from_image in zip(
            multimodal_rows, text_predictions, image_predictions, strict=True
        )
        if None not in (from_text.labels[0], from_image.labels[0])
    }
    return {
        column: [labels_by_row.get(row, {}).get(modality) for row in rows]
        for modality, column in SINGLE_MODALITY_COLUMNS.items()
    }


def _reorder_label_sets(label_table: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Write each set in the order of `classes`, since an exact match compares the strings."""
    return label_table.map(
        lambda value: join_label_set(split_label_set(value), classes), na_action="ignore"
    ).astype("str")
