"""Timeouts and resource limits, against a server that each test starts on loopback."""

import gc
import json
import socket
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st
from starlette.exceptions import HTTPException
from support import KeywordModel, start_process, wait_until

from crisisflow.serving import bodies, connections, scheduler
from crisisflow.serving.app import create_app
from crisisflow.serving.connections import BoundedServer

SERVER_SCRIPT = """
import resource, sys
from types import SimpleNamespace
sys.path.insert(0, sys.argv[1])
from support import KeywordModel
from crisisflow.cli.scoring import serve_predictions
from crisisflow.console import configure_command_output
from crisisflow.serving import reloader

resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
reloader.resolve_model = lambda *_: SimpleNamespace(name="keywords", version="1", load=KeywordModel)
with configure_command_output():
    serve_predictions(port=0)
"""


class BlockingModel(KeywordModel):
    """Records each text, and blocks on the text `block` until `unblocked` is set."""

    def __init__(self):
        super().__init__()
        self.texts = []
        self.unblocked = threading.Event()

    def _predict_batch(self, rows):
        self.texts += [row.text for row in rows]
        if rows[0].text == "block":
            self.unblocked.wait(30)
        return super()._predict_batch(rows)


def build_request(body, content_length=None):
    headers = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{headers}Content-Length: {content_length or len(body)}\r\n\r\n{body}".encode()


def build_text_request(text):
    return build_request(json.dumps({"posts": [text]}))


def wait_for_condition(condition):
    wait_until(condition, 20, 0.01)


@contextmanager
def open_client(port):
    with ExitStack() as stack:

        def send_bytes(data=b""):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), 10))
            connection.sendall(data)
            return connection

        yield send_bytes


@contextmanager
def run_server():
    model = BlockingModel()
    loaded_model = SimpleNamespace(name="keywords", version="1", predictor=model)
    reloader = SimpleNamespace(current=loaded_model)
    server = BoundedServer(create_app(reloader, None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for_condition(lambda: server.started)
            with open_client(port) as send_bytes:
                yield SimpleNamespace(
                    url=f"http://127.0.0.1:{port}",
                    model=model,
                    state=server.server_state,
                    send_bytes=send_bytes,
                )
        finally:
            model.unblocked.set()
            server.should_exit = True
            thread.join()


def block_scoring(server):
    connection = server.send_bytes(build_text_request("block"))
    wait_for_condition(lambda: server.model.texts)
    return connection


def test_idle_connections_and_stalled_uploads_block_neither_requests_nor_sigterm(tmp_path):
    resource = pytest.importorskip("resource")
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, 2048), hard_limit))
    log_path = tmp_path / "log"
    command = sys.executable, "-c", SERVER_SCRIPT, Path(__file__).parents[1]
    with (
        log_path.open("w") as log_file,
        start_process(tmp_path, *command, stderr=log_file) as process,
    ):
        wait_for_condition(lambda: "/docs" in log_path.read_text() or process.poll() is not None)
        url = log_path.read_text().partition(" at ")[2].partition(",")[0]
        assert requests.get(f"{url}/health", timeout=10).ok
        with open_client(int(url.rpartition(":")[2])) as send_bytes:
            for index in range(1100):
                send_bytes(build_request("{", 100) if index % 2 else b"")
            assert requests.get(f"{url}/health", timeout=10).ok
            assert requests.post(f"{url}/predict", json={"posts": ["Flood"]}, timeout=10).ok
            process.terminate()
            assert process.wait(10) == 0
    assert len(log_path.read_text().splitlines()) == 1


