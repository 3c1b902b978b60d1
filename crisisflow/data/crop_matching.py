"""Find the images that are crops of one another, which a perceptual hash misses.

Embeddings give the candidates. Different images of one subject have similar embeddings too, so
template matching verifies each candidate.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.fft import irfft2, rfft2
from scipy.ndimage import gaussian_filter, uniform_filter

from crisisflow.cache import SqliteCache
from crisisflow.types import Array, PostImage

_MIN_COSINE_SIMILARITY = 0.7
_MIN_CORRELATION = 0.92  # unrelated drawings of a few shapes reach 0.91
_CACHE_VERSION = 1  # increase it when `_is_crop_pair` gives the same images another result
_PAIR_BATCH_SIZE = 2**22
# The template is the center of a thumbnail. The other image is searched at each of these sizes.
_THUMBNAIL_SIZE = 32
_TEMPLATE_SIZE = 16
_SEARCH_SIZES = range(_THUMBNAIL_SIZE, 50, 2)
# In pixels. The filter removes details that a small misalignment changes, and broad gradients,
# such as from sky to ground, which unrelated images share.
_BAND_PASS_SIGMAS = (0.7, 2)


def link_crops(
    images: Sequence[PostImage],
    embeddings: Array,
    groups: Array,
    image_size: int,
    cache_directory: Path | None,
) -> Array:
    """Return the edges, of shape (2, edge count), between indices of `images` that are crops.

    Each image is compared with its nearest neighbor by `embeddings`, outside its own of `groups`.
    """
    cache = SqliteCache(cache_directory / "crops.sqlite" if cache_directory else None)
    edges = []
    for pair in sorted(set(_iterate_nearest_neighbors(embeddings, groups))):
        first, second = (images[index] for index in pair)
        key = f"{first.content_hash} {second.content_hash} {image_size} {_CACHE_VERSION}"
        if cache.find_missing([key]):
            cache.put([key], [bytes([_is_crop_pair(first, second, image_size)])])
        if any(cache[key]):
            edges.append(pair)
    return np.array(edges, int).reshape(-1, 2).T


def _iterate_nearest_neighbors(embeddings: Array, groups: Array) -> Iterator[tuple[int, int]]:
    """Yield the sorted indices of each row and its nearest neighbor, if they are similar enough."""
    vectors = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(min=1e-12)
    batch_size = _PAIR_BATCH_SIZE // len(vectors) + 1
    for start in range(0, len(vectors), batch_size):
        rows = slice(start, start + batch_size)
        similarities = vectors[rows] @ vectors.T
        similarities[groups[rows, None] == groups] = -1
        for offset, neighbor in enumerate(similarities.argmax(axis=1).tolist()):
            if similarities[offset, neighbor] >= _MIN_COSINE_SIMILARITY:
                yield min(start + offset, neighbor), max(start + offset, neighbor)


def _is_crop_pair(first: PostImage, second: PostImage, image_size: int) -> bool:
    """Return whether either image is a crop of the other."""
    squares = (Image.fromarray(image.load_pixels(image_size)) for image in (first, second))
    return any(
        correlation >= _MIN_CORRELATION
        for crop, original in permutations(square.convert("L").reduce(2) for square in squares)
        for correlation in _match_template(crop, original)
    )


def _match_template(crop: Image.Image, original: Image.Image) -> Iterator[float]:
    """Yield, by scale, the peak normalized cross-correlation with the center of `crop`."""
    start = (_THUMBNAIL_SIZE - _TEMPLATE_SIZE) // 2
    center = slice(start, start + _TEMPLATE_SIZE)
    template = _filter_thumbnail(crop, _THUMBNAIL_SIZE)[center, center]
    for size in _SEARCH_SIZES:
        thumbnail = _filter_thumbnail(original, size)
        shape = thumbnail.shape
        products = irfft2(rfft2(thumbnail) * rfft2(template, shape).conj(), shape)
        energies = uniform_filter(thumbnail**2, _TEMPLATE_SIZE, origin=-_TEMPLATE_SIZE // 2)
        valid = slice(size - _TEMPLATE_SIZE + 1)
        # The lower bound keeps a blank region from matching anything.
        norms = np.sqrt((energies[valid, valid] * (template**2).mean()).clip(min=1))
        yield float((products[valid, valid] / norms).max() / template.size)


def _filter_thumbnail(image: Image.Image, size: int) -> Array:
    """Resize `image`, and apply a band-pass filter, whose output has a mean near zero."""
    pixels = np.asarray(image.resize((size, size)), np.float32)
    fine, coarse = (gaussian_filter(pixels, sigma) for sigma in _BAND_PASS_SIGMAS)
    return np.asarray(fine - coarse)
