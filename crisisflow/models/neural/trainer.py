"""The training loop and batched inference, which every neural architecture shares."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from crisisflow.config.architectures import OptimizationConfig
from crisisflow.console import create_progress_bar
from crisisflow.heads import Heads
from crisisflow.models.length_buckets import batch_by_length
from crisisflow.models.neural.batching import create_training_batches, pad_sequences
from crisisflow.models.neural.device import enable_mixed_precision, get_device
from crisisflow.models.probabilities import softmax_by_head
from crisisflow.types import Array

# Maps a batch's logits and post indices to one loss per post.
type LossFunction = Callable[[Tensor, Array], Tensor]
_WARMUP_FRACTION = 0.1
# New layers start from random weights, so they need a higher rate than the pretrained encoder.
_NEW_LAYER_RATE_MULTIPLIER = 10


@dataclass(frozen=True)
class BatchSource:
    """Builds a network's input for a batch of post indices, on demand."""

    lengths: Array  # in tokens: posts of similar length share a batch
    get_batch: Callable[[Array], Any]

    def map_batches(self, transform: Callable[[Any], Any]) -> BatchSource:
        """Return the same source, with `transform` applied to each batch."""
        return BatchSource(self.lengths, lambda indices: transform(self.get_batch(indices)))

    @classmethod
    def from_sequences(cls, lengths: Array, fetch: Callable[[int], Tensor]) -> Self:
        """Create a source whose batches are the padded results of `fetch`, and their mask."""
        return cls(lengths, lambda indices: pad_sequences([fetch(index) for index in indices]))

    @classmethod
    def from_texts(cls, tokenizer: Any, texts: Sequence[str], max_tokens: int) -> Self:
        """Create a source of the token ids of `texts`."""
        ids = tokenizer(list(texts), truncation=True, max_length=max_tokens).input_ids
        lengths = np.array([*map(len, ids)])
        return cls.from_sequences(lengths, lambda index: torch.tensor(ids[index]))

    @classmethod
    def from_rows(cls, rows: Array) -> Self:
        """Create a source of one fixed-width feature vector per post."""
        table = torch.tensor(rows, dtype=torch.float32, device=get_device())
        return cls(np.ones(len(rows), int), lambda indices: table[indices])

    @classmethod
    def from_parts(cls, lengths: Array, parts: Mapping[str, BatchSource]) -> Self:
        """Create a source whose batches map each name in `parts` to that source's batch."""
        return cls(
            lengths, lambda indices: {name: part.get_batch(indices) for name, part in parts.items()}
        )


def create_label_loss(labels: Array, weights: Array, heads: Heads) -> LossFunction:
    """Create a weighted cross-entropy loss. `labels` and `weights` have shape (posts, heads)."""
    targets = [
        np.eye(len(head))[head_labels] * head_weights[:, None]  # a missing label has weight 0
        for head, head_labels, head_weights in zip(heads, labels.T, weights.T, strict=True)
    ]
    return create_soft_label_loss(np.hstack(targets), heads)


def create_soft_label_loss(targets: Array, heads: Heads) -> LossFunction:
    """Create the sum of the cross-entropies of `heads`. `targets` has the shape of the logits."""
    target_table = torch.tensor(targets, dtype=torch.float32, device=get_device())

    def compute_losses(logits: Tensor, indices: Array) -> Tensor:
        return -(apply_by_head(torch.log_softmax, logits, heads) * target_table[indices]).sum(1)

    return compute_losses


def apply_by_head(
    function: Callable[[Tensor, int], Tensor], logits: Tensor, heads: Heads
) -> Tensor:
    """Apply a softmax-like `function` along the last axis, to the logits of each head."""
    parts = logits.split(list(map(len, heads)), dim=-1)
    return torch.cat([function(part, -1) for part in parts], dim=-1)


def train_epochs(
    network: nn.Module,
    source: BatchSource,
    compute_losses: LossFunction,
    config: OptimizationConfig,
    seed: int,
) -> Iterator[int]:
    """Train `network` in place with AdamW, and yield the epoch number after each epoch."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    optimizer = _create_optimizer(network, config)
    post_count = len(source.lengths)
    step_count = config.epochs * math.ceil(post_count / config.batch_size)
    scheduler = LambdaLR(optimizer, partial(_compute_rate_factor, step_count))
    for epoch in range(1, config.epochs + 1):
        network.train()
        with create_progress_bar(f"epoch {epoch}/{config.epochs}", post_count) as bar:
            for indices in create_training_batches(source.lengths, config.batch_size, rng):
                with enable_mixed_precision():
                    logits = network(source.get_batch(indices))
                (compute_losses(logits, indices).sum() / config.batch_size).backward()
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
                bar.update(len(indices))
        network.eval()
        yield epoch


@torch.no_grad()
def run_network(network: Callable[[Any], Tensor], source: BatchSource) -> Array:
    """Return the float32 output of `network` in the order of `source`, which must not be empty."""
    batches = batch_by_length(source.lengths)
    with enable_mixed_precision():
        outputs = torch.cat([network(source.get_batch(indices)) for indices in batches])
    return np.asarray(outputs.float().cpu().numpy()[np.argsort(np.concatenate(batches))])


def predict_probabilities(
    network: Callable[[Any], Tensor], source: BatchSource, heads: Heads
) -> Array:
    return softmax_by_head(run_network(network, source), heads)


def _create_optimizer(network: nn.Module, config: OptimizationConfig) -> torch.optim.Optimizer:
    new_parameters: list[Tensor] = []
    encoder_parameters: list[Tensor] = []
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            (encoder_parameters if ".encoder." in name else new_parameters).append(parameter)
    groups = [
        {"params": new_parameters, "lr": config.learning_rate * _NEW_LAYER_RATE_MULTIPLIER},
        {"params": encoder_parameters, "lr": config.learning_rate},
    ]
    return torch.optim.AdamW(groups, weight_decay=config.weight_decay, fused=True)


def _compute_rate_factor(step_count: int, step: int) -> float:
    """Return the fraction of the peak learning rate at `step`: linear warm-up, then decay."""
    warmup_count = max(1, int(step_count * _WARMUP_FRACTION))
    decay_count = max(1, step_count - warmup_count)
    return min((step + 1) / warmup_count, (step_count - step) / decay_count)
