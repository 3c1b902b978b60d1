"""Group sequences of equal length into batches that need no padding."""

import numpy as np

from crisisflow.types import Array


def batch_by_length(lengths: Array, tokens_per_batch: int = 2048) -> list[Array]:
    """Return batches of indices into `lengths`, each of about `tokens_per_batch` tokens.

    Without padding, a post's score does not depend on the other posts in its batch.
    """
    batches = []
    for length in np.unique(lengths):
        batch_size = max(1, tokens_per_batch // length)
        batches += split_indices(np.flatnonzero(lengths == length), batch_size)
    return batches


def split_indices(indices: Array, batch_size: int) -> list[Array]:
    """Split like `itertools.batched`, but into array views, which NumPy accepts as row indices."""
    return [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]
