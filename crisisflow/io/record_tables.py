"""Read the posts of a table: select the columns that the reader needs, and validate them."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from crisisflow.config.columns import (
    ID_COLUMNS,
    IMAGE_COLUMNS,
    TEXT_COLUMNS,
    TIME_COLUMNS,
    FieldPaths,
)
from crisisflow.errors import CrisisflowError
from crisisflow.io.columns import find_column, normalize_name, require_column, to_text
from crisisflow.io.exports import list_candidate_exports, load_exports
from crisisflow.io.formats import OTHER_FIELDS_COLUMN
from crisisflow.io.record_fields import Record, get_root_name
from crisisflow.io.records import ParsedPost, format_id, read_post, read_text
from crisisflow.io.timestamps import parse_timestamps

_DEFAULT_COLUMNS = {
    "text": TEXT_COLUMNS,
    "image": IMAGE_COLUMNS,
    "id": ID_COLUMNS,
    "time": TIME_COLUMNS,
}
_MAX_CACHED_COLUMN_COUNT = 200


class PostColumns:
    """The columns of `header` that posts are read from, given the user's `paths`."""

    def __init__(self, header: Sequence[Any], paths: FieldPaths) -> None:
        self.paths = paths
        self._header = header
        self._root_names = list(map(get_root_name, header))
        self._exports = list_candidate_exports(self._root_names)
        self._has_other_fields = header.count(OTHER_FIELDS_COLUMN) == 1
        normalized_names = list(map(normalize_name, header))
        # By field, the indices of the columns that have its name, in order of precedence.
        self._indices = {
            field: [
                index
                for name in map(normalize_name, self.get_names(field))
                for index, column_name in enumerate(normalized_names)
                if column_name == name
            ]
            for field in _DEFAULT_COLUMNS
        }

    @property
    def is_plain(self) -> bool:
        """Whether no record can be an export's, and at most one column holds the text."""
        text_column_count = len(self._indices["text"])
        is_nested_path = bool(self.paths.text) and not text_column_count
        has_nested_source = self._exports or self._has_other_fields or is_nested_path
        return text_column_count <= 1 and not has_nested_source

    def get_names(self, field: str) -> Sequence[str]:
        """Return the accepted column names of `field`."""
        path = getattr(self.paths, field)
        return [path] if path else _DEFAULT_COLUMNS[field]

    def list_columns(self, field: str) -> list[Any]:
        """Return the columns that are named like `field`, in order of precedence."""
        return [self._header[index] for index in self._indices[field]]

    def read_posts(self, table: pd.DataFrame, fields: Collection[str]) -> list[ParsedPost]:
        """Return a post for each row of `table`. Only its `fields` are certain to be filled."""
        for field in fields:
            if len(self._indices[field]) > 1:
                find_column(self.list_columns(field), self.get_names(field))  # raises if ambiguous
        if self.is_plain and set(fields) == {"text"} and self._indices["text"]:
            (name,) = self.list_columns("text")
            results = (read_text(cell, name) for cell in table[name].tolist())
            return [ParsedPost(text, None, None, None, error) for text, error in results]
        return [read_post(record, self.paths) for record in self.iterate_records(table)]

    def iterate_records(self, table: pd.DataFrame) -> Iterator[Record]:
        """Yield each row of `table` as a record, without the columns that are never read."""
        names = {get_root_name(path) for path in self.paths if path}
        names.update(*(export.field_names for export in self._exports))
        indices = {index for index, name in enumerate(self._root_names) if name in names}
        indices.update(self._indices["text"], self._indices["id"], self._indices["time"])
        indices.update(self._indices["image"][:1])
        columns = {self._header[index]: table.iloc[:, index].tolist() for index in sorted(indices)}
        other_fields = table[OTHER_FIELDS_COLUMN].tolist() if self._has_other_fields else None
        for row_index in range(len(table)):
            cells = {name: column[row_index] for name, column in columns.items()}
            if other_fields and isinstance(other_fields[row_index], dict):
                cells |= other_fields[row_index]
            yield Record(cells, decodes_cells=True)

    def get_source_mask(self, posts: Sequence[ParsedPost]) -> np.ndarray:
        """Mark the columns that `posts` were read from, or would be if no path were selected."""
        plain_names = {
            normalize_name(name)
            for field, default_names in _DEFAULT_COLUMNS.items()
            for name in (*default_names, *self.get_names(field))
        }
        exports = {post.export for post in posts if post.export}
        root_names = {name for export in exports for name in export.field_names}
        return np.array(
            [
                normalize_name(column) in plain_names or root_name in root_names
                for column, root_name in zip(self._header, self._root_names, strict=True)
            ],
            dtype=bool,
        )

    def has_field(self, field: str, posts: Sequence[ParsedPost]) -> bool:
        """Test whether the table that `posts` were read from has a source for `field`."""
        if self._indices[field]:
            return True
        if field != "text":
            return any(getattr(post, field) is not None for post in posts)
        return any(
            post.text or post.error or (post.export and not self.paths.text) for post in posts
        )

    def require_field(self, field: str, table: pd.DataFrame, posts: Sequence[ParsedPost]) -> None:
        """Raise unless `has_field`, or a post's error explains why `field` was not read."""
        if self.has_field(field, posts):
            return
        path = getattr(self.paths, field)
        if path and get_root_name(path) in self._root_names:
            if not posts or any(post.error for post in posts):
                return
            raise CrisisflowError(
                f"--{field}-column is {path}, but none of {len(posts):,} records has that field"
            )
        if posts or not self._exports or path:
            require_column(table, self.get_names(field), field)

    def is_derived(self, table: pd.DataFrame, posts: Sequence[ParsedPost]) -> bool:
        """Test whether any of `posts` is an export's, or has a text from outside one column."""
        if self.is_plain:
            return False
        if any(post.export for post in posts):
            return True
        if not self._indices["text"]:
            return any(post.text for post in posts)
        cells = table.iloc[:, self._indices["text"][0]].tolist()
        return any(
            post.text != read_text(cell, "text")[0] for post, cell in zip(posts, cells, strict=True)
        )


def get_post_columns(table: pd.DataFrame, paths: FieldPaths) -> PostColumns:
    header = tuple(table.columns.tolist())
    if len(header) > _MAX_CACHED_COLUMN_COUNT:
        return PostColumns(header, paths)
    return _get_cached_post_columns(header, paths)


_get_cached_post_columns = lru_cache(maxsize=16)(PostColumns)


def list_expected_columns(paths: FieldPaths) -> list[str]:
    """Return the column names by which `read_table` finds the header of a table of posts."""
    names = [name for path in paths if path for name in (path, get_root_name(path))]
    if not paths.text:
        names += [*TEXT_COLUMNS, *(export.header for export in load_exports() if export.header)]
    if not paths.image:
        names += IMAGE_COLUMNS
    return names


def list_export_names(posts: Sequence[ParsedPost]) -> list[str]:
    return list(dict.fromkeys(post.export.name for post in posts if post.export))


def parse_post_times(posts: Sequence[ParsedPost]) -> pd.DataFrame:
    """Apply `parse_timestamps` to `posts`."""
    times = pd.Series([to_text(post.time) or None for post in posts], dtype="str")
    ids = pd.Series([format_id(post.id) for post in posts], dtype="str")
    has_tweet_id = pd.Series([post.has_tweet_id for post in posts], dtype=bool)
    return parse_timestamps(times, ids, has_tweet_id)
