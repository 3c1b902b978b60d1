"""Grad-CAM: the regions of an image that support a label."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from crisisflow.config.architectures import ArchitectureConfig
from crisisflow.heads import count_outputs, create_heads, split_by_head, split_label_set
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.manifest import MEMBERS_DIRECTORY
from crisisflow.models.architectures import get_architecture
from crisisflow.models.member import SHARED_DIRECTORY, load_folds
from crisisflow.models.neural.base import FoldEnsemble
from crisisflow.models.neural.device import enable_mixed_precision, get_device
from crisisflow.models.neural.image_backbone import ImageBackbone, embed_images
from crisisflow.models.neural.trainer import predict_probabilities
from crisisflow.models.windowing import split_posts
from crisisflow.types import Array, Post

_OUTPUT_SIZE = (448, 448)
_MIN_BRIGHTNESS = 0.25
_GAMMA = 0.7
_SATURATION_QUANTILE = 0.9  # not the maximum, because a few patches can be outliers


class GradCam:
    """Computes heatmaps for a saved member, summed over its folds.

    Each channel is weighted by its mean gradient, which under average pooling equals CAM. For a
    multi-label value, the log odds of its labels are summed.
    """

    def __init__(
        self,
        member_directory: Path,
        config: ArchitectureConfig,
        classes: list[str],
        fold_count: int,
        is_multi_label: bool = False,
    ) -> None:
        self._heads = create_heads(classes, is_multi_label)
        architecture: Any = get_architecture(config)
        self._extractor = architecture.create_extractor(config, member_directory / SHARED_DIRECTORY)
        self._token_limit = architecture.load_token_limit(
            config, member_directory / SHARED_DIRECTORY
        )
        self._input_fields = config.input_fields
        fold_weights = load_folds(member_directory, fold_count)
        ensemble = FoldEnsemble(self._extractor, count_outputs(self._heads), fold_weights)
        self._ensemble = ensemble.to(get_device()).eval().requires_grad_(False)
        self.backbone: ImageBackbone = self._extractor.backbone

    @classmethod
    def from_ensemble(cls, model_directory: Path, manifest: EnsembleManifest) -> Self:
        """Load the first member that reads images."""
        members = manifest.members
        name = next(name for name, config in members.items() if "photos" in config.input_fields)
        member_directory = model_directory / MEMBERS_DIRECTORY / name
        return cls(
            member_directory,
            members[name],
            manifest.classes,
            manifest.folds,
            manifest.is_multi_label,
        )

    def render_heatmap(self, post: Post, label: str) -> Image.Image:
        """Return the cropped image of `post`, darkened where it does not support `label`."""
        bicubic = Image.Resampling.BICUBIC
        image = self.backbone.crop.crop_image(post.photos[0]).resize(_OUTPUT_SIZE, bicubic)
        heatmap = Image.fromarray(self.compute_heatmap(post, label)).resize(image.size, bicubic)
        intensity = np.asarray(heatmap).clip(0, 1)[..., None] ** _GAMMA
        brightness = _MIN_BRIGHTNESS + (1 - _MIN_BRIGHTNESS) * intensity
        return Image.fromarray((np.asarray(image) * brightness).astype(np.uint8))

    def compute_heatmap(self, post: Post, label: str) -> Array:
        """Return a low-resolution square of values in [0, 1], for a `post` with one image."""
        logits, activations = self._run_forward_pass(self._select_window(post, label))
        log_odds = [
            logits[..., label_output].sum() - logits[..., other_outputs].logsumexp(-1).sum()
            for label_output, other_outputs in self._find_outputs(label).items()
        ]
        gradients = torch.autograd.grad(log_odds, activations)
        fold_heatmaps = [
            self._reshape_to_grid(activation) @ self._reshape_to_grid(gradient).mean((0, 1))
            for activation, gradient in zip(activations, gradients, strict=True)
        ]
        heatmap = torch.stack(fold_heatmaps).sum(0).clamp(min=0).cpu()
        if activations[0].dim() == 3:  # a transformer's patch activations are noisy
            heatmap = torch.nn.functional.avg_pool2d(
                heatmap[None], kernel_size=3, stride=1, padding=1, count_include_pad=False
            )[0]
        scale = heatmap.quantile(_SATURATION_QUANTILE).clamp(min=1e-12)
        return np.asarray((heatmap / scale).clamp(max=1))

    def _find_outputs(self, label: str) -> dict[int, list[int]]:
        """Map the output index of each class in `label` to the other output indices of its head."""
        output_indices = split_by_head(np.arange(count_outputs(self._heads)), self._heads)
        return {
            int(indices[position]): np.delete(indices, position).tolist()
            for head, indices in zip(self._heads, output_indices, strict=True)
            for position, name in enumerate(head)
            if name in split_label_set(label)
        }

    def _select_window(self, post: Post, label: str) -> Post:
        """Return the window of a long `post` that gives `label` the highest probability."""
        windows = split_posts([post.select_fields(self._input_fields)], self._token_limit).windows
        if len(windows) == 1:
            return post
        source = self._extractor.create_batch_source(windows, None)
        probabilities = predict_probabilities(self._ensemble, source, self._heads).mean(axis=1)
        label_probabilities = probabilities[:, list(self._find_outputs(label))].prod(axis=1)
        return windows[int(label_probabilities.argmax())]

    def _run_forward_pass(self, post: Post) -> tuple[Tensor, list[Tensor]]:
        """Return the logits of every fold, and the spatial activations that they depend on."""
        batch = self._extractor.create_batch_source([post], None).get_batch(np.array([0]))
        is_multimodal = isinstance(batch, dict)
        inputs, mask = batch["photo"] if is_multimodal else batch
        with self._capture_activations() as activations, enable_mixed_precision():
            if inputs.dim() == 3:  # a frozen backbone's embedding: recompute it with gradients
                pixels = self.backbone.preprocess_images(post.photos).to(get_device())
                inputs = embed_images(self.backbone.network, pixels)[None]
            image_batch = (inputs, mask)
            logits = self._ensemble(
                batch | {"photo": image_batch} if is_multimodal else image_batch
            )
        return logits, activations

    def _reshape_to_grid(self, activation: Tensor) -> Tensor:
        """Return the first item of the batch `activation`, shaped (height, width, channels)."""
        network = self.backbone.network
        features = activation.detach().float()[0]
        if features.dim() == 2:  # a transformer's tokens
            patches = features[getattr(network, "num_prefix_tokens", 0) :]
            return torch.unflatten(patches, 0, (round(len(patches) ** 0.5), -1))
        if getattr(network, "output_fmt", "") == "NHWC":
            return features
        return features.permute(1, 2, 0)

    @contextmanager
    def _capture_activations(self) -> Iterator[list[Tensor]]:
        """Yield a list that collects the outputs of the last spatial layer of each backbone."""
        network = self.backbone.network
        layer_name = network.feature_info[-1]["module"]
        # The class token last attends to the patches after this norm, which discards their scale.
        if getattr(network, "num_prefix_tokens", 0):
            layer_name += ".norm1"
        activations: list[Tensor] = []

        def record_activation(_module: object, _inputs: object, output: Tensor) -> Tensor:
            activations.append(output.detach().requires_grad_())
            return activations[-1].clone()

        fold_networks = [
            module for module in self._ensemble.modules() if type(module) is type(network)
        ]
        with ExitStack() as hooks:
            for module in (network, *fold_networks):
                layer = module.get_submodule(layer_name)
                hooks.enter_context(layer.register_forward_hook(record_activation))
            yield activations
