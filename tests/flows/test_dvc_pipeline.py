"""The parts of DVC's internal API that the training flow depends on."""

import json
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from dvc.repo import Repo
from support import wait_until, write_file

from crisisflow import CrisisflowError
from crisisflow.workspace.create import create_workspace
from flows.dvc_pipeline import DvcPipeline, StageExitError

TINY_PIPELINE = """
stages:
  copy:
    cmd: cat input.txt > output.txt && echo run >> runs.txt
    deps: [input.txt]
    outs: [output.txt]
  exit:
    cmd: exit $EXIT_CODE
  wait:
    foreach: [a, b]
    do:
      cmd: touch ${item}.started; until [ -e resume ]; do sleep 0.05; done; echo > ${item}.txt
      deps: [input.txt]
      outs: ["${item}.txt"]
"""


@pytest.fixture(autouse=True)
def restore_process_state(monkeypatch, caplog):
    """`DvcPipeline` sets SHELL and the level of DVC's logger."""
    monkeypatch.setenv("SHELL", "/usr/sbin/nologin")
    caplog.set_level(logging.CRITICAL, "dvc")


@pytest.fixture
def root(tmp_path):
    Repo.init(str(tmp_path), no_scm=True).close()
    write_file(tmp_path / "dvc.yaml", TINY_PIPELINE)
    write_file(tmp_path / "input.txt", "first")
    return tmp_path


@pytest.fixture
def pipeline(root):
    with closing(DvcPipeline(root)) as pipeline:
        yield pipeline


def is_stale_on_next_run(root, stage_name):
    with closing(DvcPipeline(root)) as pipeline:
        return pipeline.is_stale(stage_name)


def count_runs(root):
    return len((root / "runs.txt").read_text().splitlines())


def test_plan_orders_default_stages_by_model_and_dependency(tmp_path):
    create_workspace(tmp_path)
    with closing(DvcPipeline(tmp_path)) as pipeline:
        need_plan = pipeline.plan_stages(["need"])
        triage_plan = pipeline.plan_stages(["relevance", "hazard", "need", "triage"])

    model_stages = ["split", "mask", "tune", "train", "vote", "evaluate", "register"]
    expected_stages = [f"{stage}@need" for stage in model_stages]
    assert list(need_plan) == [
        "configure",
        "ingest",
        "clean",
        *expected_stages,
        "compare",
        "record",
    ]
    assert set(need_plan["compare"]) == {"configure", "evaluate@need"}

    order = list(triage_plan)
    assert order.index("register@relevance") < order.index("split@hazard")
    assert order[-3:] == ["release@triage", "compare", "record"]
    assert "evaluate@hazard" in triage_plan["teach@triage"]
    for index, upstream_stages in enumerate(triage_plan.values()):
        assert set(upstream_stages) <= set(order[:index])


def test_plan_rejects_model_without_registration_stage(pipeline):
    with pytest.raises(CrisisflowError, match="no stage that registers need"):
        pipeline.plan_stages(["need"])


def test_stage_runs_again_only_after_its_dependency_changes(root, pipeline):
    assert pipeline.is_stale("copy")
    for _ in range(2):
        pipeline.reproduce_stage("copy", {})
        assert not is_stale_on_next_run(root, "copy")
    assert count_runs(root) == 1

    write_file(root / "input.txt", "second")
    assert is_stale_on_next_run(root, "copy")
    pipeline.reproduce_stage("copy", {})
    assert (root / "output.txt").read_text() == "second"


def test_stage_runs_again_when_restored_output_is_corrupt(root, pipeline):
    pipeline.reproduce_stage("copy", {})
    (cached_file,) = (root / ".dvc/cache/files/md5").glob("*/*")
    write_file(root / "input.txt", "second")
    pipeline.reproduce_stage("copy", {})
    cached_file.chmod(0o644)
    cached_file.write_text("wrong")
    cached_file.chmod(0o444)  # DVC trusts a read-only object

    write_file(root / "input.txt", "first")
    pipeline.reproduce_stage("copy", {})
    assert (root / "output.txt").read_text() == "first"
    assert count_runs(root) == 3


@pytest.mark.parametrize(
    ("exit_code", "expected_type", "expected_message"),
    [
        (3, StageExitError, "exited with status 3"),
        (137, StageExitError, "killed by SIGKILL"),
        (130, KeyboardInterrupt, None),
    ],
)
def test_exit_code_selects_exception(exit_code, expected_type, expected_message, pipeline):
    with pytest.raises(expected_type, match=expected_message):
        pipeline.reproduce_stage("exit", {"EXIT_CODE": str(exit_code)})


@pytest.fixture
def waiting_stages(root, pipeline):
    """The futures of two stages whose commands both run until the file `resume` exists."""
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(pipeline.reproduce_stage, f"wait@{item}", {}) for item in "ab"]
        try:
            wait_until(lambda: len([*root.glob("*.started")]) == 2, timeout=60)
            yield futures
        finally:
            (root / "resume").touch()


def test_concurrent_stages_are_all_recorded(root, pipeline, waiting_stages):
    pipeline.reproduce_stage("copy", {})
    (root / "resume").touch()
    for future in waiting_stages:
        future.result()
    assert not any(is_stale_on_next_run(root, name) for name in ("copy", "wait@a", "wait@b"))
    assert not any(json.loads((root / ".dvc/tmp/rwlock").read_text()).values())


def test_cancellation_terminates_running_stages_and_starts_no_other(root, pipeline, waiting_stages):
    pipeline.cancel_stages()
    assert all(isinstance(future.exception(), KeyboardInterrupt) for future in waiting_stages)
    with pytest.raises(KeyboardInterrupt):
        pipeline.reproduce_stage("copy", {})
    assert not (root / "dvc.lock").exists()


@pytest.mark.parametrize("is_pid_reused", [True, False])
def test_rwlock_is_deleted_only_if_its_pid_was_reused(is_pid_reused, root):
    content = json.dumps({"write": {"output.txt": {"pid": os.getpid(), "cmd": "dvc repro"}}})
    rwlock_path = write_file(root / ".dvc/tmp/rwlock", content)
    if is_pid_reused:
        os.utime(rwlock_path, (0, 0))  # written before this process started
    DvcPipeline(root).close()
    assert rwlock_path.exists() != is_pid_reused
