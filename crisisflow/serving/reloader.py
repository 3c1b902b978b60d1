"""Poll the registry, and reload the served model when its name resolves to a new version."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

from crisisflow.console import log
from crisisflow.inference.base import Predictor
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.loading import ModelReference
from crisisflow.registry.resolution import resolve_model

_POLL_INTERVAL_SECONDS = 2
_RETRY_DELAY_SECONDS = 30
_MAX_RETRY_DELAY_SECONDS = 3600
# Non-English and with a hashtag, to initialize the components that load lazily.
_WARMUP_TEXT = "Inundación en la ciudad #floodwarning"


@dataclass(frozen=True)
class LoadedModel:
    name: str
    version: str | None
    predictor: Predictor
    reference: ModelReference  # keeps the downloaded files on disk while this version is served


@dataclass(frozen=True)
class _LoadFailure:
    version: str | None
    retry_delay_seconds: float
    retry_time: float


class ModelReloader:
    """Replaces `current` only after the new version is warmed up, so no request waits for it."""

    def __init__(self, model: str, workspace: Path | None = None) -> None:
        self._model = model
        self._workspace = workspace
        self._failure: _LoadFailure | None = None
        self.current = _load_model(resolve_model(model, workspace))

    def start_polling(self) -> None:
        Thread(target=self._poll_registry, daemon=True).start()

    def refresh(self) -> bool:
        """Poll once, and return whether the registry responded. A failure keeps `current`."""
        try:
            reference = resolve_model(self._model, self._workspace)
        except Exception as error:
            log.error("Still serving version %s: %s", self.current.version, str(error))
            return False
        if self._failure and self._failure.version != reference.version:
            self._failure = None
        is_due = not self._failure or time.monotonic() >= self._failure.retry_time
        if reference.version != self.current.version and is_due:
            self._switch_version(reference)
        return True

    def _poll_registry(self) -> None:
        while True:
            has_responded = self.refresh()
            time.sleep(_POLL_INTERVAL_SECONDS if has_responded else _RETRY_DELAY_SECONDS)

    def _switch_version(self, reference: ModelReference) -> None:
        """Serve `reference`. Only a failed download or a `MemoryError` is retried."""
        is_downloaded = False
        try:
            reference.get_directory()
            is_downloaded = True
            self.current = _load_model(reference)
        except Exception as error:
            is_retryable = not is_downloaded or isinstance(error, MemoryError)
            self._record_failure(reference.version, str(error), is_retryable)
        else:
            self._failure = None
            log.info("Now serving version %s.", reference.version)

    def _record_failure(self, version: str | None, message: str, is_retryable: bool) -> None:
        """Log the failure, and schedule a retry with exponential backoff if `is_retryable`."""
        if is_retryable:
            delay = self._failure.retry_delay_seconds * 2 if self._failure else _RETRY_DELAY_SECONDS
            delay = min(delay, _MAX_RETRY_DELAY_SECONDS)
            next_step = f"Retrying in {delay:.0f} seconds"
        else:
            delay = math.inf
            next_step = "To retry it, restart the server"
        self._failure = _LoadFailure(version, delay, time.monotonic() + delay)
        log.error(
            "Still serving version %s: version %s failed to load (%s). %s.",
            self.current.version,
            version,
            message,
            next_step,
        )


def _load_model(reference: ModelReference) -> LoadedModel:
    predictor = reference.load()
    predictor.score_rows([InputRow.from_text(_WARMUP_TEXT)])
    return LoadedModel(reference.name, reference.version, predictor, reference)
