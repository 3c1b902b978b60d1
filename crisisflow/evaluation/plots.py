"""Plot confusion matrices, calibration, scores by slice, and the hyperparameter search."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import precision_recall_curve

from crisisflow.data.datasets import encode_labels
from crisisflow.evaluation.ensemble import OUT_OF_FOLD, SEEN, UNSEEN, Metrics, select_headline_posts
from crisisflow.evaluation.metric_names import get_metric_title, get_primary_metric
from crisisflow.evaluation.metrics import (
    compute_confusion_matrix,
    compute_reliability_bins,
)
from crisisflow.evaluation.ranking import list_probability_columns
from crisisflow.models.multi_label import encode_label_sets
from crisisflow.types import FUSED

_MODEL_COLOR = "#1f5fa8"
_BASELINE_COLOR = "#d9822b"
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
_LEGEND_STYLE: dict[str, Any] = {"loc": "outside lower center", "ncols": 3, "frameon": False}
_LABEL_OUTCOMES = ["true positive", "false negative", "false positive", "true negative"]


def save_plots(
    model_name: str,
    predictions: pd.DataFrame,
    metrics: Metrics,
    classes: list[str],
    output_directory: Path,
) -> None:
    posts = select_headline_posts(predictions)
    split = metrics["judged_on"].replace("_", " ")
    metric = get_primary_metric(metrics)
    figures = {
        "confusion": plot_confusion_matrix(
            posts, classes, f"{model_name}: confusion matrix ({split})", "is_multi_label" in metrics
        ),
        "reliability": plot_reliability(posts, f"{model_name}: reliability diagram ({split})"),
        "slices": _plot_slices(
            metrics, metric, f"{model_name}: {get_metric_title(metric)} by slice, lowest first"
        ),
    }
    if "modalities" in metrics:
        figures["modalities"] = _plot_modalities(
            metrics["modalities"], metric, f"{model_name} ({split})"
        )
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(output_directory / f"{name}.png")


def save_comparison_plot(rows: list[Metrics], path: Path) -> None:
    """Plot each row's primary metric, with a panel for each such metric."""
    rows_by_metric: dict[str, list[Metrics]] = {}
    for row in rows:
        metric = row.get(
            "metric", "accuracy"
        )  # a model that was evaluated by release 0.1.0 has none
        if row.get(f"{metric}_low") is not None:
            rows_by_metric.setdefault(metric, []).append(row)
    title = "Each model and member, on the model's test set"
    figure = _create_figure(title, 9, 1.4 + 0.6 * len(rows_by_metric) + len(rows) / 4)
    heights = list(map(len, rows_by_metric.values()))
    panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (metric, metric_rows) in zip(panels, rows_by_metric.items(), strict=True):
        names = [": ".join(filter(None, (row["model"], row["member"]))) for row in metric_rows]
        row_metrics = [
            {
                metric: row[metric],
                "interval_95": {metric: (row[f"{metric}_low"], row[f"{metric}_high"])},
                "baseline": {metric: row.get(f"baseline_{metric}")},
            }
            for row in metric_rows
        ]
        _draw_scores(axes, row_metrics, metric, names)
        for tick_label, row in zip(axes.get_yticklabels(), metric_rows, strict=True):
            tick_label.set_fontweight("normal" if row["member"] else "bold")
    _add_shared_legend(figure)
    figure.savefig(path)


def save_workload_plot(model_name: str, metrics: Metrics, output_directory: Path) -> None:
    """Plot a distilled model's recall and predicted positive rate for each event."""
    events = metrics["per_event"] or {"all": metrics | {"part": SEEN}}
    unseen_events = {name: rates for name, rates in events.items() if rates["part"] == UNSEEN}
    events = unseen_events or events
    names = sorted(events, key=lambda name: events[name]["recall"] or 0)
    title = f"{model_name}: test posts of {'unseen' if unseen_events else 'seen'} events"
    figure = _create_figure(title, 11, 2.2 + len(names) / 4)
    recall_axes, rate_axes = figure.subplots(1, 2, sharey=True)
    for axes, key, style in (
        (recall_axes, "recall", {"color": _MODEL_COLOR}),
        (rate_axes, "share_to_read", {"color": _MODEL_COLOR, "label": "Predicted relevant"}),
        (
            rate_axes,
            "share_relevant",
            {"color": _BASELINE_COLOR, "marker": "x", "label": "Relevant"},
        ),
    ):
        axes.scatter([events[name][key] for name in names], names, **style)
        axes.grid(axis="x", alpha=0.3)
    target_recall = metrics["threshold"]["recall_asked"]
    recall_axes.axvline(target_recall, color="gray", linestyle=":", label="Target recall")
    recall_axes.set(xlabel="Recall", ylim=(len(names) - 0.5, -0.5))
    rate_axes.set(xlabel="Fraction of the event's posts", xlim=(0, 1.02))
    figure.legend(**_LEGEND_STYLE)
    figure.savefig(output_directory / "workload.png")


