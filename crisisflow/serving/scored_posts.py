"""Read the posts of a scored table, whichever targets its model has, and select the requests."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import pandas as pd

from crisisflow.config.base import NEGATIVE_CLASS_PREFIX
from crisisflow.config.columns import ERROR_COLUMN, ID_COLUMNS, TIME_COLUMNS, FieldPaths
from crisisflow.heads import split_label_set
from crisisflow.inference.base import URGENCY
from crisisflow.inference.combined import AnyPredictor
from crisisflow.inference.inputs import InputRow
from crisisflow.io.columns import normalize_name, to_text_series
from crisisflow.io.record_tables import get_post_columns, parse_post_times
from crisisflow.io.records import format_id
from crisisflow.io.redaction import is_displayable_id, redact_text
from crisisflow.text.language import UNSUPPORTED_LANGUAGE

_URGENT_PRIORITIES = ("high", "critical")
# `need` has no class for requests, and these two contain them.
_REQUEST_NEEDS = ("affected_individuals", "donations_and_volunteering")
_MIN_URGENCY = 0.5  # admits a post whose labels both narrowly miss
_MAX_ID_LENGTH = 100


class Place(NamedTuple):
    name: str
    latitude: float
    longitude: float

    @property
    def short_name(self) -> str:
        """The name without the region and country that follow it."""
        return self.name.partition(",")[0]


class ScoredPost(NamedTuple):
    """One row of a scored table. A missing string is empty, and `text` is not redacted."""

    text: str
    line: int
    id: str
    time: float | None  # seconds since the Unix epoch
    score: float  # the sort key: the urgency, or else the confidence in a label
    label: str  # of the main target
    priority: str
    aid: tuple[str, ...]
    locations: tuple[str, ...]
    place: Place | None
    error: str
    is_scored: bool
    is_irrelevant: bool
    is_request: bool  # it asks for help or, without the target `request`, is urgent
    is_urgent_report: bool = False  # it is urgent, and `request` says that it asks for nothing

    @property
    def is_unsupported_language(self) -> bool:
        return UNSUPPORTED_LANGUAGE in self.error

    @property
    def displayable_id(self) -> str:
        """The id, or an empty string if it could be a phone number or an e-mail address."""
        return self.id if len(self.id) <= _MAX_ID_LENGTH and is_displayable_id(self.id) else ""


class ScoredPostReader:
    """Reads the chunks that `model` scored, including the columns that an earlier model added.

    `request_source` is the output that selects and sorts the requests: `urgency`, `request`,
    `priority`, `aid` or `need`. If it is None, every post with a positive label is selected.
    """

    def __init__(self, model: AnyPredictor) -> None:
        self.main_target = "need" if "need" in model.targets else model.targets[-1]
        self.request_source = _select_request_source(model)
        self._targets = model.targets

    def read_posts(self, rows: Sequence[InputRow], results: pd.DataFrame) -> list[ScoredPost]:
        line_numbers = results.index.tolist()
        results = results.reset_index(drop=True)
        ids, times = _read_ids_and_times(results)
        is_irrelevant = _is_negative(get_labels(results, "relevance"))
        is_urgent, scores = self._select_urgent_posts(results)
        is_urgent &= ~is_irrelevant
        is_report = _is_negative(get_labels(results, "request")) & ("request" in self._targets)
        columns = (
            [row.text for row in rows],
            line_numbers,
            ids,
            times,
            scores.tolist(),
            get_labels(results, self.main_target).tolist(),
            get_labels(results, "priority").tolist(),
            _split_cells(get_labels(results, "aid")),
            _split_cells(_get_strings(results, "locations")),
            _read_places(results),
            _get_strings(results, ERROR_COLUMN).tolist(),
            results[[f"{target}_score" for target in self._targets]].notna().any(axis=1).tolist(),
            is_irrelevant.tolist(),
            (is_urgent & ~is_report).tolist(),
            (is_urgent & is_report).tolist(),
        )
        return list(map(ScoredPost, *columns, strict=True))

    def _select_urgent_posts(self, results: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        """Return the mask of requests and urgent reports, and the sort key of every row."""
        source = self.request_source
        labels = get_labels(results, source or self.main_target)
        scores = get_scores(results, source or self.main_target)
        asks_for_help = get_labels(results, "request") == "request"
        priorities = get_labels(results, "priority")
        is_urgent = asks_for_help | priorities.isin(_URGENT_PRIORITIES)
        if source == URGENCY:
            urgencies = _get_numbers(results, URGENCY).fillna(0)
            return is_urgent | (urgencies >= _MIN_URGENCY), urgencies
        if source == "request":
            return is_urgent, scores.where(asks_for_help, 1 - scores)
        if source == "priority":
            return is_urgent, scores + (priorities == "critical")
        if source == "need":
            return is_urgent | labels.isin(_REQUEST_NEEDS), scores + (labels == _REQUEST_NEEDS[0])
        return is_urgent | ((labels != "") & ~_is_negative(labels)), scores


def get_labels(results: pd.DataFrame, target: str) -> pd.Series:
    """Return the predicted labels of `target`. A column with no score is the user's own."""
    if f"{target}_score" not in results:
        return pd.Series("", results.index, "str")
    return _get_strings(results, target)


