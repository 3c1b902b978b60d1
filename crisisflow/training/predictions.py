"""Build the table of model and baseline predictions for the out-of-fold and test posts."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np
import pandas as pd

from crisisflow.config.schema import VotingRule
from crisisflow.console import create_progress_bar
from crisisflow.data.datasets import build_raw_inputs, get_modalities, prepare_baseline_posts
from crisisflow.evaluation.ensemble import (
    MEMBER_COLUMN_PREFIX,
    OUT_OF_FOLD,
    SEEN,
    SINGLE_MODALITY_COLUMNS,
    UNSEEN,
)
from crisisflow.evaluation.ranking import list_probability_columns
from crisisflow.heads import count_outputs
from crisisflow.inference.ensemble import EnsemblePredictor
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.inputs import RowReader
from crisisflow.models.base import Scorer
from crisisflow.training.adaptation import cross_fit_logit_offsets
from crisisflow.training.ensemble import fit_decision_rule
from crisisflow.types import FUSED, MODALITIES, TEXT, Array, Post

# The location invariance test needs these. They are not saved, so that reports hold no post text.
INVARIANCE_COLUMNS = ["clean", "wording", "fold"]
_METADATA_COLUMNS = ["id", "source", "event", "group", "label", *INVARIANCE_COLUMNS]
_BASELINE_RULE: VotingRule = "mean"
_BATCH_SIZE = 4096


class _VoteInputs(NamedTuple):
    """The arguments of `EnsembleManifest.predict_labels`, for the posts in `post_index`."""

    post_index: pd.Index
    member_scores: Array
    modalities: Array
    logit_offsets: Array | None
    is_unsupported_language: Array


@dataclass(frozen=True)
class PredictionBuilder:
    """Builds predictions from the out-of-fold scores of `training_posts`.

    `member_scores` and `baseline_scores` are shaped (modalities, members, posts, outputs). A post
    with text and image is also scored on each alone, in `SINGLE_MODALITY_COLUMNS`.
    """

    manifest: EnsembleManifest
    training_posts: pd.DataFrame
    member_scores: Array
    baseline_scores: Array

    def predict_out_of_fold(self) -> pd.DataFrame:
        """Predict each training post with a fold, decision rule and adapter that exclude it."""
        posts = self.training_posts
        modalities = get_modalities(posts, self.manifest.input_fields)
        # A single fold is split in two, so that there are other posts to fit the vote on.
        partitions = posts["fold"] if self.manifest.folds > 1 else posts["group"] % 2
        rule = self.manifest.voting.rule
        manifests = {
            partition: self._fit_decision_rule(
                rule, self.member_scores, modalities, (partitions != partition).to_numpy()
            )
            for partition in partitions.unique()
        }
        logit_offsets = self._cross_fit_adapter(partitions, manifests)
        metadata = posts[_METADATA_COLUMNS].assign(
            uncovered=self.manifest.find_unsupported_languages(posts["clean"])
        )
        tables = []
        for partition, held_out in metadata.groupby(partitions):
            is_held_out = (partitions == partition).to_numpy()
            tables.append(
                self._predict_partition(
                    held_out,
                    is_held_out,
                    manifests[partition],
                    modalities[is_held_out],
                    logit_offsets[is_held_out],
                )
            )
        return pd.concat(tables).sort_index().assign(part=OUT_OF_FOLD)

    def predict_test_posts(
        self, test_posts: pd.DataFrame, model: EnsemblePredictor, baseline: Scorer
    ) -> pd.DataFrame:
        """Predict from raw posts with the saved `model`, in the steps of its `predict`."""
        raw_inputs = build_raw_inputs(test_posts)
        inputs = _score_raw_posts(model, raw_inputs)
        is_unsupported = test_posts.index.isin(inputs.post_index[inputs.is_unsupported_language])
        metadata = test_posts[_METADATA_COLUMNS].assign(uncovered=is_unsupported)
        tables = [
            metadata,
            _build_columns(self.manifest, "predicted", inputs),
            _build_member_columns(self.manifest, inputs),
        ]
        modalities = get_modalities(test_posts, self.manifest.input_fields)
        is_multimodal = modalities == FUSED
        if is_multimodal.any():
            for modality, column in SINGLE_MODALITY_COLUMNS.items():
                ablated_field = "image" if modality == TEXT else "text"
                ablated_posts = raw_inputs[is_multimodal].assign(**{ablated_field: None})
                inputs = _score_raw_posts(model, ablated_posts)
                tables.append(_build_columns(self.manifest, column, inputs))
        scores = baseline([Post(text) for text in prepare_baseline_posts(test_posts)["masked"]])
        fit_mask = np.ones(len(self.training_posts), bool)
        tables.append(self._predict_baseline(metadata, modalities, scores[None], fit_mask))
        return pd.concat(tables, axis=1).assign(part=np.where(test_posts["unseen"], UNSEEN, SEEN))

    def _predict_partition(
        self,
        posts: pd.DataFrame,
        is_held_out: Array,
        manifest: EnsembleManifest,
        modalities: Array,
        logit_offsets: Array,
    ) -> pd.DataFrame:
        """Predict `posts`, the training posts in `is_held_out`. `manifest` is fitted on others."""
        # The new axis is the fold: each post has the score of one.
        held_out_scores = self.member_scores[:, :, None][:, :, :, is_held_out]
        scores = dict(zip(MODALITIES, held_out_scores, strict=True))
        is_unsupported = posts["uncovered"].to_numpy()

        inputs = _VoteInputs(posts.index, scores[FUSED], modalities, logit_offsets, is_unsupported)
        probabilities = manifest.predict_proba(scores[FUSED], modalities, logit_offsets)
        label_scores = manifest.get_value_probabilities(probabilities, posts["label"])
        baseline_scores = self.baseline_scores[0][:, None, is_held_out]
        tables = [
            posts.assign(label_score=label_scores.round(4)),
            _build_columns(manifest, "predicted", inputs),
            self._predict_baseline(posts, modalities, baseline_scores, ~is_held_out),
            _build_member_columns(manifest, inputs),
        ]
        is_multimodal = modalities == FUSED
        if is_multimodal.any():
            for modality, column in SINGLE_MODALITY_COLUMNS.items():
                inputs = _VoteInputs(
                    posts.index[is_multimodal],
                    scores[modality][:, :, is_multimodal],
                    np.full(is_multimodal.sum(), modality),
                    logit_offsets=None,
                    is_unsupported_language=is_unsupported[is_multimodal],
                )
                tables.append(_build_columns(manifest, column, inputs))
        return pd.concat(tables, axis=1)

    def _cross_fit_adapter(
        self, partitions: pd.Series, manifests: dict[Hashable, EnsembleManifest]
    ) -> Array:
        """Return each training post's logit offsets, from an adapter fitted on other partitions."""
        if not self.manifest.adapter.weights:
            return np.zeros((len(partitions), count_outputs(self.manifest.heads)))
        return cross_fit_logit_offsets(
            self.training_posts,
            partitions,
            self.manifest.classes,
            lambda partition, fit_mask: manifests[partition].voting.predict_proba(
                self.member_scores[0][:, None, fit_mask]
            ),
            self.manifest.is_multi_label,
        )

    def _predict_baseline(
        self, posts: pd.DataFrame, modalities: Array, scores: Array, fit_mask: Array
    ) -> pd.DataFrame:
        """Calibrate the baseline on the training posts in `fit_mask`, and apply it to `scores`.

        It has the model's class constraints. If the positive class is rare, the posts that they
        force into it would otherwise decide the comparison.
        """
        training_modalities = np.full(len(self.training_posts), TEXT)
        manifest = self._fit_decision_rule(
            _BASELINE_RULE, self.baseline_scores, training_modalities, fit_mask
        )
        is_unreadable = posts["uncovered"].to_numpy() & (modalities == TEXT)
        inputs = _VoteInputs(posts.index, scores, np.full(len(posts), TEXT), None, is_unreadable)
        return _build_columns(manifest, "baseline", inputs)

    def _fit_decision_rule(
        self, rule: VotingRule, scores: Array, modalities: Array, fit_mask: Array
    ) -> EnsembleManifest:
        labels = self.training_posts["label"][fit_mask]
        return fit_decision_rule(
            self.manifest, rule, scores[:, :, fit_mask], modalities[fit_mask], labels
        )


