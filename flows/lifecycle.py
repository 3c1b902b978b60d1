"""The setup that both flows share: locking, cleanup of killed runs, and log forwarding."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from prefect import get_client, get_run_logger
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import StateType
from prefect.runtime import flow_run
from prefect.states import Crashed, State

from crisisflow.console import log
from crisisflow.errors import CrisisflowError, translate_errors
from crisisflow.paths import get_lock_owner_id


class BusyError(CrisisflowError):
    """Another run holds the lock and does the same work, so this failure sends no alert."""


@contextmanager
def manage_flow_run(lock_path: Path, busy_message: str) -> Iterator[None]:
    """Hold `lock_path` and forward logs to Prefect. Raise BusyError if another run holds it."""
    try:
        lock = FileLock(lock_path, blocking=False).acquire()
    except Timeout:
        raise BusyError(busy_message) from None
    handler = _PrefectLogHandler()
    with lock:
        log.setLevel(logging.INFO)
        log.propagate = False  # otherwise a worker prints each message twice
        log.addHandler(handler)
        try:
            with translate_errors():  # Prefect stores an exception's message in the run's state
                _take_over_lock_tag(f"holder:{get_lock_owner_id(lock_path)}")
                yield
        finally:
            log.removeHandler(handler)


def _take_over_lock_tag(tag: str) -> None:
    """Mark the RUNNING runs that have `tag` as crashed, then add `tag` to the current run.

    The caller holds the lock that `tag` identifies, so those runs were killed.
    """
    has_tag = {"tags": {"all_": [tag]}}
    is_running = {"state": {"type": {"any_": [StateType.RUNNING]}}}
    crashed_state: State[None] = Crashed(message="Its process was killed.")
    with get_client(sync_client=True) as client:
        killed_task_runs = client.read_task_runs(
            flow_run_filter=FlowRunFilter.model_validate(has_tag),
            task_run_filter=TaskRunFilter.model_validate(is_running),
        )
        for task_run in killed_task_runs:
            client.set_task_run_state(task_run.id, crashed_state.fresh_copy(), force=True)
        killed_flow_runs = client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate({**has_tag, **is_running})
        )
        for killed_run in killed_flow_runs:
            client.set_flow_run_state(killed_run.id, crashed_state.fresh_copy(), force=True)
        client.update_flow_run(flow_run.id, tags=[*flow_run.tags, tag])


class _PrefectLogHandler(logging.Handler):
    """Forwards records to the logger of the current task run or flow run."""

    def emit(self, record: logging.LogRecord) -> None:
        get_run_logger().log(record.levelno, record.getMessage())
