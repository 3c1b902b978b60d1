"""Compute a distilled model's probabilities: a linear gate, then a network with several heads."""

from collections.abc import Mapping
from itertools import accumulate, compress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from safetensors.numpy import load_file

from crisisflow.heads import count_outputs
from crisisflow.inference.manifest import MASKER_DIRECTORY
from crisisflow.inference.triage_manifest import (
    ENSEMBLES_DIRECTORY,
    GATE_FILE,
    GATE_TENSORS,
    HEADS_FILE,
    NETWORK_DIRECTORY,
    NGRAMS_DIRECTORY,
    PRIORITY,
    RELEVANCE,
    REQUEST,
    TriageManifest,
)
from crisisflow.inference.urgency import list_urgency_targets
from crisisflow.models.constraints import get_negative_indices
from crisisflow.models.multi_label import build_head_scores, get_label_probabilities
from crisisflow.models.ngrams import NgramBags, NgramVectorizer
from crisisflow.models.onnx_runtime import Encodings, OnnxNetwork
from crisisflow.models.probabilities import softmax, softmax_by_head
from crisisflow.models.taggers import load_tagger
from crisisflow.models.windowing import WindowedBatch
from crisisflow.text.masking import mask_texts
from crisisflow.types import Array

if TYPE_CHECKING:
    from crisisflow.inference.ensemble import EnsemblePredictor


class _WindowInputs(NamedTuple):
    """What the probabilities of each window are computed from."""

    head_logits: dict[str, Array]  # keyed by target
    fallback_texts: list[str]  # a short post's raw text, or a window of a long post's masked text


class CascadeOutput(NamedTuple):
    """The first two fields have an item per post, and the others an item per window."""

    relevance_probabilities: Array  # the gate's, for a post that it did not admit
    is_admitted: Array
    batch: WindowedBatch[str]
    inputs: _WindowInputs
    window_relevance: Array
    urgency_scores: dict[str, Array]  # keyed by target; zeros where the network did not run
    is_window_request: Array  # true for an admitted window that reaches `request_threshold`
    is_window_relevant: Array  # true for a post's top window, and for any that passes on its own

    def pool_maximum(self, window_values: Array) -> Array:
        """Return the largest of `window_values` for each post."""
        return np.asarray(window_values[self.batch.select_top_windows(window_values)])


