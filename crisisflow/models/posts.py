"""Build a `Post` in the same way for training and for inference."""

from collections.abc import Collection, Iterable

from crisisflow.text.cleaning import extract_tag_words
from crisisflow.types import Post, PostImage


def build_post(
    masked_text: str,
    raw_text: str,
    images: Iterable[PostImage],
    timestamp: float | None,
    input_fields: Collection[str],
) -> Post:
    """Return the post. Tags are extracted from `raw_text` only if `input_fields` has `tags`."""
    tags = extract_tag_words(raw_text) if "tags" in input_fields else ""
    return Post(masked_text, tuple(images), tags, timestamp)
