"""Keep the source data of registered versions where `dvc gc` does not delete it.

A snapshot store has the layout of a DVC remote. Its files are hard links to those in DVC's cache,
so they take no extra space until `dvc gc` removes the cache's link. DVC pointer files would also
protect the data, but `dvc pull` and `dvc checkout` would then write out every snapshot.
"""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from crisisflow.console import log
from crisisflow.environment import MLFLOW_URI_VARIABLE
from crisisflow.files import (
    create_ignored_directory,
    hash_values,
    list_files,
    read_json,
    write_atomically,
)
from crisisflow.paths import SNAPSHOTS


def get_snapshot_store(root: Path) -> Path:
    """Return the current registry's store, so that pruning cannot affect another registry's."""
    server_uri = os.environ.get(MLFLOW_URI_VARIABLE)
    if not server_uri:
        return root / SNAPSHOTS / "local"
    address = server_uri.rpartition("@")[2].partition("?")[0]  # without credentials
    return root / SNAPSHOTS / f"server-{hash_values(address)[:8]}"


def list_snapshot_stores(root: Path) -> list[Path]:
    return sorted(path.resolve() for path in (root / SNAPSHOTS).glob("*/"))


def save_snapshots(root: Path, source_hashes: Iterable[str]) -> None:
    """Link the files of each source into the store. A hash is that of a DVC `.dir` object."""
    store = get_snapshot_store(root)
    create_ignored_directory(root / SNAPSHOTS)
    for source_hash in source_hashes:
        if _get_object_path(store, source_hash).exists():
            continue
        cache = _get_cache_directory(root)
        try:
            # The `.dir` object comes last, so its presence means that the snapshot is complete.
            for object_hash in [*_list_file_hashes(cache, source_hash), source_hash]:
                _link_object(cache, store, object_hash)
        except FileNotFoundError:
            log.info("Source data %s is not in DVC's cache, so it has no snapshot.", source_hash)


def prune_snapshots(root: Path, used_source_hashes: Collection[str]) -> int:
    """Delete the objects that no source in `used_source_hashes` needs. Return the bytes freed."""
    store = get_snapshot_store(root)
    used_paths = {
        _get_object_path(store, object_hash)
        for source_hash in used_source_hashes
        if _get_object_path(store, source_hash).exists()
        for object_hash in [*_list_file_hashes(store, source_hash), source_hash]
    }
    unused_paths = set(list_files(store)) - used_paths
    freed_bytes = 0
    for path in sorted(unused_paths, key=lambda path: path.suffix != ".dir"):
        status = path.stat()
        path.unlink()
        if status.st_nlink == 1:
            freed_bytes += status.st_size
    return freed_bytes


def _get_cache_directory(root: Path) -> Path:
    from dvc.config import Config

    config = Config(str(root.resolve() / ".dvc"), validate=False)
    return Path(config.get("cache", {}).get("dir") or root / ".dvc/cache")


def _get_object_path(store: Path, object_hash: str) -> Path:
    return store / "files/md5" / object_hash[:2] / object_hash[2:]


def _list_file_hashes(store: Path, source_hash: str) -> list[str]:
    return [entry["md5"] for entry in read_json(_get_object_path(store, source_hash))]


def _link_object(cache: Path, store: Path, object_hash: str) -> None:
    source = _get_object_path(cache, object_hash)
    destination = _get_object_path(store, object_hash)
    if destination.exists():
        return
    with write_atomically(destination) as temporary_path:
        try:
            temporary_path.hardlink_to(source)
        except OSError:  # the cache is on another file system, or hard links are unsupported
            shutil.copyfile(source, temporary_path)
