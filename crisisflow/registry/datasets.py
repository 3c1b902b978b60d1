"""Describe posts as the input datasets of an MLflow run, by digest and row count only."""

import hashlib
import json
from typing import TYPE_CHECKING

import pandas as pd
from mlflow.entities import Dataset, DatasetInput, InputTag
from mlflow.utils.mlflow_tags import MLFLOW_DATASET_CONTEXT

from crisisflow.paths import RAW_DIRECTORY

if TYPE_CHECKING:
    from crisisflow.evaluation.candidate import Candidate

_DIGEST_LENGTH = 12


def build_training_inputs(candidate: Candidate) -> list[DatasetInput]:
    """Describe the training set of `candidate`, and its test set if it has one."""
    from crisisflow.evaluation.ensemble import OUT_OF_FOLD

    predictions = candidate.predictions
    tables = {
        "training": candidate.training_posts.filter(["source", "text", *candidate.classes]),
        "test": predictions.loc[predictions["part"] != OUT_OF_FOLD, ["source", "text", "label"]],
    }
    return [
        build_dataset_input(f"{candidate.name}-{context}", str(RAW_DIRECTORY), posts, context)
        for context, posts in tables.items()
        if len(posts)
    ]


def build_dataset_input(name: str, uri: str, posts: pd.DataFrame, context: str) -> DatasetInput:
    """Describe `posts`, whose digest covers all their columns and ignores the row order."""
    row_hashes = pd.util.hash_pandas_object(posts, index=False).sort_values()
    profile: dict[str, object] = {"num_rows": len(posts)}
    if "source" in posts:
        profile["rows_by_source"] = posts["source"].value_counts().to_dict()
    dataset = Dataset(
        name=name,
        digest=hashlib.sha256(row_hashes.to_numpy().tobytes()).hexdigest()[:_DIGEST_LENGTH],
        source_type="local",
        source=json.dumps({"uri": uri}),
        profile=json.dumps(profile),
    )
    return DatasetInput(dataset, [InputTag(MLFLOW_DATASET_CONTEXT, context)])
