"""An exported image and text model scores in a process that cannot import torch."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from support import SAMPLE_IMAGES, SMALL_BACKBONE, load_default_params, run_command
from transformers import AutoModel, BertConfig, BertTokenizer
from workspaces import run_cli

import crisisflow
from crisisflow.files import hash_files, list_files, write_json
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.models.architectures import get_architecture
from crisisflow.models.member import save_member
from crisisflow.models.neural.base import ClassifierModule
from crisisflow.models.voting import Voting
from crisisflow.registry.packaging import _read_interface

CLASSES = ["informative", "not_informative"]
POSTS = pd.DataFrame(
    {
        "text": ["flood water", "flood water", None],
        "image": [str(SAMPLE_IMAGES[0]), None, str(SAMPLE_IMAGES[1])],
    }
)
SCORING_SCRIPT = """
import base64, json, pathlib, sys

class TorchBlocker:
    def find_spec(self, name, *_):
        if name in ("torch", "torchvision", "timm", "transformers"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, TorchBlocker())
from fastapi.testclient import TestClient
from crisisflow.cli import app
from crisisflow.serving.app import create_app
from crisisflow.serving.reloader import ModelReloader

app("predict posts.csv --model ./export --output scored.csv".split(), standalone_mode=False)
image = base64.b64encode(pathlib.Path(sys.argv[1]).read_bytes()).decode()
client = TestClient(create_app(ModelReloader("./export"), None))
print(client.post("/predict", json={"posts": [{"image": image}]}).text)
"""


def save_encoder_checkpoint(directory):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "flood", "water"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    BertTokenizer(vocab=vocabulary).save_pretrained(directory)
    config = BertConfig(
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
    AutoModel.from_config(config).save_pretrained(directory)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A directory with an untrained model in `source`, and its `export`."""
    root = tmp_path_factory.mktemp("informative")
    torch.manual_seed(0)
    save_encoder_checkpoint(root / "checkpoint")
    params = load_default_params()
    overrides = {
        "encoder": {"checkpoint": str(root / "checkpoint"), "frozen_share": 0.5},
        "photo": {"checkpoint": SMALL_BACKBONE, "runtime": "onnx"},
    }
    members = {
        name: params.architectures[name].apply_hyperparameters(values)
        for name, values in overrides.items()
    }
    for name, config in members.items():
        network = ClassifierModule(get_architecture(config).create_extractor(config), 2)
        torch.nn.init.normal_(network.head.weight, std=0.1)
        weights = {key: tensor.cpu().numpy() for key, tensor in network.state_dict().items()}
        save_member(root / "source/members" / name, config, (tuple(CLASSES),), [weights], root)
    write_json(root / "source/masker/lexicon.json", {})
    EnsembleManifest(
        target="informative",
        classes=CLASSES,
        clean=params.clean,
        normalise=params.normalise,
        languages="all",
        members=members,
        folds=1,
        voting=Voting(rule="mean", tallies={}),
    ).save(root / "source")
    run_cli(root, "export", "export", "--model", "./source")
    return root


def test_export_predicts_and_serves_without_torch(root):
    POSTS.to_csv(root / "posts.csv", index=False)
    result = run_command(root, sys.executable, "-c", SCORING_SCRIPT, SAMPLE_IMAGES[1])
    expected = crisisflow.load(root / "source").predict(POSTS)["informative_score"]
    assert expected.nunique() == len(POSTS)
    actual = pd.read_csv(root / "scored.csv")["informative_score"]
    np.testing.assert_allclose(actual, expected, atol=0.01, equal_nan=False)
    (prediction,) = json.loads(result.stdout)["predictions"]
    assert prediction["informative_score"] == actual[2]


def test_export_of_an_export_is_identical(root):
    run_cli(root, "export", "copy", "--model", "./export")
    first, second = (
        hash_files(list_files(root / name), root / name) for name in ("export", "copy")
    )
    assert first == second


def test_requirements_list_torch_only_for_a_member_that_needs_it(root):
    libraries = {"onnxruntime", "timm", "torch"}
    assert libraries & {*_read_interface(root / "source").requirements} == {"onnxruntime", "torch"}
    assert libraries & {*_read_interface(root / "export").requirements} == {"onnxruntime"}
