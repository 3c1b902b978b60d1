"""Build the rows of the table that compares a workspace's models, members and cascades."""

from collections.abc import Iterator

import pandas as pd

from crisisflow.config.metric import Metric
from crisisflow.evaluation.ensemble import EnsembleEvaluator, Metrics
from crisisflow.evaluation.metric_names import RANKING_METRICS, get_primary_metric
from crisisflow.inference.ensemble import EnsemblePredictor

_METRIC_NAMES = ("accuracy", "precision", "recall", "f1_macro", "f1_weighted", "binary_accuracy")


def build_comparison_rows(model_name: str, metrics: Metrics) -> Iterator[Metrics]:
    """Yield the model's row, then a row for each member if it has several."""
    members = metrics["members"]
    primary = get_primary_metric(metrics)
    yield _build_row(model_name, None, metrics, metrics) | {
        f"baseline_{primary}": metrics["baseline"][primary],
        "place_swap_rate": metrics.get("place_swap", {}).get("rate"),
        "members_per_post": len(members),
    }
    if len(members) > 1:
        for member_name, member_metrics in members.items():
            yield _build_row(model_name, member_name, metrics, member_metrics)


def build_cascade_row(
    name: str,
    first_stage: EnsemblePredictor,
    second_stage: EnsemblePredictor,
    posts: pd.DataFrame,
    flat_metrics: Metrics,
    seed: int,
) -> Metrics:
    """Evaluate a cascade in which `second_stage` labels the positives of `first_stage`.

    `flat_metrics` are those of the single-stage model whose test set is `posts`.
    """
    labels = first_stage.predict(posts[["text"]])[first_stage.manifest.target]
    is_positive = ~labels.isin(first_stage.manifest.negative_classes)
    second_predictions = second_stage.predict(posts.loc[is_positive, ["text"]])
    labels[is_positive] = second_predictions[second_stage.manifest.target]
    metric = str(Metric.from_key(get_primary_metric(flat_metrics)))
    evaluator = EnsembleEvaluator(sorted({*posts["label"], *labels}), seed, metric=metric)
    metrics = evaluator.compute_column_metrics(posts.assign(predicted=labels), "predicted")
    second_stage_cost = is_positive.mean() * len(second_stage.manifest.members)
    members_per_post = round(len(first_stage.manifest.members) + second_stage_cost, 2)
    return _build_row(name, None, flat_metrics, metrics) | {"members_per_post": members_per_post}


def _build_row(
    model_name: str, member_name: str | None, model_metrics: Metrics, row_metrics: Metrics
) -> Metrics:
    primary = get_primary_metric(model_metrics)
    # A member has no probabilities, and so no average precision.
    low, high = row_metrics["interval_95"].get(primary, (None, None))
    return {
        "model": model_name,
        "member": member_name,
        "target": model_metrics["target"],
        "judged_on": model_metrics["judged_on"],
        "posts": row_metrics["posts"],
        "metric": primary,
        **{name: row_metrics.get(name) for name in _METRIC_NAMES},
        **{name: row_metrics[name] for name in (primary, *RANKING_METRICS) if name in row_metrics},
        f"{primary}_low": low,
        f"{primary}_high": high,
    }
