"""The steps of `data add` for a user's table: normalize, validate, name and index it."""

import filecmp
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from crisisflow.config.columns import EVENT_COLUMN, SHEET_COLUMN, FieldPaths
from crisisflow.config.schema import Params
from crisisflow.console import log
from crisisflow.data.corpora.base import Corpus, FileSchema
from crisisflow.data.corpora.user import (
    IMAGE_DIRECTORY,
    MISSING_IMAGE_DIRECTORY,
    ORDER_INDEX_FILE,
    SHEET_FILE_PATTERN,
    SHEET_ID_PATTERN,
    get_image_index_path,
    read_order_index,
)
from crisisflow.data.label_sets import fill_blank_label_sets
from crisisflow.data.labels import EMPTY_SET_LABEL, Targets, list_unknown_label_errors
from crisisflow.data.raw_files import RawFile, read_raw_file
from crisisflow.data.user_posts import UserTable, read_user_table, read_valid_user_table
from crisisflow.errors import CrisisflowError, format_suggestion
from crisisflow.files import hash_files, read_json, write_json
from crisisflow.io.columns import find_column, to_text_series
from crisisflow.io.formats import SURPLUS_COLUMN, get_full_suffix
from crisisflow.io.image_sources import resolve_image_sources, validate_image_directory
from crisisflow.io.images import ImageError, hash_image
from crisisflow.io.readers import read_table
from crisisflow.io.writers import write_table

