"""Decode images, and cache their pixels by the hash of the file's content."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from crisisflow.cache import SqliteCache
from crisisflow.errors import CrisisflowError
from crisisflow.types import ImageSource, PostImage

MAX_IMAGE_BYTES = 50 * 10**6
MAX_PIXELS = 64 * 10**6
MISSING_IMAGE_REASON = "is missing"
_TOO_MANY_PIXELS_REASON = f"is over {MAX_PIXELS // 10**6} megapixels"
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
_DECODE_BATCH_SIZE = 64
_DECODE_THREAD_COUNT = 4  # each thread may hold one full-size image in memory


class ImageError(CrisisflowError):
    """An image is unreadable. `reason` is the message without the image's name."""

    def __init__(self, source: ImageSource, reason: str) -> None:
        description = f"of {len(source):,} bytes" if isinstance(source, bytes) else source
        super().__init__(f"the image {description} {reason}")
        self.reason = reason


def hash_image(source: ImageSource) -> str:
    """Hash the encoded bytes of `source`. Raise ImageError if it is missing or too large."""
    try:
        if not isinstance(source, bytes) and not source.is_file():
            raise ImageError(source, MISSING_IMAGE_REASON)
        byte_count = len(source) if isinstance(source, bytes) else source.stat().st_size
        if byte_count > MAX_IMAGE_BYTES:
            raise ImageError(source, f"is over {MAX_IMAGE_BYTES // 10**6} MB")
        with _open_source(source) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
    except OSError as error:
        raise ImageError(source, f"cannot be opened ({error.strerror})") from error


def decode_image(source: ImageSource, image_size: int) -> NDArray[np.uint8]:
    """Return the center crop of `source` as RGB, with shape (image_size, image_size, 3).

    The EXIF orientation is applied. The format is detected from the content, not the file name.
    """
    size = (image_size, image_size)
    try:
        with _open_source(source) as stream, Image.open(stream, formats=_IMAGE_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ImageError(source, _TOO_MANY_PIXELS_REASON)
            image.draft("RGB", size)  # lets a JPEG decode at 1/2, 1/4 or 1/8 scale
            ImageOps.exif_transpose(image, in_place=True)
            return np.asarray(ImageOps.fit(_convert_to_rgb(image), size))
    except Image.DecompressionBombError as error:
        raise ImageError(source, _TOO_MANY_PIXELS_REASON) from error
    except UnidentifiedImageError as error:
        raise ImageError(source, f"is none of {', '.join(_IMAGE_FORMATS)}") from error
    except ImageError:
        raise
    except Exception as error:  # Pillow's decoders and EXIF parser raise many exception types
        raise ImageError(source, f"is corrupt or truncated ({error})") from error


class ImageStore:
    """A cache of decoded images in `cache_directory`, or in memory if that is None."""

    def __init__(self, cache_directory: Path | None) -> None:
        self._cache = SqliteCache(cache_directory / "pixels.sqlite" if cache_directory else None)

    def read_images[SourceT: ImageSource](
        self, sources: Iterable[SourceT], image_size: int
    ) -> Iterator[tuple[SourceT, PostImage | ImageError]]:
        """Yield each distinct item of `sources` with its image, or with its error."""
        unique_sources = dict.fromkeys(sources)
        with ThreadPoolExecutor(_DECODE_THREAD_COUNT) as pool:
            for batch in batched(unique_sources, _DECODE_BATCH_SIZE, strict=False):
                yield from self._read_batch(batch, image_size, pool).items()

    def get_image(self, source: ImageSource, content_hash: str) -> PostImage:
        """Return an image that was read before. It is decoded again only on a cache miss."""
        return PostImage(content_hash, partial(self._load_pixels, source, content_hash))

    def _read_batch[SourceT: ImageSource](
        self, sources: Sequence[SourceT], image_size: int, pool: ThreadPoolExecutor
    ) -> dict[SourceT, PostImage | ImageError]:
        content_hashes = {}
        hash_errors = {}
        for source in sources:
            try:
                content_hashes[source] = hash_image(source)
            except ImageError as error:
                hash_errors[source] = error.reason

        cache_keys = {
            source: _build_cache_key(content_hash, image_size)
            for source, content_hash in content_hashes.items()
        }
        source_by_key = {key: source for source, key in cache_keys.items()}
        missing_keys = self._cache.find_missing(source_by_key)
        outputs = pool.map(lambda key: _try_decode(source_by_key[key], image_size), missing_keys)
        decode_errors = {}
        for key, output in zip(missing_keys, outputs, strict=True):
            if isinstance(output, str):
                decode_errors[key] = output
            else:
                self._cache.put([key], [output])

        results: dict[SourceT, PostImage | ImageError] = {}
        for source in sources:
            reason = hash_errors.get(source) or decode_errors.get(cache_keys[source])
            if reason:
                # A new exception: a raised one's traceback would keep this frame's pixels alive.
                results[source] = ImageError(source, reason)
            else:
                results[source] = self.get_image(source, content_hashes[source])
        return results

    def _load_pixels(
        self, source: ImageSource, content_hash: str, image_size: int
    ) -> NDArray[np.uint8]:
        key = _build_cache_key(content_hash, image_size)
        if self._cache.find_missing([key]):
            self._cache.put([key], [decode_image(source, image_size).tobytes()])
        return np.frombuffer(self._cache[key], np.uint8).reshape(image_size, image_size, 3)


def _open_source(source: ImageSource) -> io.BytesIO | io.BufferedReader:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # `convert` would clip 16-bit values to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _try_decode(source: ImageSource, image_size: int) -> bytes | str:
    """Return the pixels of `source` as bytes or, if decoding fails, the reason as a string."""
    try:
        return decode_image(source, image_size).tobytes()
    except ImageError as error:
        return error.reason


def _build_cache_key(content_hash: str, image_size: int) -> str:
    return f"{content_hash} {image_size}"
