"""Export a pretrained encoder as an int8 sentence embedder, and embed posts with the export."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from onnx.numpy_helper import from_array
from tokenizers import normalizers
from torch import Tensor, nn

from crisisflow.cache import SqliteCache
from crisisflow.config.distillation import MultilingualStudentConfig
from crisisflow.console import create_progress_bar
from crisisflow.files import hash_files
from crisisflow.models.neural.checkpoints import create_token_limit
from crisisflow.models.onnx_runtime import OnnxNetwork
from crisisflow.models.quantization import quantize_network
from crisisflow.paths import NETWORK_FILE, TOKENIZER_FILE
from crisisflow.training.distillation.student import export_student, load_truncated_encoder
from crisisflow.types import Array

_INT8_MAX = 127
_EMBEDDING_BATCH_SIZE = 1024


def export_frozen_encoder(
    config: MultilingualStudentConfig, calibration_texts: list[str], output_directory: Path
) -> None:
    """Write the first `config.layers` layers of the checkpoint to `output_directory`, in int8."""
    checkpoint = config.checkpoint
    encoder, tokenizer = load_truncated_encoder(checkpoint, config.layers)
    encoder.set_input_embeddings(_Int8Embedding(encoder.get_input_embeddings()))
    # A cased vocabulary splits a post in capitals into single letters.
    backend = tokenizer.backend_tokenizer
    steps = [backend.normalizer, normalizers.Lowercase()]
    backend.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    max_tokens = create_token_limit(tokenizer, config.max_tokens).max_tokens
    with TemporaryDirectory() as float32_directory:
        network = _SentenceEmbedder(encoder)
        export_student(network, tokenizer, max_tokens, checkpoint, Path(float32_directory))
        quantize_network(Path(float32_directory), output_directory, calibration_texts)


def embed_texts(texts: Sequence[str], encoder_directory: Path, cache_directory: Path) -> Array:
    """Return the exported encoder's output for each of `texts`, which is cached between runs."""
    paths = [encoder_directory / name for name in (NETWORK_FILE, TOKENIZER_FILE)]
    encoder_hash = hash_files(paths, encoder_directory)
    cache = SqliteCache(cache_directory / "features" / f"{encoder_hash}.sqlite")
    if missing_texts := cache.find_missing(texts):
        network = OnnxNetwork(encoder_directory)
        with create_progress_bar("embedding", len(missing_texts)) as progress_bar:
            for batch in batched(missing_texts, _EMBEDDING_BATCH_SIZE, strict=False):
                cache.put(batch, (row.tobytes() for row in network.run_texts(batch)))
                progress_bar.update(len(batch))
    return np.stack([np.frombuffer(cache[text], np.float32) for text in texts])


def append_linear_layer(encoder_directory: Path, matrix: Array, bias: Array) -> None:
    """Make the exported encoder return `embedding @ matrix + bias`, in float32."""
    model = onnx.load(encoder_directory / NETWORK_FILE)
    graph = model.graph
    graph.initializer.extend([from_array(matrix, "head.matrix"), from_array(bias, "head.bias")])
    inputs = [graph.output.pop().name, "head.matrix", "head.bias"]
    graph.node.append(onnx.helper.make_node("Gemm", inputs, ["logits"]))
    shape = ("posts", len(bias))
    graph.output.append(onnx.helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, shape))
    onnx.save(model, encoder_directory / NETWORK_FILE)


class _Int8Embedding(nn.Module):
    """An embedding table with a scale for each column. In float32, it is most of the encoder."""

    def __init__(self, embedding: Any) -> None:
        super().__init__()
        weights = embedding.weight.detach()
        self.scales = nn.Buffer(weights.abs().amax(dim=0).clamp(min=1e-12) / _INT8_MAX)
        self.table = nn.Buffer((weights / self.scales).round().to(torch.int8))

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.table).float() * self.scales


class _SentenceEmbedder(nn.Module):
    """Concatenates the mean of the middle layer's states with that of the last layer's."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: Tensor) -> Tensor:
        states = self.encoder(input_ids=ids, output_hidden_states=True).hidden_states
        return torch.cat([states[len(states) // 2].mean(1), states[-1].mean(1)], dim=1)
