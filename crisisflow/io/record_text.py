"""Convert a field to a post's text, and select the complete text among several versions."""

import re
from typing import Any

from crisisflow.io.columns import to_text
from crisisflow.types import MAX_CHARACTERS

_ESCAPED_LINE_BREAK = re.compile(r"(?:\\{1,2}r)?\\{1,2}n")
_TRUNCATION_MARK = re.compile(r"(?:…|\.\.\.)(?:\s*https?://\S+)?$")
_MAX_TRUNCATION_MARK_LENGTH = 200
# What differs between two versions of a post: a retweet marker, mentions, links (the last may be
# truncated), HTML entities, punctuation and white space.
_VARIABLE_CONTENT = re.compile(r"^RT\b|@\w+|https?:\S*|\bh(?:tt?|ttps?)?…|&\w+;|\W")
_COMPARED_PREFIX_LENGTH = 30


def to_post_text(value: Any) -> str:
    r"""Convert the scalar `value` to a stripped string, with a line break for a literal `\n`."""
    text = to_text(value.decode(errors="replace") if isinstance(value, bytes) else value)
    return _ESCAPED_LINE_BREAK.sub("\n", text).strip() if "\\n" in text else text


def select_complete_text(text: str, other_text: str, is_same_post: bool) -> str:
    """Return `other_text` if `text` is empty or a truncation of it, and otherwise `text`.

    The two must start alike, unless `is_same_post` and `text` ends in an ellipsis.
    """
    if not text or not other_text or text == other_text:
        return text or other_text
    content = _extract_content(text)
    other_content = _extract_content(other_text)
    is_marked = _has_truncation_mark(text)
    if len(other_content) == len(content):
        is_longer = is_marked and not _has_truncation_mark(other_text)
    else:
        is_longer = len(other_content) > len(content)
    starts_alike = other_content.startswith(content[:_COMPARED_PREFIX_LENGTH])
    return other_text if is_longer and (starts_alike or (is_same_post and is_marked)) else text


def _extract_content(text: str) -> str:
    return _VARIABLE_CONTENT.sub("", text[: 2 * MAX_CHARACTERS]).casefold()


def _has_truncation_mark(text: str) -> bool:
    return bool(_TRUNCATION_MARK.search(text[-_MAX_TRUNCATION_MARK_LENGTH:]))
