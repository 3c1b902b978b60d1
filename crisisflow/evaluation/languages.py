"""Evaluate a distilled model on its test posts in the languages that its teachers cannot read."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from crisisflow.data.datasets import encode_labels
from crisisflow.evaluation.ensemble import SEEN, UNSEEN, Metrics
from crisisflow.evaluation.metrics import (
    bootstrap_confusion_matrices,
    compute_class_scores,
    compute_interval,
    compute_multi_label_scores,
    compute_overall_scores,
    compute_rate,
)
from crisisflow.evaluation.teacher_gap import ACCURACY, MICRO_F1
from crisisflow.evaluation.triage import compute_filter_rates
from crisisflow.inference.triage import TriagePredictor
from crisisflow.inference.triage_manifest import RELEVANCE, REQUEST, TriageManifest
from crisisflow.models.constraints import get_negative_classes
from crisisflow.models.multi_label import encode_label_sets


def compute_language_metrics(
    predictor: TriagePredictor, posts: pd.DataFrame, training_events: Collection[str], seed: int
) -> Metrics:
    """Evaluate `posts`, which have `language` and a column of labels for each target.

    A dismissed post counts with the negative class of each target, or as an error if it has none.
    """
    manifest = predictor.manifest
    outputs = predictor.predict(posts[["text"]])
    is_unseen = posts["event"].notna() & ~posts["event"].isin(training_events)
    posts = posts.assign(part=np.where(is_unseen, UNSEEN, SEEN))

    def evaluate_part(part_posts: pd.DataFrame) -> Metrics:
        part_outputs = outputs.loc[part_posts.index]
        relevance = pd.DataFrame(
            {"label": part_posts[RELEVANCE], "predicted": part_outputs[RELEVANCE]}
        )
        return {
            **compute_filter_rates(relevance.dropna(), predictor.classes[RELEVANCE][0]),
            "posts": len(part_posts),
            "flagged": compute_rate(part_outputs["error"].notna()),
            "targets": {
                target: _evaluate_target(predictor, target, labeled_posts, outputs[target], seed)
                for target in predictor.targets[1:]
                if len(labeled_posts := select_labeled_posts(part_posts, manifest, target))
                # F1 is undefined without a request.
                and (target != REQUEST or manifest.classes[target][0] in set(labeled_posts[target]))
            },
        }

    def evaluate_slices(column: str) -> Metrics:
        return {
            name: {
                part: evaluate_part(part_posts)
                for part, part_posts in posts[posts[column] == name].groupby("part")
            }
            for name in posts[column].value_counts().index
        }

    return {
        "supported": manifest.supported_languages,
        "per_language": evaluate_slices("language"),
        "per_source": evaluate_slices("source"),
    }


def select_labeled_posts(
    posts: pd.DataFrame, manifest: TriageManifest, target: str
) -> pd.DataFrame:
    """Select the `posts` with a label for `target`, unless its teacher lacks that class."""
    if target in manifest.label_thresholds:
        return posts.dropna(subset=target)
    return posts[posts[target].isin(manifest.classes[target])]


def _evaluate_target(
    predictor: TriagePredictor, target: str, posts: pd.DataFrame, outputs: pd.Series, seed: int
) -> Metrics:
    """Compute micro F1 for a multi-label target, the F1 of requests, or else accuracy."""
    classes = predictor.classes[target]
    labels = posts[target]
    predicted_labels = outputs[posts.index]
    groups = posts["group"].to_numpy()
    metrics: Metrics = {"posts": len(posts)}
    if target in predictor.multi_label_targets:
        masks = (encode_label_sets(values, classes) * 1 for values in (labels, predicted_labels))
        matrices = bootstrap_confusion_matrices(next(masks), next(masks), groups, 2, seed)
        name = MICRO_F1
        values = compute_multi_label_scores(matrices)[name]
    else:
        dismissed_label = next(iter(get_negative_classes(classes)), "")
        extended_classes = [*classes, ""]
        matrices = bootstrap_confusion_matrices(
            encode_labels(labels, extended_classes),
            encode_labels(predicted_labels.fillna(dismissed_label), extended_classes),
            groups,
            len(extended_classes),
            seed,
        )
        if target == REQUEST:
            name = "f1"
            values = compute_class_scores(matrices)[name][:, 0]
            metrics["requests"] = int((labels == classes[0]).sum())
        else:
            name = ACCURACY
            values = compute_overall_scores(matrices)[name]
            metrics["majority"] = round(float(labels.value_counts(normalize=True).max()), 4)
    return metrics | {
        "metric": name,
        name: round(float(values[0]), 4),
        "interval_95": {name: compute_interval(values[1:])},
    }
