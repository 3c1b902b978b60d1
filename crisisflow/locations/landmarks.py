"""Recognize streets and landmarks by their wording. The gazetteer has neither."""

from crisisflow.locations.matching import (
    ARABIC_ARTICLE,
    MAX_FUNCTION_WORD_RANK,
    NameMatch,
    list_spellings,
    match_name,
)
from crisisflow.locations.tokens import TokenizedPost
from crisisflow.locations.vocabulary import (
    BUILDING_SUFFIXES,
    DIRECTIONS,
    DIVISION_SUFFIXES,
    LANDMARK_PREFIXES,
    LANDMARK_SUFFIXES,
    PREPOSITIONS,
    STREET_SUFFIXES,
)
from crisisflow.text.tokenization import is_hazard_word

_MAX_WORDS_BEFORE_SUFFIX = 3
_MAX_WORDS_AFTER_PREFIX = 2


def match_landmark(post: TokenizedPost, name: NameMatch) -> int:
    """Return the stop of a landmark that starts where `name` does, or 0. `name` may be empty."""
    token = post.tokens[name.first]
    if name.entries and post.get_next_key(name.stop) in STREET_SUFFIXES:
        is_dictionary_word = name.stop == name.first + 1 and token.word.is_common
        if token.is_capitalized or not is_dictionary_word:
            return name.stop + 1
    if token.is_caseless:
        return _match_arabic(post, name.first)
    if token.key in LANDMARK_PREFIXES and token.is_capitalized:
        return _match_prefixed(post, name.first)
    return _match_suffixed(post, name)


def _match_prefixed(post: TokenizedPost, first: int) -> int:
    """Match "Lake Louise" or "University of Santo Tomas"."""
    name_first = first + 2 if post.get_next_key(first + 1) == "of" else first + 1
    stop = 0
    for index in range(name_first, name_first + _MAX_WORDS_AFTER_PREFIX):
        if not (post.get_next_key(index) and _is_name_part(post, index)):
            break
        stop = index + 1
    return stop


def _match_suffixed(post: TokenizedPost, name: NameMatch) -> int:
    """Match capitalized words that end in a suffix, such as "Mill Lane"."""
    tokens = post.tokens
    first = name.first
    token = tokens[first]
    if len(token.key) == 1 or not (token.is_capitalized and _is_name_part(post, first)):
        return 0
    if token.word.is_common and not name.entries and post.starts_sentence(first):
        return 0
    stop = 0
    for index in range(first + 1, first + 1 + _MAX_WORDS_BEFORE_SUFFIX):
        key = post.get_next_key(index)
        if not (key and tokens[index].is_capitalized):
            break
        if key in LANDMARK_SUFFIXES:
            stop = index + 1
        elif stop or not (key == "high" or _is_name_part(post, index)):  # as in "High School"
            break
    if not stop:
        return 0
    suffix = tokens[stop - 1].key
    if name.entries:
        is_division = stop == name.stop + 1 and suffix in DIVISION_SUFFIXES
        return 0 if is_division else stop
    is_generic = all(token.word.is_common for token in tokens[first:stop])
    return 0 if is_generic and suffix in BUILDING_SUFFIXES else stop


def _match_arabic(post: TokenizedPost, first: int) -> int:
    """Match a prefix such as "bridge" before a gazetteer name or a word with the article."""
    index = first + 1
    if LANDMARK_PREFIXES.isdisjoint(list_spellings(post.tokens[first].key)):
        return 0
    if index == len(post.tokens) or not post.tokens[index].is_joined:
        return 0
    name = match_name(post, index)
    if name.entries:
        return name.stop
    return index + 1 if post.tokens[index].key.startswith(ARABIC_ARTICLE) else 0


def _is_name_part(post: TokenizedPost, index: int) -> bool:
    token = post.tokens[index]
    if token.text.islower() or token.key in PREPOSITIONS or is_hazard_word(token.key):
        return False
    if token.hashtag >= 0 or post.is_headline:
        return not token.word.is_common
    return token.word.rank > MAX_FUNCTION_WORD_RANK or token.key in DIRECTIONS
