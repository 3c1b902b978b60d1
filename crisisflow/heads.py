"""The classification heads of a target, and the encoding of its labels.

A head is a softmax over class names. A single-label target has one head. A multi-label target has
one binary head, `(LABEL, not_LABEL)`, for each label. An array of scores has the classes of all
heads side by side on its last axis.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from crisisflow.config.base import NEGATIVE_CLASS_PREFIX
from crisisflow.types import Array

type Head = tuple[str, ...]
type Heads = tuple[Head, ...]

LABEL_SEPARATOR = ";"
UNLABELED = -1


def create_heads(classes: Sequence[str], is_multi_label: bool = False) -> Heads:
    if is_multi_label:
        return tuple((label, NEGATIVE_CLASS_PREFIX + label) for label in classes)
    return (tuple(classes),)


def count_outputs(heads: Heads) -> int:
    return sum(map(len, heads))


def split_by_head(scores: Array, heads: Heads) -> list[Array]:
    """Split the last axis of `scores` into a view for each head."""
    return np.split(scores, np.cumsum(list(map(len, heads)))[:-1], axis=-1)


def split_label_set(value: str) -> list[str]:
    """Return the labels of a multi-label value, such as `water;food`. `""` has none."""
    return value.split(LABEL_SEPARATOR) if value else []


def join_label_set(labels: Collection[str], classes: Iterable[str]) -> str:
    """Return the multi-label value of those `labels` that are in `classes`, in that order."""
    return LABEL_SEPARATOR.join(name for name in classes if name in labels)


def encode_head_labels(
    values: Iterable[object], classes: Sequence[str], is_multi_label: bool = False
) -> Array:
    """Return class indices of shape (posts, heads). A null or unknown value gives `UNLABELED`."""
    if not is_multi_label:
        index_by_class: dict[object, int] = {name: index for index, name in enumerate(classes)}
        return np.array([index_by_class.get(value, UNLABELED) for value in values], int)[:, None]
    rows = [
        [name not in split_label_set(value) for name in classes]
        if isinstance(value, str)
        else [UNLABELED] * len(classes)
        for value in values
    ]
    return np.array(rows, int).reshape(-1, len(classes))