def _score_raw_posts(model: EnsemblePredictor, raw_posts: pd.DataFrame) -> _VoteInputs:
    """Run the members of `model` once on those of `raw_posts` that it can read."""
    rows = RowReader(model.input_fields).read_rows(raw_posts)
    modalities = []
    member_scores = []
    logit_offsets = []
    is_unsupported = []
    with create_progress_bar("scoring", len(rows)) as progress_bar:
        for batch_rows in batched(rows, _BATCH_SIZE, strict=False):
            batch = model.preprocess_rows(batch_rows)
            nonempty = batch.select_rows(batch.find_nonempty_rows())
            modalities += [post.modality for post in batch.posts]
            member_scores.append(model.score_members(nonempty.posts))
            logit_offsets.append(model.manifest.compute_logit_offsets(nonempty.cleaned_texts))
            is_unsupported.append(nonempty.is_unsupported_language)
            progress_bar.update(len(batch_rows))
    scored_modalities = pd.Series(modalities, raw_posts.index).dropna()
    return _VoteInputs(
        scored_modalities.index,
        np.concatenate(member_scores, axis=2),
        scored_modalities.to_numpy(str),
        np.concatenate(logit_offsets),
        np.concatenate(is_unsupported),
    )


def _build_columns(manifest: EnsembleManifest, column: str, inputs: _VoteInputs) -> pd.DataFrame:
    """Return the label in `column`, its score, and the probability of each class."""
    index, member_scores, modalities, logit_offsets, is_unsupported = inputs
    labels, scores = manifest.predict_labels(
        member_scores, modalities, logit_offsets, is_unsupported
    )
    probabilities = pd.DataFrame(
        manifest.predict_proba(member_scores, modalities, logit_offsets).astype(np.float32),
        index,
        list_probability_columns(column, manifest.classes),
    )
    table = pd.DataFrame({column: labels, f"{column}_score": scores.round(4)}, index)
    return table.astype({column: "str"}).join(probabilities)


def _build_member_columns(manifest: EnsembleManifest, inputs: _VoteInputs) -> pd.DataFrame:
    labels = manifest.predict_member_labels(inputs.member_scores).T
    columns = [MEMBER_COLUMN_PREFIX + member for member in manifest.members]
    return pd.DataFrame(labels, inputs.post_index, columns, "str")
