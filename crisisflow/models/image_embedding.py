"""The preprocessing and the embedding cache that torch and ONNX Runtime share."""

from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel

from crisisflow.cache import SqliteCache
from crisisflow.config.architectures import get_decode_size
from crisisflow.console import create_progress_bar
from crisisflow.types import Array, PostImage

type EmbedFunction = Callable[[Sequence[PostImage]], Iterable[Array]]  # one vector for each image

_STORAGE_DTYPE = np.float16
_TRANSACTION_SIZE = 16


class CenterCrop(BaseModel):
    """Resizes the decoded square to `resized_size` pixels, and takes its central `size` pixels."""

    size: int
    resized_size: int
    interpolation: str

    def load_image(self, image: PostImage) -> Image.Image:
        """Return the decoded square, which is larger than the crop."""
        return Image.fromarray(image.load_pixels(get_decode_size(self.size)))

    def crop_image(self, image: PostImage) -> Image.Image:
        return self.crop_square(self.load_image(image))

    def crop_square(self, square: Image.Image) -> Image.Image:
        resampling = Image.Resampling[self.interpolation.upper()]
        resized = square.resize((self.resized_size, self.resized_size), resampling)
        start = round((self.resized_size - self.size) / 2)
        return resized.crop((start, start, start + self.size, start + self.size))


def embed_with_cache(
    images: Sequence[PostImage],
    embed: EmbedFunction,
    cache_directory: Path | None,
    get_network_hash: Callable[[], str],
) -> Array:
    """Return a float32 row for each of `images`, and call `embed` only on the cache misses.

    If `cache_directory` is None, the cache is in memory, so the rounding is the same.
    """
    path = None
    if cache_directory:
        path = cache_directory / "embeddings" / f"{get_network_hash()}.sqlite"
    cache = SqliteCache(path)
    image_by_hash = {image.content_hash: image for image in images}
    if missing_hashes := cache.find_missing(image_by_hash):
        embeddings = embed([image_by_hash[content_hash] for content_hash in missing_hashes])
        entries = zip(missing_hashes, embeddings, strict=True)
        with create_progress_bar("embedding", len(missing_hashes), "image") as progress_bar:
            for batch in batched(entries, _TRANSACTION_SIZE, strict=False):
                keys, rows = zip(*batch, strict=True)
                cache.put(keys, (row.astype(_STORAGE_DTYPE).tobytes() for row in rows))
                progress_bar.update(len(batch))
    stored_rows = [np.frombuffer(cache[image.content_hash], _STORAGE_DTYPE) for image in images]
    return np.array(stored_rows, np.float32)
