"""Classification metrics, vectorized over stacks of confusion matrices for a fast bootstrap."""

import math

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from crisisflow.types import Array

BOOTSTRAP_SAMPLE_COUNT = 500
_CALIBRATION_BIN_COUNT = 10


def compute_confusion_matrix(
    true_labels: Array, predicted_labels: Array, class_count: int
) -> Array:
    """Count the posts by true class (rows) and predicted class (columns)."""
    cell_indices = true_labels * class_count + predicted_labels
    return np.bincount(cell_indices, minlength=class_count**2).reshape(class_count, class_count)


def bootstrap_confusion_matrices(
    true_labels: Array, predicted_labels: Array, groups: Array, class_count: int, seed: int
) -> Array:
    """Return the observed confusion matrix, followed by those of the bootstrap samples.

    If the labels have shape (posts, heads), the result has a matrix for each sample and head.
    """
    head_shape = true_labels.shape[1:]
    head_count = math.prod(head_shape)
    head_offsets = np.arange(head_count).reshape(head_shape) * class_count**2
    cell_indices = head_offsets + true_labels * class_count + predicted_labels
    counts = bootstrap_cell_counts(cell_indices, groups, head_count * class_count**2, seed)
    return counts.reshape(-1, *head_shape, class_count, class_count)


def bootstrap_cell_counts(cell_indices: Array, groups: Array, cell_count: int, seed: int) -> Array:
    """Count the posts in each cell: as observed, then in `BOOTSTRAP_SAMPLE_COUNT` samples.

    `cell_indices` has one or several cells for each post. Duplicates are not independent, so whole
    `groups` are resampled.
    """
    group_indices, unique_groups = pd.factorize(groups)
    group_count = len(unique_groups)
    group_indices = group_indices.repeat(math.prod(cell_indices.shape[1:]))
    counts_by_group = csc_array(
        (np.ones(cell_indices.size, np.int64), (cell_indices.ravel(), group_indices)),
        shape=(cell_count, group_count),
    )
    rng = np.random.default_rng(seed)
    # Groups with equal counts share one multinomial category, so a million groups need only a few.
    count_hashes = rng.integers(2**62, size=cell_count) @ counts_by_group
    _, representatives, frequencies = np.unique(count_hashes, return_index=True, return_counts=True)
    samples = rng.multinomial(group_count, frequencies / group_count, BOOTSTRAP_SAMPLE_COUNT)
    return np.asarray(counts_by_group[:, representatives] @ np.vstack([frequencies, samples]).T).T


def compute_interval(bootstrap_values: Array) -> list[float]:
    """Return the bounds of the 95% percentile interval, rounded to 4 decimals. NaN is ignored."""
    return [float(bound) for bound in np.nanquantile(bootstrap_values, [0.025, 0.975]).round(4)]


def compute_class_scores(matrices: Array) -> dict[str, Array]:
    true_positives = np.diagonal(matrices, axis1=-2, axis2=-1)
    support = matrices.sum(axis=-1)
    predicted_counts = matrices.sum(axis=-2)
    return {
        "precision": true_positives / predicted_counts.clip(min=1),
        "recall": true_positives / support.clip(min=1),
        "f1": 2 * true_positives / (support + predicted_counts).clip(min=1),
    }


def compute_overall_scores(matrices: Array) -> dict[str, Array]:
    """Compute accuracy and averaged scores. Macro averages skip the classes with no support."""
    class_scores = compute_class_scores(matrices)
    support = matrices.sum(axis=-1)
    accuracy = np.trace(matrices, axis1=-2, axis2=-1) / support.sum(axis=-1)

    def average_score(name: str, weights: Array) -> Array:
        return np.average(class_scores[name], axis=-1, weights=weights)

    return {
        "accuracy": accuracy,
        "precision": average_score("precision", support > 0),
        "recall": average_score("recall", support > 0),
        "f1_micro": accuracy,  # identical for single-label classification
        "f1_macro": average_score("f1", support > 0),
        "f1_weighted": average_score("f1", support),
    }


def compute_label_scores(matrices: Array) -> dict[str, Array]:
    """Compute the scores of class 1 of binary `matrices`, which is the presence of a label."""
    return {name: scores[..., 1] for name, scores in compute_class_scores(matrices).items()}


def compute_multi_label_scores(matrices: Array) -> dict[str, Array]:
    """Average over the labels of `matrices`, shaped (..., labels, 2, 2), that have support."""
    label_scores = compute_label_scores(matrices)
    support = matrices[..., 1, :].sum(axis=-1)

    def average_score(name: str, weights: Array) -> Array:
        weighted_sum = (label_scores[name] * weights).sum(axis=-1)
        return np.asarray(weighted_sum / weights.sum(axis=-1).clip(min=1))

    return {
        "precision": average_score("precision", support > 0),
        "recall": average_score("recall", support > 0),
        "f1_micro": compute_label_scores(matrices.sum(axis=-3))["f1"],
        "f1_macro": average_score("f1", support > 0),
        "f1_weighted": average_score("f1", support),
    }


def compute_binary_accuracy(matrices: Array, class_mask: Array) -> Array:
    """Compute accuracy after merging the classes into two by their boolean `class_mask`."""
    is_correct_cell = class_mask[:, None] == class_mask
    correct_counts = (matrices * is_correct_cell).sum(axis=(-2, -1))
    return np.asarray(correct_counts / matrices.sum(axis=(-2, -1)))


def compute_reliability_bins(is_correct: Array, confidence: Array) -> pd.DataFrame:
    """Return the post count, mean confidence and accuracy of equal-width confidence bins."""
    posts = pd.DataFrame({"confidence": confidence, "accuracy": is_correct.astype(float)})
    bin_indices = (confidence * _CALIBRATION_BIN_COUNT).astype(int)
    bins = posts.groupby(bin_indices.clip(max=_CALIBRATION_BIN_COUNT - 1))
    return bins.mean().assign(posts=bins.size())


def compute_calibration_error(is_correct: Array, confidence: Array) -> float:
    """Compute the expected calibration error."""
    bins = compute_reliability_bins(is_correct, confidence)
    return float(np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["posts"]))


def compute_binary_probabilities(labels: pd.Series, scores: pd.Series, label: str) -> pd.Series:
    """Recover the probability of `label` from a binary classifier's `labels` and their `scores`."""
    return scores.where(labels == label, 1 - scores)


def compute_rate(mask: pd.Series) -> float:
    """Return the fraction of true values, rounded to 4 decimals, or 0 if `mask` is empty."""
    return round(float(mask.sum() / max(1, len(mask))), 4)
