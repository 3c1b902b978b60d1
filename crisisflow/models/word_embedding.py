"""Feed-forward, CNN and LSTM classifiers over word embeddings that are trained from scratch."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn

from crisisflow.config.architectures import WordEmbeddingConfig
from crisisflow.models.neural.base import FeatureExtractor, NeuralArchitecture
from crisisflow.models.neural.pooling import compute_masked_mean, run_lstm
from crisisflow.models.neural.trainer import BatchSource
from crisisflow.text.tokenization import tokenize_words
from crisisflow.text.windows import TokenLimit
from crisisflow.types import Post

_FILTER_COUNT = 128
_KERNEL_SIZE = 5
_UNKNOWN_WORD_HASH = 2**32  # greater than every CRC-32


class WordEmbeddingArchitecture(NeuralArchitecture[WordEmbeddingConfig]):
    @classmethod
    def create_extractor(
        cls, config: WordEmbeddingConfig, shared_directory: Path | None = None
    ) -> FeatureExtractor:
        return _WordExtractor(config)

    @classmethod
    def load_token_limit(
        cls, config: WordEmbeddingConfig, shared_directory: Path | None = None
    ) -> TokenLimit:
        return TokenLimit.from_tokenizer(config.max_tokens, tokenize_words)


class _WordExtractor(FeatureExtractor):
    """Encodes words as hashes, so that each fold's vocabulary is a tensor among its weights."""

    def __init__(self, config: WordEmbeddingConfig) -> None:
        self._config = config
        self.output_size = config.width * (2 if config.network == "bilstm" else 1)

    def create_batch_source(
        self, posts: Sequence[Post], cache_directory: Path | None, training: bool = False
    ) -> BatchSource:
        sequences = [self._hash_words(post.text) or [_UNKNOWN_WORD_HASH] for post in posts]
        lengths = np.array([len(sequence) for sequence in sequences])
        return BatchSource.from_sequences(lengths, lambda index: torch.tensor(sequences[index]))

    def create_body(self) -> nn.Module:
        return _WordBody(self._config)

    def fit_vocabulary(self, body: nn.Module, posts: Sequence[Post]) -> None:
        assert isinstance(body, _WordBody)
        counts = Counter(word for post in posts for word in self._hash_storable_words(post))
        vocabulary = sorted(word for word, _ in counts.most_common(self._config.vocabulary))
        body.vocabulary[: len(vocabulary)] = torch.tensor(vocabulary)

    def _hash_storable_words(self, post: Post) -> list[int]:
        """Hash only the words that a model may store: a CRC is reversible by enumeration."""
        if post.storable_terms is None:
            return self._hash_words(post.text)
        return self._hash_words(" ".join(term for term in post.storable_terms if " " not in term))

    def _hash_words(self, text: str) -> list[int]:
        return [crc32(word.encode()) for word in tokenize_words(text)[: self._config.max_tokens]]


class _WordBody(nn.Module):
    vocabulary: Tensor  # sorted hashes; the last index represents every unknown word

    def __init__(self, config: WordEmbeddingConfig) -> None:
        super().__init__()
        vocabulary_size = config.vocabulary + 1
        self.register_buffer("vocabulary", torch.full([vocabulary_size], _UNKNOWN_WORD_HASH))
        self.embedding = nn.Embedding(vocabulary_size, config.embedding, padding_idx=-1)
        self.embedding.weight.data *= 0.5  # at a much smaller scale, an LSTM's biases dominate
        self.dropout = nn.Dropout()
        encoder_class = _LstmEncoder if config.network.endswith("lstm") else _FeedForwardEncoder
        self.reader = encoder_class(config)

    def forward(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        hashes, mask = batch
        indices = torch.searchsorted(self.vocabulary, hashes)
        is_known = (self.vocabulary[indices] == hashes) & mask.bool()
        embeddings = self.embedding(indices.where(is_known, len(self.vocabulary) - 1))
        features: Tensor = self.reader(self.dropout(embeddings), mask)
        return features


class _LstmEncoder(nn.Module):
    def __init__(self, config: WordEmbeddingConfig) -> None:
        super().__init__()
        self.lstm = nn.LSTM(
            config.embedding,
            config.width,
            config.layers,
            batch_first=True,
            bidirectional=config.network == "bilstm",
        )

    def forward(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        # On small datasets, mean pooling trains better than the last hidden state.
        return compute_masked_mean(run_lstm(self.lstm, embeddings, mask), mask)


class _FeedForwardEncoder(nn.Module):
    """Dense layers over mean-pooled embeddings, or over a max-pooled convolution."""

    def __init__(self, config: WordEmbeddingConfig) -> None:
        super().__init__()
        self.filters = None
        input_size = config.embedding
        if config.network == "cnn":
            self.filters = nn.Conv1d(input_size, _FILTER_COUNT, _KERNEL_SIZE, padding="same")
            input_size = _FILTER_COUNT
        self.layers = nn.Sequential()
        for _ in range(config.layers):
            self.layers.extend([nn.Linear(input_size, config.width), nn.GELU(), nn.Dropout()])
            input_size = config.width

    def forward(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        if self.filters is None:
            pooled = compute_masked_mean(embeddings, mask)
        else:
            activations = self.filters(embeddings.transpose(1, 2)).relu()
            pooled = (activations * mask[:, None]).amax(2)
        features: Tensor = self.layers(pooled)
        return features
