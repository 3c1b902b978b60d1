"""Measure how far a student trails its teacher, in a metric that suits the target.

A table of posts has the true `label`, the teacher's label `ensemble`, and the student's labels
`predicted` and `likeliest`.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from crisisflow.data.datasets import encode_labels
from crisisflow.evaluation.metrics import (
    BOOTSTRAP_SAMPLE_COUNT,
    compute_multi_label_scores,
    compute_overall_scores,
)
from crisisflow.inference.triage_manifest import RELEVANCE, TriageManifest
from crisisflow.models.multi_label import encode_label_sets
from crisisflow.types import Array

ACCURACY = "accuracy"
MACRO_F1 = "f1_macro"
MICRO_F1 = "f1_micro"  # over the labels of a multi-label target


def select_gap_metric(
    target: str, manifest: TriageManifest, macro_f1_targets: Collection[str]
) -> str:
    """Use F1 where a model that always predicts the majority class would have a high accuracy."""
    if target in manifest.label_thresholds:
        return MICRO_F1
    return MACRO_F1 if target in macro_f1_targets and target != RELEVANCE else ACCURACY


def compute_teacher_gap(posts: pd.DataFrame, classes: list[str], metric: str) -> float:
    """Return the teacher's `metric` on `posts`, minus the student's."""
    return float(_compute_gaps(posts, classes, metric, np.ones((1, len(posts))))[0])


def bootstrap_teacher_gap(posts: pd.DataFrame, classes: list[str], metric: str, seed: int) -> Array:
    """Return the observed gap, followed by its values in a paired Bayesian bootstrap.

    Both the events and the posts are reweighted, because errors cluster by event. `posts` must
    have no duplicates.
    """
    rng = np.random.default_rng(seed)
    event_indices, events = pd.factorize(posts["event"])
    # The extra last column serves the posts without an event, whose index is -1.
    event_weights = rng.exponential(size=(BOOTSTRAP_SAMPLE_COUNT, len(events) + 1))
    weights = rng.exponential(size=(BOOTSTRAP_SAMPLE_COUNT, len(posts)))
    weights *= event_weights[:, event_indices]
    weights /= weights.mean(axis=1, keepdims=True)
    return _compute_gaps(posts, classes, metric, np.vstack([np.ones(len(posts)), weights]))


def _compute_gaps(posts: pd.DataFrame, classes: list[str], metric: str, weights: Array) -> Array:
    """Return a gap for each row of `weights`, which has shape (samples, posts)."""
    is_multi_label = metric == MICRO_F1
    encode = encode_label_sets if is_multi_label else encode_labels
    class_count = 2 if is_multi_label else len(classes)

    def compute_scores(column: str) -> Array:
        cells = encode(posts["label"], classes) * class_count + encode(posts[column], classes)
        post_indices = np.arange(len(posts)).repeat(cells.size // len(posts))
        shape = (class_count**2, len(posts))
        counts = csr_array((np.ones(cells.size), (cells.ravel(), post_indices)), shape)
        matrices = (counts @ weights.T).T.reshape(-1, class_count, class_count)
        if is_multi_label:
            return compute_multi_label_scores(matrices[:, None])[metric]
        return compute_overall_scores(matrices)[metric]

    # The relevance threshold trades accuracy for recall, which is no loss to the teacher.
    student_column = "likeliest" if metric == ACCURACY else "predicted"
    return np.asarray(compute_scores("ensemble") - compute_scores(student_column))
