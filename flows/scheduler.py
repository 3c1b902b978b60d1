"""Run jobs in threads, with the result of running them one at a time in their listed order."""

import time
from collections.abc import Callable, Collection, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread

from crisisflow.console import log

_JOIN_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class Job:
    """A job starts after the earlier jobs `upstream`, and has exclusive use of its `resources`."""

    name: str
    upstream: Collection[str] = ()
    resources: frozenset[str] = frozenset()


class Scheduler:
    """Calls `run_job` with the name of each of `jobs`, in at most `worker_count` threads at once.

    `cancel_jobs` is called on an interrupt, and must make the active calls of `run_job` end.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        worker_count: int,
        run_job: Callable[[str], None],
        cancel_jobs: Callable[[], None],
    ) -> None:
        self._jobs = jobs
        self._worker_count = worker_count
        self._run_job = run_job
        self._cancel_jobs = cancel_jobs
        self._pending = list(jobs)
        self._running: dict[str, Job] = {}
        self._succeeded: set[str] = set()
        self._errors: dict[str, Exception] = {}
        self._results: SimpleQueue[tuple[str, BaseException | None]] = SimpleQueue()
        self._threads: list[Thread] = []

    def run(self) -> None:
        """Run the jobs, and raise the error of the first one in the list that failed.

        After a failure, the jobs before it in the list still run, and no later one starts.
        """
        try:
            self._start_ready_jobs()
            while self._running:
                self._record_result(*self._results.get())
                self._start_ready_jobs()
        except BaseException:
            self._cancel_jobs()
            self._join_threads()
            raise
        for job in self._jobs:
            if job.name in self._errors:
                raise self._errors[job.name]

    def _start_ready_jobs(self) -> None:
        for job in list(self._pending):
            if self._can_start(job):
                self._pending.remove(job)
                self._running[job.name] = job
                # Prefect's flow run and settings are context variables.
                thread = Thread(
                    target=self._execute_job, args=[job.name], context=copy_context(), daemon=True
                )
                thread.start()
                self._threads.append(thread)

    def _can_start(self, job: Job) -> bool:
        return (
            len(self._running) < self._worker_count
            and self._succeeded.issuperset(job.upstream)
            and not any(job.resources & other.resources for other in self._running.values())
        )

    def _execute_job(self, name: str) -> None:
        try:
            self._run_job(name)
        except BaseException as error:
            self._results.put((name, error))
        else:
            self._results.put((name, None))

    def _record_result(self, name: str, error: BaseException | None) -> None:
        finished_job = self._running.pop(name)
        if error is None:
            self._succeeded.add(name)
            return
        if not isinstance(error, Exception):
            raise error
        self._errors[name] = error
        earlier_jobs = self._jobs[: self._jobs.index(finished_job)]
        self._pending = [job for job in self._pending if job in earlier_jobs]
        if self._running or self._pending:
            log.warning("%s\nThe running stages and all earlier ones finish first.", error)

    def _join_threads(self) -> None:
        """Let the threads record their states. One that waits for a retry or Dask is abandoned."""
        deadline = time.monotonic() + _JOIN_TIMEOUT_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
