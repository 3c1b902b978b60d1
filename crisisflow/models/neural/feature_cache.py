"""Cache the features that a saved member's folds compute, which are the input of its heads.

Models that share an encoder differ only in their heads, so a post passes it once for all of them.
"""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from crisisflow.cache import SqliteCache
from crisisflow.config.architectures import NeuralConfig
from crisisflow.files import hash_files, hash_values, list_files
from crisisflow.models.base import HEAD_TENSORS, Weights
from crisisflow.models.neural.device import describe_numerics
from crisisflow.types import Array, Post

# Maps posts to float32 features of shape (posts, folds, features).
type FeatureFunction = Callable[[Sequence[Post]], Array]


def cache_features(
    compute_features: FeatureFunction,
    config: NeuralConfig,
    shared_directory: Path,
    fold_weights: list[Weights],
    cache_directory: Path,
) -> FeatureFunction:
    """Return `compute_features`, backed by a file that is named after all weights but the heads."""
    hasher = hashlib.sha256()
    for weights in fold_weights:
        for name in sorted(weights.keys() - HEAD_TENSORS):
            hasher.update(weights[name].tobytes())
    shared_hash = hash_files(list_files(shared_directory), shared_directory)
    key = hash_values(
        hasher.hexdigest(), len(fold_weights), shared_hash, config.model_dump(), describe_numerics()
    )

    def get_features(posts: Sequence[Post]) -> Array:
        cache = SqliteCache(cache_directory / "features" / f"{key}.sqlite")
        post_keys = [hash_values(repr(post)) for post in posts]
        post_by_key = dict(zip(post_keys, posts, strict=True))
        if missing_keys := cache.find_missing(post_keys):
            features = compute_features([post_by_key[post_key] for post_key in missing_keys])
            cache.put(missing_keys, (row.tobytes() for row in features))
        rows = [np.frombuffer(cache[post_key], np.float32) for post_key in post_keys]
        return np.reshape(rows, (len(posts), len(fold_weights), -1))

    return get_features
