"""TREC Incident Streams: one JSON document, with a priority and information types per post."""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from crisisflow.data.corpora.base import Corpus, FileSchema
from crisisflow.errors import CrisisflowError
from crisisflow.io.decoding import open_decompressed

_PRIORITIES = ("Low", "Medium", "High", "Critical")
# A post has the type of the first entry that contains one of its categories.
_CATEGORIES_BY_POST_TYPE = {
    "help_request": {"GoodsServices", "SearchAndRescue"},
    "irrelevant": {"Irrelevant"},
    "question": {"InformationWanted"},
}


def _read_rows(path: Path) -> pd.DataFrame:
    """Return a row per assessment, indexed by its position in the file."""
    with open_decompressed(path) as stream:
        document = json.load(stream)
    try:
        records = [
            (
                post.get("postID"),
                event["eventid"],
                post.get("postText"),
                post.get("postPriority"),
                _get_post_type(post.get("postCategories") or ()),
            )
            for event in document["events"]
            for post in event["tweets"]
        ]
    except (AttributeError, KeyError, TypeError) as error:
        raise CrisisflowError(
            f"{path}: expected `events`, a list of objects with `eventid` and `tweets`"
        ) from error
    columns = ["id", "event", "text", "priority", "post_type"]
    rows = pd.DataFrame(records, range(1, len(records) + 1), columns, dtype=object)
    # Of a repeated post's equally frequent labels, ingestion keeps the first: the most urgent.
    ranks = rows["priority"].map({name: rank for rank, name in enumerate(_PRIORITIES)})
    return rows.loc[ranks.sort_values(ascending=False, kind="stable").index]


def _get_post_type(categories: Iterable[str]) -> str | None:
    """Reduce a post's `categories` to one label of `post_type` in labels.yaml."""
    # Some editions prefix a category with its group, as in `Request-GoodsServices`.
    names = {category.rpartition("-")[2] for category in categories} - {"Unknown"}
    for post_type, type_categories in _CATEGORIES_BY_POST_TYPE.items():
        if names & type_categories:
            return post_type
    return "other" if names else None


TRECIS = Corpus(
    name="trecis",
    schemas=(
        FileSchema(
            "trecis",
            r"TRECIS[^/]*\.json(\.gz)?",
            {"id": ("id",), "event": ("event",), "text": ("text",)},
            nullable_columns=("text", "priority", "post_type"),
            read_rows=_read_rows,
        ),
    ),
    expected_files="TRECIS-2018-2020B.json.gz, compressed or not",
    terms="Offered for research; no license is stated",
    credit="McCreadie, Buntain and Soboroff (TREC Incident Streams)",
    downloads={"https://www.dcs.gla.ac.uk/~richardm/TREC_IS/2021/TRECIS-2018-2020B.json.gz": None},
)
