"""Fit the rules that turn a student's probabilities into labels, on validation posts."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from crisisflow.data.corpora.messages import HELP_REQUEST_SOURCE
from crisisflow.data.datasets import encode_labels
from crisisflow.evaluation.ensemble import Metrics
from crisisflow.evaluation.metrics import compute_rate
from crisisflow.evaluation.teacher_gap import ACCURACY, MACRO_F1, select_gap_metric
from crisisflow.evaluation.threshold import select_threshold
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.triage import TriagePredictor
from crisisflow.inference.triage_manifest import RELEVANCE, REQUEST, TriageManifest
from crisisflow.models.decision_rule import select_class_weights
from crisisflow.models.multi_label import encode_label_sets, select_thresholds
from crisisflow.types import Array

_MIN_POSITIVE_COUNT = 10  # a rarer label keeps its teacher's threshold
# Below this range many off-topic posts would pass, and above it unfamiliar requests would not.
_REQUEST_THRESHOLD_RANGE = (0.05, 0.2)


def load_label_thresholds(
    teacher_directories: Mapping[str, Path], targets: Iterable[str]
) -> dict[str, dict[str, float]]:
    """Return the teacher's threshold of each label, for the multi-label ones among `targets`."""
    manifests = {target: EnsembleManifest.load(teacher_directories[target]) for target in targets}
    return {
        target: {label: manifest.thresholds[label] for label in manifest.classes}
        for target, manifest in manifests.items()
        if manifest.is_multi_label
    }


def load_class_weights(
    teacher_directories: Mapping[str, Path], targets: Iterable[str]
) -> dict[str, list[float]]:
    """Return the teacher's class weights, for those of `targets` whose teacher has any."""
    manifests = {target: EnsembleManifest.load(teacher_directories[target]) for target in targets}
    return {
        target: manifest.voting.class_weights
        for target, manifest in manifests.items()
        if manifest.voting.class_weights
    }


def fit_decision_rules(
    manifest: TriageManifest,
    validation_set: pd.DataFrame,
    predict_proba: Callable[[pd.DataFrame, str], Array],
    macro_f1_targets: Collection[str],
) -> TriageManifest:
    """Return `manifest` with the label thresholds and class weights that maximize F1.

    `predict_proba` takes rows of `validation_set` and their target. A target with a fallback
    ensemble keeps its rule.
    """
    manifest = manifest.model_copy(deep=True)
    for target, classes in manifest.classes.items():
        posts = validation_set[validation_set["target"] == target]
        metric = select_gap_metric(target, manifest, macro_f1_targets)
        if posts.empty or metric == ACCURACY or target in manifest.ensembles:
            continue
        probabilities = predict_proba(posts, target)
        if metric == MACRO_F1:
            labels = encode_labels(posts["label"], classes)
            manifest.class_weights[target] = select_class_weights(probabilities, labels)
            continue
        thresholds = select_thresholds(probabilities, posts["label"], classes)
        positive_counts = encode_label_sets(posts["label"], classes).sum(axis=0)
        for label in np.compress(positive_counts >= _MIN_POSITIVE_COUNT, classes):
            manifest.label_thresholds[target][label] = thresholds[label]
    return manifest


def fit_request_threshold(
    load_predictor: Callable[[TriageManifest], TriagePredictor],
    manifest: TriageManifest,
    holdout: pd.DataFrame,
    recall: float,
) -> tuple[TriageManifest, Metrics]:
    """Set the highest request threshold at which `recall` of the requests in `holdout` pass.

    Return the new manifest and its metrics.
    """
    requests = holdout[holdout[REQUEST] == manifest.classes[REQUEST][0]]
    # The help requests of `messages` have the cleanest labels.
    if (is_help_request := requests["source"] == HELP_REQUEST_SOURCE).any():
        requests = requests[is_help_request]

    def load_student(request_threshold: float | None) -> TriagePredictor:
        return load_predictor(manifest.model_copy(update={"request_threshold": request_threshold}))

    def find_passing_requests(student: TriagePredictor) -> pd.Series:
        predictions = student.score_rows(list(map(InputRow.from_text, requests["text"])))
        labels = pd.Series([prediction.labels[0] for prediction in predictions])
        return labels == manifest.classes[RELEVANCE][0]

    student = load_student(None)
    probabilities = predict_student_proba(student, requests, REQUEST)[:, 0]
    passes = find_passing_requests(student)
    threshold = select_request_threshold(requests, probabilities, passes, recall)
    student = load_student(threshold)
    return student.manifest, {
        "value": round(threshold, 4),
        "recall_asked": recall,
        "recall_reached": compute_rate(find_passing_requests(student)) if len(requests) else None,
        "posts": len(requests),
    }


def select_request_threshold(
    requests: pd.DataFrame, probabilities: Array, passes: pd.Series, recall: float
) -> float:
    """Return the threshold for `recall` of `requests`, of which `passes` marks the relevant."""
    if requests.empty:
        return _REQUEST_THRESHOLD_RANGE[1]
    requests = requests.assign(probability=np.where(passes, 1, probabilities))
    return float(np.clip(select_threshold(requests, recall), *_REQUEST_THRESHOLD_RANGE))


def predict_student_proba(student: TriagePredictor, posts: pd.DataFrame, target: str) -> Array:
    return student.predict_row_proba(list(map(InputRow.from_text, posts["text"])))[target]