_MAX_LABEL_ERRORS = 10


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading a user's table. Most have the same meaning as in `predict`.

    `label_columns` maps a target to the column with its labels, if that has another name.
    """

    text_column: str | None = None
    image_column: str | None = None
    image_directory: Path | None = None
    encoding: str = "utf-8"
    id_column: str | None = None
    time_column: str | None = None
    event_column: str | None = None
    label_columns: Mapping[str, str] = field(default_factory=dict)

    @property
    def _field_paths(self) -> FieldPaths:
        return FieldPaths(self.text_column, self.image_column, self.id_column, self.time_column)

    @property
    def _renamed_columns(self) -> dict[str, str]:
        event_columns = {EVENT_COLUMN: self.event_column} if self.event_column else {}
        return {**self.label_columns, **event_columns}

    def read_table(self, path: Path, targets: Targets) -> UserTable:
        """Read `path`, and give the selected columns their standard names."""
        kept_columns: Targets = {column: [] for column in self._renamed_columns.values()}
        table = read_valid_user_table(
            path, {**kept_columns, **targets}, self._field_paths, self.encoding
        )
        try:
            return table._replace(rows=_rename_columns(table.rows, self._renamed_columns))
        except CrisisflowError as error:
            raise CrisisflowError(f"{path}: {error}") from error

    def create_normalized_copy(
        self, path: Path, targets: Targets, multi_label: Collection[str], output_directory: Path
    ) -> Path:
        """Return a table that needs no options: `path` itself, or a JSON Lines copy of it.

        The copy has the same line numbers, so that errors and default ids refer to the original.
        """
        rows, _, export_names, _ = self.read_table(path, targets)
        filled_rows = None
        if export_names:
            log.info("%s: recognized the export format: %s.", path.name, ", ".join(export_names))
        elif SHEET_COLUMN not in rows:  # in an export or a sheet, a blank is a post not yet read
            filled_rows = fill_blank_label_sets(path, rows, targets, multi_label)
        if filled_rows is not None:
            rows = filled_rows
        elif not (any(self._field_paths) or self._renamed_columns) and self.encoding == "utf-8":
            return path
        if rows.empty:
            raise CrisisflowError(f"{path} has no rows")
        output_path = output_directory / f"{path.name}.jsonl"
        write_table(rows.reindex(range(1, max(rows.index) + 1)), output_path, "jsonl")
        return output_path


DEFAULT_READ_OPTIONS = ReadOptions()


def _rename_columns(rows: pd.DataFrame, column_by_name: Mapping[str, str]) -> pd.DataFrame:
    """Rename each column in `column_by_name` to its key, in place of a column with that name."""
    name_by_column = {}
    for name, requested_column in column_by_name.items():
        column = find_column(rows.columns, [requested_column])
        if column is None:
            suggestion = format_suggestion(requested_column, rows.columns)
            raise CrisisflowError(f"no column is named '{requested_column}'. {suggestion}")
        name_by_column[column] = name
    replaced_columns = {find_column(rows.columns, [name]) for name in column_by_name}
    rows = rows.drop(columns=list(replaced_columns - {None, *name_by_column}))
    return rows.rename(columns=name_by_column)


def read_labeled_file(
    path: Path,
    original_path: Path,
    schema: FileSchema,
    targets: Targets,
    multi_label: Collection[str],
    advice: str,
) -> RawFile:
    """Read a user's table. Raise for a missing column, or for unknown labels, with `advice`.

    `path` may be a normalized copy of `original_path`, which is the one that messages name.
    """
    raw_file = read_raw_file(path, schema, targets, multi_label, original_path)
    if raw_file.missing_columns:
        columns = " and no column ".join(raw_file.missing_columns)
        raise CrisisflowError(f"{original_path} has no column {columns}")
    labels = _select_labels(raw_file)
    errors = [
        error
        for column, known_labels in raw_file.label_map.items()
        for error in list_unknown_label_errors(
            original_path, labels[column], known_labels, column in multi_label
        )
    ]
    if errors:
        raise CrisisflowError("\n  ".join([*errors[:_MAX_LABEL_ERRORS], advice]))
    return raw_file


def _select_labels(raw_file: RawFile) -> pd.DataFrame:
    return raw_file.rows.loc[raw_file.rows[SURPLUS_COLUMN].isna(), list(raw_file.label_map)]


def validate_user_table(path: Path, original_path: Path, corpus: Corpus, params: Params) -> None:
    """Validate `path` as it is added, and not in a later run, then log its label counts."""
    advice = "Nothing was added. To use a new class, first list it in params.yaml's `targets`"
    raw_file = read_labeled_file(
        path, original_path, corpus.schemas[0], params.targets, params.multi_label, advice
    )
    labels = _select_labels(raw_file)

    # Great Expectations takes seconds to import, and adding a public corpus does not need it.
    from crisisflow.data.validation import validate_raw_files

    validate_raw_files([raw_file], params.validation.max_bad_share, None)
    counts = ", ".join(f"{count:,} {target}" for target, count in labels.count().items() if count)
    row_count = f"{len(raw_file.rows):,}"
    log.info("%s: %s rows; labels: %s.", original_path.name, row_count, counts or "none")
    for target in params.multi_label:
        if 0 < (blank_count := labels[target].isna().sum()) < len(labels):
            log.info(
                "%s: %s rows have a blank '%s', and are unlabeled for it. "
                "Write `%s` where no label applies.",
                original_path.name,
                f"{blank_count:,}",
                target,
                EMPTY_SET_LABEL,
            )


def get_stored_name(path: Path) -> str:
    """Return the name of the table `path` in the source directory.

    An annotation sheet's name includes its id and content hash, so that no version overwrites
    another: two people may each label a part of the same sheet.
    """
    sheet_id = _read_sheet_id(path)
    if sheet_id is None:
        return path.name
    content_hash = hash_files([path], path.parent)[:8]
    return f"{path.stem.partition('.')[0]}.{sheet_id}.{content_hash}{get_full_suffix(path)}"


def _read_sheet_id(path: Path) -> str | None:
    rows = next(read_table(path, ["text", SHEET_COLUMN]).iterate_chunks())
    if list(rows.columns).count(SHEET_COLUMN) != 1:
        return None
    sheet_id: str = next(iter(to_text_series(rows[SHEET_COLUMN]).dropna()), "")
    return sheet_id if re.fullmatch(SHEET_ID_PATTERN, sheet_id) else None


def update_order_index(
    source_directory: Path, tables: Mapping[str, Path], output_directory: Path
) -> dict[str, Path]:
    """Write the source's new order index to `output_directory`, and return it by stored name.

    Each new or changed table in `tables` gets the next sequence number over all sources. Of two
    labels for a post, the one with the higher number takes precedence.
    """
    index_paths = source_directory.parent.glob(f"*/{ORDER_INDEX_FILE}")
    used_numbers = (value for path in index_paths for value in read_json(path).values())
    sequence_number = max(used_numbers, default=0) + 1
    order_index = read_order_index(source_directory)
    for name, path in tables.items():
        stored_path = source_directory / name
        is_unchanged = stored_path.exists() and filecmp.cmp(path, stored_path, shallow=False)
        # To add an older version of a sheet again is to revert the sheet.
        if not is_unchanged or _has_later_version(name, order_index):
            order_index[name] = sequence_number
    write_json(output_directory / ORDER_INDEX_FILE, order_index)
    return {ORDER_INDEX_FILE: output_directory / ORDER_INDEX_FILE}


def _has_later_version(name: str, order_index: Mapping[str, int]) -> bool:
    sheet_prefix = re.match(SHEET_FILE_PATTERN, name)
    if sheet_prefix is None:
        return False
    return any(
        other_name.startswith(sheet_prefix[0]) and sequence_number > order_index.get(name, 0)
        for other_name, sequence_number in order_index.items()
    )


def collect_table_images(
    table_path: Path,
    targets: Targets,
    stored_name: str,
    image_directory: Path,
    output_directory: Path,
) -> dict[str, Path]:
    """Return the table's image files and its image index, by their name in the source directory.

    The index, which maps each image cell to those names, is written to `output_directory`.
    """
    rows = read_user_table(table_path, targets).rows
    if "image" not in rows:
        return {}
    references = resolve_image_sources(rows["image"], image_directory)
    validate_image_directory(references)
    errors = [reference.error for reference in references if reference.error]
    files: dict[str, Path] = {}
    name_by_path: dict[Path, str] = {}
    unique_paths = dict.fromkeys(path for reference in references for path in reference.paths)
    for index, path in enumerate(unique_paths):
        try:
            name_by_path[path] = f"{IMAGE_DIRECTORY}/{hash_image(path)}.photo"
            files[name_by_path[path]] = path
        except ImageError as error:
            name_by_path[path] = f"{MISSING_IMAGE_DIRECTORY}/{index}/{path.name}"
            errors.append(str(error))
    if errors:
        log.info(
            "%s: %d images were not added. First error: %s.",
            table_path.name,
            len(errors),
            errors[0],
        )
    image_index = {
        cell: [name_by_path[path] for path in reference.paths]
        for cell, reference in zip(to_text_series(rows["image"]), references, strict=True)
        if reference.paths
    }
    index_name = get_image_index_path(stored_name)
    write_json(output_directory / index_name, image_index)
    return files | {index_name: output_directory / index_name}
