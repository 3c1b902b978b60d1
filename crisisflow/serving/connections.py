"""Bound the number of connections, and the time that a client can hold one without progress."""

import asyncio
import socket
import sys
from typing import cast

import h11
import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 768
IDLE_TIMEOUT_SECONDS = 20
SHUTDOWN_UPLOAD_TIMEOUT_SECONDS = 3
_SHUTDOWN_TIMEOUT_SECONDS = 30
_REQUIRED_FILE_DESCRIPTORS = 1024
_ACCEPT_BATCH_SIZE = 16
_LISTEN_BACKLOG = 2048


class BoundedProtocol(H11Protocol):
    """Adds a header timeout, a write timeout and a connection limit to uvicorn's protocol.

    The application times the request body, because only it knows when it is reading one.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        if len(self.connections) >= MAX_CONNECTIONS:
            self._evict_idle_connection()
        super().connection_made(transport)
        self._last_progress_time = self.loop.time()
        self._unsent_byte_count = 0
        self._idle_timer = self.loop.call_later(IDLE_TIMEOUT_SECONDS, self._enforce_idle_timeout)

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # Header bytes are not progress, so sending them slowly does not extend the timeout.
        if self.conn.their_state is h11.SEND_BODY:
            self._last_progress_time = self.loop.time()
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._last_progress_time = self.loop.time()
        super().on_response_complete()

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(SHUTDOWN_UPLOAD_TIMEOUT_SECONDS, self._abort_incomplete_upload)

    def _abort_incomplete_upload(self) -> None:
        if self.conn.their_state is h11.SEND_BODY:
            self.transport.abort()

    def _is_processing_request(self) -> bool:
        """Return whether the application is handling a request and has not started the response."""
        return self.cycle is not None and not self.cycle.response_started

    def _enforce_idle_timeout(self) -> None:
        current_time = self.loop.time()
        unsent_byte_count = self.transport.get_write_buffer_size()
        is_processing = self._is_processing_request() and not self.flow.write_paused
        if is_processing or unsent_byte_count != self._unsent_byte_count:
            self._last_progress_time = current_time
        self._unsent_byte_count = unsent_byte_count
        deadline = self._last_progress_time + IDLE_TIMEOUT_SECONDS
        if current_time >= deadline:
            self.transport.abort()
        else:
            self._idle_timer = self.loop.call_at(deadline, self._enforce_idle_timeout)

    def _evict_idle_connection(self) -> None:
        """Close the least recently active connection, sparing requests that await scoring."""
        evicted = min(cast("set[BoundedProtocol]", self.connections), key=_get_eviction_priority)
        self.connections.discard(evicted)
        evicted.transport.abort()


def _get_eviction_priority(connection: BoundedProtocol) -> tuple[bool, float]:
    is_queued = connection._is_processing_request() and not connection.cycle.more_body
    return is_queued, connection._last_progress_time


class BoundedServer(uvicorn.Server):
    """Serves `app` without exhausting the file descriptors of the process."""

    def __init__(self, app: FastAPI) -> None:
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            http=BoundedProtocol,
            ws="none",  # an upgraded connection would escape the limits
            backlog=_ACCEPT_BATCH_SIZE,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        _raise_file_descriptor_limit()
        await super().startup(sockets)
        # asyncio accepts `backlog` sockets before the protocol can evict any, so that value is
        # small. The kernel's queue uses no file descriptors, and can be long.
        for listener in sockets or ():
            listener.listen(_LISTEN_BACKLOG)


def _raise_file_descriptor_limit() -> None:
    """Raise a soft limit below `_REQUIRED_FILE_DESCRIPTORS`, such as the 256 of macOS."""
    if sys.platform != "win32":
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft_limit < _REQUIRED_FILE_DESCRIPTORS:
            new_limit = min(_REQUIRED_FILE_DESCRIPTORS, hard_limit)
            resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))
