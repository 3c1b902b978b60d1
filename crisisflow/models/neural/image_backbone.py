"""A timm backbone, with the preprocessing that its checkpoint specifies."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cache, cached_property
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

import timm
import torch
from safetensors.torch import load_file, save_file
from timm.data import resolve_model_data_config
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torchvision import transforms

from crisisflow.config.architectures import ImageBackboneConfig
from crisisflow.errors import CrisisflowError
from crisisflow.files import read_json, write_json
from crisisflow.models.image_embedding import CenterCrop, embed_with_cache
from crisisflow.models.neural.activation_cache import hash_network
from crisisflow.models.neural.device import (
    enable_mixed_precision,
    get_device,
    prepare_for_inference,
)
from crisisflow.paths import NETWORK_FILE
from crisisflow.revisions import find_timm_repository, split_revision
from crisisflow.types import Array, PostImage

if TYPE_CHECKING:
    from crisisflow.models.image_onnx import OnnxBackbone

_CONFIG_FILE = "config.json"
_WEIGHTS_FILE = "model.safetensors"
_EMBEDDING_BATCH_SIZE = 16
_CACHE_VERSION = 1  # increase it when the same weights embed an image differently


class ImageBackbone:
    """Holds an immutable `network`. A fold that fine-tunes some layers trains copies of them.

    If `config.uses_onnx`, embeddings come from the graph in `graph_path`, or else from an export.
    """

    def __init__(
        self, network: Any, config: ImageBackboneConfig, graph_path: Path | None = None
    ) -> None:
        self.network = network
        self._config = config
        self._graph_path = graph_path
        self._input_shape = (3, config.size, config.size)
        data_config = resolve_model_data_config(network) | {"input_size": self._input_shape}
        self.crop = CenterCrop(
            size=config.size,
            resized_size=math.floor(config.size / data_config["crop_pct"]),
            interpolation=data_config["interpolation"],
        )
        self._normalize = transforms.Normalize(data_config["mean"], data_config["std"])
        self._augment = transforms.Compose(
            [
                transforms.RandomResizedCrop(config.size, scale=(0.6, 1)),
                transforms.RandomHorizontalFlip(),
                transforms.ColorJitter(brightness=0.2, contrast=0.2),
            ]
        )
        network.eval().requires_grad_(False)
        self.output_size: int = network(torch.zeros(1, *self._input_shape)).shape[1]
        if config.is_frozen and not config.uses_onnx:
            prepare_for_inference(network)
        network.to(get_device())
        options = data_config, network.pretrained_cfg["architecture"], config.runtime
        self._get_network_hash = cache(lambda: hash_network(network, *options, _CACHE_VERSION))

    @classmethod
    def from_checkpoint(cls, config: ImageBackboneConfig) -> ImageBackbone:
        name, revision = split_revision(config.checkpoint)
        overrides = {}
        if name.endswith(".openai"):
            # timm's OpenAI CLIP repositories have safetensors only under OpenCLIP's file name.
            overrides["hf_hub_filename"] = "open_clip_model.safetensors"
        if revision:
            overrides["hf_hub_id"] = f"{find_timm_repository(name)}@{revision}"
        try:
            network = _create_network(
                name, config.size, pretrained=config.pretrained, pretrained_cfg_overlay=overrides
            )
            return cls(network, config)
        except (OSError, ValueError, RuntimeError, AssertionError) as error:
            cause = str(error).splitlines()[0]
            raise CrisisflowError(
                f"cannot load the backbone '{config.checkpoint}': {cause}"
            ) from error

    @classmethod
    def from_directory(cls, directory: Path, config: ImageBackboneConfig) -> ImageBackbone:
        timm_config = read_json(directory / _CONFIG_FILE)
        network = _create_network(
            timm_config["architecture"], config.size, pretrained_cfg=timm_config
        )
        network.load_state_dict(load_file(directory / _WEIGHTS_FILE))
        return cls(network, config, directory / NETWORK_FILE)

    def save(self, directory: Path) -> None:
        """Write the weights, which Grad-CAM needs under any runtime, and the graph, if any."""
        config = {key: value for key, value in self.network.pretrained_cfg.items() if key != "file"}
        write_json(directory / _CONFIG_FILE, config)
        tensors = {name: tensor.contiguous() for name, tensor in self.network.state_dict().items()}
        save_file(tensors, directory / _WEIGHTS_FILE)
        if self._config.uses_onnx:
            (directory / NETWORK_FILE).write_bytes(self._exported_graph)

    def preprocess_images(self, images: Sequence[PostImage], augment: bool = False) -> Tensor:
        """Return the network's input, of shape (images, 3, size, size)."""
        if not images:
            return torch.zeros(0, *self._input_shape)
        squares = map(self.crop.load_image, images)
        if augment:
            squares = map(self._augment, squares)
        crops = map(self.crop.crop_square, squares)
        pixels: Tensor = self._normalize(torch.stack(list(map(transforms.ToTensor(), crops))))
        return pixels

    def compute_embeddings(
        self, images: Sequence[PostImage], cache_directory: Path | None
    ) -> Array:
        """Return the embeddings of `images`, of shape (images, `output_size`)."""
        embed = self._embed_in_onnx if self._config.uses_onnx else self._embed_in_torch
        embeddings = embed_with_cache(images, embed, cache_directory, self._get_network_hash)
        return embeddings.reshape(len(images), self.output_size)

    def _embed_in_torch(self, images: Sequence[PostImage]) -> Iterator[Array]:
        for batch in batched(images, _EMBEDDING_BATCH_SIZE, strict=False):
            pixels = self.preprocess_images(batch).to(get_device())
            with torch.no_grad(), enable_mixed_precision():
                embeddings = embed_images(self.network, pixels)
            yield from embeddings.cpu().numpy()

    def _embed_in_onnx(self, images: Sequence[PostImage]) -> Iterator[Array]:
        return self._onnx_backbone.embed_images(images)

    @cached_property
    def _onnx_backbone(self) -> OnnxBackbone:
        from crisisflow.models.image_onnx import OnnxBackbone

        return OnnxBackbone(self._graph_path or self._exported_graph)

    @cached_property
    def _exported_graph(self) -> bytes:
        from crisisflow.models.neural.image_export import export_backbone

        module = _ExportableBackbone(deepcopy(self.network).cpu(), self._normalize).eval()
        return export_backbone(module, self._config, self.crop, self._get_network_hash())


