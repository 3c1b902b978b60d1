"""Start servers on loopback, as subprocesses that end with a `with` block."""

import subprocess
from contextlib import contextmanager

import requests
from support import find_free_port, start_process, wait_until

PREFECT_CLIENT_SCRIPT = """
import signal
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL
from flows.server import ensure_prefect_server
ensure_prefect_server()
print(PREFECT_API_URL.value(), PREFECT_API_AUTH_STRING.value(), flush=True)
signal.pause()
"""


@contextmanager
def start_prefect_server(directory):
    """Start the temporary server of `crisisflow run`. Yield its parent, URL and auth string."""
    command = "python", "-c", PREFECT_CLIENT_SCRIPT
    with start_process(directory, *command, stdout=subprocess.PIPE, text=True) as parent:
        api_url, auth_string = parent.stdout.readline().split()
        yield parent, api_url, auth_string


@contextmanager
def start_http_server(directory, *command, health_path="/health", variables=None):
    """Run `command` with a free `--port`. Yield the process and its URL once it is healthy."""
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    with start_process(
        directory, *command, f"--port={port}", variables=variables, stdout=subprocess.DEVNULL
    ) as process:

        def is_healthy():
            assert process.poll() is None, f"{command} exited with code {process.returncode}"
            try:
                return requests.get(url + health_path, timeout=10).ok
            except requests.ConnectionError, requests.Timeout:
                return False

        wait_until(is_healthy)
        yield process, url