def get_scores(results: pd.DataFrame, target: str) -> pd.Series:
    return _get_numbers(results, f"{target}_score").fillna(0)


def create_excerpt(text: str, max_length: int) -> str:
    """Redact `text`, then truncate it: a truncated phone number would not be recognized."""
    text = redact_text(text)
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def format_timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%d %b %Y, %H:%M").lstrip("0")


def _select_request_source(model: AnyPredictor) -> str | None:
    if model.has_urgency:
        return URGENCY
    # A user's target can have a built-in name and other classes.
    selecting_classes = {
        "request": ("request",),
        "priority": _URGENT_PRIORITIES,
        "aid": model.classes.get("aid", ()),
        "need": _REQUEST_NEEDS,
    }
    for target, classes in selecting_classes.items():
        if set(classes).intersection(model.classes.get(target, ())):
            return target
    return None


def _is_negative(labels: pd.Series) -> pd.Series:
    return labels.str.startswith(NEGATIVE_CLASS_PREFIX)


def _get_cells(results: pd.DataFrame, name: str) -> pd.Series:
    """Return the last column called `name`, or missing values. A user's header can repeat it."""
    if name not in results:
        return pd.Series(None, results.index, "str")
    return results[[name]].iloc[:, -1]


def _get_strings(results: pd.DataFrame, name: str) -> pd.Series:
    cells = _get_cells(results, name)
    return (cells if cells.dtype == "str" else to_text_series(cells)).fillna("")


def _get_numbers(results: pd.DataFrame, name: str) -> pd.Series:
    return pd.to_numeric(_get_cells(results, name), errors="coerce").astype(float)


def _split_cells(cells: pd.Series) -> list[tuple[str, ...]]:
    return [tuple(split_label_set(cell)) for cell in cells.tolist()]


def _read_places(results: pd.DataFrame) -> list[Place | None]:
    if "locations" not in results:  # `place` is then a field of the user's export
        return [None] * len(results)
    names = _get_strings(results, "place")
    latitudes = _get_numbers(results, "latitude")
    longitudes = _get_numbers(results, "longitude")
    is_located = (names != "") & latitudes.between(-90, 90) & longitudes.between(-180, 180)
    columns = (column.tolist() for column in (is_located, names, latitudes, longitudes))
    return [
        Place(*fields) if has_place else None for has_place, *fields in zip(*columns, strict=True)
    ]


def _read_ids_and_times(results: pd.DataFrame) -> tuple[list[str], list[float | None]]:
    """Read the plain columns only: scoring has filled them for an export or a selected path."""
    is_metadata = results.columns.map(normalize_name).isin([*ID_COLUMNS, *TIME_COLUMNS])
    table = results.loc[:, is_metadata]
    posts = get_post_columns(table, FieldPaths()).read_posts(table, ["id", "time"])
    times = parse_post_times(posts)["time"]
    ids = [format_id(post.id) or "" for post in posts]
    return ids, times.astype(object).where(times.notna(), None).tolist()
