"""Training posts with their out-of-fold scores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file

from crisisflow.types import IMAGE, MODALITIES, Array


@dataclass(frozen=True)
class OutOfFoldScores:
    """Scores of shape (modalities, members, posts, classes). `baseline` has one member."""

    posts: pd.DataFrame
    members: Array
    baseline: Array

    @classmethod
    def load(cls, posts: pd.DataFrame, path: Path) -> Self:
        return cls(posts.reset_index(drop=True), **load_file(path))

    @classmethod
    def from_text_scores(cls, posts: pd.DataFrame, members: Array, baseline: Array) -> Self:
        """Average scores of shape (members, folds, posts, classes) for posts no fold trained on."""
        return cls(posts, _average_text_scores(members), _average_text_scores(baseline))

    def save(self, path: Path) -> None:
        arrays = {"members": self.members, "baseline": self.baseline}
        # safetensors writes an array's raw buffer, and assumes C order.
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, path)

    def concatenate(self, other: OutOfFoldScores) -> OutOfFoldScores:
        return OutOfFoldScores(
            pd.concat([self.posts, other.posts], ignore_index=True),
            np.concatenate([self.members, other.members], axis=2),
            np.concatenate([self.baseline, other.baseline], axis=2),
        )

    def select_posts(self, mask: Array) -> OutOfFoldScores:
        return OutOfFoldScores(
            self.posts[mask], self.members[:, :, mask], self.baseline[:, :, mask]
        )


def _average_text_scores(scores: Array) -> Array:
    """Average over folds, and repeat for each modality. The image-only modality gets NaN."""
    means = scores.mean(axis=1)
    by_modality = [means * np.nan if modality == IMAGE else means for modality in MODALITIES]
    return np.ascontiguousarray(by_modality)
