"""Verify a saved model's files against the hashes in `dvc.lock`.

DVC restores files from its cache without hashing them, and then trusts their size and mtime.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from crisisflow.errors import CrisisflowError
from crisisflow.paths import ModelPaths

# The stages that write to a model's directory.
ENSEMBLE_STAGES = ("mask", "train", "vote")
DISTILLED_STAGES = ("teach", "distil", "ship")
_LOCK_FILE = Path("dvc.lock")


def verify_model_files(
    paths: ModelPaths, producer_stages: Sequence[str], metrics_stage: str | None = None
) -> None:
    """Raise unless the files are those that `producer_stages` wrote and `metrics_stage` read.

    Corrupt files are deleted, from DVC's cache too, so that the next run rebuilds them.
    """
    from dvc.repo import Repo

    def find_mismatches(stage_name: str, section: str) -> Iterator[tuple[Path, str]]:
        for entry in stages.get(f"{stage_name}@{paths.name}", {}).get(section, []):
            path = Path(entry["path"])
            is_model_file = path.is_relative_to(paths.model_directory)
            if is_model_file and _hash_path(repo, path) != entry["md5"]:
                yield path, entry["md5"]

    with Repo(_wait_for_lock=True) as repo:
        with repo.lock:  # DVC rewrites dvc.lock in place when another stage finishes
            lock_content = _LOCK_FILE.read_bytes() if _LOCK_FILE.exists() else None
        stages = YAML(typ="safe").load(lock_content)["stages"] if lock_content else {}
        corrupt_outputs: dict[Path, str] = {}
        for stage_name in producer_stages:
            corrupt_outputs.update(find_mismatches(stage_name, "outs"))
        has_stale_metrics = False
        if metrics_stage and not corrupt_outputs:
            has_stale_metrics = any(find_mismatches(metrics_stage, "deps"))
        if corrupt_outputs or has_stale_metrics:
            paths.metrics_file.unlink(missing_ok=True)  # they may come from the corrupt files
        for path, expected_hash in corrupt_outputs.items():
            _delete_corrupt_objects(repo.cache.local, expected_hash)
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
    if corrupt_outputs:
        corrupt_paths = ", ".join(map(str, corrupt_outputs))
        raise CrisisflowError(
            f"{corrupt_paths} did not match the hash in dvc.lock, so {paths.name} "
            "was not registered. The corrupt files were deleted, from DVC's cache too. "
            "Run again to rebuild them, or `dvc pull` first if a remote has them"
        )
    if has_stale_metrics:
        raise CrisisflowError(
            f"{paths.metrics_file} does not describe the files in {paths.model_directory}, "
            f"so {paths.name} was not registered. Run again to evaluate it"
        )


def _hash_path(repo: Any, path: Path) -> str | None:
    """Compute DVC's hash of the file or directory `path` from its bytes, not from DVC's state."""
    if not path.is_dir():
        return _hash_file(path) if path.exists() else None
    directory = path.absolute()
    hashes = {
        file.relative_to(directory).as_posix(): _hash_file(file)
        for file in map(Path, repo.dvcignore.find(repo.fs, str(directory)))
    }
    listing = [{"md5": hashes[name], "relpath": name} for name in sorted(hashes)]
    return f"{hashlib.md5(json.dumps(listing).encode(), usedforsecurity=False).hexdigest()}.dir"


def _hash_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "md5").hexdigest()


def _delete_corrupt_objects(cache: Any, object_id: str) -> None:
    """Check the object `object_id` and, if it is a directory listing, each object in it."""
    path = Path(cache.oid_to_path(object_id))
    with suppress(FileNotFoundError):
        if _hash_file(path) != object_id.removesuffix(".dir"):
            path.unlink()
        elif object_id.endswith(".dir"):
            for entry in json.loads(path.read_bytes()):
                _delete_corrupt_objects(cache, entry["md5"])
