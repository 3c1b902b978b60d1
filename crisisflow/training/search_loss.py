"""The loss that a search minimizes for a primary metric other than accuracy.

On a search's sample, F1 or recall of a rare class would depend on a few posts. A class-weighted
log loss is a smooth surrogate.
"""

from collections.abc import Sequence

import numpy as np

from crisisflow.config.metric import ACCURACY, Metric
from crisisflow.data.multi_task import Target, list_heads
from crisisflow.heads import UNLABELED, split_by_head
from crisisflow.models.calibration import compute_calibrated_loss
from crisisflow.models.multi_label import build_head_scores
from crisisflow.types import Array

# The exponent of the inverse class frequency. With 1, a few posts could carry half of the loss.
_CLASS_WEIGHT = 0.5

type Objectives = Sequence[tuple[Target, Metric]]  # in the order of the network's heads


def compute_search_loss(scores: Array, true_labels: Array, objectives: Objectives) -> float:
    """Return the mean loss of the heads that have labels, each under its own target's metric.

    `scores` has shape (posts, outputs), and `true_labels` has shape (posts, heads).
    """
    heads = list_heads([target for target, _ in objectives])
    head_data = zip(split_by_head(scores, heads), true_labels.T, strict=True)
    losses = []
    for target, metric in objectives:
        target_data = [next(head_data) for _ in target.heads]
        class_weight = 0 if metric.name == ACCURACY else _CLASS_WEIGHT
        for head_scores, labels in _select_heads(target, metric, target_data):
            is_labeled = labels != UNLABELED
            if is_labeled.any():
                loss = compute_calibrated_loss(
                    head_scores[is_labeled], labels[is_labeled], class_weight
                )
                losses.append(loss)
    return float(np.mean(losses))


def _select_heads(
    target: Target, metric: Metric, head_data: list[tuple[Array, Array]]
) -> list[tuple[Array, Array]]:
    """Reduce the scores and labels of a target's heads to the class of `metric` against the rest.

    They are unchanged if the metric has no class, or if no post has it.
    """
    if metric.label is None:
        return head_data
    index = target.classes.index(metric.label)
    head_index, class_index = (index, 0) if target.is_multi_label else (0, index)
    scores, labels = head_data[head_index]
    if class_index not in labels:
        return head_data
    binary_labels = np.where(labels == UNLABELED, UNLABELED, labels != class_index)
    return [(build_head_scores(scores[:, [class_index]]), binary_labels)]
