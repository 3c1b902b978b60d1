"""Split a text that exceeds a model's token limit into overlapping windows."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import regex

type Span = tuple[int, int]  # start and end, in characters

# About a tweet. A window of `max_tokens` would dilute a request in the text around it.
WINDOW_SIZE = 24
# A window's unit: a word, a punctuation mark, or a character of a script without spaces. A long
# run of letters is several units, so a window has a bounded length in any script.
UNIT_PATTERN = regex.compile(r"[\w--\p{Han}\p{Hiragana}\p{Katakana}]{1,24}|\S", regex.V1)
_ASCII_UNIT_PATTERN = re.compile(r"\w{1,24}|\S")  # equivalent for ASCII, and faster
_MAX_SPECIAL_TOKEN_COUNT = 4  # such as [CLS], [SEP] and SentencePiece's leading space


@dataclass(frozen=True)
class TokenLimit:
    """The most tokens that a model reads in one pass, and its test of texts against that limit."""

    max_tokens: int
    check_overflow: Callable[[list[str]], list[bool]]

    @classmethod
    def from_tokenizer(
        cls, max_tokens: int, tokenize: Callable[[str], Sequence[object]]
    ) -> TokenLimit:
        return cls(max_tokens, lambda texts: [len(tokenize(text)) > max_tokens for text in texts])

    def find_long_texts(self, texts: Sequence[str]) -> list[int]:
        """Return the indices of the `texts` that have more than `max_tokens` tokens."""
        # An ASCII character is at most one token, so most posts need no tokenization.
        max_length = max(0, self.max_tokens - _MAX_SPECIAL_TOKEN_COUNT)
        indices = [
            index
            for index, text in enumerate(texts)
            if len(text) > max_length or not text.isascii()
        ]
        if not indices:
            return []
        return list(compress(indices, self.check_overflow([texts[index] for index in indices])))

    def list_spans(self, text: str, window_size: int = WINDOW_SIZE) -> list[Span]:
        """Return sorted windows of at most `window_size` units that cover `text` and each fit."""
        fitting_spans: set[Span] = set()
        spans = list_window_spans(text, window_size)
        while spans:
            long_indices = self.find_long_texts([text[start:end] for start, end in spans])
            # One character cannot be split, whatever its token count.
            long_spans = {
                spans[index] for index in long_indices if spans[index][1] - spans[index][0] > 1
            }
            fitting_spans |= set(spans) - long_spans
            spans = list({half for span in long_spans for half in _halve_span(text, span)})
        return sorted(fitting_spans)

    def split_texts(
        self, texts: Sequence[str], window_size: int = WINDOW_SIZE
    ) -> dict[int, list[str]]:
        """Return the unique windows of each text over the limit, keyed by index in `texts`."""
        return {
            index: list(dict.fromkeys(texts[index][start:end] for start, end in spans))
            for index in self.find_long_texts(texts)
            if (spans := self.list_spans(texts[index], window_size))
        }


def list_units(text: str) -> list[str]:
    """Return the matches of `UNIT_PATTERN` in `text`."""
    return (_ASCII_UNIT_PATTERN if text.isascii() else UNIT_PATTERN).findall(text)


# For a model that reads any length. A subword tokenizer yields at least a token per unit and two
# special tokens, so a post that fits the default encoder's 96 tokens also fits this limit.
DEFAULT_TOKEN_LIMIT = TokenLimit.from_tokenizer(94, list_units)


def list_window_spans(
    text: str, window_size: int, unit_pattern: regex.Pattern[str] = UNIT_PATTERN
) -> list[Span]:
    """Return windows of `window_size` matches of `unit_pattern`, each overlapping half the next."""
    return _group_units([match.span() for match in unit_pattern.finditer(text)], window_size)


def _group_units(units: list[Span], window_size: int) -> list[Span]:
    if not units:
        return []
    window_size = min(window_size, len(units))
    last_start = len(units) - window_size
    starts = [*range(0, last_start, math.ceil(window_size / 2)), last_start]
    return [(units[start][0], units[start + window_size - 1][1]) for start in starts]


def _halve_span(text: str, span: Span) -> list[Span]:
    """Cover `span` with windows of half its units or, if it has one unit, of its characters."""
    units = [match.span() for match in UNIT_PATTERN.finditer(text, *span)]
    if len(units) == 1:
        units = [(index, index + 1) for index in range(*span)]
    return _group_units(units, math.ceil(len(units) / 2))
