"""Generate the teachers' soft labels for a transfer set, and blend them with the true labels."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from crisisflow.console import log
from crisisflow.data.corpora import SYNTHETIC_CORPUS
from crisisflow.inference.triage_manifest import PRIORITY, RELEVANCE, REQUEST
from crisisflow.models.multi_label import build_head_scores, encode_label_sets
from crisisflow.training.distillation.dataset import get_repeats_column
from crisisflow.training.distillation.teachers import Teacher
from crisisflow.types import Array

_MIN_RELEVANCE = 0.1  # below this probability, the other teachers skip an unlabeled post
# The class index of an off-topic post. These heads read every post that the gate admits, but their
# teachers train mostly on relevant ones.
OFF_TOPIC_CLASS_INDEX = {PRIORITY: 0, REQUEST: 1}


def generate_soft_labels(
    posts: pd.DataFrame, teachers: Mapping[str, Teacher], cache_directory: Path
) -> pd.DataFrame:
    """Add each teacher's probabilities to `posts`, in columns named `TARGET.CLASS`.

    The relevance teacher must be first. The others score only the posts that may be relevant or
    have a label for one of their targets, and leave NaN elsewhere. No teacher scores a synthetic
    post, since those cover the teachers' errors: its soft label is its label.
    """
    is_synthetic = posts["source"] == SYNTHETIC_CORPUS.name
    is_scored = ~is_synthetic
    for target, teacher in teachers.items():
        classes = teacher.classes
        log.info("generating %s soft labels for %s posts", target, f"{is_scored.sum():,}")
        probabilities = teacher.predict_proba(posts.loc[is_scored, "text"], cache_directory)
        probabilities = probabilities.reindex(posts.index)
        has_fixed_label = is_synthetic & posts[target].notna()
        labels = encode_label_sets(posts.loc[has_fixed_label, target], classes)
        probabilities.loc[has_fixed_label] = labels.astype(float)
        if target == RELEVANCE:
            relevance = probabilities[classes[0]]
            has_other_label = posts[list(teachers)[1:]].notna().any(axis=1)
            is_scored &= has_other_label | (relevance >= _MIN_RELEVANCE)
            relevance = relevance.where(posts[target].isna(), 1.0 * (posts[target] == classes[0]))
        elif target in OFF_TOPIC_CLASS_INDEX:
            off_topic_label = np.eye(len(classes))[OFF_TOPIC_CLASS_INDEX[target]]
            weights = relevance.where(posts[target].isna(), 1) * probabilities.notna().all(axis=1)
            probabilities = probabilities.fillna(0).mul(weights, axis=0)
            probabilities += np.outer(1 - weights, off_topic_label)
        posts = posts.join(probabilities.add_prefix(f"{target}."))
    return posts


def build_soft_targets(
    posts: pd.DataFrame, target: str, classes: list[str], is_multi_label: bool, label_weight: float
) -> Array:
    """Interpolate the soft labels toward the true label, and weight each post by its repeats.

    The result has the classes of the heads side by side. A post without a soft label gets zeros,
    which contribute no loss.
    """
    soft_labels = posts[[f"{target}.{name}" for name in classes]].to_numpy()
    true_labels = encode_label_sets(posts[target], classes)
    has_label = posts[target].notna().to_numpy() if is_multi_label else true_labels.any(axis=1)
    targets = soft_labels + label_weight * has_label[:, None] * (true_labels - soft_labels)
    if is_multi_label:
        targets = build_head_scores(targets)
    return np.asarray(np.nan_to_num(targets) * posts[[get_repeats_column(target)]].to_numpy())


def stack_soft_targets(
    posts: pd.DataFrame,
    classes_by_target: Mapping[str, list[str]],
    multi_label_targets: Collection[str],
    label_weights: Mapping[str, float],
) -> Array:
    """Apply `build_soft_targets` to each target. The result has the shape of a student's logits."""
    return np.hstack(
        [
            build_soft_targets(
                posts, target, classes, target in multi_label_targets, label_weights.get(target, 0)
            )
            for target, classes in classes_by_target.items()
        ]
    )
