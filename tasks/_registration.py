"""The steps that the `register` and `release` stages share.

A run with nothing new imports neither MLflow nor pandas.
"""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from crisisflow.config.schema import PromotionConfig
from crisisflow.files import hash_values, read_json
from crisisflow.paths import (
    CHECKPOINT_LOCK_SNAPSHOT,
    CLEANING_DIRECTORY,
    MUST_CATCH_SNAPSHOT,
    PARAMS_SNAPSHOT,
    SOURCES_SNAPSHOT,
    VALIDATION_DIRECTORY,
    ModelPaths,
)
from crisisflow.registry.experiments import get_dvc_experiment, record_experiment
from crisisflow.registry.fingerprint import Fingerprint, compute_content_digest
from crisisflow.registry.request import ChildRun, RegistrationRequest
from crisisflow.workspace.provenance import build_provenance_tags
from tasks._usage import read_usage

if TYPE_CHECKING:
    from crisisflow.evaluation.candidate import Candidate
    from crisisflow.evaluation.must_catch import MustCatchPosts
    from crisisflow.evaluation.report import Provenance


def compute_fingerprint(
    paths: ModelPaths, promotion_config: PromotionConfig, teacher_state: object = None
) -> Fingerprint:
    """Hash the model and its promotion rules, which for a student include `teacher_state`."""
    # Registered versions store the hash of this structure.
    rules: list[object] = [promotion_config.model_dump(), _read_must_catch_posts(promotion_config)]
    if teacher_state is not None:
        rules = [rules, teacher_state]
    content_digest = compute_content_digest(paths.model_directory, read_json(paths.metrics_file))
    return Fingerprint(content_digest, hash_values(rules))


def read_provenance(
    params: dict[str, Any], trials: Mapping[str, list[dict[str, Any]]]
) -> Provenance:
    from crisisflow.evaluation.report import Provenance, count_rejected_rows

    sources = read_json(SOURCES_SNAPSHOT)
    return Provenance(
        tags=build_provenance_tags(Path(), PARAMS_SNAPSHOT, sources),
        sources=sources,
        row_counts=read_json(VALIDATION_DIRECTORY / "counts.json"),
        rejected_rows=count_rejected_rows(VALIDATION_DIRECTORY, CLEANING_DIRECTORY),
        trials=trials,
        params=params,
    )


def register_candidate(
    candidate: Candidate,
    fingerprint: Fingerprint,
    provenance: Provenance,
    promotion_config: PromotionConfig,
    child_runs: Sequence[ChildRun] = (),
) -> None:
    """Add the workspace's reports and snapshots to the request, and register the model.

    A DVC experiment is only logged.
    """
    from crisisflow.registry.registration import register_model

    paths = ModelPaths(candidate.name)
    with TemporaryDirectory() as staging_directory:
        request = RegistrationRequest(
            candidate=candidate,
            fingerprint=fingerprint,
            provenance=provenance,
            promotion_config=promotion_config,
            must_catch_posts=_read_must_catch_posts(promotion_config),
            artifacts=[
                paths.metrics_file,
                paths.report_directory / "plots",
                *_copy_data_reports(provenance, Path(staging_directory)),
                PARAMS_SNAPSHOT,
                CHECKPOINT_LOCK_SNAPSHOT,
            ],
            child_runs=child_runs,
            usage=read_usage(candidate.name),
            report_directory=paths.report_directory,
        )
        if experiment := get_dvc_experiment():
            record_experiment(experiment, request)
        else:
            register_model(request)


def _read_must_catch_posts(promotion_config: PromotionConfig) -> MustCatchPosts:
    return list(read_json(MUST_CATCH_SNAPSHOT).get(promotion_config.must_catch, []))


def _copy_data_reports(provenance: Provenance, staging_directory: Path) -> list[Path]:
    """Copy the validation and cleaning reports, without the files that can hold private data.

    Cleaning lists rejected posts by id, which can be a phone number. Data Docs quote unknown
    labels. Those stop a run except in a rejected row, where one can be part of the post's text.
    """
    has_rejected_rows = any(counts["set_aside"] for counts in provenance.row_counts.values())
    excluded_names = {
        VALIDATION_DIRECTORY: ["data_docs"] if has_rejected_rows else [],
        CLEANING_DIRECTORY: ["set_aside.csv"],
    }
    return [
        shutil.copytree(
            directory,
            staging_directory / directory.name,
            ignore=shutil.ignore_patterns(*names),
            copy_function=shutil.copyfile,
        )
        for directory, names in excluded_names.items()
    ]
