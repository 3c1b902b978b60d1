"""Collect log messages instead of emitting them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from crisisflow.console import log


@contextmanager
def capture_log(messages: list[str]) -> Iterator[None]:
    """Append the messages that the block logs to `messages`. No handler or filter receives them."""

    def append_message(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return False

    log.filters.insert(0, append_message)
    try:
        yield
    finally:
        log.removeFilter(append_message)
