"""Run scoring jobs one at a time, and drop those whose client has disconnected."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.types import Message

# Below `MAX_CONNECTIONS`, so that a full queue leaves connections for /health.
MAX_QUEUED_REQUESTS = 512
_CLIENT_CLOSED_REQUEST = 499
_WATCH_DELAY_SECONDS = 0.02  # a faster request saves the cost of a watcher task


class ScoringScheduler:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1)  # a batch uses every core
        self._queued_count = 0

    async def run_job[ResultT](self, request: Request, job: Callable[[], ResultT]) -> ResultT:
        """Return the result of `job`. The body of `request` must have been read.

        If the client disconnects before `job` starts, `job` does not run.
        """
        if self._queued_count >= MAX_QUEUED_REQUESTS:
            detail = f"{MAX_QUEUED_REQUESTS} requests are already queued. Retry later"
            raise HTTPException(503, detail, {"Retry-After": "1"})
        # A cancelled work item stays in the executor's queue, and must not keep the posts alive.
        pending_jobs = [job]
        result = asyncio.wrap_future(self._executor.submit(lambda: pending_jobs.pop()()))
        watchers: list[asyncio.Future[Message]] = []

        def watch_disconnect() -> None:
            # After the body, the only message left to receive is `http.disconnect`.
            watchers.append(asyncio.ensure_future(request.receive()))
            watchers[0].add_done_callback(lambda _: result.cancel())

        timer = asyncio.get_running_loop().call_later(_WATCH_DELAY_SECONDS, watch_disconnect)
        self._queued_count += 1
        try:
            return await result
        except asyncio.CancelledError:
            if not any(watcher.done() for watcher in watchers):
                raise
            raise HTTPException(_CLIENT_CLOSED_REQUEST, "the client disconnected") from None
        finally:
            self._queued_count -= 1
            pending_jobs.clear()
            timer.cancel()
            for watcher in watchers:
                watcher.cancel()
