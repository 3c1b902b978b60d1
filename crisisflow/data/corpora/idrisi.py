"""IDRISI: JSON Lines per language and event. LMR has location spans, and LMD adds coordinates."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from crisisflow.data.catalog import get_label_map
from crisisflow.data.corpora.base import Corpus, FileSchema
from crisisflow.errors import CrisisflowError
from crisisflow.io.decoding import read_lines

_COMMIT = "3dfd62d867b23b7143999ffb29fe137d6ca5989b"
_COLUMNS = {"id": ("tweet_id",), "text": ("text",), "locations": ("locations",)}
# Arabic LMR abbreviates the types that the other files spell out.
_TYPE_BY_ABBREVIATION = {
    "CTRY": "Country",
    "PROV": "Province",
    "DIST": "District",
    "CITY": "City/town",
    "NBHD": "Neighborhood",
    "ST": "Road/street",
    "HPOI": "Human-made Point-of-Interest",
    "NPOI": "Natural Point-of-Interest",
    "OTHR": "Other locations",
}


class _Mention(NamedTuple):
    text: str
    start: int
    end: int
    type: str | None
    latitude: float | None
    longitude: float | None


def _read_rows(path: Path) -> pd.DataFrame:
    """Return the posts of `path`, indexed by line number, with their mentions as JSON."""
    records = {}
    for line_number, line in enumerate(read_lines(path, "utf-8"), start=1):
        if not line.strip():
            continue
        try:
            post = json.loads(line)
            mentions = [_parse_mention(fields) for fields in post.pop("location_mentions")]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise CrisisflowError(
                f"{path}, line {line_number}: expected a JSON object with `location_mentions` "
                f"({error})"
            ) from error
        records[line_number] = post | {"locations": json.dumps(mentions)}
    return pd.DataFrame(list(records.values()), list(records), dtype=object)


def _read_arabic_rows(path: Path) -> pd.DataFrame:
    """Apply `_read_rows`, and replace several classes, or one without a mapping, with `other`."""
    rows = _read_rows(path)
    if "info_class" in rows:
        is_mapped = rows["info_class"].isin(list(get_label_map("idrisi_ar")["info_class"]))
        rows["info_class"] = rows["info_class"].where(is_mapped, "other")
    return rows


def _parse_mention(fields: Mapping[str, Any]) -> _Mention:
    start = int(fields["start_offset" if "start_offset" in fields else "startIdx"])
    osm_object = fields.get("osm_json") or {}
    latitude, longitude = (
        float(osm_object[key]) if key in osm_object else None for key in ("lat", "lon")
    )
    location_type = _TYPE_BY_ABBREVIATION.get(fields.get("type", ""), fields.get("type"))
    text = fields["text"].strip()
    return _Mention(text, start, start + len(text), location_type, latitude, longitude)


def _merge_tasks(rows: pd.DataFrame, _: Path) -> pd.DataFrame:
    """Return one row per post, with LMR's text and spans if it has them, and LMD's coordinates."""
    rows = rows.sort_values("task", key=lambda tasks: tasks != "lmr", kind="stable")
    annotations: dict[tuple[str, str], dict[str, list[_Mention]]] = {}
    for source, post_id, task, locations in rows[["source", "id", "task", "locations"]].to_numpy():
        mentions = annotations.setdefault((source, post_id), {}).setdefault(task, [])
        mentions += map(_Mention._make, json.loads(locations))
    posts = rows.drop_duplicates(["source", "id"])
    return posts.assign(
        locations=[
            _format_locations(text, annotations[source, post_id])
            for source, post_id, text in posts[["source", "id", "text"]].to_numpy()
        ]
    )


def _format_locations(text: str, mentions_by_task: Mapping[str, list[_Mention]]) -> str:
    """Return the value of the posts column `locations` for the post `text`."""
    resolved_mentions = _align_mentions(text, mentions_by_task.get("lmd", ()))
    mentions = resolved_mentions
    if "lmr" in mentions_by_task:
        mentions = [
            _copy_coordinates(mention, resolved_mentions)
            for mention in _align_mentions(text, mentions_by_task["lmr"])
        ]
    return json.dumps([mention._asdict() for mention in mentions], ensure_ascii=False)


def _align_mentions(text: str, mentions: Iterable[_Mention]) -> list[_Mention]:
    """Move each mention to its nearest occurrence in `text`. Drop repeated and absent ones."""
    mention_by_span: dict[tuple[int, int], _Mention] = {}
    for mention in mentions:
        spans = [match.span() for match in re.finditer(re.escape(mention.text), text)]
        if mention.text and spans:
            _, start, end = min((abs(start - mention.start), start, end) for start, end in spans)
            mention_by_span.setdefault((start, end), mention._replace(start=start, end=end))
    return [mention_by_span[span] for span in sorted(mention_by_span)]


def _copy_coordinates(mention: _Mention, resolved_mentions: list[_Mention]) -> _Mention:
    """Give `mention` the coordinates of the nearest of `resolved_mentions` with the same text."""
    matches = [other for other in resolved_mentions if other.text == mention.text]
    if not matches:
        return mention
    nearest = min(matches, key=lambda other: abs(other.start - mention.start))
    return mention._replace(latitude=nearest.latitude, longitude=nearest.longitude)


def _create_schemas(code: str, **options: Any) -> tuple[FileSchema, ...]:
    directories = (
        f"(?P<task>LMR)/data/{code}/gold-random-json",
        f"(?P<task>LMD)/data/{code}",
    )
    return tuple(
        FileSchema(
            f"idrisi_{code}",
            rf"{directory}/(?P<event>[^/]+)/(?P<split>train|dev)\.jsonl",
            _COLUMNS,
            **options,
        )
        for directory in directories
    )


IDRISI = Corpus(
    name="idrisi",
    schemas=(
        *_create_schemas("en", read_rows=_read_rows, nullable_columns=("humaid_class",)),
        *_create_schemas(
            "ar", read_rows=_read_arabic_rows, nullable_columns=("info_class",), language="ar"
        ),
    ),
    expected_files=(
        "LMR/data/EN/gold-random-json/EVENT/train.jsonl or LMD/data/EN/EVENT/train.jsonl, "
        "or the same for AR or dev"
    ),
    terms="CC BY 4.0",
    credit="Suwaileh, Elsayed and Imran (IP&M, ACL and ArabicNLP 2023)",
    downloads={f"https://github.com/rsuwaileh/IDRISI/archive/{_COMMIT}.zip": None},
    postprocess=_merge_tasks,
)
