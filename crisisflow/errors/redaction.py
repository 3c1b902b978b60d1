"""Remove credentials from error messages, log records and tracebacks."""

import logging
import os
import re
import sys
import threading
import traceback
from contextlib import suppress
from functools import cache
from typing import Any

_MASK = "***"
# The first alternative matches a password with an unescaped `/`, but not `host:8000/need@2`.
_USERINFO = re.compile(r"(?<=://)(?:[^\s/:\[]{0,256}:(?!\d+\b)\S{0,2048}|[^\s/]{1,2048})@")
_SECRET_QUERY_VALUE = re.compile(
    r"([?&][\w-]{0,32}(?:credential|key|passwd|password|pwd|secret|sig|signature|token)=)[^\s&]+",
    re.IGNORECASE,
)


def redact_secrets(text: str) -> str:
    """Mask the userinfo and secret query values of every URL, and a webhook's entire URL."""
    if "://" in text:
        url_variables = [name for name in os.environ if name.endswith(("_URI", "_URL", "_WEBHOOK"))]
        for name in url_variables:
            value = os.environ.get(name, "")
            if name.endswith("_WEBHOOK") and value:
                text = text.replace(value, _MASK)
            elif userinfo := value.partition("://")[2].rpartition("@")[0]:
                text = text.replace(f"://{userinfo}@", f"://{_MASK}@")  # even if it is malformed
        text = _USERINFO.sub(f"{_MASK}@", text)
    return _SECRET_QUERY_VALUE.sub(rf"\1{_MASK}", text)


def format_traceback(error: BaseException | None) -> str:
    return redact_secrets("".join(traceback.format_exception(error)).rstrip())


@cache
def install_redaction() -> None:
    """Redact the records of every logger, and uncaught exceptions, in this process."""
    create_record = logging.getLogRecordFactory()

    def create_redacted_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = create_record(*args, **kwargs)
        with suppress(TypeError, ValueError):  # the handler reports an invalid format string
            message = record.getMessage()
            redacted_message = redact_secrets(message)
            if redacted_message != message:
                record.msg = redacted_message
                record.args = ()
        if record.exc_info:
            traceback_text = format_traceback(record.exc_info[1])
            if _MASK in traceback_text:
                record.exc_info = None
                record.exc_text = traceback_text
        return record

    def print_traceback(error: BaseException | None) -> None:
        if not isinstance(error, SystemExit):
            print(format_traceback(error), file=sys.stderr)

    logging.setLogRecordFactory(create_redacted_record)
    sys.excepthook = lambda _type, error, _traceback: print_traceback(error)
    threading.excepthook = lambda arguments: print_traceback(arguments.exc_value)
