"""A checkpoint that keeps its name while its weights change."""

import pytest
import torch
from support import SMALL_ENCODER, run_command
from transformers import AutoConfig, AutoModel, AutoTokenizer
from workspaces import init_workspace

from crisisflow.files import read_json

RECIPE = """
models: {relevance: {target: relevance}}
members: [encoder]
mask: {mode: none}
split: {protocol: grouped, folds: 2}
search: {trials: 1}
architectures: {encoder: {checkpoint: ./encoder, frozen_share: 0.5, epochs: 1}}
"""


def train_with_random_encoder(root, seed):
    """Overwrite the checkpoint and train. Return the search's trials and one fold's weights."""
    torch.manual_seed(seed)
    config = AutoConfig.for_model(
        "bert", hidden_size=16, num_hidden_layers=2, num_attention_heads=2
    )
    AutoModel.from_config(config).save_pretrained(root / "encoder")
    AutoTokenizer.from_pretrained(SMALL_ENCODER).save_pretrained(root / "encoder")
    run_command(root, "dvc", "repro", "train@relevance")
    trials = read_json(root / "build/models/relevance/tune/trials.json")
    return trials, (root / "models/relevance/members/encoder/fold-0.safetensors").read_bytes()


@pytest.mark.slow
def test_replaced_weights_rerun_the_search_and_the_folds(tmp_path):
    root = init_workspace(tmp_path, RECIPE, "kaggle")
    old_trials, old_weights = train_with_random_encoder(root, seed=0)
    new_trials, new_weights = train_with_random_encoder(root, seed=1)
    assert new_trials != old_trials
    assert new_weights != old_weights
