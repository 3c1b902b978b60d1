"""The order, the limits and the failure handling of concurrent jobs."""

import time
from random import Random
from threading import Barrier, Event, Lock

import pytest

from flows.scheduler import Job, Scheduler

TIMEOUT_SECONDS = 30


def run_jobs(jobs, worker_count, run_job, cancel_jobs=lambda: None):
    Scheduler(jobs, worker_count, run_job, cancel_jobs).run()


def create_random_jobs(rng):
    jobs = []
    for index in range(20):
        upstream = [job.name for job in jobs if rng.random() < 0.1]
        resources = frozenset(resource for resource in "ab" if rng.random() < 0.3)
        jobs.append(Job(str(index), upstream, resources))
    return jobs


def test_independent_jobs_overlap():
    barrier = Barrier(3, timeout=TIMEOUT_SECONDS)
    arrival_indexes = []
    run_jobs([Job(name) for name in "abc"], 3, lambda _: arrival_indexes.append(barrier.wait()))
    assert sorted(arrival_indexes) == [0, 1, 2]


def test_one_worker_runs_jobs_in_listed_order():
    jobs = create_random_jobs(Random(0))
    started_names = []
    run_jobs(jobs, 1, started_names.append)
    assert started_names == [job.name for job in jobs]


@pytest.mark.parametrize("seed", range(10))
def test_jobs_respect_upstream_jobs_resources_and_worker_count(seed):
    rng = Random(seed)
    jobs = {job.name: job for job in create_random_jobs(rng)}
    durations = {name: rng.random() / 500 for name in jobs}
    worker_count = rng.randint(2, 5)
    running_names, finished_names = set(), []
    lock = Lock()

    def run_job(name):
        with lock:
            assert set(jobs[name].upstream) <= set(finished_names)
            assert not any(jobs[name].resources & jobs[other].resources for other in running_names)
            assert len(running_names) < worker_count
            running_names.add(name)
        time.sleep(durations[name])
        with lock:
            running_names.remove(name)
            finished_names.append(name)

    run_jobs(list(jobs.values()), worker_count, run_job)
    assert sorted(finished_names) == sorted(jobs)


@pytest.mark.parametrize("seed", range(10))
def test_failure_has_the_result_of_a_sequential_run(seed):
    rng = Random(seed)
    jobs = create_random_jobs(rng)
    durations = {job.name: rng.random() / 500 for job in jobs}
    failing_indexes = rng.sample(range(len(jobs)), 3)
    started_names, finished_names = set(), set()

    def run_job(name):
        started_names.add(name)
        time.sleep(durations[name])
        finished_names.add(name)
        if int(name) in failing_indexes:
            raise ValueError(name)

    with pytest.raises(ValueError, match=f"^{min(failing_indexes)}$"):
        run_jobs(jobs, 4, run_job)
    assert finished_names == started_names
    assert finished_names >= {job.name for job in jobs[: min(failing_indexes)]}


def test_no_later_job_starts_after_a_failure():
    started_names = []

    def fail(name):
        started_names.append(name)
        raise ValueError(name)

    with pytest.raises(ValueError, match="first"):
        run_jobs([Job("first"), Job("second")], 1, fail)
    assert started_names == ["first"]


def test_interrupt_cancels_the_running_jobs_and_starts_no_other():
    cancelled = Event()
    results = {}

    def run_job(name):
        if name == "interrupted":
            raise KeyboardInterrupt
        results[name] = cancelled.wait(TIMEOUT_SECONDS)

    with pytest.raises(KeyboardInterrupt):
        run_jobs([Job("running"), Job("interrupted"), Job("pending")], 2, run_job, cancelled.set)
    assert results == {"running": True}
