"""Serialize commands that modify a workspace with its training runs."""

from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from crisisflow.console import log
from crisisflow.paths import RUN_LOCK


def acquire_run_lock(root: Path) -> AbstractContextManager[object]:
    """Acquire the run lock of the workspace `root`, and log a message if that has to wait."""
    lock = FileLock(root / RUN_LOCK)
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for the run in progress to finish, because it reads the data.")
        return lock.acquire()
