"""Read a user's labeled table, in any export format, into a table with one column per field."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from crisisflow.config.columns import EVENT_COLUMN, TWEET_ID_COLUMN, FieldPaths
from crisisflow.console import log
from crisisflow.data.labels import Targets, build_user_label_map
from crisisflow.errors import CrisisflowError
from crisisflow.io.columns import find_column, normalize_name, to_text
from crisisflow.io.exports import evaluate_expression
from crisisflow.io.headers import HXL_DESCRIPTION
from crisisflow.io.readers import read_table
from crisisflow.io.record_fields import Record, is_blank, is_nested
from crisisflow.io.record_tables import (
    PostColumns,
    get_post_columns,
    list_expected_columns,
    list_export_names,
)
from crisisflow.io.records import ParsedPost, format_id

_DETECTED_PATHS = FieldPaths()


class UserTable(NamedTuple):
    """`rows` is indexed by line number, and `errors` describes each post that was not read.

    The columns that the posts were read from are replaced with those of `text`, `id` or
    `tweet_id`, `created_at` and `image` that have a source, so `rows` reads as a plain table.
    `metadata_lines` has the line numbers of an HXL row and of an export's unlabeled records with
    no post, such as service messages.
    """

    rows: pd.DataFrame
    errors: list[str]
    export_names: list[str]
    metadata_lines: list[int]


def read_user_table(
    path: Path, targets: Targets, paths: FieldPaths = _DETECTED_PATHS, encoding: str = "utf-8"
) -> UserTable:
    expected_columns = [*list_expected_columns(paths), "id", "created_at", EVENT_COLUMN, *targets]
    source = read_table(path, expected_columns, encoding)
    table = source.rows
    columns = get_post_columns(table, paths)
    try:
        posts = columns.read_posts(table, FieldPaths._fields)
        for field in FieldPaths._fields:
            if getattr(paths, field):
                columns.require_field(field, table, posts)
    except CrisisflowError as error:
        raise CrisisflowError(f"{path}: {error}") from error

    rows = _replace_post_columns(table, columns, posts, [*targets, EVENT_COLUMN])
    if any(post.export and post.export.choices for post in posts):
        records = columns.iterate_records(table)
        labels = map(_read_annotations, records, posts, [targets] * len(posts), strict=True)
        annotations = pd.DataFrame(list(labels), table.index, dtype=object)
        for name, cells in annotations.items():
            rows[name] = cells.fillna(rows[name]) if name in rows else cells
    errors = [
        f"line {line}: {post.error}"
        for line, post in zip(table.index, posts, strict=True)
        if post.error
    ]
    metadata_lines = _list_unlabeled_metadata_lines(rows, posts, targets)
    if source.description == HXL_DESCRIPTION:
        metadata_lines = sorted({table.index[0], *metadata_lines})
    return UserTable(rows, errors, list_export_names(posts), metadata_lines)


def read_valid_user_table(
    path: Path, targets: Targets, paths: FieldPaths = _DETECTED_PATHS, encoding: str = "utf-8"
) -> UserTable:
    """Apply `read_user_table`, drop its `metadata_lines`, and raise for a post that is not read."""
    table = read_user_table(path, targets, paths, encoding)
    if table.errors:
        raise CrisisflowError(f"{path}, {table.errors[0]}")
    if table.metadata_lines:
        log.info("%s: rows that are not posts: %d.", path.name, len(table.metadata_lines))
    return table._replace(rows=table.rows.drop(index=table.metadata_lines))


def _list_unlabeled_metadata_lines(
    rows: pd.DataFrame, posts: Sequence[ParsedPost], targets: Targets
) -> list[int]:
    is_label = rows.columns.map(normalize_name).isin(list(map(normalize_name, targets)))
    labels = rows.loc[:, is_label].to_numpy()
    return [
        line
        for line, post, cells in zip(rows.index, posts, labels, strict=True)
        if post.export and not post.text and post.image is None and all(map(is_blank, cells))
    ]


def _replace_post_columns(
    table: pd.DataFrame, columns: PostColumns, posts: Sequence[ParsedPost], kept_names: list[str]
) -> pd.DataFrame:
    has_tweet_ids = all(post.has_tweet_id for post in posts if post.text and post.id is not None)
    cells = {
        "id": [format_id(post.id) for post in posts],
        "text": [post.text or None for post in posts],
        "time": [to_text(post.time) or None for post in posts],
        "image": [post.image for post in posts],
    }
    names = {"id": TWEET_ID_COLUMN if has_tweet_ids else "id", "time": "created_at"}
    image_columns = columns.list_columns("image")
    is_kept = table.columns.map(normalize_name).isin(list(map(normalize_name, kept_names)))
    rows = pd.DataFrame(index=table.index)
    for field, values in cells.items():
        if columns.has_field(field, posts):
            rows[names.get(field, field)] = pd.Series(values, table.index, dtype=object)
    if image_columns:
        # A stored image index is keyed by the cells as text, which depends on their dtype.
        rows["image"] = table[image_columns[0]]
    return pd.concat([rows, table.loc[:, is_kept | ~columns.get_source_mask(posts)]], axis=1)


def _read_annotations(record: Record, post: ParsedPost, targets: Targets) -> dict[str, str]:
    """Return the task's event and each target's most frequent label. The latest wins a tie."""
    if not post.export or not post.export.choices:
        return {}
    votes: dict[str, list[str]] = defaultdict(list)
    for name, values in evaluate_expression(post.export.choices, record) or ():
        choices = list(map(to_text, values if isinstance(values, list) else [values]))
        for target, label in _assign_choices(to_text(name), choices, targets).items():
            votes[target].append(label)
    labels = {name: Counter(reversed(vote)).most_common(1)[0][0] for name, vote in votes.items()}
    inner_record = evaluate_expression(post.export.inner_record, record)
    event = inner_record.get_cell(EVENT_COLUMN) if isinstance(inner_record, Record) else None
    if not is_blank(event) and not is_nested(event):
        labels[EVENT_COLUMN] = to_text(event)
    return labels


def _assign_choices(name: str, choices: list[str], targets: Targets) -> dict[str, str]:
    """Map `choices` to the target `name` or, failing that, to the only target with that class.

    Several choices for one target are joined. Validation accepts that if it is multi-label.
    """
    if named_target := find_column(targets, [name]):
        return {named_target: " + ".join(sorted(choices))}
    label_map = build_user_label_map(targets)
    choices_by_target: dict[str, list[str]] = defaultdict(list)
    for choice in choices:
        matches = [target for target in targets if normalize_name(choice) in label_map[target]]
        if len(matches) == 1:
            choices_by_target[matches[0]].append(choice)
    return {target: " + ".join(sorted(labels)) for target, labels in choices_by_target.items()}
