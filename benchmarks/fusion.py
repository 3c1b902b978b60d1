"""Time five folds of a late-fusion ensemble against fine-tuning both backbones end to end.

    python benchmarks/fusion.py WORKSPACE

Run `dvc repro mask@informative` in the workspace first. Both methods get the same posts, folds,
epochs and training loop, a new process and an empty cache. The time includes loading the backbones,
decoding and embedding the images, training, validation, and fitting the vote.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from crisisflow.config.architectures import ArchitectureConfig, FusionConfig, get_input_fields
from crisisflow.config.loading import read_params
from crisisflow.config.schema import ModelConfig
from crisisflow.data.datasets import get_modalities
from crisisflow.data.multi_task import Target
from crisisflow.files import read_json
from crisisflow.heads import encode_head_labels
from crisisflow.models.neural.device import get_device, has_bf16
from crisisflow.models.voting import Voting
from crisisflow.paths import PARAMS_FILE, ModelPaths
from crisisflow.training.fold import FoldData, train_fold
from crisisflow.types import MODALITIES

END_TO_END_LEARNING_RATE = 2e-5


def build_end_to_end_config(model: ModelConfig) -> FusionConfig:
    """Build a fusion of both unfrozen backbones, with the text encoder's training settings."""
    text_config = (
        model.architectures["encoder"].apply_hyperparameters({"frozen_share": 0}).model_dump()
    )
    image_config = (
        model.architectures["photo"].apply_hyperparameters({"frozen_share": 0}).model_dump()
    )
    shared_values = {
        name: value for name, value in text_config.items() if name in FusionConfig.model_fields
    }
    fusion_values = {
        "kind": "fusion",
        "join": "concatenation",
        "width": 256,
        "parts_first": False,
        "text": text_config,
        "photo": image_config,
        "learning_rate": END_TO_END_LEARNING_RATE,
    }
    return FusionConfig.model_validate(shared_values | fusion_values)


def time_cross_validation(
    model_name: str, model: ModelConfig, members: list[ArchitectureConfig]
) -> dict[str, float]:
    paths = ModelPaths(model_name)
    posts = pd.read_parquet(paths.get_build_path("mask/train.parquet"))
    classes = read_json(paths.get_build_path("split/classes.json"))
    fold_masks = [(posts["fold"] == index).to_numpy() for index in range(model.split.folds)]
    modalities = get_modalities(posts, get_input_fields(members))
    scores = np.zeros((len(MODALITIES), len(members), len(posts), len(classes)))
    correct_count = 0
    with TemporaryDirectory() as temporary_directory:
        cache_directory = Path(temporary_directory)
        start_time = time.perf_counter()
        for member_index, member in enumerate(members):
            for fold_index, mask in enumerate(fold_masks):
                data = FoldData.from_tables(
                    posts[~mask],
                    posts[mask],
                    [Target(classes)],
                    member.input_fields,
                    cache_directory,
                )
                result = train_fold(member, data, model.seed + fold_index, cache_directory)
                scores[:, member_index, mask] = result.valid_scores
        for mask in fold_masks:
            labels = encode_head_labels(posts["label"][~mask], classes)
            voting = Voting.fit("learned", scores[:, :, ~mask], modalities[~mask], labels)
            predicted_labels, _ = voting.predict(scores[0][:, None, mask], modalities[mask])
            correct_count += (np.array(classes)[predicted_labels] == posts["label"][mask]).sum()
        seconds = time.perf_counter() - start_time
    return {"posts": len(posts), "seconds": seconds, "accuracy": correct_count / len(posts)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--model", default="informative")
    options = parser.parse_args()

    model = read_params(options.workspace / PARAMS_FILE).models[options.model]
    members_by_method: dict[str, list[ArchitectureConfig]] = {
        "crisisflow": list(model.member_configs.values()),
        "end to end": [build_end_to_end_config(model)],
    }
    results = {}
    for method, members in members_by_method.items():
        with chdir(options.workspace), ProcessPoolExecutor(1, get_context("spawn")) as executor:
            future = executor.submit(time_cross_validation, options.model, model, members)
            results[method] = future.result()
    print(f"on {get_device().type}, in {'bfloat16' if has_bf16() else 'float32'}")
    print(pd.DataFrame(results).T.round(4).to_string())


if __name__ == "__main__":
    main()
