"""Find columns by name, ignoring case and spacing, and convert cells to text."""

import re
from collections.abc import Iterable

import pandas as pd

from crisisflow.errors import CrisisflowError


def normalize_name(name: object) -> str:
    """Normalize a column name or a label: ` Tweet ID` and `tweet-id` both become `tweet_id`."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def find_column(columns: Iterable[str], candidate_names: Iterable[str]) -> str | None:
    """Return the column that matches the earliest of `candidate_names`. Raise if several do."""
    normalized_columns = [(column, normalize_name(column)) for column in columns]
    for name in candidate_names:
        normalized_name = normalize_name(name)
        matches = [column for column, key in normalized_columns if key == normalized_name]
        if len(matches) > 1:
            raise CrisisflowError(f"{len(matches)} columns are named '{name}'; rename all but one")
        if matches:
            return matches[0]
    return None


def require_column(table: pd.DataFrame, candidate_names: Iterable[str], kind: str) -> str:
    """Apply `find_column`, and raise if nothing matches. `kind` is `text` or `image`."""
    column = find_column(table.columns, candidate_names)
    if column is None:
        actual_names = ", ".join(map(str, table.columns)) or "nothing, as the table is empty"
        raise CrisisflowError(
            f"no column is named {' or '.join(candidate_names)}; found {actual_names}. "
            f"Select the column with --{kind}-column (in Python, {kind}_column)"
        )
    return column


def to_text_series(cells: pd.Series) -> pd.Series:
    """Convert `cells` to stripped strings. Blank cells become missing; the string `NA` does not."""
    texts = cells.astype(object).map(to_text).astype("str")
    return texts.where(texts != "")


def to_text(cell: object) -> str:
    """Convert `cell` to a stripped string, which is empty for a missing value."""
    if not isinstance(cell, str) and pd.isna(cell) is True:
        return ""
    # JSON allows a lone surrogate, which Arrow and the tokenizers reject.
    return str(cell).strip().encode(errors="replace").decode()
