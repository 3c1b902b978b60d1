"""Format the results of `evaluate` as sentences, for the console and for the report."""

from collections.abc import Iterator, Sequence

from crisisflow.evaluation.ensemble import Metrics
from crisisflow.evaluation.labeled_file.comparison import Comparison
from crisisflow.evaluation.labeled_file.results import DISMISSED, ModelResult, TargetResult
from crisisflow.evaluation.metric_names import get_metric_title, get_primary_metric
from crisisflow.inference.base import URGENCY

_MAX_LINE_COUNT = 5


def format_summary(results: Sequence[ModelResult], comparisons: Sequence[Comparison]) -> str:
    lines = []
    for result in results:
        for target, target_result in result.targets.items():
            lines.append(f"{result.model.name}, {target}: {_format_headline(target_result)}")
            lines += (f"  {note}" for note in list_notes(target_result))
        if "roc_auc" in result.metrics.get(URGENCY, {}):
            score = _format_score(result.metrics[URGENCY], "roc_auc")
            lines.append(f"{result.model.name}, {URGENCY}: {score}")
        if len(result.errors):  # an error can name a file, so it stays out of the logged report
            lines.append(
                f"{result.model.name}: posts that it cannot read in full: {len(result.errors):,}. "
                f"The first is line {result.errors.index[0]}: {result.errors.iloc[0]}"
            )
    for comparison in comparisons:
        heading = f"{comparison.model} against {comparison.reference}"
        for gain in comparison.gains:
            prefix = "accuracy " if gain.metric == "accuracy" else ""
            lines.append(f"{heading}, {gain.target}: {prefix}{gain}")
    return "\n".join(lines)


def list_notes(result: TargetResult) -> Iterator[str]:
    """Yield a sentence on the overlap with the training set, and one for each excluded subset."""
    metrics = result.metrics
    if metrics["posts"]:
        yield _format_overlap(metrics)
    for reason, lines in result.excluded_lines.items():
        examples = ", ".join(map(str, lines[:_MAX_LINE_COUNT]))
        details = f"line {examples}" if len(lines) == 1 else f"lines {examples}"
        if len(lines) > _MAX_LINE_COUNT:
            details += ", ..."
        if reason == DISMISSED:
            label_counts = list(metrics["dismissed_by_label"].items())
            details = ", ".join(f"{count:,} {label or 'none'}" for label, count in label_counts)
        yield f"not evaluated: {len(lines):,} of {metrics['rows']:,} rows, {reason} ({details})"


def _format_headline(result: TargetResult) -> str:
    metrics = result.metrics
    if not metrics["posts"]:
        return "no post is evaluated"
    primary = get_primary_metric(metrics)
    parts = [_format_score(metrics, primary)]
    if primary in metrics["majority_class"]:
        parts.append(f"majority class {metrics['majority_class'][primary]:.3f}")
    secondary = "accuracy" if primary == "f1_macro" else "f1_macro"
    if secondary in metrics:
        parts.append(f"{get_metric_title(secondary)} {metrics[secondary]:.3f}")
    return f"{', '.join(parts)}, on {metrics['posts']:,} posts"


def _format_overlap(metrics: Metrics) -> str:
    overlap = metrics["trained_on"]
    if overlap is None:
        return "the model has no record of its training posts, so it may have trained on these"
    sentence = f"trained on {overlap['posts']:,} of these posts"
    if overlap["near_duplicates"]:
        sentence += f" (near-duplicates: {overlap['near_duplicates']:,})"
    if not overlap["near_duplicate_coverage"]:
        sentence += " (finding near-duplicates needs the workspace that trained it)"
    new_metrics = metrics["without_trained_on"]
    if new_metrics is None:
        return f"{sentence}, so the score says nothing about new posts"
    if not overlap["posts"]:
        return sentence
    primary = get_primary_metric(metrics)
    score = _format_score(new_metrics, primary if primary in new_metrics else "accuracy")
    return f"{sentence}; on the other {new_metrics['posts']:,}: {score}"


def _format_score(metrics: Metrics, key: str) -> str:
    low, high = metrics["interval_95"][key]
    return f"{get_metric_title(key)} {metrics[key]:.3f} (95% CI {low:.3f} to {high:.3f})"
