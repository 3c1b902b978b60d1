"""Read the must-catch list: posts that a version must classify correctly to be promoted."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from crisisflow.errors import CrisisflowError
from crisisflow.io.formats import SURPLUS_COLUMN

# Each post has `line`, `text`, `image`, and `labels`, which maps a target to the expected value.
MustCatchPosts = list[dict[str, Any]]
_TEMPLATE_HEADER = b"text,image,relevance,hazard,need"
_INPUT_FIELDS = ("text", "image")


def read_must_catch(
    path: Path, targets: Mapping[str, list[str]], multi_label: Collection[str] = ()
) -> MustCatchPosts:
    """Read the table `path`. A post without labels expects the positive class of `relevance`."""
    if not path.is_file():
        raise CrisisflowError(f"promotion.must_catch names {path}, which does not exist")
    if path.read_bytes().strip() == _TEMPLATE_HEADER:
        return []  # unchanged since `init`, so skip the import of pandas
    rows = _read_rows(path, targets, multi_label)
    return [_build_post(path, line, cells, targets) for line, cells in rows.items()]


def _read_rows(
    path: Path, targets: Mapping[str, list[str]], multi_label: Collection[str]
) -> dict[Any, dict[str, str]]:
    """Return the non-blank cells of each row by line number, with labels as class names."""
    import pandas as pd

    from crisisflow.data.label_sets import normalize_label_sets
    from crisisflow.data.labels import (
        build_user_label_map,
        list_unknown_label_errors,
        normalize_labels,
    )
    from crisisflow.data.user_posts import read_valid_user_table
    from crisisflow.heads import join_label_set, split_label_set
    from crisisflow.io.columns import find_column, to_text_series

    table = read_valid_user_table(path, targets).rows
    table = normalize_label_sets(path, table, targets, multi_label)
    rows = pd.DataFrame(index=table.index)
    for field in (*_INPUT_FIELDS, SURPLUS_COLUMN, *targets):
        if header := find_column(table.columns, [field]):
            rows[field] = to_text_series(table[header])
    if not any(field in rows for field in _INPUT_FIELDS):
        raise CrisisflowError(f"{path} has no column `text` or `image`")
    # Shifted cells would otherwise be reported as unknown labels.
    if SURPLUS_COLUMN in rows and (line := rows[SURPLUS_COLUMN].first_valid_index()):
        raise CrisisflowError(
            f"{path}, line {line}: more cells than the header. Put the text in quotes"
        )
    for target, known_labels in build_user_label_map(targets, multi_label).items():
        if target in rows:
            labels = normalize_labels(rows[target])
            if errors := list_unknown_label_errors(
                path, labels, known_labels, target in multi_label
            ):
                raise CrisisflowError(errors[0])
            value_by_cell = {
                cell: join_label_set(
                    [known_labels[label][target] for label in split_label_set(cell)],
                    targets[target],
                )
                for cell in labels.dropna()
            }
            rows[target] = labels.map(value_by_cell)
    return {line: row.dropna().to_dict() for line, row in rows.iterrows()}


def _build_post(
    path: Path, line: int, cells: Mapping[str, str], targets: Mapping[str, list[str]]
) -> dict[str, Any]:
    if cells.keys().isdisjoint(_INPUT_FIELDS):
        raise CrisisflowError(f"{path}, line {line}: no `text` and no `image`")
    labels = {target: cells[target] for target in targets if target in cells}
    if not labels:
        if "text" not in cells or "relevance" not in targets:
            raise CrisisflowError(
                f"{path}, line {line}: no label. Fill in one of the columns {', '.join(targets)}"
            )
        labels["relevance"] = targets["relevance"][0]
    return {"line": line, "text": cells.get("text"), "image": cells.get("image"), "labels": labels}
