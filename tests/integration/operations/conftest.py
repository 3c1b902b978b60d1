"""A workspace with one TF-IDF model, `relevance`, whose champion is version 1."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from support import run_command, write_file
from workspaces import copy_workspace, init_workspace, run_cli

WORKSPACE_NAME = "with a space"
RECIPE = """
models: {relevance: {target: relevance}}
distilled: {}
members: [tfidf]
languages: all
mask: {mode: none}
split: {test_events: [denholm_floods_2023], min_hazard_events: 1, test_share: 0.2}
architectures: {tfidf: {space: {c: {low: 0.5, high: 50, log: true}}}}
"""
TEAM_TABLE = """\
Text;Relevance
The clinic roof fell in;Disaster
Nice lunch today;not disaster
;disaster
"""


@pytest.fixture(scope="session")
def workspace(build_once, request):
    """Read-only: a test that writes takes `workspace_copy`."""

    def train(directory):
        root = init_workspace(directory / WORKSPACE_NAME, RECIPE, "crisislex", "kaggle")
        run_cli(root, "data", "add", "team", write_file(directory / "labels.csv", TEAM_TABLE))
        variables = request.getfixturevalue("prefect_variables")
        return run_command(root, "crisisflow", "run", variables=variables)

    directory, _ = build_once("tfidf", train)
    return directory / WORKSPACE_NAME


@pytest.fixture
def workspace_copy(workspace, tmp_path):
    return copy_workspace(workspace, tmp_path / "copy")


@pytest.fixture
def webhook_messages(monkeypatch):
    """Point CRISISFLOW_WEBHOOK at a loopback server, and collect the JSON bodies it receives."""
    messages = []

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("CRISISFLOW_WEBHOOK", f"http://127.0.0.1:{server.server_port}")
        yield messages
        server.shutdown()
