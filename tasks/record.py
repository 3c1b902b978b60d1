"""Log the model comparison in MLflow, if there is a new one and this is no DVC experiment."""

from pathlib import Path

from filelock import FileLock

from crisisflow.paths import COMPARISON_DIRECTORY, REGISTRY_LOCK
from crisisflow.registry.experiments import get_dvc_experiment
from crisisflow.registry.fingerprint import DIGEST_TAG, compute_comparison_digest
from crisisflow.registry.sqlite import prepare_idle_registry
from tasks._context import Stage


def run(_: Stage) -> None:
    if get_dvc_experiment() or not (COMPARISON_DIRECTORY / "table.csv").exists():
        return
    with FileLock(REGISTRY_LOCK):
        reader = prepare_idle_registry(Path())
        digest = compute_comparison_digest(COMPARISON_DIRECTORY)
        if reader and reader.has_finished_run(DIGEST_TAG, digest):
            return

        from crisisflow.registry.client import MlflowRegistry
        from crisisflow.registry.tracking import log_comparison

        log_comparison(MlflowRegistry(Path()), COMPARISON_DIRECTORY)
