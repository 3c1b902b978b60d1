"""Compute the contents of `metrics.json` from a table of predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from crisisflow.config.metric import ACCURACY, RECALL, Metric
from crisisflow.data.datasets import encode_labels
from crisisflow.evaluation.metric_names import RANKING_METRICS, get_primary_metric
from crisisflow.evaluation.metrics import (
    bootstrap_cell_counts,
    bootstrap_confusion_matrices,
    compute_binary_accuracy,
    compute_calibration_error,
    compute_class_scores,
    compute_interval,
    compute_label_scores,
    compute_multi_label_scores,
    compute_overall_scores,
)
from crisisflow.evaluation.ranking import (
    bootstrap_event_roc_auc,
    bootstrap_ranking_metrics,
    get_probabilities,
    list_probability_columns,
    select_positive_classes,
)
from crisisflow.models.constraints import get_negative_classes
from crisisflow.models.multi_label import encode_label_sets
from crisisflow.types import FUSED, IMAGE, TEXT, Array

Metrics = dict[str, Any]
UNSEEN = "unseen_events"
SEEN = "seen"
OUT_OF_FOLD = "out_of_fold"
FILE = "file"  # a labeled file of the `evaluate` command
# The values of the column `part`. The headline metrics come from the first nonempty split.
EVALUATION_SPLITS = (UNSEEN, SEEN, OUT_OF_FOLD, FILE)
# For a post with text and an image, the columns with the label predicted from each alone.
SINGLE_MODALITY_COLUMNS = {TEXT: "text_alone", IMAGE: "photo_alone"}
MEMBER_COLUMN_PREFIX = "member_"  # followed by a member's name: that member's own labels
HEADLINE_METRICS = (
    "accuracy",
    "precision",
    "recall",
    "f1_micro",
    "f1_macro",
    "f1_weighted",
    "calibration_error",
)


def select_headline_posts(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the first nonempty split in `EVALUATION_SPLITS`."""
    split = next(split for split in EVALUATION_SPLITS if (predictions["part"] == split).any())
    return predictions[predictions["part"] == split]


def summarize_metrics(metrics: Metrics) -> Metrics:
    primary = get_primary_metric(metrics)
    return {
        **{name: metrics.get(name) for name in HEADLINE_METRICS},
        **{name: metrics[name] for name in RANKING_METRICS if name in metrics},
        primary: metrics[primary],
        f"baseline_{primary}": metrics["baseline"][primary],
        f"majority_class_{primary}": metrics["majority_class"][primary],
        **{f"{primary}_{split}": scores.get(primary) for split, scores in metrics["parts"].items()},
        "place_swap_rate": metrics.get("place_swap", {}).get("rate"),
    }


