"""Connect to the configured Prefect server, or start an authenticated one on loopback."""

import atexit
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

from prefect import get_client
from prefect.exceptions import PrefectHTTPStatusError
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_HOME,
    temporary_settings,
)

from crisisflow.errors import CrisisflowError

_HOST = "127.0.0.1"
_STARTUP_TIMEOUT_SECONDS = 180
_FILESYSTEM_LEASE_STORAGE = "prefect.server.concurrency.lease_storage.filesystem"


def ensure_prefect_server() -> None:
    """Use PREFECT_API_URL, or start a temporary server that runs until this process exits."""
    if PREFECT_API_URL.value():
        _validate_configured_server()
        return
    stack = ExitStack()
    atexit.register(stack.close)  # runs after Prefect's threads have flushed logs and events
    stack.enter_context(_start_server(0, _generate_auth_string(), ephemeral=True))


@contextmanager
def open_scheduling_server(port: int) -> Iterator[str]:
    """Yield the UI's location: PREFECT_API_URL's, or that of a new server that runs schedules."""
    if api_url := PREFECT_API_URL.value():
        _validate_configured_server()
        yield api_url.removesuffix("/api")
        return
    password_path = PREFECT_HOME.value() / "crisisflow-password"
    configured_auth_string = PREFECT_API_AUTH_STRING.value()
    auth_string = configured_auth_string or _load_or_create_auth_string(password_path)
    with _start_server(port, auth_string, ephemeral=False) as origin:
        source = "PREFECT_API_AUTH_STRING" if configured_auth_string else password_path
        yield f"{origin}, with the password in {source}"


def _validate_configured_server() -> None:
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise CrisisflowError(
                f"the Prefect server does not answer ({error}). Check PREFECT_API_URL"
            )
        try:
            client.read_flows(limit=1)  # the health endpoint needs no authentication
        except PrefectHTTPStatusError as error:
            if error.response.status_code != HTTPStatus.UNAUTHORIZED:
                raise
            raise CrisisflowError(
                "the server at PREFECT_API_URL returned HTTP 401. "
                "Set PREFECT_API_AUTH_STRING to its password"
            ) from None


def _generate_auth_string() -> str:
    return f"crisisflow:{secrets.token_urlsafe()}"


def _load_or_create_auth_string(path: Path) -> str:
    """Persist the auth string, because browsers and Dask workers cache it by server URL."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    auth_string = path.read_text(encoding="utf-8").strip()
    if not auth_string:
        auth_string = _generate_auth_string()
        path.write_text(auth_string, encoding="utf-8")
    return auth_string


@contextmanager
def _start_server(port: int, auth_string: str, ephemeral: bool) -> Iterator[str]:
    """Start a server, point Prefect's settings at it, and yield its origin.

    `port` 0 selects a free port. An `ephemeral` server has no UI and no scheduler. Tasks carry
    the settings to Dask workers.
    """
    with ExitStack() as stack:
        with _bind_listener(port) as listener:
            port = listener.getsockname()[1]
            origin = f"http://{_HOST}:{port}"
            api_url = f"{origin}/api"
            variables = {
                "PREFECT_API_URL": api_url,
                "PREFECT_SERVER_API_AUTH_STRING": auth_string,
                "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"{origin},http://localhost:{port}",
            }
            if not ephemeral:
                variables |= {
                    "PREFECT_SERVER_CSRF_PROTECTION_ENABLED": "true",
                    # In memory, a restart would lose a run's lease, and cancel every later run.
                    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": _FILESYSTEM_LEASE_STORAGE,
                    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
                }
            mode = "ephemeral" if ephemeral else "full"
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "flows.server_process", str(listener.fileno()), mode],
                env=os.environ | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # after Ctrl-C it must still record the runs' final states
            )
            stack.callback(process.communicate)  # closes stdin, and waits for the exit
        _wait_until_healthy(port)
        with temporary_settings({PREFECT_API_URL: api_url, PREFECT_API_AUTH_STRING: auth_string}):
            yield origin


def _bind_listener(port: int) -> socket.socket:
    try:
        listener = socket.create_server((_HOST, port))
    except OSError:
        raise CrisisflowError(
            f"port {port} is in use. Pass another --port or, if a Prefect server listens on it, "
            f"set PREFECT_API_URL=http://{_HOST}:{port}/api"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _wait_until_healthy(port: int) -> None:
    """The request waits in the listen backlog, and is reset if the server process exits."""
    connection = HTTPConnection(_HOST, port, timeout=_STARTUP_TIMEOUT_SECONDS)
    try:
        connection.request("GET", "/api/health")
        connection.getresponse()
    except OSError:
        raise CrisisflowError(
            "the Prefect server did not start. Run `prefect server start` to see the cause"
        ) from None
    finally:
        connection.close()
