"""Keep the labels of a user's earlier table when a new table has the same file name.

A file name does not distinguish a corrected table from a new batch of labels. So a new table
supersedes an earlier label only for the same post and target, and all other labels are kept.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import count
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
from crisisflow.console import log
from crisisflow.data.corpora.base import Corpus
from crisisflow.data.corpora.user import (
    MISSING_IMAGE_DIRECTORY,
    ORDER_INDEX_FILE,
    get_image_index_path,
    read_order_index,
)
from crisisflow.data.label_sets import normalize_label_sets
from crisisflow.data.labels import Targets
from crisisflow.data.raw_files import CONTENT_COLUMN, read_raw_file
from crisisflow.data.user_posts import read_user_table
from crisisflow.errors import CrisisflowError
from crisisflow.files import read_json, write_json
from crisisflow.io.columns import find_column, normalize_name, to_text
from crisisflow.io.formats import SURPLUS_COLUMN, get_full_suffix
from crisisflow.io.writers import write_table

type PostKey = tuple[str, str | tuple[str, ...]]  # the text, and the image cell or content hashes
_NON_LABEL_COLUMNS = (
    *ID_COLUMNS,
    *TEXT_COLUMNS,
    *IMAGE_COLUMNS,
    *TIME_COLUMNS,
    EVENT_COLUMN,
    SURPLUS_COLUMN,
)


@dataclass
class TableChanges:
    """`retained_files` maps names in the source's directory to the files to copy there."""

    retained_files: dict[str, Path] = field(default_factory=dict)
    removed_names: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class EarlierTables:
    """Plans the changes to the tables in `source_directory`, without writing to it."""

    source_directory: Path
    temporary_directory: Path
    corpus: Corpus
    targets: Targets
    multi_label: Collection[str]

    def plan_changes(self, name: str, new_files: Mapping[str, Path], replace: bool) -> TableChanges:
        """Plan for the table `new_files[name]`. With `replace`, no earlier label is kept.

        Also records the order of each kept table in the file `new_files[ORDER_INDEX_FILE]`.
        """
        earlier_paths = self._find_tables(name)
        changes = TableChanges(removed_names={path.name for path in earlier_paths})
        changes.removed_names |= {get_image_index_path(path.name) for path in earlier_paths}
        if replace or not earlier_paths:
            return changes
        new_labels = self._index_labels(new_files[name], new_files.get(get_image_index_path(name)))
        new_table = self._read_table(new_files[name])
        new_columns = list(map(normalize_name, new_table.columns))
        for path in earlier_paths:
            retained_table = self._remove_superseded_labels(path, new_labels, new_columns)
            if retained_table is None:
                continue
            if retained_table == path and ".earlier-" in path.name.removeprefix(name):
                changes.removed_names -= {path.name, get_image_index_path(path.name)}
                continue
            retained_name = self._choose_name(
                name, get_full_suffix(retained_table), {*changes.retained_files, *new_files}
            )
            changes.retained_files[retained_name] = retained_table
            index_path = self.source_directory / get_image_index_path(path.name)
            if index_path.exists():
                changes.retained_files[get_image_index_path(retained_name)] = index_path
            self._copy_sequence_number(path.name, retained_name, new_files[ORDER_INDEX_FILE])
            log.info(
                "The earlier %s has labels that the new table lacks. They are kept in %s; "
                "add the table with --replace to discard them.",
                path.name,
                retained_name,
            )
        return changes

    def _find_tables(self, name: str) -> list[Path]:
        """Match the name in any case, with or without the suffix that read options append."""
        stem = re.escape(name.removesuffix(".jsonl"))
        pattern = re.compile(rf"{stem}(\.jsonl)?(\.earlier-\d+\.\w+(\.gz)?)?", re.IGNORECASE)
        paths = sorted(self.source_directory.glob("*"))
        return [path for path in paths if path.is_file() and pattern.fullmatch(path.name)]

    def _choose_name(self, name: str, suffix: str, used_names: set[str]) -> str:
        candidates = (f"{name}.earlier-{index}{suffix}" for index in count(1))
        return next(
            candidate
            for candidate in candidates
            if candidate not in used_names and not (self.source_directory / candidate).exists()
        )

    def _copy_sequence_number(self, old_name: str, new_name: str, new_order_path: Path) -> None:
        sequence_number = read_order_index(self.source_directory).get(old_name, 0)
        write_json(new_order_path, read_json(new_order_path) | {new_name: sequence_number})

    def _read_table(self, path: Path) -> pd.DataFrame:
        """Read every row and column, with one column for each labeled target."""
        table = read_user_table(path, self.targets).rows
        return normalize_label_sets(path, table, self.targets, self.multi_label)

    def _read_rows(self, path: Path, index_path: Path | None) -> pd.DataFrame:
        """Read the valid rows, with the content hashes of their images in `image_hashes`."""
        rows = read_raw_file(path, self.corpus.schemas[0], self.targets, self.multi_label).rows
        rows = rows[rows[SURPLUS_COLUMN].isna() & rows[CONTENT_COLUMN].notna()]
        image_index = read_json(index_path) if index_path and index_path.exists() else {}
        image_hashes = [
            tuple(
                name
                for name in image_index.get(cell, ())
                if not name.startswith(f"{MISSING_IMAGE_DIRECTORY}/")
            )
            for cell in rows[IMAGE_FIELD]
        ]
        return rows.assign(image_hashes=pd.Series(image_hashes, rows.index, dtype=object))

    def _index_labels(self, path: Path, index_path: Path | None) -> dict[str, set[PostKey]]:
        """Map each target to the keys under which an earlier table can hold its labeled posts."""
        rows = self._read_rows(path, index_path)
        keys: dict[str, set[PostKey]] = defaultdict(set)
        for target in self.targets:
            labeled_rows = rows[rows[target].notna()].fillna({"text": "", IMAGE_FIELD: ""})
            for text, cell, hashes in labeled_rows[
                ["text", IMAGE_FIELD, "image_hashes"]
            ].to_numpy():
                keys[target].update([(text, ""), (text, cell), (text, hashes)])
        return keys

    def _remove_superseded_labels(
        self, path: Path, new_labels: Mapping[str, set[PostKey]], new_columns: list[str]
    ) -> Path | None:
        """Return a table of the labels that remain: `path` if all do, and None if none does."""
        try:
            rows = self._read_rows(path, self.source_directory / get_image_index_path(path.name))
        except CrisisflowError as error:
            raise CrisisflowError(f"{error}. To discard that table, use --replace") from error
        cells = rows[["text", IMAGE_FIELD, "image_hashes"]].fillna("").to_numpy()
        post_keys = [(text, hashes or cell) for text, cell, hashes in cells]
        table = self._read_table(path)
        superseded_count = 0
        for target, superseded_keys in new_labels.items():
            is_superseded = [key in superseded_keys for key in post_keys]
            lines = rows.loc[is_superseded, target].dropna().index
            if len(lines):
                column = find_column(table.columns, [target])
                table[column] = table[column].astype(object).mask(table.index.isin(lines))
                superseded_count += len(lines)
        # A column that the new table lacks may hold labels for a target that is not listed yet.
        column_names = table.columns.map(normalize_name)
        is_post_field = column_names.isin([*_NON_LABEL_COLUMNS, *new_columns])
        is_target = column_names.isin(list(map(normalize_name, self.targets)))
        labels = table.loc[:, is_target | ~is_post_field].map(to_text)
        remainder = table[(labels != "").any(axis=1)]
        if remainder.empty:
            return None
        if not superseded_count:
            return path
        remainder_path = self.temporary_directory / "earlier" / f"{path.name}.jsonl"
        write_table(remainder, remainder_path, "jsonl")
        return remainder_path
