"""Munro's disaster response messages: SMS from people in need, and news excerpts."""

from pathlib import Path

import pandas as pd

from crisisflow.data.corpora.base import Corpus, FileSchema
from crisisflow.data.posts_table import get_label_column

HELP_REQUEST_SOURCE = "messages_pleas"
ORIGINAL_SOURCE = "messages_original"
_COMMIT = "1657e1c4e11acbfa56241d2b5cd627adbd989ca2"
_BASE_URL = f"https://raw.githubusercontent.com/rmunro/disaster_response_messages/{_COMMIT}"
_SHA256_BY_SPLIT = {
    "training": None,
    "validation": "2c6d4424e812b068ca2486a3c1b35bc0aea445643d922657e3023ae60387bc0b",
    "test": None,
}
# The events are not read. Nearly all help requests are from Haiti: as one event they would all be
# in one fold, and the lexicon would mask `tent` and `hungry` as event-specific words.
_COLUMNS = {
    "id": ("id",),
    "text": ("message",),
    "genre": ("genre",),
    "is_request": ("request",),
    "is_related": ("related",),
}
_AID_COLUMNS = (
    "water",
    "food",
    "shelter",
    "clothing",
    "medical_help",
    "medical_products",
    "search_and_rescue",
    "missing_people",
)
# Most originals are in Haitian Creole. The file does not mark those in French or Urdu.
_ORIGINAL_LANGUAGE = "ht"


def _postprocess_rows(rows: pd.DataFrame, _: Path) -> pd.DataFrame:
    rows = _clear_unreliable_labels(rows)
    return pd.concat([_separate_help_requests(rows), _extract_originals(rows)], ignore_index=True)


def _is_help_request(rows: pd.DataFrame) -> pd.Series:
    return (rows["genre"].str.lower() == "direct") & (rows["is_request"] == "1")


def _clear_unreliable_labels(rows: pd.DataFrame) -> pd.DataFrame:
    # The annotators left every other column at 0 where they were unsure of `related`.
    is_unsure = rows["is_related"] == "2"
    # A news excerpt with `request` 1 reports a need, and is a good example of neither class.
    is_reported_need = (rows["is_request"] == "1") & ~_is_help_request(rows)
    for target, is_unreliable in {
        "aid": is_unsure,
        "request": is_unsure | is_reported_need,
    }.items():
        if (column := get_label_column(target)) in rows:
            rows = rows.assign(**{column: rows[column].mask(is_unreliable)})
    return rows


def _separate_help_requests(rows: pd.DataFrame) -> pd.DataFrame:
    """Move help requests to a separate source, so that every report has metrics for them."""
    return rows.assign(source=rows["source"].mask(_is_help_request(rows), HELP_REQUEST_SOURCE))


def _extract_originals(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each untranslated text, with the id and the labels of its translation."""
    is_translated = rows["original"].str.casefold() != rows["text"].str.casefold()
    rows = rows[rows["original"].notna() & is_translated]
    return rows.assign(
        source=ORIGINAL_SOURCE,
        text=rows["original"],
        translation=rows["text"],
        language=_ORIGINAL_LANGUAGE,
    )


MESSAGES = Corpus(
    name="messages",
    schemas=(
        FileSchema(
            "messages",
            rf"disaster_response_({'|'.join(_SHA256_BY_SPLIT)})\.csv",
            _COLUMNS,
            optional_columns={"original": ("original",)},
            nullable_columns=_AID_COLUMNS,
        ),
    ),
    expected_files="disaster_response_training.csv, or the same for validation or test",
    terms="CC BY",
    credit="Munro (PhD dissertation, Stanford, 2012)",
    downloads={
        f"{_BASE_URL}/disaster_response_{split}.csv": sha256
        for split, sha256 in _SHA256_BY_SPLIT.items()
    },
    postprocess=_postprocess_rows,
)
