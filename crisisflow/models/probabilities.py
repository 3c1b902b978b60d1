"""Softmax in NumPy alone, because importing SciPy adds 0.1 seconds to start-up."""

import numpy as np

from crisisflow.heads import Heads, split_by_head
from crisisflow.types import Array


def softmax(logits: Array) -> Array:
    """Convert `logits` to probabilities along the last axis, in the same dtype."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def softmax_by_head(logits: Array, heads: Heads) -> Array:
    """Apply `softmax` to the logits of each of `heads` separately."""
    return np.concatenate([softmax(part) for part in split_by_head(logits, heads)], axis=-1)
