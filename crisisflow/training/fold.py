"""Train one fold and select its best epoch."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score

from crisisflow.config.architectures import ArchitectureConfig, NeuralConfig
from crisisflow.data.datasets import build_posts
from crisisflow.data.multi_task import Target, encode_target_labels, list_heads
from crisisflow.data.private_posts import list_storable_terms
from crisisflow.errors import CrisisflowError
from crisisflow.files import hash_values
from crisisflow.heads import UNLABELED, Heads, count_outputs, split_by_head
from crisisflow.models.architectures import get_architecture
from crisisflow.models.base import Dataset, Weights
from crisisflow.models.calibration import compute_calibrated_loss
from crisisflow.models.windowing import split_posts
from crisisflow.text.windows import TokenLimit
from crisisflow.training.window_selection import select_training_windows
from crisisflow.types import MODALITIES, Array, UniquePosts

type History = list[dict[str, float]]  # the validation metrics of each epoch


@dataclass(frozen=True)
class FoldData:
    """The training and validation sets of one fold, limited to one architecture's input fields."""

    train: Dataset
    valid: Dataset
    heads: Heads

    @classmethod
    def from_tables(
        cls,
        training_posts: pd.DataFrame,
        validation_posts: pd.DataFrame,
        targets: Sequence[Target],
        input_fields: Collection[str],
        cache_directory: Path | None,
    ) -> Self:
        """Build both sets. Empty posts stay in `valid`, so it aligns with `validation_posts`."""
        training_set = _build_training_set(training_posts, targets, input_fields, cache_directory)
        validation_set = Dataset(
            build_posts(validation_posts, "masked_as_new", input_fields, cache_directory),
            encode_target_labels(validation_posts, targets, "label"),
        )
        return cls(training_set, validation_set, list_heads(targets))

    def compute_hash(self) -> str:
        arrays = (self.train.labels, self.train.sources, self.train.weights, self.valid.labels)
        values = [array.tolist() for array in arrays if array is not None]
        return hash_values(repr(self.train.posts), repr(self.valid.posts), values, self.heads)


def _build_training_set(
    table: pd.DataFrame,
    targets: Sequence[Target],
    input_fields: Collection[str],
    cache_directory: Path | None,
) -> Dataset:
    """Oversample by `repeats`. In a shared table it is a loss weight, as the targets' differ."""
    repeat_columns = [target.get_column("repeats") for target in targets]
    weights = None
    if len(targets) == 1:
        table = table.loc[table.index.repeat(table[repeat_columns[0]])]
    else:
        head_counts = [len(target.heads) for target in targets]
        weights = table[repeat_columns].fillna(1).to_numpy(float).repeat(head_counts, axis=1)
    posts = build_posts(table, "masked", input_fields, cache_directory)
    posts = [
        post._replace(storable_terms=terms)
        for post, terms in zip(posts, list_storable_terms(table), strict=True)
    ]
    labels = encode_target_labels(table, targets, "train_label")
    sources, _ = pd.factorize(table["source"])
    return Dataset(posts, labels, sources, weights).select_readable(input_fields)


@dataclass(frozen=True)
class FoldResult:
    weights: Weights
    valid_scores: Array  # shape (modalities, posts, classes); NaN if a post lacks the modality
    history: History


def find_best_epoch(history: History) -> int:
    """Return the 1-based epoch with the highest macro F1. The lower loss breaks a tie."""
    sort_keys = [(epoch["f1_macro"], -epoch["loss"]) for epoch in history]
    return sort_keys.index(max(sort_keys)) + 1


def train_fold(
    config: ArchitectureConfig,
    data: FoldData,
    seed: int,
    cache_directory: Path,
    on_epoch_end: Callable[[History], None] = lambda _: None,
) -> FoldResult:
    """Train on `data`, and return the weights and validation scores of the best epoch."""
    history: History = []
    best_result: FoldResult | None = None
    unique_posts = UniquePosts(
        [post.select_fields(fields) for fields in MODALITIES.values() for post in data.valid.posts]
    )
    architecture = get_architecture(config)(config, data.heads, cache_directory)
    token_limit = architecture.load_token_limit(config)
    validation_batch = split_posts(unique_posts.posts, token_limit)
    scorable_indices = [index for index, post in enumerate(data.valid.posts) if post.modality]
    true_labels = data.valid.labels[scorable_indices]

    def record_epoch(weights: Weights, window_scores: Array) -> None:
        nonlocal best_result
        unique_scores = validation_batch.pool_heads(window_scores, data.heads)
        scores = unique_posts.expand_scores(unique_scores)
        scores = scores.reshape(len(MODALITIES), -1, count_outputs(data.heads))
        history.append(average_head_metrics(scores[0, scorable_indices], true_labels, data.heads))
        if find_best_epoch(history) == len(history):
            copied_weights = {name: tensor.copy() for name, tensor in weights.items()}
            best_result = FoldResult(copied_weights, scores, history)
        on_epoch_end(history)

    training_set = data.train
    if isinstance(config, NeuralConfig):  # a linear model trains on whole posts
        training_set = _shorten_long_posts(training_set, token_limit)
    if config.resample:
        training_set = training_set.balance_classes(seed)
    architecture.fit(training_set, validation_batch.windows, seed, record_epoch)
    assert best_result is not None  # every architecture reports at least one epoch
    return best_result


def _shorten_long_posts(dataset: Dataset, token_limit: TokenLimit) -> Dataset:
    texts = [post.text for post in dataset.posts]
    windows = select_training_windows(texts, dataset.compute_strata(), token_limit)
    posts = [post._replace(text=text) for post, text in zip(dataset.posts, windows, strict=True)]
    return replace(dataset, posts=posts)


def average_head_metrics(scores: Array, true_labels: Array, heads: Heads) -> dict[str, float]:
    """Average the validation metrics over the heads that have labels."""
    if not np.isfinite(scores).all():
        raise CrisisflowError(
            "training diverged: the validation scores are not finite. "
            "Reduce `learning_rate`, and its range under `space`"
        )
    metrics_by_head = [
        _compute_head_metrics(head_scores[labels != UNLABELED], labels[labels != UNLABELED])
        for head_scores, labels in zip(split_by_head(scores, heads), true_labels.T, strict=True)
        if (labels != UNLABELED).any()
    ]
    return {str(name): float(mean) for name, mean in pd.DataFrame(metrics_by_head).mean().items()}


def _compute_head_metrics(scores: Array, true_labels: Array) -> dict[str, float]:
    predicted_labels = scores.argmax(axis=1)
    # A fold of whole events can lack a class, which must not count as an F1 of zero.
    present_labels = sorted(set(true_labels))
    f1_macro = f1_score(true_labels, predicted_labels, labels=present_labels, average="macro")
    return {
        "f1_macro": float(f1_macro),
        "accuracy": float(accuracy_score(true_labels, predicted_labels)),
        "loss": compute_calibrated_loss(scores, true_labels),
    }
