"""Select a distilled model's gate, thresholds and variant (int8, float32 or ensemble fallback)."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from crisisflow.config.distillation import VariantSelectionConfig
from crisisflow.console import log
from crisisflow.evaluation.ensemble import Metrics
from crisisflow.evaluation.metrics import compute_interval
from crisisflow.evaluation.teacher_gap import ACCURACY, bootstrap_teacher_gap, select_gap_metric
from crisisflow.evaluation.threshold import (
    compute_pass_rate,
    get_positive_probabilities,
    select_threshold,
)
from crisisflow.evaluation.triage import predict_test_set
from crisisflow.inference.triage import TriagePredictor
from crisisflow.inference.triage_manifest import (
    ENSEMBLES_DIRECTORY,
    NETWORK_DIRECTORY,
    RELEVANCE,
    REQUEST,
    TriageManifest,
)
from crisisflow.models.onnx_runtime import MemoizedOnnxNetwork
from crisisflow.text.language import find_unsupported_languages
from crisisflow.training.distillation.dataset import SETS_THRESHOLD, build_validation_set
from crisisflow.training.distillation.decisions import (
    fit_decision_rules,
    fit_request_threshold,
    load_class_weights,
    load_label_thresholds,
    predict_student_proba,
)
from crisisflow.training.distillation.fallback import copy_ensemble
from crisisflow.training.distillation.gate import select_gate_threshold, select_request_gate

# A gate loses recall, which a lower threshold must recover. This limits the cost, in pass rate.
_MAX_PASS_RATE_INCREASE = 0.02
_RECALL_TOLERANCE = 1e-9
# F1 ignores the easy majority of negatives, so equally many errors lower it more than accuracy.
_F1_MARGIN_FACTOR = 3


@dataclass(frozen=True)
class OperatingPoint:
    """A relevance threshold and its results. `metrics` is the `threshold` entry of metrics.json."""

    threshold: float
    pass_rate: float  # infinite if no threshold reaches the requested recall
    metrics: Metrics


@dataclass(frozen=True)
class VariantSelection:
    """The final manifest. `validation_metrics` has each target's gap to its teacher."""

    manifest: TriageManifest
    threshold_metrics: Metrics
    validation_metrics: Metrics


def copy_network(networks_directory: Path, model_directory: Path, manifest: TriageManifest) -> None:
    """Copy the network of `manifest.precision` into `model_directory`, replacing any other."""
    shutil.copytree(
        networks_directory / manifest.precision,
        model_directory / NETWORK_DIRECTORY,
        copy_function=shutil.copyfile,
        dirs_exist_ok=True,
    )


