"""Compare the throughput of `triage`'s encoder with this CPU's peak int8 throughput, on one core.

Run it in a trained workspace: python benchmarks/int8.py

The peak is what ONNX Runtime reaches on a single large int8 matrix multiplication.
"""

import os
import timeit
from collections.abc import Callable

import numpy as np
import onnx
import pandas as pd
from onnx.numpy_helper import from_array
from onnxruntime import InferenceSession, SessionOptions
from tokenizers import Tokenizer

from crisisflow.inference.triage_manifest import NETWORK_DIRECTORY
from crisisflow.models.onnx_runtime import OnnxNetwork
from crisisflow.paths import NETWORK_FILE, TOKENIZER_FILE, ModelPaths
from crisisflow.registry.resolution import resolve_model

MATRIX_SIZE = 1024
POST_COUNT = 4096
MATMUL_MODEL = f"""<ir_version: 8, opset_import: ["": 17]>
product (uint8[{MATRIX_SIZE}, {MATRIX_SIZE}] a) => (int32[{MATRIX_SIZE}, {MATRIX_SIZE}] c)
{{ c = MatMulInteger(a, b) }}"""


def measure_min_seconds(function: Callable[[], object], repeat_count: int) -> float:
    return min(timeit.repeat(function, number=1, repeat=repeat_count))


def measure_peak_throughput() -> float:
    """Return the operations per second of one matrix multiplication."""
    shape = (MATRIX_SIZE, MATRIX_SIZE)
    model = onnx.parser.parse_model(MATMUL_MODEL)
    model.graph.initializer.append(from_array(np.ones(shape, np.int8), "b"))
    options = SessionOptions()
    options.intra_op_num_threads = 1
    session = InferenceSession(model.SerializeToString(), options)
    inputs = {"a": np.ones(shape, np.uint8)}
    return 2 * MATRIX_SIZE**3 / measure_min_seconds(lambda: session.run(None, inputs), 200)


def measure_encoder_throughput() -> float:
    """Return the encoder's int8 matmul operations per second of total time, with tokenization."""
    directory = resolve_model("triage").get_directory() / NETWORK_DIRECTORY
    graph = onnx.load(directory / NETWORK_FILE).graph
    tensor_sizes = {tensor.name: int(np.prod(tensor.dims)) for tensor in graph.initializer}
    weight_count = sum(
        tensor_sizes[node.input[1]] for node in graph.node if node.op_type == "MatMulInteger"
    )
    transfer_set = pd.read_parquet(ModelPaths("triage").get_build_path("teach/lessons.parquet"))
    texts = list(transfer_set["masked"][:POST_COUNT])
    tokenizer = Tokenizer.from_file(str(directory / TOKENIZER_FILE))
    token_count = sum(map(len, tokenizer.encode_batch(texts)))
    network = OnnxNetwork(directory)
    return 2 * weight_count * token_count / measure_min_seconds(lambda: network.run_texts(texts), 3)


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    encoder_gops = measure_encoder_throughput() / 1e9
    peak_gops = measure_peak_throughput() / 1e9
    print(f"{encoder_gops:.0f} of {peak_gops:.0f} GOP/s: {encoder_gops / peak_gops:.0%}")


if __name__ == "__main__":
    main()
