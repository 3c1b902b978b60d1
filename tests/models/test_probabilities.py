import numpy as np
import pytest
import scipy.special

from crisisflow.models.probabilities import softmax


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1, 1000])
def test_softmax_equals_scipy(dtype, scale):
    logits = np.random.default_rng(0).normal(scale=scale, size=(2, 50, 7)).astype(dtype)
    expected = scipy.special.softmax(logits, axis=-1)
    np.testing.assert_array_equal(softmax(logits), expected, strict=True)
