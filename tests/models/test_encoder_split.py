import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModel

from crisisflow.models.length_buckets import batch_by_length
from crisisflow.models.neural.batching import create_training_batches
from crisisflow.models.neural.encoder_split import run_encoder, split_encoder
from crisisflow.models.neural.pooling import compute_masked_mean

SIZES = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "vocab_size": 50}
LENGTHS = st.lists(st.integers(1, 3000), min_size=1, max_size=80).map(np.array)


@pytest.mark.parametrize(
    "model_type",
    ["bert", "roberta", "xlm-roberta", "distilbert", "mpnet", "deberta", "deberta-v2", "albert"],
)
def test_split_encoder_matches_unsplit_encoder(model_type):
    torch.manual_seed(0)
    encoder = AutoModel.from_config(AutoConfig.for_model(model_type, **SIZES)).eval()
    frozen_layers, trainable_layers = split_encoder(encoder, 0.5)

    token_ids = torch.randint(5, 50, (2, 9))
    mask = torch.tensor([[1] * 9, [1] * 3 + [0] * 6])
    pooled = compute_masked_mean(
        run_encoder(trainable_layers, frozen_layers(token_ids, mask), mask), mask
    )
    expected = encoder(input_ids=token_ids[1:, :3])[0].mean(dim=1)
    torch.testing.assert_close(pooled[1:], expected, atol=1e-4, rtol=0)


@given(LENGTHS, st.integers(1, 9))
def test_training_batches_cover_each_index_once(lengths, batch_size):
    batches = create_training_batches(lengths, batch_size, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert len(batches) == -(-len(lengths) // batch_size)


@given(LENGTHS)
def test_length_buckets_have_equal_lengths(lengths):
    batches = batch_by_length(lengths)
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert all(len(set(lengths[batch])) == 1 for batch in batches)
