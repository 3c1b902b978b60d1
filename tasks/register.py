"""Log an ensemble's training in MLflow, register it if it is new, and evaluate it for promotion."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from crisisflow.config.schema import BASELINE, ModelConfig
from crisisflow.console import log
from crisisflow.files import read_json
from crisisflow.paths import REGISTRY_LOCK, ModelPaths
from crisisflow.registry.fingerprint import is_already_registered
from crisisflow.registry.request import ChildRun
from crisisflow.workspace.integrity import ENSEMBLE_STAGES, verify_model_files
from tasks._context import Stage
from tasks._registration import compute_fingerprint, read_provenance, register_candidate

if TYPE_CHECKING:
    from crisisflow.evaluation.candidate import Candidate


def run(stage: Stage) -> None:
    config = stage.load_config(ModelConfig)
    paths = stage.paths
    with FileLock(REGISTRY_LOCK):
        fingerprint = compute_fingerprint(paths, config.promotion)
        if is_already_registered(paths.name, fingerprint, paths.report_directory):
            log.info("a version already holds this model")
            return
        verify_model_files(paths, ENSEMBLE_STAGES, "evaluate")

        params = config.model_dump(mode="json", exclude={"architectures"})
        params["architectures"] = read_json(paths.members_file)
        trials = read_json(paths.get_build_path("tune/trials.json"))
        folds = read_json(paths.get_build_path("train/epochs.json"))
        register_candidate(
            _load_candidate(paths),
            fingerprint,
            read_provenance(params, trials),
            config.promotion,
            child_runs=[*_build_trial_runs(trials), *_build_fold_runs(folds)],
        )


def _load_candidate(paths: ModelPaths) -> Candidate:
    import pandas as pd

    from crisisflow.data.multi_task import Target
    from crisisflow.data.protocols import ADAPT, TRAIN, VOTE
    from crisisflow.evaluation.candidate import Candidate
    from crisisflow.inference.ensemble_manifest import EnsembleManifest
    from tasks._artifacts import load_predictions_with_posts

    manifest = EnsembleManifest.load(paths.model_directory)
    training_paths = [paths.get_build_path(f"mask/{role}.parquet") for role in (TRAIN, ADAPT, VOTE)]
    training_posts = pd.concat(map(pd.read_parquet, training_paths), ignore_index=True)
    shared_posts = pd.read_parquet(paths.get_build_path("mask/shared.parquet"))
    label_column = Target(manifest.classes, model_name=paths.name).get_column("label")
    shared_posts = shared_posts.rename(columns={label_column: "label"})
    return Candidate(
        name=paths.name,
        model_directory=paths.model_directory,
        classes={manifest.target: manifest.classes},
        metrics=read_json(paths.metrics_file),
        predictions=load_predictions_with_posts(paths).assign(target=manifest.target),
        training_posts=training_posts.assign(**{manifest.target: training_posts["label"]}),
        posts=pd.read_parquet(paths.get_build_path("split/posts.parquet")),
        is_baseline={member.kind for member in manifest.members.values()} == {BASELINE},
        multi_label_targets=frozenset([manifest.target] if manifest.is_multi_label else []),
        shared_posts=shared_posts if len(shared_posts) else None,
    )


def _build_trial_runs(trials_by_member: dict[str, list[dict[str, Any]]]) -> Iterator[ChildRun]:
    for member, trials in trials_by_member.items():
        for trial_number, trial in enumerate(trials, start=1):
            yield ChildRun(
                name=f"{member} trial {trial_number}",
                params=trial["params"],
                epoch_metrics=[{"loss": loss} for loss in trial["losses"]],
                tags={"crisisflow.kind": "trial", "pruned": str(trial["pruned"])},
            )


def _build_fold_runs(folds_by_member: dict[str, list[dict[str, Any]]]) -> Iterator[ChildRun]:
    for member, folds in folds_by_member.items():
        for fold_number, fold in enumerate(folds, start=1):
            yield ChildRun(
                name=f"{member} fold {fold_number}",
                params={"best_epoch": fold["best_epoch"]},
                epoch_metrics=fold["epochs"],
                tags={"crisisflow.kind": "fold"},
            )
