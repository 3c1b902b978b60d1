"""The predictor of a distilled model: thresholds and decision rules over its students' cascades."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from crisisflow.cache import BatchMemoizer
from crisisflow.inference.base import Prediction, Predictor
from crisisflow.inference.cascade import Cascade, CascadeOutput
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.probabilities import (
    constrain_probabilities,
    pack_probabilities,
    scatter_probabilities,
)
from crisisflow.inference.routing import Routing, route_texts
from crisisflow.inference.triage_manifest import (
    MULTILINGUAL_DIRECTORY,
    NETWORK_DIRECTORY,
    RELEVANCE,
    REQUEST,
    TriageManifest,
)
from crisisflow.inference.urgency import compute_urgency, list_urgency_targets
from crisisflow.models.constraints import build_excluded_class_mask, select_allowed_class
from crisisflow.models.multi_label import predict_label_sets
from crisisflow.models.onnx_runtime import OnnxNetwork
from crisisflow.models.windowing import slice_by_characters
from crisisflow.text.cleaning import clean_text
from crisisflow.text.language import format_language_error
from crisisflow.types import Array

_MIN_UNSUPPORTED_LANGUAGE_PROBABILITY = 0.5


class TriagePredictor(Predictor):
    """Predicts relevance, and the other targets only for posts that are relevant or a request.

    `manifest` and `network` override those saved in `model_directory`.
    """

    def __init__(
        self,
        model_directory: Path,
        *,
        manifest: TriageManifest | None = None,
        network: OnnxNetwork | None = None,
    ) -> None:
        self.manifest = manifest or TriageManifest.load(model_directory)
        super().__init__(
            self.manifest.classes,
            frozenset({"text"}),
            multi_label_targets=self.manifest.label_thresholds,
            has_urgency=bool(list_urgency_targets(self.manifest.classes)),
        )
        self._model_directory = model_directory.absolute()
        self._cascade = Cascade(model_directory, self.manifest, network)
        # Retweets differ in their mentions and links, and are equal after cleaning.
        self._cleaned_text_cache = BatchMemoizer[str, Prediction](len)

    @cached_property
    def _multilingual_cascade(self) -> Cascade:
        """The multilingual student, which is large, and is loaded for its first post."""
        directory = self._model_directory / NETWORK_DIRECTORY / MULTILINGUAL_DIRECTORY
        return Cascade(directory, self.manifest.build_multilingual_manifest(), None)

    def predict_row_proba(self, rows: Sequence[InputRow]) -> dict[str, Array]:
        """Return probabilities for every target, including for posts that do not pass."""
        cleaned_texts = [clean_text(row.text, self.manifest.clean) for row in rows]
        has_text = np.array([bool(text) for text in cleaned_texts], bool)
        probabilities = {
            target: np.full((len(rows), len(classes)), np.nan)
            for target, classes in self.classes.items()
        }
        is_multilingual = np.zeros(len(rows), bool)
        if self.manifest.multilingual:
            is_multilingual = route_texts(cleaned_texts, self.manifest).is_multilingual
        for cascade, mask in self._iterate_cascades(is_multilingual, has_text):
            raw_texts = [row.text for row in compress(rows, mask)]
            all_posts = np.ones(len(raw_texts), bool)
            output = cascade.run(
                list(compress(cleaned_texts, mask)),
                raw_texts,
                bypasses_gate=~all_posts,
                encode_all=True,
            )
            relevance = output.relevance_probabilities
            probabilities[RELEVANCE][mask] = np.column_stack([relevance, 1 - relevance])
            for target in self.targets[1:]:
                probabilities[target][mask] = cascade.predict_target_proba(
                    target, output, all_posts
                )
        return probabilities

    def _predict_batch(self, rows: list[InputRow]) -> Iterator[Prediction]:
        cleaned_texts = [clean_text(row.text, self.manifest.clean) for row in rows]
        raw_by_cleaned = {text: row.text for text, row in zip(cleaned_texts, rows, strict=True)}

        def predict_uncached(texts: list[str]) -> Iterator[Prediction]:
            raw_texts = [raw_by_cleaned[text] for text in texts]
            for text_slice in slice_by_characters(texts):
                yield from self._predict_texts(texts[text_slice], raw_texts[text_slice])

        nonempty_texts = [text for text in cleaned_texts if text]
        predictions = iter(
            self._cleaned_text_cache.get_or_compute(nonempty_texts, predict_uncached)
        )
        missing_values = (None,) * len(self.targets)
        for row, text in zip(rows, cleaned_texts, strict=True):
            if text and row.errors:
                prediction = next(predictions)
                messages = filter(None, (*row.errors, prediction.error))
                yield prediction._replace(error="; ".join(messages))
            elif text:
                yield next(predictions)
            else:
                error = "; ".join(row.errors) or row.describe_missing_input(self.input_fields)
                yield Prediction(missing_values, missing_values, error)

    def _iterate_cascades(
        self, is_multilingual: Array, is_scored: Array | bool = True
    ) -> Iterator[tuple[Cascade, Array]]:
        """Yield each student that has posts to score, with the mask of those posts."""
        if (mask := is_scored & ~is_multilingual).any():
            yield self._cascade, mask
        if (mask := is_scored & is_multilingual).any():
            yield self._multilingual_cascade, mask

    def _predict_texts(self, cleaned_texts: list[str], raw_texts: list[str]) -> list[Prediction]:
        """Score nonempty texts, each with the student for its language."""
        routing = route_texts(cleaned_texts, self.manifest)
        prediction_by_index: dict[int, Prediction] = {}
        for cascade, mask in self._iterate_cascades(routing.is_multilingual):
            student_routing = Routing(*(values[mask] for values in routing))
            output = cascade.run(
                list(compress(cleaned_texts, mask)),
                list(compress(raw_texts, mask)),
                bypasses_gate=student_routing.is_unsupported,
            )
            predictions = self._build_predictions(cascade, output, student_routing)
            prediction_by_index.update(zip(np.flatnonzero(mask).tolist(), predictions, strict=True))
        return [prediction_by_index[index] for index in range(len(cleaned_texts))]

    def _build_predictions(
        self, cascade: Cascade, output: CascadeOutput, routing: Routing
    ) -> Iterator[Prediction]:
        """Apply one student's decision rules. A text in an unsupported language always passes."""
        is_unsupported = routing.is_unsupported
        relevance = _clip_relevance(output.relevance_probabilities, is_unsupported).round(4)
        passes = is_unsupported | (output.is_admitted & (relevance >= routing.thresholds))
        passes |= output.pool_maximum(output.is_window_request)
        label_columns = [np.where(passes, *self.classes[RELEVANCE]).tolist()]
        score_columns = [np.where(passes, relevance, 1 - relevance).round(4).tolist()]
        target_probabilities = [np.column_stack([relevance, 1 - relevance])]
        for target in self.targets[1:]:
            probabilities = cascade.predict_target_proba(target, output, passes)
            has_label = passes.copy()
            if target == REQUEST:
                has_label[passes] = _find_request_labels(
                    cascade.manifest, probabilities, is_unsupported[passes]
                )
                probabilities = probabilities[has_label[passes]]
            labels, scores, probabilities = _select_labels(
                cascade.manifest, target, probabilities, is_unsupported[has_label]
            )
            label_columns.append(_scatter_values(labels, has_label))
            score_columns.append(_scatter_values(scores.round(4), has_label))
            target_probabilities.append(scatter_probabilities(probabilities, has_label))
        language_error = format_language_error(self.manifest.supported_languages)
        urgencies = [None] * len(passes)
        if self.has_urgency:
            urgencies = self._compute_urgencies(output, is_unsupported).round(4).tolist()
        return map(
            Prediction,
            zip(*label_columns, strict=True),
            zip(*score_columns, strict=True),
            [language_error if unsupported else None for unsupported in is_unsupported],
            [()] * len(passes),
            urgencies,
            pack_probabilities(target_probabilities),
            strict=True,
        )

    def _compute_urgencies(self, output: CascadeOutput, is_unsupported: Array) -> Array:
        """Return the urgency of each post, which is that of its most urgent window."""
        relevance = _clip_relevance(
            output.window_relevance, is_unsupported[output.batch.item_indices]
        )
        return output.pool_maximum(compute_urgency(relevance, output.urgency_scores, self.classes))


