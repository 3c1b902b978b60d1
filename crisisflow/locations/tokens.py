"""Split a raw post into words, including those of its hashtags, with their offsets."""

import re
from itertools import pairwise
from typing import NamedTuple

import regex

from crisisflow.locations.gazetteer import Gazetteer, Word
from crisisflow.locations.words import TOKEN_PATTERN, normalize_word
from crisisflow.text.hashtags import split_hashtag

# Links, e-mail addresses, user names and HTML entities match without a group, and are skipped.
_ITEM_PATTERN = regex.compile(
    r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++|"
    r"(?:https?://|www\.)\S++|@[\w.]*\w|&\w{2,6};|#(?P<hashtag>\w++)"
    rf"|(?P<word>{TOKEN_PATTERN.pattern})"
)
_NAME_GAP_PATTERN = re.compile(r"[ \xa0]{0,2}#?|[-_'’]")
_SENTENCE_END_PATTERN = re.compile(r"[.!?:\n|\"“]")
_MIN_LONG_WORD_LENGTH = 4
_HEADLINE_FRACTION = 0.7
_ABBREVIATIONS = frozenset("saint fort mount santa santo brgy bgy dr mr mrs ms gov sen rep".split())


class Token(NamedTuple):
    """`gap` is the text since the previous token. `hashtag` is the start of its hashtag, or -1."""

    text: str
    key: str
    word: Word
    start: int
    end: int
    gap: str
    hashtag: int
    is_joined: bool  # whether it can continue a name that the previous token is part of

    @property
    def is_capitalized(self) -> bool:
        return self.text[0].isupper()

    @property
    def is_caseless(self) -> bool:
        """Whether its script has no capitals, such as Arabic."""
        return not self.text.isascii() and self.text.lower() == self.text.upper()


class TokenizedPost:
    """The tokens of a post. A run of them is given by the indices `first` and `stop`."""

    def __init__(self, text: str, gazetteer: Gazetteer) -> None:
        self.gazetteer = gazetteer
        self.tokens = _tokenize_text(text, gazetteer)
        self.keys = {token.key for token in self.tokens}
        words = [token.text for token in self.tokens if token.hashtag < 0]
        long_words = [word for word in words if len(word) >= _MIN_LONG_WORD_LENGTH]
        capitalized_count = sum(word[0].isupper() for word in long_words)
        self.is_headline = capitalized_count > max(3, _HEADLINE_FRACTION * len(long_words))
        # Written in lower case or in capitals throughout, so that case marks no name.
        self.is_uncased = not any(map(str.istitle, long_words[1:]))

    def get_previous_key(self, first: int) -> str:
        """Return the key of the token before `first`, unless punctuation separates them."""
        return self.tokens[first - 1].key if first and self.tokens[first].is_joined else ""

    def get_next_key(self, stop: int) -> str:
        """Return the key of the token at `stop`, unless punctuation or a "#" precedes it."""
        if stop >= len(self.tokens):
            return ""
        token = self.tokens[stop]
        return token.key if token.is_joined and "#" not in token.gap else ""

    def starts_sentence(self, index: int) -> bool:
        return index == 0 or bool(_SENTENCE_END_PATTERN.search(self.tokens[index].gap))

    def needs_no_capital(self, index: int) -> bool:
        """Test whether a capital at `index` would mark a name, and not a sentence or a headline."""
        return not (self.is_headline or self.starts_sentence(index))

    def is_embedded(self, first: int, stop: int) -> bool:
        """Test whether a run shares a hashtag with a token outside it."""
        edges = self.tokens[max(first - 1, 0) : first + 1], self.tokens[stop - 1 : stop + 1]
        return any(
            left.hashtag == right.hashtag >= 0 for edge in edges for left, right in pairwise(edge)
        )


def _tokenize_text(text: str, gazetteer: Gazetteer) -> list[Token]:
    tokens = []
    end = 0
    key = ""
    for match in _ITEM_PATTERN.finditer(text):
        group = match.lastgroup
        if not group:
            continue
        start = match.start(group)
        hashtag = start if group == "hashtag" else -1
        for part in (match[0],) if hashtag < 0 else _split_hashtag(match[group], gazetteer):
            start = text.index(part, start)
            gap = text[end:start]
            is_joined = (
                gap == " "
                or bool(_NAME_GAP_PATTERN.fullmatch(gap))
                or (key in _ABBREVIATIONS and gap in (".", ". "))
            )
            end = start + len(part)
            key = normalize_word(part)
            word = gazetteer.get_word(key)
            tokens.append(Token(part, key, word, start, end, gap, hashtag, is_joined))
            start = end
    return tokens


def _split_hashtag(tag: str, gazetteer: Gazetteer) -> list[str]:
    """Return the words of `tag`, or `tag` itself if it is a name."""
    key = normalize_word(tag)
    if gazetteer.find_entries(key) or gazetteer.find_entries(f"#{key}"):
        return [tag]
    return split_hashtag(tag).split()
