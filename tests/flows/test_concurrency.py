"""Which stages may overlap, and how many."""

import os
from types import SimpleNamespace

import psutil
import pytest
from support import load_default_params, write_file

from flows import concurrency
from flows.concurrency import NETWORK, count_workers, create_jobs

MODEL_STAGES = ("split", "mask", "tune", "train", "vote", "evaluate", "register")
LINEAR_MODEL = "{target: need, members: [tfidf], mask: {mode: none}}"


def list_network_stages(model_config, has_registry=False):
    params = load_default_params(f"models.new={model_config}")
    jobs = create_jobs({f"{name}@new": [] for name in MODEL_STAGES}, params, has_registry)
    return [job.name.removesuffix("@new") for job in jobs if NETWORK in job.resources]


@pytest.mark.parametrize(
    ("model_config", "expected_stages"),
    [
        (LINEAR_MODEL, ""),
        ("{target: need, members: [tfidf], mask: {mode: lexicon}}", "mask"),
        ("{target: need, members: [encoder]}", "mask tune train evaluate"),
        ("{target: need, members: [encoder], vote: {rule: auto}}", "mask tune train vote evaluate"),
    ],
)
def test_stages_that_run_a_network_exclude_each_other(model_config, expected_stages):
    assert list_network_stages(model_config) == expected_stages.split()


def test_later_models_of_a_group_wait_for_its_network_and_then_overlap_with_others():
    plan = {f"{name}@{model}": [] for model in ("need", "hazard") for name in MODEL_STAGES}
    jobs = {job.name: job for job in create_jobs(plan, load_default_params(), False)}

    for name in ("mask", "tune", "train"):
        assert NETWORK in jobs[f"{name}@need"].resources
        assert not jobs[f"{name}@hazard"].resources
        assert jobs[f"{name}@hazard"].upstream == {f"{name}@need"}
    assert NETWORK in jobs["evaluate@hazard"].resources


def test_registration_may_run_the_network_of_a_champion():
    assert list_network_stages(LINEAR_MODEL, has_registry=True) == ["register"]


def test_shared_stages_run_alone_and_teachers_are_registered_before_their_student():
    names = ["configure", "data/raw/team.dvc", "split@need", "register@need", "split@hazard"]
    names += ["teach@triage", "release@triage", "compare"]
    plan = {name: [] for name in names}
    jobs = {job.name: job for job in create_jobs(plan, load_default_params(), False)}

    assert jobs["data/raw/team.dvc"].upstream == {"configure"}
    assert jobs["split@hazard"].upstream == {"configure", "data/raw/team.dvc"}
    assert jobs["split@hazard"].resources & jobs["split@need"].resources
    assert NETWORK in jobs["teach@triage"].resources
    assert "register@need" in jobs["release@triage"].upstream
    assert jobs["compare"].upstream == set(names[:-1])


@pytest.mark.parametrize(
    ("cpu_count", "available_gb", "cgroup_limit", "expected_count"),
    [(2, 64, "max", 2), (16, 16, "max", 3), (16, 1, "max", 1), (16, 64, "10000000000", 2)],
)
def test_worker_count_fits_the_cpus_and_the_memory(
    cpu_count, available_gb, cgroup_limit, expected_count, tmp_path, monkeypatch
):
    limit_files = [write_file(tmp_path / "memory.max", f"{cgroup_limit}\n"), tmp_path / "absent"]
    memory = SimpleNamespace(available=available_gb * 10**9)
    monkeypatch.setattr(concurrency, "_CGROUP_MEMORY_LIMIT_FILES", limit_files)
    monkeypatch.setattr(os, "process_cpu_count", lambda: cpu_count)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    assert count_workers() == expected_count
