"""The class probabilities that accompany a prediction: their constraints, storage and columns."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from crisisflow.models.constraints import get_negative_indices
from crisisflow.types import Array

_MIN_UNREADABLE_LABEL_PROBABILITY = 0.5


def get_probability_column(target: str, class_name: str) -> str:
    return f"{target}_probability_{class_name}"


def constrain_probabilities(
    probabilities: Array,
    classes: list[str],
    labels: Array,
    scores: Array,
    is_unreadable: Array,
    is_multi_label: bool,
) -> Array:
    """Return `probabilities` with no confident negative for a post that `is_unreadable`.

    Where a negative class was overridden, the label gets its value in `scores`, and the other
    classes get equal parts of the remainder. Each label of a multi-label target gets at least 0.5.
    """
    if not is_unreadable.any():
        return probabilities
    if is_multi_label:
        minimums = is_unreadable[:, None] * _MIN_UNREADABLE_LABEL_PROBABILITY
        return np.asarray(probabilities.clip(min=minimums))
    is_label = labels[:, None] == np.array(classes)
    negative_probabilities = probabilities[:, list(get_negative_indices(classes))]
    is_overridden = negative_probabilities.max(axis=1, initial=0) > scores
    is_overridden |= ~np.isclose(probabilities[is_label], scores)
    remainders = (1 - scores) / (len(classes) - 1)
    replacements = np.where(is_label, scores[:, None], remainders[:, None])
    return np.where((is_unreadable & is_overridden)[:, None], replacements, probabilities)


def scatter_probabilities(probabilities: Array, mask: Array) -> Array:
    """Return an array with the rows of `probabilities` where `mask` is true, and NaN elsewhere."""
    scattered = np.full((len(mask), probabilities.shape[1]), np.nan)
    scattered[mask] = probabilities
    return scattered


def pack_probabilities(target_probabilities: Sequence[Array]) -> list[bytes]:
    """Return one buffer per post, from an array shaped (posts, classes) for each target.

    Predictions are cached, and a buffer takes a quarter of the memory of a tuple of floats.
    """
    return [row.tobytes() for row in np.hstack(target_probabilities, dtype=float)]


def unpack_probabilities(
    buffers: Sequence[bytes], classes: Mapping[str, list[str]]
) -> dict[str, Array]:
    """Invert `pack_probabilities`, keyed by target. An empty buffer gives a row of NaN."""
    *boundaries, column_count = accumulate(map(len, classes.values()))
    is_scored = np.array([bool(buffer) for buffer in buffers], bool)
    values = np.frombuffer(b"".join(buffers)).reshape(-1, column_count)
    arrays = np.split(scatter_probabilities(values, is_scored), boundaries, axis=1)
    return dict(zip(classes, arrays, strict=True))
