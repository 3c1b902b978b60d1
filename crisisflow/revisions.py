"""Identify a pretrained checkpoint by its content, as `NAME@REVISION`.

The revision is a commit of the Hugging Face Hub, or the hash of a local directory's files. Stage
configs hold this form, so DVC and every cache treat new weights under an old name as a change.
"""

import os
import re
from pathlib import Path

from crisisflow.errors import TransientError
from crisisflow.files import hash_files, read_json, write_json

_PINNED_REFERENCE = re.compile(r"(.+)@([0-9a-f]{32}|[0-9a-f]{40})")
_TIMM_DIRECTORY_PREFIX = "local-dir:"
_TIMM_HUB_PREFIX = "hf-hub:"


class CheckpointLock:
    """The Hub commit of each checkpoint, recorded in the JSON file `path` at its first use."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.pins: dict[str, str] = read_json(path) if path.exists() else {}

    def pin_checkpoint(self, reference: str, is_timm: bool = False) -> str:
        """Return `NAME@REVISION`, or `reference` if no directory or Hub repository has it."""
        if directory := _find_directory(reference):
            return f"{reference}@{_hash_directory(directory)}"
        if _PINNED_REFERENCE.fullmatch(reference):
            return reference
        name, _, branch = reference.partition("@")
        if reference not in self.pins:
            repository = find_timm_repository(name) if is_timm else name
            commit = _resolve_commit(repository, branch or None) if repository else None
            if not commit:
                return reference  # if a stage needs it, that stage reports the cause
            self.pins[reference] = commit
            write_json(self._path, dict(sorted(self.pins.items())))
        return f"{name}@{self.pins[reference]}"


def split_revision(reference: str) -> tuple[str, str | None]:
    """Return the name to load and its Hub commit, after verifying a local directory's hash."""
    match = _PINNED_REFERENCE.fullmatch(reference)
    if not match:
        return reference, None
    name, revision = match.groups()
    directory = _find_directory(name)
    if not directory:
        return name, revision
    if _hash_directory(directory) != revision:
        raise TransientError(f"the checkpoint '{name}' changed during this run. Run again")
    return name, None


def find_timm_repository(name: str) -> str | None:
    """Return the Hub repository from which timm loads the weights of model `name`, if any."""
    if name.startswith(_TIMM_HUB_PREFIX):
        return name.removeprefix(_TIMM_HUB_PREFIX)
    import timm

    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:  # an unknown tag
        return None
    return config.hf_hub_id if config else None


def _resolve_commit(repository: str, branch: str | None) -> str | None:
    """Return the commit of `branch` from the Hub or, when offline, from the local Hub cache."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError

    try:
        return Path(hf_hub_download(repository, "config.json", revision=branch)).parent.name
    except OSError, ValueError, HfHubHTTPError:
        return None


def _find_directory(name: str) -> Path | None:
    path = os.path.expanduser(name.removeprefix(_TIMM_DIRECTORY_PREFIX))  # noqa: PTH111
    return Path(path) if Path(path).is_dir() else None


def _hash_directory(directory: Path) -> str:
    """Hash the top-level files. Subdirectories hold training snapshots, which no loader reads."""
    return hash_files(filter(Path.is_file, directory.iterdir()), directory)
