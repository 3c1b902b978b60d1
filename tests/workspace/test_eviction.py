import os
import shutil

import pytest
from support import write_file

from crisisflow.cache import SqliteCache
from crisisflow.errors import CorruptCacheError
from crisisflow.files import list_files
from crisisflow.paths import get_lock_owner_id
from crisisflow.workspace.eviction import evict_cache


def test_evict_cache_removes_least_recently_used_files(tmp_path):
    names = [
        "locks/run.token",
        "cache/a.sqlite",
        "cache/a.sqlite-wal",
        "checkpoints/m/b",
        "cache/c",
    ]
    for mtime, name in enumerate(names):
        os.utime(write_file(tmp_path / ".crisisflow" / name, b"x" * 1000), (mtime, mtime))
    assert evict_cache(tmp_path, 4000e-9) == 0
    assert evict_cache(tmp_path, 3500e-9) == 2000
    assert {path.name for path in list_files(tmp_path)} == {"run.token", "b", "c"}


def test_lock_owner_id_is_stable_and_differs_in_copied_directory(tmp_path):
    owner_id = get_lock_owner_id(tmp_path / "a/run.lock")
    copied_directory = shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert owner_id == get_lock_owner_id(tmp_path / "a/run.lock")
    assert owner_id != get_lock_owner_id(copied_directory / "run.lock")


@pytest.mark.parametrize("replacement", [(b"precious", b"precio0s"), (b"SQLite format", b"x" * 13)])
def test_corrupt_cache_raises_instead_of_returning_wrong_value(replacement, tmp_path):
    path = tmp_path / "cache.sqlite"
    SqliteCache(path).put(["key"], [b"precious"])
    path.write_bytes(path.read_bytes().replace(*replacement))
    with pytest.raises(CorruptCacheError):
        SqliteCache(path)["key"]
