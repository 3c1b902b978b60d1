"""Time the five folds of the shared encoder, beside `transformers.Trainer` with a model per target.

    python benchmarks/folds.py [METHOD...] [--posts N] [--set KEY=VALUE]

Call it in a workspace whose stage `mask@relevance` has run. Every method trains on the same posts
and folds for the same epochs, from empty caches, and validates after each epoch. `trainer`
fine-tunes every layer, and `trainer-frozen` those that crisisflow does. `--set` overrides a key of
the encoder.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import trainer_peer

from crisisflow.config.architectures import TextEncoderConfig
from crisisflow.config.loading import apply_assignments, read_params
from crisisflow.data.multi_task import Target
from crisisflow.files import read_json
from crisisflow.models.text_encoder import TextEncoderArchitecture
from crisisflow.paths import PARAMS_FILE, ModelPaths
from crisisflow.training.cross_validation import CrossValidation
from crisisflow.training.fold import FoldData, FoldResult, find_best_epoch

MODEL_NAME = "relevance"
METHODS = ["crisisflow", "trainer-frozen", "trainer"]


def train_separate_folds(
    config: TextEncoderConfig, validation: CrossValidation, target: Target
) -> list[FoldResult]:
    """Train `Trainer` models on those of the posts that have a label for `target`."""
    posts = validation.posts.dropna(subset=target.get_column("train_label"))
    folds = []
    for index, (_, validation_posts) in enumerate(posts.groupby("fold")):
        training_posts = posts.drop(validation_posts.index)
        data = FoldData.from_tables(
            training_posts, validation_posts, [target], config.input_fields, None
        )
        seed = validation.seed + index
        folds.append(trainer_peer.train_fold(config, data, seed, validation.cache_directory))
    return folds


def run_method(method: str, config: TextEncoderConfig, validation: CrossValidation) -> float:
    """Train every fold, and return the validation accuracy, averaged over folds and heads."""
    if method == "crisisflow":
        return compute_mean_accuracy(validation.run(config))
    if method == "trainer":
        config = config.apply_hyperparameters(trainer_peer.FULL_FINE_TUNING_OVERRIDES)
    targets = validation.targets
    accuracies = [
        compute_mean_accuracy(train_separate_folds(config, validation, target))
        for target in targets
    ]
    return float(np.average(accuracies, weights=[len(target.heads) for target in targets]))


def compute_mean_accuracy(folds: list[FoldResult]) -> float:
    best_epochs = [fold.history[find_best_epoch(fold.history) - 1] for fold in folds]
    return float(np.mean([epoch["accuracy"] for epoch in best_epochs]))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("methods", nargs="*", choices=METHODS)
    parser.add_argument("--posts", type=int, help="the size of a random sample of the posts")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    model, paths = read_params(PARAMS_FILE).models[MODEL_NAME], ModelPaths(MODEL_NAME)
    raw_config = apply_assignments(model.architectures["encoder"].model_dump(), options.set)
    # `Trainer` has no counterpart of `min_steps`, which would add epochs.
    config = TextEncoderConfig.model_validate(raw_config | {"min_steps": 0})
    targets = [Target(**fields) for fields in read_json(paths.get_build_path("split/targets.json"))]
    posts = pd.read_parquet(paths.get_build_path("mask/shared.parquet"))
    posts = posts.assign(**{target.get_column("repeats"): 1 for target in targets})
    posts = posts.sample(options.posts or len(posts), random_state=model.seed).sort_index()
    TextEncoderArchitecture.create_extractor(config)  # the imports and the download are not timed
    for method in options.methods or METHODS:
        with TemporaryDirectory() as name:
            validation = CrossValidation(posts, targets, model.seed, Path(name), Path(name))
            start, cpu_start = time.perf_counter(), time.process_time()
            accuracy = run_method(method, config, validation)
            seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        times = f"{seconds:.1f} s, {cpu_seconds:.1f} CPU s in this process"
        print(f"{method}: {times}, accuracy {accuracy:.3f}", flush=True)


if __name__ == "__main__":
    trainer_peer.silence_transformers()
    main()
