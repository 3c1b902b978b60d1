"""Log messages and progress bars. Both go to stderr, so that stdout holds only results."""

import gc
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from crisisflow.environment import (
    CONCURRENT_STAGE_VARIABLE,
    LOW_RETRY_COUNT,
    LOW_SPIN_COUNT,
    NO_PROGRESS_VARIABLE,
    QUIET_LOGGING,
    set_environment_defaults,
)
from crisisflow.errors import TransientError, to_user_error
from crisisflow.errors.redaction import format_traceback, install_redaction

log = logging.getLogger("crisisflow")
INTERRUPTED_EXIT_CODE = 130  # 128 + SIGINT
_GC_THRESHOLD = 20_000
_ERASE_LINE = "\r\x1b[K"


def create_progress_bar(description: str, total: int | None, unit: str = "post") -> tqdm[Any]:
    """Create a progress bar that is shown only on a terminal, and only after one second."""
    return tqdm(
        desc=f"  {_get_stage_prefix()}{description}",
        total=total,
        unit=unit,
        leave=False,
        disable=True if NO_PROGRESS_VARIABLE in os.environ else None,
        delay=1,
    )


def _get_stage_prefix() -> str:
    stage_name = os.environ.get(CONCURRENT_STAGE_VARIABLE)
    return f"{stage_name}: " if stage_name else ""


def _create_log_formatter(indent: str) -> logging.Formatter:
    """On a terminal, a message first erases the progress bar that another process may show."""
    can_erase = os.name == "posix" and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    prefix = f"{_ERASE_LINE if can_erase else ''}{indent}{_get_stage_prefix()}"
    return logging.Formatter("%(prefix)s%(message)s", defaults={"prefix": prefix})


@contextmanager
def configure_command_output(indent: str = "") -> Iterator[None]:
    """Set up logging for a command, and turn an exception into an error message and exit code 1."""
    set_environment_defaults(QUIET_LOGGING | LOW_SPIN_COUNT | LOW_RETRY_COUNT)
    install_redaction()
    handler = logging.StreamHandler()
    handler.setFormatter(_create_log_formatter(indent))
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(logging.INFO)
    # Imports allocate many objects and no garbage. A higher threshold cuts import time by 20%.
    gc.set_threshold(_GC_THRESHOLD)
    try:
        yield
    except Exception as error:
        if user_error := to_user_error(error):
            is_transient = isinstance(user_error, TransientError)
            log.error("error: %s", user_error, extra={"is_transient": is_transient})
        else:  # logged, not re-raised: Typer replaces the `sys.excepthook` that redacts
            log.warning("%s", format_traceback(error))
            log.error("error: %s: %s", type(error).__name__, error)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_EXIT_CODE)
    finally:
        # Triton's bindings report every object that is not collected at exit as a leak.
        if "triton" not in sys.modules:
            gc.freeze()  # skips the full collection at interpreter exit
