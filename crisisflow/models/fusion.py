"""Feature-level fusion: one classifier over a text extractor and an image extractor."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from crisisflow.config.architectures import FusionConfig, NeuralConfig
from crisisflow.models.architectures import get_architecture
from crisisflow.models.base import Dataset
from crisisflow.models.neural.base import ClassifierModule, FeatureExtractor, NeuralArchitecture
from crisisflow.models.neural.trainer import BatchSource
from crisisflow.text.windows import TokenLimit
from crisisflow.types import Post

_FUSION_OPERATORS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "mean": lambda text, image: (text + image) / 2,
    "product": torch.mul,
    "concatenation": lambda text, image: torch.cat([text, image], dim=1),
}
# Each modality is dropped from this fraction of training posts, so that the other works alone.
_MODALITY_DROPOUT = 0.15


class FusionArchitecture(NeuralArchitecture[FusionConfig]):
    @classmethod
    def create_extractor(
        cls, config: FusionConfig, shared_directory: Path | None = None
    ) -> FeatureExtractor:
        extractors = {}
        for name, part_config in config.parts.items():
            part_directory = shared_directory / name if shared_directory else None
            architecture = _get_neural_architecture(part_config)
            extractors[name] = architecture.create_extractor(part_config, part_directory)
        return _FusionExtractor(extractors, config)

    @classmethod
    def load_token_limit(
        cls, config: FusionConfig, shared_directory: Path | None = None
    ) -> TokenLimit:
        text_directory = shared_directory / "text" if shared_directory else None
        return get_architecture(config.text).load_token_limit(config.text, text_directory)

    def train_network(
        self, network: ClassifierModule, dataset: Dataset, seed: int
    ) -> Iterator[int]:
        assert isinstance(network.body, _FusionBody)
        if self.config.parts_first:
            for name, part_config in self.config.parts.items():
                network.body.parts[name] = self._pretrain_part(part_config, dataset, seed)
        return super().train_network(network, dataset, seed)

    def _pretrain_part(self, config: NeuralConfig, dataset: Dataset, seed: int) -> nn.Module:
        """Train a single-modality classifier for all its epochs, and return its frozen body."""
        architecture_class = _get_neural_architecture(config)
        architecture = architecture_class(config, self.heads, self.cache_directory)
        network = architecture.create_network(seed)
        part_dataset = dataset.select_readable(config.input_fields)
        for _ in architecture.train_network(network, part_dataset, seed):
            pass
        return network.body.requires_grad_(False)


def _get_neural_architecture(config: NeuralConfig) -> type[NeuralArchitecture[Any]]:
    architecture = get_architecture(config)
    assert issubclass(architecture, NeuralArchitecture)
    return architecture


class _FusionExtractor(FeatureExtractor):
    def __init__(self, extractors: dict[str, FeatureExtractor], config: FusionConfig) -> None:
        self._extractors = extractors
        self._config = config
        self.output_size = config.width

    @property
    def backbone(self) -> Any:
        """The image backbone, which Grad-CAM reads."""
        return self._extractors["photo"].backbone  # type: ignore[attr-defined]

    def create_batch_source(
        self, posts: Sequence[Post], cache_directory: Path | None, training: bool = False
    ) -> BatchSource:
        sources = {
            name: extractor.create_batch_source(posts, cache_directory, training)
            for name, extractor in self._extractors.items()
        }
        has_modality = np.array([(bool(post.text), bool(post.photos)) for post in posts])
        sources["present"] = BatchSource.from_rows(has_modality)
        return BatchSource.from_parts(sources["text"].lengths + sources["photo"].lengths, sources)

    def create_body(self) -> nn.Module:
        return _FusionBody(self._extractors, self._config)

    def fit_vocabulary(self, body: nn.Module, posts: Sequence[Post]) -> None:
        assert isinstance(body, _FusionBody)
        if self._config.parts_first:  # pretraining has fitted each part's vocabulary
            return
        for name, extractor in self._extractors.items():
            extractor.fit_vocabulary(body.parts[name], posts)

    def get_shared_tensors(self) -> list[Tensor]:
        extractors = self._extractors.values()
        return [tensor for extractor in extractors for tensor in extractor.get_shared_tensors()]

    def save(self, directory: Path) -> None:
        for name, extractor in self._extractors.items():
            extractor.save(directory / name)


class _GatedSum(nn.Module):
    """A gated multimodal unit: each feature is a mix of the modalities, with a learned weight."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gate = nn.Linear(2 * size, size)

    def forward(self, text: Tensor, image: Tensor) -> Tensor:
        text_weight = torch.sigmoid(self.gate(torch.cat([text, image], dim=1)))
        return text_weight * text + (1 - text_weight) * image


class _FusionBody(nn.Module):
    """Projects both modalities to one size and fuses them.

    A learned vector replaces the features of a missing modality.
    """

    def __init__(self, extractors: dict[str, FeatureExtractor], config: FusionConfig) -> None:
        super().__init__()
        hidden_size = config.width
        is_gated = config.join == "gated"
        self.fuse = _GatedSum(hidden_size) if is_gated else _FUSION_OPERATORS[config.join]
        self._has_frozen_parts = config.parts_first
        self.parts = nn.ModuleDict(
            {name: extractor.create_body() for name, extractor in extractors.items()}
        )
        input_sizes = [extractor.output_size for extractor in extractors.values()]
        self.bottlenecks = nn.ModuleList(
            nn.Identity() if input_size == hidden_size else nn.Linear(input_size, hidden_size)
            for input_size in input_sizes
        )
        identity_element = 1.0 if config.join == "product" else 0.0
        self.absent = nn.Parameter(torch.full((2, hidden_size), identity_element))
        fused_size = self.fuse(*self.absent[:, None]).shape[1]
        self.hidden = nn.Sequential(nn.Dropout(), nn.Linear(fused_size, hidden_size), nn.GELU())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.parts.train(mode and not self._has_frozen_parts)
        return self

    def forward(self, batch: dict[str, Any]) -> Tensor:
        has_modality = batch["present"].bool()
        if self.training:
            has_modality = _drop_modalities(has_modality)
        modality_features = []
        for index, (name, part) in enumerate(self.parts.items()):
            projected = self.bottlenecks[index](part(batch[name]))
            modality_features.append(projected.where(has_modality[:, [index]], self.absent[index]))
        features: Tensor = self.hidden(self.fuse(*modality_features))
        return features


def _drop_modalities(has_modality: Tensor) -> Tensor:
    """Randomly clear at most one flag in each row of `has_modality` that has both set."""
    uniform = torch.rand(len(has_modality), device=has_modality.device)
    is_dropped = torch.stack([uniform < _MODALITY_DROPOUT, uniform > 1 - _MODALITY_DROPOUT], dim=1)
    return has_modality & ~(is_dropped & has_modality.all(dim=1, keepdim=True))
