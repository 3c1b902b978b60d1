"""Create a workspace that trains on one labeled table, without the public corpora."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from crisisflow.config.loading import write_raw_config
from crisisflow.console import log
from crisisflow.data.sources import store_source_files
from crisisflow.data.target_inference import infer_targets, list_candidate_columns
from crisisflow.data.user_tables import DEFAULT_READ_OPTIONS, ReadOptions
from crisisflow.errors import CrisisflowError
from crisisflow.io.columns import normalize_name, require_column, to_text_series
from crisisflow.io.formats import SURPLUS_COLUMN
from crisisflow.io.writers import write_table
from crisisflow.log_capture import capture_log
from crisisflow.paths import MUST_CATCH_FILE, PARAMS_FILE, RAW_DIRECTORY
from crisisflow.vcs import run_dvc
from crisisflow.workspace.create import initialize_repository, validate_no_workspace
from crisisflow.workspace.table_config import TABLE_SOURCE, build_table_config

_DATA_FRAME_FILE = "table.jsonl"


def create_workspace_from_table(
    root: Path,
    table: Path | pd.DataFrame,
    targets: Sequence[str],
    assignments: Sequence[str] = (),
    recipe: str | None = None,
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
    event_column: str | None = None,
) -> list[str]:
    """Create the workspace `root` with a model for each target, and return the models' names.

    `targets` are values of `--target`, and `assignments` of `--set`. After an error, `root` is as
    it was.
    """
    validate_no_workspace(root)
    if not targets:
        raise CrisisflowError("name the column with the labels, as in --target priority")
    read_options = replace(read_options, event_column=event_column or read_options.event_column)
    if isinstance(table, Path):
        return _create_from_file(root, table, targets, assignments, recipe, read_options)
    with TemporaryDirectory() as directory:
        path = Path(directory, _DATA_FRAME_FILE)
        write_table(table.rename(columns=str), path, "jsonl")
        read_options = replace(
            read_options, encoding="utf-8", image_directory=read_options.image_directory or Path()
        )
        return _create_from_file(root, path, targets, assignments, recipe, read_options)


def _create_from_file(
    root: Path,
    path: Path,
    specifications: Sequence[str],
    assignments: Sequence[str],
    recipe: str | None,
    read_options: ReadOptions,
) -> list[str]:
    rows = _read_rows(path, specifications, read_options)
    targets = infer_targets(path, rows, specifications)
    config = build_table_config(rows, targets, recipe, assignments)
    label_columns = {
        target.name: target.column
        for target in targets
        if target.column and normalize_name(target.column) != target.name
    }
    for name, column in label_columns.items():
        log.info("'%s' is the target '%s'. Name that column so in later tables.", column, name)

    with _remove_new_files_on_error(root):
        write_raw_config(root / PARAMS_FILE, config)
        # The table is validated before git and DVC change anything in an existing repository.
        read_options = replace(read_options, label_columns=label_columns)
        store_source_files(root, TABLE_SOURCE, [path], read_options)
        if not (root / MUST_CATCH_FILE).exists():
            header = ",".join(["text", "image", *config["targets"]])
            (root / MUST_CATCH_FILE).write_text(f"{header}\n", encoding="utf-8")
        initialize_repository(root)
        run_dvc(root, "add", str(RAW_DIRECTORY / TABLE_SOURCE))
    return list(config["models"])


def _read_rows(path: Path, specifications: Sequence[str], options: ReadOptions) -> pd.DataFrame:
    """Return the rows of `path`, except those with surplus cells, which validation rejects."""
    if not path.is_file():
        raise CrisisflowError(
            f"{path} is not a file" if path.exists() else f"{path} does not exist"
        )
    with capture_log([]):  # adding the table logs the same messages
        rows = options.read_table(
            path, {column: [] for column in list_candidate_columns(specifications)}
        ).rows
    if rows.empty:
        raise CrisisflowError(f"{path} has no rows")
    if "image" not in rows:
        try:
            require_column(rows, ["text"], "text")
        except CrisisflowError as error:
            raise CrisisflowError(f"{path}: {error}") from error
        if rows["text"].isna().all():
            raise CrisisflowError(f"{path}: the text column is empty. See --text-column")
    if SURPLUS_COLUMN not in rows:
        return rows
    return rows[to_text_series(rows[SURPLUS_COLUMN]).isna()].drop(columns=SURPLUS_COLUMN)


@contextmanager
def _remove_new_files_on_error(root: Path) -> Iterator[None]:
    """If the block raises, delete the directories up to `root` and its entries that it created."""
    absolute_root = root.absolute()
    new_directories = [
        path for path in (absolute_root, *absolute_root.parents) if not path.exists()
    ]
    old_entries = set() if new_directories else set(root.iterdir())
    try:
        yield
    except BaseException:
        for path in set(root.glob("*")) - old_entries:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        for directory in new_directories:
            with suppress(OSError):  # it was never created, or something else now uses it
                directory.rmdir()
        raise
