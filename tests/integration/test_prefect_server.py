"""The temporary Prefect server of `run`, `inbox` and `predict --dask`."""

import psutil
import requests
from servers import start_prefect_server
from support import run_command, wait_until, write_file

STAGE_LOG_SCRIPT = """
from flows.server import ensure_prefect_server
from flows.training import _forward_stage_log
from prefect import flow, get_client, get_run_logger
from prefect.logging.handlers import APILogHandler

@flow
def log_from_stage():
    with _forward_stage_log(get_run_logger().log) as log_path:
        log_path.write_text('[20, "fold 1 of 5", false]\\n')

ensure_prefect_server()
log_from_stage()
APILogHandler().flush()
with get_client(sync_client=True) as client:
    assert "fold 1 of 5" in [log.message for log in client.read_logs()]
"""


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_server_is_private_and_exits_with_its_parent(tmp_path, monkeypatch):
    profile_without_url = write_file(
        tmp_path / "profiles.toml", 'active = "team"\n[profiles.team]\n'
    )
    monkeypatch.setenv("PREFECT_PROFILES_PATH", str(profile_without_url))
    with start_prefect_server(tmp_path) as (parent, api_url, auth_string):
        username, password = auth_string.split(":")
        (server,) = parent.children()
        assert password not in " ".join(server.cmdline())

        url = f"{api_url}/flows/count"
        assert requests.post(url).status_code == 401
        assert requests.post(url, auth=(username, "wrong")).status_code == 401
        response = requests.post(
            url, auth=(username, password), headers={"Origin": "http://example.org"}
        )
        assert response.status_code == 200
        assert "access-control-allow-origin" not in response.headers

        parent.kill()
        wait_until(lambda: has_exited(server), timeout=60)


def test_stage_logs_reach_the_temporary_server(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_SERVER_EPHEMERAL_ENABLED", "false")  # fail instead of starting it
    run_command(tmp_path, "python", "-c", STAGE_LOG_SCRIPT)
