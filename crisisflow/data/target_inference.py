"""Infer targets and their classes from the label columns of a user's table."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from crisisflow.config.base import NAME_PATTERN, NEGATIVE_CLASS_PREFIX
from crisisflow.config.class_names import validate_class_name
from crisisflow.config.columns import EVENT_COLUMN, RESERVED_COLUMNS
from crisisflow.config.defaults import get_default_classes
from crisisflow.data.label_sets import (
    LABEL_SEPARATORS,
    NEGATIVE_INDICATOR,
    PREFIX_SEPARATORS,
    is_encoded_list,
    is_indicator_column,
    normalize_label_sets,
    split_label_cell,
)
from crisisflow.data.labels import EMPTY_SET_LABEL, normalize_label, normalize_labels
from crisisflow.errors import CrisisflowError, format_suggestion
from crisisflow.heads import split_label_set
from crisisflow.io.columns import find_column, normalize_name, to_text_series

# The multi-label target of several indicator columns that were given no name.
DEFAULT_MULTI_LABEL_TARGET = "labels"
_MAX_CLASS_COUNT = 200
# A column with a few other values is still an indicator, so that they are reported with their line.
_MIN_INDICATOR_FRACTION = 0.9
# Validation and registration put a target's labels beside columns with these names.
_RESERVED_TARGETS = RESERVED_COLUMNS.union(
    ["characters", "file", "line"], ["clean", "group", "own", "photos", "source", "wording"]
)


@dataclass(frozen=True)
class InferredTarget:
    """`labels` has a row for each class of each post, and is indexed by line number.

    `column` is the table's column with the labels, or None if it has one for each label.
    """

    name: str
    classes: list[str]
    is_multi_label: bool
    column: str | None
    labels: pd.Series
    labeled_lines: pd.Index


def list_candidate_columns(specifications: Sequence[str]) -> list[str]:
    """Return every column name that `specifications`, the values of `--target`, may refer to."""
    names = list(specifications)
    for specification in specifications:
        names += specification.rpartition("=")[2].split(",")
    return list(dict.fromkeys(name for name in names if name.strip()))


def infer_targets(
    path: Path, rows: pd.DataFrame, specifications: Sequence[str]
) -> list[InferredTarget]:
    """Return the targets of `rows`, which were read from `path`.

    Each of `specifications` is `COLUMN`, the prefix of indicator columns, `NAME=COLUMN` or
    `NAME=COLUMN,COLUMN`. Several indicator columns without a name form one multi-label target.
    """
    try:
        selections = [_select_columns(rows, text) for text in dict.fromkeys(specifications)]
        selections = _group_indicator_columns(rows, selections)
        names = [_get_target_name(name, columns) for name, columns in selections]
        for name in names:
            if names.count(name) > 1:
                raise CrisisflowError(f"--target gives {names.count(name)} targets named '{name}'")
        classes = [
            _infer_classes(rows, name, columns)
            for name, (_, columns) in zip(names, selections, strict=True)
        ]
    except CrisisflowError as error:
        raise CrisisflowError(f"{path}: {error}") from error
    return [
        _read_target(path, rows[columns], name, *target_classes)
        for name, (_, columns), target_classes in zip(names, selections, classes, strict=True)
    ]


type _Selection = tuple[str | None, list[str]]  # the target's name, if it was given, and columns


def _select_columns(rows: pd.DataFrame, specification: str) -> _Selection:
    if (column := find_column(rows.columns, [specification])) is not None:
        return None, [column]
    prefixed_columns = [
        column
        for column in rows
        if _remove_prefix(column, specification)
        and is_indicator_column(rows[column], _MIN_INDICATOR_FRACTION)
    ]
    if len(prefixed_columns) > 1:
        return specification, prefixed_columns
    name, _, column_list = specification.rpartition("=")
    if (column := find_column(rows.columns, [column_list])) is not None:
        return name or None, [column]
    columns = [_require_column(rows, column_name) for column_name in column_list.split(",")]
    return name or DEFAULT_MULTI_LABEL_TARGET, list(dict.fromkeys(columns))


def _require_column(rows: pd.DataFrame, name: str) -> str:
    column = find_column(rows.columns, [name])
    if column is None:
        suggestion = format_suggestion(name, rows.columns)
        raise CrisisflowError(f"--target: no column is named '{name}'. {suggestion}")
    return column


def _remove_prefix(column: str, target: str) -> str | None:
    """Return the label in a column name such as `aid_water`, or None if it lacks `target`."""
    name = normalize_name(column)
    for separator in sorted(PREFIX_SEPARATORS, key=len, reverse=True):
        prefix = normalize_name(f"{target}{separator}x").removesuffix("x")
        if name.startswith(prefix):
            return name.removeprefix(prefix)
    return None


def _group_indicator_columns(rows: pd.DataFrame, selections: list[_Selection]) -> list[_Selection]:
    indicator_columns = [
        columns[0]
        for name, columns in selections
        if name is None and is_indicator_column(rows[columns[0]], _MIN_INDICATOR_FRACTION)
    ]
    if len(set(indicator_columns)) < 2:
        return selections
    other_selections = [
        (name, columns)
        for name, columns in selections
        if name or columns[0] not in indicator_columns
    ]
    return [*other_selections, (DEFAULT_MULTI_LABEL_TARGET, list(dict.fromkeys(indicator_columns)))]


def _get_target_name(requested_name: str | None, columns: list[str]) -> str:
    name = normalize_name(requested_name or columns[0])
    if not requested_name:
        name = re.sub(r"\W+", "_", name).strip("_")
    if name in _RESERVED_TARGETS or not re.fullmatch(NAME_PATTERN, name):
        cause = "is reserved" if name in _RESERVED_TARGETS else "is not a-z, then a-z, 0-9 and _"
        raise CrisisflowError(
            f"the target name '{name}' {cause}. "
            f"Choose another with --target 'NAME={','.join(columns)}'"
        )
    if {"text", EVENT_COLUMN} & set(map(normalize_name, columns)):
        raise CrisisflowError(f"--target {name}: the text or the event cannot also be a label")
    return name


def _infer_classes(rows: pd.DataFrame, name: str, columns: list[str]) -> tuple[list[str], bool]:
    """Return the classes in `columns`, and whether they are those of a multi-label target."""
    if len(columns) > 1:
        labels = [_remove_prefix(column, name) or normalize_name(column) for column in columns]
        for label, column in zip(labels, columns, strict=True):
            if LABEL_SEPARATORS.search(label) or not _is_class_name(label):
                raise CrisisflowError(
                    f"the column '{column}' cannot name a label. Rename it to letters and digits"
                )
        return labels, True

    (column,) = columns
    cells = to_text_series(rows[column]).dropna().drop_duplicates()
    is_multi_label = _has_label_sets(cells)
    if is_multi_label:
        labels_by_line = cells.map(lambda cell: sorted(split_label_cell(cell) - {EMPTY_SET_LABEL}))
        first_labels = labels_by_line.explode().dropna().drop_duplicates()
    else:
        first_labels = normalize_labels(cells).drop_duplicates()
    if len(first_labels) > _MAX_CLASS_COUNT:
        raise CrisisflowError(
            f"'{column}' has {len(first_labels):,} distinct values, and a target can have at most "
            f"{_MAX_CLASS_COUNT} classes. Pass the column with the labels to --target"
        )
    # Normalization turns a minus sign into `_`.
    classes = [re.sub(r"^_(?=\d)", "-", label) for label in first_labels]
    for line, class_name in zip(first_labels.index, classes, strict=True):
        if not _is_class_name(class_name):
            raise CrisisflowError(
                f"line {line} has '{cells[line]}' in '{column}', which cannot name a class. "
                "Use letters and digits, or clear the cell to leave the post unlabeled"
            )
    if len(classes) < 2:
        description = f"only the class '{classes[0]}'" if classes else "no labels"
        raise CrisisflowError(
            f"'{column}' has {description}, and a target needs 2 classes. A blank cell is unlabeled"
        )
    return classes, is_multi_label


def _is_class_name(name: str) -> bool:
    with suppress(ValueError):
        return bool(validate_class_name(name))
    return False


def _has_label_sets(cells: pd.Series) -> bool:
    """Test whether one of the distinct `cells` has several labels.

    A class such as `injured, dead` or `N/A` has a separator too, but its parts occur nowhere else.
    """
    if any(re.search("[;|]", cell) or is_encoded_list(cell) for cell in cells):
        return True
    label_sets = {
        frozenset(map(normalize_name, filter(str.strip, LABEL_SEPARATORS.split(cell))))
        for cell in cells
    }
    counts = Counter(label for labels in label_sets for label in labels)
    return any(
        len(labels) > 1 and all(counts[label] > 1 for label in labels) for labels in label_sets
    )


def _read_target(
    path: Path, table: pd.DataFrame, name: str, classes: list[str], is_multi_label: bool
) -> InferredTarget:
    """Read the labels in `table`, which has only the target's columns, as `data add` does."""
    column = table.columns[0] if len(table.columns) == 1 else None
    if column is not None:
        table = table.set_axis([name], axis=1)
    if is_multi_label:
        values = normalize_label_sets(path, table, {name: classes}, [name])[name].dropna()
        labels = values.map(split_label_set).explode()
    else:
        values = labels = normalize_labels(to_text_series(table[name])).dropna()
    labels = labels.map({normalize_label(label): label for label in classes}).dropna()
    ordered_classes = _order_classes(name, classes, Counter(labels), is_multi_label)
    return InferredTarget(name, ordered_classes, is_multi_label, column, labels, values.index)


def _order_classes(
    target: str, classes: list[str], counts: Counter[str], is_multi_label: bool
) -> list[str]:
    """Order `classes` as the built-in target does, or else by value or by frequency.

    Of two classes the positive one is first, since ranking metrics are for the first class.
    """
    default_classes = get_default_classes(target)
    if set(classes) <= set(default_classes):
        return [name for name in default_classes if name in classes]
    if len(classes) == 2 and not is_multi_label:
        negative_pattern = f"{NEGATIVE_INDICATOR}|none|{NEGATIVE_CLASS_PREFIX}.*"
        return sorted(
            classes,
            key=lambda name: (bool(re.fullmatch(negative_pattern, name)), counts[name], name),
        )
    with suppress(ValueError):
        return sorted(classes, key=float)
    return sorted(classes, key=lambda name: (-counts[name], name))
