"""Redact the handles, phone numbers and e-mail addresses in a post."""

import html
import re

import regex

from crisisflow.html_entities import unescape_html
from crisisflow.io.phone_numbers import redact_phone_numbers

_AT_SIGN = "[@＠]"
_EMAIL = regex.compile(
    rf"(?<![\w.+%-])[\w.+%-]{{1,64}}{_AT_SIGN}(?:[\w-]{{1,63}}\.){{1,6}}[^\W\d_]{{2,}}"
)
_HANDLE = regex.compile(rf"{_AT_SIGN}\w+(?:\.\w+)*")
_PROFILE_URL_USER = regex.compile(
    r"(?i)(?<=\b(?:(?<!pic\.)twitter|x|instagram|facebook|fb)\.com/|\bt\.me/)[\w.]+"
)
_TWEET_ID = re.compile(r"[1-9]\d{15,18}")  # a phone number has at most 15 digits (E.164)


def redact_text(text: str) -> str:
    text = unescape_html(text)  # Twitter's exports contain &amp; and &gt;
    text = _EMAIL.sub("[e-mail]", text)
    text = _HANDLE.sub("@[user]", text)
    text = _PROFILE_URL_USER.sub("[user]", text)
    return redact_phone_numbers(text)


def is_displayable_id(post_id: str) -> bool:
    """Test whether `post_id` is a tweet id, or contains nothing that `redact_text` replaces."""
    return bool(_TWEET_ID.fullmatch(post_id)) or redact_text(post_id) == html.unescape(post_id)
