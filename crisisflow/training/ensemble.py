"""Fit an ensemble's vote, and compare voting rules on a holdout set."""

from pathlib import Path

import numpy as np
import pandas as pd

from crisisflow.config.metric import Metric
from crisisflow.config.schema import VotingRule
from crisisflow.data.datasets import build_posts, get_modalities, select_readable_posts
from crisisflow.errors import CrisisflowError
from crisisflow.inference.ensemble import EnsemblePredictor
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.models.decision_rule import fit_class_weights
from crisisflow.models.multi_label import fit_thresholds
from crisisflow.models.voting import Voting
from crisisflow.types import Array

# These rules use the same calibration, so one fit serves both.
_AUTO_RULES: tuple[VotingRule, ...] = ("mean", "majority")


def fit_decision_rule(
    manifest: EnsembleManifest,
    rule: VotingRule,
    out_of_fold_scores: Array,
    modalities: Array,
    labels: pd.Series,
) -> EnsembleManifest:
    """Return a copy of `manifest` with its vote fitted, and its class weights or thresholds.

    `out_of_fold_scores` is shaped (modalities, members, posts, outputs).
    """
    voting = Voting.fit(
        rule,
        out_of_fold_scores,
        modalities,
        manifest.encode_labels(labels),
        manifest.voting.class_bias,
    )
    manifest = manifest.model_copy(update={"voting": voting})
    is_scorable = modalities != ""
    scores = out_of_fold_scores[0][:, None, is_scorable]
    probabilities = manifest.predict_proba(scores, modalities[is_scorable], None)
    true_values = labels[is_scorable].tolist()
    objective = manifest.classes, Metric.parse(manifest.metric), manifest.class_balance
    if manifest.is_multi_label:
        manifest.thresholds = fit_thresholds(probabilities, true_values, *objective)
    else:
        true_labels = manifest.encode_labels(true_values)[:, 0]
        voting.class_weights = fit_class_weights(probabilities, true_labels, *objective)
    return manifest


def compare_rules(
    predictor: EnsemblePredictor, holdout: pd.DataFrame, cache_directory: Path
) -> dict[VotingRule, float]:
    """Compute the accuracy of each candidate rule on `holdout`, which no member trained on."""
    manifest = predictor.manifest
    holdout = select_readable_posts(holdout, manifest.input_fields)
    if holdout.empty:
        raise CrisisflowError(
            "cannot select the voting rule: the holdout set is empty. Increase vote.holdout_share"
        )
    posts = build_posts(holdout, "masked", manifest.input_fields, cache_directory)
    scores = predictor.score_members(posts)
    modalities = get_modalities(holdout, manifest.input_fields)
    is_unsupported_language = np.zeros(len(holdout), bool)
    accuracies = {}
    for rule in _AUTO_RULES:
        voting = manifest.voting.model_copy(update={"rule": rule})
        labels, _ = manifest.model_copy(update={"voting": voting}).predict_labels(
            scores, modalities, None, is_unsupported_language
        )
        accuracies[rule] = float((holdout["label"] == labels).mean())
    return accuracies
