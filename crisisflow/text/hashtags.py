"""Split hashtags into words: `PrayForBohol` at its capitals, `yycflood` by word frequencies."""

import math
from bisect import bisect_left
from functools import cache
from itertools import groupby

import regex
import wordninja

from crisisflow.text.caching import cache_short_strings
from crisisflow.text.tokenization import is_hazard_word

_BOUNDARY_PATTERN = regex.compile(
    r"_+|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})|(?<=\p{L})(?=\d)|(?<=\d)(?=\p{L})"
)
# Without the lookbehind, a run of capitals is rescanned from each letter, in quadratic time.
_ACRONYM_WORD_PATTERN = regex.compile(r"(?<![A-Z])([A-Z]{2,}+)([a-z]{3,})")
_SHORT_WORDS = frozenset("i be by go in is it me my no of on to up us we".split())
_MIN_SEGMENTED_LENGTH = 6
_MIN_MEAN_WORD_LENGTH = 3.5
_WORD_COSTS: dict[str, float] = wordninja.DEFAULT_LANGUAGE_MODEL._wordcost


@cache_short_strings
def split_hashtag(tag: str) -> str:
    """Return the space-separated words of `tag`, which has no leading "#"."""
    parts = _BOUNDARY_PATTERN.split(_ACRONYM_WORD_PATTERN.sub(_split_after_acronym, tag))
    return " ".join(word for part in parts if part for word in _segment_part(part))


def segment_words(letters: str) -> list[str]:
    """Return `wordninja.split(letters)` for a string of ASCII letters.

    wordninja looks up 58 substrings at every index. This search stops at the first substring that
    is not a prefix of a dictionary word.
    """
    vocabulary = _get_sorted_vocabulary()
    lowercase = letters.lower()
    costs = [0.0] + [math.inf] * len(letters)
    word_starts = list(range(-1, len(letters)))  # by end index
    for start in range(len(letters)):
        for end in range(start + 1, len(letters) + 1):
            candidate = lowercase[start:end]
            if candidate in _WORD_COSTS:
                cost = costs[start] + _WORD_COSTS[candidate]
                if cost <= costs[end]:  # on a tie, the shorter word wins
                    costs[end] = cost
                    word_starts[end] = start
            elif not vocabulary[bisect_left(vocabulary, candidate)].startswith(candidate):
                break
    words = []
    end = len(letters)
    while end:
        words.append(letters[word_starts[end] : end])
        end = word_starts[end]
    return words[::-1]


@cache
def _get_sorted_vocabulary() -> list[str]:
    """Return the dictionary words, and a sentinel that sorts after any ASCII letters."""
    return sorted([*_WORD_COSTS, "~"])


def _split_after_acronym(match: regex.Match[str]) -> str:
    """Insert a boundary in `ABflood`, but not in `NSWFires`, whose last capital starts a word."""
    capitals, suffix = match.groups()
    last_capital_starts_word = len(segment_words(capitals[-1] + suffix)) == 1
    suffix_is_word = len(segment_words(suffix)) == 1
    if suffix_is_word and not last_capital_starts_word:
        return f"{capitals}_{suffix}"
    return str(match[0])


def _segment_part(part: str) -> list[str]:
    """Split `part`, which has no case or digit boundary, if the result is plausible English."""
    if len(part) < _MIN_SEGMENTED_LENGTH or not (part.isascii() and part.isalpha()):
        return [part]
    segments = segment_words(part)
    if any(map(is_hazard_word, segments)):
        # A hazard word is often next to a code that is not in the dictionary, such as "yyc".
        return _merge_non_words(segments)
    # The dictionary is English, and would oversegment names and other languages.
    is_english = all(map(_is_word, segments)) and len(part) / len(segments) >= _MIN_MEAN_WORD_LENGTH
    is_name = part.istitle() and len(segments) == 2
    return segments if is_english and not is_name and not is_hazard_word(part) else [part]


def _merge_non_words(segments: list[str]) -> list[str]:
    merged: list[str] = []
    for is_word, group in groupby(segments, key=_is_word):
        if is_word:
            merged.extend(group)
        else:
            merged.append("".join(group))
    return merged


def _is_word(segment: str) -> bool:
    return len(segment) > 2 or segment.lower() in _SHORT_WORDS
