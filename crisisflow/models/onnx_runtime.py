"""Run an exported text network in ONNX Runtime, without torch."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession, SessionOptions
from tokenizers import Encoding, Tokenizer

from crisisflow.models.length_buckets import batch_by_length
from crisisflow.paths import NETWORK_FILE, TOKENIZER_FILE
from crisisflow.text.windows import TokenLimit

type Encodings = dict[str, Encoding]  # keyed by text
_MAX_THREADS = 16  # more would only contend for the GIL
_TOKENS_PER_BATCH = 256


class OnnxNetwork:
    """Runs small batches on one thread each, which is faster than intra-op parallelism."""

    def __init__(self, directory: Path) -> None:
        options = SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would cache a memory plan for each batch shape
        self._session = InferenceSession(
            directory / NETWORK_FILE,
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],  # the fused operator is slower on a CPU
        )
        self._tokenizer = Tokenizer.from_file(str(directory / TOKENIZER_FILE))
        self._pool = ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREADS))

    def create_token_limit(self, encodings: Encodings | None = None) -> TokenLimit:
        """Return the network's limit. It adds the texts that it tokenizes to `encodings`."""

        def check_overflow(texts: list[str]) -> list[bool]:
            return [bool(encoding.overflowing) for encoding in self._encode_texts(texts, encodings)]

        truncation = self._tokenizer.truncation
        assert truncation  # `export_network` enables it
        return TokenLimit(truncation["max_length"], check_overflow)

    def run_texts(
        self, texts: Sequence[str], encodings: Encodings | None = None
    ) -> NDArray[np.float32]:
        """Return the network's output for each of `texts`, which must not be empty.

        A text that exceeds the token limit is truncated, so the caller splits it into windows.
        A text in `encodings` is not tokenized again.
        """
        token_ids = [encoding.ids for encoding in self._encode_texts(texts, encodings)]
        batches = batch_by_length(np.array([len(ids) for ids in token_ids]), _TOKENS_PER_BATCH)
        inputs = (np.array([token_ids[index] for index in batch], np.int64) for batch in batches)
        map_batches = self._pool.map if len(batches) > 1 else map
        outputs = np.concatenate(list(map_batches(self.run_batch, inputs)))
        return np.asarray(outputs[np.argsort(np.concatenate(batches))])

    def run_batch(self, token_ids: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the network's output for `token_ids` of shape (posts, tokens)."""
        return np.asarray(self._session.run(None, {"ids": token_ids})[0])

    def _encode_texts(self, texts: Sequence[str], encodings: Encodings | None) -> list[Encoding]:
        encodings = {} if encodings is None else encodings
        missing_texts = [text for text in texts if text not in encodings]
        new_encodings = self._tokenizer.encode_batch_fast(missing_texts)
        encodings.update(zip(missing_texts, new_encodings, strict=True))
        return [encodings[text] for text in texts]


class MemoizedOnnxNetwork(OnnxNetwork):
    """Keeps the output of every text, for predictors that score the same posts repeatedly."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._output_by_text: dict[str, NDArray[np.float32]] = {}

    def run_texts(
        self, texts: Sequence[str], encodings: Encodings | None = None
    ) -> NDArray[np.float32]:
        if missing_texts := [text for text in texts if text not in self._output_by_text]:
            outputs = super().run_texts(missing_texts, encodings)
            self._output_by_text.update(zip(missing_texts, outputs, strict=True))
        return np.stack([self._output_by_text[text] for text in texts])
