"""Run jobs in parallel: one process for each GPU or, without one, for each share of the cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import active_children, get_context, parent_process
from pathlib import Path
from threading import Thread
from typing import Any

import psutil

type Environment = dict[str, str]  # the variables that restrict a worker to its hardware
_VISIBLE_DEVICES_VARIABLE = "CUDA_VISIBLE_DEVICES"
_THREAD_COUNT_VARIABLE = "OMP_NUM_THREADS"
# A worker's peak memory, as a multiple of that of the process that loaded the same network.
_WORKER_MEMORY_FACTOR = 2


def plan_workers(job_count: int) -> list[Environment]:
    """Return the environment of each worker. Call it after loading the network in this process."""
    import torch

    core_count = torch.get_num_threads()
    gpus = _list_usable_gpus()
    worker_bytes = _WORKER_MEMORY_FACTOR * psutil.Process().memory_info().rss
    worker_count = min(
        job_count, len(gpus) or core_count, psutil.virtual_memory().available // worker_bytes
    )
    return [
        {_THREAD_COUNT_VARIABLE: str(max(1, core_count // worker_count))}
        | ({_VISIBLE_DEVICES_VARIABLE: gpus[index]} if gpus else {})
        for index in range(worker_count)
    ]


def run_jobs[JobT, ResultT](
    work: Callable[[JobT, Path], ResultT],
    jobs: Sequence[JobT],
    cache_directory: Path,
    workers: list[Environment],
) -> Iterator[tuple[JobT, ResultT]]:
    """Yield each job with its result as it finishes. Under two `workers` need no other process."""
    pooled_count = len(jobs) if len(workers) > 1 else 0
    if pooled_count and pooled_count % len(workers) == 1:
        pooled_count -= 1  # the last job would leave the other workers' cores idle
    if pooled_count:
        with create_worker_pool(workers) as pool:
            try:
                futures = {
                    pool.submit(work, job, cache_directory): job for job in jobs[:pooled_count]
                }
                yield from ((futures[future], future.result()) for future in as_completed(futures))
            except BaseException:
                for process in active_children():  # or the pool would finish every job first
                    process.kill()
                raise
    yield from ((job, work(job, cache_directory)) for job in jobs[pooled_count:])


def _list_usable_gpus() -> list[str]:
    """Return the GPUs that torch can use, as CUDA_VISIBLE_DEVICES names them."""
    import torch

    from crisisflow.models.neural.device import is_gpu

    gpu_count = torch.cuda.device_count() if is_gpu() else 0
    if visible_devices := os.environ.get(_VISIBLE_DEVICES_VARIABLE):
        return visible_devices.split(",")[:gpu_count]
    return [str(index) for index in range(gpu_count)]


def create_worker_pool(workers: list[Environment]) -> ProcessPoolExecutor:
    """Create a pool with one process for each of `workers`."""
    context = get_context("spawn")  # neither CUDA nor OpenMP survives a fork
    environments = context.SimpleQueue()
    for environment in workers:
        environments.put(environment)
    return ProcessPoolExecutor(len(workers), context, _initialize_worker, (environments,))


def _initialize_worker(environments: Any) -> None:
    os.environ.update(environments.get())
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)
