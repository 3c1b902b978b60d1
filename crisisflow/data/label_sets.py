"""Read the labels of a multi-label target from a user's table.

A table has either one column of label sets, such as `water;food`, or an indicator column per label.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import compress
from pathlib import Path

import pandas as pd

from crisisflow.console import log
from crisisflow.data.labels import EMPTY_SET_LABEL, Targets
from crisisflow.errors import CrisisflowError
from crisisflow.heads import LABEL_SEPARATOR
from crisisflow.io.columns import find_column, normalize_name, to_text, to_text_series
from crisisflow.io.formats import SURPLUS_COLUMN

# No label of a multi-label target contains a separator.
LABEL_SEPARATORS = re.compile(r"[;,|+/\r\n]")
# A list as JSON, Python or NumPy writes it, and in the object of Label Studio's CSV export.
_ENCODED_LIST = re.compile(
    r"""(?:\{\s*["']choices["']\s*:\s*)?\[(?P<items>.*)\]\s*\}?""", flags=re.DOTALL
)
_POSITIVE_INDICATOR = r"1([.,]0+)?|y|yes|true|x|✓|✔"
NEGATIVE_INDICATOR = r"0([.,]0+)?|n|no|false"
# As in `aid_water`, `aid: water`, and KoboToolbox's `aid/water`.
PREFIX_SEPARATORS = ("_", ".", "/", ":", ": ")


def normalize_label_sets(
    path: Path, table: pd.DataFrame, targets: Targets, multi_label: Iterable[str]
) -> pd.DataFrame:
    """Return `table` with one column for each target in `multi_label` that it has labels for.

    A cell is null, `EMPTY_SET_LABEL`, or normalized labels joined by `;`. Unknown labels are kept,
    for validation to report. `table` is indexed by line number, and `path` is for error messages.
    """
    for target in multi_label:
        try:
            table = _normalize_target_columns(table, target, targets)
        except CrisisflowError as error:
            raise CrisisflowError(f"{path}: {error}") from error
    return table


def fill_blank_label_sets(
    path: Path, table: pd.DataFrame, targets: Targets, multi_label: Collection[str]
) -> pd.DataFrame | None:
    """Write `EMPTY_SET_LABEL` in the blank cells of each target that has labels but never that one.

    Such a table can only mean "no label" by a blank. Return None if there is no such cell.
    """
    table = normalize_label_sets(path, table, targets, multi_label)
    is_filled = False
    for column in filter(None, (find_column(table.columns, [target]) for target in multi_label)):
        values = table[column]
        if 0 < values.count() < len(values) and not (values == EMPTY_SET_LABEL).any():
            log.info(
                "%s: a blank '%s' is read as no label, since no row has `%s`.",
                path.name,
                column,
                EMPTY_SET_LABEL,
            )
            table = table.assign(**{column: values.fillna(EMPTY_SET_LABEL)})
            is_filled = True
    return table if is_filled else None


def _normalize_target_columns(table: pd.DataFrame, target: str, targets: Targets) -> pd.DataFrame:
    labels = [normalize_name(name) for name in targets[target]]
    # Validation rejects a row with surplus cells, whose other cells may be shifted.
    rows = table
    if SURPLUS_COLUMN in table:
        rows = table[to_text_series(table[SURPLUS_COLUMN]).isna()]
    set_column = find_column(table.columns, [target])
    column_by_label = _find_indicator_columns(rows, target, targets, set_column is not None)
    if set_column is None and not column_by_label:
        return table

    values = pd.Series(None, rows.index, dtype="str")
    if set_column is not None:
        values = _parse_cells(to_text_series(rows[set_column]), labels)
    if column_by_label:
        indicated_values = _read_indicators(rows, column_by_label)
        differs = values.notna() & indicated_values.notna() & (values != indicated_values)
        if differs.any():
            line = differs.idxmax()
            raise CrisisflowError(
                f"line {line} has '{values[line]}' in '{set_column}', but its columns for each "
                f"label give '{indicated_values[line]}'. Correct or clear one of them"
            )
        values = values.fillna(indicated_values)
    return table.drop(columns=list(column_by_label.values())).assign(
        **{set_column or target: values.reindex(table.index)}
    )


def _parse_cells(cells: pd.Series, labels: list[str]) -> pd.Series:
    value_by_cell: dict[str, str] = {}
    for line, cell in cells.dropna().drop_duplicates().items():
        names = split_label_cell(cell, labels)
        if EMPTY_SET_LABEL in names - set(labels) and len(names) > 1:
            raise CrisisflowError(
                f"line {line} has `{EMPTY_SET_LABEL}` and another label in '{cells.name}': '{cell}'"
            )
        ordered_names = [label for label in labels if label in names] + sorted(names - set(labels))
        value_by_cell[cell] = LABEL_SEPARATOR.join(ordered_names)
    return cells.map(value_by_cell).astype("str")


def is_encoded_list(cell: str) -> bool:
    return _ENCODED_LIST.fullmatch(cell) is not None


def split_label_cell(cell: str, labels: Collection[str] = ()) -> set[str]:
    """Return the normalized labels in `cell`, known or not."""
    if match := _ENCODED_LIST.fullmatch(cell):
        cell = re.sub("[\"']", LABEL_SEPARATOR, match["items"]).strip() or EMPTY_SET_LABEL
    names = set()
    for item in filter(str.strip, LABEL_SEPARATORS.split(cell)):
        words = set(map(normalize_name, item.split()))
        is_space_separated = normalize_name(item) not in labels and words.issubset(labels)
        names |= words if is_space_separated else {normalize_name(item)}
    if not names:
        raise CrisisflowError(
            f"the cell '{cell}' has only separators. Clear it, or write `{EMPTY_SET_LABEL}`"
        )
    return names


def _find_indicator_columns(
    rows: pd.DataFrame, target: str, targets: Targets, has_set_column: bool
) -> dict[str, str]:
    """Map each normalized label of `target` to its column. Return {} if there are no such columns.

    A column such as `shelter` may be unrelated to `target`, so only a complete set is read.
    """
    other_columns = [column for column in rows if find_column(targets, [str(column)]) is None]
    column_by_label = {}
    for label in map(normalize_name, targets[target]):
        names = [*(f"{target}{separator}{label}" for separator in PREFIX_SEPARATORS), label]
        if (column := find_column(map(str, other_columns), names)) is not None:
            column_by_label[label] = column
    missing_labels = [
        name for name in targets[target] if normalize_name(name) not in column_by_label
    ]
    if not missing_labels:
        return column_by_label
    indicator_columns = [
        column for column in column_by_label.values() if is_indicator_column(rows[column])
    ]
    if has_set_column or not indicator_columns:
        return {}
    message = (
        f"there is a column for {', '.join(indicator_columns)}, but none for the other labels of "
        f"'{target}': {', '.join(missing_labels)}"
    )
    if len(indicator_columns) > 1:
        raise CrisisflowError(
            f"{message}. Add those columns, with 0 where a label does not apply. "
            f"If the columns are not labels of '{target}', rename them"
        )
    log.info("A column is not read as a label: %s.", message)
    return {}


def is_indicator_column(cells: pd.Series, min_fraction: float = 1) -> bool:
    """Test whether `min_fraction` of the non-blank `cells` are values such as 1, 0, yes and no."""
    texts = to_text_series(cells).dropna()
    pattern = f"({_POSITIVE_INDICATOR}|{NEGATIVE_INDICATOR})"
    return not texts.empty and texts.str.fullmatch(pattern, case=False).mean() >= min_fraction


def _read_indicators(rows: pd.DataFrame, column_by_label: Mapping[str, str]) -> pd.Series:
    """Return the label set of each row, or null if all its indicators are blank."""
    columns = list(column_by_label.values())
    cells = pd.DataFrame({column: to_text_series(rows[column]) for column in columns})
    is_positive, is_negative = (
        pd.DataFrame(
            {column: cells[column].str.fullmatch(f"({pattern})", case=False) for column in columns}
        )
        for pattern in (_POSITIVE_INDICATOR, NEGATIVE_INDICATOR)
    )
    if invalid_cell := _find_first_cell(cells.notna() & ~is_positive & ~is_negative):
        line, column = invalid_cell
        raise CrisisflowError(
            f"line {line} has '{to_text(cells.loc[line, column])}' in '{column}'. "
            "Expected 1 or 0, yes or no, or true or false"
        )
    # Beside ticks alone, a blank means no. Beside an explicit no, it may mean undecided.
    if blank_cell := _find_first_cell(cells.isna()[is_negative.any(axis=1)]):
        line, column = blank_cell
        raise CrisisflowError(
            f"line {line} has a blank in '{column}', beside a 0 or a no for another label. "
            "Fill in the cell, or clear the row's other labels to leave it unlabeled"
        )
    values = [
        LABEL_SEPARATOR.join(compress(column_by_label, row)) or EMPTY_SET_LABEL
        for row in is_positive.to_numpy()
    ]
    return pd.Series(values, rows.index, dtype="str").where(cells.notna().any(axis=1))


def _find_first_cell(mask: pd.DataFrame) -> tuple[int, str] | None:
    """Return the line and the column of the first true cell of `mask`."""
    row_indices, column_indices = mask.to_numpy(bool).nonzero()
    if not len(row_indices):
        return None
    return mask.index[row_indices[0]], mask.columns[column_indices[0]]
