"""Replace long posts with their windows, and reduce the windows' scores to one per post."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, cycle, islice

import numpy as np

from crisisflow.heads import Heads, split_by_head
from crisisflow.models.constraints import get_negative_indices
from crisisflow.text.windows import TokenLimit
from crisisflow.types import Array, Post

_MAX_BATCH_CHARACTERS = 1_000_000


class WindowedBatch[ItemT]:
    """A batch in which each item in `windows_by_index` is replaced with its windows, in order."""

    def __init__(self, items: Sequence[ItemT], windows_by_index: Mapping[int, list[ItemT]]) -> None:
        self.windows = list(items)
        self._window_counts = np.ones(len(items), int)
        self._long_indices = list(windows_by_index)
        if windows_by_index:
            groups = [windows_by_index.get(index, [item]) for index, item in enumerate(items)]
            self.windows = list(chain.from_iterable(groups))
            self._window_counts = np.array(list(map(len, groups)))
        self._starts = np.cumsum(self._window_counts) - self._window_counts

    @property
    def item_indices(self) -> Array:
        """The index of each window's item."""
        return np.repeat(np.arange(len(self._starts)), self._window_counts)

    def select_top_windows(self, priorities: Array) -> Array:
        """Return the index of each item's window with the highest value in `priorities`.

        The last axis of `priorities` is the windows, and that of the result is the items.
        """
        indices = np.tile(self._starts, (*priorities.shape[:-1], 1))
        for index in self._long_indices:
            start = self._starts[index]
            end = start + self._window_counts[index]
            indices[..., index] += priorities[..., start:end].argmax(axis=-1)
        return indices

    def pool_scores(
        self, scores: Array, negative_indices: Sequence[int], is_candidate: Array | bool = True
    ) -> Array:
        """Reduce probabilities of shape (..., windows, classes) to (..., items, classes).

        An item gets the scores of its window that is least probably of a class in
        `negative_indices` or, if there is no such class, of its most confident window. Only the
        windows in the mask `is_candidate` are considered.
        """
        if not self._long_indices:
            return scores
        if negative_indices:
            priorities = -scores[..., list(negative_indices)].sum(axis=-1)
        else:
            priorities = scores.max(axis=-1)
        indices = self.select_top_windows(np.where(is_candidate, priorities, -np.inf))
        return np.take_along_axis(scores, indices[..., None], axis=-2)

    def pool_heads(self, scores: Array, heads: Heads) -> Array:
        """Apply `pool_scores` to each of `heads`, which may select different windows."""
        pooled_scores = [
            self.pool_scores(head_scores, get_negative_indices(list(head)))
            for head, head_scores in zip(heads, split_by_head(scores, heads), strict=True)
        ]
        return np.concatenate(pooled_scores, axis=-1)


def slice_by_characters(texts: Sequence[str]) -> Iterator[slice]:
    """Yield consecutive slices of `texts` of bounded total length, which bounds their windows."""
    start = 0
    character_count = 0
    for end, text in enumerate(texts, 1):
        character_count += len(text)
        if character_count >= _MAX_BATCH_CHARACTERS or end == len(texts):
            yield slice(start, end)
            start = end
            character_count = 0


def split_posts(posts: Sequence[Post], token_limit: TokenLimit) -> WindowedBatch[Post]:
    """Split the posts whose text or tags exceed `token_limit`. Each window has the other fields."""
    text_windows = token_limit.split_texts([post.text for post in posts])
    tag_windows = token_limit.split_texts([post.tags for post in posts])
    windows_by_index = {}
    for index in text_windows | tag_windows:
        post = posts[index]
        texts = text_windows.get(index, [post.text])
        tags = tag_windows.get(index, [post.tags])
        pairs = islice(zip(cycle(texts), cycle(tags)), max(len(texts), len(tags)))
        windows_by_index[index] = [post._replace(text=text, tags=tag) for text, tag in pairs]
    return WindowedBatch(posts, windows_by_index)
