"""Decode the HTML entities in a post, for both text cleaning and redaction."""

import html
import re

_OVERLONG_ENTITY = re.compile("&#(?=[0-9]{100})")


def unescape_html(text: str) -> str:
    """Apply `html.unescape`, avoiding its ValueError for an entity of over 4,300 digits."""
    if "&" not in text:
        return text
    return html.unescape(_OVERLONG_ENTITY.sub("& #", text))
