"""Word tokenization and hazard word matching."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import regex

from crisisflow.text.caching import cache_short_strings

# Chinese and Japanese have no spaces, so each of their characters is one token.
WORD_PATTERN = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}\p{Hiragana}\p{Katakana}]+", regex.V1
)
_ASCII_WORD_PATTERN = re.compile(r"\w+", re.ASCII)


def _load_hazard_words() -> dict[str, list[str]]:
    content = Path(__file__).with_name("hazard_words.txt").read_text(encoding="utf-8")
    _, *sections = content.split("\n[")
    named_sections = (section.split("]\n", 1) for section in sections)
    return {name: patterns.split() for name, patterns in named_sections}


# Regular expressions that match whole words, by group name.
HAZARD_WORDS = _load_hazard_words()
_HAZARD_PATTERN = re.compile("|".join(chain.from_iterable(HAZARD_WORDS.values())))
# The characters of the Chinese and Japanese hazard words.
_HAZARD_CHARACTERS = {
    character
    for word in chain.from_iterable(HAZARD_WORDS.values())
    if len(WORD_PATTERN.findall(word)) == len(word)
    for character in word
}


def get_word_pattern(text: str) -> Any:
    """Return `WORD_PATTERN`, or for ASCII `text` an equivalent that is three times as fast."""
    return _ASCII_WORD_PATTERN if text.isascii() else WORD_PATTERN


def tokenize_words(text: str) -> list[str]:
    """Return the case-folded words of `text`."""
    words: list[str] = get_word_pattern(text).findall(text.casefold())
    return words


def list_ngrams(words: list[str]) -> list[str]:
    """Return `words`, followed by their space-joined bigrams."""
    return [*words, *map(" ".join, pairwise(words))]


@cache_short_strings
def is_hazard_word(word: str) -> bool:
    if word in _HAZARD_CHARACTERS:
        return True
    return bool(_HAZARD_PATTERN.fullmatch(strip_accents(word.casefold())))


def create_hazard_matcher(groups: Mapping[str, list[str]]) -> Callable[[list[str]], list[int]]:
    """Return a function from a post's words to the sorted 1-based indices of their `groups`.

    A word that is in several groups matches only the first.
    """
    pattern = re.compile("|".join(f"({'|'.join(patterns)})" for patterns in groups.values()))

    @cache_short_strings
    def find_group_index(word: str) -> int | None:
        match = pattern.fullmatch(strip_accents(word))
        return match.lastindex if match else None

    def match_groups(words: list[str]) -> list[int]:
        candidates = words
        if not "".join(words).isascii():
            # A Chinese or Japanese hazard word is two single-character tokens.
            pairs = map("".join, pairwise(words))
            candidates = [*words, *(pair for pair in pairs if len(pair) == 2)]
        return sorted(set(filter(None, map(find_group_index, candidates))))

    return match_groups


def strip_accents(text: str) -> str:
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFD", text)
    return "".join(character for character in decomposed if not unicodedata.combining(character))
