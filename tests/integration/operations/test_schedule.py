"""`crisisflow schedule`, with the Prefect server that it starts."""

import os
import signal
import subprocess

import pytest
import requests
from support import find_free_port, run_command, start_process, wait_until
from workspaces import add_sample_source

from crisisflow.files import read_json


def assert_server_is_private(origin):
    response = requests.get(f"{origin}/api/health", headers={"Origin": "http://example.org"})
    assert "access-control-allow-origin" not in response.headers
    assert requests.get(f"{origin}/api/admin/version").status_code == 401
    assert requests.get(f"{origin}/ui-settings").json()["auth"] == "BASIC"


def wait_for_summary(client, text):
    def has_summary():
        return any(text in str(artifact.data) for artifact in client.read_artifacts())

    wait_until(has_summary, timeout=400, poll_interval=2)


@pytest.mark.slow
def test_schedule_retrains_after_new_data(workspace_copy, webhook_messages, tmp_path, monkeypatch):
    from prefect.client.orchestration import SyncPrefectClient

    root = workspace_copy
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    password_path = tmp_path / "prefect/crisisflow-password"
    port = find_free_port()
    origin = f"http://127.0.0.1:{port}"
    api_url = f"{origin}/api"
    command = "crisisflow", "schedule", "--cron", "* * * * *", "--port", port
    with start_process(root, *command, stderr=subprocess.PIPE, text=True) as scheduler:
        assert "crisisflow-training runs at" in scheduler.stderr.readline()
        assert str(password_path) in scheduler.stderr.readline()
        assert password_path.stat().st_mode & 0o777 == 0o600
        assert_server_is_private(origin)
        assert "<html" in requests.get(origin, headers={"Accept": "text/html"}).text
        variables = {"PREFECT_API_URL": api_url}
        result = run_command(root, "crisisflow", "run", exit_code=1, variables=variables)
        assert "PREFECT_API_AUTH_STRING" in result.stderr

        with SyncPrefectClient(api_url, auth_string=password_path.read_text()) as client:
            wait_for_summary(client, "Nothing changed")
            add_sample_source(root, "messages")
            wait_for_summary(client, "version 2")
            assert any("fold 5 of 5" in record.message for record in client.read_logs())
        assert not webhook_messages  # checked first, as SIGINT can crash a run and send an alert
        os.killpg(scheduler.pid, signal.SIGINT)
        scheduler.wait(timeout=60)
    assert read_json(root / "reports/relevance/verdict.json")["champion"] == "1"
    with pytest.raises(requests.ConnectionError):
        requests.get(f"{api_url}/health")
