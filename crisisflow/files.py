"""File helpers: hashing, listing, JSON and atomic writes."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crisisflow.errors import CrisisflowError


def hash_values(*values: object) -> str:
    """Hash JSON-serializable `values`. The order of dictionary keys does not affect the result."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def hash_files(files: Iterable[Path], root: Path) -> str:
    """Hash the contents of `files` together with their paths relative to `root`."""
    hashes = {}
    for path in files:
        with path.open("rb") as stream:
            content_hash = hashlib.file_digest(stream, "sha256").hexdigest()
        hashes[path.relative_to(root).as_posix()] = content_hash
    return hash_values(hashes)


def list_files(directory: Path) -> list[Path]:
    """List the files under `directory` recursively, in sorted order and without bytecode caches."""
    paths = directory.rglob("*")
    return sorted(path for path in paths if path.is_file() and "__pycache__" not in path.parts)


def is_hidden(file: Path) -> bool:
    """Test for a dotfile, such as macOS's `._*` files in an archive, or an Excel lock file."""
    return file.name.startswith((".", "~$"))


def validate_empty_directory(directory: Path) -> None:
    if directory.exists() and any(directory.iterdir()):
        raise CrisisflowError(f"{directory} is not empty. Pass a new or empty directory")


def get_file_state(file: Path) -> tuple[int, int]:
    """Return the size and mtime of `file`, which detect a change without reading it."""
    status = file.stat()
    return status.st_size, status.st_mtime_ns


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block raises no exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def create_ignored_directory(directory: Path) -> None:
    """Create `directory` with a `.gitignore` that ignores it, whatever the parent's rules are."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / ".gitignore").write_text("*\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, value: object) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(f"{json.dumps(value, indent=2, ensure_ascii=False)}\n".encode())
