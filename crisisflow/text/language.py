"""Detect the posts in a language that a model does not support, and identify that language."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from threading import Lock, Thread

import numpy as np
import regex
from numpy.typing import NDArray
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from crisisflow.text.marker_words import list_marker_languages
from crisisflow.text.tokenization import WORD_PATTERN, strip_accents, tokenize_words
from crisisflow.text.windows import DEFAULT_TOKEN_LIMIT, list_units, list_window_spans

UNSUPPORTED_LANGUAGE = "not in a language that the model covers"
UNDETERMINED = "und"  # the ISO 639 code for an unidentified language
# Slang and names make language identification noisy on short posts, so a large margin is required.
_MIN_ODDS_RATIO = 20
_MIN_IDENTIFIED_PROBABILITY = 0.3
# The identifier often takes a short standard text for one of these dialects or close relatives.
_STANDARD_LANGUAGES = {
    "an": "es", "ary": "ar", "arz": "ar", "bcl": "tl", "ext": "es", "gcf": "ht", "gcr": "ht",
    "lij": "it", "vec": "it", "wa": "fr",
}  # fmt: skip
_MAX_WORDS_PER_MARKER = 8
# A help request can be too short to reach that margin.
_HELP_REQUEST_WORDS = frozenset(
    "aiuto aiutateci ajuda ajudeu ajutor anmwey auxilio axuda ayuda ayudenme ayudennos bachao "
    "hilfe imdat msaada pomoc pomocy saklolo secours sekou soccorso socorro tabang tolong tulong "
    "upomoc yardim النجدة انقذونا ساعدونا كمك کمک نجات".split()
)
# Frequent English words that are rare in other languages. `_FREQUENT_WORDS` adds ambiguous ones.
_ENGLISH_ONLY_WORDS = frozenset(
    "about after and any away back been before being but could did does down everyone from get "
    "going good got have him his how if into it its just know like make more much my never new now "
    "off only other our out people really right said says see she should some still than that the "
    "their them then there these they think this those today too up very were what when where "
    "which who why with would you your".split()
)
_FREQUENT_WORDS = _ENGLISH_ONLY_WORDS | frozenset(
    "all am are as at be by can do for go has he i in is m not of on one or over s so t to us want "
    "was we will".split()
)
_MIN_FREQUENT_WORD_COUNT = 3
_MIN_FREQUENT_WORD_FRACTION = 0.2
_IDENTIFIER_LOCK = Lock()
_SENTENCE_BOUNDARY_PATTERN = regex.compile(r"(?<=[.!?])\s")
_NON_LATIN_LETTER_PATTERN = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)
_PASSAGE_SIZE = 12  # in words and punctuation marks
_MIN_PASSAGE_WORD_COUNT = 4


def find_unsupported_languages(
    texts: Iterable[str], supported_languages: Collection[str] | str
) -> NDArray[np.bool_]:
    """Return a mask of the `texts` for which another language is far more probable.

    A long text is also unsupported if any passage of it is.
    `supported_languages` is a collection of language codes, or "all".
    """
    supports_all = supported_languages == "all"
    return np.array(
        [not supports_all and _is_unsupported(text, supported_languages) for text in texts], bool
    )


def identify_language(text: str) -> str:
    """Return the ISO 639 code of the language of `text` as a whole, or `UNDETERMINED`.

    Marker words decide for a post that is short, or partly in English.
    """
    probabilities = defaultdict[str, float](float)
    for language, probability in _get_identifier().rank(text.lower()):
        probabilities[_STANDARD_LANGUAGES.get(language, language)] += probability
    top_language = max(probabilities, key=probabilities.__getitem__)
    is_identified = probabilities[top_language] >= _MIN_IDENTIFIED_PROBABILITY
    if is_identified and top_language != "en":
        return top_language
    if candidates := _find_marker_languages(text, ["en"]):
        return max(sorted(candidates), key=probabilities.__getitem__)
    return top_language if is_identified else UNDETERMINED


def has_unsupported_passage(text: str, supported_languages: Collection[str]) -> bool:
    """Return whether `text` is long, and has a passage in an unsupported language."""
    return _is_long(text) and any(
        _is_improbable(passage, supported_languages)
        for passage in _list_passages(text)
        if _is_identifiable(passage, supported_languages)
    )


def has_distress_word(text: str) -> bool:
    """Return whether `text` has a call for help in a language other than English."""
    return not _HELP_REQUEST_WORDS.isdisjoint(tokenize_words(strip_accents(text)))


def format_language_error(supported_languages: Iterable[str]) -> str:
    return f"{UNSUPPORTED_LANGUAGE} ({', '.join(supported_languages)})"


def preload_language_identifier() -> None:
    """Load the language identifier, which takes half a second, in a background thread."""
    Thread(target=_get_identifier, daemon=True).start()


def _is_unsupported(text: str, supported_languages: Collection[str]) -> bool:
    if is_other_language(text, supported_languages):
        return True
    return has_unsupported_passage(text, supported_languages)


def _is_long(text: str) -> bool:
    """Estimate whether `text` exceeds a window. A non-Latin letter is about one subword token."""
    max_tokens = DEFAULT_TOKEN_LIMIT.max_tokens
    if len(text) <= max_tokens:
        return False
    if not text.isascii():
        text = _NON_LATIN_LETTER_PATTERN.sub(".", text)
    return len(list_units(text)) > max_tokens


def _list_passages(text: str) -> list[str]:
    return [
        sentence[start:end]
        for sentence in _SENTENCE_BOUNDARY_PATTERN.split(text)
        for start, end in list_window_spans(sentence, _PASSAGE_SIZE)
    ]


def _is_identifiable(passage: str, supported_languages: Collection[str]) -> bool:
    """Exclude fragments, name lists and partly English text: one false positive flags the post."""
    words = [word for word in tokenize_words(strip_accents(passage)) if word.isalpha()]
    if "en" in supported_languages and not _ENGLISH_ONLY_WORDS.isdisjoint(words):
        return False
    if not _HELP_REQUEST_WORDS.isdisjoint(words) or _NON_LATIN_LETTER_PATTERN.search(passage):
        return True
    return len(words) >= _MIN_PASSAGE_WORD_COUNT and 2 * _count_names(passage) < len(words)


def _count_names(passage: str) -> int:
    """Count the title-case words of `passage`, except the first, which can start a sentence."""
    return sum(word.istitle() for word in WORD_PATTERN.findall(passage)[1:])


def is_other_language(text: str, supported_languages: Collection[str]) -> bool:
    """Return whether `text` as a whole is in an unsupported language, or mixed with one."""
    if "en" in supported_languages and _is_clearly_english(text):
        return False
    if _find_marker_languages(text, supported_languages):
        # A marker can also be a word of a supported language, as "que" is in French.
        return not _is_most_probable(text.lower(), set(supported_languages) - {"en"})
    return _is_improbable(text, supported_languages)


def _find_marker_languages(text: str, supported_languages: Collection[str]) -> set[str]:
    """Return the unsupported languages of the marker words, unless those are too few."""
    markers = [
        languages
        for languages in list_marker_languages(text)
        if languages.isdisjoint(supported_languages)
    ]
    if not markers:
        return set()
    words = tokenize_words(text)
    english_word_count = len(_ENGLISH_ONLY_WORDS.intersection(words))
    if len(markers) < max(english_word_count, len(words) / _MAX_WORDS_PER_MARKER):
        return set()
    return set().union(*markers)


def _is_improbable(text: str, supported_languages: Collection[str]) -> bool:
    """Return whether an unsupported language is far more probable than every supported one."""
    lowercase = text.lower()
    if _is_most_probable(lowercase, supported_languages):
        return False
    if has_distress_word(lowercase):
        return True
    ranking = _get_identifier().rank(lowercase)
    _, top_probability = ranking[0]
    supported_probability = max(
        probability for language, probability in ranking if language in supported_languages
    )
    return bool(top_probability > _MIN_ODDS_RATIO * supported_probability)


def _is_most_probable(lowercase: str, languages: Collection[str]) -> bool:
    top_language, _ = _get_identifier().classify(lowercase)
    return top_language in languages or _STANDARD_LANGUAGES.get(top_language) in languages


def _is_clearly_english(text: str) -> bool:
    """Accept most English posts by their stop words, in a tenth of the identifier's time."""
    if not text.isascii():
        return False
    words = tokenize_words(text)
    min_count = max(_MIN_FREQUENT_WORD_COUNT, _MIN_FREQUENT_WORD_FRACTION * len(words))
    return (
        len(_FREQUENT_WORDS.intersection(words)) >= min_count
        and not _ENGLISH_ONLY_WORDS.isdisjoint(words)
        and _HELP_REQUEST_WORDS.isdisjoint(words)
    )


def _get_identifier() -> LanguageIdentifier:
    with _IDENTIFIER_LOCK:  # `cache` alone would load it again while the preload thread runs
        return _load_identifier()


@cache
def _load_identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