def _find_request_labels(
    manifest: TriageManifest, probabilities: Array, is_unsupported: Array
) -> Array:
    """Return a mask of the posts that get a `request` label.

    In an unsupported language, only a predicted request does: the negative class is excluded,
    which would make every such post a request.
    """
    decision_scores = probabilities * manifest.class_weights.get(REQUEST, 1)
    return np.asarray(~is_unsupported | (decision_scores.argmax(axis=1) == 0))


def _select_labels(
    manifest: TriageManifest, target: str, probabilities: Array, is_unsupported: Array
) -> tuple[Array, Array, Array]:
    """Apply the decision rule of `target`. Return labels, scores and constrained probabilities."""
    classes = manifest.classes[target]
    is_multi_label = target in manifest.label_thresholds
    if is_multi_label:
        thresholds = manifest.label_thresholds[target]
        labels, scores = predict_label_sets(probabilities, thresholds, is_unsupported)
    else:
        decision_scores = probabilities * manifest.class_weights.get(target, 1)
        excluded_mask = build_excluded_class_mask(is_unsupported, classes)
        indices, scores = select_allowed_class(decision_scores, probabilities, excluded_mask)
        labels = np.array(classes)[indices]
    probabilities = constrain_probabilities(
        probabilities, classes, labels, scores, is_unsupported, is_multi_label
    )
    return labels, scores, probabilities


def _clip_relevance(relevance: Array, is_unsupported: Array) -> Array:
    """Keep a post in an unsupported language from being a confident negative."""
    return np.asarray(relevance.clip(min=is_unsupported * _MIN_UNSUPPORTED_LANGUAGE_PROBABILITY))


def _scatter_values(values: Array, mask: Array) -> list[object]:
    """Return a list with `values` where `mask` is true, and None elsewhere."""
    scattered = np.full(len(mask), None)
    scattered[mask] = values
    return list(scattered.tolist())
