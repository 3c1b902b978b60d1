"""Train all folds of one member, with a checkpoint of each finished fold for resuming."""

import json
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from crisisflow.config.architectures import ArchitectureConfig, NeuralConfig
from crisisflow.console import log
from crisisflow.data.datasets import build_posts, count_folds, select_validation_posts
from crisisflow.data.multi_task import Target, list_heads
from crisisflow.errors import CorruptCacheError
from crisisflow.files import hash_values, write_atomically
from crisisflow.heads import count_outputs
from crisisflow.models.architectures import get_architecture
from crisisflow.models.base import Weights
from crisisflow.training.fold import FoldData, FoldResult, find_best_epoch, train_fold
from crisisflow.training.workers import Environment, plan_workers, run_jobs
from crisisflow.types import MODALITIES, Array

_SCORES_KEY = "__valid_scores__"
_MIN_PARALLEL_POSTS = 2000  # on fewer, starting a worker takes longer than it saves


@dataclass(frozen=True)
class FoldJob:
    """The inputs of one fold, which can be sent to another process or machine."""

    config: ArchitectureConfig
    posts: pd.DataFrame
    targets: list[Target]
    index: int
    seed: int
    checkpoint_directory: Path

    @cached_property
    def checkpoint_path(self) -> Path:
        name = hash_values(
            self.config.model_dump(), self._build_data(None).compute_hash(), self.seed
        )
        return self.checkpoint_directory / f"{name}.safetensors"

    def train(self, cache_directory: Path) -> FoldResult:
        return train_fold(
            self.config, self._build_data(cache_directory), self.seed, cache_directory
        )

    def save_checkpoint(self, fold: FoldResult) -> None:
        tensors = {**fold.weights, _SCORES_KEY: np.ascontiguousarray(fold.valid_scores)}
        history = json.dumps(fold.history)
        with write_atomically(self.checkpoint_path) as temporary_path:
            save_file(
                tensors,
                temporary_path,
                {"history": history, "check": _compute_checksum(tensors, history)},
            )

    def load_checkpoint(self) -> FoldResult:
        try:
            with safe_open(self.checkpoint_path, "numpy") as file:
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                metadata = file.metadata()
        except SafetensorError as error:
            raise CorruptCacheError(self.checkpoint_path) from error
        history = metadata.get("history", "")
        if metadata.get("check") != _compute_checksum(tensors, history):
            raise CorruptCacheError(self.checkpoint_path)
        self.checkpoint_path.touch()  # eviction removes the least recently used files
        return FoldResult(tensors, tensors.pop(_SCORES_KEY), json.loads(history))

    def _build_data(self, cache_directory: Path | None) -> FoldData:
        is_validation = (self.posts["fold"] == self.index).to_numpy()
        return FoldData.from_tables(
            self.posts[~is_validation],
            self.posts[is_validation],
            self.targets,
            self.config.input_fields,
            cache_directory,
        )


@dataclass(frozen=True)
class CrossValidation:
    """Trains the folds of a posts table, and skips those that have a checkpoint."""

    posts: pd.DataFrame
    targets: list[Target]
    seed: int
    checkpoint_directory: Path
    cache_directory: Path

    def create_jobs(self, config: ArchitectureConfig) -> list[FoldJob]:
        return [
            FoldJob(
                config,
                self.posts,
                self.targets,
                index,
                self.seed + index,
                self.checkpoint_directory,
            )
            for index in range(count_folds(self.posts))
        ]

    def run(self, config: ArchitectureConfig, name: str | None = None) -> list[FoldResult]:
        """Return the result of each fold. With a `name`, each trained fold is logged under it."""
        jobs = self.create_jobs(config)
        pending_jobs = [job for job in jobs if not job.checkpoint_path.exists()]
        workers = self._prepare_workers(config, len(pending_jobs))
        for job, fold in run_jobs(FoldJob.train, pending_jobs, self.cache_directory, workers):
            job.save_checkpoint(fold)
            if name:
                best_epoch = find_best_epoch(fold.history)
                log.info(
                    "%s, fold %d of %d: kept epoch %d", name, job.index + 1, len(jobs), best_epoch
                )
        return [job.load_checkpoint() for job in jobs]

    def collect_scores(self, folds: list[FoldResult]) -> Array:
        """Return the out-of-fold scores, with shape (modalities, validation posts, classes)."""
        fold_indices = select_validation_posts(self.posts)["fold"].to_numpy()
        shape = len(MODALITIES), len(fold_indices), count_outputs(list_heads(self.targets))
        scores = np.zeros(shape, np.float32)
        for index, fold in enumerate(folds):
            scores[:, fold_indices == index] = fold.valid_scores
        return scores

    def _prepare_workers(self, config: ArchitectureConfig, job_count: int) -> list[Environment]:
        """Compute what the folds share and return their workers, unless one process is faster."""
        is_large = len(self.posts) >= _MIN_PARALLEL_POSTS
        if not (job_count > 1 and is_large and isinstance(config, NeuralConfig)):
            return []
        cache_directory = self.cache_directory
        architecture = get_architecture(config)(config, list_heads(self.targets), cache_directory)
        posts = build_posts(self.posts, "masked", config.input_fields, cache_directory)
        architecture.fill_cache([post for post in posts if post.modality])
        return plan_workers(job_count)


def _compute_checksum(tensors: Weights, history: str) -> str:
    checksums = {name: zlib.crc32(tensor.tobytes()) for name, tensor in tensors.items()}
    return hash_values(checksums, history)
