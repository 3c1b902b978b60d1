"""Match the tokens of a post to gazetteer names, and recognize rare words that may be others."""

import re
from typing import NamedTuple

from crisisflow.locations.gazetteer import Entry
from crisisflow.locations.tokens import TokenizedPost
from crisisflow.locations.vocabulary import CUES, LANDMARK_PREFIXES, NEVER_NAMES
from crisisflow.text.tokenization import is_hazard_word

MAX_CODE_LENGTH = 3
MAX_FUNCTION_WORD_RANK = 150
ARABIC_ARTICLE = "ال"
_ARABIC_CLITIC_PATTERN = re.compile("(?:و?(?P<preposition>[بل])|[وف])(?=...)")
_MAX_NAME_WORDS = 6
_MAX_FREQUENT_WORD_RANK = 1000
_MIN_RARE_WORD_RANK = 30_000
_MIN_POSSESSIVE_LENGTH = 6


class NameMatch(NamedTuple):
    """The tokens from index `first` to before `stop`. It is empty if it has no `entries`."""

    first: int
    stop: int
    key: str = ""
    entries: tuple[Entry, ...] = ()

    @property
    def is_major(self) -> bool:
        return any(entry.is_major for entry in self.entries)


def is_ordinary_word(post: TokenizedPost, index: int) -> bool:
    """Test quickly for a lower-case dictionary word that starts no mention, as most tokens are."""
    token = post.tokens[index]
    gazetteer = post.gazetteer
    if not (token.word.is_common and token.text.islower()) or token.hashtag >= 0:
        return False
    if post.get_previous_key(index) in CUES or token.key in LANDMARK_PREFIXES:
        return False
    if gazetteer.has_longer_name(token.key):
        key = f"{token.key} {post.get_next_key(index + 1)}"
        if gazetteer.find_entries(key) or gazetteer.has_longer_name(key):
            return False
    entries = gazetteer.find_entries(token.key) if post.is_uncased else ()
    return not any(entry.is_major for entry in entries)


def match_name(post: TokenizedPost, first: int) -> NameMatch:
    """Return the longest gazetteer name that starts at the token `first`."""
    token = post.tokens[first]
    for key in list_spellings(token.key):
        match = _match_phrase(post, first, key) or _match_word(post, first, key)
        if match:
            return match
    is_name = token.is_capitalized and not token.word.is_common
    if is_name and (entries := _find_possessive_entries(post, token.key)):
        return NameMatch(first, first + 1, token.key, entries)
    return NameMatch(first, first)


def is_rare_name(post: TokenizedPost, index: int) -> bool:
    """Test for a word that is neither in the dictionary nor frequent, nor a plural of one."""
    token = post.tokens[index]
    min_length = MAX_CODE_LENGTH if token.text.isupper() else MAX_CODE_LENGTH + 1
    if len(token.key) < min_length or token.is_caseless or not token.key.isalpha():
        return False
    if token.word.is_common or token.word.rank < _MIN_RARE_WORD_RANK:
        return False
    if is_hazard_word(token.key) or token.key in NEVER_NAMES:
        return False
    return post.gazetteer.get_word(token.key.removesuffix("s")).rank >= _MIN_RARE_WORD_RANK


def list_spellings(key: str) -> tuple[str, ...]:
    """Return `key`, then for an Arabic word its form without a conjunction or a preposition."""
    clitic = None if key.isascii() else _ARABIC_CLITIC_PATTERN.match(key)
    if not clitic:
        return (key,)
    stem = key[clitic.end() :]
    is_article_elided = clitic["preposition"] == stem[0] == "ل"
    return key, ARABIC_ARTICLE + stem[1:] if is_article_elided else stem


def _match_phrase(post: TokenizedPost, first: int, key: str) -> NameMatch | None:
    match = None
    for index in range(first + 1, min(first + _MAX_NAME_WORDS, len(post.tokens))):
        if not (post.tokens[index].is_joined and post.gazetteer.has_longer_name(key)):
            break
        key = f"{key} {post.tokens[index].key}"
        entries = post.gazetteer.find_entries(key) or _find_possessive_entries(post, key)
        if entries:
            match = NameMatch(first, index + 1, key, entries)
    return match


def _match_word(post: TokenizedPost, index: int, key: str) -> NameMatch | None:
    """Match a name of one word, or a longer one without its spaces, as in #PortArthur."""
    token = post.tokens[index]
    if key in NEVER_NAMES or len(key) == 1:
        return None
    entries = post.gazetteer.find_entries(key)
    if not entries and (token.hashtag >= 0 or not token.word.is_common):
        entries = post.gazetteer.find_entries(f"#{key}")
    if not entries or is_hazard_word(token.key):
        return None
    needs_code_form = len(key) < MAX_CODE_LENGTH or token.word.rank <= MAX_FUNCTION_WORD_RANK
    if needs_code_form and not _is_written_as_code(post, index):
        return None
    return NameMatch(index, index + 1, key, entries)


def _is_written_as_code(post: TokenizedPost, index: int) -> bool:
    """Accept "US" and "houston tx", but neither "us" nor "HELP US"."""
    token = post.tokens[index]
    is_frequent = token.word.rank <= _MAX_FREQUENT_WORD_RANK
    if not token.text.isupper():
        return not is_frequent and ("," in token.gap or post.is_uncased)
    follows_capitals = post.get_previous_key(index) and post.tokens[index - 1].text.isupper()
    return not (is_frequent and follows_capitals)


def _find_possessive_entries(post: TokenizedPost, key: str) -> tuple[Entry, ...]:
    """Match a possessive without its apostrophe, such as "Floridas", for a major place."""
    if not key.endswith("s") or len(key) < _MIN_POSSESSIVE_LENGTH:
        return ()
    return tuple(entry for entry in post.gazetteer.find_entries(key[:-1]) if entry.is_major)
