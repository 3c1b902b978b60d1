"""Copy a source's files to `data/raw/`, and track them with DVC."""

import filecmp
import re
import shutil
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from crisisflow.config.base import NAME_PATTERN
from crisisflow.config.loading import read_params
from crisisflow.config.pipeline import validate_workspace_version
from crisisflow.console import log
from crisisflow.data.corpora import CORPUS_BY_SOURCE, PUBLIC_CORPORA, get_corpus
from crisisflow.data.corpora.base import Corpus
from crisisflow.data.holdout_pinning import pin_user_holdout
from crisisflow.data.table_revisions import EarlierTables
from crisisflow.data.user_tables import (
    DEFAULT_READ_OPTIONS,
    ReadOptions,
    collect_table_images,
    get_stored_name,
    update_order_index,
    validate_user_table,
)
from crisisflow.errors import CrisisflowError
from crisisflow.files import list_files, write_atomically
from crisisflow.io.archives import extract_archive, is_archive
from crisisflow.locks import acquire_run_lock
from crisisflow.paths import PARAMS_FILE, RAW_DIRECTORY, STATE_DIRECTORY, validate_source_present
from crisisflow.vcs import run_dvc


@dataclass(frozen=True)
class _InputFile:
    """`path` is the file to store: `original_path`, or a normalized copy of it."""

    path: Path
    original_path: Path


def add_source(
    root: Path,
    name: str,
    paths: Sequence[Path],
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
    replace: bool = False,
) -> None:
    """Add the files, directories or archives in `paths` to the source `name`.

    The content of a stored file with the same name is discarded only if `replace` is true.
    """
    validate_workspace_version(root)
    name = name.lower()
    _validate_source_name(name)
    validate_source_present(root, name)  # otherwise DVC would untrack the missing files
    with acquire_run_lock(root):
        file_count = store_source_files(root, name, paths, read_options, replace)
        if name in PUBLIC_CORPORA:
            pin_user_holdout(root)
        run_dvc(root, "add", str(RAW_DIRECTORY / name))
    noun = "file" if file_count == 1 else "files"
    log.info("Added %d %s to %s.", file_count, noun, RAW_DIRECTORY / name)


def store_source_files(
    root: Path, name: str, paths: Sequence[Path], read_options: ReadOptions, replace: bool = False
) -> int:
    """Validate and copy the files of `add_source`, without tracking them. Return their count."""
    corpus = get_corpus(name)
    source_directory = root / RAW_DIRECTORY / name
    (root / STATE_DIRECTORY).mkdir(exist_ok=True)
    with TemporaryDirectory(dir=root / STATE_DIRECTORY) as directory_name:
        temporary_directory = Path(directory_name)
        inputs = _collect_input_files(root, corpus, paths, read_options, temporary_directory)
        if corpus.is_user_data:
            new_files, removed_names = _plan_user_tables(
                root, corpus, inputs, read_options, replace, temporary_directory
            )
        else:
            new_files = {stored_name: file.path for stored_name, file in inputs.items()}
            removed_names = set()
            if not replace:
                _validate_no_overwrite(source_directory, new_files)
        for stored_name, path in new_files.items():
            _copy_file(path, source_directory / stored_name)
        _remove_files(source_directory, removed_names, new_files.keys())
    return len(inputs)


def _validate_source_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise CrisisflowError(
            f"invalid source name '{name}'. Start with a letter, then use letters, digits, - and _"
        )
    if name in CORPUS_BY_SOURCE and name not in PUBLIC_CORPORA:
        raise CrisisflowError(
            f"the source name '{name}' is reserved for the corpus {CORPUS_BY_SOURCE[name].name}. "
            "Choose another name"
        )


