"""Recognize repeats of a post in a stream: retweets, truncated copies and near-duplicates.

Requests often follow a template, and differ only in a street or a number. Similarity alone, as in
`data.deduplication`, would merge them and hide one. So a repeat may add or omit words, but not
replace one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from crisisflow.config.preprocessing import CleaningConfig
from crisisflow.serving.scored_posts import ScoredPost
from crisisflow.text.cleaning import clean_text
from crisisflow.text.tokenization import tokenize_words

_MIN_SIMILARITY = 0.6  # the Jaccard index of two word sets
_MIN_QUOTED_WORD_COUNT = 6
_MAX_CANDIDATES_PER_WORD = 50  # keeps the time for each post constant
_MAX_EXTRA_LINES = 5
_AID_PREFIX = "aid:"
_CLEANING_CONFIG = CleaningConfig(
    html="drop", links="drop", emails="drop", mentions="drop", hashtags="split", emoji="drop"
)
_QUOTE_MARKER = re.compile(r"\b[RM]T:? ?@\w+:?")
_DIGIT = re.compile(r"\d")
_TRUNCATED_WORD = re.compile(r"(?<!\w)\w+\.{3}$")
_FILLER_WORDS = frozenset(
    "again an and asap fwd guys kindly now omg please pls plz po repost retweet rt share the "
    "thanks urgent via".split()
)


class Fingerprint(NamedTuple):
    """The content `words` of a post, and its `details`: numbers, locations and aid types."""

    words: frozenset[str]
    details: frozenset[str]

    @classmethod
    def from_post(cls, post: ScoredPost) -> Fingerprint:
        comment, *quotes = _QUOTE_MARKER.split(post.text)
        comment_words = _extract_words(comment)
        quoted_words = frozenset().union(*map(_extract_words, quotes))
        words = comment_words | quoted_words
        details = {word for word in words if _DIGIT.search(word)}
        for location in post.locations:
            details |= words & _extract_words(location)
        if len(quoted_words) >= _MIN_QUOTED_WORD_COUNT:
            words = quoted_words | details  # a comment on a retweet adds only its details
        details.update(_AID_PREFIX + label for label in post.aid)
        return cls(words or frozenset([post.text]), frozenset(details))

    def is_similar(self, other: Fingerprint) -> bool:
        """Test whether one word set contains the other, and is not much larger."""
        smaller, larger = sorted([self.words, other.words], key=len)
        return len(smaller) >= _MIN_SIMILARITY * len(larger) and smaller <= larger

    def adds_details(self, other: Fingerprint) -> bool:
        return self.words != other.words and not self.details - other.words <= other.details


class FingerprintIndex[ValueT]:
    """An inverted index that finds the values of similar fingerprints."""

    def __init__(self) -> None:
        self._entries: dict[frozenset[str], tuple[Fingerprint, ValueT]] = {}
        self._keys_by_word: dict[str, list[frozenset[str]]] = defaultdict(list)

    def add(self, fingerprint: Fingerprint, value: ValueT) -> None:
        if fingerprint.words not in self._entries:
            for word in fingerprint.words:
                self._keys_by_word[word].append(fingerprint.words)
        self._entries[fingerprint.words] = fingerprint, value

    def find_similar(self, fingerprint: Fingerprint) -> Iterator[tuple[Fingerprint, ValueT]]:
        """Yield the entries that are similar to `fingerprint`, starting with an equal one."""
        words = fingerprint.words
        if words in self._entries:
            yield self._entries[words]
        # A similar set lacks few of `words`, so it has one of the rarest.
        key_lists = sorted((self._keys_by_word.get(word, []) for word in sorted(words)), key=len)
        max_missing_count = len(words) - int(_MIN_SIMILARITY * len(words))
        candidates = dict.fromkeys(
            key
            for keys in key_lists[: max_missing_count + 1]
            for key in keys[-_MAX_CANDIDATES_PER_WORD:]
            if key < words or key > words
        )
        for key in candidates:
            if fingerprint.is_similar(self._entries[key][0]):
                yield self._entries[key]


@dataclass(slots=True)
class PostGroup:
    """A post and its repeats. `post` is the most complete, and `score` is the highest."""

    post: ScoredPost
    fingerprint: Fingerprint
    score: float
    post_count: int = 0
    first_time: float | None = None
    last_time: float | None = None
    lines: list[int] = field(default_factory=list)  # of the first few posts

    @property
    def other_lines(self) -> list[int]:
        return [line for line in self.lines if line != self.post.line]

    def add_post(self, post: ScoredPost, fingerprint: Fingerprint) -> None:
        if fingerprint.words > self.fingerprint.words:
            self.post = post
            self.fingerprint = fingerprint
        self.score = max(self.score, post.score)
        self.post_count += 1
        if len(self.lines) <= _MAX_EXTRA_LINES:
            self.lines.append(post.line)
        if post.time is not None:
            self.first_time = min(post.time, self.first_time or post.time)
            self.last_time = max(post.time, self.last_time or post.time)


class PostGroups:
    """Merges repeats, and keeps the `capacity` groups with the highest scores."""

    def __init__(self, capacity: int) -> None:
        self.post_count = 0  # includes the posts of evicted groups
        self._capacity = capacity
        self._groups: list[PostGroup] = []
        self._index = FingerprintIndex[PostGroup]()
        self._min_score = float("-inf")

    def add_post(self, post: ScoredPost) -> None:
        self.post_count += 1
        if post.score < self._min_score:
            return
        fingerprint = Fingerprint.from_post(post)
        group = self._find_group(fingerprint)
        if not group:
            group = PostGroup(post, fingerprint, post.score)
            self._groups.append(group)
        group.add_post(post, fingerprint)
        if group.post is post:
            self._index.add(fingerprint, group)
        if len(self._groups) > 1.5 * self._capacity:
            self._evict_groups()

    def list_groups(self) -> list[PostGroup]:
        """Return the groups by descending score, and then in the order of the feed."""
        return sorted(self._groups, key=lambda group: -group.score)[: self._capacity]

    def count_omitted_posts(self) -> int:
        """Count the posts that are in none of `list_groups`."""
        return self.post_count - sum(group.post_count for group in self.list_groups())

    def _find_group(self, fingerprint: Fingerprint) -> PostGroup | None:
        """Return the group that `fingerprint` repeats or completes."""
        for _, group in self._index.find_similar(fingerprint):
            # A more complete post may have replaced the indexed one.
            if fingerprint.is_similar(group.fingerprint):
                return group
        return None

    def _evict_groups(self) -> None:
        self._groups = self.list_groups()
        self._min_score = self._groups[-1].score
        self._index = FingerprintIndex()
        for group in self._groups:
            self._index.add(group.fingerprint, group)


def clean_post_text(text: str) -> str:
    """Remove what varies between copies of `text`: markup, links, mentions and emoji."""
    return clean_text(text, _CLEANING_CONFIG)


def _extract_words(text: str) -> frozenset[str]:
    """Return the words of `text` without filler, and each number with the word before it.

    The pairs distinguish `block 5 lot 12` from `block 12 lot 5`.
    """
    cleaned_text = _TRUNCATED_WORD.sub("", clean_post_text(text))
    words = [word for word in tokenize_words(cleaned_text) if word not in _FILLER_WORDS]
    pairs = [" ".join(pair) for pair in pairwise(words) if pair[1].isdigit()]
    return frozenset([*words, *pairs])
