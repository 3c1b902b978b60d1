"""Log the results of `evaluate` to MLflow, as one run for each model."""

import re
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
from filelock import FileLock
from mlflow.entities import Metric

from crisisflow.evaluation.decision import REPORT_FILE
from crisisflow.evaluation.labeled_file.results import ModelResult
from crisisflow.io.redaction import redact_text
from crisisflow.paths import REGISTRY_LOCK
from crisisflow.registry.client import MlflowRegistry
from crisisflow.registry.datasets import build_dataset_input
from crisisflow.registry.tracking import MODEL_TAG, WORKSPACE_TAG, select_logged_metrics

# These have labels or sentences as keys, or repeat the headline metrics.
_EXCLUDED_METRIC_PATTERN = re.compile(r"(^|\.)(excluded_rows|dismissed_by_label|parts)\.")


def log_evaluations(
    root: Path | None,
    results: Sequence[ModelResult],
    file_name: str,
    posts: pd.DataFrame,
    report: str,
    start_time: float,
) -> None:
    """Log to the registry of the workspace `root`, or to the server if there is no workspace."""
    file_name = redact_text(file_name)
    labeled_posts = posts.filter(regex="^(text|image|label_.*)$")
    dataset = build_dataset_input(file_name, file_name, labeled_posts, "evaluation")
    # Without the lock, a `register` stage would close these runs as interrupted.
    with FileLock(root / REGISTRY_LOCK) if root else nullcontext():
        registry = MlflowRegistry(root or Path())
        client = registry.client
        for result in results:
            reference = result.model.reference
            tags = {MODEL_TAG: reference.name, "crisisflow.kind": "evaluation"}
            if reference.version:
                tags["crisisflow.model_version"] = reference.version
            if root:
                tags[WORKSPACE_TAG] = registry.owner_id
            run_name = f"{reference.label} on {file_name}"
            run = client.create_run(registry.experiment_id, int(1000 * start_time), tags, run_name)
            run_id = run.info.run_id
            status = "FAILED"
            try:
                client.log_batch(run_id, _build_metrics(result))
                client.log_inputs(run_id, [dataset])
                metrics = result.metrics | {"model": reference.label, "file": file_name}
                client.log_dict(run_id, metrics, "metrics.json")
                client.log_text(run_id, report, REPORT_FILE)
                status = "FINISHED"
            finally:
                client.set_terminated(run_id, status)


def _build_metrics(result: ModelResult) -> list[Metric]:
    timestamp = int(1000 * time.time())
    return [
        Metric(key, value, timestamp, 0)
        for key, value in select_logged_metrics(result.metrics).items()
        if not _EXCLUDED_METRIC_PATTERN.search(key)
    ]
