"""Summarize a run for the console, and as a Prefect artifact."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any

from prefect.artifacts import create_markdown_artifact

from crisisflow.config.metric import Metric
from crisisflow.evaluation.decision import DECISION_FILE, REPORT_FILE, PromotionDecision
from crisisflow.evaluation.metric_names import RANKING_METRICS, get_metric_title, get_primary_metric
from crisisflow.files import read_json
from crisisflow.paths import ModelPaths
from tasks._split_notices import read_split_notices

_ALWAYS_CHANGED_STAGES = ("configure", "register", "release", "record")


def format_model_summary(root: Path, model_name: str) -> str:
    """Format the main metrics and the promotion decision of the model's last run."""
    paths = ModelPaths(model_name)
    metrics = read_json(root / paths.metrics_file)
    if "skipped" in metrics:
        return f"{model_name}: skipped, because {metrics['skipped']}"
    is_distilled = "targets" in metrics
    lines = [
        *(_format_triage_metrics(metrics) if is_distilled else _format_ensemble_metrics(metrics)),
        *_format_decision(root / paths.report_directory / DECISION_FILE),
        *read_split_notices(root, model_name),
        f"the report is {paths.report_directory / REPORT_FILE}",
    ]
    return f"{model_name}: " + "\n  ".join(lines)


def publish_training_summary(
    root: Path,
    model_names: list[str],
    stage_seconds: Mapping[str, float | None],
    error: Exception | None,
) -> None:
    """Publish `error` or the models' summaries. `stage_seconds` is None for an up-to-date stage."""
    duration_rows = [
        f"| `{name}` | {seconds:,.0f} |"
        for name, seconds in stage_seconds.items()
        if seconds is not None and name.partition("@")[0] not in _ALWAYS_CHANGED_STAGES
    ]
    if error:
        title = "Failed"
        lines = [str(error)]
    else:
        title = "Up to date" if duration_rows else "Nothing changed"
        lines = [format_model_summary(root, name) for name in model_names]
    table = ["| Stage that ran | Seconds |", "|---|---|", *duration_rows] if duration_rows else []
    publish_summary("training", title, lines, table)


def publish_summary(key: str, title: str, lines: list[str], table: Sequence[str] = ()) -> None:
    """Create a Markdown artifact. `lines` become a code block, so user text is not rendered."""
    code_block = indent("\n".join(lines), "    ", lambda _: True)
    create_markdown_artifact("\n".join([f"### {title}", "", code_block, "", *table]), key, title)


def _format_decision(path: Path) -> list[str]:
    raw_decision = read_json(path)
    decision = PromotionDecision.model_validate(raw_decision)
    expected_champion = decision.version if decision.outcome == "promoted" else decision.champion
    current_champion = raw_decision["champion_now"]
    if current_champion == expected_champion:
        return list(decision.format_lines())
    return [
        f"this is version {decision.version}; "
        f"version {current_champion} was manually made the champion"
    ]


def _format_ensemble_metrics(metrics: dict[str, Any]) -> list[str]:
    primary = get_primary_metric(metrics)
    lower_bound, upper_bound = metrics["interval_95"][primary]
    headline_parts = [
        f"{_format_metric(metrics, primary)} (95% CI {lower_bound:.3f} to {upper_bound:.3f})",
        f"baseline {metrics['baseline'][primary]:.3f}",
        f"majority class {metrics['majority_class'][primary]:.3f}",
        _format_evaluation_split(metrics),
    ]
    lines = [", ".join(headline_parts)]

    other_parts = [
        f"{_format_metric(metrics, name)} (majority class {metrics['majority_class'][name]:.3f})"
        for name in (Metric().get_key("is_multi_label" in metrics), "f1_macro")
        if name in metrics and name != primary
    ]
    if label := Metric.from_key(primary).label:
        scores = metrics["per_class"][label]
        other_parts.append(
            f"{label}: precision {scores['precision']:.3f}, recall {scores['recall']:.3f}"
        )
    ranking_parts = [_format_metric(metrics, name) for name in RANKING_METRICS if name in metrics]
    lines += [", ".join(parts) for parts in (other_parts, ranking_parts) if parts]
    modalities = metrics.get("modalities")
    if modalities and primary in modalities["fused"]:
        scores = ", ".join(
            f"{name.replace('_', ' ')} {modalities[name][primary]:.3f}"
            for name in modalities
            if name != "posts"
        )
        lines.append(f"on the {modalities['posts']:,} posts with text and image: {scores}")
    if place_swap := metrics.get("place_swap"):
        lines.append(
            f"swapping the place name changes {place_swap['rate']:.1%} "
            f"of {place_swap['posts']:,} predictions"
        )
    if help_requests := metrics.get("pleas"):
        lines.append(
            f"recall {help_requests['passed']:.1%} "
            f"on {help_requests['posts']:,} held-out help requests"
        )
    return lines


def _format_triage_metrics(metrics: dict[str, Any]) -> list[str]:
    lines = [
        f"recall {metrics['recall'] or 0:.3f} (target {metrics['threshold']['recall_asked']}), "
        f"{metrics['share_to_read']:.1%} predicted relevant, {_format_evaluation_split(metrics)}"
    ]
    for target, target_metrics in metrics["targets"].items():
        name = target_metrics.get("metric")
        if name not in target_metrics:  # a test set with one class has no macro F1
            name = "accuracy"
        references = ", ".join(
            f"{key.replace('_', ' ')} {target_metrics[key][name]:.3f}"
            for key in ("ensemble", "majority_class")
            if key in target_metrics
        )
        lines.append(f"{target}: {_format_metric(target_metrics, name)}, {references}")
    if metrics.get("urgency", {}).get("roc_auc_within_events") is not None:
        lines.append(f"urgency: {_format_metric(metrics['urgency'], 'roc_auc_within_events')}")
    variant = metrics["form"]
    gate_description = " with a gate" if variant["gate"] else ""
    lines.append(f"selected variant: {variant['precision']}{gate_description}")
    return [*lines, *metrics["notices"]]


def _format_metric(metrics: dict[str, Any], name: str) -> str:
    return f"{get_metric_title(name)} {metrics[name]:.3f}"


def _format_evaluation_split(metrics: dict[str, Any]) -> str:
    return f"on {metrics['posts']:,} posts ({metrics['judged_on'].replace('_', ' ')})"
