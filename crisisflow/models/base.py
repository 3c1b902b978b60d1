"""The interface that every architecture implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crisisflow.config.architectures import ArchitectureConfig
from crisisflow.heads import UNLABELED, Heads
from crisisflow.text.windows import DEFAULT_TOKEN_LIMIT, TokenLimit
from crisisflow.types import Array, Post

Weights = dict[str, Array]
# Maps posts to probabilities of shape (folds, posts, classes of all heads).
Scorer = Callable[[Sequence[Post]], Array]
# Receives an epoch's weights and validation probabilities. It must copy the weights to keep them.
EpochCallback = Callable[[Weights, Array], None]


HEAD_TENSORS = ("head.weight", "head.bias")  # of a neural member; each has a row per class


@dataclass(frozen=True)
class Dataset:
    """Posts and their class indices, of shape (posts, heads). `UNLABELED` marks a missing label."""

    posts: list[Post]
    labels: Array
    sources: Array | None = None  # each post's source, as an integer
    weights: Array | None = None  # loss weights, in the shape of `labels`

    def select_rows(self, indices: Array) -> Dataset:
        return Dataset(
            [self.posts[index] for index in indices],
            self.labels[indices],
            None if self.sources is None else self.sources[indices],
            None if self.weights is None else self.weights[indices],
        )

    def select_readable(self, input_fields: Collection[str]) -> Dataset:
        """Reduce each post to `input_fields`, and drop the posts that become empty."""
        posts = [post.select_fields(input_fields) for post in self.posts]
        indices = np.flatnonzero([bool(post.modality) for post in posts])
        return replace(self, posts=posts).select_rows(indices)

    def compute_strata(self) -> Array:
        """Return an integer for each post that identifies the rarest of its labels."""
        codes = self.labels + np.arange(self.labels.shape[1]) * (self.labels.max() + 2)
        counts = np.where(self.labels == UNLABELED, np.inf, _count_occurrences(codes))
        return np.asarray(codes[np.arange(len(codes)), counts.argmin(axis=1)])

    def balance_classes(self, seed: int) -> Dataset:
        """Resample to equal class counts, keeping the dataset size."""
        generator = np.random.default_rng(seed)
        strata = self.compute_strata()
        present_strata = np.unique(strata)
        posts_per_stratum = len(self.posts) // len(present_strata)
        samples = []
        for stratum in present_strata:
            shuffled_indices = generator.permutation(np.flatnonzero(strata == stratum))
            samples.append(np.resize(shuffled_indices, posts_per_stratum))
        return self.select_rows(np.concatenate(samples))

    def compute_loss_weights(self, config: ArchitectureConfig) -> Array:
        """Return a weight for each of `labels`: 0 if it is missing, and otherwise 1 on average.

        A weight is proportional to the inverse frequencies of its class, its source and its head,
        raised to `config.class_weight`, `config.source_weight` and `config.task_weight`.
        """
        is_labeled = self.labels != UNLABELED
        weights = is_labeled * (1.0 if self.weights is None else self.weights)
        for labels, head_weights, mask in zip(self.labels.T, weights.T, is_labeled.T, strict=True):
            if not mask.any():
                continue
            head_weights[mask] *= _count_occurrences(labels[mask]) ** -config.class_weight
            if self.sources is not None:
                source_sizes = _count_occurrences(self.sources[mask])
                head_weights[mask] *= source_sizes**-config.source_weight
            head_weights *= mask.sum() ** -config.task_weight / head_weights[mask].mean()
        return np.asarray(weights / weights[is_labeled].mean())


def _count_occurrences(values: Array) -> Array:
    """Return how often each item of `values` occurs in it."""
    _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts[indices], float)


class Architecture[ConfigT: ArchitectureConfig](ABC):
    """Trains one fold at a time, and scores all folds together so that they share computation.

    Every post passed to it has at least one of `config.input_fields`. `cache_directory` holds
    results that trials and folds reuse.
    """

    def __init__(self, config: ConfigT, heads: Heads, cache_directory: Path) -> None:
        self.config = config
        self.heads = heads
        self.cache_directory = cache_directory

    @abstractmethod
    def fit(
        self, dataset: Dataset, validation_posts: Sequence[Post], seed: int, on_epoch: EpochCallback
    ) -> None:
        """Train a new model, deterministically for `seed`, and call `on_epoch` after each epoch."""

    @classmethod
    def load_token_limit(cls, config: ConfigT, shared_directory: Path | None = None) -> TokenLimit:
        """Return the limit above which a post is scored in windows.

        A tokenizer is read from `shared_directory`, or else from the checkpoint in `config`.
        """
        return DEFAULT_TOKEN_LIMIT

    def fill_cache(self, posts: Sequence[Post]) -> None:  # noqa: B027
        """Compute what all folds reuse for `posts`, so that parallel folds do not repeat it."""

    def save_shared(self, directory: Path) -> None:  # noqa: B027
        """Write the files that all folds share, if any."""

    @classmethod
    @abstractmethod
    def load(
        cls,
        config: ConfigT,
        heads: Heads,
        shared_directory: Path,
        fold_weights: list[Weights],
        cache_directory: Path | None,
    ) -> Scorer:
        """Build a scorer from `fold_weights` and the files that `save_shared` wrote."""