def _collect_input_files(
    root: Path,
    corpus: Corpus,
    paths: Sequence[Path],
    read_options: ReadOptions,
    temporary_directory: Path,
) -> dict[str, _InputFile]:
    """Return the files of `corpus` in `paths`, by their name in the source directory."""
    original_paths = [
        original_path
        for index, path in enumerate(paths)
        for original_path in _list_corpus_files(corpus, path, temporary_directory / str(index))
    ]
    params = read_params(root / PARAMS_FILE) if corpus.is_user_data else None
    inputs: dict[str, _InputFile] = {}
    for index, original_path in enumerate(original_paths):
        if params:
            output_directory = temporary_directory / "normalized" / str(index)
            path = read_options.create_normalized_copy(
                original_path, params.targets, params.multi_label, output_directory
            )
            stored_name = get_stored_name(path)
        else:
            path = original_path
            stored_name = str(corpus.get_relative_path(path))
        first_file = inputs.setdefault(stored_name, _InputFile(path, original_path))
        if first_file.path != path and not filecmp.cmp(first_file.path, path, shallow=False):
            raise CrisisflowError(
                f"{first_file.original_path} and {original_path} have the same name but different "
                "content. Add them one at a time"
            )
    return inputs


def _list_corpus_files(corpus: Corpus, path: Path, extraction_directory: Path) -> list[Path]:
    if not path.exists():
        raise CrisisflowError(f"{path} does not exist")
    if is_archive(path):
        extract_archive(path, extraction_directory)
        candidates = list_files(extraction_directory)
    elif path.is_dir():
        candidates = list_files(path.resolve())
    else:
        candidates = [path.absolute()]
    corpus_files = [candidate for candidate in candidates if corpus.get_relative_path(candidate)]
    if not corpus_files:
        raise CrisisflowError(
            f"{path} contains no {corpus.name} files: expected {corpus.expected_files}"
        )
    return corpus_files


def _plan_user_tables(
    root: Path,
    corpus: Corpus,
    tables: Mapping[str, _InputFile],
    read_options: ReadOptions,
    replace: bool,
    temporary_directory: Path,
) -> tuple[dict[str, Path], set[str]]:
    """Validate `tables`. Return the files to copy, by name, and the names to remove."""
    params = read_params(root / PARAMS_FILE)
    source_directory = root / RAW_DIRECTORY / corpus.name
    table_paths = {name: table.path for name, table in tables.items()}
    new_files = dict(table_paths)
    for name, table in tables.items():
        validate_user_table(table.path, table.original_path, corpus, params)
        image_directory = read_options.image_directory or table.original_path.parent
        new_files |= collect_table_images(
            table.path, params.targets, name, image_directory, temporary_directory
        )
    new_files |= update_order_index(source_directory, table_paths, temporary_directory)

    earlier_tables = EarlierTables(
        source_directory, temporary_directory, corpus, params.targets, params.multi_label
    )
    retained_files: dict[str, Path] = {}
    removed_names: set[str] = set()
    for name in tables:
        changes = earlier_tables.plan_changes(name, new_files, replace)
        retained_files |= changes.retained_files
        removed_names |= changes.removed_names
    # Kept files come first, as they are copied from files that the new ones overwrite.
    return retained_files | new_files, removed_names


def _validate_no_overwrite(source_directory: Path, new_files: Mapping[str, Path]) -> None:
    for name, path in new_files.items():
        destination = source_directory / name
        if _would_change(path, destination):
            raise CrisisflowError(
                f"{destination} exists and differs from the new {name}, so nothing was added. "
                "To overwrite it, use `crisisflow data add --replace`"
            )


def _would_change(path: Path, destination: Path) -> bool:
    """Return whether `destination` exists with content other than that of `path`."""
    return destination.exists() and not filecmp.cmp(path, destination, shallow=False)


def _copy_file(path: Path, destination: Path) -> None:
    if destination.suffix != ".index" and _would_change(path, destination):
        log.info("Updating %s.", destination.name)
    with write_atomically(destination) as temporary_path:
        shutil.copyfile(path, temporary_path)


def _remove_files(source_directory: Path, names: Set[str], new_names: Set[str]) -> None:
    """Remove `names`, except a file that one of `new_names` has just overwritten."""
    for name in names - new_names:
        path = source_directory / name
        # On a case-insensitive file system, a name in another case is the same file.
        aliases = (source_directory / new for new in new_names if new.lower() == name.lower())
        if path.exists() and not any(map(path.samefile, aliases)):
            path.unlink()
