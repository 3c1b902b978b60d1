"""Build the gazetteer's SQLite index of places, their names and English words."""

import sqlite3
from collections.abc import Iterator
from operator import itemgetter

import wordninja

from crisisflow.locations.geonames import NamedPlace, read_places
from crisisflow.locations.places import Level
from crisisflow.locations.words import normalize_place_name
from crisisflow.text.gazetteer import load_english_lemmas

_ALTERNATE_NAME_WEIGHT = 0.2
_REGION_CODE_WEIGHT = 0.2
_COUNTRY_CODE_WEIGHT = 0.001
_SCHEMA = """
CREATE TABLE places (
    id INTEGER PRIMARY KEY, label, level, latitude, longitude, population, country, region
);
CREATE TABLE names (key, place_id, weight, PRIMARY KEY (key, place_id)) WITHOUT ROWID;
CREATE TABLE words (word PRIMARY KEY, rank, is_common) WITHOUT ROWID;
CREATE TABLE areas (area PRIMARY KEY, population) WITHOUT ROWID;
"""


def build_index(connection: sqlite3.Connection) -> None:
    """Create and fill the tables. A key that starts with `#` is a name without its spaces."""
    places = read_places()
    lemmas = load_english_lemmas()
    common_words = {word for word, lemma in lemmas.items() if word.islower() and lemma.islower()}
    costs = wordninja.DEFAULT_LANGUAGE_MODEL._wordcost
    ranks = {word: rank for rank, word in enumerate(sorted(costs, key=costs.get), 1)}
    name_rows = [
        (key, place_id, weight)
        for place_id, named_place in enumerate(places)
        for key, weight in dict(_list_keys(named_place, common_words)).items()
    ]
    name_rows.sort(key=itemgetter(0))  # a B-tree fills faster in order
    connection.executescript(_SCHEMA)
    with connection:
        connection.executemany(
            "INSERT INTO places VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            ((place_id, *named_place.place) for place_id, named_place in enumerate(places)),
        )
        connection.executemany("INSERT INTO names VALUES (?, ?, ?)", name_rows)
        connection.executemany(
            "INSERT INTO words VALUES (?, ?, ?)",
            (
                (word, ranks.get(word), word in common_words)
                for word in sorted({*ranks, *common_words})
            ),
        )
        connection.execute(
            "INSERT INTO areas SELECT iif(level = ?, region, country), population FROM places "
            "WHERE level IN (?, ?)",
            (Level.REGION, Level.REGION, Level.COUNTRY),
        )


def _list_keys(named_place: NamedPlace, common_words: set[str]) -> Iterator[tuple[str, float]]:
    """Yield each key of a place with its weight. A repeated key has its highest weight last."""
    is_town = named_place.place.level == Level.TOWN
    is_country = named_place.place.level == Level.COUNTRY
    groups = (
        (named_place.codes, _COUNTRY_CODE_WEIGHT if is_country else _REGION_CODE_WEIGHT),
        (named_place.alternate_names, _ALTERNATE_NAME_WEIGHT),
        (named_place.names, 1.0),
    )
    for names, weight in groups:
        for key in filter(None, map(normalize_place_name, names)):
            # Nicknames and former names, such as "The City", are mostly ordinary phrases.
            if is_town and weight < 1 and common_words.issuperset(key.split()):
                continue
            yield key, weight
            if " " in key:
                yield f"#{key.replace(' ', '')}", weight
