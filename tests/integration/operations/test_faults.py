"""After any fault the champion loads, and a rerun has the result of an uninterrupted run."""

import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from support import run_command, start_process, wait_until
from workspaces import copy_workspace, set_params

import crisisflow
from crisisflow.files import hash_files, list_files, read_json
from crisisflow.registry.client import MlflowRegistry

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shared_prefect_server")]
FLOW_COMMAND = "crisisflow", "run"
DVC_COMMAND = "dvc", "repro"
LOG_MARKER_BY_PHASE = {"search": "trial 2 of", "fold": "fold 2 of", "registration": "register@"}
NEW_SEED = "seed=14"  # invalidates every stage from `split` on
# Copies the workspace $0 to a tmpfs. For each argument, runs it with that many KiB to spare, and
# copies the log and the workspace back.
FULL_DISK_SCRIPT = """
set -e
mkdir disk
mount -t tmpfs -o size=64m small disk
cp -a "$0" disk/copy
available=$(df -k --output=avail disk | tail -1)
for size in "$@"; do
    rm -f disk/filler
    fallocate -l $((available - size))KiB disk/filler
    (cd disk/copy && ! crisisflow run) 2> "$size.log"
    cp -a disk/copy "$size"
done
"""


def read_run_result(root):
    model_directory = root / "models/relevance"
    return {
        "model_hash": hash_files(list_files(model_directory), model_directory),
        "decision": read_json(root / "reports/relevance/verdict.json"),
        "aliases": MlflowRegistry(root).get_aliases("relevance"),
    }


def count_rows(database_path, query, *parameters):
    with closing(sqlite3.connect(database_path, timeout=30)) as connection:
        return connection.execute(f"SELECT count(*) FROM {query}", parameters).fetchone()[0]


def count_active_mlflow_runs(root):
    return count_rows(root / "mlflow.db", "runs WHERE status = 'RUNNING'")


def assert_champion_loads(root):
    assert crisisflow.load("relevance", root).predict("Flood")["error"].isna().all()


@pytest.fixture(scope="session")
def uninterrupted_workspace(workspace, build_once):
    def train(directory):
        root = copy_workspace(workspace, directory / "copy")
        set_params(root, NEW_SEED)
        return run_command(root, *DVC_COMMAND)

    directory, _ = build_once("uninterrupted", train)
    return directory / "copy"


@pytest.fixture
def root(workspace_copy):
    """A workspace whose model is out of date."""
    set_params(workspace_copy, NEW_SEED)
    return workspace_copy


@pytest.fixture
def assert_recovery(uninterrupted_workspace, prefect_home):
    """Rerun the flow, check its result, and return `earlier_log` followed by the rerun's log."""

    def rerun_and_check(root, earlier_log=""):
        assert_champion_loads(root)
        log = earlier_log + run_command(root, *FLOW_COMMAND).stderr
        assert read_run_result(root) == read_run_result(uninterrupted_workspace)
        finished_steps = re.findall(r"(?:trial|fold) \d of \d", log)
        assert len(finished_steps) == len(set(finished_steps)), "a trial or a fold ran twice"
        assert not count_active_mlflow_runs(root)
        active_flow_runs = "flow_run WHERE state_type = 'RUNNING' AND parameters LIKE ?"
        assert not count_rows(prefect_home / "prefect.db", active_flow_runs, f"%{root}%")
        return log

    return rerun_and_check


def list_stage_processes(root):
    return [
        process
        for process in psutil.process_iter(["cmdline", "cwd"])
        if process.info["cwd"] == str(root) and "tasks" in (process.info["cmdline"] or ())
    ]


