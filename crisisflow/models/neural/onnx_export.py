"""Export a text network and its tokenizer for `OnnxNetwork`, and verify the export."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import nn

from crisisflow.errors import CrisisflowError
from crisisflow.paths import NETWORK_FILE, TOKENIZER_FILE

_TOLERANCE = 1e-3  # absolute and relative; float32 rounding stays below 1e-4
_MIN_TOKEN_COUNT = 3
_VERIFIED_LENGTH_COUNT = 6


class ExportMismatchError(CrisisflowError):
    """An ONNX network does not compute what its torch module does."""


def export_network(
    network: nn.Module, tokenizer: Any, max_tokens: int, output_directory: Path
) -> None:
    """Export `network`, whose input is unpadded token ids of shape (posts, tokens).

    Raises `ExportMismatchError` if the export differs from `network` at any verified length.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    fast_tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    fast_tokenizer.no_padding()
    fast_tokenizer.enable_truncation(max_tokens)
    fast_tokenizer.save(str(output_directory / TOKENIZER_FILE), pretty=False)
    network = network.cpu().float().eval()
    vocabulary_size = fast_tokenizer.get_vocab_size(with_added_tokens=False)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network,
            # Tracing records the branches that this input takes. For one shorter than its attention
            # window, ModernBERT builds no sliding-window mask, so trace the longest input.
            (_sample_token_ids(vocabulary_size, 2, max_tokens),),
            str(output_directory / NETWORK_FILE),
            input_names=["ids"],
            dynamic_axes={"ids": {0: "posts", 1: "tokens"}},
            opset_version=17,
            dynamo=False,  # tracing takes a second or two
        )
    _verify_export(network, output_directory, vocabulary_size, max_tokens)


@torch.no_grad()
def _verify_export(
    network: nn.Module, export_directory: Path, vocabulary_size: int, max_tokens: int
) -> None:
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

    from crisisflow.models.onnx_runtime import OnnxNetwork

    exported_network = OnnxNetwork(export_directory)
    token_counts = np.linspace(_MIN_TOKEN_COUNT, max_tokens, _VERIFIED_LENGTH_COUNT, dtype=int)
    for index, token_count in enumerate(token_counts.tolist()):
        token_ids = _sample_token_ids(vocabulary_size, 1 + index % 3, token_count)
        expected = network(token_ids).numpy()
        try:
            actual = exported_network.run_batch(token_ids.numpy())
            np.testing.assert_allclose(actual, expected, _TOLERANCE, _TOLERANCE, equal_nan=False)
        except (AssertionError, Fail, InvalidArgument, RuntimeException) as error:
            raise ExportMismatchError(
                f"the ONNX export differs from torch for inputs of {token_count} tokens "
                f"(max_tokens={max_tokens}, tolerance={_TOLERANCE})"
            ) from error


def _sample_token_ids(vocabulary_size: int, post_count: int, token_count: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(token_count)
    return torch.randint(vocabulary_size, (post_count, token_count), generator=generator)
