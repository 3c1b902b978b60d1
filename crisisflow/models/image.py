"""Image classifiers on a timm backbone: a linear probe, fine-tuning, or training from scratch."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from timm.models import group_parameters
from torch import Tensor, nn

from crisisflow.config.architectures import ImageConfig
from crisisflow.heads import Heads
from crisisflow.models.base import Dataset
from crisisflow.models.image_aggregation import aggregate_scores, split_by_image, split_by_post
from crisisflow.models.linear import fit_linear
from crisisflow.models.neural.base import (
    ClassifierModule,
    FeatureExtractor,
    NeuralArchitecture,
    PredictFunction,
)
from crisisflow.models.neural.image_backbone import ImageBackbone, embed_images
from crisisflow.models.neural.pooling import compute_masked_mean
from crisisflow.models.neural.trainer import BatchSource
from crisisflow.types import Array, Post

_TOKENS_PER_IMAGE = 128  # the length of an image when batches are sized by token count
_load_cached_backbone = lru_cache(maxsize=1)(ImageBackbone.from_checkpoint)


class ImageArchitecture(NeuralArchitecture[ImageConfig]):
    """Trains on and scores single images, then aggregates the scores of each post's images."""

    @classmethod
    def create_extractor(
        cls, config: ImageConfig, shared_directory: Path | None = None
    ) -> FeatureExtractor:
        if shared_directory:
            backbone = ImageBackbone.from_directory(shared_directory, config.backbone)
        else:
            backbone = _load_cached_backbone(config.backbone)
        if config.is_frozen:
            return _FrozenImageExtractor(backbone)
        return _TrainableImageExtractor(backbone, config)

    def train_network(
        self, network: ClassifierModule, dataset: Dataset, seed: int
    ) -> Iterator[int]:
        image_counts = [len(post.photos) for post in dataset.posts]
        image_dataset = replace(
            dataset.select_rows(np.arange(len(dataset.posts)).repeat(image_counts)),
            posts=split_by_image(dataset.posts),
        )
        if self.config.pretrained:
            self._fit_linear_probe(network.eval(), image_dataset)
            yield 0
        if not self.config.is_frozen:
            yield from super().train_network(network, image_dataset, seed)

    def _fit_linear_probe(self, network: ClassifierModule, dataset: Dataset) -> None:
        """Fit `network.head` by logistic regression, which is convex and so needs no epochs."""
        backbone = _load_cached_backbone(self.config.backbone)
        images = [post.photos[0] for post in dataset.posts]
        features = backbone.compute_embeddings(images, self.cache_directory)
        weights = fit_linear(features, dataset, self.heads, self.config)
        network.head.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})

    @classmethod
    def _score_posts(
        cls, config: ImageConfig, heads: Heads, predict: PredictFunction, posts: Sequence[Post]
    ) -> Array:
        return aggregate_scores(predict(split_by_image(posts)), posts, config, heads)


def _compute_token_lengths(posts: Sequence[Post]) -> Array:
    return np.array([max(1, len(post.photos)) * _TOKENS_PER_IMAGE for post in posts])


class _FrozenImageExtractor(FeatureExtractor):
    """Feeds precomputed embeddings to the body."""

    def __init__(self, backbone: ImageBackbone) -> None:
        self.backbone = backbone
        self.output_size = backbone.output_size

    def create_batch_source(
        self, posts: Sequence[Post], cache_directory: Path | None, training: bool = False
    ) -> BatchSource:
        images = [image for post in posts for image in post.photos]
        embeddings = self.backbone.compute_embeddings(images, cache_directory)
        embeddings_by_post = split_by_post(embeddings, posts)
        return BatchSource.from_sequences(
            _compute_token_lengths(posts), lambda index: torch.from_numpy(embeddings_by_post[index])
        )

    def create_body(self) -> nn.Module:
        return _ImageBody(None, self.output_size)

    def save(self, directory: Path) -> None:
        self.backbone.save(directory)


class _TrainableImageExtractor(_FrozenImageExtractor):
    """Feeds pixels to a body that has its own copy of the trainable blocks."""

    def __init__(self, backbone: ImageBackbone, config: ImageConfig) -> None:
        super().__init__(backbone)
        self._is_pretrained = config.pretrained
        frozen_fraction = config.frozen_share if config.pretrained else 0
        self._frozen_parameters = _list_frozen_parameters(backbone.network, frozen_fraction)

    def create_batch_source(
        self, posts: Sequence[Post], cache_directory: Path | None, training: bool = False
    ) -> BatchSource:
        return BatchSource.from_sequences(
            _compute_token_lengths(posts),
            lambda index: self.backbone.preprocess_images(posts[index].photos, training),
        )

    def create_body(self) -> nn.Module:
        frozen_by_id: dict[int, Any] = {id(tensor): tensor for tensor in self._frozen_parameters}
        # As entries of deepcopy's memo, the frozen parameters are shared instead of copied.
        encoder = deepcopy(self.backbone.network, dict(frozen_by_id))
        for parameter in encoder.parameters():
            parameter.requires_grad_(id(parameter) not in frozen_by_id)
        return _ImageBody(encoder, self.output_size, from_scratch=not self._is_pretrained)

    def get_shared_tensors(self) -> list[Tensor]:
        return self._frozen_parameters


def _list_frozen_parameters(network: Any, frozen_fraction: float) -> list[Tensor]:
    """Return the parameters of the first `frozen_fraction` of the blocks, never the last block."""
    groups = group_parameters(network, network.group_matcher(coarse=False), return_values=True)
    blocks = [groups[index] for index in sorted(groups)]
    frozen_count = min(round(frozen_fraction * len(blocks)), len(blocks) - 1)
    return [parameter for block in blocks[:frozen_count] for parameter in block]


class _ImageBody(nn.Module):
    """Averages a post's image embeddings. With an `encoder`, the inputs are pixels."""

    def __init__(
        self, encoder: nn.Module | None, output_size: int, from_scratch: bool = False
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self._output_size = output_size
        self._from_scratch = from_scratch

    def train(self, mode: bool = True) -> Self:
        """Keep a pretrained encoder in eval mode: small batches corrupt batch norm statistics."""
        return super().train(mode and self._from_scratch)

    def forward(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        inputs, mask = batch
        if self.encoder is None:
            return compute_masked_mean(inputs, mask)
        features = inputs.new_zeros(*mask.shape, self._output_size)
        if mask.any():
            features[mask.bool()] = embed_images(self.encoder, inputs[mask.bool()])
        return compute_masked_mean(features, mask)
