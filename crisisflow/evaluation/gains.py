"""Paired comparisons of the predictions in the column `predicted` with a reference model's."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from crisisflow.config.metric import AVERAGE_PRECISION, MACRO_F1, RECALL, Metric
from crisisflow.evaluation.decision import ACCURACY, Gain
from crisisflow.evaluation.metric_names import get_metric_title
from crisisflow.evaluation.metrics import (
    bootstrap_cell_counts,
    compute_interval,
    compute_multi_label_scores,
)
from crisisflow.evaluation.ranking import bootstrap_paired_average_precision, get_probabilities
from crisisflow.models.multi_label import encode_label_sets
from crisisflow.types import Array

# Five discordant groups all favor one model with probability 1/32 under the null hypothesis,
# although every bootstrap sample would then show a gain.
_MIN_DISCORDANT_GROUPS = 6
_SEED = 0


@dataclass(frozen=True)
class GainCalculator:
    """Computes the gain over the labels in `reference_column`, for each target.

    A target in `labels_by_target` is multi-label, and is compared on those labels only.
    `metrics_by_target` has keys of `metrics.json`. A target that it lacks is compared by accuracy,
    or by micro F1 if it is multi-label.
    """

    reference_column: str
    labels_by_target: Mapping[str, list[str]]
    metrics_by_target: Mapping[str, str] = field(default_factory=dict)

    def get_metric(self, target: str) -> Metric:
        return Metric.from_key(self.metrics_by_target.get(target, ACCURACY))

    def get_metric_key(self, target: str) -> str:
        return self.get_metric(target).get_key(target in self.labels_by_target)

    def compute_gains(self, posts: pd.DataFrame, subset_name: str) -> list[Gain]:
        """Return a gain for each target, except one whose metric's class no post has."""
        gains = (
            self._compute_gain(str(target), target_posts, subset_name)
            for target, target_posts in posts.groupby("target", sort=False)
        )
        return [gain for gain in gains if gain]

    def compute_slice_gains(self, posts: pd.DataFrame, slice_column: str) -> list[Gain]:
        return [
            gain
            for value, slice_posts in posts.groupby(slice_column)
            for gain in self.compute_gains(slice_posts, f"posts of {value}")
        ]

    def compute_class_gains(self, posts: pd.DataFrame) -> list[Gain]:
        """Compare each class by its recall if the target's metric is accuracy, and else by its F1.

        The other metrics give up recall of the frequent classes on purpose.
        """
        uses_recall = posts["target"].map(self.get_metric_key) == ACCURACY
        gains = self.compute_slice_gains(posts[uses_recall], "label")
        for target, target_posts in posts[~uses_recall].groupby("target", sort=False):
            for label in self._list_labels(str(target), target_posts):
                gain = self._compute_label_gain(target_posts, f"posts of {label}", [label])
                if gain.support:
                    gains.append(gain.model_copy(update={"metric": "F1", "posts": gain.support}))
        return gains

    def _list_labels(self, target: str, posts: pd.DataFrame) -> list[str]:
        return self.labels_by_target.get(target, sorted(posts["label"].unique()))

    def _compute_gain(self, target: str, posts: pd.DataFrame, subset_name: str) -> Gain | None:
        metric = self.get_metric(target)
        key = self.get_metric_key(target)
        if key == ACCURACY:
            return self._compute_accuracy_gain(posts, subset_name)
        if metric.label is None:
            labels = self._list_labels(target, posts)
            return self._compute_label_gain(posts, subset_name, labels, key)
        is_positive = encode_label_sets(posts["label"], [metric.label])[:, 0]
        if not is_positive.any():
            return None
        if metric.name == AVERAGE_PRECISION:
            return self._compute_ranking_gain(posts, subset_name, metric.label, is_positive)
        gain = self._compute_label_gain(posts[is_positive], subset_name, [metric.label], RECALL)
        return gain.model_copy(update={"metric": get_metric_title(key)})

    def _compute_accuracy_gain(self, posts: pd.DataFrame, subset_name: str) -> Gain:
        is_correct, is_reference_correct = (
            (posts[column] == posts["label"]).to_numpy(int)
            for column in ("predicted", self.reference_column)
        )
        cell_indices = 2 * is_reference_correct + is_correct
        counts = bootstrap_cell_counts(cell_indices, posts["group"].to_numpy(), 4, _SEED)
        fractions = counts.reshape(-1, 2, 2) / counts.sum(axis=1)[:, None, None]
        scores = fractions[:, :, 1].sum(axis=1), fractions[:, 1].sum(axis=1)
        return _build_gain(posts, subset_name, ACCURACY, scores, is_correct != is_reference_correct)

    def _compute_label_gain(
        self, posts: pd.DataFrame, subset_name: str, labels: list[str], key: str = "f1_micro"
    ) -> Gain:
        """Compare the score `key` of `compute_multi_label_scores`, over `labels`."""
        true_mask, reference_mask, predicted_mask = (
            encode_label_sets(posts[column], labels)
            for column in ("label", self.reference_column, "predicted")
        )
        label_offsets = 8 * np.arange(len(labels))
        cell_indices = label_offsets + 4 * true_mask + 2 * reference_mask + predicted_mask
        groups = posts["group"].to_numpy()
        counts = bootstrap_cell_counts(cell_indices, groups, 8 * len(labels), _SEED)
        counts = counts.reshape(len(counts), len(labels), 2, 2, 2)
        scores = (
            compute_multi_label_scores(counts.sum(axis=-2))[key],
            compute_multi_label_scores(counts.sum(axis=-1))[key],
        )
        supports = true_mask.sum(axis=0)
        support = supports.sum()
        if support and Metric.from_key(key).name == MACRO_F1:
            support = supports[supports > 0].min() * np.count_nonzero(supports)
        is_discordant = (predicted_mask != reference_mask).any(axis=1)
        title = get_metric_title(key)
        return _build_gain(posts, subset_name, title, scores, is_discordant, int(support))

    def _compute_ranking_gain(
        self, posts: pd.DataFrame, subset_name: str, label: str, is_positive: Array
    ) -> Gain:
        """Compare the average precision of `label`, or its F1 if probabilities are missing."""
        probabilities = get_probabilities(posts, "predicted", [label])
        reference_probabilities = get_probabilities(posts, self.reference_column, [label])
        if probabilities is None or reference_probabilities is None:
            gain = self._compute_label_gain(posts, subset_name, [label])
            return gain.model_copy(update={"metric": f"F1 of {label}"})
        challenger_scores, reference_scores = bootstrap_paired_average_precision(
            is_positive,
            [probabilities[:, 0], reference_probabilities[:, 0]],
            posts["group"].to_numpy(),
            _SEED,
        )
        title = get_metric_title(Metric(AVERAGE_PRECISION, label).get_key(False))
        scores = challenger_scores, reference_scores
        # Only the rank of a positive post can differ between the models.
        return _build_gain(posts, subset_name, title, scores, is_positive, int(is_positive.sum()))


def _build_gain(
    posts: pd.DataFrame,
    subset_name: str,
    metric: str,
    scores: tuple[Array, Array],
    is_discordant: Array,
    support: int | None = None,
) -> Gain:
    """`scores` has the challenger's and the reference's observed and bootstrap values."""
    challenger_scores, reference_scores = scores
    low, high = compute_interval((challenger_scores - reference_scores)[1:])
    if posts["group"][is_discordant].nunique() < _MIN_DISCORDANT_GROUPS:
        low = min(low, 0)
        high = max(high, 0)
    return Gain(
        target=posts["target"].iloc[0],
        on=subset_name,
        posts=len(posts),
        metric=metric,
        ours=challenger_scores[0],
        theirs=reference_scores[0],
        low=low,
        high=high,
        support=support,
    )
