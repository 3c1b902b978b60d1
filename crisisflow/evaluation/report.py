"""Render a version's HTML evaluation report and its model card."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from crisisflow.config.metric import Metric
from crisisflow.data.corpora import get_source_corpus
from crisisflow.evaluation.candidate import Candidate
from crisisflow.evaluation.changes import Changes
from crisisflow.evaluation.decision import PromotionDecision
from crisisflow.evaluation.ensemble import EnsembleEvaluator, Metrics, select_headline_posts
from crisisflow.evaluation.examples import (
    build_example_rows,
    select_confident_correct,
    select_confident_errors,
)
from crisisflow.evaluation.metric_names import METRIC_TITLES, get_metric_title, get_primary_metric
from crisisflow.evaluation.plots import (
    plot_confusion_matrix,
    plot_precision_recall,
    plot_reliability,
    plot_search_history,
)
from crisisflow.evaluation.ranking import select_positive_classes
from crisisflow.inference.base import Predictor
from crisisflow.inference.loading import load_predictor
from crisisflow.inference.manifest import BaseManifest
from crisisflow.io.html import encode_figure, render_template


@dataclass(frozen=True)
class Provenance:
    """The code, data and config that produced a candidate.

    `sources` and `row_counts` are keyed by source, and `trials` by member. `rejected_rows` is the
    result of `count_rejected_rows`.
    """

    tags: dict[str, str]
    sources: dict[str, dict[str, Any]]
    row_counts: dict[str, dict[str, int]]
    rejected_rows: pd.DataFrame
    trials: Mapping[str, list[dict[str, Any]]]
    params: dict[str, Any]


def count_rejected_rows(validation_directory: Path, cleaning_directory: Path) -> pd.DataFrame:
    """Count the rows that validation and cleaning rejected, by file and reason."""
    invalid_rows = pd.read_csv(validation_directory / "set_aside.csv")
    empty_rows = pd.read_csv(cleaning_directory / "set_aside.csv")
    rejected_rows = pd.concat([invalid_rows, empty_rows.rename(columns={"source": "file"})])
    return rejected_rows.groupby(["file", "reason"]).size().reset_index(name="rows")


def render_report(
    candidate: Candidate,
    decision: PromotionDecision,
    provenance: Provenance,
    changes: Changes | None = None,
) -> str:
    """Render the report. `changes` are those since the champion of `decision`."""
    predictor = load_predictor(candidate.model_directory)
    targets = [
        _build_target_section(
            candidate, str(target), predictions.dropna(subset="predicted"), predictor
        )
        for target, predictions in candidate.predictions.groupby("target", sort=False)
        if predictions["predicted"].notna().any()
    ]
    trials_by_member = {member: trials for member, trials in provenance.trials.items() if trials}
    search_plot = encode_figure(plot_search_history(trials_by_member)) if trials_by_member else None
    return render_template(
        "report.html",
        **_build_template_context(candidate, provenance),
        decision=decision,
        changes=changes,
        targets=targets,
        trials_by_member=trials_by_member,
        search_plot=search_plot,
    )


def render_model_card(candidate: Candidate, provenance: Provenance) -> str:
    return render_template("model_card.jinja", **_build_template_context(candidate, provenance))


def encode_target_plots(
    posts: pd.DataFrame, classes: list[str], is_multi_label: bool
) -> dict[str, str]:
    """Plot the predictions of one target, and return a data URI for each plot's title."""
    figures = {
        "Confusion matrix": plot_confusion_matrix(
            posts, classes, "Confusion matrix", is_multi_label
        ),
        "Precision-recall curves": plot_precision_recall(posts, classes),
        "Reliability diagram": plot_reliability(posts, "Reliability diagram"),
    }
    return {title: encode_figure(figure) for title, figure in figures.items()}


def _build_template_context(candidate: Candidate, provenance: Provenance) -> dict[str, Any]:
    training_posts = candidate.training_posts
    # The terms of every source that a shared encoder trained on apply to the model.
    tables = [table for table in (training_posts, candidate.shared_posts) if table is not None]
    post_counts = (
        pd.concat(table["source"].value_counts() for table in tables).groupby(level=0).max()
    )
    return {
        "name": candidate.name,
        "classes": candidate.classes,
        "multi_label_targets": candidate.multi_label_targets,
        "metrics": candidate.metrics,
        "metric_titles": METRIC_TITLES,
        "get_metric_title": get_metric_title,
        "get_primary_metric": get_primary_metric,
        "metrics_by_target": candidate.metrics_by_target,
        "provenance": provenance,
        "languages": BaseManifest.load(candidate.model_directory).languages,
        "sources": [
            (source, post_count, get_source_corpus(str(source)))
            for source, post_count in post_counts.items()
        ],
        "checkpoints": sorted(set(_find_pretrained_checkpoints(provenance.params))),
        "training_event_count": pd.concat(table["event"] for table in tables).nunique(),
        "has_images": any(map(len, training_posts["photos"])),
    }


def _find_pretrained_checkpoints(params: dict[str, Any]) -> Iterator[str]:
    for key, value in params.items():
        if isinstance(value, dict):
            yield from _find_pretrained_checkpoints(value)
        elif key == "checkpoint" and params.get("pretrained", True):
            yield value


def _build_target_section(
    candidate: Candidate, target: str, predictions: pd.DataFrame, predictor: Predictor
) -> Metrics:
    classes = predictor.classes[target]
    is_multi_label = target in candidate.multi_label_targets
    posts = select_headline_posts(predictions)
    metrics = candidate.metrics
    if "targets" in metrics:  # a distilled model's metrics have no slices
        target_metrics = metrics["targets"].get(target, {})
        class_metrics = target_metrics.get("per_class", {})
        metric = Metric.from_key(target_metrics.get("metric", ""))
        thresholds = {label: scores.get("threshold") for label, scores in class_metrics.items()}
        evaluator = EnsembleEvaluator(
            classes, 0, is_multi_label, thresholds if is_multi_label else {}, str(metric)
        )
        metrics = evaluator.compute_metrics(predictions)
    return {
        **metrics,
        "name": target,
        "positive_classes": select_positive_classes(classes),
        "plots": encode_target_plots(posts, classes, is_multi_label),
        "correct_examples": build_example_rows(select_confident_correct(posts), target, predictor),
        "error_examples": build_example_rows(select_confident_errors(posts), target, predictor),
    }
