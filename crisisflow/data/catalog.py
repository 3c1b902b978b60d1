"""Map publishers' labels and event names to ours, with `labels.yaml` and `events.yaml`."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from crisisflow.data.labels import LabelMap
from crisisflow.io.columns import normalize_name

# In labels.yaml, a placeholder for the hazard of the post's event.
EVENT_HAZARD_LABEL = "of_event"
# TREC-IS's form. A suffix, as in `typhoonHagupit2014S1`, numbers a part of one event.
_CAMEL_CASE_EVENT = re.compile(r"(?P<words>[a-z]+[A-Z][A-Za-z]*)(?P<year>\d{4})(?:[A-Z]\d*)?")
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def get_label_map(source: str) -> LabelMap:
    label_map: LabelMap = _load_catalog("labels").get(source, {})
    return label_map


def normalize_event_name(name: str) -> str:
    """Return the canonical name: `2013_Alberta_Floods` becomes `alberta_floods_2013`.

    So does `albertaFloods2013`.
    """
    if match := _CAMEL_CASE_EVENT.fullmatch(name.strip()):
        name = f"{_WORD_BOUNDARY.sub('_', match['words'])}_{match['year']}"
    name = re.sub(r"^(\d{4})_(.+)", r"\2_\1", normalize_name(name))
    return str(_load_catalog("events")["aliases"].get(name, name))


def get_event_hazard(event: str) -> str | None:
    """Return the hazard of the normalized name `event`, or None if it has no hazard keyword."""
    if event in (hazard_by_event := _load_catalog("events")["exceptions"]):
        return str(hazard_by_event[event])
    keywords_by_hazard: dict[str, list[str]] = _load_catalog("events")["hazards"]
    event_words = set(event.split("_"))
    for hazard, keywords in keywords_by_hazard.items():
        if event_words.intersection(keywords):
            return hazard
    return None


@cache
def _load_catalog(name: str) -> Any:
    return YAML(typ="safe").load(Path(__file__).with_name(f"{name}.yaml"))
