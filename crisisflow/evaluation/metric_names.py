"""The names of the metrics in `metrics.json`. This module imports neither NumPy nor pandas."""

from collections.abc import Mapping
from typing import Any

from crisisflow.config.metric import Metric

RANKING_METRICS = ("average_precision", "roc_auc", "roc_auc_within_events")
METRIC_TITLES = {
    "accuracy": "accuracy",
    "f1_micro": "micro F1",
    "f1_macro": "macro F1",
    "precision": "macro precision",
    "recall": "macro recall",
    "average_precision": "average precision",
    "roc_auc": "ROC AUC",
    "roc_auc_within_events": "ROC AUC within events",
}


def get_primary_metric(metrics: Mapping[str, Any]) -> str:
    """Return the key of the metric by which a model and its slices are reported.

    It is the model's `metric`, unless the posts lack the classes that it needs. A slice of the
    posts can lack the result for the same reason.
    """
    if metrics.get("metric") in metrics:
        return str(metrics["metric"])
    return Metric().get_key(bool(metrics.get("is_multi_label")))


def get_metric_title(key: str) -> str:
    """Return the title of a key of `METRIC_TITLES`, or of one such as `recall_critical`."""
    if key in METRIC_TITLES:
        return METRIC_TITLES[key]
    name, label = Metric.from_key(key)
    return f"{name.replace('_', ' ')} of {label}"
