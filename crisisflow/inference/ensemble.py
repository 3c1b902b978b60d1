"""The predictor of a single-target ensemble."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crisisflow.config.architectures import get_max_decode_size
from crisisflow.inference.base import Prediction, Predictor
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.manifest import MASKER_DIRECTORY, MEMBERS_DIRECTORY
from crisisflow.inference.probabilities import constrain_probabilities, pack_probabilities
from crisisflow.io.images import ImageError, ImageStore
from crisisflow.models.posts import build_post
from crisisflow.models.taggers import load_tagger
from crisisflow.text.cleaning import clean_text
from crisisflow.text.language import format_language_error
from crisisflow.text.masking import mask_texts
from crisisflow.text.normalization import normalize_text
from crisisflow.types import TEXT, Array, Post

if TYPE_CHECKING:
    from PIL.Image import Image

    from crisisflow.inference.gradcam import GradCam


class PreprocessedBatch(NamedTuple):
    """One item per row in each field. A row has an error if it cannot be scored in full."""

    posts: list[Post]
    errors: list[str | None]
    cleaned_texts: list[str]
    is_unsupported_language: Array

    @property
    def modalities(self) -> Array:
        return np.array([post.modality for post in self.posts], str)

    def find_nonempty_rows(self) -> list[int]:
        return [index for index, post in enumerate(self.posts) if post.modality]

    def select_rows(self, indices: list[int]) -> PreprocessedBatch:
        return PreprocessedBatch(
            [self.posts[index] for index in indices],
            [self.errors[index] for index in indices],
            [self.cleaned_texts[index] for index in indices],
            self.is_unsupported_language[indices],
        )


class EnsemblePredictor(Predictor):
    """Preprocesses and scores raw posts with the self-contained model in `model_directory`.

    Decoded images and the encoders' features are cached in `cache_directory`. If it is None, the
    images of one batch are kept in memory. `manifest` overrides the saved one.
    """

    def __init__(
        self,
        model_directory: Path,
        cache_directory: Path | None = None,
        *,
        manifest: EnsembleManifest | None = None,
    ) -> None:
        manifest = manifest or EnsembleManifest.load(model_directory)
        member_columns = [f"{manifest.target}_by_{name}" for name in manifest.members]
        super().__init__(
            {manifest.target: manifest.classes},
            manifest.input_fields,
            member_columns,
            multi_label_targets=[manifest.target] if manifest.is_multi_label else [],
        )
        self.manifest = manifest
        self.directory = model_directory
        self._cache_directory = cache_directory
        self._tagger = load_tagger(model_directory / MASKER_DIRECTORY)
        members_directory = model_directory / MEMBERS_DIRECTORY
        self._members = [
            manifest.load_scorer(members_directory / name, config, cache_directory)
            for name, config in manifest.members.items()
        ]

    def preprocess_texts(self, texts: Sequence[str]) -> list[Post]:
        return self.preprocess_rows([InputRow.from_text(text) for text in texts]).posts

    def preprocess_rows(self, rows: Sequence[InputRow]) -> PreprocessedBatch:
        """Clean, mask and normalize the text of each row, and decode its images."""
        manifest = self.manifest
        image_store = ImageStore(self._cache_directory)
        image_size = get_max_decode_size(manifest.members.values())
        sources = (source for row in rows for source in row.images)
        decoded_by_source = dict(image_store.read_images(sources, image_size))
        cleaned_texts = [clean_text(row.text, manifest.clean) for row in rows]
        masked_texts = mask_texts(cleaned_texts, self._tagger)
        is_unsupported_language = manifest.find_unsupported_languages(cleaned_texts)
        posts = []
        errors = []
        for row, masked_text, is_unsupported in zip(
            rows, masked_texts, is_unsupported_language, strict=True
        ):
            decoded = [decoded_by_source[source] for source in row.images]
            images = tuple(image for image in decoded if not isinstance(image, ImageError))
            text = normalize_text(masked_text, manifest.normalise)
            post = build_post(text, row.text, images, row.time, self.input_fields)
            messages = [*row.errors, *(str(e) for e in decoded if isinstance(e, ImageError))]
            if is_unsupported:
                messages.append(format_language_error(manifest.languages))
            if not messages and not post.modality:
                messages.append(row.describe_missing_input(self.input_fields))
            posts.append(post)
            errors.append("; ".join(messages) or None)
        return PreprocessedBatch(posts, errors, cleaned_texts, is_unsupported_language)

    def score_members(self, posts: Sequence[Post]) -> Array:
        """Return uncalibrated probabilities, shaped (members, folds, posts, outputs)."""
        return np.stack([member(posts) for member in self._members])

    def predict_text_proba(self, texts: Sequence[str], adapted: bool = True) -> Array:
        """Return calibrated probabilities, shaped (texts, classes). No text may be empty.

        If `adapted` is false, the adapter is skipped.
        """
        batch = self.preprocess_rows([InputRow.from_text(text) for text in texts])
        return self.manifest.predict_proba(
            self.score_members(batch.posts),
            np.full(len(texts), TEXT),
            self.manifest.compute_logit_offsets(batch.cleaned_texts) if adapted else None,
        )

    def predict_row_proba(self, rows: Sequence[InputRow]) -> dict[str, Array]:
        batch = self.preprocess_rows(rows)
        indices = batch.find_nonempty_rows()
        nonempty = batch.select_rows(indices)
        probabilities = np.full((len(rows), len(self.manifest.classes)), np.nan)
        probabilities[indices] = self.manifest.predict_proba(
            self.score_members(nonempty.posts),
            nonempty.modalities,
            self.manifest.compute_logit_offsets(nonempty.cleaned_texts),
        )
        return {self.manifest.target: probabilities}

    def compute_heatmaps(self, row: InputRow, label: str) -> list[Image]:
        if not label:  # the empty set of a multi-label target
            return []
        (post,) = self.preprocess_rows([row]).posts
        return [
            self._grad_cam.render_heatmap(post._replace(photos=(image,)), label)
            for image in post.photos
        ]

    @cached_property
    def _grad_cam(self) -> GradCam:
        from crisisflow.inference.gradcam import GradCam

        return GradCam.from_ensemble(self.directory, self.manifest)

    def _predict_batch(self, rows: list[InputRow]) -> Iterator[Prediction]:
        manifest = self.manifest
        batch = self.preprocess_rows(rows)
        nonempty = batch.select_rows(batch.find_nonempty_rows())
        member_scores = self.score_members(nonempty.posts)
        modalities = nonempty.modalities
        logit_offsets = manifest.compute_logit_offsets(nonempty.cleaned_texts)
        labels, scores = manifest.predict_labels(
            member_scores, modalities, logit_offsets, nonempty.is_unsupported_language
        )
        probabilities = constrain_probabilities(
            manifest.predict_proba(member_scores, modalities, logit_offsets),
            manifest.classes,
            labels,
            scores,
            nonempty.is_unsupported_language & (modalities == TEXT),
            manifest.is_multi_label,
        )
        buffers = pack_probabilities([probabilities])
        labels_by_member = manifest.predict_member_labels(member_scores).T
        results = zip(
            labels.tolist(), scores.round(4).tolist(), labels_by_member, buffers, strict=True
        )
        for post, error in zip(batch.posts, batch.errors, strict=True):
            if post.modality:
                label, score, member_labels, buffer = next(results)
                yield Prediction(
                    (label,), (score,), error, tuple(member_labels), probabilities=buffer
                )
            else:
                yield Prediction((None,), (None,), error, (None,) * len(manifest.members))
