"""A Hugging Face encoder, split into frozen lower layers and trainable upper layers."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModel

from crisisflow.console import create_progress_bar
from crisisflow.errors import CrisisflowError
from crisisflow.models.length_buckets import batch_by_length
from crisisflow.models.neural.activation_cache import (
    ActivationCache,
    hash_network,
    to_storage_dtype,
)
from crisisflow.models.neural.checkpoints import load_checkpoint
from crisisflow.models.neural.device import enable_mixed_precision, prepare_for_inference
from crisisflow.models.neural.encoder_split import split_encoder
from crisisflow.models.neural.trainer import BatchSource


class TextBackbone:
    def __init__(self, checkpoint: str, frozen_share: float, max_tokens: int) -> None:
        self._encoder, self.tokenizer = load_checkpoint(checkpoint, AutoModel)
        if self._encoder.config.is_encoder_decoder:
            raise CrisisflowError(f"'{checkpoint}' is an encoder-decoder model, not an encoder")
        if getattr(self._encoder, "pooler", None) is not None:
            self._encoder.pooler = None  # type: ignore[assignment]
        self.hidden_size: int = self._encoder.config.hidden_size
        self.max_tokens = min(max_tokens, self.tokenizer.model_max_length)
        frozen_layers, self.trainable_layers = split_encoder(self._encoder, frozen_share)
        self.frozen_layers = frozen_layers and prepare_for_inference(frozen_layers)
        split_point = frozen_share, self.max_tokens
        self._get_cache_key = cache(
            lambda: hash_network(self._encoder, self.tokenizer.get_vocab(), split_point)
        )

    def save(self, directory: Path) -> None:
        self._tokenize([""])  # a tokenizer saves the padding of its last call, if there was one
        self._encoder.save_pretrained(directory)
        self.tokenizer.save_pretrained(directory)

    def create_batch_source(
        self, texts: Sequence[str], cache_directory: Path | None
    ) -> BatchSource:
        """Return the input of the trainable layers: activations, or token ids if none is frozen.

        Activations are cached under `cache_directory`, unless that is None.
        """
        tokens = self._tokenize(texts)
        if not self.frozen_layers:
            return tokens
        if cache_directory is None:
            return tokens.map_batches(lambda batch: self._apply_frozen_layers(*batch))
        activations = ActivationCache(cache_directory, self._get_cache_key, self.hidden_size)
        if missing_texts := activations.find_missing(texts):
            self._fill_cache(activations, missing_texts)
        return BatchSource.from_sequences(tokens.lengths, lambda index: activations[texts[index]])

    def _tokenize(self, texts: Sequence[str]) -> BatchSource:
        return BatchSource.from_texts(self.tokenizer, texts, self.max_tokens)

    def _apply_frozen_layers(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        assert self.frozen_layers
        return to_storage_dtype(self.frozen_layers(ids, mask)), mask

    @torch.no_grad()
    def _fill_cache(self, activations: ActivationCache, texts: list[str]) -> None:
        tokens = self._tokenize(texts)
        with enable_mixed_precision(), create_progress_bar("frozen layers", len(texts)) as bar:
            for indices in batch_by_length(tokens.lengths):
                batch, _ = self._apply_frozen_layers(*tokens.get_batch(indices))
                activations.put([texts[index] for index in indices], batch)
                bar.update(len(indices))
