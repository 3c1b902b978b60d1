"""The description of a corpus and of its files."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from crisisflow.files import is_hidden


@dataclass(frozen=True)
class FileSchema:
    """One kind of file. Its label columns are those under `source` in `labels.yaml`."""

    source: str
    # Matches the end of a path. Its named groups, such as `event` and `split`, become columns.
    path_pattern: str
    # Both map a field name to its accepted headers.
    required_columns: Mapping[str, tuple[str, ...]]
    optional_columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    quoted: bool = True
    # The label columns that describe a row's image, and not its text. They may be blank.
    image_label_columns: tuple[str, ...] = ()
    # The other required fields and label columns that may be blank or absent.
    nullable_columns: tuple[str, ...] = ()
    # The language code of the posts, if the publisher declares one other than English.
    language: str | None = None
    # Replaces the table reader for a nested format. The index of its result numbers the rows.
    read_rows: Callable[[Path], pd.DataFrame] | None = None


@dataclass(frozen=True)
class Corpus:
    name: str
    schemas: tuple[FileSchema, ...]
    # Shown in the error message when no file matches a schema.
    expected_files: str
    # The terms of use and the attribution, for model cards.
    terms: str
    credit: str
    # Reports never quote the posts of a confidential corpus.
    confidential: bool = False
    # Matches the files that are stored with the corpus but contain no labeled posts.
    extra_files_pattern: str | None = None
    # Maps each URL to its SHA-256, or to None if that is unknown.
    downloads: Mapping[str, str | None] = field(default_factory=dict)
    download_instructions: str | None = None
    # Takes the rows of all files and the corpus directory, and returns the rows that are posts.
    postprocess: Callable[[pd.DataFrame, Path], pd.DataFrame] = lambda rows, _: rows
    is_user_data: bool = False

    def get_relative_path(self, path: Path) -> str | None:
        """Return the destination of `path` in the corpus directory, or None if it has none."""
        patterns = [schema.path_pattern for schema in self.schemas]
        if self.extra_files_pattern:
            patterns.append(self.extra_files_pattern)
        for pattern in patterns:
            if match := match_path_suffix(pattern, path):
                return match[0]
        return None


def match_path_suffix(pattern: str, path: Path) -> re.Match[str] | None:
    """Match `pattern` against whole trailing components of `path`, unless the file is hidden."""
    if is_hidden(path):
        return None
    return re.search(rf"(?<![^/])(?:{pattern})$", path.as_posix(), re.IGNORECASE)
