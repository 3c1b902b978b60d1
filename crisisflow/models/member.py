"""Save and load an ensemble member: one safetensors file per fold, and the shared files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from crisisflow.config.architectures import ArchitectureConfig, ImageConfig
from crisisflow.heads import Heads, count_outputs
from crisisflow.models.architectures import get_architecture
from crisisflow.models.base import HEAD_TENSORS, Scorer, Weights
from crisisflow.models.windowing import slice_by_characters, split_posts
from crisisflow.paths import NETWORK_FILE
from crisisflow.text.windows import DEFAULT_TOKEN_LIMIT, TokenLimit
from crisisflow.types import Array, Post, UniquePosts

SHARED_DIRECTORY = "shared"


def save_member(
    member_directory: Path,
    config: ArchitectureConfig,
    heads: Heads,
    fold_weights: list[Weights],
    cache_directory: Path,
) -> None:
    member_directory.mkdir(parents=True, exist_ok=True)
    architecture = get_architecture(config)(config, heads, cache_directory)
    architecture.save_shared(member_directory / SHARED_DIRECTORY)
    for index, weights in enumerate(fold_weights):
        save_file(weights, _get_fold_path(member_directory, index))


def select_outputs(weights: Weights, outputs: slice) -> Weights:
    """Return the weights of a multi-task network, with only the classes in `outputs`."""
    return weights | {name: weights[name][outputs] for name in HEAD_TENSORS}


def load_member(
    member_directory: Path,
    config: ArchitectureConfig,
    heads: Heads,
    fold_count: int,
    cache_directory: Path | None = None,
) -> Scorer:
    """Return a scorer that gives NaN for a post with none of `config.input_fields`.

    It scores a long post in windows. A network caches its features in `cache_directory`.
    """
    scorer, token_limit = _load_scorer(member_directory, config, heads, fold_count, cache_directory)
    empty_scores = np.zeros((fold_count, 0, count_outputs(heads)), np.float32)
    input_fields = config.input_fields

    def score_windows(posts: Sequence[Post]) -> Array:
        batch = split_posts(posts, token_limit)
        return batch.pool_heads(scorer(batch.windows), heads)

    def score_posts(posts: Sequence[Post]) -> Array:
        unique = UniquePosts([post.select_fields(input_fields) for post in posts])
        slices = slice_by_characters([post.text for post in unique.posts])
        scores = [score_windows(unique.posts[post_slice]) for post_slice in slices]
        return unique.expand_scores(np.concatenate(scores or [empty_scores], axis=1))

    return score_posts


def load_folds(member_directory: Path, fold_count: int) -> list[Weights]:
    return [load_file(_get_fold_path(member_directory, index)) for index in range(fold_count)]


def _load_scorer(
    member_directory: Path,
    config: ArchitectureConfig,
    heads: Heads,
    fold_count: int,
    cache_directory: Path | None,
) -> tuple[Scorer, TokenLimit]:
    """Load the member in ONNX Runtime if it has a graph, as its architecture imports torch."""
    if (member_directory / NETWORK_FILE).exists():
        return _load_onnx_text_scorer(member_directory)
    fold_weights = load_folds(member_directory, fold_count)
    shared_directory = member_directory / SHARED_DIRECTORY
    if isinstance(config, ImageConfig) and config.backbone.uses_onnx:
        from crisisflow.models.image_onnx import load_linear_probe

        scorer = load_linear_probe(config, heads, shared_directory, fold_weights, cache_directory)
        return scorer, DEFAULT_TOKEN_LIMIT
    architecture = get_architecture(config)
    scorer = architecture.load(config, heads, shared_directory, fold_weights, cache_directory)
    return scorer, architecture.load_token_limit(config, shared_directory)


def _load_onnx_text_scorer(member_directory: Path) -> tuple[Scorer, TokenLimit]:
    from crisisflow.models.onnx_runtime import OnnxNetwork

    network = OnnxNetwork(member_directory)

    def score_posts(posts: Sequence[Post]) -> Array:
        return network.run_texts([post.text for post in posts]).swapaxes(0, 1)

    return score_posts, network.create_token_limit()


def _get_fold_path(member_directory: Path, fold_index: int) -> Path:
    return member_directory / f"fold-{fold_index}.safetensors"
