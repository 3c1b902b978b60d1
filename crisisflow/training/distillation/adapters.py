"""Fit a student's adapters to the user labels that its network did not train on."""

import numpy as np
import pandas as pd

from crisisflow.heads import create_heads
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.triage import TriagePredictor
from crisisflow.models.adapter import Adapter
from crisisflow.models.calibration import compute_logits
from crisisflow.models.multi_label import (
    build_head_scores,
    decode_label_sets,
    get_label_probabilities,
)
from crisisflow.models.probabilities import softmax_by_head
from crisisflow.training.adaptation import (
    REPLAY_EXAMPLE_COUNT,
    compute_replay_keys,
    cross_fit_logit_offsets,
    fit_adapter,
)
from crisisflow.types import Array


def fit_student_adapters(
    student: TriagePredictor, adaptation_posts: pd.DataFrame, transfer_set: pd.DataFrame
) -> tuple[dict[str, Adapter], pd.DataFrame]:
    """Fit an adapter for each target in `adaptation_posts`, replaying `transfer_set`.

    Return the adapters by target, and `adaptation_posts` with out-of-fold labels in `predicted`.
    """
    replay_index = compute_replay_keys(transfer_set).nsmallest(REPLAY_EXAMPLE_COUNT).index
    replay_posts = transfer_set.loc[replay_index].assign(local=False)
    posts = pd.concat([adaptation_posts, replay_posts], ignore_index=True)
    rows = list(map(InputRow.from_text, posts["text"]))
    probabilities_by_target = student.predict_row_proba(rows)

    adapters = {}
    predicted_labels = pd.Series(index=posts.index, dtype="str")
    for target in sorted(adaptation_posts["target"].unique()):
        is_used = ~posts["local"] | (posts["target"] == target)
        target_posts = posts[is_used]
        probabilities = probabilities_by_target[target][is_used]
        classes = student.classes[target]
        is_multi_label = target in student.multi_label_targets
        scores = build_head_scores(probabilities) if is_multi_label else probabilities
        adapters[target] = fit_adapter(target_posts, scores, classes, is_multi_label)
        predicted_labels[is_used] = _predict_out_of_fold(
            target_posts, scores, classes, is_multi_label
        )
    return adapters, adaptation_posts.assign(
        predicted=predicted_labels.array[: len(adaptation_posts)]
    )


def _predict_out_of_fold(
    posts: pd.DataFrame, scores: Array, classes: list[str], is_multi_label: bool
) -> Array:
    """Return the most probable class of each head, with an adapter not fitted on the post."""
    folds = posts["fold"].where(posts["local"])
    logit_offsets = cross_fit_logit_offsets(
        posts, folds, classes, lambda _, is_training: scores[is_training], is_multi_label
    )
    logits = compute_logits(scores) + logit_offsets
    if is_multi_label:
        scores = softmax_by_head(logits, create_heads(classes, is_multi_label))
        return decode_label_sets(get_label_probabilities(scores) >= 0.5, classes)
    return np.asarray(np.array(classes)[logits.argmax(axis=1)])
