"""Log a training as an MLflow run with nested trials and folds, and log model comparisons."""

import math
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow.entities import Metric
from mlflow.tracking.context.registry import resolve_tags

from crisisflow.environment import MLFLOW_URI_VARIABLE
from crisisflow.evaluation.decision import CARD_FILE
from crisisflow.inference.manifest import METADATA_DIRECTORY
from crisisflow.registry.client import MlflowRegistry
from crisisflow.registry.datasets import build_training_inputs
from crisisflow.registry.fingerprint import DIGEST_TAG, compute_comparison_digest
from crisisflow.registry.packaging import log_model, write_model_metadata
from crisisflow.registry.request import ChildRun, RegistrationRequest, StageUsage

MODEL_TAG = "crisisflow.model"
WORKSPACE_TAG = "crisisflow.workspace"
_DVC_EXPERIMENT_TAG = "dvc.experiment"
_COMPARISON_RUN_NAME = "comparison"
_MAX_SAMPLE_COUNT = 200  # of each system metric in a run
# Metrics that are numerous, or contain users' event and source names, stay in metrics.json.
_EXCLUDED_METRIC_PATTERN = re.compile(r"per_event|per_source|\.per_class|^data\.")
_INVALID_KEY_CHARACTER = re.compile(r"[^\w.\- ]")  # MLflow rejects it, and a class name can have it


def log_training(registry: MlflowRegistry, request: RegistrationRequest) -> tuple[str, str]:
    """Log the run and the model of `request`, and return the run id and the model id."""
    candidate = request.candidate
    with (
        _start_training_run(registry, request, candidate.name, {}) as run_id,
        TemporaryDirectory() as temporary_directory,
    ):
        metadata_directory = Path(temporary_directory, METADATA_DIRECTORY)
        write_model_metadata(candidate, request.provenance, metadata_directory)
        mlflow.log_artifact(str(metadata_directory / CARD_FILE))
        model_id = log_model(candidate.name, candidate.model_directory, metadata_directory)
    return run_id, model_id


def log_experiment(
    registry: MlflowRegistry, request: RegistrationRequest, experiment_name: str
) -> bool:
    """Log the run of a DVC experiment, unless an earlier one has its model. Return whether it did.

    The model's files stay in DVC's cache.
    """
    digest = request.fingerprint.content_digest
    close_interrupted_runs(registry)
    if _has_finished_run(registry, digest):
        return False
    run_name = f"{request.candidate.name} ({experiment_name})"
    tags = {_DVC_EXPERIMENT_TAG: experiment_name, DIGEST_TAG: digest}
    with _start_training_run(registry, request, run_name, tags):
        return True


def log_comparison(registry: MlflowRegistry, comparison_directory: Path) -> None:
    """Log the files of `comparison_directory` as a run, unless a run has an identical table."""
    digest = compute_comparison_digest(comparison_directory)
    close_interrupted_runs(registry)
    if _has_finished_run(registry, digest):
        return
    _activate_experiment(registry)
    tags = {MODEL_TAG: _COMPARISON_RUN_NAME, WORKSPACE_TAG: registry.owner_id, DIGEST_TAG: digest}
    with mlflow.start_run(run_name=_COMPARISON_RUN_NAME, tags=tags):
        mlflow.log_artifacts(str(comparison_directory))


def close_interrupted_runs(registry: MlflowRegistry) -> None:
    """Mark the runs that a killed process left RUNNING. On a server, only this workspace's."""
    query = "status = 'RUNNING'"
    if registry.server:
        query += f" AND tags.`{WORKSPACE_TAG}` = '{registry.owner_id}'"
    for run in registry.search_runs(query):
        registry.client.set_terminated(run.info.run_id, "KILLED")


def _has_finished_run(registry: MlflowRegistry, digest: str) -> bool:
    query = f"tags.`{DIGEST_TAG}` = '{digest}' AND attributes.status = 'FINISHED'"
    return bool(registry.search_runs(query))


@contextmanager
def _start_training_run(
    registry: MlflowRegistry,
    request: RegistrationRequest,
    run_name: str,
    extra_tags: dict[str, str],
) -> Iterator[str]:
    """Log everything of `request` but the model, and yield the id of the active run.

    The start is backdated by the time of the stages, so that the duration excludes all waiting.
    """
    candidate = request.candidate
    _activate_experiment(registry)
    shared_tags = {MODEL_TAG: candidate.name, WORKSPACE_TAG: registry.owner_id}
    tags = resolve_tags(shared_tags | request.provenance.tags | extra_tags)
    start_time = time.time() - sum(usage.seconds for usage in request.usage)
    run = registry.client.create_run(registry.experiment_id, int(1000 * start_time), tags, run_name)
    run_id = run.info.run_id
    # MLflow's monitor would measure this process, which trains nothing.
    with mlflow.start_run(run_id, log_system_metrics=False):
        mlflow.log_params(build_logged_params(request.provenance.params))
        mlflow.log_metrics(select_logged_metrics(candidate.metrics))
        registry.client.log_inputs(run_id, build_training_inputs(candidate))
        registry.client.log_batch(run_id, list(_build_usage_metrics(request.usage)))
        for path in request.artifacts:
            mlflow.log_artifact(str(path))
        for child_run in request.child_runs:
            _log_child_run(child_run, shared_tags)
        yield run_id


def _build_usage_metrics(stages: Sequence[StageUsage]) -> Iterator[Metric]:
    """Yield each stage's duration, and the samples under the prefix of MLflow's system metrics."""
    for stage in stages:
        end_time = int(1000 * (stage.start_time + stage.seconds))
        yield Metric(f"seconds.{stage.name}", round(stage.seconds, 1), end_time, 0)
    samples = [sample for stage in stages for sample in stage.samples]
    stride = max(1, math.ceil(len(samples) / _MAX_SAMPLE_COUNT))
    for step, (sample_time, values) in enumerate(samples[::stride]):
        for name, value in values.items():
            yield Metric(f"system/{name}", value, int(1000 * sample_time), step)


def _activate_experiment(registry: MlflowRegistry) -> None:
    mlflow.set_tracking_uri(registry.uri)
    if not registry.server:
        # `set_tracking_uri` sets this variable, which `get_server_uri` would take for a server.
        os.environ.pop(MLFLOW_URI_VARIABLE, None)
    mlflow.set_registry_uri(registry.uri)
    mlflow.set_experiment(experiment_id=registry.experiment_id)


def _log_child_run(child_run: ChildRun, parent_tags: dict[str, str]) -> None:
    with mlflow.start_run(run_name=child_run.name, nested=True, tags=parent_tags | child_run.tags):
        mlflow.log_params(dict(child_run.params))
        for epoch, metrics in enumerate(child_run.epoch_metrics, start=1):
            mlflow.log_metrics(metrics, step=epoch)


def build_logged_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten `params` to valid MLflow keys. Those under `relabel` are class names."""
    return {_INVALID_KEY_CHARACTER.sub("_", key): value for key, value in _flatten_mapping(params)}


def select_logged_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    return {
        _INVALID_KEY_CHARACTER.sub("_", key): value
        for key, value in _flatten_mapping(metrics)
        if isinstance(value, int | float) and not _EXCLUDED_METRIC_PATTERN.search(key)
    }


def _flatten_mapping(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            yield from _flatten_mapping(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
