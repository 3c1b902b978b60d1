"""Optional English normalization, such as stemming. It runs after masking, which needs case."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import regex

from crisisflow.config.preprocessing import NormalizationConfig
from crisisflow.text.caching import cache_short_strings
from crisisflow.text.tokenization import is_hazard_word

_TOKEN_PATTERN = regex.compile(r"\w+(?:'\w+)*")
_PUNCTUATION_PATTERN = regex.compile(r"[\p{P}\p{S}]+")
_IRREGULAR_CONTRACTIONS = {
    "can't": "can not",
    "won't": "will not",
    "shan't": "shall not",
    "ain't": "is not",
}
_CLITICS = {"n't": "not", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would", "'m": "am"}
_CLITIC_PATTERN = re.compile(rf"(?:{'|'.join(_CLITICS)})\b", re.I | re.A)
# After any other word, 's is more likely a possessive.
_CONTRACTED_IS_PATTERN = re.compile(r"(he|she|it|that|there|here|what|who|where|how)'s", re.I)


def normalize_text(text: str, config: NormalizationConfig) -> str:
    """Apply the steps that `config` enables. Return `text` unchanged if the result is empty."""
    normalized = text
    for name, apply_step in _STEPS.items():
        if getattr(config, name):
            normalized = " ".join(apply_step(normalized).split())
    return normalized or text


def _create_word_step(transform_word: Callable[[str], str]) -> Callable[[str], str]:
    """Return a step that applies `transform_word`, memoized, to each token of a text."""
    cached_transform = cache_short_strings(transform_word)
    return lambda text: str(_TOKEN_PATTERN.sub(lambda match: cached_transform(match[0]), text))


def _expand_contraction(word: str) -> str:
    if word.lower() in _IRREGULAR_CONTRACTIONS:
        return _IRREGULAR_CONTRACTIONS[word.lower()]
    if match := _CONTRACTED_IS_PATTERN.fullmatch(word):
        return f"{match[1]} is"
    return _CLITIC_PATTERN.sub(lambda clitic: f" {_CLITICS[clitic[0].lower()]}", word)


def _expand_abbreviation(word: str) -> str:
    return _load_abbreviations().get(word.lower(), word)


@cache
def _load_abbreviations() -> dict[str, str]:
    lines = Path(__file__).with_name("abbreviations.txt").read_text(encoding="utf-8").splitlines()
    return dict(line.split(maxsplit=1) for line in lines if not line.startswith("#"))


def _drop_stop_word(word: str) -> str:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    # scikit-learn's stop words include the hazard word "fire".
    return "" if word.lower() in ENGLISH_STOP_WORDS and not is_hazard_word(word) else word


def _drop_punctuation(text: str) -> str:
    return str(_PUNCTUATION_PATTERN.sub(" ", text.replace("'", "")))


def _lemmatize_word(word: str) -> str:
    from simplemma import lemmatize

    lemma = word if "'" in word else lemmatize(word, lang="en")  # "don't" would become "do"
    return lemma.lower() if word.islower() else lemma


def _stem_word(word: str) -> str:
    from snowballstemmer import stemmer

    return str(stemmer("english").stemWord(word))


# By `NormalizationConfig` field, in order of application.
_STEPS: dict[str, Callable[[str], str]] = {
    "expand_contractions": _create_word_step(_expand_contraction),
    "expand_abbreviations": _create_word_step(_expand_abbreviation),
    "lower_case": str.lower,
    "drop_stop_words": _create_word_step(_drop_stop_word),
    "drop_punctuation": _drop_punctuation,
    "lemmatise": _create_word_step(_lemmatize_word),
    "stem": _create_word_step(_stem_word),
}
