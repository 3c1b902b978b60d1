"""The types that models take as input: a post, its images and its modalities."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ImageSource = Path | bytes  # a file, or its content

MAX_CHARACTERS = 10_000

FUSED = "fused"
TEXT = "text"
IMAGE = "photo"
# The `Post` fields of each modality. Arrays of scores by modality are in this order.
MODALITIES = {
    FUSED: frozenset({"text", "tags", "time", "photos"}),
    TEXT: frozenset({"text", "tags", "time"}),
    IMAGE: frozenset({"photos"}),
}

_EMPTY_POST_INDEX = -1  # selects the NaN row that `UniquePosts.expand_scores` appends


@dataclass(frozen=True)
class PostImage:
    """An image, compared by the hash of its file.

    `pixels(image_size)` returns its center crop, with shape (image_size, image_size, 3).
    """

    content_hash: str
    load_pixels: Callable[[int], NDArray[np.uint8]] = field(compare=False, repr=False)


class Post(NamedTuple):
    """A preprocessed post."""

    text: str = ""  # cleaned and masked
    photos: tuple[PostImage, ...] = ()
    tags: str = ""  # the words of its hashtags and links
    time: float | None = None  # Unix time, in seconds
    # Set for a private training post: the only terms of `text` that a vocabulary may store.
    storable_terms: tuple[str, ...] | None = None

    @property
    def modality(self) -> str | None:
        """A key of `MODALITIES`, or None if the post has neither text nor images."""
        if self.text:
            return FUSED if self.photos else TEXT
        return IMAGE if self.photos else None

    def select_fields(self, fields: Collection[str]) -> Post:
        """Return a copy in which all fields but `fields` have their default values."""
        storable_terms = self.storable_terms if "text" in fields else None
        return Post(**{name: getattr(self, name) for name in fields}, storable_terms=storable_terms)


class UniquePosts:
    """The distinct non-empty posts of a batch, so that each is scored only once."""

    def __init__(self, posts: Sequence[Post]) -> None:
        index_by_post: dict[Post, int] = {}
        self._indices = [
            index_by_post.setdefault(post, len(index_by_post))
            if post.modality
            else _EMPTY_POST_INDEX
            for post in posts
        ]
        self.posts = list(index_by_post)

    def expand_scores(self, scores: Array) -> Array:
        """Map `scores` of shape (..., unique posts, classes) to all posts. Empty posts get NaN."""
        nan_row = np.full((*scores.shape[:-2], 1, scores.shape[-1]), np.nan, scores.dtype)
        return np.concatenate([scores, nan_row], axis=-2)[..., self._indices, :]
