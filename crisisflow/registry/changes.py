"""Read the inputs of two registered versions from their runs, and compare them."""

from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.exceptions import MlflowException

from crisisflow.config.loading import read_params
from crisisflow.console import log
from crisisflow.errors import CrisisflowError, TransientError, to_user_error
from crisisflow.evaluation.candidate import ChampionRecord
from crisisflow.evaluation.changes import (
    Changes,
    VersionInputs,
    compare_versions,
    get_model_settings,
)
from crisisflow.evaluation.decision import PromotionDecision
from crisisflow.files import read_json
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.inference.manifest import is_distilled
from crisisflow.registry.client import MlflowRegistry
from crisisflow.registry.resolution import resolve_model

_ARTIFACTS = ("params.yaml", "validation/sources.json", "validation/counts.json")


def find_changes(registry: MlflowRegistry, decision: PromotionDecision) -> Changes | None:
    """Return the changes since the champion, or None if it or the files of its run are missing."""
    if not decision.champion:
        return None
    try:
        old, new = (
            _read_inputs(registry, decision.model, version)
            for version in (decision.champion, decision.version)
        )
    except (CrisisflowError, MlflowException, OSError) as error:
        if isinstance(to_user_error(error), TransientError):
            raise
        log.warning("the report omits the changes since version %s: %s", decision.champion, error)
        return None
    return compare_versions(old, new)


def _read_inputs(registry: MlflowRegistry, name: str, version: str) -> VersionInputs:
    client = registry.client
    run_id = str(client.get_model_version(name, version).run_id)
    with TemporaryDirectory() as directory:
        params_path, pointers_path, counts_path = (
            Path(client.download_artifacts(run_id, artifact, directory)) for artifact in _ARTIFACTS
        )
        settings = get_model_settings(read_params(params_path), name)
        pointers = read_json(pointers_path)
        row_counts = read_json(counts_path)
    sources = {
        source: {key: pointer.get(key) for key in ("md5", "nfiles", "size")}
        | {key: row_counts.get(source, {}).get(key) for key in ("rows", "posts")}
        for source, pointer in pointers.items()
    }

    reference = resolve_model(f"{name}@{version}")
    model_directory = reference.get_directory()
    record = ChampionRecord(model_directory, reference.get_metadata_directory())
    settings |= {
        "crisisflow version": client.get_run(run_id).data.tags.get("crisisflow.version"),
        "version of teacher": record.teacher_versions,
    }
    members = {}
    if not is_distilled(model_directory):
        members = EnsembleManifest.load(model_directory).model_dump(mode="json")["members"]
    return VersionInputs(settings, members, sources, record)