class Cascade:
    """Scores the windows of posts. `network` overrides the one saved in `model_directory`."""

    def __init__(
        self, model_directory: Path, manifest: TriageManifest, network: OnnxNetwork | None
    ) -> None:
        self.manifest = manifest
        self._urgency_targets = list_urgency_targets(manifest.classes)
        self._heads_by_target = manifest.heads_by_target
        ngrams_directory = model_directory / NGRAMS_DIRECTORY
        self._tagger = load_tagger(model_directory / MASKER_DIRECTORY)
        self._vectorizer = NgramVectorizer.load(ngrams_directory)
        gate_path = ngrams_directory / GATE_FILE  # the multilingual student has none
        self._gate_weights = load_file(gate_path) if gate_path.exists() else {}
        self._head_weights = load_file(ngrams_directory / HEADS_FILE)["table"]
        self._network = network or OnnxNetwork(model_directory / NETWORK_DIRECTORY)
        self._fallback_ensembles = {
            target: _load_ensemble(model_directory / ENSEMBLES_DIRECTORY / target)
            for target in manifest.ensembles
        }

    def run(
        self,
        cleaned_texts: list[str],
        raw_texts: list[str],
        *,
        bypasses_gate: Array,
        encode_all: bool = False,
    ) -> CascadeOutput:
        """Run the gate, then the network on the admitted windows, or on all if `encode_all`.

        A post has the relevance of its most relevant admitted window. A short post is one window.
        """
        manifest = self.manifest
        masked_texts = mask_texts(cleaned_texts, self._tagger)
        encodings: Encodings = {}
        windows_by_index = self._network.create_token_limit(encodings).split_texts(masked_texts)
        batch = WindowedBatch(masked_texts, windows_by_index)
        post_indices = batch.item_indices
        features = self._vectorizer.transform(batch.windows)
        offsets_by_target = {
            target: adapter.compute_logit_offsets(
                cleaned_texts, count_outputs(self._heads_by_target[target])
            )[post_indices]
            for target, adapter in manifest.adapters.items()
        }
        relevance, is_admitted = self._run_gate(features, offsets_by_target)
        is_admitted |= bypasses_gate[post_indices]

        logits = features.multiply(self._head_weights)
        boundaries = list(accumulate(map(count_outputs, self._heads_by_target.values())))[:-1]
        # These are views, so they also receive the network's logits below.
        head_logits = dict(zip(manifest.classes, np.split(logits, boundaries, axis=1), strict=True))
        for target, offsets in offsets_by_target.items():
            head_logits[target] += offsets
        is_encoded = is_admitted | encode_all
        if is_encoded.any() and len(self._fallback_ensembles) < len(manifest.classes):
            encoded_windows = list(compress(batch.windows, is_encoded))
            logits[is_encoded] += self._network.run_texts(encoded_windows, encodings)
        inputs = _WindowInputs(head_logits, WindowedBatch(raw_texts, windows_by_index).windows)

        network_relevance = self._score_windows(RELEVANCE, inputs, is_admitted)[:, 0]
        relevance = np.where(is_admitted, network_relevance, relevance)
        urgency_scores = {
            target: self._score_windows(target, inputs, is_encoded)
            for target in self._urgency_targets
        }
        is_request = np.zeros_like(is_admitted)
        if manifest.request_threshold is not None:
            is_request = is_admitted & (urgency_scores[REQUEST][:, 0] >= manifest.request_threshold)
        # Any admitted window ranks above all those that the gate rejected.
        top_indices = batch.select_top_windows(np.where(is_admitted, relevance, relevance - 2))
        is_relevant = is_request | (is_admitted & (relevance >= manifest.threshold))
        is_relevant[top_indices] = True
        return CascadeOutput(
            relevance[top_indices],
            is_admitted[top_indices],
            batch,
            inputs,
            relevance,
            urgency_scores,
            is_request,
            is_relevant,
        )

    def _run_gate(
        self, features: NgramBags, offsets_by_target: Mapping[str, Array]
    ) -> tuple[Array, Array]:
        """Return the gate's relevance probability of each window, and whether it is admitted."""
        if not self.manifest.gate:
            window_count = len(features.row_offsets) - 1
            return np.ones(window_count), np.ones(window_count, bool)

        def predict_positive_proba(target: str) -> Array:
            logits = features.multiply(self._gate_weights[GATE_TENSORS[target]])
            logits += offsets_by_target.get(target, 0)
            return softmax(logits.astype(float))[:, 0]

        relevance = predict_positive_proba(RELEVANCE)
        is_admitted = relevance >= self.manifest.gate
        if self.manifest.request_gate is not None and not is_admitted.all():
            is_admitted |= predict_positive_proba(REQUEST) >= self.manifest.request_gate
        return relevance, is_admitted

    def predict_target_proba(self, target: str, output: CascadeOutput, mask: Array) -> Array:
        """Return the probabilities of the posts in `mask`, each from a relevant window."""
        batch = output.batch
        window_mask = output.is_window_relevant & mask[batch.item_indices]
        scores = output.urgency_scores.get(target)
        if scores is None:
            scores = self._score_windows(target, output.inputs, window_mask)
        if target in self.manifest.label_thresholds:
            # Each label has its highest probability in any window.
            label_scores = get_label_probabilities(scores).T
            top_indices = batch.select_top_windows(label_scores)
            return np.asarray(np.take_along_axis(label_scores, top_indices, axis=1).T[mask])
        # For `priority`, the window that is least probably of the lowest class.
        negative_indices = (
            (0,) if target == PRIORITY else get_negative_indices(self.manifest.classes[target])
        )
        return np.asarray(batch.pool_scores(scores, negative_indices, window_mask)[mask])

    def _score_windows(self, target: str, inputs: _WindowInputs, mask: Array) -> Array:
        """Return the head scores of each window in `mask`, and zeros for the other windows."""
        heads = self._heads_by_target[target]
        scores = np.zeros((len(mask), count_outputs(heads)))
        if not mask.any():
            return scores
        if ensemble := self._fallback_ensembles.get(target):
            probabilities = ensemble.predict_text_proba(list(compress(inputs.fallback_texts, mask)))
            is_multi_label = target in self.manifest.label_thresholds
            scores[mask] = build_head_scores(probabilities) if is_multi_label else probabilities
        else:
            scores[mask] = softmax_by_head(inputs.head_logits[target][mask].astype(float), heads)
        return scores


def _load_ensemble(model_directory: Path) -> EnsemblePredictor:
    from crisisflow.inference.ensemble import EnsemblePredictor  # slow to import

    return EnsemblePredictor(model_directory)
