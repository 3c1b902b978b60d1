"""Evaluate how a distilled model ranks urgent posts and requests, including those it dismissed."""

import numpy as np
import pandas as pd

from crisisflow.evaluation.ensemble import Metrics, select_headline_posts
from crisisflow.evaluation.metrics import compute_interval, compute_rate
from crisisflow.evaluation.ranking import (
    bootstrap_event_roc_auc,
    bootstrap_ranking_metrics,
    list_probability_columns,
    select_positive_classes,
)
from crisisflow.inference.base import URGENCY
from crisisflow.types import Array

_REFERENCE_COLUMNS = ("ensemble", "baseline")


def compute_urgency_metrics(posts: pd.DataFrame, classes: list[str], seed: int) -> Metrics:
    """Compute the ROC AUC of `urgency` for high and critical `posts`, within each event.

    The teacher and the baseline rank by their probability of those classes.
    """
    urgent_classes = select_positive_classes(classes)
    posts = posts.dropna(subset=URGENCY)
    if posts.empty or not urgent_classes:
        return {}

    def evaluate(event_posts: pd.DataFrame) -> Metrics:
        is_urgent = event_posts["label"].isin(urgent_classes).to_numpy()

        def evaluate_scores(scores: Array) -> Metrics:
            values = bootstrap_event_roc_auc(is_urgent, scores, event_posts, seed)
            return _summarize_values("roc_auc_within_events", values)

        return {
            "part": event_posts["part"].iloc[0],
            "posts": len(event_posts),
            "urgent_posts": int(is_urgent.sum()),
            **evaluate_scores(event_posts[URGENCY].to_numpy()),
            **{
                column: evaluate_scores(_sum_probabilities(event_posts, column, urgent_classes))
                for column in _REFERENCE_COLUMNS
            },
        }

    event_metrics = {event: evaluate(event_posts) for event, event_posts in posts.groupby("event")}
    return evaluate(select_headline_posts(posts)) | {"per_event": event_metrics}


def compute_request_metrics(posts: pd.DataFrame, request_class: str, seed: int) -> Metrics:
    """Compute, by source, the fraction of requests that pass and the average precision."""

    def evaluate(source_posts: pd.DataFrame) -> Metrics:
        is_request = source_posts["label"] == request_class
        # A post in an unsupported language passes, even if it gets no `request` label.
        is_passed = (source_posts["predicted"].notna() | source_posts["uncovered"])[is_request]

        def evaluate_column(column: str) -> Metrics:
            scores = _sum_probabilities(source_posts, column, [request_class])
            groups = source_posts["group"].to_numpy()
            values = bootstrap_ranking_metrics(is_request.to_numpy(), scores, groups, seed)
            return _summarize_values("average_precision", values.get("average_precision"))

        return {
            "part": source_posts["part"].iloc[0],
            "posts": len(source_posts),
            "requests": len(is_passed),
            "passed": None if is_passed.empty else compute_rate(is_passed),
            **evaluate_column("predicted"),
            **{column: evaluate_column(column) for column in _REFERENCE_COLUMNS},
        }

    return {
        str(source): evaluate(select_headline_posts(source_posts))
        for source, source_posts in posts.groupby("source")
    }


def _sum_probabilities(posts: pd.DataFrame, column: str, classes: list[str]) -> Array:
    return np.asarray(posts[list_probability_columns(column, classes)].sum(axis=1))


def _summarize_values(name: str, values: Array | None) -> Metrics:
    """Return the observed value, at index 0, and the interval of the bootstrap values."""
    if values is None:
        return {name: None}
    return {name: round(float(values[0]), 4), "interval_95": {name: compute_interval(values[1:])}}
