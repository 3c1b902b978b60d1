"""Run a frozen image backbone in ONNX Runtime, and score images with it, without torch."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession, SessionOptions

from crisisflow.config.architectures import ImageConfig
from crisisflow.heads import Heads
from crisisflow.models.base import HEAD_TENSORS, Scorer, Weights
from crisisflow.models.image_aggregation import aggregate_scores
from crisisflow.models.image_embedding import CenterCrop, embed_with_cache
from crisisflow.models.probabilities import softmax_by_head
from crisisflow.paths import NETWORK_FILE
from crisisflow.types import Array, Post, PostImage

# The names of the graph's input, and of its metadata entries.
PIXELS_INPUT = "pixels"
CROP_ENTRY = "crop"
NETWORK_HASH_ENTRY = "network_hash"


class OnnxBackbone:
    """Embeds one image in each thread, which is faster than intra-op parallelism.

    `graph` is a file or its content. It maps the uint8 pixels of one crop to their embedding.
    """

    def __init__(self, graph: Path | bytes) -> None:
        options = SessionOptions()
        options.intra_op_num_threads = 1
        self._session = InferenceSession(
            graph,
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],  # the fused operator is slower on a CPU
        )
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.network_hash: str = metadata[NETWORK_HASH_ENTRY]
        self._crop = CenterCrop.model_validate_json(metadata[CROP_ENTRY])

    def embed_images(self, images: Sequence[PostImage]) -> Iterator[Array]:
        """Yield each embedding. The calling thread loads the next images during inference."""
        thread_count = os.process_cpu_count() or 1
        crops = (np.asarray(self._crop.crop_image(image)) for image in images)
        with ThreadPoolExecutor(thread_count) as pool:
            yield from pool.map(self.embed_pixels, crops, buffersize=4 * thread_count)

    def embed_pixels(self, pixels: Array) -> Array:
        """Return the embedding of one crop, of shape (size, size, 3)."""
        return np.asarray(self._session.run(None, {PIXELS_INPUT: pixels})[0])


def load_linear_probe(
    config: ImageConfig,
    heads: Heads,
    shared_directory: Path,
    fold_weights: list[Weights],
    cache_directory: Path | None,
) -> Scorer:
    """Load a saved member whose folds are linear heads on the graph in `shared_directory`."""
    backbone = OnnxBackbone(shared_directory / NETWORK_FILE)
    head_weights, head_biases = (
        np.stack([weights[name] for weights in fold_weights]) for name in HEAD_TENSORS
    )

    def score_posts(posts: Sequence[Post]) -> Array:
        images = [image for post in posts for image in post.photos]
        embeddings = embed_with_cache(
            images, backbone.embed_images, cache_directory, lambda: backbone.network_hash
        )
        logits = np.einsum("pi,fci->pfc", embeddings, head_weights) + head_biases
        return aggregate_scores(softmax_by_head(logits, heads), posts, config, heads).swapaxes(0, 1)

    return score_posts
