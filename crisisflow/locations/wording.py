"""Weigh the reading that a gazetteer name is a word, a person or something else but a place.

The result is a null weight: the population that a place needs to be as likely as that reading.
"""

from crisisflow.locations.matching import (
    ARABIC_ARTICLE,
    MAX_CODE_LENGTH,
    NameMatch,
    is_rare_name,
    list_spellings,
    match_name,
)
from crisisflow.locations.places import Level
from crisisflow.locations.tokens import TokenizedPost
from crisisflow.locations.vocabulary import (
    CUES,
    DIVISION_PREFIXES,
    DIVISION_SUFFIXES,
    PERSON_TITLES,
    PERSON_VERBS,
    PERSONAL_NAMES,
    PRONOUNS,
    STREET_SUFFIXES,
    WEAK_PREPOSITIONS,
)
from crisisflow.text.tokenization import is_hazard_word

# A word's null weight is this number divided by its frequency rank.
_FREQUENCY_WEIGHT = 3e8
_MIN_WORD_WEIGHT = 20_000
_MULTIWORD_WEIGHT = 1000
_PHRASE_WEIGHT = 100_000  # several dictionary words, such as "Long Beach"
_CASELESS_NAME_WEIGHT = 300_000
_CASELESS_WORD_WEIGHT = 3e7
# Each factor multiplies the null weight.
_COMMON_WORD_FACTOR = 30
_MINOR_NAME_FACTOR = 3
_SHORT_NAME_FACTOR = 30
_UNINFORMATIVE_CASE_FACTOR = 10
_LOWER_CASE_WORD_FACTOR = 1000
_LOWER_CASE_NAME_FACTOR = 10
_PERSON_FACTOR = 200
_WEAK_PERSON_FACTOR = 30
_CUE_FACTOR = 0.1
_WEAK_CUE_FACTOR = 0.5


def compute_null_weight(post: TokenizedPost, name: NameMatch) -> float:
    is_from_person = name.key in PERSONAL_NAMES and post.get_previous_key(name.first) == "from"
    if is_from_person or not has_cue(post, name.first, name.stop):
        return _weigh_spelling(post, name) * _weigh_neighbors(post, name)
    if post.tokens[name.first].text.istitle() and is_rare_name(post, name.first):
        return 0  # it would be a mention even if the gazetteer lacked it
    return _weigh_spelling(post, name) * _CUE_FACTOR


def has_cue(post: TokenizedPost, first: int, stop: int) -> bool:
    """Test for wording such as "in X", "X County" or "Mill Lane, X"."""
    if post.get_previous_key(first) in CUES or post.get_next_key(stop) in DIVISION_SUFFIXES:
        return True
    follows_comma = first > 0 and post.tokens[first].gap.strip(". ") == ","
    follows_street = follows_comma and post.tokens[first - 1].key in STREET_SUFFIXES
    return follows_street or has_division_prefix(post, first)


def has_division_prefix(post: TokenizedPost, first: int) -> bool:
    return not DIVISION_PREFIXES.isdisjoint(list_spellings(post.get_previous_key(first)))


def _weigh_spelling(post: TokenizedPost, name: NameMatch) -> float:
    """Return the null weight of `name` from its frequency as a word, and from its capitals."""
    tokens = post.tokens[name.first : name.stop]
    token = tokens[0]
    is_common = all(token.word.is_common for token in tokens)
    if len(tokens) > 1:
        weight = _PHRASE_WEIGHT if is_common else _MULTIWORD_WEIGHT
        return weight * _weigh_case(post, name, is_common)
    if token.is_caseless:
        # No dictionary tells a name from a word here, but most Arabic names have the article.
        is_country = any(entry.place.level == Level.COUNTRY for entry in name.entries)
        is_name = is_country or name.key.startswith(ARABIC_ARTICLE)
        return _CASELESS_NAME_WEIGHT if is_name else _CASELESS_WORD_WEIGHT
    word_weight = max(_FREQUENCY_WEIGHT / token.word.rank, _MIN_WORD_WEIGHT)
    is_short = len(token.key) <= MAX_CODE_LENGTH
    is_acronym = token.text.isupper() and (is_short or not post.is_uncased)
    if is_acronym and name.is_major:
        return word_weight
    if is_acronym or is_short:
        word_weight *= _SHORT_NAME_FACTOR
    if len(token.key) < MAX_CODE_LENGTH and token.text.islower():
        word_weight *= _SHORT_NAME_FACTOR
    if not name.is_major:
        word_weight *= _COMMON_WORD_FACTOR if is_common else _MINOR_NAME_FACTOR
    return word_weight * _weigh_case(post, name, is_common)


def _weigh_case(post: TokenizedPost, name: NameMatch, is_common: bool) -> float:
    token = post.tokens[name.first]
    is_whole_hashtag = token.hashtag >= 0 and not post.is_embedded(name.first, name.stop)
    is_lower_case = token.text.islower() or (
        is_common and post.tokens[name.stop - 1].text.islower()
    )
    if is_lower_case and not is_whole_hashtag:
        if not is_common:
            return 1 if post.is_uncased else _LOWER_CASE_NAME_FACTOR
        is_name_like = post.is_uncased and post.get_previous_key(name.first) in CUES
        return _LOWER_CASE_NAME_FACTOR if is_name_like else _LOWER_CASE_WORD_FACTOR
    is_informative = (
        token.text.istitle() and token.hashtag < 0 and post.needs_no_capital(name.first)
    )
    return _UNINFORMATIVE_CASE_FACTOR if is_common and not is_informative else 1


def _weigh_neighbors(post: TokenizedPost, name: NameMatch) -> float:
    """Return the factor for a name without a cue, which may be or belong to a person's name."""
    previous_key = post.get_previous_key(name.first)
    next_key = post.get_next_key(name.stop)
    factor = _WEAK_CUE_FACTOR if previous_key in WEAK_PREPOSITIONS else 1.0
    if name.key in PERSONAL_NAMES:
        factor *= _PERSON_FACTOR if PRONOUNS.isdisjoint(post.keys) else _PERSON_FACTOR**2
    if previous_key in PERSON_TITLES or previous_key in PERSONAL_NAMES:
        return factor * _PERSON_FACTOR
    if len(name.key) < MAX_CODE_LENGTH and next_key and post.tokens[name.stop].text.istitle():
        factor *= _PERSON_FACTOR  # an organization, as in "US Navy"
    follows_name = post.tokens[name.first].gap == " " and _is_other_name(post, name.first - 1)
    precedes_name = (
        next_key and post.tokens[name.stop].gap == " " and _is_other_name(post, name.stop)
    )
    if follows_name or precedes_name or next_key in PERSON_VERBS:
        factor *= _WEAK_PERSON_FACTOR if name.is_major else _PERSON_FACTOR
    return factor


def _is_other_name(post: TokenizedPost, index: int) -> bool:
    """Test for a capitalized word, such as a first name, that is not a major place."""
    token = post.tokens[index]
    if index < 0 or token.hashtag >= 0 or not token.text.istitle():
        return False
    if token.word.is_common and not post.needs_no_capital(index):
        return False
    return not (is_hazard_word(token.key) or match_name(post, index).is_major)
