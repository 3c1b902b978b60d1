"""Read the files of a corpus into frames with uniform column names, ready for validation."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from crisisflow.config.columns import IMAGE_FIELD
from crisisflow.console import log
from crisisflow.data.catalog import get_label_map
from crisisflow.data.corpora.base import Corpus, FileSchema, match_path_suffix
from crisisflow.data.label_sets import normalize_label_sets
from crisisflow.data.labels import LabelMap, Targets, build_user_label_map, normalize_labels
from crisisflow.data.user_posts import read_user_table
from crisisflow.errors import CrisisflowError
from crisisflow.files import list_files
from crisisflow.io.columns import find_column, to_text_series
from crisisflow.io.formats import SURPLUS_COLUMN
from crisisflow.io.readers import read_table, translate_read_errors

# The one required column of a user's table. Validation shows its name: "no text or image".
CONTENT_COLUMN = "text or image"


@dataclass(frozen=True)
class RawFile:
    path: Path
    source: str
    # Indexed by line number. It has each field of the schema and each column of `label_map`.
    rows: pd.DataFrame
    label_map: LabelMap
    # The columns of `rows` that must not be null.
    required_columns: list[str]
    # The required headers that the file lacks.
    missing_columns: list[str]
    image_label_columns: tuple[str, ...]
    # The multi-label targets. In a user's table, a cell of such a column can have several labels.
    multi_label: Collection[str]

    @property
    def has_posts(self) -> bool:
        """False for an auxiliary file, such as a publisher's split."""
        return "text" in self.rows

    def drop_rejected_rows(self, rejected_rows: pd.DataFrame) -> RawFile:
        """Return a copy without the `rejected_rows` that `validate_raw_files` found."""
        lines = rejected_rows.loc[rejected_rows["file"] == self.path.as_posix(), "line"]
        return replace(self, rows=self.rows.drop(index=lines))


def read_corpus(
    corpus: Corpus, directory: Path, targets: Targets, multi_label: Collection[str] = ()
) -> list[RawFile]:
    """Read each file under `directory` that matches a schema of `corpus`."""
    user_targets = targets if corpus.is_user_data else None
    raw_files = []
    for path in list_files(directory):
        for schema in corpus.schemas:
            if match := match_path_suffix(schema.path_pattern, path.relative_to(directory)):
                raw_file = read_raw_file(path, schema, user_targets, multi_label)
                path_fields = {name: value.lower() for name, value in match.groupdict().items()}
                raw_files.append(replace(raw_file, rows=raw_file.rows.assign(**path_fields)))
    if not any(raw_file.has_posts for raw_file in raw_files):
        raise CrisisflowError(f"{directory} contains no posts: expected {corpus.expected_files}")
    return raw_files


def read_raw_file(
    path: Path,
    schema: FileSchema,
    user_targets: Targets | None,
    multi_label: Collection[str],
    display_path: Path | None = None,
) -> RawFile:
    """Read `path` as a user's table with labels for `user_targets`, or a publisher's if None.

    If `path` is a temporary copy, pass the original as `display_path`. It is used in error
    messages, and becomes `RawFile.path`.
    """
    display_path = display_path or path
    if user_targets is None:
        label_map = get_label_map(schema.source)
    else:
        label_map = build_user_label_map(user_targets, multi_label)
    accepted_headers = {
        **schema.required_columns,
        **schema.optional_columns,
        **{column: (column,) for column in label_map},
    }
    if schema.read_rows:
        with translate_read_errors(display_path, "utf-8"):
            table = schema.read_rows(path)
    elif user_targets is None:
        expected_headers = [header for headers in accepted_headers.values() for header in headers]
        table = read_table(path, expected_headers, quoted=schema.quoted).rows
    else:
        table, errors, *_ = read_user_table(path, user_targets)
        if errors:
            log.info("%s: %d posts are not read. The first is %s.", path, len(errors), errors[0])
        table = normalize_label_sets(display_path, table, user_targets, multi_label)
    try:
        header_by_field = {
            field: header
            for field, headers in accepted_headers.items()
            if (header := find_column(table.columns, headers)) is not None
        }
    except CrisisflowError as error:
        raise CrisisflowError(f"{display_path}: {error}") from error

    blank_column = pd.Series(None, table.index, dtype=object)
    cells = dict.fromkeys(accepted_headers, blank_column)
    cells |= {field: table[header] for field, header in header_by_field.items()}
    cells[SURPLUS_COLUMN] = table.get(SURPLUS_COLUMN, blank_column)
    rows = pd.DataFrame({field: to_text_series(column) for field, column in cells.items()})
    for column in label_map:
        rows[column] = normalize_labels(rows[column])

    if user_targets is None:
        rows["language"] = schema.language
        required_columns = [
            field
            for field in (*schema.required_columns, *label_map)
            if field not in (*schema.image_label_columns, *schema.nullable_columns)
        ]
        missing_columns = [
            accepted_headers[field][0] for field in required_columns if field not in header_by_field
        ]
    else:
        _validate_no_predictions(display_path, table, user_targets, header_by_field)
        rows[CONTENT_COLUMN] = rows["text"].fillna(rows[IMAGE_FIELD])
        rows["id_column"] = header_by_field.get("id")
        required_columns = [CONTENT_COLUMN]
        missing_columns = _list_missing_user_columns(user_targets, header_by_field)
    return RawFile(
        path=display_path,
        source=schema.source,
        rows=rows,
        label_map=label_map,
        required_columns=required_columns,
        missing_columns=missing_columns,
        image_label_columns=schema.image_label_columns,
        multi_label=multi_label,
    )


def _list_missing_user_columns(targets: Targets, header_by_field: Mapping[str, str]) -> list[str]:
    """Require a text or an image column, and a column for at least one of `targets`."""
    missing_columns = []
    if header_by_field.keys().isdisjoint(["text", IMAGE_FIELD]):
        missing_columns.append("text")
    if header_by_field.keys().isdisjoint(targets):
        missing_columns.append(" or ".join(targets))
    return missing_columns


def _validate_no_predictions(
    path: Path, table: pd.DataFrame, targets: Targets, header_by_field: Mapping[str, str]
) -> None:
    """Reject the output of `predict`, which has a score column beside each target's column."""
    for target in targets:
        if target in header_by_field and find_column(table.columns, [f"{target}_score"]):
            raise CrisisflowError(
                f"{path} has a column `{target}_score`, so `{target}` contains predictions and not "
                "labels. Delete both columns, or only the scores if a person checked every row"
            )
