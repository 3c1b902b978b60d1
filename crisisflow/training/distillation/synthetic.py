"""Generate template-based posts of the kinds that the corpora underrepresent."""

import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from crisisflow.data.corpora import SYNTHETIC_CORPUS
from crisisflow.heads import join_label_set
from crisisflow.inference.triage_manifest import RELEVANCE, REQUEST

_PHRASES_PATH = Path(__file__).with_name("phrases.yaml")
_MULTILINGUAL_PHRASES_PATH = Path(__file__).with_name("multilingual_phrases.yaml")
_SLOT_PATTERN = re.compile(r"\{(\w+)\}")
_AID = "aid"
_LOWERCASE_FRACTION = 0.3


def generate_synthetic_posts(
    count: int, classes: Mapping[str, list[str]], multi_label_targets: Collection[str]
) -> pd.DataFrame:
    """Generate up to `count` unique posts, deterministically, with a column for each target.

    A label is null if the templates do not define it, or it is not one of the target's `classes`.
    """
    grammar = YAML(typ="safe").load(_PHRASES_PATH)
    return _generate_posts(grammar, count, classes, multi_label_targets, Random(0))


def generate_multilingual_posts(
    count: int, classes: Mapping[str, list[str]], multi_label_targets: Collection[str]
) -> pd.DataFrame:
    """Like `generate_synthetic_posts`, in equal parts of several languages, with `language`."""
    grammar = YAML(typ="safe").load(_MULTILINGUAL_PHRASES_PATH)
    slots_by_language = grammar["slots_by_language"]
    count_per_language = math.ceil(count / len(slots_by_language))
    rng = Random(0)
    tables = [
        _generate_posts(
            grammar | {"slots": grammar["shared_slots"] | slots},
            count_per_language,
            classes,
            multi_label_targets,
            rng,
        ).assign(language=language)
        for language, slots in slots_by_language.items()
    ]
    return pd.concat(tables, ignore_index=True)


def _generate_posts(
    grammar: Mapping[str, Any],
    count: int,
    classes: Mapping[str, list[str]],
    multi_label_targets: Collection[str],
    rng: Random,
) -> pd.DataFrame:
    kinds = list(grammar["kinds"].values())
    rows = []
    for kind in rng.choices(kinds, [kind["weight"] for kind in kinds], k=count):
        used_slots: set[str] = set()
        text = _expand_template(rng.choice(kind["templates"]), grammar["slots"], used_slots, rng)
        is_lowercase = rng.random() < _LOWERCASE_FRACTION
        row = {"text": text.lower() if is_lowercase else text[0].upper() + text[1:]}
        for target in classes.keys() & kind.keys():
            if target in (RELEVANCE, REQUEST):
                row[target] = classes[target][0 if kind[target] else 1]
            elif kind[target] in classes[target]:
                row[target] = kind[target]
        labels = {label for slot, label in grammar["aid_by_slot"].items() if slot in used_slots}
        # A request without an aid slot may still imply one, so it stays unlabeled.
        if _AID in multi_label_targets and (labels or not kind.get(REQUEST)):
            row[_AID] = join_label_set(labels, classes[_AID])
        rows.append(row)
    posts = pd.DataFrame(rows, columns=["text", *classes]).astype("str").drop_duplicates("text")
    text_hashes = pd.util.hash_array(posts["text"].to_numpy(object))
    return posts.assign(
        source=SYNTHETIC_CORPUS.name,
        own=False,
        clean=posts["text"],
        wording=text_hashes,
        group=text_hashes,
    )


def _expand_template(
    template: str, slots: Mapping[str, list[str]], used_slots: set[str], rng: Random
) -> str:
    """Replace each `{slot}` with one of its phrases, recursively, and add it to `used_slots`."""

    def expand_slot(match: re.Match[str]) -> str:
        used_slots.add(match[1])
        return _expand_template(rng.choice(slots[match[1]]), slots, used_slots, rng)

    return _SLOT_PATTERN.sub(expand_slot, template)
