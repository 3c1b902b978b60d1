"""The decision rule of a multi-label target: a probability threshold for each label.

`probabilities` has shape (posts, labels). `head_scores` has shape (..., 2 * labels), with the
classes `LABEL` and `not_LABEL` of each head side by side. This module imports only NumPy.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

import numpy as np

from crisisflow.config.metric import RECALL, Metric
from crisisflow.heads import LABEL_SEPARATOR, encode_head_labels
from crisisflow.models.decision_rule import estimate_priors, select_recall_weight
from crisisflow.types import Array

_CANDIDATE_THRESHOLDS = np.arange(1, 10_000) / 10_000
_MAX_UNREADABLE_SCORE = 0.5


def get_label_probabilities(head_scores: Array) -> Array:
    """Select the probability of each label, without that of its negative class."""
    return head_scores[..., ::2]


def build_head_scores(probabilities: Array) -> Array:
    """Invert `get_label_probabilities`."""
    pairs = np.stack([probabilities, 1 - probabilities], axis=-1)
    return pairs.reshape(*probabilities.shape[:-1], 2 * probabilities.shape[-1])


def encode_label_sets(values: Iterable[object], labels: Sequence[str]) -> Array:
    """Return a (posts, labels) mask of the labels in each of `values`. A null value has none."""
    index_by_value: dict[object, int] = {}  # few values are distinct, so each is parsed once
    indices = [index_by_value.setdefault(value, len(index_by_value)) for value in values]
    class_indices = encode_head_labels(index_by_value, labels, is_multi_label=True)
    return np.asarray((class_indices == 0)[indices])


def decode_label_sets(label_mask: Array, labels: Sequence[str]) -> Array:
    """Invert `encode_label_sets`. The result has dtype object."""
    values = [LABEL_SEPARATOR.join(compress(labels, row)) for row in label_mask.tolist()]
    return np.array(values, object)


def select_thresholds(
    probabilities: Array, true_values: Iterable[object], labels: Sequence[str]
) -> dict[str, float]:
    """Return, by label, the threshold that maximizes its F1 on posts with `true_values`.

    The median of equally good thresholds is selected, which is 0.5 for a label that no post has.
    """
    label_mask = encode_label_sets(true_values, labels)
    return {
        label: _select_threshold(probabilities[:, index], label_mask[:, index])
        for index, label in enumerate(labels)
    }


def fit_thresholds(
    probabilities: Array,
    true_values: Sequence[object],
    labels: Sequence[str],
    metric: Metric,
    balance: float,
) -> dict[str, float]:
    """Return the thresholds of `select_thresholds`, lowered for `metric` and `balance`.

    The label of a recall metric gets the rule of a two-class target. With `balance=1`, no threshold
    exceeds its label's prior. Values below 1 interpolate geometrically.
    """
    thresholds = np.array(list(select_thresholds(probabilities, true_values, labels).values()))
    if metric.name == RECALL:
        index = labels.index(metric.label)
        head_labels = 1 - encode_label_sets(true_values, labels)[:, index]
        weight = select_recall_weight(build_head_scores(probabilities[:, [index]]), head_labels, 0)
        thresholds[index] = min(thresholds[index], 1 / (1 + weight))
    thresholds *= (estimate_priors(probabilities) / thresholds).clip(max=1) ** balance
    thresholds = thresholds.round(4).clip(min=_CANDIDATE_THRESHOLDS[0])
    return dict(zip(labels, thresholds.tolist(), strict=True))


def predict_label_sets(
    probabilities: Array, thresholds: Mapping[str, float], is_unreadable: Array | bool = False
) -> tuple[Array, Array]:
    """Return each post's value, such as `water;food`, and the probability that it is exactly right.

    `thresholds` is in the order of the columns of `probabilities`. A post that `is_unreadable` is
    never a confident negative, so its score is at most 0.5.
    """
    label_mask = probabilities >= np.array(list(thresholds.values()))
    scores = compute_set_probabilities(probabilities, label_mask)
    scores = np.where(is_unreadable, scores.clip(max=_MAX_UNREADABLE_SCORE), scores)
    return decode_label_sets(label_mask, list(thresholds)), scores


def compute_set_probabilities(probabilities: Array, label_mask: Array) -> Array:
    """Return the probability of exactly the labels in `label_mask`, if labels are independent."""
    return np.asarray(np.where(label_mask, probabilities, 1 - probabilities).prod(axis=-1))


def _select_threshold(probabilities: Array, is_positive: Array) -> float:
    def count_predicted(values: Array) -> Array:
        return len(values) - np.searchsorted(np.sort(values), _CANDIDATE_THRESHOLDS)

    true_positives = count_predicted(probabilities[is_positive])
    f1 = 2 * true_positives / (count_predicted(probabilities) + is_positive.sum()).clip(min=1)
    best_thresholds = _CANDIDATE_THRESHOLDS[f1 == f1.max()]
    return float(best_thresholds[len(best_thresholds) // 2])
