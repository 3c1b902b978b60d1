"""Split a Hugging Face encoder into frozen lower layers and trainable upper layers."""

from contextlib import nullcontext, suppress
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from crisisflow.console import log
from crisisflow.models.neural.device import needs_float32


class _StopForward(Exception):  # noqa: N818
    """Ends a forward pass early. Its argument is the activations at the split."""


class _IdentityEmbeddings(nn.Module):
    """Replaces the embeddings, so that the frozen layers' output reaches the layers unchanged."""

    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        tensors = (value for value in (*args, *kwargs.values()) if isinstance(value, Tensor))
        return next(tensor for tensor in tensors if tensor.dim() == 3)


class FrozenLayers(nn.Module):
    """Maps token ids to the output of the first `layer_count` layers of `encoder`."""

    def __init__(self, encoder: PreTrainedModel, layer_count: int) -> None:
        super().__init__()
        self.encoder = deepcopy(encoder)
        layers = find_layers(self.encoder)
        if layers:
            del layers[layer_count + 1 :]
            if layer_count < len(layers):
                layers[layer_count].register_forward_pre_hook(_stop_forward)
        elif _has_shared_layers(encoder):
            self.encoder.config.num_hidden_layers = layer_count

    def forward(self, token_ids: Tensor, mask: Tensor) -> Tensor:
        try:
            return run_encoder(self.encoder, token_ids, mask)
        except _StopForward as stop:
            activations: Tensor = stop.args[0]
            return activations


def split_encoder(
    encoder: PreTrainedModel, frozen_fraction: float
) -> tuple[FrozenLayers | None, nn.Module | None]:
    """Return the frozen layers and the trainable layers, with None for an empty part.

    If the two parts do not reproduce the output of `encoder`, all layers are trainable.
    """
    layer_count = encoder.config.num_hidden_layers
    frozen_count = round(frozen_fraction * layer_count)
    if frozen_count == 0:
        return None, encoder
    frozen_layers = FrozenLayers(encoder, frozen_count)
    if frozen_count == layer_count:
        return frozen_layers, None
    trainable_layers = _copy_upper_layers(encoder, frozen_count)
    if _is_split_equivalent(encoder, frozen_layers, trainable_layers):
        return frozen_layers, trainable_layers
    log.info(
        "Cannot split a %s encoder at layer %d; training all %d layers",
        encoder.config.model_type,
        frozen_count,
        layer_count,
    )
    return None, encoder


def run_encoder(encoder: nn.Module, inputs: Tensor, mask: Tensor) -> Tensor:
    """Return the last hidden states for `inputs`, which are token ids or embeddings."""
    input_name = "inputs_embeds" if inputs.is_floating_point() else "input_ids"
    device_type = mask.device.type
    with torch.autocast(device_type, enabled=False) if needs_float32(encoder) else nullcontext():
        states: Tensor = encoder(**{input_name: inputs}, attention_mask=mask)[0]
    return states


def find_layers(encoder: PreTrainedModel) -> nn.ModuleList | None:
    """Return the list of transformer layers, or None if `encoder` has no such list."""
    for module in encoder.modules():
        if isinstance(module, nn.ModuleList) and len(module) == encoder.config.num_hidden_layers:
            return module
    return None


def _copy_upper_layers(encoder: PreTrainedModel, start_index: int) -> nn.Module:
    upper_encoder = deepcopy(encoder)
    layers = find_layers(upper_encoder)
    if layers:
        del layers[:start_index]
    elif _has_shared_layers(encoder):
        upper_encoder.config.num_hidden_layers = encoder.config.num_hidden_layers - start_index
        upper_encoder.set_submodule("encoder.embedding_hidden_mapping_in", nn.Identity())
    upper_encoder.embeddings = _IdentityEmbeddings()
    return upper_encoder


def _has_shared_layers(encoder: PreTrainedModel) -> bool:
    """Test for ALBERT, which repeats one layer. Its trainable part is an untied copy of it."""
    return encoder.config.model_type == "albert"


def _stop_forward(_: nn.Module, args: tuple[Tensor, ...]) -> None:
    raise _StopForward(args[0])


@torch.no_grad()
def _is_split_equivalent(
    encoder: nn.Module, frozen_layers: FrozenLayers, trainable_layers: nn.Module
) -> bool:
    token_ids = torch.arange(5, 17).reshape(2, 6)
    mask = torch.tensor([[1] * 6, [1] * 4 + [0] * 2])
    expected = run_encoder(encoder, token_ids, mask)
    with suppress(Exception):  # an unknown architecture can fail in any way
        actual = run_encoder(trainable_layers, frozen_layers(token_ids, mask), mask)
        return torch.allclose(actual, expected, atol=1e-4)
    return False
