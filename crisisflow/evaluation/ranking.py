"""Ranking metrics, which need probabilities and no threshold: average precision and ROC AUC.

A metric is an array of its observed value, followed by its values in the bootstrap samples.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from crisisflow.evaluation.metrics import BOOTSTRAP_SAMPLE_COUNT, bootstrap_cell_counts
from crisisflow.models.constraints import get_negative_classes
from crisisflow.types import Array

_URGENT_CLASSES = ["high", "critical"]
_MIN_EVENT_CLASS_COUNT = 5  # of positive and of negative posts, for an event's ROC AUC
_BOOTSTRAP_QUANTILE_LEVELS = np.linspace(0, 1, 26)


def list_probability_columns(column: str, classes: Iterable[str]) -> list[str]:
    """Return the names of the columns with the probabilities behind the labels in `column`."""
    return [f"{column}_probability_{name}" for name in classes]


def get_probabilities(posts: pd.DataFrame, column: str, classes: list[str]) -> Array | None:
    """Return probabilities of shape (posts, classes), or None if `posts` lacks any."""
    table = posts.reindex(columns=list_probability_columns(column, classes))
    return None if table.isna().any(axis=None) else np.asarray(table, float)


def select_positive_classes(classes: list[str]) -> list[str]:
    """Return the classes that a ranking should put first, or none if `classes` has no such order.

    These are `high` and `critical` on a scale that has both, and otherwise the first class of two
    that is not negative.
    """
    if set(_URGENT_CLASSES) < set(classes):
        return _URGENT_CLASSES
    if len(classes) == 2:
        return [name for name in classes if name not in get_negative_classes(classes)][:1]
    return []


def bootstrap_ranking_metrics(
    is_positive: Array, scores: Array, groups: Array, seed: int
) -> dict[str, Array]:
    """Return `average_precision` and `roc_auc`, or nothing unless both classes occur.

    The observed values are exact. For speed, the samples use scores that are binned by the
    quantiles of the positive posts, and are shifted by the error that this causes.
    """
    if is_positive.all() or not is_positive.any():
        return {}
    _, ranks = np.unique(scores, return_inverse=True)
    exact_counts = np.bincount(2 * ranks + is_positive, minlength=2 * ranks.max() + 2)
    exact_metrics = _compute_ranking_metrics(exact_counts)

    edges = np.quantile(ranks[is_positive], _BOOTSTRAP_QUANTILE_LEVELS, method="nearest")
    bin_indices = np.searchsorted(np.union1d(edges, edges + 1), ranks, side="right")
    cell_count = 2 * int(bin_indices.max()) + 2
    counts = bootstrap_cell_counts(2 * bin_indices + is_positive, groups, cell_count, seed)
    return {
        name: (values - values[0] + exact_metrics[name]).clip(0, 1)
        for name, values in _compute_ranking_metrics(counts).items()
    }


def bootstrap_paired_average_precision(
    is_positive: Array, scores_by_model: Sequence[Array], groups: Array, seed: int
) -> Array:
    """Return a row of average precisions for each model, all from the same samples of `groups`."""
    group_indices, unique_groups = pd.factorize(groups)
    group_count = len(unique_groups)
    cells_by_model = []
    for scores in scores_by_model:
        # Average precision does not depend on the order of the posts between two positive ones.
        ranks = np.searchsorted(np.unique(scores[is_positive]), scores, side="right")
        cells_by_model.append(2 * ranks + is_positive)
    cell_count = 2 * int(is_positive.sum()) + 2

    def compute_sample(weights: Array) -> Array:
        counts = np.stack([np.bincount(cells, weights, cell_count) for cells in cells_by_model])
        return _compute_ranking_metrics(counts)["average_precision"]

    rng = np.random.default_rng(seed)
    values = [compute_sample(np.ones(len(groups)))]
    for _ in range(BOOTSTRAP_SAMPLE_COUNT):
        draws = np.bincount(rng.integers(group_count, size=group_count), minlength=group_count)
        values.append(compute_sample(draws[group_indices]))
    return np.transpose(values)


def bootstrap_event_roc_auc(
    is_positive: Array, scores: Array, posts: pd.DataFrame, seed: int
) -> Array | None:
    """Average the ROC AUC within each event of `posts` that has enough posts of both classes."""
    groups = posts["group"].to_numpy()
    event_values = [
        bootstrap_ranking_metrics(is_positive[rows], scores[rows], groups[rows], seed + index)
        for index, rows in enumerate(posts.groupby("event").indices.values())
        if np.bincount(is_positive[rows], minlength=2).min() >= _MIN_EVENT_CLASS_COUNT
    ]
    if not event_values:
        return None
    return np.asarray(np.mean([values["roc_auc"] for values in event_values], axis=0))


def _compute_ranking_metrics(counts: Array) -> dict[str, Array]:
    """`counts` has the negative and the positive count of each score on its last axis, ascending.

    A metric is NaN for a bootstrap sample that lacks a class.
    """
    negatives = counts[..., -2::-2]
    positives = counts[..., ::-2]
    true_positives = positives.cumsum(axis=-1)
    precision = true_positives / (true_positives + negatives.cumsum(axis=-1)).clip(min=1)
    concordant_pairs = (negatives * (true_positives - positives / 2)).sum(axis=-1)
    positive_count = positives.sum(axis=-1)
    with np.errstate(invalid="ignore"):
        return {
            "average_precision": (precision * positives).sum(axis=-1) / positive_count,
            "roc_auc": concordant_pairs / (positive_count * negatives.sum(axis=-1)),
        }
