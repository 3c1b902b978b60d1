"""Normalize the words of posts and of place names in the same way."""

import tomllib
from pathlib import Path

import regex

from crisisflow.text.caching import cache_short_strings
from crisisflow.text.tokenization import strip_accents

# An initialism such as "U.S.", or a word. An apostrophe ends a word, which drops a possessive.
TOKEN_PATTERN = regex.compile(r"(?:\p{Lu}\.){2,4}+(?!\p{L})|U\.S\b|[\p{L}\p{M}]++|\d++")
EXTRA_NAMES = tomllib.loads(Path(__file__).with_name("names.toml").read_text(encoding="utf-8"))
_SPELLINGS: dict[str, str] = EXTRA_NAMES["spellings"]
# Letters that have no decomposition, and Arabic letters that writers interchange.
_LETTER_VARIANTS = str.maketrans("ıłøđةى", "ilodهي", "ـ.")


@cache_short_strings
def normalize_word(word: str) -> str:
    """Return `word` in lower case, without accents, and with "St" and the like expanded."""
    key = word.casefold().replace(".", "")
    if not key.isascii():
        key = strip_accents(key).translate(_LETTER_VARIANTS)
    return _SPELLINGS.get(key, key)


def normalize_place_name(name: str) -> str:
    """Return the gazetteer key of `name`: its normalized words, joined by spaces."""
    if name.isascii() and name.replace(" ", "").isalpha():  # most names, and much faster
        return " ".join([_SPELLINGS.get(word, word) for word in name.lower().split()])
    return " ".join(map(normalize_word, TOKEN_PATTERN.findall(name)))
