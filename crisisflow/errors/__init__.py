"""User-facing exceptions, and the translation of library exceptions into them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from crisisflow.errors.redaction import redact_secrets

# Matched by class name: each HTTP library defines its own, and importing them slows start-up.
_NETWORK_ERROR_NAMES = {
    "ConnectionError",
    "RetryError",
    "Timeout",
    "TimeoutError",
    "TransportError",
}
_HTTP_ERROR_NAMES = {"HTTPError", "HTTPStatusError", "RestException"}
# MLflow reports a failed request as a generic MlflowException, often with no `__cause__`.
_MLFLOW_REQUEST_FAILURE = re.compile(r"API request to |The following failures occurred while ")
_RETRYABLE_HTTP_FAILURE = re.compile(
    r"Max retries exceeded|TEMPORARILY_UNAVAILABLE|REQUEST_LIMIT_EXCEEDED"
    r"|failed with error code (429|5\d\d)|\b5\d\d Server Error|Server error '5\d\d"
)
_DISK_FULL = re.compile("No space left on device|Disk quota exceeded|database or disk is full")
_EXTRA_BY_MODULE = {
    "prefect_dask": "dask",
    "boto3": "servers",
    "dvc_s3": "servers",
    "psycopg2": "servers",
}


class CrisisflowError(Exception):
    """An error that the user can fix. The message names the cause, and holds no credentials."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(redact_secrets(arg) if isinstance(arg, str) else arg for arg in args))


class TransientError(CrisisflowError):
    """An error that may not recur, such as a network failure. A scheduled run retries it."""


class CorruptCacheError(CrisisflowError):
    """The cache file `path` is unreadable. Delete it and recompute its content to recover."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is corrupt"


def to_user_error(error: BaseException) -> CrisisflowError | None:
    """Translate `error` into a user-facing exception, or return None if it indicates a bug."""
    causes = list(iterate_causes(error))
    messages = [str(cause) for cause in causes]
    class_names = {base.__name__ for cause in causes for base in type(cause).__mro__}

    if any(map(_DISK_FULL.search, messages)):
        return CrisisflowError("the disk is full. Free some space, then try again")
    if isinstance(error, TransientError):
        return error
    for cause in causes:
        if isinstance(cause, ModuleNotFoundError) and cause.name in _EXTRA_BY_MODULE:
            extra = _EXTRA_BY_MODULE[cause.name]
            return CrisisflowError(f"{cause.name} is missing: pip install 'crisisflow[{extra}]'")

    is_network_error = class_names & _NETWORK_ERROR_NAMES and "BrokenPipeError" not in class_names
    if is_network_error or any("database is locked" in message for message in messages):
        return TransientError(str(error))
    if isinstance(error, CrisisflowError):
        return error
    if any(map(_is_postgres_connection_error, causes)):
        return TransientError(str(error))

    is_mlflow_request_error = "MlflowException" in class_names and bool(
        _MLFLOW_REQUEST_FAILURE.search(str(error))
    )
    if class_names & _HTTP_ERROR_NAMES or is_mlflow_request_error:
        is_retryable = any(map(_RETRYABLE_HTTP_FAILURE.search, messages))
        error_class = TransientError if is_retryable else CrisisflowError
        return error_class(str(error))
    return CrisisflowError(str(error)) if isinstance(error, OSError) else None


@contextmanager
def translate_errors() -> Iterator[None]:
    """Re-raise an exception as `to_user_error` maps it, or else with its secrets redacted."""
    try:
        yield
    except CrisisflowError:
        raise
    except Exception as error:
        if user_error := to_user_error(error):
            raise user_error from None
        if any(redact_secrets(str(cause)) != str(cause) for cause in iterate_causes(error)):
            redacted_error = RuntimeError(redact_secrets(f"{type(error).__name__}: {error}"))
            raise redacted_error.with_traceback(error.__traceback__) from None
        raise


def format_suggestion(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice closest to `value`, or lists all `choices`."""
    sorted_choices = sorted(map(str, choices))
    if matches := get_close_matches(value, sorted_choices, n=1):
        return f"Did you mean '{matches[0]}'?"
    return f"Choose from: {', '.join(sorted_choices)}."


def iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error` and each exception in its chain, as a traceback would show them."""
    visited_ids = set()
    while error is not None and id(error) not in visited_ids:
        visited_ids.add(id(error))
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _is_postgres_connection_error(error: BaseException) -> bool:
    error_class = type(error)
    is_psycopg_error = error_class.__module__.startswith("psycopg")
    return is_psycopg_error and error_class.__qualname__ == "OperationalError"
