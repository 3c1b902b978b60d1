"""Render the HTML report of `evaluate`. It is logged to MLflow, so it has no text of a post."""

from collections.abc import Sequence
from typing import Any

from crisisflow.evaluation.examples import select_confident_errors
from crisisflow.evaluation.labeled_file.comparison import Comparison
from crisisflow.evaluation.labeled_file.results import ModelResult, TargetResult
from crisisflow.evaluation.labeled_file.summary import list_notes
from crisisflow.evaluation.metric_names import METRIC_TITLES, get_metric_title, get_primary_metric
from crisisflow.evaluation.report import encode_target_plots
from crisisflow.io.html import render_template


def render_file_report(
    file_name: str, results: Sequence[ModelResult], comparisons: Sequence[Comparison]
) -> str:
    sections_by_target: dict[str, list[dict[str, Any]]] = {}
    for result in results:
        for target, target_result in result.targets.items():
            section = _build_section(result, target_result)
            sections_by_target.setdefault(target, []).append(section)
    return render_template(
        "evaluation.html",
        file_name=file_name,
        model_names=[result.model.name for result in results],
        sections_by_target=sections_by_target,
        comparisons=[comparison for comparison in comparisons if comparison.gains],
        metric_keys=list(METRIC_TITLES),
        get_metric_title=get_metric_title,
    )


def _build_section(result: ModelResult, target_result: TargetResult) -> dict[str, Any]:
    metrics = target_result.metrics
    posts = target_result.predictions
    section = {
        "name": result.model.name,
        "metrics": metrics,
        "notes": list(list_notes(target_result)),
    }
    if posts.empty:
        return section
    is_multi_label = "is_multi_label" in metrics
    return section | {
        "primary": get_primary_metric(metrics),
        "is_multi_label": is_multi_label,
        "model_metrics": result.metrics,
        "plots": encode_target_plots(posts, target_result.classes, is_multi_label),
        "errors": list(select_confident_errors(posts).itertuples()),
    }