def test_timeouts_close_stalled_clients_but_not_queued_requests(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(bodies, "READ_TIMEOUT_SECONDS", 0.5)
    with run_server() as server:
        queued = block_scoring(server)
        idle = server.send_bytes()
        partial_header = server.send_bytes(b"GET /hea")
        assert server.send_bytes(build_request("{", 100)).recv(12) == b"HTTP/1.1 408"
        assert idle.recv(1) == partial_header.recv(1) == b""
        server.model.unblocked.set()
        assert queued.recv(12) == b"HTTP/1.1 200"


def test_client_that_does_not_read_is_disconnected(monkeypatch):
    monkeypatch.setattr(connections, "IDLE_TIMEOUT_SECONDS", 0.3)
    with run_server() as server:
        posts = [{"id": "😀" * 1000}] * 1000  # a 12 MB response
        server.send_bytes(build_request(json.dumps({"posts": posts})))
        wait_for_condition(lambda: server.model.texts)
        wait_for_condition(lambda: not server.state.connections and not server.state.tasks)


def test_abandoned_request_is_not_scored():
    with run_server() as server:
        block_scoring(server)
        abandoned = server.send_bytes(build_text_request("abandoned"))
        wait_for_condition(lambda: len(server.state.tasks) == 2)
        abandoned.close()
        wait_for_condition(lambda: len(server.state.tasks) == 1)
        server.model.unblocked.set()
        assert server.send_bytes(build_text_request("last")).recv(12) == b"HTTP/1.1 200"
        assert server.model.texts == ["block", "last"]


def test_full_queue_returns_503_and_health_responds(monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_QUEUED_REQUESTS", 1)
    with run_server() as server:
        block_scoring(server)
        response = requests.post(f"{server.url}/predict", json={"posts": ["Flood"]})
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        assert requests.get(f"{server.url}/health").ok


def test_concurrent_large_bodies_wait_for_memory_budget(monkeypatch):
    monkeypatch.setattr(bodies, "MAX_BUFFERED_BYTES", 5 * 10**6)
    body = json.dumps(
        {"posts": ["Flood"], "ignored": [{"key": "value"}] * 110_000}
    ).encode()  # 2 MB
    options = {"data": body, "headers": {"Content-Type": "application/json"}}
    with run_server() as server, ThreadPoolExecutor(12) as executor:
        block_scoring(server)
        tracemalloc.start()
        try:
            url = f"{server.url}/predict"
            responses = [executor.submit(requests.post, url, **options) for _ in range(12)]
            wait_for_condition(lambda: len(server.state.tasks) == 13)
            time.sleep(0.3)
            assert requests.get(f"{server.url}/health").ok  # no body is being parsed now
            allocated_bytes = tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
            server.model.unblocked.set()
        assert allocated_bytes < 6 * len(body)
        assert {response.result().status_code for response in responses} == {200}


@pytest.mark.parametrize("suffix", ['"}', ""], ids=["invalid schema", "invalid JSON"])
def test_rejected_body_is_freed_without_garbage_collection(suffix):
    body = ('{"posts": "' + "a" * 4 * 10**6 + suffix).encode()
    options = {"data": body, "headers": {"Content-Type": "application/json"}}
    with run_server() as server:
        gc.disable()
        tracemalloc.start()
        try:
            assert requests.post(f"{server.url}/predict", **options).status_code == 422
            wait_for_condition(lambda: not server.state.tasks)
            assert tracemalloc.get_traced_memory()[0] < len(body)
        finally:
            tracemalloc.stop()
            gc.enable()


@pytest.mark.parametrize(
    ("document", "expected_status", "expected_text"),
    [
        ({"posts": [{}] * 10**6}, 413, "over 1,000,000 JSON values"),
        ({"posts": [",[{" * 3000] * 200}, 200, "not_disaster"),
    ],
    ids=["values", "punctuation in strings"],
)
def test_body_limits(document, expected_status, expected_text):
    with run_server() as server:
        response = requests.post(f"{server.url}/predict", json=document)
    assert response.status_code == expected_status
    assert expected_text in response.text


@given(st.lists(st.text(',[{"\\a'), min_size=1))
def test_value_count_ignores_string_contents(texts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "MAX_JSON_VALUES", len(texts))
        bodies._validate_value_count(json.dumps(texts))
        with pytest.raises(HTTPException):
            bodies._validate_value_count(json.dumps([*texts, 1]))
