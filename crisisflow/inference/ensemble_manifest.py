"""The `model.json` of an ensemble, and the decision rule that it defines."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from crisisflow.config.architectures import (
    AnyArchitectureConfig,
    ArchitectureConfig,
    get_input_fields,
)
from crisisflow.config.metric import ACCURACY
from crisisflow.config.preprocessing import NormalizationConfig
from crisisflow.heads import Heads, count_outputs, create_heads, encode_head_labels
from crisisflow.inference.manifest import BaseManifest
from crisisflow.models.adapter import Adapter
from crisisflow.models.base import Scorer
from crisisflow.models.constraints import build_excluded_class_mask, get_negative_classes
from crisisflow.models.member import load_member
from crisisflow.models.multi_label import (
    compute_set_probabilities,
    decode_label_sets,
    encode_label_sets,
    get_label_probabilities,
    predict_label_sets,
)
from crisisflow.models.voting import Voting
from crisisflow.text.language import find_unsupported_languages
from crisisflow.types import TEXT, Array


class EnsembleManifest(BaseManifest):
    """`classes` lists the labels of a multi-label target, and `thresholds` has one for each.

    `metric` and `class_balance` are the objective of `thresholds` or the vote's class weights.
    `member_scores` is shaped (members, folds, posts, outputs), where the outputs are the classes
    of all `heads`.
    """

    target: str
    classes: list[str]
    normalise: NormalizationConfig
    members: dict[str, AnyArchitectureConfig]
    folds: int
    voting: Voting
    adapter: Adapter = Adapter()
    is_multi_label: bool = False
    thresholds: dict[str, float] = Field(default_factory=dict)
    metric: str = ACCURACY
    class_balance: float = 0

    @property
    def heads(self) -> Heads:
        return create_heads(self.classes, self.is_multi_label)

    @property
    def input_fields(self) -> frozenset[str]:
        return get_input_fields(self.members.values())

    @property
    def negative_classes(self) -> list[str]:
        return get_negative_classes(self.classes)

    def load_scorer(
        self,
        member_directory: Path,
        config: ArchitectureConfig,
        cache_directory: Path | None = None,
    ) -> Scorer:
        """Load a member, or the baseline, with this ensemble's heads and folds."""
        return load_member(member_directory, config, self.heads, self.folds, cache_directory)

    def find_unsupported_languages(self, cleaned_texts: Iterable[str]) -> Array:
        """Return a mask of the texts in a language that the model does not support."""
        languages = self.languages if "text" in self.input_fields else "all"
        return find_unsupported_languages(cleaned_texts, languages)

    def encode_labels(self, values: Iterable[object]) -> Array:
        """Return the class indices of `values`, shaped (posts, heads)."""
        return encode_head_labels(values, self.classes, self.is_multi_label)

    def predict_proba(
        self, member_scores: Array, modalities: Array, logit_offsets: Array | None
    ) -> Array:
        """Apply the vote and the adapter. Return a calibrated probability for each of `classes`."""
        scores = self.voting.predict_proba(member_scores, modalities, logit_offsets)
        return get_label_probabilities(scores) if self.is_multi_label else scores

    def predict_labels(
        self,
        member_scores: Array,
        modalities: Array,
        logit_offsets: Array | None,
        is_unsupported_language: Array,
    ) -> tuple[Array, Array]:
        """Apply the vote, the adapter and the class constraints. Return labels and their scores.

        The arguments after `member_scores` have one item per post. If `logit_offsets` is None, the
        adapter is skipped. A text-only post in an unsupported language never gets a negative class.
        """
        is_unreadable = is_unsupported_language & (modalities == TEXT)
        if self.is_multi_label:
            probabilities = self.predict_proba(member_scores, modalities, logit_offsets)
            thresholds = {label: self.thresholds[label] for label in self.classes}
            return predict_label_sets(probabilities, thresholds, is_unreadable)
        class_indices, scores = self.voting.predict(
            member_scores,
            modalities,
            build_excluded_class_mask(is_unreadable, self.classes),
            logit_offsets,
        )
        return np.array(self.classes)[class_indices], scores

    def predict_member_labels(self, member_scores: Array) -> Array:
        """Return uncalibrated labels of shape (members, posts), with None where a score is NaN."""
        scores = member_scores.mean(axis=1)
        if self.is_multi_label:
            label_masks = get_label_probabilities(scores) >= 0.5
            labels = np.stack([decode_label_sets(mask, self.classes) for mask in label_masks])
        else:
            labels = np.array(self.classes, object)[scores.argmax(axis=-1)]
        labels[np.isnan(scores[..., 0])] = None
        return np.asarray(labels)

    def get_value_probabilities(self, probabilities: Array, values: Iterable[object]) -> Array:
        """Return the probability of each post's label in `values`, given `predict_proba`'s."""
        if self.is_multi_label:
            return compute_set_probabilities(probabilities, encode_label_sets(values, self.classes))
        return np.take_along_axis(probabilities, self.encode_labels(values), axis=1)[:, 0]

    def compute_logit_offsets(self, cleaned_texts: Sequence[str]) -> Array:
        """Return the adapter's offsets, shaped (posts, outputs)."""
        return self.adapter.compute_logit_offsets(cleaned_texts, count_outputs(self.heads))
