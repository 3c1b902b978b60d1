from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from crisisflow import cache
from crisisflow.cache import BatchMemoizer


class RecordingFunction:
    def __init__(self):
        self.keys = ""

    def convert_to_uppercase(self, keys):
        self.keys += "".join(keys)
        return map(str.upper, keys)


@pytest.fixture
def memoizer(monkeypatch):
    """Holds three keys of one character, and never caches `x`."""
    monkeypatch.setattr(cache, "_MEMOIZER_CAPACITY", 3 * (cache._ENTRY_OVERHEAD + 1))
    return BatchMemoizer(lambda key: None if key == "x" else len(key))


@pytest.mark.parametrize(
    ("batches", "expected_computed_keys"),
    [
        (["aba", "bc"], "abc"),
        (["abc", "a", "d", "a", "b"], "abcdb"),
        (["a", "abcdefa", "a"], "abcdefa"),
        (["xax", "xa"], "xax"),
    ],
    ids=["duplicates", "least recently used", "batch over capacity", "uncacheable key"],
)
def test_memoizer_computes_only_cache_misses(memoizer, batches, expected_computed_keys):
    function = RecordingFunction()
    for batch in batches:
        assert memoizer.get_or_compute(batch, function.convert_to_uppercase) == list(batch.upper())
    assert function.keys == expected_computed_keys


def test_memoizer_returns_correct_values_in_concurrent_threads(memoizer):
    batches = np.random.default_rng(0).choice(list("abcdef"), (2000, 4)).tolist()

    def convert_batch(batch):
        return memoizer.get_or_compute(batch, lambda keys: map(str.upper, keys))

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(convert_batch, batches)) == np.strings.upper(batches).tolist()
