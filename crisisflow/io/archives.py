"""Extract zip and tar archives, rejecting path traversal and oversized content."""

import errno
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from crisisflow.errors import CrisisflowError

MAX_UNPACKED_BYTES = 20 * 10**9
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_CORRUPT_ARCHIVE_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    OSError,
    RuntimeError,  # an encrypted member, or an unsupported compression method
    ValueError,
    lzma.LZMAError,
    zlib.error,
    EOFError,
)


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(_ARCHIVE_SUFFIXES)


def extract_archive(archive: Path, output_directory: Path) -> None:
    """Extract the regular files of `archive`. A tar archive's links and devices are skipped."""
    total_bytes = 0
    try:
        for name, byte_count, member_stream in _iterate_members(archive):
            member_path = PureWindowsPath(name)  # parses both kinds of slash, and drive letters
            if member_path.anchor or ".." in member_path.parts:
                raise CrisisflowError(
                    f"{archive} would extract '{name}' outside the output directory"
                )
            total_bytes += byte_count
            if total_bytes > MAX_UNPACKED_BYTES:
                raise CrisisflowError(f"{archive} unpacks to over {MAX_UNPACKED_BYTES / 1e9:g} GB")
            output_path = output_directory.joinpath(*member_path.parts)
            output_path.parent.mkdir(parents=True, exist_ok=True)
            with member_stream, output_path.open("wb") as output_stream:
                shutil.copyfileobj(member_stream, output_stream)
    except _CORRUPT_ARCHIVE_ERRORS as error:
        # A corrupt offset makes `seek` fail with EINVAL. Any other errno is a system error.
        if getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise
        cause = " ".join(str(error).split())
        raise CrisisflowError(f"{archive} is corrupt or truncated: {cause}") from error


def _iterate_members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Yield the name, uncompressed size and stream of each regular file in `archive`."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zip_file:
            for info in zip_file.infolist():
                if not info.is_dir():
                    yield info.filename, info.file_size, zip_file.open(info)
        return
    with tarfile.open(archive) as tar_file:
        for member in tar_file:
            if member.isfile() and (stream := tar_file.extractfile(member)):
                yield member.name, member.size, stream
