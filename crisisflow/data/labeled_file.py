"""Read a labeled file for evaluation, by the rules of `data add` and without a workspace."""

from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from crisisflow.config.columns import IMAGE_FIELD, TWEET_ID_COLUMN
from crisisflow.data.catalog import normalize_event_name
from crisisflow.data.corpora.user import create_user_corpus
from crisisflow.data.labels import Targets
from crisisflow.data.posts_table import get_label_column
from crisisflow.data.raw_files import RawFile
from crisisflow.data.user_tables import ReadOptions, read_labeled_file
from crisisflow.errors import CrisisflowError
from crisisflow.heads import join_label_set, split_label_set
from crisisflow.io.formats import SURPLUS_COLUMN
from crisisflow.io.timestamps import parse_timestamps

_UNKNOWN_LABEL_ADVICE = "Nothing was evaluated. Correct the label, or clear it to leave the row out"


def read_labeled_posts(
    path: Path, targets: Targets, multi_label: Collection[str], options: ReadOptions
) -> pd.DataFrame:
    """Return every row of `path`, indexed by line number. Raise for an unknown label.

    The columns are `id`, `event`, `text`, `time`, the raw `image` cell, `has_surplus_cells`, and
    `label_TARGET` for each of `targets` that has a label in the file.
    """
    if not path.is_file():
        raise CrisisflowError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    schema = create_user_corpus("file").schemas[0]
    with TemporaryDirectory() as directory:
        copy_path = options.create_normalized_copy(path, targets, multi_label, Path(directory))
        raw_file = read_labeled_file(
            copy_path, path, schema, targets, multi_label, _UNKNOWN_LABEL_ADVICE
        )
    rows = raw_file.rows
    if rows.empty:
        raise CrisisflowError(f"{path} has no rows")
    ids = rows["id"].fillna("")
    has_tweet_ids = rows["id_column"] == TWEET_ID_COLUMN
    posts = pd.DataFrame(
        {
            "id": ids,
            "event": rows["event"].map(normalize_event_name, na_action="ignore"),
            "text": rows["text"].fillna(""),
            "time": parse_timestamps(rows["created_at"], ids, has_tweet_ids)["time"],
            "image": rows[IMAGE_FIELD],
            "has_surplus_cells": rows[SURPLUS_COLUMN].notna(),
        }
    )
    for target, classes in targets.items():
        labels = rows.loc[~posts["has_surplus_cells"], target].dropna()
        if len(labels):
            posts[get_label_column(target)] = _map_to_classes(labels, raw_file, target, classes)
    return posts


def _map_to_classes(
    labels: pd.Series, raw_file: RawFile, target: str, classes: list[str]
) -> pd.Series:
    class_by_label = {label: names[target] for label, names in raw_file.label_map[target].items()}
    if target in raw_file.multi_label:
        class_by_label = {
            cell: join_label_set([class_by_label[name] for name in split_label_set(cell)], classes)
            for cell in labels.unique()
        }
    return labels.map(class_by_label).astype("str")
