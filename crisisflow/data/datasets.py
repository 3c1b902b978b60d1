"""Convert rows of the posts table to the inputs of a model's members."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from crisisflow.data.multi_task import Target
from crisisflow.data.protocols import NO_FOLD
from crisisflow.heads import encode_head_labels
from crisisflow.io.images import ImageStore
from crisisflow.models.posts import build_post
from crisisflow.types import Array, Post, PostImage

_PLACEHOLDER_IMAGE = PostImage("", lambda size: np.zeros((size, size, 3), np.uint8))
# `Post.modality`, indexed by [has text, has images]. A lookup is faster than a `Post` per row.
_MODALITY_TABLE = np.array(
    [
        [Post(text, images).modality or "" for images in ((), (_PLACEHOLDER_IMAGE,))]
        for text in ("", "text")
    ]
)


def build_posts(
    table: pd.DataFrame,
    text_column: str,
    input_fields: Collection[str],
    cache_directory: Path | None,
) -> list[Post]:
    """Build a `Post` with only `input_fields` from each row. Images are decoded lazily."""
    store = ImageStore(cache_directory if "photos" in input_fields else None)
    posts = []
    for text, records, raw_text, time in table[[text_column, "photos", "text", "time"]].to_numpy():
        images = [store.get_image(Path(record["path"]), record["digest"]) for record in records]
        timestamp = None if np.isnan(time) else time
        post = build_post(text, raw_text, images, timestamp, input_fields)
        posts.append(post.select_fields(input_fields))
    return posts


def get_modalities(table: pd.DataFrame, input_fields: Collection[str]) -> Array:
    """Return each row's `Post.modality` given `input_fields`, with "" in place of None."""
    has_text = (table["masked"] != "") & ("text" in input_fields)
    has_images = (table["photos"].map(len) > 0) & ("photos" in input_fields)
    return np.asarray(_MODALITY_TABLE[has_text.to_numpy(int), has_images.to_numpy(int)])


def select_readable_posts(table: pd.DataFrame, input_fields: Collection[str]) -> pd.DataFrame:
    """Return the rows that have a value for the text or the images in `input_fields`."""
    return table[get_modalities(table, input_fields) != ""]


def build_raw_inputs(table: pd.DataFrame) -> pd.DataFrame:
    """Return the unprocessed text, image paths and timestamps of `table`, as `predict` takes."""
    return table[["text"]].assign(
        image=table["photos"].map(lambda records: [record["path"] for record in records]),
        created_at=pd.to_datetime(table["time"], unit="s"),
    )


def select_validation_posts(train: pd.DataFrame) -> pd.DataFrame:
    """Return the posts that get an out-of-fold score, which are those of the trained folds."""
    return train[train["fold"] != NO_FOLD]


def exclude_minority_user_posts(train: pd.DataFrame) -> pd.DataFrame:
    """Drop the user posts if they are under half of `train`.

    What is fitted on the result then stays cached when the user adds labels.
    """
    return train[~train["own"]] if train["own"].mean() < 0.5 else train


def select_search_posts(
    train: pd.DataFrame, targets: Sequence[Target], input_fields: Collection[str]
) -> pd.DataFrame:
    """Return the posts for hyperparameter search: only the public ones, if they suffice."""
    public_posts = exclude_minority_user_posts(train)
    if len(public_posts) == len(train) or count_folds(public_posts) < count_folds(train):
        return train
    public_posts = public_posts.assign(
        **{
            target.get_column("train_label"): public_posts[target.get_column("public_label")]
            for target in targets
        }
    )
    return public_posts if is_trainable(public_posts, targets, input_fields) else train


def count_folds(train: pd.DataFrame) -> int:
    return int(select_validation_posts(train)["fold"].nunique())


def prepare_baseline_posts(table: pd.DataFrame) -> pd.DataFrame:
    """Replace empty texts with a placeholder, so that the text baseline scores every post."""
    texts = {column: table[column].replace("", "_") for column in ("masked", "masked_as_new")}
    return table.assign(**texts)


def is_trainable(
    train: pd.DataFrame, targets: Sequence[Target], input_fields: Collection[str]
) -> bool:
    """Return whether every fold has validation posts and two training classes, per modality."""
    label_columns = [target.get_column("train_label") for target in targets]
    for field in {"text", "photos"}.intersection(input_fields):
        posts = select_readable_posts(train, [field])
        for fold in range(count_folds(train)):
            is_validation = posts["fold"] == fold
            class_count = posts.loc[~is_validation, label_columns].nunique().max()
            if not is_validation.any() or class_count < 2:
                return False
    return True


def encode_labels(labels: pd.Series, classes: list[str]) -> Array:
    """Return each label's index in `classes`, or -1 if it is not there."""
    return encode_head_labels(labels.tolist(), classes)[:, 0]
