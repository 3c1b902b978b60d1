"""The interface of every trained model: raw posts in, the same rows with predictions out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from crisisflow.cache import BatchMemoizer
from crisisflow.config.columns import FieldPaths
from crisisflow.console import create_progress_bar
from crisisflow.errors import CrisisflowError, format_suggestion
from crisisflow.inference.explanations import Explainer
from crisisflow.inference.inputs import InputRow, RawPosts, RowReader, to_table
from crisisflow.inference.probabilities import get_probability_column, unpack_probabilities
from crisisflow.inference.triage_manifest import RELEVANCE
from crisisflow.io.columns import normalize_name
from crisisflow.io.image_sources import MAX_IMAGES_PER_POST
from crisisflow.io.record_text import to_post_text
from crisisflow.models.constraints import get_negative_classes
from crisisflow.types import Array, ImageSource

if TYPE_CHECKING:
    from PIL.Image import Image

    from crisisflow.locations.locator import Location, Locator

URGENCY = "urgency"
LOCATION_TYPES = {"locations": str, "place": str, "latitude": float, "longitude": float}
_POST_BATCH_SIZE = 4096
_IMAGE_BATCH_SIZE = 512
_STRING_DTYPE = pd.StringDtype(na_value=np.nan)


class Prediction(NamedTuple):
    """The result for one post.

    `labels` and `scores` are in the order of `Predictor.targets`, with None for a target that was
    not scored. `member_labels` has the label of each member of an ensemble. `urgency`, from 0 to 1,
    is None unless the post was scored by a predictor that `has_urgency`. `probabilities` is from
    `pack_probabilities`, or empty if the post was not scored.
    """

    labels: tuple[str | None, ...]
    scores: tuple[float | None, ...]
    error: str | None = None
    member_labels: tuple[str | None, ...] = ()
    urgency: float | None = None
    probabilities: bytes = b""

    def to_record(
        self, targets: Sequence[str], has_urgency: bool = False
    ) -> dict[str, str | float | None]:
        """Return the values keyed by output column. `has_urgency` keeps a null `urgency` too."""
        record: dict[str, str | float | None] = {}
        for target, label, score in zip(targets, self.labels, self.scores, strict=True):
            record[target] = label
            record[f"{target}_score"] = score
        if has_urgency or self.urgency is not None:
            record[URGENCY] = self.urgency
        record["error"] = self.error
        return record


class Predictor(ABC):
    """A trained model that reads `input_fields` of each post and adds the columns in `outputs`.

    The label of a target in `multi_label_targets` is a set of labels joined by `;`.
    """

    def __init__(
        self,
        classes: Mapping[str, list[str]],
        input_fields: frozenset[str],
        member_columns: Iterable[str] = (),
        *,
        multi_label_targets: Iterable[str] = (),
        has_urgency: bool = False,
    ) -> None:
        self.classes = dict(classes)
        self.targets = list(classes)
        self.input_fields = input_fields
        self.multi_label_targets = frozenset(multi_label_targets)
        self.has_urgency = has_urgency
        self.outputs = get_output_types(self.targets, has_urgency)
        self._member_columns = list(member_columns)
        self._row_cache = BatchMemoizer[InputRow, Prediction](_get_cache_key_size)

    @property
    def classes_(self) -> Array | list[Array]:
        """The sorted classes of `predict_proba`'s columns. A multi-target model has a list."""
        arrays = [np.array(sorted(classes), object) for classes in self.classes.values()]
        return arrays[0] if len(arrays) == 1 else arrays

    def predict(
        self,
        posts: RawPosts,
        text_column: str | None = None,
        image_column: str | None = None,
        image_folder: str | Path = ".",
        by_member: bool = False,
        explain: bool = False,
        map_folder: str | Path = "activation_maps",
        id_column: str | None = None,
        time_column: str | None = None,
        locate: bool | Locator = False,
        probabilities: bool = False,
    ) -> pd.DataFrame:
        """Return every row and column of `posts`, plus `<target>`, `<target>_score` and `error`.

        A model that `has_urgency` adds `urgency` before `error`.

        `posts` is a string, a list of strings, a list of dicts or a data frame. A cell of `image`
        holds one or more images, as bytes or as paths, absolute or relative to `image_folder`.
        A post is scored on its readable fields: `error` describes the others, and the label is
        missing if there are none. An input column named like an output column is renamed to
        `<name>_input`.

        The records of a known export are recognized. For others, each `*_column` argument takes a
        name or a dotted path. Unless the text is simply one column, the result also has the `id`,
        `text` and `created_at` that were read.

        `by_member` adds `<target>_by_<member>`, the label from each ensemble member. `explain`
        adds word attributions as `<target>_words`, and for images `<target>_maps`: the paths of
        heatmaps that are written to `map_folder`.

        `locate` adds `locations`, `place`, `latitude` and `longitude`, with `posts` as the feed
        that settles ambiguous names. To continue one feed over several calls, pass the same result
        of `create_locator` to each.

        `probabilities` adds `<target>_probability_<class>` for each class of each target.
        """
        locator = self.create_locator() if locate is True else locate or None
        if isinstance(posts, str):
            posts = [posts]
        paths = FieldPaths(text_column, image_column, id_column, time_column)
        has_options = explain or text_column or id_column or time_column
        is_text_only = self.input_fields == {"text"} and not has_options
        if is_text_only and isinstance(posts, list) and all(isinstance(p, str) for p in posts):
            # For a few posts, building an input table and joining it would double the latency.
            rows = [InputRow.from_text(to_post_text(post)) for post in posts]
            columns = self.predict_columns(rows, by_member, None, locator, probabilities)
            return pd.DataFrame({"text": pd.Series(posts, dtype=object), **columns}, copy=False)
        reader = RowReader(self.input_fields, paths, Path(image_folder))
        table = to_table(posts)
        chunk = reader.read_chunk(table)
        heatmap_directory = Path(map_folder) if explain else None
        table = add_post_columns(table, chunk.columns)
        return self.predict_rows(
            table, chunk.rows, by_member, heatmap_directory, locator, probabilities
        )

    def predict_proba(
        self,
        posts: RawPosts,
        target: str | None = None,
        *,
        text_column: str | None = None,
        image_column: str | None = None,
        image_folder: str | Path = ".",
        id_column: str | None = None,
        time_column: str | None = None,
    ) -> Array | list[Array]:
        """Return the probabilities of `posts`, shaped (posts, classes), in the order of `classes_`.

        A model with several targets returns a list in the order of `targets`, unless `target`
        selects one. A row is NaN where `predict` gives no label. Other rows sum to 1, except for a
        multi-label target. The remaining arguments are those of `predict`.
        """
        if target is not None and target not in self.classes:
            raise CrisisflowError(
                f"the model has no target '{target}'. {format_suggestion(target, self.targets)}"
            )
        paths = FieldPaths(text_column, image_column, id_column, time_column)
        table = to_table([posts] if isinstance(posts, str) else posts)
        rows = RowReader(self.input_fields, paths, Path(image_folder)).read_rows(table)
        probabilities = self.get_probabilities(self.score_rows(rows))
        # scikit-learn's metrics assume that the columns are in sorted order.
        arrays = [
            probabilities[name][:, np.argsort(self.classes[name])]
            for name in (self.targets if target is None else [target])
        ]
        return arrays[0] if len(arrays) == 1 else arrays

    def create_locator(self, is_streaming: bool = False) -> Locator:
        """Start a feed to locate posts in. If `is_streaming`, a post sees no later post."""
        if "text" not in self.input_fields:
            raise CrisisflowError(
                "locations are found in a post's text, which this model does not read. "
                "Use a text model, such as triage"
            )
        from crisisflow.locations.locator import Locator

        return Locator(is_streaming)

    def predict_rows(
        self,
        table: pd.DataFrame,
        rows: Sequence[InputRow],
        by_member: bool = False,
        heatmap_directory: Path | None = None,
        locator: Locator | None = None,
        probabilities: bool = False,
    ) -> pd.DataFrame:
        """Return `table` with the output columns for `rows`, which were read from it."""
        columns = self.predict_columns(rows, by_member, heatmap_directory, locator, probabilities)
        return append_columns(table, columns)

    def predict_columns(
        self,
        rows: Sequence[InputRow],
        by_member: bool = False,
        heatmap_directory: Path | None = None,
        locator: Locator | None = None,
        probabilities: bool = False,
    ) -> dict[str, Any]:
        """Return the output columns of `rows`, with explanations if `heatmap_directory` is set."""
        predictions = self.score_rows(rows)
        columns: dict[str, Any] = {}
        for index, target in enumerate(self.targets):
            labels = [prediction.labels[index] for prediction in predictions]
            scores = [prediction.scores[index] for prediction in predictions]
            columns[target] = pd.array(labels, _STRING_DTYPE)
            columns[f"{target}_score"] = np.array(scores, float)
        if self.has_urgency:
            columns[URGENCY] = np.array([prediction.urgency for prediction in predictions], float)
        columns["error"] = pd.array([prediction.error for prediction in predictions], _STRING_DTYPE)
        if probabilities:
            columns |= self.build_probability_columns(predictions)
        if locator:
            locations = self.locate_rows(rows, predictions, locator)
            for name, column_type in LOCATION_TYPES.items():
                values = [getattr(location, name) for location in locations]
                is_text = column_type is str
                columns[name] = (
                    pd.array(values, _STRING_DTYPE) if is_text else np.array(values, float)
                )
        if by_member:
            for index, name in enumerate(self._member_columns):
                labels = [prediction.member_labels[index] for prediction in predictions]
                columns[name] = pd.array(labels, _STRING_DTYPE)
        if heatmap_directory:
            columns |= Explainer(self, heatmap_directory).explain_rows(rows, columns)
        return columns

    def score_rows(self, rows: Sequence[InputRow]) -> list[Prediction]:
        """Return a prediction for each row. Duplicate and recently seen rows are scored once."""
        return self._row_cache.get_or_compute(rows, self._predict_in_batches)

    def get_probabilities(self, predictions: Sequence[Prediction]) -> dict[str, Array]:
        """Return an array shaped (predictions, `classes`) by target. A missing label has NaN."""
        buffers = [prediction.probabilities for prediction in predictions]
        return unpack_probabilities(buffers, self.classes)

    def build_probability_columns(self, predictions: Sequence[Prediction]) -> dict[str, Array]:
        """Return the `<target>_probability_<class>` columns, rounded like the scores."""
        return {
            get_probability_column(target, class_name): column
            for target, values in self.get_probabilities(predictions).items()
            for class_name, column in zip(self.classes[target], values.round(4).T, strict=True)
        }

    def locate_rows(
        self, rows: Sequence[InputRow], predictions: Sequence[Prediction], locator: Locator
    ) -> list[Location]:
        """Locate the rows that have text, except those that are predicted to be irrelevant."""
        negative_classes = get_negative_classes(self.classes.get(RELEVANCE, ()))
        relevance_index = self.targets.index(RELEVANCE) if negative_classes else 0
        texts = [
            None if prediction.labels[relevance_index] in negative_classes else row.text or None
            for row, prediction in zip(rows, predictions, strict=True)
        ]
        return locator.locate_texts(texts)

    @abstractmethod
    def predict_row_proba(self, rows: Sequence[InputRow]) -> dict[str, Array]:
        """Return probabilities shaped (rows, `classes`) for each target. An empty row gets NaN.

        They are uncached, and precede every threshold and constraint.
        """

    def compute_heatmaps(self, row: InputRow, label: str) -> list[Image]:
        """Return a class activation map for `label` on each image of `row` that the model reads."""
        return []

    @abstractmethod
    def _predict_batch(self, rows: list[InputRow]) -> Iterable[Prediction]:
        """Score a bounded number of unique rows."""

    def _predict_in_batches(self, rows: list[InputRow]) -> list[Prediction]:
        if len(rows) <= _IMAGE_BATCH_SIZE // MAX_IMAGES_PER_POST:
            return list(self._predict_batch(rows))
        predictions: dict[InputRow, Prediction] = {}
        with create_progress_bar("scoring", len(rows)) as progress_bar:
            for batch in _split_into_batches(rows):
                predictions.update(zip(batch, self._predict_batch(batch), strict=True))
                progress_bar.update(len(batch))
        return [predictions[row] for row in rows]


