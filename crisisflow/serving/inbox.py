"""Score each file that arrives in an input directory exactly once."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd
from PIL import Image
from pydantic import BaseModel

from crisisflow.config.columns import FieldPaths
from crisisflow.errors import CrisisflowError, TransientError, to_user_error
from crisisflow.evaluation.drift import DriftDetector, DriftReport
from crisisflow.evaluation.profile import PROFILE_FILE, TrainingProfile
from crisisflow.files import hash_files, hash_values, is_hidden, read_json, write_json
from crisisflow.inference.base import Predictor
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.loading import ModelReference
from crisisflow.io.formats import get_format, get_format_suffix
from crisisflow.serving.request_queue import RequestCollector, RequestQueue

SETTLE_SECONDS = 5  # a file is complete once it is unchanged for this long
_HASH_LENGTH = 12
_MAX_STEM_LENGTH = 50
_PARTIAL_DOWNLOAD_SUFFIXES = (".part", ".partial", ".tmp", ".crdownload", ".filepart")


class ScoringRecord(BaseModel):
    """The outcome for one file, saved as JSON under `receipts`."""

    file: str
    model: str
    output: str | None = None
    rows: int = 0
    rows_with_errors: int = 0
    drift: DriftReport | None = None
    error: str | None = None

    def __str__(self) -> str:
        if self.error:
            return f"{self.file} was not scored: {self.error}"
        summary = "1 row" if self.rows == 1 else f"{self.rows:,} rows"
        if self.rows_with_errors:
            summary += f" ({self.rows_with_errors:,} with errors)"
        return f"{self.file}: {summary} by {self.model}; {self.drift}"


@dataclass(frozen=True)
class InboxScorer:
    """The model and the options that score every file of an inbox.

    Requests with an urgency of at least `alert_urgency` are queued for the webhook.
    """

    model_reference: ModelReference
    predictor: Predictor
    paths: FieldPaths = field(default_factory=FieldPaths)
    encoding: str = "utf-8"
    locate: bool = False
    alert_urgency: float | None = None
    probabilities: bool = False

    def __post_init__(self) -> None:
        if self.alert_urgency is not None and not self.predictor.has_urgency:
            raise CrisisflowError(
                f"--alert-urgency needs the output `urgency`, which {self.model_reference.label} "
                "lacks. Use a `triage` that has the targets `priority` and `request`"
            )

    @cached_property
    def profile(self) -> TrainingProfile:
        profile_path = self.model_reference.get_metadata_directory() / PROFILE_FILE
        return TrainingProfile.model_validate(read_json(profile_path))


@dataclass(frozen=True)
class Inbox:
    """Identifies each file by its name and content. All state is kept in `outbox`."""

    directory: Path
    outbox: Path

    def __post_init__(self) -> None:
        if not self.directory.is_dir():
            raise CrisisflowError(f"the inbox {self.directory} is not a directory")
        if self.outbox.resolve() == self.directory.resolve():
            raise CrisisflowError(
                f"the output directory {self.outbox} is the inbox, so the results would be "
                "scored again. Choose another output directory"
            )

    @property
    def lock_path(self) -> Path:
        return self._state_directory / "lock"

    @property
    def request_queue(self) -> RequestQueue:
        return RequestQueue(self._state_directory / "requests.sqlite")

    @property
    def _state_directory(self) -> Path:
        return self.outbox / ".scored"

    def list_pending_files(self) -> list[Path]:
        """Return the unscored files, oldest first. One that is still changing is omitted.

        Files whose last attempt was aborted come last, so one that crashes the process does not
        block the others.
        """
        initial_markers = self._find_unscored_files()
        settle_time = 0.0
        for path in initial_markers:
            with suppress(FileNotFoundError):
                settle_time = max(settle_time, path.stat().st_ctime + SETTLE_SECONDS - time.time())
        time.sleep(min(SETTLE_SECONDS, settle_time))
        unchanged_paths = [
            path
            for path, marker in self._find_unscored_files().items()
            if initial_markers.get(path) == marker
        ]
        return sorted(
            unchanged_paths, key=lambda path: _get_stat_signature(self._get_attempt_marker(path))
        )

    def score_file(self, path: Path, scorer: InboxScorer) -> ScoringRecord | None:
        """Score `path`. Return None if its content was scored before, or changed during scoring.

        A file that fails is retried once it is touched. A network or storage error is raised and
        not recorded, so the next run retries the file.
        """
        attempt_marker = self._get_attempt_marker(path)
        attempt_marker.parent.mkdir(parents=True, exist_ok=True)
        attempt_marker.touch()
        record = self._score_and_record(path, scorer)
        attempt_marker.unlink()
        return record

    def _score_and_record(self, path: Path, scorer: InboxScorer) -> ScoringRecord | None:
        stat_marker = self._get_stat_marker(path)
        record = ScoringRecord(
            file=_replace_surrogates(path.name), model=scorer.model_reference.label
        )
        drift_detector = DriftDetector(scorer.profile)
        collector = None
        if scorer.alert_urgency is not None:
            collector = RequestCollector(scorer.predictor, scorer.alert_urgency)

        def add_chunk(rows: list[InputRow], results: pd.DataFrame) -> None:
            drift_detector.add_chunk(rows, results)
            if collector:
                collector.add_chunk(rows, results)

        temporary_path = self._state_directory / f"draft{_get_output_suffix(path)}"
        content_hash = stat_marker.name[:_HASH_LENGTH]  # the fallback for an unreadable file
        try:
            get_format(path)
            content_hash = hash_files([path], self.directory)[:_HASH_LENGTH]
            if (self._state_directory / content_hash).exists():
                stat_marker.touch()
                return None
            job = BatchScoringJob(
                path,
                temporary_path,
                scorer.paths,
                encoding=scorer.encoding,
                locate=scorer.locate,
                probabilities=scorer.probabilities,
            )
            record.rows, record.rows_with_errors = job.run(scorer.predictor, add_chunk)
            record.drift = drift_detector.build_report()
        except Exception as error:
            if _is_retryable(error):
                raise
            record.error = _replace_surrogates(_format_error(error))
        if self._get_stat_marker(path) != stat_marker:
            return None
        if collector:
            # A crash after this step rescores the file, and the queue then rejects the repeats.
            self.request_queue.add_requests(collector.list_requests(), record.file)
        self._publish_result(record, temporary_path, content_hash)
        stat_marker.touch()
        return record

    def _publish_result(
        self, record: ScoringRecord, temporary_path: Path, content_hash: str
    ) -> None:
        # Names depend on the content only, so repeating a run that was killed here is idempotent.
        stem = f"{Path(record.file).stem[:_MAX_STEM_LENGTH]}.{content_hash}"
        if not record.error:
            record.output = f"{stem}{temporary_path.suffix}"
            temporary_path.replace(self.outbox / record.output)
        write_json(self.outbox / "receipts" / f"{stem}.json", record.model_dump())
        if not record.error:
            (self._state_directory / content_hash).touch()

    def _find_unscored_files(self) -> dict[Path, Path]:
        """Map each unscored file, oldest first, to its stat marker."""
        paths = [
            path for path in self.directory.iterdir() if path.is_file() and not _is_ignored(path)
        ]
        paths.sort(key=_get_stat_signature)
        markers = {path: self._get_stat_marker(path) for path in paths}
        return {path: marker for path, marker in markers.items() if not marker.exists()}

    def _get_stat_marker(self, path: Path) -> Path:
        """Return the marker that lets later runs skip an unchanged `path` without hashing it."""
        return self._state_directory / hash_values(path.name, _get_stat_signature(path))

    def _get_attempt_marker(self, path: Path) -> Path:
        """Return the marker that exists from the start of scoring `path` until it completes."""
        return self._state_directory / f"{hash_values(path.name)}.attempt"


def _get_output_suffix(path: Path) -> str:
    """Return the suffix for the scored copy of `path`, which is neither compressed nor a script."""
    suffix = get_format_suffix(path)
    return ".json" if suffix == ".js" else suffix


def _get_stat_signature(path: Path) -> tuple[int, ...]:
    """Return the mtime, size and ctime of `path`, or an empty tuple if it does not exist.

    A sender can preserve the size and mtime (`cp -p`, `rsync -t`), but not the ctime.
    """
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_mtime_ns, status.st_size, status.st_ctime_ns


def _is_retryable(error: Exception) -> bool:
    """Return whether `error` is caused by the network or storage, and not by the input file."""
    if isinstance(error, CrisisflowError | PermissionError | FileNotFoundError):
        return isinstance(error, TransientError)
    return to_user_error(error) is not None


def _format_error(error: Exception) -> str:
    if isinstance(error, CrisisflowError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}"


def _replace_surrogates(text: str) -> str:
    """Make `text` encodable: a file name that is not UTF-8 decodes to lone surrogates."""
    return text.encode(errors="replace").decode()


def _is_ignored(path: Path) -> bool:
    """Return whether `path` is hidden, a partial download, or an image that a table refers to."""
    suffix = path.suffix.lower()
    return (
        is_hidden(path)
        or suffix in _PARTIAL_DOWNLOAD_SUFFIXES
        or suffix in Image.registered_extensions()
    )