class _ExportableBackbone(nn.Module):
    """Maps the uint8 pixels of one crop, of shape (size, size, 3), to their embedding."""

    def __init__(self, network: Any, normalize: transforms.Normalize) -> None:
        super().__init__()
        self.network = network
        self._mean = torch.tensor(normalize.mean)
        self._deviation = torch.tensor(normalize.std)
        reads_class_token = type(network) is VisionTransformer and network.global_pool == "token"
        if reads_class_token and type(network.blocks[-1]) is Block:
            network.blocks[-1] = _ClassTokenBlock(network.blocks[-1])

    def forward(self, pixels: Tensor) -> Tensor:
        normalized = (pixels.float() / 255 - self._mean) / self._deviation
        return embed_images(self.network, normalized.permute(2, 0, 1)[None])[0]


class _ClassTokenBlock(nn.Module):
    """A transformer's last block, whose MLP skips the patch tokens because nothing reads them."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        class_token = (tokens + block.ls1(block.attn(block.norm1(tokens))))[:, :1]
        output: Tensor = class_token + block.ls2(block.mlp(block.norm2(class_token)))
        return output


def embed_images(network: nn.Module, pixels: Tensor) -> Tensor:
    """Return layer-normalized features, so that their scale is the same for every backbone."""
    features = network(pixels.contiguous(memory_format=torch.channels_last)).float()
    return nn.functional.layer_norm(features, features.shape[1:])


def _create_network(name: str, image_size: int, **options: Any) -> Any:
    """Create the timm model `name` without its classifier."""
    config = options.get("pretrained_cfg") or timm.get_pretrained_cfg(name) or {}
    if not isinstance(config, dict):
        config = config.to_dict()
    fixed_size = image_size if config.get("fixed_input_size") else None
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # for a network that trains from scratch
        network = timm.create_model(name, num_classes=0, img_size=fixed_size, **options)
    if hasattr(network, "pre_logits"):  # VGG's dense layers: 90% of its weights, fitted to ImageNet
        network.pre_logits = nn.Identity()
    return network.to(memory_format=torch.channels_last)
