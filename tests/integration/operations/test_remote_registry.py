"""An MLflow server with a password in its URI: failures, redaction and downloads."""

import gc
import subprocess
import tempfile
import traceback
from pathlib import Path

import pytest
from support import run_command, start_process, write_file
from workspaces import copy_workspace

import crisisflow
from crisisflow.errors import CrisisflowError, TransientError
from crisisflow.files import list_files
from crisisflow.registry.resolution import resolve_model

PASSWORD = "hunter2-s3cret"


def find_leaks(*directories):
    paths = (path for directory in directories for path in list_files(directory))
    return [path for path in paths if PASSWORD.encode() in path.read_bytes()]


@pytest.fixture(scope="module")
def populated_server(workspace, tmp_path_factory):
    directory = tmp_path_factory.mktemp("mlflow")
    root = copy_workspace(workspace, tmp_path_factory.mktemp("client") / "copy")
    command = "python", Path(__file__).with_name("mlflow_server.py"), directory
    with start_process(
        directory, *command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        uri = f"http://ana:{PASSWORD}@127.0.0.1:{int(server.stdout.readline())}"
        register = "python", "-P", "-m", "tasks", "register", "relevance"
        run_command(root, *register, variables={"MLFLOW_TRACKING_URI": uri})
        yield directory, uri


@pytest.fixture
def server_directory(populated_server, monkeypatch):
    directory, uri = populated_server
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    yield directory
    (directory / "fault").unlink(missing_ok=True)


@pytest.fixture
def list_downloads(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def list_directories():
        gc.collect()
        return [*tmp_path.glob("crisisflow-model-*")]

    return list_directories


def test_registered_files_have_no_password(server_directory):
    assert [*server_directory.rglob("MLmodel")]
    assert not find_leaks(server_directory)


@pytest.mark.usefixtures("shared_prefect_server")
def test_run_reports_a_later_503_without_the_password(
    server_directory, workspace_copy, prefect_home, webhook_messages
):
    write_file(server_directory / "fault", "503 model-versions")
    result = run_command(workspace_copy, "crisisflow", "run", exit_code=1)
    (message,) = webhook_messages
    assert "stage register@relevance failed" in message["text"]
    assert "503" in result.stderr.splitlines()[-1]
    assert PASSWORD not in result.stdout + result.stderr + str(message)
    assert list_files(workspace_copy / ".crisisflow/alerts")
    assert not find_leaks(workspace_copy, prefect_home)


@pytest.mark.parametrize("path", ["experiments", "registered-models", "mlflow-artifacts", ".json"])
@pytest.mark.parametrize(("status", "error_type"), [(503, TransientError), (403, CrisisflowError)])
def test_load_translates_http_errors(path, status, error_type, server_directory, list_downloads):
    write_file(server_directory / "fault", f"{status} {path}")
    with pytest.raises(CrisisflowError) as raised:
        crisisflow.load("relevance")
    assert raised.type is error_type
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    assert not list_downloads()


def test_download_lives_as_long_as_its_predictor(server_directory, list_downloads):
    predictor = crisisflow.load("relevance")
    assert len(list_downloads()) == 1
    assert (predictor.directory / "model.json").is_file()  # activation maps read it on first use
    assert predictor.predict("Flood in the town", explain=True)["error"].isna().all()
    del predictor
    assert not list_downloads()


def test_download_that_fails_to_load_is_deleted(server_directory, list_downloads):
    reference = resolve_model("relevance")
    write_file(reference.get_directory() / "model.json", '{"format_version": 999}')
    with pytest.raises(CrisisflowError, match="format 999"):
        reference.load()
    assert len(list_downloads()) == 1
    del reference
    assert not list_downloads()


@pytest.mark.usefixtures("no_network")
def test_unescaped_password_is_rejected(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://ana:abc/def@127.0.0.1")
    with pytest.raises(CrisisflowError, match="Percent-encode") as raised:
        crisisflow.load("relevance")
    assert "abc" not in str(raised.value)
