"""Remove markup, URLs, mentions and encoding errors from a post."""

import re

import regex

from crisisflow.config.preprocessing import CleaningConfig
from crisisflow.html_entities import unescape_html
from crisisflow.text.hashtags import split_hashtag

# UTF-8 that was read as Windows-1252, saved as Mac Roman and read as Latin-1. ftfy cannot fix it.
_MAC_MOJIBAKE_PATTERN = re.compile(
    r"\x89Û_|\x89[Ûãâ][\xa0-\xff]|\x89Û\x9d?|(?<![a-z])å[ÊÈÇ¡£¨«á]|å[ÊÈ¡¨]"
)
# Most posts have only these characters, for which ftfy would only apply `_ASCII_PUNCTUATION`.
_WELL_FORMED_PATTERN = re.compile("[ -~\n‘’“”…–—\U0001f300-\U0001faff]*")
_ASCII_PUNCTUATION = str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"', "…": "..."})
_URL_PATTERN = re.compile(
    r"(?=[hwp])(?:(?:https?:/|\bwww\.|\bpic\.twitter\.com/)[!-~]*"
    r"|\b(?:https?:?|htt?)(?: ?\.{3}| ?$))",  # truncated by a retweet
    re.I,
)
# Only common top-level domains: people write "trapped@home.please help".
_EMAIL_PATTERN = re.compile(
    r"(?<![\w.+-])[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,5}(?:com|org|net|gov|edu|int|info|[a-z]{2})\b"
)
_INFIX_AT_SIGN_PATTERN = re.compile(r"@(?<=[\w.+-]@)")
# Only known tag names: people write <sigh> and <3.
_HTML_TAG_PATTERN = re.compile(
    r"</?(?:a|b|blockquote|br|div|em|font|h[1-6]|i|img|li|ol|p|span|strong|u|ul)"
    r"(?:\s+[\w-]+=[^<>]{0,500})?\s?/?>",
    re.I,
)
_LINK_WORD_PATTERN = re.compile(r"(?<=[\w][/_-])[a-z]{3,}(?![A-Za-z0-9])")
_RETWEET_PATTERN = re.compile(r"(?=[rmv])\b(?:RT|MT|via)\b:?\s*[\"']?@\w+:?|^\s*RT\b:?", re.I)
_MENTION_PATTERN = re.compile(r"@(?<!\w@)[A-Za-z0-9_]+:?")
_HASHTAG_PATTERN = regex.compile(r"#(\w+)")
_EMOJI_PATTERN = regex.compile(
    r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}][\ufe0f\u200d]*"
)
_ALPHANUMERIC_PATTERN = re.compile(r"[^\W_]")


def clean_text(text: str, config: CleaningConfig) -> str:
    """Return `text` cleaned as `config` specifies, preserving case and script. It may be empty."""
    text = _drop_markup(_repair_encoding(text), config)
    if config.hashtags == "split":
        text = _HASHTAG_PATTERN.sub(lambda match: f" {split_hashtag(match[1])}", text)
    elif config.hashtags == "drop":
        text = _HASHTAG_PATTERN.sub(" ", text)
    if config.emoji != "keep" and not text.isascii() and _EMOJI_PATTERN.search(text):
        # A post with nothing but emoji would become empty, so their names replace them.
        if config.emoji == "words" or not _ALPHANUMERIC_PATTERN.search(text):
            text = _replace_emoji_with_names(text)
        text = _EMOJI_PATTERN.sub(" ", text)
    return " ".join(text.split())


def extract_tag_words(text: str) -> str:
    """Return the words of the hashtags in `text`, followed by those of its URL paths."""
    text = _repair_encoding(text)
    hashtags = _HASHTAG_PATTERN.findall(_URL_PATTERN.sub(" ", text))
    url_words = (
        word for url in _URL_PATTERN.findall(text) for word in _LINK_WORD_PATTERN.findall(url)
    )
    return " ".join([*map(split_hashtag, hashtags), *url_words])


def _drop_markup(text: str, config: CleaningConfig) -> str:
    lowercase = text.lower()
    # A substring test is many times faster than the regular expression that it guards.
    for pattern, action, may_match in (
        (_HTML_TAG_PATTERN, config.html, "<" in text),
        (
            _URL_PATTERN,
            config.links,
            "ht" in lowercase or "www." in lowercase or "pic." in lowercase,
        ),
        (_EMAIL_PATTERN, config.emails, "@" in text and _INFIX_AT_SIGN_PATTERN.search(text)),
        (_RETWEET_PATTERN, "drop", "@" in text or "rt" in lowercase),
        (_MENTION_PATTERN, config.mentions, "@" in text),
    ):
        if may_match and action == "drop":
            text = pattern.sub(" ", text)
    return text


def _replace_emoji_with_names(text: str) -> str:
    import emoji

    return emoji.replace_emoji(text, lambda _, names: re.sub("[:_]", " ", names["en"]))


def _repair_encoding(text: str) -> str:
    text = unescape_html(unescape_html(text))  # retweets are often escaped twice
    if _WELL_FORMED_PATTERN.fullmatch(text):
        return text if text.isascii() else text.translate(_ASCII_PUNCTUATION)
    import ftfy

    text = _MAC_MOJIBAKE_PATTERN.sub(_decode_mac_mojibake, text)
    ftfy_config = ftfy.TextFixerConfig(unescape_html=False, normalization="NFKC", explain=False)
    return ftfy.fix_text(text, ftfy_config).replace("\ufffd", " ")


def _decode_mac_mojibake(match: re.Match[str]) -> str:
    try:
        return match[0].encode("latin-1").decode("mac_roman").encode("cp1252").decode("utf-8")
    except UnicodeError:  # the export lost the last byte of an ellipsis or a closing quote
        return "..." if match[0].endswith("_") else '"'
