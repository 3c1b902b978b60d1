"""Aggregate the scores of all folds of all members into one prediction per post.

Unless stated otherwise, `scores` has shape (members, folds, posts, classes). `Voting` takes the
classes of all heads side by side, and a `ScoreAggregator` those of one head.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import BaseModel

from crisisflow.config.schema import VotingRule
from crisisflow.models.calibration import Calibration, compute_logits
from crisisflow.models.constraints import select_allowed_class
from crisisflow.types import FUSED, MODALITIES, TEXT, Array

_QUANTILE_LEVELS = np.linspace(0, 1, 201)
_RANK_SCALE = 10  # about the range of logits, which is what the calibration expects


class ScoreAggregator(BaseModel):
    """Aggregates one head's scores for one modality, over the members that support it."""

    calibration: Calibration | None = None
    # Out-of-fold score quantiles by member and class, so that a rank needs no other post.
    quantiles: list[list[list[float]]] = []

    @classmethod
    def fit(cls, rule: VotingRule, scores: Array, labels: Array, class_bias: bool) -> Self:
        aggregator = cls()
        if rule in ("rank", "borda"):
            quantiles = np.quantile(scores.mean(axis=1), _QUANTILE_LEVELS, axis=1)
            aggregator.quantiles = quantiles.transpose(1, 2, 0).tolist()
        features = aggregator._build_features(rule, scores)
        aggregator.calibration = Calibration.fit(features, labels, class_bias)
        return aggregator

    def predict(
        self,
        rule: VotingRule,
        scores: Array,
        excluded_class_mask: Array,
        logit_offsets: Array | float = 0,
    ) -> tuple[Array, Array]:
        """Return each post's class index and its calibrated probability."""
        features = self._build_features(rule, scores)
        calibration = self._get_calibration(features)
        probabilities = calibration.predict_proba(features, logit_offsets)
        if rule in ("majority", "majority_of_members"):
            voter_scores = scores if rule == "majority" else scores.mean(axis=1, keepdims=True)
            voter_features = compute_logits(voter_scores)[None]
            votes = calibration.predict_proba(voter_features, logit_offsets).argmax(axis=-1)
            vote_counts = np.eye(scores.shape[-1])[votes].sum(axis=(0, 1))
            decision_scores = vote_counts + probabilities / 2  # the mean breaks ties
        elif rule == "or":
            decision_scores = features[0] + logit_offsets
        else:
            decision_scores = probabilities
        return select_allowed_class(decision_scores, probabilities, excluded_class_mask)

    def predict_proba(self, rule: VotingRule, scores: Array, logit_offsets: Array) -> Array:
        features = self._build_features(rule, scores)
        return self._get_calibration(features).predict_proba(features, logit_offsets)

    def _get_calibration(self, features: Array) -> Calibration:
        return self.calibration or Calibration.create_neutral(features)

    def _build_features(self, rule: VotingRule, scores: Array) -> Array:
        """Return the calibration's input, of shape (features, posts, classes)."""
        member_scores = scores.mean(axis=1)
        if rule == "learned":
            return compute_logits(member_scores)
        if rule == "or":
            return compute_logits(select_max_positive(member_scores)[None])
        if self.quantiles:
            ranks = self._compute_ranks(member_scores) * _RANK_SCALE
            return ranks if rule == "rank" else np.asarray(ranks.mean(axis=0, keepdims=True))
        return compute_logits(member_scores.mean(axis=0, keepdims=True))

    def _compute_ranks(self, member_scores: Array) -> Array:
        """Map scores of shape (members, posts, classes) to their out-of-fold quantile levels."""
        ranks = [
            [
                np.interp(class_scores, class_quantiles, _QUANTILE_LEVELS)
                for class_scores, class_quantiles in zip(scores.T, quantiles, strict=True)
            ]
            for scores, quantiles in zip(member_scores, self.quantiles, strict=True)
        ]
        return np.swapaxes(ranks, 1, 2)