def get_output_types(targets: Iterable[str], has_urgency: bool = False) -> dict[str, type]:
    """Return the type of each output column, in column order."""
    output_types: dict[str, type] = {}
    for target in targets:
        output_types[target] = str
        output_types[f"{target}_score"] = float
    if has_urgency:
        output_types[URGENCY] = float
    return output_types | {"error": str}


def append_columns(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Append `columns` to `table`, whose columns of the same names become `<name>_input`."""
    for name in columns:
        table = _rename_conflicting_column(table, name)
    return pd.concat([table, pd.DataFrame(columns, table.index, copy=False)], axis=1)


def add_post_columns(table: pd.DataFrame, columns: Mapping[str, list[str | None]]) -> pd.DataFrame:
    """Append `columns` to `table`, after renaming those that would be read as the same column."""
    if not columns:
        return table
    for name in dict.fromkeys(table.columns):
        if normalize_name(name) in columns:
            table = _rename_conflicting_column(table, name)
    arrays = {name: pd.array(cells, _STRING_DTYPE) for name, cells in columns.items()}
    return append_columns(table, arrays)


def _get_cache_key_size(row: InputRow) -> int | None:
    # An image file can change, so a row with images is not cached.
    return None if row.images else len(row.text)


def _split_into_batches(rows: Sequence[InputRow]) -> Iterator[list[InputRow]]:
    """Yield batches of bounded size. Rows are sorted by image path, to share decoded images."""
    batch: list[InputRow] = []
    images: set[ImageSource] = set()
    for row in sorted(rows, key=_list_image_paths):
        exceeds_image_limit = len(images) >= _IMAGE_BATCH_SIZE and not images.issuperset(row.images)
        if exceeds_image_limit or len(batch) == _POST_BATCH_SIZE:
            yield batch
            batch = []
            images = set()
        batch.append(row)
        images.update(row.images)
    if batch:
        yield batch


def _list_image_paths(row: InputRow) -> list[str]:
    return [str(source) for source in row.images if isinstance(source, Path)]


def _rename_conflicting_column(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Rename the column `name` to `<name>_input`, after freeing that name in the same way."""
    if name not in table:
        return table
    new_name = f"{name}_input"
    return _rename_conflicting_column(table, new_name).rename(columns={name: new_name})
