"""Sparse bag-of-terms features: words, bigrams and hazard word groups."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crisisflow.files import read_json, write_json
from crisisflow.text.tokenization import create_hazard_matcher, list_ngrams, tokenize_words
from crisisflow.types import Array

_TERMS_FILE = "terms.json"
_BIAS_INDEX = 0


class NgramBags(NamedTuple):
    """A CSR matrix as (data, indices, indptr). Every row has the bias term, so none is empty."""

    weights: NDArray[np.float32]
    term_indices: NDArray[np.int64]
    row_offsets: NDArray[np.int64]

    def multiply(self, matrix: Array) -> Array:
        """Return the product with a dense `matrix` that has one row per term."""
        weighted_rows = matrix[self.term_indices] * self.weights[:, None]
        return np.asarray(np.add.reduceat(weighted_rows, self.row_offsets[:-1]))


class NgramVectorizer:
    """Its columns are the bias, then the hazard `groups`, then the n-grams of `vocabulary`."""

    def __init__(self, vocabulary: list[str], groups: Mapping[str, list[str]]) -> None:
        self._vocabulary = vocabulary
        self._groups = groups
        self._match_groups = create_hazard_matcher(groups)
        self._first_ngram_index = 1 + len(groups)
        self._index_by_ngram = {
            ngram: index for index, ngram in enumerate(vocabulary, self._first_ngram_index)
        }
        self.term_count = self._first_ngram_index + len(vocabulary)

    def transform(self, texts: Sequence[str]) -> NgramBags:
        """Vectorize `texts`. A row's n-grams have unit L2 norm, and its other terms weigh 1."""
        flat_indices: list[int] = []
        row_lengths = []
        ngram_weights = []
        for text in texts:
            words = tokenize_words(text)
            ngram_indices = set(filter(None, map(self._index_by_ngram.get, list_ngrams(words))))
            row = [_BIAS_INDEX, *self._match_groups(words), *ngram_indices]
            flat_indices += row
            row_lengths.append(len(row))
            ngram_weights.append(max(1, len(ngram_indices)) ** -0.5)
        indices = np.array(flat_indices, np.int64)
        is_ngram = indices >= self._first_ngram_index
        weights = np.where(is_ngram, np.repeat(ngram_weights, row_lengths), 1)
        return NgramBags(weights.astype(np.float32), indices, np.cumsum([0, *row_lengths]))

    def save(self, directory: Path) -> None:
        content = {"vocabulary": self._vocabulary, "groups": self._groups}
        write_json(directory / _TERMS_FILE, content)

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(**read_json(directory / _TERMS_FILE))
