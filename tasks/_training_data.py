"""Load the table that a member trains on: the model's own, or that of its multi-task group."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock

from crisisflow.config.architectures import ArchitectureConfig, NeuralConfig
from crisisflow.data.multi_task import Target
from crisisflow.files import read_json
from crisisflow.paths import LOCKS, STATE_DIRECTORY
from tasks._context import Stage


@dataclass(frozen=True)
class TrainingData:
    """Training posts with a label column for each of `targets`."""

    posts: pd.DataFrame
    targets: list[Target]
    owner: str  # the name of the model, or of its group

    @property
    def is_shared(self) -> bool:
        return len(self.targets) > 1

    def get_state_directory(self, kind: str, stage: Stage) -> Path:
        """Return the directory of studies or checkpoints, which all models of a group reuse."""
        return STATE_DIRECTORY / kind / self.owner / stage.get_code_hash()

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Wait while another model of the group computes what this one can then reuse."""
        with FileLock(LOCKS / f"training-{self.owner}.lock"):
            yield


def load_training_data(stage: Stage, member: ArchitectureConfig) -> TrainingData:
    """Load the group's table for a neural member of a multi-task model, and else the model's."""
    paths = stage.paths
    targets = [Target(**fields) for fields in read_json(paths.get_build_path("split/targets.json"))]
    if len(targets) > 1 and isinstance(member, NeuralConfig):
        posts = pd.read_parquet(paths.get_build_path("mask/shared.parquet"))
        return TrainingData(posts, targets, f"{targets[0].model_name}+{len(targets) - 1}")
    (target,) = (target for target in targets if target.model_name == stage.model_name)
    posts = pd.read_parquet(paths.get_build_path("mask/train.parquet"))
    return TrainingData(posts, [Target(target.classes, target.is_multi_label)], stage.model_name)
