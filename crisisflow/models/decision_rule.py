"""Fit the class weights that turn calibrated probabilities into labels for a primary metric.

A post gets the class with the highest product of probability and weight. `probabilities` has shape
(posts, classes), and must come from models that did not train on those posts.
"""

import numpy as np

from crisisflow.config.metric import AVERAGE_PRECISION, MACRO_F1, RECALL, Metric
from crisisflow.types import Array

# Recall alone is maximized by giving every post the class, so its rule has this constraint.
_MAX_ACCURACY_LOSS = 0.03
_PRIOR_EXPONENTS = np.linspace(0, 1, 11)
_CLASS_WEIGHTS = np.geomspace(1 / 1024, 1024, 161)  # includes 1
_WEIGHT_DECIMALS = 4


def fit_class_weights(
    probabilities: Array, true_labels: Array, classes: list[str], metric: Metric, balance: float
) -> list[float]:
    """Return a weight for each of `classes`, or an empty list if the most probable class wins.

    With `balance=0` the weights maximize `metric`, and with `balance=1` they are the inverse class
    priors. Values in between interpolate geometrically.
    """
    weights = np.ones(len(classes))
    if metric.name == MACRO_F1:
        weights[:] = select_class_weights(probabilities, true_labels)
    elif metric.label:
        class_index = classes.index(metric.label)
        select_weight = {RECALL: select_recall_weight, AVERAGE_PRECISION: _select_f1_weight}
        weights[class_index] = select_weight[metric.name](probabilities, true_labels, class_index)
    elif not balance:
        return []
    weights = weights ** (1 - balance) / estimate_priors(probabilities) ** balance
    return list(weights.round(_WEIGHT_DECIMALS).tolist())


def select_class_weights(probabilities: Array, true_labels: Array) -> list[float]:
    """Return the inverse class priors, raised to the exponent that maximizes macro F1.

    One exponent is fitted, and not a weight per class, because a rare class has few posts.
    """
    candidates = estimate_priors(probabilities) ** -_PRIOR_EXPONENTS[:, None]
    present_classes = np.unique(true_labels)
    scores = [
        _compute_class_f1(probabilities, true_labels, weights)[present_classes].mean()
        for weights in candidates
    ]
    return list(candidates[np.argmax(scores)].round(_WEIGHT_DECIMALS).tolist())


def estimate_priors(probabilities: Array) -> Array:
    """Return the mean probability of each class, and at least the fraction of one post."""
    return np.asarray(probabilities.mean(axis=0).clip(min=1 / len(probabilities)))


def select_recall_weight(probabilities: Array, true_labels: Array, class_index: int) -> float:
    """Return the lowest weight that maximizes the class's recall within `_MAX_ACCURACY_LOSS`."""
    weights = _CLASS_WEIGHTS[_CLASS_WEIGHTS >= 1]
    is_positive = true_labels == class_index
    is_other_correct, min_weights = _compare_with_other_classes(
        probabilities, true_labels, class_index
    )
    true_positives = _count_predicted(min_weights[is_positive], weights)
    correct_counts = true_positives - _count_predicted(min_weights[is_other_correct], weights)
    is_allowed = correct_counts >= correct_counts[0] - _MAX_ACCURACY_LOSS * len(true_labels)
    return float(weights[(true_positives * is_allowed).argmax()])


def _select_f1_weight(probabilities: Array, true_labels: Array, class_index: int) -> float:
    """Return the weight that maximizes the class's F1, and is closest to 1 among equals."""
    weights = _CLASS_WEIGHTS[np.abs(np.log(_CLASS_WEIGHTS)).argsort(kind="stable")]
    is_positive = true_labels == class_index
    _, min_weights = _compare_with_other_classes(probabilities, true_labels, class_index)
    true_positives = _count_predicted(min_weights[is_positive], weights)
    f1 = true_positives / (_count_predicted(min_weights, weights) + is_positive.sum()).clip(min=1)
    return float(weights[f1.argmax()])


def _compare_with_other_classes(
    probabilities: Array, true_labels: Array, class_index: int
) -> tuple[Array, Array]:
    """Return whether each post's best other class is correct, and the weight that overrides it."""
    other_probabilities = probabilities.copy()
    other_probabilities[:, class_index] = -1
    with np.errstate(divide="ignore"):
        min_weights = other_probabilities.max(axis=1) / probabilities[:, class_index]
    return other_probabilities.argmax(axis=1) == true_labels, min_weights


def _count_predicted(min_weights: Array, weights: Array) -> Array:
    """Count, for each of `weights`, the posts whose value in `min_weights` it exceeds."""
    return np.asarray(np.searchsorted(np.sort(min_weights), weights))


def _compute_class_f1(probabilities: Array, true_labels: Array, weights: Array) -> Array:
    predicted_labels = (probabilities * weights).argmax(axis=1)
    true_positives, predicted_counts, support = (
        np.bincount(labels, minlength=len(weights))
        for labels in (true_labels[predicted_labels == true_labels], predicted_labels, true_labels)
    )
    return np.asarray(2 * true_positives / (predicted_counts + support).clip(min=1))
