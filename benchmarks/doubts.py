"""Flip 5% of the training labels, retrain the folds, and measure the precision of `doubts`.

Run it in a trained workspace: python benchmarks/doubts.py MODEL [POSTS]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from crisisflow.console import configure_command_output
from crisisflow.data.datasets import encode_labels
from crisisflow.data.multi_task import Target
from crisisflow.inference.ensemble_manifest import EnsembleManifest
from crisisflow.paths import CACHE_DIRECTORY, ModelPaths
from crisisflow.training.annotation import find_label_errors
from crisisflow.training.cross_validation import CrossValidation
from crisisflow.training.predictions import PredictionBuilder

NOISE_RATE = 0.05


def main(model_name: str, post_count: int = 8000) -> None:
    paths = ModelPaths(model_name)
    manifest = EnsembleManifest.load(paths.model_directory)
    if manifest.is_multi_label:
        sys.exit(f"{model_name} is multi-label, and only a single label can be flipped")
    classes = manifest.classes
    posts = pd.read_parquet(paths.get_build_path("mask/train.parquet")).drop_duplicates("group")
    posts = posts.sample(min(post_count, len(posts)), random_state=0, ignore_index=True)

    rng = np.random.default_rng(0)
    is_flipped = rng.random(len(posts)) < NOISE_RATE
    class_offsets = is_flipped * rng.integers(1, len(classes), len(posts))
    class_indices = (encode_labels(posts["label"], classes) + class_offsets) % len(classes)
    noisy_labels = np.array(classes)[class_indices]
    posts = posts.assign(label=noisy_labels, train_label=noisy_labels)

    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        cross_validation = CrossValidation(posts, [Target(classes)], 0, directory, CACHE_DIRECTORY)
        member_scores = [
            cross_validation.collect_scores(cross_validation.run(config))
            for config in manifest.members.values()
        ]
    scores = np.stack(member_scores, axis=1)
    predictions = PredictionBuilder(manifest, posts, scores, scores[:, :1]).predict_out_of_fold()
    predictions = predictions.join(posts[["own", "checked", "train_label", "judged_alike"]])

    flipped_count = int(is_flipped.sum())
    print(f"{model_name}: {flipped_count} of {len(posts):,} labels flipped")
    for count in (50, 100, 200, flipped_count):
        is_true_positive = is_flipped[find_label_errors(predictions, count).index]
        print(f"  top {len(is_true_positive)}: precision {is_true_positive.mean():.2f}")


if __name__ == "__main__":
    with configure_command_output():
        main(sys.argv[1], *map(int, sys.argv[2:]))
