"""Class constraints: a post in an unsupported language is never assigned a negative class."""

from collections.abc import Iterable

import numpy as np

from crisisflow.config.base import NEGATIVE_CLASS_PREFIX
from crisisflow.types import Array


def get_negative_classes(classes: Iterable[str]) -> list[str]:
    return [name for name in classes if name.startswith(NEGATIVE_CLASS_PREFIX)]


def get_negative_indices(classes: list[str]) -> tuple[int, ...]:
    return tuple(map(classes.index, get_negative_classes(classes)))


def build_excluded_class_mask(is_unsupported: Array, classes: list[str]) -> Array:
    """Return a (posts, classes) mask that is true for the negative classes of unsupported posts."""
    return np.outer(is_unsupported, np.isin(classes, get_negative_classes(classes)))


def select_allowed_class(
    decision_scores: Array, probabilities: Array, excluded_class_mask: Array
) -> tuple[Array, Array]:
    """Return the index and probability of each post's best class that is not excluded.

    If the top class is excluded, the returned probability is at least 1 / class count.
    """
    labels = np.where(excluded_class_mask, -np.inf, decision_scores).argmax(axis=1)
    is_overridden = labels != decision_scores.argmax(axis=1)
    min_probabilities = is_overridden / decision_scores.shape[-1]
    return labels, probabilities[np.arange(len(labels)), labels].clip(min=min_probabilities)
