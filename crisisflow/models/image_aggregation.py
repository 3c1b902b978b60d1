"""Split posts into single images, and aggregate the images' scores by post."""

from collections.abc import Sequence

import numpy as np

from crisisflow.config.architectures import ImageConfig
from crisisflow.heads import Heads, split_by_head
from crisisflow.models.voting import select_max_positive
from crisisflow.types import Array, Post


def split_by_image(posts: Sequence[Post]) -> list[Post]:
    """Return one image-only post for each image of `posts`."""
    return [Post(photos=(image,)) for post in posts for image in post.photos]


def split_by_post(rows: Array, posts: Sequence[Post]) -> list[Array]:
    """Split `rows`, which has one item for each image of `posts`, into an array for each post."""
    return np.split(rows, np.cumsum([len(post.photos) for post in posts[:-1]], dtype=int))


def aggregate_scores(
    image_scores: Array, posts: Sequence[Post], config: ImageConfig, heads: Heads
) -> Array:
    """Reduce the first axis of `image_scores` from images to `posts`, by `config.several`."""
    scores_by_post = split_by_post(image_scores, posts)
    if config.several == "mean":
        return np.stack([scores.mean(axis=0) for scores in scores_by_post])
    return np.stack([_select_max_by_head(scores, heads) for scores in scores_by_post])


def _select_max_by_head(scores: Array, heads: Heads) -> Array:
    return np.concatenate(list(map(select_max_positive, split_by_head(scores, heads))), axis=-1)
