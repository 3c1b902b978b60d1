"""Train the student: a truncated encoder plus an n-gram table, with a head for each target."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel

from crisisflow.config.distillation import StudentConfig
from crisisflow.data.multi_task import Target, list_heads
from crisisflow.data.private_posts import list_storable_terms
from crisisflow.errors import CrisisflowError
from crisisflow.heads import Heads, count_outputs
from crisisflow.inference.triage_manifest import RELEVANCE
from crisisflow.models.neural.checkpoints import create_token_limit, load_checkpoint
from crisisflow.models.neural.device import configure_allocator, get_device
from crisisflow.models.neural.encoder_split import find_layers, run_encoder
from crisisflow.models.neural.onnx_export import ExportMismatchError, export_network
from crisisflow.models.neural.pooling import compute_masked_mean
from crisisflow.models.neural.trainer import BatchSource, create_soft_label_loss, train_epochs
from crisisflow.models.ngrams import NgramBags, NgramVectorizer
from crisisflow.text.tokenization import HAZARD_WORDS, list_ngrams, tokenize_words
from crisisflow.training.distillation.soft_labels import stack_soft_targets
from crisisflow.training.window_selection import select_training_windows
from crisisflow.types import Array

_MIN_DOCUMENT_FREQUENCY = 3
_MAX_VOCABULARY_SIZE = 60_000
# Raises the effective learning rate of the n-gram weights, whose gradients are sparse.
_NGRAM_LOGIT_SCALE = 3


def fit_ngram_vectorizer(transfer_set: pd.DataFrame) -> NgramVectorizer:
    """Select the most frequent n-grams. A private post contributes only its storable terms."""
    document_frequencies: Counter[str] = Counter()
    storable_terms_by_post = list_storable_terms(transfer_set)
    for text, storable_terms in zip(transfer_set["masked"], storable_terms_by_post, strict=True):
        ngrams = list_ngrams(tokenize_words(text)) if storable_terms is None else storable_terms
        document_frequencies.update(dict.fromkeys(ngrams, 1))
    vocabulary = [
        ngram
        for ngram, frequency in document_frequencies.most_common(_MAX_VOCABULARY_SIZE)
        if frequency >= _MIN_DOCUMENT_FREQUENCY
    ]
    return NgramVectorizer(vocabulary, HAZARD_WORDS)


def train_student(
    posts: pd.DataFrame,
    classes_by_target: Mapping[str, list[str]],
    multi_label_targets: Collection[str],
    vectorizer: NgramVectorizer,
    config: StudentConfig,
    seed: int,
    output_directory: Path,
) -> Array:
    """Train on `posts`, and export the encoder and heads to `output_directory` as ONNX.

    Return the n-gram table, of shape (n-grams, classes of all heads), which adds to its logits.
    """
    configure_allocator()
    heads = list_student_heads(classes_by_target, multi_label_targets)
    encoder, tokenizer = load_truncated_encoder(config.checkpoint, config.layers)
    encoder.get_input_embeddings().requires_grad_(config.train_embeddings)
    output_size = count_outputs(heads)
    student = NgramStudent(StudentNetwork(encoder, output_size), vectorizer.term_count, output_size)
    student.to(get_device())

    token_limit = create_token_limit(tokenizer, config.max_tokens)
    max_tokens = token_limit.max_tokens
    relevance_columns = [f"{RELEVANCE}.{name}" for name in classes_by_target[RELEVANCE]]
    relevance_labels = posts[relevance_columns].to_numpy().argmax(axis=1)
    texts = select_training_windows(list(posts["masked"]), relevance_labels, token_limit)
    token_source = BatchSource.from_texts(tokenizer, texts, max_tokens)
    ngram_source = build_ngram_source(vectorizer.transform(texts))
    batch_source = BatchSource.from_parts(
        token_source.lengths, {"inputs": token_source, "bags": ngram_source}
    )
    soft_targets = stack_soft_targets(
        posts, classes_by_target, multi_label_targets, config.label_share
    )
    compute_losses = create_soft_label_loss(soft_targets, heads)
    for _ in train_epochs(student, batch_source, compute_losses, config, seed):
        pass
    export_student(student.body, tokenizer, max_tokens, config.checkpoint, output_directory)
    return student.get_table()


def list_student_heads(
    classes_by_target: Mapping[str, list[str]], multi_label_targets: Collection[str]
) -> Heads:
    items = classes_by_target.items()
    return list_heads([Target(classes, name in multi_label_targets) for name, classes in items])


def export_student(
    network: nn.Module, tokenizer: Any, max_tokens: int, checkpoint: str, output_directory: Path
) -> None:
    """Apply `export_network`, and attribute a mismatch to `checkpoint`."""
    try:
        export_network(network, tokenizer, max_tokens, output_directory)
    except ExportMismatchError as error:
        raise CrisisflowError(
            f"cannot use the checkpoint '{checkpoint}' for a student: {error}. Choose another one"
        ) from error


def build_ngram_source(bags: NgramBags) -> BatchSource:
    ngram_ids = np.split(bags.term_indices, bags.row_offsets[1:-1])
    weights = np.split(bags.weights, bags.row_offsets[1:-1])
    lengths = np.diff(bags.row_offsets)
    sources = {
        "ids": BatchSource.from_sequences(lengths, lambda index: torch.tensor(ngram_ids[index])),
        "weights": BatchSource.from_sequences(lengths, lambda index: torch.tensor(weights[index])),
    }
    return BatchSource.from_parts(lengths, sources)


def load_truncated_encoder(checkpoint: str, layer_count: int) -> tuple[PreTrainedModel, Any]:
    """Load the tokenizer and the first `layer_count` layers, without pooler or dropout."""
    encoder, tokenizer = load_checkpoint(checkpoint, AutoModel)
    layers = find_layers(encoder)
    if layers is None or encoder.config.is_encoder_decoder:
        raise CrisisflowError(
            f"the student checkpoint '{checkpoint}' is not a stack of encoder layers. "
            "Choose an encoder-only model"
        )
    del layers[layer_count:]
    encoder.pooler = None  # type: ignore[assignment]
    for module in encoder.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0
    return encoder, tokenizer


class StudentNetwork(nn.Module):
    """The exported part of the student: an encoder, mean pooling and the concatenated heads."""

    def __init__(self, encoder: Any, output_size: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = nn.Linear(encoder.config.hidden_size, output_size)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, ids: Tensor, mask: Tensor | None = None) -> Tensor:
        """Compute the logits. If `mask` is None, `ids` must contain no padding."""
        if mask is None:
            features = self.encoder(input_ids=ids)[0].mean(1)
        else:
            features = compute_masked_mean(run_encoder(self.encoder, ids, mask), mask)
        with torch.autocast(features.device.type, enabled=False):
            logits: Tensor = self.head(features)
        return logits


class NgramStudent(nn.Module):
    """Adds the logits of an n-gram table to those of `body`, so that both train jointly.

    A batch has the arguments of `body` as `inputs`, and a batch of `build_ngram_source` as `bags`.
    """

    def __init__(self, body: nn.Module, ngram_count: int, output_size: int) -> None:
        super().__init__()
        self.body = body
        initial_weights = torch.zeros(ngram_count, output_size)
        self.terms = nn.EmbeddingBag.from_pretrained(initial_weights, freeze=False, mode="sum")

    def forward(self, batch: dict[str, Any]) -> Tensor:
        ngram_ids, _ = batch["bags"]["ids"]
        weights, _ = batch["bags"]["weights"]
        ngram_logits = self.terms(ngram_ids, per_sample_weights=weights) * _NGRAM_LOGIT_SCALE
        logits: Tensor = self.body(*batch["inputs"]) + ngram_logits
        return logits

    def get_table(self) -> Array:
        """Return the logits of each n-gram, with shape (n-grams, classes of all heads)."""
        return np.asarray(self.terms.weight.detach().cpu().numpy() * _NGRAM_LOGIT_SCALE)
