"""Batch posts of similar length, so that little computation goes on padding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from crisisflow.models.length_buckets import split_indices
from crisisflow.models.neural.device import get_device
from crisisflow.types import Array

_BATCHES_PER_BUCKET = 50


def create_training_batches(
    lengths: Array, batch_size: int, rng: np.random.Generator
) -> list[Array]:
    """Return one epoch of index batches: shuffled, sorted by length within buckets, reshuffled."""
    batches = []
    for bucket in split_indices(rng.permutation(len(lengths)), batch_size * _BATCHES_PER_BUCKET):
        batches += split_indices(bucket[np.argsort(lengths[bucket], kind="stable")], batch_size)
    return [batches[index] for index in rng.permutation(len(batches))]


def pad_sequences(sequences: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Return `sequences` as one zero-padded device tensor, and the mask of real positions."""
    padded = pad_sequence(list(sequences), batch_first=True)
    lengths = torch.tensor([len(sequence) for sequence in sequences])
    mask = torch.arange(padded.shape[1]) < lengths[:, None]
    return padded.to(get_device()), mask.long().to(get_device())
