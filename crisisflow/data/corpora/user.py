"""User data: tables with text, images or both, and a column for each labeled target."""

import re
from pathlib import Path

import pandas as pd

from crisisflow.config.columns import (
    EVENT_COLUMN,
    ID_COLUMNS,
    IMAGE_COLUMNS,
    IMAGE_FIELD,
    TEXT_COLUMNS,
    TIME_COLUMNS,
)
from crisisflow.data.corpora.base import Corpus, FileSchema
from crisisflow.errors import CrisisflowError
from crisisflow.files import read_json
from crisisflow.io.formats import FORMATS, GZIP_SUFFIX

# In a directory of tables, such a file is a note or a script.
_UNLABELED_SUFFIXES = (".txt", ".js")
IMAGE_DIRECTORY = "photos"
# An image index lists unreadable images under this path. The directory is never created.
MISSING_IMAGE_DIRECTORY = f"{IMAGE_DIRECTORY}/absent"
# Maps each table's name to the sequence number of the `data add` that added it.
ORDER_INDEX_FILE = "added.index"
SHEET_ID_PATTERN = "s[0-9a-f]{8}"
# The start of the name under which `data add` stores an annotation sheet.
SHEET_FILE_PATTERN = rf"^(?P<copy_name>[^.]*)\.(?P<sheet_id>{SHEET_ID_PATTERN})\."


def create_user_corpus(name: str) -> Corpus:
    suffixes = "|".join(
        re.escape(suffix) for suffix in FORMATS if suffix not in _UNLABELED_SUFFIXES
    )
    schema = FileSchema(
        source=name,
        path_pattern=rf"[^/]+({suffixes})({re.escape(GZIP_SUFFIX)})?",
        required_columns={"text": TEXT_COLUMNS},
        optional_columns={
            "id": ID_COLUMNS,
            "event": (EVENT_COLUMN,),
            IMAGE_FIELD: IMAGE_COLUMNS,
            "created_at": TIME_COLUMNS,
        },
    )
    return Corpus(
        name=name,
        schemas=(schema,),
        expected_files="a CSV, TSV, JSON, Parquet or xlsx table",
        terms="Your own",
        credit="Your team",
        postprocess=_postprocess_rows,
        is_user_data=True,
    )


def get_image_index_path(table_name: str) -> str:
    """Return the relative path of the index that maps a table's image cells to stored files."""
    return f"{IMAGE_DIRECTORY}/{table_name}.index"


def read_order_index(source_directory: Path) -> dict[str, int]:
    """Return the sequence number of each table in `source_directory`, if it has an index."""
    path = source_directory / ORDER_INDEX_FILE
    return read_json(path) if path.exists() else {}


def _postprocess_rows(rows: pd.DataFrame, source_directory: Path) -> pd.DataFrame:
    rows = rows.assign(added=rows["file"].map(read_order_index(source_directory)).fillna(0))
    return _explode_images(_clear_unchanged_sheet_labels(rows), source_directory)


def _clear_unchanged_sheet_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep only the changed labels of a re-added sheet, so that it undoes no later correction."""
    sheets = rows.join(rows["file"].str.extract(SHEET_FILE_PATTERN)).dropna(subset="sheet_id")
    sheets = sheets.sort_values("added", kind="stable")
    sheets["post"] = sheets.groupby(["sheet_id", "id", "text"], dropna=False).ngroup()
    rows.loc[sheets.index, "event"] = sheets.groupby("post")["event"].transform("last")
    for column in sheets.filter(regex="^label_"):
        previous_labels = _find_previous_labels(sheets, column, ["post", "copy_name"])
        # A new copy of a sheet may have been made from another copy, including its labels.
        previous_labels = previous_labels.fillna(_find_previous_labels(sheets, column, ["post"]))
        rows.loc[sheets.index[sheets[column] == previous_labels], column] = None
    return rows


def _find_previous_labels(sheets: pd.DataFrame, column: str, keys: list[str]) -> pd.Series:
    """Return, for each row, the last label of a row with the same `keys` and a lower `added`."""
    matches = pd.merge_asof(
        sheets[[*keys, "added"]],
        sheets[[*keys, "added", column]].dropna(),
        on="added",
        by=keys,
        allow_exact_matches=False,
    )
    return matches[column].set_axis(sheets.index)


def _explode_images(rows: pd.DataFrame, source_directory: Path) -> pd.DataFrame:
    """Replace each image cell with the paths of its stored files, one per row."""
    image_paths = pd.Series(None, rows.index, dtype=object)
    for table_name, cells in rows.dropna(subset=IMAGE_FIELD).groupby("file")[IMAGE_FIELD]:
        index_path = source_directory / get_image_index_path(str(table_name))
        if not index_path.exists():
            raise CrisisflowError(
                f"{table_name} references images but has no image index. "
                "Add it with `crisisflow data add`"
            )
        image_index = read_json(index_path)
        image_paths[cells.index] = cells.astype(object).map(
            lambda cell, image_index=image_index: [
                (source_directory / path).as_posix() for path in image_index.get(cell, ())
            ]
        )
    return rows.assign(**{IMAGE_FIELD: image_paths}).explode(IMAGE_FIELD, ignore_index=True)
