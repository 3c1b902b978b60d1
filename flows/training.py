"""The training flow, which runs each stage of `dvc.yaml` as a Prefect task."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import copy_context
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

from prefect import Task, flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run
from prefect.states import State

from crisisflow.config.loading import (
    apply_assignments,
    read_params,
    read_raw_config,
    write_raw_config,
)
from crisisflow.config.pipeline import validate_workspace_version
from crisisflow.config.schema import Params
from crisisflow.console import log
from crisisflow.environment import CONCURRENT_STAGE_VARIABLE, NO_PROGRESS_VARIABLE
from crisisflow.errors import CrisisflowError, TransientError
from crisisflow.paths import PARAMS_FILE, PARAMS_SNAPSHOT, RAW_DIRECTORY, RUN_LOCK, list_sources
from crisisflow.registry.sqlite import has_registry
from flows.alerts import report_failure
from flows.arguments import ProcessLocal
from flows.concurrency import NETWORK, count_workers, create_jobs
from flows.dvc_pipeline import DvcPipeline, StageExitError
from flows.lifecycle import manage_flow_run
from flows.scheduler import Job, Scheduler
from flows.summary import publish_training_summary
from tasks._context import Stage
from tasks._skipped import validate_not_all_skipped
from tasks._stage_log import STAGE_LOG_VARIABLE, read_stage_log
from tasks._usage import record_usage
from tasks.upgrade import upgrade_workspace

_LOG_POLL_INTERVAL_SECONDS = 1


@flow(name="crisisflow-training", on_failure=[report_failure], on_crashed=[report_failure])
def training_flow(
    root: Path,
    models: list[str] | None = None,
    retry_seconds: list[float] | None = None,
    dask: str | None = None,
    overrides: list[str] | None = None,
) -> None:
    """Run the stale stages of `models`. Independent stages run concurrently.

    A stage that fails with a transient error is retried after each delay in `retry_seconds`.
    `dask` is the address of a scheduler whose workers train the folds. Each `KEY=VALUE` in
    `overrides` is first written to params.yaml, as by `--set`.
    """
    retry_delays = retry_seconds or []
    stage_task = run_stage.with_options(
        retries=len(retry_delays), retry_delay_seconds=retry_delays or 0
    )
    with manage_flow_run(root / RUN_LOCK, f"another run is in progress in {root}"):
        if overrides:
            _write_overrides(root, overrides)
        upgrade_workspace(root)
        params = read_params(root / PARAMS_FILE)
        model_names = params.resolve_model_names(models or [])
        stage_seconds: dict[str, float | None] = {}
        try:
            with closing(DvcPipeline(root)) as pipeline:
                _run_stages(stage_task, pipeline, params, model_names, dask, stage_seconds)
            validate_not_all_skipped(root, models or model_names)
        except CrisisflowError as error:
            publish_training_summary(root, model_names, stage_seconds, error)
            raise
        publish_training_summary(root, model_names, stage_seconds, None)
        if (root / PARAMS_FILE).read_bytes() != (root / PARAMS_SNAPSHOT).read_bytes():
            log.info("params.yaml was edited during this run. The next run applies the changes.")


def _write_overrides(root: Path, overrides: list[str]) -> None:
    validate_workspace_version(root)
    raw_config = apply_assignments(read_raw_config(root / PARAMS_FILE), overrides)
    write_raw_config(root / PARAMS_FILE, raw_config)


def _run_stages(
    stage_task: Task[..., float | None],
    pipeline: DvcPipeline,
    params: Params,
    model_names: list[str],
    dask_address: str | None,
    stage_seconds: dict[str, float | None],
) -> None:
    """Run each stage as `stage_task`, and add its result to `stage_seconds` when it succeeds."""
    plan = pipeline.plan_stages(model_names)
    jobs = create_jobs(plan, params, has_registry(pipeline.root))
    # With Dask this process writes the checkpoints, and no stage lock protects them from eviction.
    worker_count = 1 if dask_address else count_workers()
    variables = {job.name: _build_stage_variables(job) if worker_count > 1 else {} for job in jobs}
    states: dict[str, Any] = {}

    def run_job(name: str) -> None:
        states[name] = stage_task(
            ProcessLocal(pipeline),
            name,
            variables[name],
            dask_address,
            wait_for=[states[upstream] for upstream in plan[name]],
            return_state=True,
        )
        stage_seconds[name] = states[name].result()

    Scheduler(jobs, worker_count, run_job, pipeline.cancel_stages).run()


def _build_stage_variables(job: Job) -> dict[str, str]:
    """Return the environment variables of a stage in a run with several workers."""
    if not Stage.parse(job.name).model_name:  # it runs alone
        return {}
    variables = {CONCURRENT_STAGE_VARIABLE: job.name}
    if NETWORK not in job.resources:  # the terminal's last line fits one progress bar
        variables[NO_PROGRESS_VARIABLE] = "1"
    return variables


def _is_transient_failure(_task: Any, _task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.result(raise_on_failure=False), TransientError)


# Only DVC decides whether a stage is stale: Prefect's cache cannot detect a changed file.
@task(
    task_run_name="{name}",
    cache_policy=NO_CACHE,
    persist_result=False,
    retry_condition_fn=_is_transient_failure,
)
def run_stage(
    local_pipeline: ProcessLocal[DvcPipeline],
    name: str,
    variables: dict[str, str],
    dask_address: str | None,
) -> float | None:
    """Run the stage `name`, and return its duration in seconds, or None if it was up to date."""
    start_time = time.monotonic()
    pipeline = local_pipeline.value
    stage = Stage.parse(name)
    if name == "ingest" and task_run.run_count > 1:
        # A retry means that the raw data changed, so the hashes in its .dvc files are outdated.
        for source in list_sources(pipeline.root):
            pipeline.reproduce_stage(f"{RAW_DIRECTORY / source}.dvc", {})
    if not pipeline.is_stale(name):
        return None
    if not stage.get_skip_reason(pipeline.root):
        log.info("%s", name)
        if dask_address and stage.name == "train":
            from flows.dask.folds import train_folds

            with record_usage(stage.model_name, "train_on_dask"):
                train_folds(stage, dask_address)
    with _forward_stage_log(get_run_logger().log) as log_path:
        try:
            pipeline.reproduce_stage(name, variables | {STAGE_LOG_VARIABLE: str(log_path)})
        except StageExitError as error:
            raise _build_stage_error(name, log_path, error) from None
    return time.monotonic() - start_time


def _build_stage_error(name: str, log_path: Path, exit_error: StageExitError) -> CrisisflowError:
    """Describe a failure by the last error in the stage's log, or else by `exit_error`."""
    error_entries = [entry for entry in read_stage_log(log_path) if entry.level >= logging.ERROR]
    if not error_entries:
        return CrisisflowError(f"stage {name} failed: {exit_error}")
    last_entry = error_entries[-1]
    error_class = TransientError if last_entry.is_transient else CrisisflowError
    return error_class(f"stage {name} failed: {last_entry.message}")


@contextmanager
def _forward_stage_log(log_message: Callable[[int, str], None]) -> Iterator[Path]:
    """Yield the path of a new stage log, whose entries go to `log_message` as they are written."""
    stage_finished = Event()

    def poll_log(path: Path) -> None:
        forwarded_count = 0
        is_last_poll = False
        while not is_last_poll:
            is_last_poll = stage_finished.wait(_LOG_POLL_INTERVAL_SECONDS)
            entries = list(read_stage_log(path))
            for entry in entries[forwarded_count:]:
                log_message(entry.level, entry.message)
            forwarded_count = len(entries)

    with TemporaryDirectory() as temporary_directory:
        log_path = Path(temporary_directory, "stage_log.jsonl")
        log_path.touch()
        # Prefect's settings are context variables. Without the API URL, logging would start
        # Prefect's own ephemeral server, which has no authentication.
        thread = Thread(target=poll_log, args=[log_path], context=copy_context())
        thread.start()
        try:
            yield log_path
        finally:
            stage_finished.set()
            thread.join()
