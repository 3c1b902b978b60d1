import numpy as np
import pandas as pd
import pytest

from crisisflow.sampling import ReservoirSampler


@pytest.mark.parametrize("chunk_size", [7, 30, 100])
@pytest.mark.parametrize("capacity", [10, 200])
def test_reservoir_keeps_rows_with_smallest_keys_for_any_chunk_size(chunk_size, capacity):
    table = pd.DataFrame({"value": range(100)})
    sampler = ReservoirSampler(capacity)
    for start in range(0, len(table), chunk_size):
        sampler.add_chunk(table[start : start + chunk_size])
    expected = table.iloc[np.random.default_rng(0).random(100).argsort()[:capacity]]
    pd.testing.assert_frame_equal(sampler.get_sample(), expected, check_index_type=False)
    assert sampler.row_count == 100


def test_reservoir_without_chunks_is_empty():
    assert ReservoirSampler(10).get_sample().empty