def plot_confusion_matrix(
    posts: pd.DataFrame, classes: list[str], title: str, is_multi_label: bool = False
) -> Figure:
    """Plot the confusion matrix, or each label's matrix as a row if `is_multi_label`."""
    column_names = _LABEL_OUTCOMES if is_multi_label else classes
    figure, axes = _create_axes(title, 4.5 + len(column_names) / 2, 3.5 + len(classes) / 2)
    encode = encode_label_sets if is_multi_label else encode_labels
    true_labels = encode(posts["label"], classes)
    predicted_labels = encode(posts["predicted"], classes)
    if is_multi_label:
        label_pairs = zip(true_labels.T, predicted_labels.T, strict=True)
        counts = np.array([compute_confusion_matrix(*pair, 2) for pair in label_pairs])
        counts = counts[:, ::-1, ::-1]  # in the order of `_LABEL_OUTCOMES`
    else:
        counts = compute_confusion_matrix(true_labels, predicted_labels, len(classes))
        axes.set(xlabel="Predicted label", ylabel="True label")
    fractions = (counts / counts.sum(axis=-1, keepdims=True).clip(min=1)).reshape(len(classes), -1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts.reshape(fractions.shape)):
        color = "white" if fractions[row, column] > 0.55 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=color)
    axes.set_xticks(range(len(column_names)), column_names, rotation=35, ha="right")
    axes.set_yticks(range(len(classes)), classes)
    return figure


def plot_reliability(posts: pd.DataFrame, title: str) -> Figure:
    figure, axes = _create_axes(title, 5.5, 5)
    axes.plot([0, 1], [0, 1], color="lightgray", label="Perfect calibration")
    for column, name, color in (
        ("predicted", "Model", _MODEL_COLOR),
        ("baseline", "TF-IDF baseline", _BASELINE_COLOR),
    ):
        if f"{column}_score" not in posts:
            continue
        is_correct = (posts[column] == posts["label"]).to_numpy()
        bins = compute_reliability_bins(is_correct, posts[f"{column}_score"].to_numpy())
        marker_sizes = 5 + 300 * bins["posts"] / len(posts)
        axes.plot(bins["confidence"], bins["accuracy"], color=color, label=name)
        axes.scatter(bins["confidence"], bins["accuracy"], s=marker_sizes, color=color)
    axes.set(xlabel="Mean confidence (marker area shows the bin size)", ylabel="Accuracy")
    axes.legend(frameon=False)
    return figure


def plot_precision_recall(posts: pd.DataFrame, classes: list[str]) -> Figure:
    """Plot each class's curve over score thresholds. A marker shows the model's operating point."""
    figure, axes = _create_axes("Precision and recall by threshold", 7, 5)
    for label, is_positive, is_predicted, scores in zip(
        classes,
        encode_label_sets(posts["label"], classes).T,
        encode_label_sets(posts["predicted"], classes).T,
        posts[list_probability_columns("predicted", classes)].fillna(0).to_numpy(float).T,
        strict=True,
    ):
        if not is_positive.any():
            continue
        precision, recall, _ = precision_recall_curve(is_positive, scores)
        # The last point has no threshold.
        (line,) = axes.plot(recall[:-1], precision[:-1], label=label, linewidth=1.5)
        if is_predicted.any():
            operating_point = (is_predicted[is_positive].mean(), is_positive[is_predicted].mean())
            axes.scatter(*operating_point, color=line.get_color(), zorder=3)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    figure.legend(**_LEGEND_STYLE, fontsize="small")
    return figure