@dataclass(frozen=True)
class EnsembleEvaluator:
    """Compute metrics for one target, with bootstrap confidence intervals drawn from `seed`.

    A column of labels has ranking metrics if the table has its `list_probability_columns`. The
    `accuracy` of a multi-label target is that of exact matches, and its `thresholds` are only
    reported. `metric` is the primary metric, as in `params.yaml`. The baseline has metrics if the
    table has the column `baseline`.
    """

    classes: list[str]
    seed: int
    is_multi_label: bool = False
    thresholds: Mapping[str, float] = field(default_factory=dict)
    metric: str = ACCURACY

    def compute_metrics(self, predictions: pd.DataFrame) -> Metrics:
        headline_posts = select_headline_posts(predictions)
        headline_split = headline_posts["part"].iloc[0]
        split_metrics = {
            split: self._evaluate_split(posts) for split, posts in predictions.groupby("part")
        }
        is_reported = (predictions["part"] != OUT_OF_FOLD) | (headline_split == OUT_OF_FOLD)
        event_metrics = {
            event: {"part": posts["part"].iloc[0], **self.compute_slice_metrics(posts)}
            for event, posts in predictions[is_reported].groupby("event")
        }
        metrics = {
            "judged_on": headline_split,
            "metric": Metric.parse(self.metric).get_key(self.is_multi_label),
            **split_metrics[headline_split],
        }
        if self.is_multi_label:
            metrics |= {"is_multi_label": True, "thresholds": dict(self.thresholds)}
        primary = get_primary_metric(metrics)
        events = sorted(event_metrics, key=lambda event: event_metrics[event].get(primary, np.inf))
        return metrics | {
            "per_event": {event: event_metrics[event] for event in events},
            "parts": split_metrics,
            "members": self._evaluate_members(headline_posts),
        }

    def compute_column_metrics(self, posts: pd.DataFrame, column: str) -> Metrics:
        """Compute the post count and the overall metrics of the labels in `column`."""
        return {"posts": len(posts), **self._evaluate_column(posts, column)}

    def compute_class_metrics(self, posts: pd.DataFrame) -> Metrics:
        """Compute the metrics of `predicted` and `baseline` for each class that `posts` have."""
        class_mask = encode_label_sets(posts["label"], self.classes)
        model_metrics = self._evaluate_classes(posts, "predicted", class_mask)
        if "baseline" in posts:
            baseline_metrics = self._evaluate_classes(posts, "baseline", class_mask)
            for scores, baseline_scores in zip(model_metrics, baseline_metrics, strict=True):
                scores["baseline"] = baseline_scores
        return {
            label: {
                "posts": int(post_count),
                **({"threshold": self.thresholds[label]} if label in self.thresholds else {}),
                **model_metrics[index],
            }
            for index, label in enumerate(self.classes)
            if (post_count := class_mask[:, index].sum())
        }

    def compute_majority_metrics(self, posts: pd.DataFrame) -> Metrics:
        """Evaluate the constant prediction of the most frequent label of `posts`."""
        label = posts["label"].mode().iloc[0]
        probabilities = dict.fromkeys(list_probability_columns("majority", self.classes), 0.5)
        constant = posts[["label", "group", "event"]].assign(majority=label, **probabilities)
        metrics = self._evaluate_column(constant, "majority")
        del metrics["interval_95"]
        return {"label": label, **metrics}

    def _evaluate_split(self, posts: pd.DataFrame) -> Metrics:
        return self.compute_slice_metrics(posts) | {
            "majority_class": self.compute_majority_metrics(posts),
            "per_class": self.compute_class_metrics(posts),
            "per_source": {
                source: self.compute_slice_metrics(source_posts)
                for source, source_posts in posts.groupby("source")
            },
        }

    def compute_slice_metrics(self, posts: pd.DataFrame) -> Metrics:
        """Compute the overall metrics of the model, of the baseline and of each modality."""
        return {
            **self.compute_column_metrics(posts, "predicted"),
            "posts_in_other_languages": int(posts["uncovered"].sum()),
            **(
                {"baseline": self._evaluate_column(posts, "baseline")}
                if "baseline" in posts
                else {}
            ),
            **self._evaluate_modalities(posts),
        }

    def _evaluate_members(self, posts: pd.DataFrame) -> Metrics:
        """Evaluate each member on the posts that it can score."""
        metrics = {}
        for column in posts.columns:
            if column.startswith(MEMBER_COLUMN_PREFIX) and posts[column].notna().any():
                member = column.removeprefix(MEMBER_COLUMN_PREFIX)
                metrics[member] = self.compute_column_metrics(posts.dropna(subset=column), column)
        return metrics

    def _evaluate_modalities(self, posts: pd.DataFrame) -> Metrics:
        """Evaluate text only, image only and fusion, on the posts that have both modalities."""
        text_column = SINGLE_MODALITY_COLUMNS[TEXT]
        if text_column not in posts or posts[text_column].isna().all():
            return {}
        posts = posts.dropna(subset=text_column)
        columns = {name: name for name in SINGLE_MODALITY_COLUMNS.values()} | {FUSED: "predicted"}
        metrics = {name: self._evaluate_column(posts, column) for name, column in columns.items()}
        return {"modalities": {"posts": len(posts), **metrics}}

    def _evaluate_column(self, posts: pd.DataFrame, column: str) -> Metrics:
        if self.is_multi_label:
            scores = self._bootstrap_multi_label_scores(posts, column)
        else:
            scores = self._bootstrap_single_label_scores(posts, column)
            scores |= self._bootstrap_ranking_scores(posts, column)
        metrics = summarize_bootstrap(scores | self._bootstrap_class_metric(posts, column))
        if f"{column}_score" in posts:
            is_correct = (posts[column] == posts["label"]).to_numpy()
            error = compute_calibration_error(is_correct, posts[f"{column}_score"].to_numpy())
            metrics["calibration_error"] = round(error, 4)
        return metrics

    def _bootstrap_single_label_scores(self, posts: pd.DataFrame, column: str) -> dict[str, Array]:
        matrices = self._build_confusion_matrices(posts, column)
        scores = compute_overall_scores(matrices)
        if posts["label"].nunique() == 1:
            # With one true class, as for one event's hazard, precision is trivially 1.
            scores = {name: scores[name] for name in ("accuracy", "recall", "f1_micro")}
        is_negative_class = np.isin(self.classes, get_negative_classes(self.classes))
        if is_negative_class.any() and len(self.classes) > 2:
            scores["binary_accuracy"] = compute_binary_accuracy(matrices, is_negative_class)
        return scores

    def _bootstrap_multi_label_scores(self, posts: pd.DataFrame, column: str) -> dict[str, Array]:
        is_correct = (posts[column] == posts["label"]).to_numpy(int)
        counts = bootstrap_cell_counts(is_correct, posts["group"].to_numpy(), 2, self.seed)
        scores = compute_multi_label_scores(self._build_confusion_matrices(posts, column))
        return {"accuracy": counts[:, 1] / counts.sum(axis=1), **scores}

    def _bootstrap_ranking_scores(self, posts: pd.DataFrame, column: str) -> dict[str, Array]:
        """Evaluate how well the probabilities rank the posts of the positive classes first."""
        positive_classes = select_positive_classes(self.classes)
        probabilities = get_probabilities(posts, column, positive_classes)
        if not positive_classes or probabilities is None:
            return {}
        is_positive = posts["label"].isin(positive_classes).to_numpy()
        ranking_scores = probabilities.sum(axis=1)
        groups = posts["group"].to_numpy()
        scores = bootstrap_ranking_metrics(is_positive, ranking_scores, groups, self.seed)
        if posts["event"].nunique() > 1:
            event_roc_auc = bootstrap_event_roc_auc(is_positive, ranking_scores, posts, self.seed)
            if event_roc_auc is not None:
                scores["roc_auc_within_events"] = event_roc_auc
        return scores

    def _bootstrap_class_metric(self, posts: pd.DataFrame, column: str) -> dict[str, Array]:
        """Evaluate the primary metric, if it is that of one class and `posts` define it."""
        metric = Metric.parse(self.metric)
        if metric.label is None:
            return {}
        is_positive = encode_label_sets(posts["label"], [metric.label])[:, 0]
        probabilities = get_probabilities(posts, column, [metric.label])
        groups = posts["group"].to_numpy()
        scores = {}
        if metric.name == RECALL and is_positive.any():
            is_found = encode_label_sets(posts[column], [metric.label])[is_positive, 0]
            counts = bootstrap_cell_counts(is_found.astype(int), groups[is_positive], 2, self.seed)
            scores[RECALL] = counts[:, 1] / counts.sum(axis=1)
        elif probabilities is not None:
            scores = bootstrap_ranking_metrics(is_positive, probabilities[:, 0], groups, self.seed)
        return {metric.get_key(self.is_multi_label): scores[metric.name]} if scores else {}

    def _evaluate_classes(
        self, posts: pd.DataFrame, column: str, class_mask: Array
    ) -> list[Metrics]:
        """Return the metrics of each class against the rest. `class_mask` has the true classes."""
        matrices = self._build_confusion_matrices(posts, column)
        scores = (compute_label_scores if self.is_multi_label else compute_class_scores)(matrices)
        probabilities = get_probabilities(posts, column, self.classes)
        groups = posts["group"].to_numpy()
        metrics = []
        for index, is_positive in enumerate(class_mask.T):
            class_scores = {name: values[:, index] for name, values in scores.items()}
            if probabilities is not None:
                class_scores |= bootstrap_ranking_metrics(
                    is_positive, probabilities[:, index], groups, self.seed
                )
            metrics.append(summarize_bootstrap(class_scores))
        return metrics

    def _build_confusion_matrices(self, posts: pd.DataFrame, column: str) -> Array:
        """Return the observed and the bootstrap matrices, by label if `is_multi_label`."""
        encode = encode_label_sets if self.is_multi_label else encode_labels
        return bootstrap_confusion_matrices(
            encode(posts["label"], self.classes),
            encode(posts[column], self.classes),
            posts["group"].to_numpy(),
            2 if self.is_multi_label else len(self.classes),
            self.seed,
        )


def summarize_bootstrap(scores: dict[str, Array]) -> Metrics:
    """Return each score's observed value, at index 0, and the interval of its other values."""
    estimates = {name: round(float(values[0]), 4) for name, values in scores.items()}
    intervals = {name: compute_interval(values[1:]) for name, values in scores.items()}
    return {**estimates, "interval_95": intervals}
