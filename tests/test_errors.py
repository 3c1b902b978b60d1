import errno
import sqlite3
import string
import subprocess
import sys
import traceback

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from crisisflow.errors import CrisisflowError, TransientError, to_user_error, translate_errors
from crisisflow.errors.redaction import redact_secrets


def wrap_error(cause):
    error = RuntimeError("a library error")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [
        (wrap_error(requests.ConnectionError()), TransientError),
        (sqlite3.OperationalError("database is locked"), TransientError),
        (wrap_error(OSError(errno.ENOSPC, "No space left on device")), CrisisflowError),
        (CrisisflowError("unknown label"), CrisisflowError),
        (BrokenPipeError(), CrisisflowError),
        (KeyError("a bug"), type(None)),
    ],
)
def test_to_user_error_marks_only_retryable_errors_transient(error, expected_type):
    assert type(to_user_error(error)) is expected_type


def test_missing_extra_error_names_install_command():
    error = to_user_error(wrap_error(ModuleNotFoundError(name="psycopg2")))
    assert str(error).endswith("pip install 'crisisflow[servers]'")
    assert to_user_error(ModuleNotFoundError(name="a_bug")) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("to http://ana:pw@host:5000/api failed", "to http://***@host:5000/api failed"),
        ("https://token@mirror/a.zip", "https://***@mirror/a.zip"),
        ("postgresql+psycopg2://ana:p/w@d@db/mlflow", "postgresql+psycopg2://***@db/mlflow"),
        ("postgresql://db/x?password=pw&ssl=1", "postgresql://db/x?password=***&ssl=1"),
        ("url: /a?X-Amz-Signature=abc failed", "url: /a?X-Amz-Signature=*** failed"),
        ("http://host:8000/need@2", "http://host:8000/need@2"),
        ("need@2 by ana@example.org", "need@2 by ana@example.org"),
    ],
)
def test_user_errors_are_redacted(text, expected):
    assert str(CrisisflowError(text)) == expected


@given(st.text(string.printable, min_size=1))
def test_any_password_in_the_environment_is_redacted(password):
    with pytest.MonkeyPatch.context() as patch:
        url = f"http://ana:{password}@host/api"
        patch.setenv("PREFECT_API_URL", url)
        assert redact_secrets(f"GET {url}/health") == "GET http://***@host/api/health"


def test_translate_errors_redacts_unexpected_error():
    url = "http://ana:hunter2@host"
    with (
        pytest.raises(RuntimeError, match="ValueError: http") as exception_info,
        translate_errors(),
    ):
        raise ValueError(url)
    assert "hunter2" not in "".join(traceback.format_exception(exception_info.value))


LEAKING_SCRIPT = """
import logging, os, threading
from crisisflow.console import configure_command_output

def raise_with_secrets():
    raise ValueError(os.environ["MLFLOW_TRACKING_URI"], os.environ["CRISISFLOW_WEBHOOK"])

with configure_command_output():
    try:
        raise_with_secrets()
    except ValueError as error:
        logging.getLogger("uvicorn.error").exception("Request failed: %s", error)
    thread = threading.Thread(target=raise_with_secrets)
    thread.start()
    thread.join()
    raise_with_secrets()
"""


def test_logs_and_tracebacks_are_redacted(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://ana:hunter2@127.0.0.1")
    monkeypatch.setenv("CRISISFLOW_WEBHOOK", "http://127.0.0.1/hooks/hunter2")
    result = subprocess.run([sys.executable, "-c", LEAKING_SCRIPT], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.count("Traceback") == 3
    assert "hunter2" not in result.stderr
