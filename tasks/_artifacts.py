"""Load the stage outputs that several later stages and commands use."""

import pandas as pd

from crisisflow.config.architectures import (
    MEMBERS_ADAPTER,
    AnyArchitectureConfig,
    ArchitectureConfig,
)
from crisisflow.data.datasets import select_readable_posts, select_validation_posts
from crisisflow.errors import CrisisflowError
from crisisflow.files import read_json
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.models.base import Scorer
from crisisflow.paths import ModelPaths
from crisisflow.training.out_of_fold import OutOfFoldScores
from crisisflow.training.post_keys import join_post_columns

_JOINED_COLUMNS = ["text", "photos", "time", "own", "train_label", "judged_alike", "checked"]


def load_member_configs(paths: ModelPaths) -> dict[str, AnyArchitectureConfig]:
    """Load each member's config, with the hyperparameters that the search selected."""
    return MEMBERS_ADAPTER.validate_python(read_json(paths.members_file))


def load_baseline(
    paths: ModelPaths, config: ArchitectureConfig, manifest: EnsembleManifest
) -> Scorer:
    return manifest.load_scorer(paths.get_build_path("train/baseline"), config)


def load_fold_scores(paths: ModelPaths) -> OutOfFoldScores:
    """Load the validation posts of all trained folds, with their scores."""
    posts = select_validation_posts(pd.read_parquet(paths.get_build_path("mask/train.parquet")))
    return OutOfFoldScores.load(posts, paths.get_build_path("train/out_of_fold.safetensors"))


def load_out_of_fold_scores(paths: ModelPaths) -> OutOfFoldScores:
    """Load the fold scores, followed by those of the posts that only the adapter trains on."""
    fold_scores = load_fold_scores(paths)
    adaptation_posts = pd.read_parquet(paths.get_build_path("mask/adapt.parquet"))
    if adaptation_posts.empty:
        return fold_scores
    scores_path = paths.get_build_path("vote/adapt.safetensors")
    return fold_scores.concatenate(OutOfFoldScores.load(adaptation_posts, scores_path))


def load_predictions_with_posts(paths: ModelPaths) -> pd.DataFrame:
    """Load the report's predictions, which contain no post content, and join their posts."""
    training_posts, adaptation_posts, test_posts = (
        pd.read_parquet(paths.get_build_path(f"mask/{role}.parquet"))
        for role in ("train", "adapt", "test")
    )
    tables = [select_validation_posts(training_posts), adaptation_posts, test_posts]
    input_fields = EnsembleManifest.load(paths.model_directory).input_fields
    posts = select_readable_posts(pd.concat(tables, ignore_index=True), input_fields)
    predictions = pd.read_parquet(paths.predictions_file)
    if len(predictions) != len(posts):
        raise CrisisflowError(
            f"the last run of '{paths.name}' did not finish: it has {len(predictions)} "
            f"predictions for {len(posts)} posts. Run `crisisflow run`"
        )
    return join_post_columns(predictions, posts, _JOINED_COLUMNS)
