"""The word lists of the mention rules. `vocabulary.toml` describes each."""

import tomllib
from pathlib import Path

_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def _get_words(name: str) -> frozenset[str]:
    return frozenset(item.replace("_", " ") for item in _LISTS[name].split())


PREPOSITIONS = _get_words("prepositions")
WEAK_PREPOSITIONS = _get_words("weak_prepositions")
DIRECTIONS = _get_words("directions")
DIVISION_PREFIXES = _get_words("division_prefixes")
DIVISION_SUFFIXES = _get_words("division_suffixes")
STREET_SUFFIXES = _get_words("street_suffixes")
BUILDING_SUFFIXES = _get_words("building_suffixes")
LANDMARK_PREFIXES = _get_words("landmark_prefixes")
LANDMARK_SUFFIXES = _get_words("landmark_suffixes") | STREET_SUFFIXES | BUILDING_SUFFIXES
STORM_TITLES = _get_words("storm_titles")
PERSON_TITLES = _get_words("person_titles")
PERSON_VERBS = _get_words("person_verbs")
PERSONAL_NAMES = _get_words("personal_names")
PRONOUNS = _get_words("pronouns")
NON_PLACES = {key for name in _get_words("non_places") for key in (name, name.replace(" ", ""))}
CUES = PREPOSITIONS | DIRECTIONS | DIVISION_PREFIXES
NEVER_NAMES = CUES | WEAK_PREPOSITIONS | DIVISION_SUFFIXES | LANDMARK_SUFFIXES | STORM_TITLES
