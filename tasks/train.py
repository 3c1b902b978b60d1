"""Cross-validate each member and the baseline.

The first model of a multi-task group trains the shared folds. The others load their checkpoints.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crisisflow.config.architectures import ArchitectureConfig
from crisisflow.config.stages import TrainStage
from crisisflow.data.datasets import prepare_baseline_posts, select_validation_posts
from crisisflow.data.multi_task import find_shared_rows, get_output_slice
from crisisflow.files import write_json
from crisisflow.inference.manifest import MEMBERS_DIRECTORY
from crisisflow.models.member import save_member, select_outputs
from crisisflow.paths import CACHE_DIRECTORY
from crisisflow.training.cross_validation import CrossValidation, FoldJob
from crisisflow.training.fold import FoldResult, find_best_epoch
from crisisflow.training.out_of_fold import OutOfFoldScores
from crisisflow.types import Array
from tasks._artifacts import load_member_configs
from tasks._context import Stage
from tasks._training_data import TrainingData, load_training_data


def run(stage: Stage) -> None:
    config = stage.load_config(TrainStage)
    paths = stage.paths
    own_data = load_training_data(stage, config.baseline)
    (target,) = own_data.targets
    posts = select_validation_posts(own_data.posts)
    member_scores = []
    histories = {}
    for name, member in load_member_configs(paths).items():
        folds, scores = _cross_validate(
            stage, member, load_training_data(stage, member), posts, name
        )
        directory = paths.model_directory / MEMBERS_DIRECTORY / name
        save_member(
            directory, member, target.heads, [fold.weights for fold in folds], CACHE_DIRECTORY
        )
        member_scores.append(scores)
        histories[name] = [
            {"best_epoch": find_best_epoch(fold.history), "epochs": fold.history} for fold in folds
        ]

    baseline_data = replace(own_data, posts=prepare_baseline_posts(own_data.posts))
    folds, baseline_scores = _cross_validate(stage, config.baseline, baseline_data, posts)
    directory = paths.get_build_path("train/baseline")
    weights = [fold.weights for fold in folds]
    save_member(directory, config.baseline, target.heads, weights, CACHE_DIRECTORY)
    out_of_fold = OutOfFoldScores(posts, np.stack(member_scores, axis=1), baseline_scores[:, None])
    out_of_fold.save(paths.get_build_path("train/out_of_fold.safetensors"))
    write_json(paths.get_build_path("train/epochs.json"), histories)


def _cross_validate(
    stage: Stage,
    member: ArchitectureConfig,
    data: TrainingData,
    validation_posts: pd.DataFrame,
    name: str | None = None,
) -> tuple[list[FoldResult], Array]:
    """Return the folds with only this model's heads, and their scores for `validation_posts`."""
    cross_validation = _create_cross_validation(stage, data)
    with data.acquire_lock():
        folds = cross_validation.run(member, name)
    scores = cross_validation.collect_scores(folds)
    if not data.is_shared:
        return folds, scores
    outputs = get_output_slice(data.targets, stage.model_name)
    rows = find_shared_rows(validation_posts, select_validation_posts(data.posts))
    folds = [replace(fold, weights=select_outputs(fold.weights, outputs)) for fold in folds]
    return folds, scores[:, rows, outputs]


def list_unfinished_folds(stage: Stage) -> list[FoldJob]:
    """List the jobs that have no checkpoint, with absolute image paths for remote workers."""
    jobs = []
    for member in load_member_configs(stage.paths).values():
        data = load_training_data(stage, member)
        posts = data.posts.assign(photos=data.posts["photos"].map(_make_image_paths_absolute))
        jobs += _create_cross_validation(stage, replace(data, posts=posts)).create_jobs(member)
    return [job for job in jobs if not job.checkpoint_path.exists()]


def _make_image_paths_absolute(images: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{**image, "path": str(Path(image["path"]).absolute())} for image in images]


def _create_cross_validation(stage: Stage, data: TrainingData) -> CrossValidation:
    return CrossValidation(
        posts=data.posts,
        targets=data.targets,
        seed=stage.load_config(TrainStage).seed,
        checkpoint_directory=data.get_state_directory("checkpoints", stage),
        cache_directory=CACHE_DIRECTORY,
    )
