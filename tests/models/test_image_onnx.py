"""A frozen image backbone in ONNX Runtime, against the same network in torch."""

import json
import sys

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from support import SAMPLE_IMAGES, load_default_params, run_command
from timm.data import create_transform, resolve_model_data_config

from crisisflow import CrisisflowError
from crisisflow.files import write_json
from crisisflow.io.images import ImageStore
from crisisflow.models.base import Dataset
from crisisflow.models.image_onnx import OnnxBackbone
from crisisflow.models.member import load_member, save_member
from crisisflow.models.neural import image_export
from crisisflow.models.neural.image_backbone import ImageBackbone, embed_images
from crisisflow.training.fold import FoldData, train_fold
from crisisflow.types import Post

HEADS = (("a", "b"),)
IMAGE_PATHS = SAMPLE_IMAGES[::8]
IMAGES = [image for _, image in ImageStore(None).read_images(IMAGE_PATHS, 256)]
POSTS = [Post(photos=(image,)) for image in IMAGES]
SCORING_SCRIPT = """
import json, sys
from pathlib import Path
sys.modules.update(torch=None, timm=None, torchvision=None)  # importing them now raises
from crisisflow.config.architectures import ImageConfig
from crisisflow.io.images import ImageStore
from crisisflow.models.member import load_member
from crisisflow.types import Post
score_posts = load_member(Path(), ImageConfig.model_validate_json(sys.argv[1]), (("a", "b"),), 1)
images = ImageStore(None).read_images(map(Path, sys.argv[2:]), 256)
print(json.dumps(score_posts([Post(photos=(image,)) for _, image in images])[0].tolist()))
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """The default image config, with a small random transformer as its checkpoint."""
    directory = tmp_path_factory.mktemp("checkpoint")
    torch.manual_seed(0)
    network = timm.create_model("test_vit", num_classes=0)
    save_file(network.state_dict(), directory / "model.safetensors")
    timm_config = network.pretrained_cfg | {"num_classes": 0}
    write_json(
        directory / "config.json", {"architecture": "test_vit", "pretrained_cfg": timm_config}
    )
    values = {"checkpoint": f"local-dir:{directory}", "size": 160, "c": 1}
    return load_default_params().architectures["photo"].apply_hyperparameters(values)


@pytest.fixture(scope="module")
def member(config, tmp_path_factory):
    """Return the directory, which is also the cache, and the validation scores of one fold."""
    directory = tmp_path_factory.mktemp("member")
    dataset = Dataset(POSTS, np.arange(len(POSTS))[:, None] % 2)
    fold = train_fold(config, FoldData(dataset, dataset, HEADS), 0, directory)
    save_member(directory, config, HEADS, [fold.weights], directory)
    return directory, fold.valid_scores[0]


def load_backbone(config, runtime):
    return ImageBackbone.from_checkpoint(
        config.apply_hyperparameters({"runtime": runtime}).backbone
    )


def measure_error(backbone):
    """Return the largest root mean square difference from torch. Features have variance 1."""
    expected = embed_images(backbone.network, backbone.preprocess_images(IMAGES)).numpy()
    errors = backbone.compute_embeddings(IMAGES, None) - expected
    return np.sqrt((errors**2).mean(axis=1)).max()


def test_preprocessing_equals_timm_transform(config):
    backbone = load_backbone(config, "onnx")
    transform = create_transform(**resolve_model_data_config(backbone.network))
    expected = [transform(Image.fromarray(image.load_pixels(256))) for image in IMAGES]
    assert torch.equal(backbone.preprocess_images(IMAGES), torch.stack(expected))


def test_float32_graph_matches_torch_and_int8_graph_is_close(config):
    assert measure_error(load_backbone(config, "onnx")) < 0.001
    assert 0.001 < measure_error(load_backbone(config, "onnx_int8")) < 0.1


def test_backbone_that_int8_degrades_stays_in_float32(config, monkeypatch):
    monkeypatch.setattr(image_export, "_MAX_QUANTIZED_WEIGHT", 0.6)
    assert measure_error(load_backbone(config, "onnx_int8")) < 0.001


def test_failed_export_names_the_remedy(config):
    backbone = load_backbone(config, "onnx")
    # ONNX has no operator for lgamma.
    backbone.network.norm.register_forward_hook(lambda _, __, output: output.exp().lgamma())
    with pytest.raises(CrisisflowError, match="Set `runtime: torch`"):
        backbone.compute_embeddings(IMAGES, None)


def test_saved_member_reproduces_training_scores_without_torch(config, member):
    directory, expected = member
    arguments = SCORING_SCRIPT, config.model_dump_json(), *IMAGE_PATHS
    result = run_command(directory, sys.executable, "-c", *arguments)
    assert expected[:, 0].std() > 0.01
    np.testing.assert_allclose(json.loads(result.stdout), expected, atol=1e-5)


def test_saved_member_reuses_embeddings_from_training(config, member, monkeypatch):
    directory, expected = member
    monkeypatch.delattr(OnnxBackbone, "embed_pixels")
    (scores,) = load_member(directory, config, HEADS, 1, directory)(POSTS)
    np.testing.assert_allclose(scores, expected, atol=1e-5)
