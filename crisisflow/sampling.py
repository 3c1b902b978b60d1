"""Reservoir sampling of a table that arrives in chunks."""

import numpy as np
import pandas as pd

_KEY_COLUMN = "_reservoir_key"


class ReservoirSampler:
    """Keep a uniform random sample of at most `capacity` rows, in bounded memory.

    Each row gets a random key, and the rows with the smallest keys are kept. The sample depends
    on `seed` and the order of the rows, not on the chunk size. `row_count` counts the rows added.
    """

    def __init__(self, capacity: int, seed: int = 0) -> None:
        self.row_count = 0
        self._capacity = capacity
        self._rng = np.random.default_rng(seed)
        self._reservoir = pd.DataFrame()

    def add_chunk(self, chunk: pd.DataFrame) -> None:
        keyed_chunk = chunk.assign(**{_KEY_COLUMN: self._rng.random(len(chunk))})
        candidates = pd.concat([self._reservoir, keyed_chunk])
        self._reservoir = candidates.nsmallest(self._capacity, _KEY_COLUMN)
        self.row_count += len(chunk)

    def get_sample(self) -> pd.DataFrame:
        """Return the sampled rows in random order, with the index labels of their chunks."""
        return self._reservoir.drop(columns=_KEY_COLUMN, errors="ignore")
