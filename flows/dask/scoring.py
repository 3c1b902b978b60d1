"""Score rows on a Dask cluster."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import batched
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

import crisisflow
from crisisflow.errors import CrisisflowError
from crisisflow.inference.base import Prediction, Predictor
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.loading import ModelReference
from crisisflow.paths import find_workspace
from crisisflow.registry.sqlite import get_server_uri
from crisisflow.types import Array
from flows.arguments import ProcessLocal, UntraversedArgument
from flows.dask.connection import WORKER_LOCK, connect_cluster


def run_on_cluster(
    job: Callable[[dict[str, Predictor]], None],
    references: Mapping[str, ModelReference],
    address: str,
) -> None:
    """Call `job`, inside a flow, with predictors backed by the Dask scheduler at `address`."""

    def run_job() -> None:
        job(
            {
                name: ClusterPredictor(reference, None, address, len(references))
                for name, reference in references.items()
            }
        )

    _run_batch_flow(ProcessLocal(run_job))


@flow(name="crisisflow-batch", validate_parameters=False)
def _run_batch_flow(job: ProcessLocal[Callable[[], None]]) -> None:
    job.value()


class ClusterPredictor(Predictor):
    """Each worker loads the same version, from the MLflow server or from a shared path.

    A worker keeps `cache_size` models in memory, which is the number that the job uses.
    """

    def __init__(
        self,
        model_reference: ModelReference,
        workspace: Path | None,
        address: str,
        cache_size: int = 1,
    ) -> None:
        needs_workspace = not (model_reference.is_exported or get_server_uri())
        self._load_arguments = {
            "model": model_reference.pinned_name,
            "workspace": (workspace or find_workspace()) if needs_workspace else None,
            "cache_size": cache_size,
        }
        self._address = address
        with connect_cluster(address) as (runner, _):
            future = runner.submit(_get_model_signature, dict(self._load_arguments))
            signature = future.result()
        super().__init__(**signature)

    def predict_row_proba(self, rows: Sequence[InputRow]) -> dict[str, Array]:
        raise CrisisflowError("--explain is not supported with --dask. Remove one of the two")

    def _predict_batch(self, rows: list[InputRow]) -> Iterable[Prediction]:
        rows = [_make_image_paths_absolute(row) for row in rows]
        with connect_cluster(self._address) as (runner, worker_count):
            shard_size = max(1, math.ceil(len(rows) / worker_count))
            futures = [
                runner.submit(
                    _score_shard, {**self._load_arguments, "rows": UntraversedArgument(shard)}
                )
                for shard in batched(rows, shard_size, strict=False)
            ]
            return [prediction for future in futures for prediction in future.result().value]


def _make_image_paths_absolute(row: InputRow) -> InputRow:
    """A worker has a different working directory."""
    images = (source.absolute() if isinstance(source, Path) else source for source in row.images)
    return row._replace(images=tuple(images))


@task(name="load", cache_policy=NO_CACHE, persist_result=False)
def _get_model_signature(model: str, workspace: Path | None, cache_size: int) -> dict[str, Any]:
    """Return the arguments of `Predictor` that describe the model's inputs and outputs."""
    predictor = _get_cached_loader(cache_size)(model, workspace)
    return {
        "classes": predictor.classes,
        "input_fields": predictor.input_fields,
        "multi_label_targets": predictor.multi_label_targets,
        "has_urgency": predictor.has_urgency,
    }


@task(name="score", cache_policy=NO_CACHE, persist_result=False)
def _score_shard(
    model: str, workspace: Path | None, cache_size: int, rows: UntraversedArgument
) -> UntraversedArgument:
    return UntraversedArgument(_score_with_lock(model, workspace, cache_size, rows.value))


# Not inlined: a task is serialized by value with the globals that it uses, and a lock cannot be.
def _score_with_lock(
    model: str, workspace: Path | None, cache_size: int, rows: Sequence[InputRow]
) -> list[Prediction]:
    with WORKER_LOCK:
        return _get_cached_loader(cache_size)(model, workspace).score_rows(rows)


@lru_cache(maxsize=1)
def _get_cached_loader(cache_size: int) -> Callable[[str, Path | None], Predictor]:
    return lru_cache(cache_size)(crisisflow.load)
