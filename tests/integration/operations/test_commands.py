"""Scoring, `ui` and argument errors, through the command line and the Python API."""

import json

import pandas as pd
import pytest
from servers import start_http_server
from support import run_command, write_file
from workspaces import run_cli

import crisisflow
from crisisflow.registry.client import MlflowRegistry

POST_ID = "1234567890123456789"


def test_predict_keeps_every_row_and_column(workspace, tmp_path):
    input_path = write_file(
        tmp_path / "input.csv",
        f"id;Tweet_Text;relevance\n{POST_ID};Flood kills two;x\n;;\n007;;y\n;http://example.org;\n",
    )
    output_path = tmp_path / "output.parquet"
    run_cli(workspace, "predict", input_path, "--model", "relevance", "--output", output_path)
    results = pd.read_parquet(output_path)
    assert list(results) == "id Tweet_Text relevance_input relevance relevance_score error".split()
    assert list(results["id"]) == [POST_ID, "007", ""]
    assert list(results["relevance"].notna()) == [True, False, False]
    assert list(results["error"].isna()) == [True, False, False]


def test_predict_reads_and_writes_a_pipe(workspace):
    line = f'{{"id": {POST_ID}, "text": "Flood kills two"}}\n'
    command = "crisisflow", "predict", "-", "--model", "relevance@1"
    prediction = json.loads(run_command(workspace, *command, stdin=line).stdout)
    assert prediction["id"] == int(POST_ID)
    assert prediction["error"] is None
    assert 0 < prediction["relevance_score"] <= 1


def test_python_api_accepts_strings_dicts_and_data_frames(workspace):
    predictor = crisisflow.load("relevance", workspace)
    frame = pd.DataFrame({"text": ["Flood", None, "x" * 10_001]}, index=[5, 5, 2])
    results = predictor.predict(frame)
    assert list(results.index) == [5, 5, 2]
    assert list(results["error"][1:]) == ["no text", "the text is over 10,000 characters"]
    for posts in ("Flood", ["Flood"], [{"text": "Flood"}]):
        assert predictor.predict(posts)["relevance_score"][0] == results["relevance_score"].iloc[0]
    assert predictor.predict([]).empty


def test_load_rejects_a_newer_model_format(tmp_path):
    write_file(tmp_path / "model.json", '{"format_version": 99}')
    with pytest.raises(crisisflow.CrisisflowError, match="Upgrade crisisflow"):
        crisisflow.load(tmp_path)


@pytest.mark.usefixtures("no_network")
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run relevence", "Did you mean 'relevance'"),
        ("run --set search.trails=1", "Did you mean 'trials'"),
        ("predict absent.csv --model relevance", "absent.csv"),
        ("predict data/raw/kaggle/test.csv --model relevance@champ", "Did you mean 'champion'"),
        ("data fetch twitter", "not a public corpus"),
    ],
)
def test_argument_error_prints_one_line_and_keeps_params(command, message, workspace_copy):
    original_params = (workspace_copy / "params.yaml").read_bytes()
    (line,) = run_cli(workspace_copy, *command.split(), exit_code=1).stderr.splitlines()
    assert message in line
    assert (workspace_copy / "params.yaml").read_bytes() == original_params


@pytest.mark.usefixtures("no_network")
@pytest.mark.parametrize("command", ["run", "demo", "reproduce need copy", "schedule --cron daily"])
def test_training_commands_reject_windows(command, tmp_path, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    (line,) = run_cli(tmp_path, *command.split(), exit_code=1).stderr.splitlines()
    assert "not supported on Windows" in line
    assert not [*tmp_path.iterdir()]


def test_ui_serves_the_registry_on_loopback_only(workspace_copy, monkeypatch):
    with start_http_server(workspace_copy, "crisisflow", "ui") as (server, url):
        listening_urls = {
            f"http://{connection.laddr.ip}:{connection.laddr.port}"
            for process in [server, *server.children(recursive=True)]
            for connection in process.net_connections()
            if connection.status == "LISTEN"
        }
        assert listening_urls == {url}
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        assert MlflowRegistry.open_existing().get_aliases("relevance") == {"champion": "1"}
        assert crisisflow.load("relevance").targets == ["relevance"]