def run_with_fault(root, command, phase, inject_fault, variables=None):
    """Run `command`, and call `inject_fault(process)` in `phase`. Return the log and exit code."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with start_process(root, *command, variables=variables, **pipes) as process:
        log = ""
        while LOG_MARKER_BY_PHASE[phase] not in log.rpartition("Running stage 'configure'")[2]:
            line = process.stdout.readline()
            assert line, log
            if "skipping" not in line:
                log += line
        if phase == "registration":
            wait_until(lambda: count_active_mlflow_runs(root), poll_interval=0.02)
        inject_fault(process)
        exit_code = process.wait()
        wait_until(lambda: not list_stage_processes(root))
        return log + process.stdout.read(), exit_code


def run_and_kill(root, process_name, phase):
    """Send SIGKILL to the `flow`, `dvc` or `stage` process in `phase`, and return the log."""

    def kill(process):
        if process_name != "stage":
            process.kill()
            return
        for child in process.children(recursive=True):
            if "tasks" in child.cmdline():
                child.kill()

    command = DVC_COMMAND if process_name == "dvc" else FLOW_COMMAND
    log, exit_code = run_with_fault(root, command, phase, kill)
    assert exit_code != 0
    if process_name == "stage":
        assert re.search(r"stage \w+@relevance failed: it was killed", log)
    assert_champion_loads(root)
    return log


# A Latin square, so that three trainings cover every pair of process and phase.
@pytest.mark.parametrize("process_names", ["dvc stage flow", "stage flow dvc", "flow dvc stage"])
def test_recovery_after_sigkill_in_each_phase(process_names, root, assert_recovery):
    log = ""
    for process_name, phase in zip(process_names.split(), LOG_MARKER_BY_PHASE, strict=True):
        log += run_and_kill(root, process_name, phase)
    assert_recovery(root, log)


def test_recovery_after_sigint(root, assert_recovery):
    def interrupt(process):
        os.killpg(process.pid, signal.SIGINT)

    # The run's temporary Prefect server must survive the signal, to record the final states.
    variables = {"PREFECT_API_URL": None, "PREFECT_API_AUTH_STRING": None}
    combined_log = ""
    for phase in ("search", "registration"):
        log, exit_code = run_with_fault(root, FLOW_COMMAND, phase, interrupt, variables)
        assert exit_code == 130, log
        assert "Traceback" not in log
        assert not count_active_mlflow_runs(root)
        assert_champion_loads(root)
        combined_log += log
    assert_recovery(root, combined_log)


def test_concurrent_runs_are_rejected(root, assert_recovery):
    def start_other_runs(_):
        stage_processes = list_stage_processes(root)
        for process in stage_processes:
            process.suspend()
        assert "another run is in progress" in run_command(root, *FLOW_COMMAND, exit_code=1).stderr
        assert "is busy" in run_command(root, *DVC_COMMAND, exit_code=255).stderr
        for process in stage_processes:
            process.resume()

    log, exit_code = run_with_fault(root, FLOW_COMMAND, "search", start_other_runs)
    assert exit_code == 0, log
    assert_recovery(root, log)


def test_params_edit_does_not_affect_the_active_run(root, assert_recovery):
    params_path = root / "params.yaml"
    original_params = params_path.read_text()
    log, exit_code = run_with_fault(
        root, FLOW_COMMAND, "search", lambda _: set_params(root, "seed=15")
    )
    assert exit_code == 0, log
    assert "params.yaml was edited during this run" in log
    registry = MlflowRegistry(root)
    run_id = registry.list_versions("relevance")[1].run_id
    logged_path = Path(registry.client.download_artifacts(run_id, "params.yaml"))
    assert logged_path.read_text() == original_params
    params_path.write_text(original_params)
    assert_recovery(root, log)


def test_corrupt_study_and_checkpoints_are_rebuilt(root, assert_recovery):
    run_and_kill(root, "stage", "fold")
    for path in list_files(root / ".crisisflow"):
        if path.suffix in (".sqlite", ".safetensors"):
            content = path.read_bytes()
            path.write_bytes(content[:100].ljust(len(content), b"\xff"))
    shutil.rmtree(root / "build/models/relevance/tune")
    shutil.rmtree(root / ".dvc/cache/runs")
    assert assert_recovery(root).count("is corrupt, so it is rebuilt") >= 2


def test_corrupt_object_in_dvc_cache_is_rebuilt(uninterrupted_workspace, assert_recovery, tmp_path):
    root = copy_workspace(uninterrupted_workspace, tmp_path / "copy")
    weights_path = root / "models/relevance/members/tfidf/fold-0.safetensors"
    for path in list_files(root / ".dvc/cache/files"):
        if path.read_bytes() == weights_path.read_bytes():
            path.chmod(0o644)
            path.write_bytes(b"corrupt")
            path.chmod(0o444)  # DVC trusts a read-only object
    weights_path.unlink()
    assert "DVC's cache was corrupt" in assert_recovery(root)


def test_recovery_after_sigkill_and_workspace_move(root, assert_recovery):
    log = run_and_kill(root, "dvc", "fold")
    assert_recovery(root.rename(root.with_name("moved")), log)
    assert not root.exists()


def test_recovery_after_mlflow_outage(root, assert_recovery, webhook_messages):
    with socket.socket() as reserved_socket:  # bound but not listening, so it refuses connections
        reserved_socket.bind(("127.0.0.1", 0))
        uri = f"http://me:secret@127.0.0.1:{reserved_socket.getsockname()[1]}"
        result = run_command(
            root, *FLOW_COMMAND, exit_code=1, variables={"MLFLOW_TRACKING_URI": uri}
        )
    (message,) = webhook_messages
    assert re.search("stage register@relevance failed: MLflow at .* not answer", message["text"])
    assert "secret" not in result.stderr + message["text"]
    assert_recovery(root, result.stderr)


def test_recovery_after_full_disk(root, assert_recovery, tmp_path):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("mounting a small tmpfs needs unprivileged user namespaces")
    # Each run has more space than the last, and so fails at a later stage.
    free_kilobytes = ["0", "60", "400", "1200", "2200"]
    run_command(tmp_path, *unshare, "sh", "-c", FULL_DISK_SCRIPT, root, *free_kilobytes)
    combined_log = ""
    for size in free_kilobytes:
        log = (tmp_path / f"{size}.log").read_text()
        assert "the disk is full" in log.splitlines()[-1], log
        assert "Traceback" not in log
        assert_champion_loads(tmp_path / size)
        combined_log += log
    assert_recovery(tmp_path / free_kilobytes[-1], combined_log)
