"""Train the multilingual student: linear heads over a frozen encoder's output and word n-grams.

The encoder stays frozen, because training on a few languages would undo its alignment of the rest.
It therefore runs once per post, and the heads are cheap enough to cross-validate by event.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.numpy import save_file
from torch import Tensor, nn

from crisisflow.config.distillation import MultilingualStudentConfig
from crisisflow.console import log
from crisisflow.data.corpora import SYNTHETIC_CORPUS
from crisisflow.files import write_json
from crisisflow.heads import count_outputs
from crisisflow.inference.manifest import MASKER_DIRECTORY
from crisisflow.inference.triage_manifest import HEADS_FILE, NETWORK_DIRECTORY, NGRAMS_DIRECTORY
from crisisflow.models.multi_label import get_label_probabilities
from crisisflow.models.neural.device import get_device
from crisisflow.models.neural.trainer import (
    BatchSource,
    create_soft_label_loss,
    predict_probabilities,
    train_epochs,
)
from crisisflow.models.taggers import LEXICON_FILE
from crisisflow.training.distillation.dataset import split_folds_by_event
from crisisflow.training.distillation.frozen_encoder import (
    append_linear_layer,
    embed_texts,
    export_frozen_encoder,
)
from crisisflow.training.distillation.multilingual_dataset import LANGUAGE
from crisisflow.training.distillation.soft_labels import stack_soft_targets
from crisisflow.training.distillation.student import (
    NgramStudent,
    build_ngram_source,
    fit_ngram_vectorizer,
    list_student_heads,
)
from crisisflow.training.distillation.synthetic import generate_multilingual_posts
from crisisflow.types import Array

_FOLD_COUNT = 3
_MIN_STRATUM_FRACTION = 0.01
_CALIBRATION_POST_COUNT = 100
# A row of n-grams has norm 1. A larger norm learns faster, and transfers better to a new event.
_EMBEDDING_NORM = 4


def train_multilingual_student(
    posts: pd.DataFrame,
    classes_by_target: Mapping[str, list[str]],
    multi_label_targets: Collection[str],
    config: MultilingualStudentConfig,
    label_weights: Mapping[str, float],
    seed: int,
    output_directory: Path,
    cache_directory: Path,
) -> pd.DataFrame:
    """Train on `posts`, and write the student to `output_directory`.

    Return the posts' labels, with out-of-fold probabilities in the columns `TARGET.CLASS`.
    """
    log.info("training the multilingual student on %s posts", f"{len(posts):,}")
    network_directory = output_directory / NETWORK_DIRECTORY
    # Fixed calibration posts keep the encoder, and so its cached output, independent of the data.
    calibration_posts = generate_multilingual_posts(_CALIBRATION_POST_COUNT, {}, ())
    export_frozen_encoder(config, list(calibration_posts["text"]), network_directory)
    texts = list(posts["masked"])
    embeddings = embed_texts(texts, network_directory, cache_directory)
    vectorizer = fit_ngram_vectorizer(posts)
    ngram_source = build_ngram_source(vectorizer.transform(texts))
    embedding_source = BatchSource.from_rows(embeddings).map_batches(lambda rows: (rows,))
    source = BatchSource.from_parts(
        ngram_source.lengths, {"inputs": embedding_source, "bags": ngram_source}
    )
    heads = list_student_heads(classes_by_target, multi_label_targets)
    soft_targets = stack_soft_targets(posts, classes_by_target, multi_label_targets, label_weights)

    def train_heads(indices: Array) -> NgramStudent:
        linear_heads = _LinearHeads(embeddings[indices], count_outputs(heads))
        student = NgramStudent(linear_heads, vectorizer.term_count, count_outputs(heads))
        student.to(get_device())
        compute_losses = create_soft_label_loss(soft_targets[indices], heads)
        for _ in train_epochs(student, _select_rows(source, indices), compute_losses, config, seed):
            pass
        return student

    scores = np.zeros(soft_targets.shape)
    languages = posts[LANGUAGE].where(posts["source"] != SYNTHETIC_CORPUS.name)
    # A rare language would distort the stratification, which gives all strata the same weight.
    is_frequent = languages.map(languages.value_counts()) >= _MIN_STRATUM_FRACTION * len(posts)
    folds = split_folds_by_event(posts, _FOLD_COUNT, languages.where(is_frequent, ""))
    for training_indices, validation_indices in folds:
        scores[validation_indices] = predict_probabilities(
            train_heads(training_indices), _select_rows(source, validation_indices), heads
        )
    student = train_heads(np.arange(len(posts)))
    assert isinstance(student.body, _LinearHeads)
    append_linear_layer(network_directory, *student.body.get_weights())
    vectorizer.save(output_directory / NGRAMS_DIRECTORY)
    save_file({"table": student.get_table()}, output_directory / NGRAMS_DIRECTORY / HEADS_FILE)
    # The lexicon is built from English, and would mask ordinary words of other languages.
    write_json(output_directory / MASKER_DIRECTORY / LEXICON_FILE, {})
    probabilities = _tabulate_scores(scores, classes_by_target, multi_label_targets)
    return posts[["source", "event", LANGUAGE, *classes_by_target]].join(
        probabilities.set_axis(posts.index)
    )


def _select_rows(source: BatchSource, indices: Array) -> BatchSource:
    return BatchSource(source.lengths[indices], lambda batch: source.get_batch(indices[batch]))


def _tabulate_scores(
    scores: Array, classes_by_target: Mapping[str, list[str]], multi_label_targets: Collection[str]
) -> pd.DataFrame:
    """Convert the `scores` of all heads to a column for each class or label."""
    tables = []
    for target, classes in classes_by_target.items():
        output_count = count_outputs(list_student_heads({target: classes}, multi_label_targets))
        target_scores, scores = np.split(scores, [output_count], axis=1)
        if target in multi_label_targets:
            target_scores = get_label_probabilities(target_scores)
        tables.append(pd.DataFrame(target_scores, columns=classes).add_prefix(f"{target}."))
    return pd.concat(tables, axis=1)


class _LinearHeads(nn.Module):
    """A linear layer over standardized embeddings, whose statistics come from `embeddings`."""

    def __init__(self, embeddings: Array, output_size: int) -> None:
        super().__init__()
        size = embeddings.shape[1]
        self.means = nn.Buffer(torch.tensor(embeddings.mean(axis=0)))
        deviations = torch.tensor(embeddings.std(axis=0)).clamp(min=1e-6)
        self.scales = nn.Buffer(deviations * size**0.5 / _EMBEDDING_NORM)
        self.weight = nn.Parameter(torch.zeros(size, output_size))

    def forward(self, embeddings: Tensor) -> Tensor:
        with torch.autocast(embeddings.device.type, enabled=False):
            return (embeddings - self.means) / self.scales @ self.weight

    @torch.no_grad()
    def get_weights(self) -> tuple[Array, Array]:
        """Return the equivalent matrix and bias for embeddings that are not standardized."""
        matrix = self.weight / self.scales[:, None]
        return matrix.cpu().numpy(), (-self.means @ matrix).cpu().numpy()
