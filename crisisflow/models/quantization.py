"""Quantize an ONNX network to int8 with fixed activation scales.

ONNX Runtime's dynamic quantization scales by the largest activation of a batch, so a post's score
would depend on the other posts. Its static quantization also requantizes each product, which is
slower. This module takes the dynamic graph and fixes each scale by min-max calibration.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx.numpy_helper import from_array
from onnxruntime import InferenceSession
from onnxruntime.quantization import quant_pre_process, quantize_dynamic
from tokenizers import Tokenizer

from crisisflow.paths import NETWORK_FILE, TOKENIZER_FILE
from crisisflow.types import Array

_UINT8_MAX = 255


def quantize_network(
    source_directory: Path, output_directory: Path, calibration_texts: list[str]
) -> None:
    """Write an int8 copy of the network, with activation ranges that cover `calibration_texts`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source_directory / TOKENIZER_FILE, output_directory / TOKENIZER_FILE)
    model = _quantize_dynamically(source_directory / NETWORK_FILE)
    tokenizer = Tokenizer.from_file(str(source_directory / TOKENIZER_FILE))
    _freeze_scales(model, [encoding.ids for encoding in tokenizer.encode_batch(calibration_texts)])
    onnx.save(model, output_directory / NETWORK_FILE)


def _quantize_dynamically(network_path: Path) -> onnx.ModelProto:
    with TemporaryDirectory() as temporary_directory:
        preprocessed_path = Path(temporary_directory, "preprocessed.onnx")
        quantized_path = Path(temporary_directory, "quantized.onnx")
        quant_pre_process(
            network_path, preprocessed_path, skip_optimization=True, skip_symbolic_shape=True
        )
        # Without `reduce_range`, sums overflow on a CPU that lacks VNNI, which changes the scores.
        quantize_dynamic(preprocessed_path, quantized_path, per_channel=True, reduce_range=True)
        return onnx.load(quantized_path)


def _freeze_scales(model: onnx.ModelProto, token_ids: list[list[int]]) -> None:
    """Replace each DynamicQuantizeLinear node with a QuantizeLinear that has constant inputs."""
    graph = model.graph
    nodes = [node for node in graph.node if node.op_type == "DynamicQuantizeLinear"]
    minimums, maximums = _measure_activation_ranges(model, nodes, token_ids)
    for node, minimum, maximum in zip(nodes, minimums, maximums, strict=True):
        _, scale_name, zero_point_name = node.output
        scale = (maximum - minimum) / _UINT8_MAX
        zero_point = round(-minimum / scale)
        graph.initializer.append(from_array(np.array(scale, np.float32), scale_name))
        graph.initializer.append(from_array(np.array(zero_point, np.uint8), zero_point_name))
        node.op_type = "QuantizeLinear"
        node.input.extend([scale_name, zero_point_name])
        del node.output[1:]


def _measure_activation_ranges(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], token_ids: list[list[int]]
) -> tuple[Array, Array]:
    """Return the minimum and the maximum input of each of `nodes` over `token_ids`."""
    output_names = [name for node in nodes for name in node.output[1:]]  # scale, zero point
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in output_names)
    session = InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    del model.graph.output[-len(output_names) :]
    outputs = np.array(
        [session.run(output_names, {"ids": np.array([ids], np.int64)}) for ids in token_ids]
    )
    scales = outputs[:, ::2]
    zero_points = outputs[:, 1::2]
    return (-zero_points * scales).min(axis=0), ((_UINT8_MAX - zero_points) * scales).max(axis=0)
