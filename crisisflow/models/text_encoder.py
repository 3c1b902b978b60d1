"""A Hugging Face encoder over a post's text, and optionally its hashtags and date."""

from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoTokenizer

from crisisflow.config.architectures import TextEncoderConfig
from crisisflow.heads import Heads, count_outputs
from crisisflow.models.base import Weights
from crisisflow.models.neural.base import FeatureExtractor, FoldEnsemble, NeuralArchitecture
from crisisflow.models.neural.checkpoints import create_token_limit
from crisisflow.models.neural.encoder_split import run_encoder
from crisisflow.models.neural.onnx_export import export_network
from crisisflow.models.neural.pooling import POOLINGS
from crisisflow.models.neural.text_backbone import TextBackbone
from crisisflow.models.neural.trainer import BatchSource, apply_by_head
from crisisflow.text.windows import TokenLimit
from crisisflow.types import Array, Post

_SECONDS_PER_YEAR = 365.2425 * 24 * 3600
_DATE_FEATURE_COUNT = 2
_DATE_DROPOUT = 0.1  # so that a post without a date is in the training distribution
_load_cached_backbone = lru_cache(maxsize=1)(TextBackbone)


class TextEncoderArchitecture(NeuralArchitecture[TextEncoderConfig]):
    @classmethod
    def create_extractor(
        cls, config: TextEncoderConfig, shared_directory: Path | None = None
    ) -> FeatureExtractor:
        return _TextExtractor(_load_backbone(config, shared_directory), config)

    @classmethod
    def load_token_limit(
        cls, config: TextEncoderConfig, shared_directory: Path | None = None
    ) -> TokenLimit:
        if shared_directory:
            tokenizer = AutoTokenizer.from_pretrained(shared_directory, trust_remote_code=False)
        else:
            tokenizer = deepcopy(_load_backbone(config).tokenizer)
        return create_token_limit(tokenizer, config.max_tokens)

    @classmethod
    def export_onnx(
        cls,
        config: TextEncoderConfig,
        heads: Heads,
        shared_directory: Path,
        fold_weights: list[Weights],
        output_directory: Path,
    ) -> None:
        """Export the frozen layers and all folds of a text-only encoder as one ONNX network."""
        backbone = _load_backbone(config, shared_directory)
        ensemble = FoldEnsemble(
            _TextExtractor(backbone, config), count_outputs(heads), fold_weights
        )
        network = _ExportableEnsemble(backbone.frozen_layers, ensemble, heads)
        export_network(network, backbone.tokenizer, backbone.max_tokens, output_directory)


def _load_backbone(config: TextEncoderConfig, shared_directory: Path | None = None) -> TextBackbone:
    if shared_directory:
        return TextBackbone(str(shared_directory), config.frozen_share, config.max_tokens)
    return _load_cached_backbone(config.checkpoint, config.frozen_share, config.max_tokens)


class _ExportableEnsemble(nn.Module):
    """Maps unpadded token ids to probabilities of shape (posts, folds, classes)."""

    def __init__(
        self, frozen_layers: nn.Module | None, ensemble: FoldEnsemble, heads: Heads
    ) -> None:
        super().__init__()
        self.trunk = frozen_layers
        self.folds = ensemble
        self._heads = heads

    def forward(self, token_ids: Tensor) -> Tensor:
        mask = torch.ones_like(token_ids)
        inputs = self.trunk(token_ids, mask) if self.trunk else token_ids
        return apply_by_head(torch.softmax, self.folds({"text": (inputs, mask)}), self._heads)


class _TextExtractor(FeatureExtractor):
    def __init__(self, backbone: TextBackbone, config: TextEncoderConfig) -> None:
        self._backbone = backbone
        self._pooling_class = POOLINGS[config.pooling]
        self._head_layer_count = config.head_layers
        self._uses_tags = "tags" in config.input_fields
        self._uses_date = "time" in config.input_fields
        pooled_size = self._pooling_class(backbone.hidden_size).output_size
        self.output_size = 2 * pooled_size if self._uses_tags else pooled_size
        if self._uses_date:
            self.output_size += _DATE_FEATURE_COUNT

    def create_batch_source(
        self, posts: Sequence[Post], cache_directory: Path | None, training: bool = False
    ) -> BatchSource:
        texts = [post.text for post in posts]
        text_source = self._backbone.create_batch_source(texts, cache_directory)
        sources = {"text": text_source}
        if self._uses_tags:
            tags = [post.tags for post in posts]
            sources["tags"] = self._backbone.create_batch_source(tags, cache_directory)
        if self._uses_date:
            sources["date"] = BatchSource.from_rows(_encode_dates(posts))
        return BatchSource.from_parts(text_source.lengths, sources)

    def create_body(self) -> nn.Module:
        pooling = self._pooling_class(self._backbone.hidden_size)
        blocks = [_create_dense_block(self.output_size) for _ in range(self._head_layer_count)]
        return _TextBody(deepcopy(self._backbone.trainable_layers), pooling, blocks)

    def save(self, directory: Path) -> None:
        self._backbone.save(directory)


def _encode_dates(posts: Sequence[Post]) -> Array:
    """Return the sine and cosine of each post's time of year, or zeros if it has no date."""
    angles = np.array([post.time for post in posts], float) * 2 * np.pi / _SECONDS_PER_YEAR
    return np.asarray(np.nan_to_num(np.c_[np.sin(angles), np.cos(angles)]))


def _create_dense_block(size: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(size), nn.Linear(size, size), nn.GELU(), nn.Dropout())


class _TextBody(nn.Module):
    """The trainable layers. The text and the tags pass through `encoder` separately."""

    def __init__(
        self, encoder: nn.Module | None, pooling: nn.Module, dense_blocks: list[nn.Module]
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.pooling = pooling
        self.dense = nn.ModuleList(dense_blocks)

    def forward(self, batch: dict[str, Any]) -> Tensor:
        parts = [self._encode_sequence(*batch[name]) for name in ("text", "tags") if name in batch]
        if "date" in batch:
            dates = batch["date"]
            if self.training:
                dates = dates * (torch.rand_like(dates[:, :1]) >= _DATE_DROPOUT)
            parts.append(dates)
        features = torch.cat(parts, dim=1)
        for block in self.dense:  # without residual connections, ten blocks would not converge
            features = features + block(features) / len(self.dense)
        return features

    def _encode_sequence(self, inputs: Tensor, mask: Tensor) -> Tensor:
        states = inputs.float() if inputs.is_floating_point() else inputs
        if self.encoder is not None:
            states = run_encoder(self.encoder, states, mask)
        pooled: Tensor = self.pooling(states, mask)
        return pooled
