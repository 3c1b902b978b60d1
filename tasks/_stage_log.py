"""Pass a stage's log records to the flow through a JSON Lines file, since DVC runs the stage."""

import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from crisisflow.console import log

STAGE_LOG_VARIABLE = "CRISISFLOW_STAGE_LOG"


class LogEntry(NamedTuple):
    level: int
    message: str
    is_transient: bool = False


def start_stage_log() -> None:
    """Copy log records to the file that `STAGE_LOG_VARIABLE` names, if it is set."""
    if path := os.environ.get(STAGE_LOG_VARIABLE):
        log.addFilter(_StageLogFilter(Path(path)))


def read_stage_log(path: Path) -> Iterator[LogEntry]:
    """Read the entries in `path`, ignoring a last line that is still being written."""
    *complete_lines, _ = path.read_bytes().split(b"\n")
    return (LogEntry(*json.loads(line)) for line in complete_lines)


class _StageLogFilter:
    """Appends each record to `path`, and keeps errors off stderr: the flow reports them."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage().removeprefix("error: ")
        entry = LogEntry(record.levelno, message, getattr(record, "is_transient", False))
        try:
            with self._path.open("a", encoding="utf-8") as stream:
                stream.write(f"{json.dumps(entry)}\n")
        except OSError:  # the disk is full or the flow has exited, so only stderr is left
            return True
        return record.levelno < logging.ERROR
