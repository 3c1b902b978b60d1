"""Log the models of `dvc exp run` to MLflow, without a version or an alias."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from crisisflow.console import log
from crisisflow.evaluation.decision import REVIEW_FILES
from crisisflow.paths import REGISTRY_LOCK
from crisisflow.registry.fingerprint import DIGEST_TAG
from crisisflow.registry.request import RegistrationRequest


class DvcExperiment(NamedTuple):
    """`root` is the workspace. With `--temp` or `--queue`, the stages run in a copy of it."""

    name: str
    root: Path


def get_dvc_experiment() -> DvcExperiment | None:
    """Return the experiment that this stage is part of, from the variables that DVC sets."""
    name = os.environ.get("DVC_EXP_NAME")
    return DvcExperiment(name, Path(os.environ["DVC_ROOT"])) if name else None


def record_experiment(experiment: DvcExperiment, request: RegistrationRequest) -> None:
    """Log the run of `request` in the workspace's MLflow store, unless its model is there.

    The caller holds the registry lock of the current directory.
    """
    from crisisflow.registry.client import MlflowRegistry
    from crisisflow.registry.tracking import log_experiment

    is_in_workspace = experiment.root.samefile(Path())
    with nullcontext() if is_in_workspace else FileLock(experiment.root / REGISTRY_LOCK):
        registry = MlflowRegistry(experiment.root)
        for model_version in registry.list_versions(request.candidate.name):
            if model_version.tags.get(DIGEST_TAG) == request.fingerprint.content_digest:
                log.info("version %s already holds this model", model_version.version)
                return
        # These describe another model than the metrics beside them. `register` restores them.
        for file_name in REVIEW_FILES:
            (request.report_directory / file_name).unlink(missing_ok=True)
        if not log_experiment(registry, request, experiment.name):
            log.info("an earlier experiment already logged this model")
    log.info("not registered: use `dvc exp apply %s`, then `crisisflow run`", experiment.name)
