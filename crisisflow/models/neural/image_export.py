"""Export a frozen image backbone for `OnnxBackbone`, in float32 or with int8 matrix products."""

import warnings
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnx.numpy_helper import from_array, to_array
from PIL import Image
from torch import nn

from crisisflow.config.architectures import ImageBackboneConfig
from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.models.image_embedding import CenterCrop
from crisisflow.models.image_onnx import CROP_ENTRY, NETWORK_HASH_ENTRY, PIXELS_INPUT, OnnxBackbone
from crisisflow.paths import NETWORK_FILE
from crisisflow.types import Array

_CONTRIB_DOMAIN = "com.microsoft"
# Without VNNI, a sum of two products with uint8 activations saturates at 2**15 - 1.
_MAX_QUANTIZED_WEIGHT = 64
_MIN_SIMILARITY = 0.95  # CLIP ViT-B/32 has 0.97 on the test patterns, and more on photos
_PATTERN_CELL_COUNTS = (4, 16, 64)


def export_backbone(
    network: nn.Module, config: ImageBackboneConfig, crop: CenterCrop, network_hash: str
) -> bytes:
    """Return the graph of `network`, whose input is the uint8 pixels of one `crop`.

    If int8 would change the embeddings of test patterns too much, the graph stays in float32.
    """
    patterns = [_create_test_pattern(crop.size, cell_count) for cell_count in _PATTERN_CELL_COUNTS]
    with torch.no_grad():
        expected = np.stack([network(torch.tensor(pixels)).numpy() for pixels in patterns])
    try:
        model = _trace_network(network, crop.size)
        metadata = {CROP_ENTRY: crop.model_dump_json(), NETWORK_HASH_ENTRY: network_hash}
        onnx.helper.set_model_props(model, metadata)
        if config.runtime == "onnx_int8":
            graph: bytes = _quantize_matrix_products(model).SerializeToString()
            similarity = _measure_similarity(graph, patterns, expected)
            if similarity >= _MIN_SIMILARITY:
                return graph
            log.info(
                "%s runs in float32, as its int8 embeddings have a cosine similarity of only %.2f",
                config.checkpoint,
                similarity,
            )
        graph = model.SerializeToString()
        if not _measure_similarity(graph, patterns, expected) >= _MIN_SIMILARITY:  # or NaN
            raise ValueError("the embeddings differ from torch's")
    except Exception as error:  # torch, protobuf and ONNX Runtime raise unrelated exception types
        cause = str(error).partition("\n")[0]
        raise CrisisflowError(
            f"cannot export the backbone '{config.checkpoint}' to ONNX ({cause}). "
            "Set `runtime: torch` in its architecture"
        ) from error
    return bytes(graph)


def _create_test_pattern(image_size: int, cell_count: int) -> Array:
    """Return a smooth image that interpolates `cell_count` by `cell_count` random colors."""
    colors = np.random.default_rng(0).integers(
        256, size=(cell_count, cell_count, 3), dtype=np.uint8
    )
    return np.asarray(Image.fromarray(colors).resize((image_size, image_size)))


def _measure_similarity(graph: bytes, patterns: list[Array], expected: Array) -> float:
    """Return the mean cosine similarity of the embeddings of `patterns` to `expected`."""
    actual = np.stack(list(map(OnnxBackbone(graph).embed_pixels, patterns)))
    return float(torch.cosine_similarity(torch.tensor(actual), torch.tensor(expected)).mean())


def _trace_network(network: nn.Module, image_size: int) -> onnx.ModelProto:
    """The input shape is fixed, so tracing records the only path through `network`."""
    pixels = torch.zeros(image_size, image_size, 3, dtype=torch.uint8)
    with TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        path = str(Path(directory, NETWORK_FILE))
        torch.onnx.export(
            network,
            (pixels,),
            path,
            input_names=[PIXELS_INPUT],
            opset_version=17,
            dynamo=False,
        )
        return onnx.load(path)


def _quantize_matrix_products(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy whose weight matrices are int8, with a scale for each output channel.

    Activations are scaled at run time. A run has one image, so no other image affects its scales.
    Convolutions stay in float32.
    """
    model = deepcopy(model)
    graph = model.graph
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in initializers:
            continue
        weights = to_array(initializers[node.input[1]])
        if weights.ndim != 2:
            continue
        scales = np.abs(weights).max(axis=0).clip(min=1e-12) / _MAX_QUANTIZED_WEIGHT
        tensors = [
            from_array(np.rint(weights / scales).astype(np.int8), f"{node.output[0]}.weights"),
            from_array(scales, f"{node.output[0]}.scales"),
        ]
        graph.initializer.extend(tensors)
        node.op_type = "DynamicQuantizeMatMul"
        node.domain = _CONTRIB_DOMAIN
        node.input[1:] = [tensor.name for tensor in tensors]
    used_names = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used_names:
            del graph.initializer[index]
    model.opset_import.append(onnx.helper.make_opsetid(_CONTRIB_DOMAIN, 1))
    return model
