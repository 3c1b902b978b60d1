"""The training table that multi-task models share: one row per post, with columns per model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from crisisflow.data.posts_table import CLEAN_COLUMNS, POST_COLUMNS
from crisisflow.data.private_posts import is_private
from crisisflow.data.protocols import OVER_THE_CAP, TRAIN
from crisisflow.heads import Heads, count_outputs, create_heads, encode_head_labels
from crisisflow.types import Array

SHARED_COLUMNS = [*POST_COLUMNS, *CLEAN_COLUMNS, "role", "fold"]
_TARGET_COLUMNS = ["label", "train_label", "public_label", "repeats"]


@dataclass(frozen=True)
class Target:
    """The labels of one model in a table. `model_name` is empty in that model's own table."""

    classes: list[str]
    is_multi_label: bool = False
    model_name: str = ""

    @property
    def heads(self) -> Heads:
        return create_heads(self.classes, self.is_multi_label)

    def get_column(self, name: str) -> str:
        return f"{name}@{self.model_name}" if self.model_name else name


def list_heads(targets: Sequence[Target]) -> Heads:
    return tuple(head for target in targets for head in target.heads)


def encode_target_labels(posts: pd.DataFrame, targets: Sequence[Target], column: str) -> Array:
    """Return the class indices in each target's `column`, with shape (posts, heads)."""
    return np.hstack(
        [
            encode_head_labels(
                posts[target.get_column(column)], target.classes, target.is_multi_label
            )
            for target in targets
        ]
    )


def get_output_slice(targets: Sequence[Target], model_name: str) -> slice:
    """Return the range of one model's classes among those of all `targets`."""
    index = [target.model_name for target in targets].index(model_name)
    start = count_outputs(list_heads(targets[:index]))
    return slice(start, start + count_outputs(targets[index].heads))


def build_shared_table(splits: Sequence[tuple[Target, pd.DataFrame]]) -> pd.DataFrame:
    """Return the union of the training posts of `splits`, which must have consistent folds.

    A post also has its label for a model whose sampling caps excluded it. Posts with the same text
    share a row, so a post that two corpora label for different targets passes the encoder once.
    """
    tables = [(target, _index_labeled_posts(posts)) for target, posts in splits]
    shared = pd.concat(table.loc[table["role"] == TRAIN, SHARED_COLUMNS] for _, table in tables)
    shared = shared[~shared.index.duplicated()]
    for target, table in tables:
        shared = shared.join(table[_TARGET_COLUMNS].rename(columns=target.get_column))
    return shared.reset_index(drop=True)


def find_shared_rows(posts: pd.DataFrame, shared: pd.DataFrame) -> Array:
    """Return the index in `shared` of each of `posts`, which are one model's training posts."""
    return np.asarray(_build_row_keys(shared).get_indexer(_build_row_keys(posts)))


def _index_labeled_posts(posts: pd.DataFrame) -> pd.DataFrame:
    """Return the training posts and then the posts over a cap, indexed by their row keys."""
    # A duplicate that trains has the majority label, or the user's correction.
    resolved = posts.groupby("judged_alike")[["train_label", "public_label"]].transform("first")
    relabeled = posts.assign(**{name: resolved[name].fillna(posts["label"]) for name in resolved})
    capped = relabeled[posts["role"].str.startswith(OVER_THE_CAP)]
    labeled = pd.concat([posts[posts["role"] == TRAIN], capped])
    return labeled.set_axis(_build_row_keys(labeled))


def _build_row_keys(posts: pd.DataFrame) -> pd.MultiIndex:
    """Identify each post by its text, its privacy, and the count of such posts before it."""
    keys = [posts["clean"], posts["own"], is_private(posts)]
    return pd.MultiIndex.from_arrays([*keys, posts.groupby(keys).cumcount()], names=range(4))
