"""Train folds on a Dask cluster."""

from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture, as_completed

from crisisflow.config.schema import CacheConfig
from crisisflow.console import log
from crisisflow.paths import STATE_DIRECTORY
from crisisflow.training.cross_validation import FoldJob
from crisisflow.training.fold import FoldResult
from crisisflow.workspace.eviction import evict_cache
from flows.arguments import UntraversedArgument
from flows.dask.connection import WORKER_LOCK, connect_cluster
from tasks._context import Stage
from tasks.train import list_unfinished_folds


def train_folds(stage: Stage, address: str) -> None:
    """Train the unfinished folds of `stage` on the cluster at `address`, and save checkpoints.

    The stage then loads these checkpoints, so the DVC pipeline is the same with and without Dask.
    """
    jobs = list_unfinished_folds(stage)
    if not jobs:
        return
    max_gb = Stage("scratch").load_config(CacheConfig).max_gb
    with connect_cluster(address) as (runner, worker_count):
        log.info("  %d folds go to %d Dask workers", len(jobs), worker_count)
        job_by_future: dict[PrefectFuture[FoldResult], FoldJob] = {}
        for job in jobs:
            parameters = {"job": UntraversedArgument(job), "max_gb": max_gb}
            job_by_future[runner.submit(_train_fold, parameters)] = job
        for future in as_completed(list(job_by_future)):
            job_by_future[future].save_checkpoint(future.result())


@task(name="fold", cache_policy=NO_CACHE, persist_result=False)
def _train_fold(job: UntraversedArgument, max_gb: float) -> FoldResult:
    return _train_on_worker(job.value, max_gb)


def _train_on_worker(job: FoldJob, max_gb: float) -> FoldResult:
    from distributed import get_worker

    worker_directory = Path(get_worker().local_directory)  # SQLite must not be on a shared disk
    with WORKER_LOCK:
        evict_cache(worker_directory, max_gb)
        return job.train(worker_directory / STATE_DIRECTORY / "cache")
