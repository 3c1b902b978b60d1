"""Evict cache files to keep the state directory within `scratch.max_gb`."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from crisisflow.files import list_files
from crisisflow.paths import STATE_DIRECTORY

_EVICTABLE_DIRECTORIES = ("cache", "checkpoints", "downloads", "studies")
_SQLITE_SIDECAR_SUFFIXES = ("-wal", "-shm", "-journal")


def evict_cache(root: Path, max_gb: float) -> int:
    """Delete least recently used files until the rest fit in `max_gb`. Return the bytes freed."""
    byte_counts = find_excess_files(root, max_gb)
    for path in byte_counts:
        delete_cache_file(path)
    return sum(byte_counts.values())


def find_excess_files(root: Path, max_gb: float) -> dict[Path, int]:
    """Return the size of each file that must be evicted for the rest to fit in `max_gb`."""
    byte_counts: dict[Path, int] = defaultdict(int)
    last_used_times: dict[Path, float] = defaultdict(float)
    for directory_name in _EVICTABLE_DIRECTORIES:
        for file in list_files(root / STATE_DIRECTORY / directory_name):
            path = _strip_sidecar_suffix(file)  # a database and its sidecars are evicted together
            with suppress(FileNotFoundError):  # a running stage may delete its temporary files
                status = file.stat()
                byte_counts[path] += status.st_size
                last_used_times[path] = max(last_used_times[path], status.st_mtime)

    excess_bytes = sum(byte_counts.values()) - max_gb * 1e9
    excess_files = {}
    for path in sorted(last_used_times, key=last_used_times.__getitem__):
        if excess_bytes <= 0:
            break
        excess_files[path] = byte_counts[path]
        excess_bytes -= byte_counts[path]
    return excess_files


def delete_cache_file(path: Path) -> None:
    """Delete `path` and its SQLite sidecar files, if they exist."""
    for suffix in _SQLITE_SIDECAR_SUFFIXES:
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def _strip_sidecar_suffix(path: Path) -> Path:
    suffix = next(filter(path.name.endswith, _SQLITE_SIDECAR_SUFFIXES), "")
    return path.with_name(path.name.removesuffix(suffix))
