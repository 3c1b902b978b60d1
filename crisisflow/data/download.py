"""Download the public corpora that need no login."""

import sys
from collections.abc import Sequence
from pathlib import Path

import pooch
from requests import RequestException

from crisisflow.console import log
from crisisflow.data.corpora import PUBLIC_CORPORA
from crisisflow.data.corpora.base import Corpus
from crisisflow.data.sources import add_source
from crisisflow.errors import CrisisflowError, format_suggestion
from crisisflow.paths import STATE_DIRECTORY


def fetch_sources(root: Path, names: Sequence[str], mirror: str | None = None) -> None:
    """Download and add the corpora in `names`, or all if it is empty.

    Errors are collected and raised at the end, so one failure does not stop the other corpora.
    `mirror` is the URL of a directory that serves the same files under the same names.
    """
    for name in names:
        if name not in PUBLIC_CORPORA:
            raise CrisisflowError(
                f"'{name}' is not a public corpus. {format_suggestion(name, PUBLIC_CORPORA)}"
            )
    pooch.get_logger().setLevel("WARNING")
    errors = []
    for name in names or PUBLIC_CORPORA:
        corpus = PUBLIC_CORPORA[name]
        try:
            if corpus.downloads:
                _fetch_corpus(root, corpus, mirror)
        except CrisisflowError as error:
            errors.append(f"{corpus.name}: {error}")
        if corpus.download_instructions:
            log.info("%s: %s.", corpus.name, corpus.download_instructions)
    if errors:
        raise CrisisflowError("\n".join(errors))


def _fetch_corpus(root: Path, corpus: Corpus, mirror: str | None) -> None:
    download_directory = root / STATE_DIRECTORY / "downloads"
    paths = [
        _download_file(url, sha256, download_directory, mirror)
        for url, sha256 in corpus.downloads.items()
    ]
    try:
        add_source(root, corpus.name, paths, replace=True)
    except CrisisflowError:
        # Without a checksum, a server's error page would be reused as the file on every retry.
        for path, sha256 in zip(paths, corpus.downloads.values(), strict=True):
            if sha256 is None:
                path.unlink()
        raise


def _download_file(url: str, sha256: str | None, directory: Path, mirror: str | None) -> Path:
    """Download `url` to `directory`. Pooch discards a truncated file or a checksum mismatch."""
    file_name = url.rpartition("/")[2]
    if mirror:
        url = f"{mirror.rstrip('/')}/{file_name}"
    log.info("Fetching %s", file_name)
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**16)
    try:
        path = pooch.retrieve(url, sha256, file_name, directory, downloader=downloader)
    except RequestException as error:
        response = error.response
        cause = type(error).__name__ if response is None else f"HTTP {response.status_code}"
        raise CrisisflowError(
            f"cannot download {url} ({cause}). Try again, or use `crisisflow data add`"
        ) from error
    except ValueError as error:
        raise CrisisflowError(
            f"{url} does not have the expected checksum {sha256}, and was discarded"
        ) from error
    if sha256 is None:
        log.info("  no published checksum; the download's SHA-256 is %s", pooch.file_hash(path))
    return Path(path)
