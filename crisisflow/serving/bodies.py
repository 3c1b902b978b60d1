"""Read request bodies within limits on time and memory, per request and in total."""

import asyncio
import json
import re
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from typing import Any

from fastapi import Request, Response
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from crisisflow.serving.schemas import MAX_BODY_BYTES, PredictRequest

BODY_TOO_LARGE = f"the body is over {MAX_BODY_BYTES // 10**6} MB"
MAX_JSON_VALUES = 10**6
MAX_BUFFERED_BYTES = 4 * MAX_BODY_BYTES
READ_TIMEOUT_SECONDS = 20
MIN_BYTES_PER_SECOND = 10_000
_MAX_UNRESERVED_BYTES = 2**16  # uvicorn buffers this much for each connection in any case
# Matches up to the next comma or opening bracket outside a string. Each JSON value follows one.
_NEXT_VALUE_PATTERN = re.compile(r'(?:[^",\[{]++|"(?:[^"\\]++|\\.)*+")*+[,\[{]', re.DOTALL)


class BodyBudget:
    """Delays large requests while the bodies in memory total `MAX_BUFFERED_BYTES`."""

    def __init__(self) -> None:
        self._available_bytes = MAX_BUFFERED_BYTES
        self._released = asyncio.Event()

    async def handle_request(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """Call `handler`, reserving the body size of `request` until the response is sent."""
        limited_request = _LimitedRequest(request.scope, request.receive)
        byte_count = _get_reservation_size(request)
        if not byte_count:
            return await handler(limited_request)
        while byte_count > self._available_bytes:
            self._released.clear()
            await self._released.wait()
        self._available_bytes -= byte_count
        with ExitStack() as reservation:
            reservation.callback(self._release_bytes, byte_count)
            try:
                response = await handler(limited_request)
            except Exception as error:
                # FastAPI's frames refer to the error, and that cycle would keep the body in memory.
                traceback.clear_frames(error.__traceback__)
                raise
            return _ReservedResponse(response, reservation.pop_all())

    def _release_bytes(self, byte_count: int) -> None:
        self._available_bytes += byte_count
        self._released.set()


class _ReservedResponse(Response):
    """Holds `reservation` until the client has read the body, which repeats ids of any size."""

    def __init__(self, response: Response, reservation: ExitStack) -> None:
        super().__init__(response.body, response.status_code, response.headers)
        self._reservation = reservation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._reservation:
            start = {"status": self.status_code, "headers": self.raw_headers}
            await send({"type": "http.response.start", **start})
            await send({"type": "http.response.body", "body": self.body, "more_body": True})
            await send({"type": "http.response.body"})  # waits for the write buffer to drain


def _get_reservation_size(request: Request) -> int:
    """Return the bytes to reserve for the body of `request`, or raise if it declares too many."""
    if "transfer-encoding" in request.headers:  # takes precedence over Content-Length
        return MAX_BODY_BYTES
    content_length = int(request.headers.get("content-length", 0))
    if content_length > MAX_BODY_BYTES:
        raise HTTPException(413, BODY_TOO_LARGE)
    return content_length if content_length > _MAX_UNRESERVED_BYTES else 0


class _LimitedRequest(Request):
    async def stream(self) -> AsyncIterator[bytes]:  # type: ignore[override]
        """Yield the body within the size and time limits. Starlette's limit names no cause."""
        loop = asyncio.get_running_loop()
        start_time = loop.time()
        byte_count = 0
        has_more_body = True
        while has_more_body:
            progress_time = min(loop.time(), start_time + byte_count / MIN_BYTES_PER_SECOND)
            try:
                async with asyncio.timeout_at(progress_time + READ_TIMEOUT_SECONDS):
                    message = await self.receive()
            except TimeoutError:
                detail = (
                    f"the upload stalled for {READ_TIMEOUT_SECONDS} seconds or was slower than "
                    f"{MIN_BYTES_PER_SECOND:,} bytes per second, after {byte_count:,} bytes"
                )
                raise HTTPException(408, detail, {"Connection": "close"}) from None
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunk = message.get("body", b"")
            has_more_body = message.get("more_body", False)
            byte_count += len(chunk)
            if byte_count > MAX_BODY_BYTES:
                raise HTTPException(413, BODY_TOO_LARGE)
            yield chunk

    async def json(self) -> Any:
        """Return a `PredictRequest`, so that ignored keys are freed before scoring is queued."""
        body = await self.body()
        text = body.decode(json.detect_encoding(body), "surrogatepass")  # as `json.loads` does
        _validate_value_count(text)
        document = json.loads(text)
        try:
            return PredictRequest.model_validate(document)
        except ValidationError:
            return document  # FastAPI reports the error, with its location


def _validate_value_count(text: str) -> None:
    """Raise if `text` has too many JSON values: 3 bytes, such as `{},`, parse to over 70."""
    if len(text) <= MAX_JSON_VALUES or sum(map(text.count, ",[{")) <= MAX_JSON_VALUES:
        return
    index = 0
    for _ in range(MAX_JSON_VALUES + 1):
        match = _NEXT_VALUE_PATTERN.match(text, index)
        if not match:
            return
        index = match.end()
    raise HTTPException(413, f"the body has over {MAX_JSON_VALUES:,} JSON values")