def plot_search_history(trials_by_member: Mapping[str, list[dict[str, Any]]]) -> Figure:
    figure = _create_figure("Validation loss by trial", 1 + 5 * len(trials_by_member), 3.4)
    panels = figure.subplots(1, len(trials_by_member), squeeze=False)[0]
    for axes, (member, trials) in zip(panels, trials_by_member.items(), strict=True):
        trial_numbers = np.arange(1, len(trials) + 1)
        losses = np.array([min(trial["losses"]) for trial in trials])
        is_pruned = np.array([trial["pruned"] for trial in trials])
        best_losses = np.minimum.accumulate(np.where(is_pruned, np.inf, losses))
        axes.step(
            trial_numbers, best_losses, where="post", color="lightgray", label="Best", zorder=0
        )
        for mask, style in (
            (~is_pruned, {"color": _MODEL_COLOR, "label": "Complete"}),
            (is_pruned, {"color": _BASELINE_COLOR, "marker": "x", "label": "Pruned"}),
        ):
            axes.scatter(trial_numbers[mask], losses[mask], **style)
        axes.set(title=member, xlabel="Trial")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _add_shared_legend(figure)
    return figure


def _plot_modalities(modality_metrics: Metrics, metric: str, title: str) -> Figure:
    title = f"{title}: {modality_metrics['posts']:,} posts with text and an image"
    figure, axes = _create_axes(title, 8, 2.4)
    modalities = [name for name in modality_metrics if name != "posts"]
    if metric not in modality_metrics[FUSED]:  # these posts lack the classes that it needs
        metric = "accuracy"
    names = [modality.replace("_", " ") for modality in modalities]
    _draw_scores(axes, [modality_metrics[modality] for modality in modalities], metric, names)
    axes.set_xlabel(f"{axes.get_xlabel()}, with 95% CI")
    return figure


def _plot_slices(metrics: Metrics, metric: str, title: str) -> Figure:
    """Plot `metric` by event, one panel for each split. A split without events shows sources."""
    splits = [split for split in (UNSEEN, SEEN) if metric in metrics["parts"].get(split, {})]
    splits = splits or [OUT_OF_FOLD]
    slices_by_split = {}
    for split in splits:
        events = {
            name: scores for name, scores in metrics["per_event"].items() if scores["part"] == split
        }
        slices = events or metrics["parts"][split]["per_source"]
        slices_by_split[split] = {name: slices[name] for name in slices if metric in slices[name]}
    invariance = metrics.get("place_swap")
    if invariance:
        title += (
            f"\nSwapping place names changes {invariance['rate']:.1%} "
            f"of {invariance['posts']:,} predictions"
        )
    max_slice_count = max(map(len, slices_by_split.values()))
    figure = _create_figure(title, 1 + 6 * len(splits), 2.4 + max_slice_count / 4)
    panels = figure.subplots(1, len(splits), sharex=True, squeeze=False)[0]
    for axes, (split, slices) in zip(panels, slices_by_split.items(), strict=True):
        names = sorted(slices, key=lambda name: slices[name][metric])
        _draw_scores(axes, [slices[name] for name in names], metric, names)
        axes.set_title(f"{split.replace('_', ' ')}: {metrics['parts'][split][metric]:.3f}")
    _add_shared_legend(figure)
    return figure


def _draw_scores(axes: Axes, row_metrics: list[Metrics], metric: str, names: list[str]) -> None:
    positions = range(len(row_metrics))
    scores = [metrics[metric] for metrics in row_metrics]
    low, high = np.reshape([metrics["interval_95"][metric] for metrics in row_metrics], (-1, 2)).T
    axes.hlines(positions, low, high, color=_MODEL_COLOR, alpha=0.4)
    axes.scatter(scores, positions, color=_MODEL_COLOR, label="Model, with 95% CI")
    if any("baseline" in metrics for metrics in row_metrics):
        baselines = [metrics.get("baseline", {}).get(metric) for metrics in row_metrics]
        axes.scatter(
            baselines, positions, color=_BASELINE_COLOR, marker="x", label="TF-IDF baseline"
        )
    axes.set_yticks(positions, names)
    title = get_metric_title(metric)
    axes.set(xlabel=title[0].upper() + title[1:], ylim=(max(1, len(scores)) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.3)


def _add_shared_legend(figure: Figure) -> None:
    """Add the legend of the first panel, since the other panels repeat its entries."""
    figure.legend(*figure.axes[0].get_legend_handles_labels(), **_LEGEND_STYLE)


def _create_figure(title: str, width: float, height: float) -> Figure:
    mpl.rcParams.update(_STYLE)  # type: ignore[arg-type]
    figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
    figure.suptitle(title)
    return figure


def _create_axes(title: str, width: float, height: float) -> tuple[Figure, Axes]:
    figure = _create_figure(title, width, height)
    return figure, figure.subplots()
