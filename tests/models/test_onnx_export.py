import numpy as np
import pytest
import torch
from support import SMALL_ENCODER, load_default_params
from transformers import AutoConfig, AutoModel, AutoTokenizer

from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.models import text_encoder
from crisisflow.models.member import load_member, save_member
from crisisflow.models.neural.base import ClassifierModule
from crisisflow.models.neural.onnx_export import ExportMismatchError, export_network
from crisisflow.models.onnx_runtime import OnnxNetwork
from crisisflow.models.voting import Voting
from crisisflow.paths import NETWORK_FILE
from crisisflow.training.distillation.fallback import copy_ensemble
from crisisflow.training.distillation.student import StudentNetwork
from crisisflow.types import Post

MAX_TOKENS = 96
TEXTS = [
    " ".join(("flood water near the old bridge " * 20).split()[:word_count])
    for word_count in (1, 63, 64, 120)
]


class LengthDependentNetwork(torch.nn.Module):
    """Tracing records only one side of this branch."""

    def forward(self, token_ids):
        output = token_ids.float().mean(1, keepdim=True)
        return output if token_ids.shape[1] > 50 else -output


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(SMALL_ENCODER)


def build_modernbert(tokenizer, attention="eager"):
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        "modernbert",
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=3,
        num_attention_heads=2,
        vocab_size=len(tokenizer),
        pad_token_id=0,
        initializer_range=0.5,
    )
    return AutoModel.from_config(config, attn_implementation=attention)


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_modernbert_student_matches_torch_beyond_attention_window(attention, tokenizer, tmp_path):
    network = StudentNetwork(build_modernbert(tokenizer, attention), 3)
    torch.nn.init.normal_(network.head.weight)
    export_network(network, tokenizer, MAX_TOKENS, tmp_path)
    token_ids = tokenizer(TEXTS, truncation=True, max_length=MAX_TOKENS)["input_ids"]
    assert [len(ids) for ids in token_ids] == [3, 65, 66, MAX_TOKENS]
    expected = torch.cat([network(torch.tensor([ids])) for ids in token_ids]).detach()
    np.testing.assert_allclose(OnnxNetwork(tmp_path).run_texts(TEXTS), expected, atol=1e-3)


def test_export_rejects_network_that_differs_at_some_length(tokenizer, tmp_path):
    with pytest.raises(ExportMismatchError, match="inputs of 3 tokens"):
        export_network(LengthDependentNetwork(), tokenizer, MAX_TOKENS, tmp_path)


@pytest.mark.parametrize("has_mismatch", [False, True])
def test_ensemble_copy_uses_torch_only_on_mismatch(has_mismatch, tokenizer, tmp_path, monkeypatch):
    build_modernbert(tokenizer).save_pretrained(tmp_path / "checkpoint")
    tokenizer.save_pretrained(tmp_path / "checkpoint")
    params = load_default_params()
    config = params.architectures["encoder"].apply_hyperparameters(
        {"checkpoint": str(tmp_path / "checkpoint"), "frozen_share": 0}
    )
    network = ClassifierModule(text_encoder.TextEncoderArchitecture.create_extractor(config), 2)
    torch.nn.init.normal_(network.head.weight)
    weights = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    save_member(tmp_path / "source/members/encoder", config, (("a", "b"),), [weights], tmp_path)
    EnsembleManifest(
        target="relevance",
        classes=["a", "b"],
        clean=params.clean,
        normalise=params.normalise,
        languages="all",
        members={"encoder": config},
        folds=1,
        voting=Voting(rule="mean", tallies={}),
    ).save(tmp_path / "source")
    if has_mismatch:
        monkeypatch.setattr(
            text_encoder, "_ExportableEnsemble", lambda *_: LengthDependentNetwork()
        )

    notices = copy_ensemble(tmp_path / "source", tmp_path / "copy")

    assert len(notices) == (1 if has_mismatch else 0)
    assert all("runs in torch" in notice for notice in notices)
    assert (tmp_path / "copy/members/encoder" / NETWORK_FILE).exists() != has_mismatch
    expected, actual = (
        load_member(tmp_path / name / "members/encoder", config, (("a", "b"),), 1)(
            [*map(Post, TEXTS)]
        )
        for name in ("source", "copy")
    )
    np.testing.assert_allclose(actual, expected, atol=0.05)  # torch may score in bfloat16