class Voting(BaseModel):
    """A voting rule with one aggregator per modality and head. The heads are of equal size."""

    rule: VotingRule
    # By modality, then by head. The name is a key of the saved manifest.
    tallies: dict[str, list[ScoreAggregator]]
    head_count: int = 1
    class_bias: bool = True  # whether the calibration fits a bias for each class
    # If not empty, the highest weighted probability decides the class, under every rule.
    class_weights: list[float] = []

    @classmethod
    def fit(
        cls,
        rule: VotingRule,
        out_of_fold_scores: Array,
        modalities: Array,
        labels: Array,
        class_bias: bool = True,
    ) -> Self:
        """Fit on `out_of_fold_scores` of shape (modalities, members, posts, classes).

        `labels` has shape (posts, heads), and `modalities` holds each post's modality. A post with
        both text and an image is also a training example for the text-only and the image-only
        aggregator.
        """
        head_count = labels.shape[1]
        aggregators = {}
        for modality, scores in zip(MODALITIES, out_of_fold_scores, strict=True):
            row_mask = np.isin(modalities, [modality, FUSED])
            if row_mask.any():
                valid_scores = _drop_abstaining_members(scores[:, None, row_mask])
                aggregators[modality] = [
                    ScoreAggregator.fit(rule, head_scores, labels[row_mask, head_index], class_bias)
                    for head_index, head_scores in enumerate(np.split(valid_scores, head_count, -1))
                ]
        return cls(rule=rule, tallies=aggregators, head_count=head_count, class_bias=class_bias)

    def predict(
        self,
        scores: Array,
        modalities: Array,
        excluded_class_mask: Array | None = None,
        logit_offsets: Array | None = None,
    ) -> tuple[Array, Array]:
        """Return each post's class index and its calibrated probability, for a single head.

        A member's score is NaN for a post that has none of its input fields. `excluded_class_mask`
        and an adapter's `logit_offsets` have shape (posts, classes).
        """
        if excluded_class_mask is None:
            excluded_class_mask = np.zeros(scores.shape[2:], bool)
        if logit_offsets is None:
            logit_offsets = np.zeros(scores.shape[2:])
        if self.class_weights:
            calibrated = self.predict_proba(scores, modalities, logit_offsets)
            decision_scores = calibrated * self.class_weights
            return select_allowed_class(decision_scores, calibrated, excluded_class_mask)
        labels = np.zeros(len(modalities), int)
        probabilities = np.zeros(len(modalities))
        for (aggregator,), row_mask, group_scores in self._group_by_modality(scores, modalities):
            labels[row_mask], probabilities[row_mask] = aggregator.predict(
                self.rule, group_scores, excluded_class_mask[row_mask], logit_offsets[row_mask]
            )
        return labels, probabilities

    def predict_proba(
        self, scores: Array, modalities: Array | None = None, logit_offsets: Array | None = None
    ) -> Array:
        """Return probabilities of shape (posts, classes). `modalities` defaults to text only."""
        if modalities is None:
            modalities = np.full(scores.shape[2], TEXT)
        if logit_offsets is None:
            logit_offsets = np.zeros(scores.shape[2:])
        probabilities = np.zeros(scores.shape[2:])
        columns_by_head = np.split(np.arange(scores.shape[-1]), self.head_count)
        for aggregators, row_mask, group_scores in self._group_by_modality(scores, modalities):
            for aggregator, columns in zip(aggregators, columns_by_head, strict=True):
                cells = np.ix_(row_mask, columns)
                probabilities[cells] = aggregator.predict_proba(
                    self.rule, group_scores[..., columns], logit_offsets[cells]
                )
        return probabilities

    def _group_by_modality(
        self, scores: Array, modalities: Array
    ) -> Iterator[tuple[list[ScoreAggregator], Array, Array]]:
        """Yield each modality's aggregators, its mask over the posts, and those posts' scores."""
        for modality in set(modalities):
            row_mask = modalities == modality
            aggregators = self.tallies.get(modality) or [ScoreAggregator()] * self.head_count
            yield aggregators, row_mask, _drop_abstaining_members(scores[:, :, row_mask])


def select_max_positive(scores: Array) -> Array:
    """Reduce axis 0 by logical OR: keep the scores with the highest probability of class 0."""
    selected: Array = np.take_along_axis(scores, scores[..., :1].argmax(0)[None], 0)[0]
    return selected


def _drop_abstaining_members(scores: Array) -> Array:
    """Remove the members whose scores are NaN. All posts must have the same modality."""
    valid_scores: Array = scores[~np.isnan(scores[:, 0, 0, 0])]
    return valid_scores
