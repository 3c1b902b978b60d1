"""A temporary directory that exists as long as any path into it is referenced."""

import os
import shutil
import weakref
from pathlib import Path
from tempfile import mkdtemp
from typing import Self


class _DirectoryOwner:
    def __init__(self, directory: str) -> None:
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)


class DownloadPath(Path):
    """A path that shares ownership of its temporary directory with every path derived from it.

    A predictor can therefore store one and read it later. The directory is deleted when the last
    such path is garbage-collected, or at exit. A `str` or a plain `Path` copy does not own it.
    """

    _owner: _DirectoryOwner | None = None

    @classmethod
    def create_directory(cls) -> Self:
        directory = mkdtemp(prefix="crisisflow-model-")
        path = cls(directory)
        path._owner = _DirectoryOwner(directory)
        return path

    def with_segments(self, *segments: str | os.PathLike[str]) -> Self:
        path = type(self)(*segments)
        path._owner = self._owner
        return path