@dataclass(frozen=True)
class VariantSelector:
    """Evaluates candidate manifests on `holdout`, which the student did not train on.

    `model_directory` must contain the masker, the n-gram tables and the initial network.
    `networks_directory` has a subdirectory for each precision. `teacher_predictions` are the
    relevance teacher's out-of-fold predictions. No method modifies or saves a manifest.
    """

    model_directory: Path
    networks_directory: Path
    teacher_directories: Mapping[str, Path]
    config: VariantSelectionConfig
    holdout: pd.DataFrame
    teacher_predictions: pd.DataFrame
    seed: int
    notices: list[str] = field(default_factory=list)
    _network_by_precision: dict[str, MemoizedOnnxNetwork] = field(default_factory=dict, init=False)

    def select_gate(
        self, manifest: TriageManifest, gate_predictions: pd.DataFrame
    ) -> tuple[TriageManifest, Metrics]:
        """Enable the gate if help requests pass it and it barely increases the pass rate.

        Return the resulting manifest and the gate's metrics.
        """
        gate_threshold = select_gate_threshold(gate_predictions, self.config.gate_loss)
        is_admitted = gate_predictions[RELEVANCE] >= gate_threshold
        request_gate = None
        if REQUEST in manifest.classes:
            request_gate = select_request_gate(
                gate_predictions, gate_threshold, self.config.request_recall
            )
            is_admitted |= gate_predictions[REQUEST] >= request_gate
        help_requests = gate_predictions[gate_predictions["is_help_request"]]
        metrics: Metrics = {"pleas": len(help_requests), "pleas_passed": None}
        help_recall = None
        if len(help_requests):
            help_recall = float(is_admitted[help_requests.index].mean())
            metrics["pleas_passed"] = round(help_recall, 4)

        if not self.config.gate_loss:
            self._add_notice("the gate is disabled, because gate_loss is 0")
        elif help_recall is None:
            self._add_notice(
                "the gate is disabled, because there are no help requests to validate it on. "
                "Add the `messages` corpus"
            )
        elif help_recall < self.config.gate_pleas:
            self._add_notice(
                f"the gate is disabled, because its recall on help requests, {help_recall:.1%}, "
                f"is below gate_pleas={self.config.gate_pleas}"
            )
        else:
            gated_manifest = manifest.model_copy(
                update={"gate": gate_threshold, "request_gate": request_gate}
            )
            ungated_pass_rate = self._find_operating_point(manifest).pass_rate
            gated_pass_rate = self._find_operating_point(gated_manifest).pass_rate
            if gated_pass_rate <= ungated_pass_rate + _MAX_PASS_RATE_INCREASE:
                return gated_manifest, metrics
            self._add_notice(
                "the gate is disabled, because it would raise the predicted positive rate "
                "at the target recall"
            )
        return manifest, metrics

    def select_variant(self, manifest: TriageManifest) -> VariantSelection:
        """Select the fastest variant that is not significantly worse than `config.margin` allows.

        The files of the selected variant are left in `model_directory`.
        """
        validation_set = build_validation_set(self.holdout, manifest.classes)
        is_unsupported = find_unsupported_languages(validation_set["clean"], manifest.languages)
        validation_set = validation_set[~is_unsupported]
        metrics: Metrics = {}
        while True:
            operating_point = self._find_operating_point(manifest)
            manifest = manifest.model_copy(update={"threshold": operating_point.threshold})
            predict_proba = partial(predict_student_proba, self._load_predictor(manifest))
            manifest = fit_decision_rules(
                manifest, validation_set, predict_proba, self.config.macro_f1
            )
            threshold_metrics = operating_point.metrics
            if REQUEST in manifest.classes:
                manifest, threshold_metrics["request"] = fit_request_threshold(
                    self._load_predictor, manifest, self.holdout, self.config.request_recall
                )
            gap_metrics = self._compare_with_teachers(manifest, validation_set)
            metrics |= gap_metrics
            excessive_gaps = {
                target: gap["behind_ensemble"]
                for target, gap in gap_metrics.items()
                if gap["interval_95"][0] > gap["margin"]
            }
            if not excessive_gaps:
                break
            manifest = self._apply_fallback(manifest, excessive_gaps)
        for target in manifest.classes:
            if target not in metrics:
                self._add_notice(
                    f"{target} was not compared with its ensemble: no validation posts"
                )
        return VariantSelection(manifest, threshold_metrics, metrics)

    def _compare_with_teachers(
        self, manifest: TriageManifest, validation_set: pd.DataFrame
    ) -> Metrics:
        """Return the gap, its interval and its margin for each target that the student serves."""
        validation_set = validation_set[~validation_set["target"].isin(manifest.ensembles)]
        if validation_set.empty:
            return {}
        predictions = predict_test_set(self._load_predictor(manifest), validation_set)
        metrics = {}
        for target, posts in predictions.dropna(subset="predicted").groupby("target", sort=False):
            metric = select_gap_metric(str(target), manifest, self.config.macro_f1)
            gaps = bootstrap_teacher_gap(posts, manifest.classes[str(target)], metric, self.seed)
            margin_factor = 1 if metric == ACCURACY else _F1_MARGIN_FACTOR
            metrics[str(target)] = {
                "posts": len(posts),
                "metric": metric,
                "behind_ensemble": round(float(gaps[0]), 4),
                "interval_95": compute_interval(gaps[1:]),
                "margin": round(margin_factor * self.config.margin, 4),
            }
        return metrics

    def _load_predictor(self, manifest: TriageManifest) -> TriagePredictor:
        """Load a candidate. The candidates of one precision share the network's outputs."""
        networks = self._network_by_precision
        precision = manifest.precision
        if precision not in networks:
            networks[precision] = MemoizedOnnxNetwork(self.networks_directory / precision)
        return TriagePredictor(self.model_directory, manifest=manifest, network=networks[precision])

    def _apply_fallback(self, manifest: TriageManifest, gaps: dict[str, float]) -> TriageManifest:
        """Switch to float32 or, from float32, to the ensembles of the targets in `gaps`."""
        summary = ", ".join(f"{target} by {100 * gap:.1f} points" for target, gap in gaps.items())
        cause = (
            f"in {manifest.precision}, the student is less accurate than its teacher on {summary}"
        )
        if manifest.precision == "int8":
            self._add_notice(f"{cause}, so it falls back to float32")
            manifest = manifest.model_copy(update={"precision": "float32"})
            copy_network(self.networks_directory, self.model_directory, manifest)
            return manifest
        self._add_notice(f"{cause}, so the slower ensemble scores {' and '.join(gaps)}")
        for target in gaps:
            output_directory = self.model_directory / ENSEMBLES_DIRECTORY / target
            for notice in copy_ensemble(self.teacher_directories[target], output_directory):
                self._add_notice(notice)
        # The teachers trained on the holdout, so they keep their own decision rules.
        ensembles = [*manifest.ensembles, *gaps]
        update = {
            "ensembles": ensembles,
            "label_thresholds": load_label_thresholds(self.teacher_directories, manifest.classes),
            "class_weights": load_class_weights(self.teacher_directories, ensembles),
        }
        if RELEVANCE in gaps:
            return manifest.model_copy(update=update | {"gate": None, "request_gate": None})
        return manifest.model_copy(update=update)

    def _find_operating_point(self, manifest: TriageManifest) -> OperatingPoint:
        """Find the highest threshold at which `manifest` reaches `config.recall`."""
        positive_class = manifest.classes[RELEVANCE][0]
        if RELEVANCE in manifest.ensembles:
            posts = self.teacher_predictions
        else:
            posts = self._predict_holdout_relevance(manifest, positive_class)
        posts = posts.assign(
            probability=get_positive_probabilities(posts, "predicted", positive_class)
        )
        # Posts in unsupported languages always pass, and the next event may have none.
        positives = posts[(posts["label"] == positive_class) & ~posts["uncovered"]]
        threshold = select_threshold(positives, self.config.recall)
        recall = compute_pass_rate(positives, threshold)
        metrics = {
            "value": threshold,
            "recall_asked": self.config.recall,
            "recall_reached": round(recall, 4),
            "posts": len(posts),
            "events": sorted(posts["event"].dropna().unique()),
        }
        is_recall_reached = recall >= self.config.recall - _RECALL_TOLERANCE
        pass_rate = compute_pass_rate(posts, threshold) if is_recall_reached else float("inf")
        return OperatingPoint(threshold, pass_rate, metrics)

    def _predict_holdout_relevance(
        self, manifest: TriageManifest, positive_class: str
    ) -> pd.DataFrame:
        """Predict with a threshold of 0. A post that the gate rejects gets no score."""
        predictor = self._load_predictor(manifest.model_copy(update={"threshold": 0.0}))
        posts = self.holdout[self.holdout[SETS_THRESHOLD]].dropna(subset=RELEVANCE)
        predictions = predictor.predict(posts[["text"]])
        is_positive = predictions[RELEVANCE] == positive_class
        return posts.assign(
            label=posts[RELEVANCE],
            predicted=predictions[RELEVANCE],
            predicted_score=predictions[f"{RELEVANCE}_score"].where(is_positive),
            uncovered=predictions["error"].notna(),
        )

    def _add_notice(self, notice: str) -> None:
        log.info("%s", notice)
        self.notices.append(notice)
