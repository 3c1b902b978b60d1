"""The rule for which terms of private posts a saved model may store.

A post is private if it is a team's or a confidential corpus's. Frequencies count duplicate groups,
so that retweets of one post count once. Every stored term occurs in several groups, so equal
weights never show that two terms belong to one post. Hashing is no substitute for this rule: a
dictionary or an enumeration of phone numbers reverses it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain

from crisisflow.text.caching import cache_short_strings
from crisisflow.text.gazetteer import load_english_lemmas
from crisisflow.text.language import is_other_language
from crisisflow.text.tokenization import (
    WORD_PATTERN,
    get_word_pattern,
    is_hazard_word,
    list_ngrams,
    tokenize_words,
)

MIN_WORD_GROUPS = 3
# For terms that identify more than a dictionary word does: bigrams, and words of other languages.
MIN_SPECIFIC_TERM_GROUPS = 10


def find_storable_words(texts: Sequence[str], groups: Sequence[Hashable]) -> set[str]:
    """Return the case-folded words of the private `texts` that a model may store.

    `texts` must have their original case, and `groups` holds each text's duplicate group. A word
    must contain no digit, and must be one of:

    - a hazard word, in `MIN_WORD_GROUPS` groups;
    - an English dictionary word, written in lower case in `MIN_WORD_GROUPS` groups;
    - written in lower case in `MIN_SPECIFIC_TERM_GROUPS` groups that are not in English.
    """
    group_counts = _count_groups(map(_list_uncapitalized_words, texts), groups)
    non_english_counts = _count_groups(
        (_list_uncapitalized_words(text) if _is_non_english_cached(text) else () for text in texts),
        groups,
    )
    return {
        word
        for word, group_count in group_counts.items()
        if (group_count >= MIN_WORD_GROUPS and _is_dictionary_word(word))
        or non_english_counts[word] >= MIN_SPECIFIC_TERM_GROUPS
    }


def remove_private_words(texts: Sequence[str], groups: Sequence[Hashable]) -> list[str]:
    """Return `texts` without the words that `find_storable_words` rejects."""
    storable_words = find_storable_words(texts, groups)
    return [
        WORD_PATTERN.sub(
            lambda match: match[0] if match[0].casefold() in storable_words else "", text
        )
        for text in texts
    ]


def select_storable_terms(texts: Sequence[str], groups: Sequence[Hashable]) -> list[list[str]]:
    """Return each text's words and bigrams that occur in enough of these `groups`.

    `texts` are results of `remove_private_words`, which may have been normalized since. Pass only
    the posts that are trained on: in one fold, a term can be rarer than it is in all posts.
    """
    terms_by_text = [list_ngrams(tokenize_words(text)) for text in texts]
    group_counts = _count_groups(terms_by_text, groups)
    storable_terms = {
        term
        for term, group_count in group_counts.items()
        if group_count >= (MIN_SPECIFIC_TERM_GROUPS if " " in term else MIN_WORD_GROUPS)
    }
    return [[term for term in terms if term in storable_terms] for terms in terms_by_text]


def _count_groups(
    terms_by_text: Iterable[Iterable[str]], groups: Sequence[Hashable]
) -> Counter[str]:
    terms_by_group: defaultdict[Hashable, set[str]] = defaultdict(set)
    for terms, group in zip(terms_by_text, groups, strict=True):
        terms_by_group[group].update(terms)
    return Counter(chain.from_iterable(terms_by_group.values()))


def _list_uncapitalized_words(text: str) -> list[str]:
    """Return the alphabetic words that are not written as names. Hazard words count in any case."""
    return [
        word.casefold()
        for word in get_word_pattern(text).findall(text)
        if (word == word.lower() or is_hazard_word(word))
        and not any(character.isnumeric() or character == "_" for character in word)
    ]


def _is_dictionary_word(word: str) -> bool:
    """Test for a common English word or a hazard word. A proper noun's lemma is capitalized."""
    return load_english_lemmas().get(word, "").islower() or is_hazard_word(word)


def _is_non_english(text: str) -> bool:
    return is_other_language(text, ["en"])


# The adapter is fitted once per fold on the same posts.
_is_non_english_cached = cache_short_strings(_is_non_english, max_key_length=500, max_entries=2**14)
