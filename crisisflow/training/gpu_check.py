"""Train, save and score networks on the GPU as the pipeline does, and compare with the CPU."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.metrics import balanced_accuracy_score

from crisisflow.config.architectures import (
    ArchitectureConfig,
    NeuralConfig,
    WordEmbeddingConfig,
)
from crisisflow.data.datasets import build_posts
from crisisflow.data.multi_task import Target
from crisisflow.errors import CrisisflowError
from crisisflow.inference.triage_manifest import RELEVANCE
from crisisflow.io.images import hash_image
from crisisflow.models.architectures import get_architecture
from crisisflow.models.member import load_member, save_member
from crisisflow.models.neural.device import has_bf16, is_gpu
from crisisflow.training.cross_validation import CrossValidation
from crisisflow.training.distillation.synthetic import generate_synthetic_posts
from crisisflow.training.workers import create_worker_pool
from crisisflow.types import Array

_TARGET = Target(["disaster", "not_disaster"])
_FOLD_COUNT = 5
_TEXT_COUNT, _IMAGE_COUNT, _IMAGE_SIZE = 10_000, 100, 64
_MIN_ACCURACY = 0.9
_CPU_POST_COUNT, _MAX_PROBABILITY_DIFFERENCE = 64, 0.05
_LSTM_CONFIG = WordEmbeddingConfig(
    kind="words",
    network="lstm",
    vocabulary=2000,
    max_tokens=50,
    embedding=32,
    layers=1,
    width=32,
    epochs=2,
    batch_size=64,
    learning_rate=2e-3,
    weight_decay=0,
    dropout=0.1,
    class_weight=0,
)
_IMAGE_OVERRIDES = {"checkpoint": "resnet18.a1_in1k", "size": _IMAGE_SIZE, "frozen_share": 0.8}


def describe_gpus() -> str:
    """Return the GPUs, the torch version and the precision. Raise if no GPU is usable."""
    if not is_gpu():
        raise CrisisflowError(
            f"torch {torch.__version__} has no usable GPU, so training runs on the CPU. "
            "Check `nvidia-smi`, CUDA_VISIBLE_DEVICES, and that this torch is a CUDA build"
        )
    return (
        f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}, "
        f"torch {torch.__version__}, {'bfloat16' if has_bf16() else 'float32'}"
    )


def select_configs(architectures: Mapping[str, ArchitectureConfig]) -> dict[str, NeuralConfig]:
    """Return the `encoder` of `architectures`, a small LSTM and a small image network, by name."""
    encoder = architectures["encoder"].apply_hyperparameters({})
    image_network = architectures["photo"].apply_hyperparameters(_IMAGE_OVERRIDES)
    assert isinstance(encoder, NeuralConfig) and isinstance(image_network, NeuralConfig)
    return {"encoder": encoder, "LSTM": _LSTM_CONFIG, "ResNet-18": image_network}


def check_networks(
    configs: Mapping[str, NeuralConfig], directory: Path, text_count: int = _TEXT_COUNT
) -> Iterator[str]:
    """Yield a line for each step of each network, and raise at the first step that fails."""
    texts = _generate_posts(text_count)
    images = _add_images(texts.head(_IMAGE_COUNT), directory)
    with create_worker_pool([{"CUDA_VISIBLE_DEVICES": ""}]) as cpu_pool:
        for name, config in configs.items():
            posts = images if "photos" in config.input_fields else texts
            member_directory = directory / name
            yield f"{name}: {_check_training(config, posts, member_directory)}"
            yield f"{name}: {_check_scoring(config, posts, member_directory, cpu_pool)}"


def _check_training(config: NeuralConfig, posts: pd.DataFrame, member_directory: Path) -> str:
    directory = member_directory.parent
    # This loads the checkpoint, so that its download is not timed.
    get_architecture(config)(config, _TARGET.heads, directory).save_shared(directory / "unused")
    cross_validation = CrossValidation(posts, [_TARGET], 0, directory, directory)
    start = time.perf_counter()
    folds = cross_validation.run(config)
    seconds = time.perf_counter() - start
    class_indices = cross_validation.collect_scores(folds)[0].argmax(axis=1)
    accuracy = balanced_accuracy_score(posts["label"], np.take(_TARGET.classes, class_indices))
    if accuracy < _MIN_ACCURACY:
        raise CrisisflowError(
            f"{member_directory.name}: the out-of-fold balanced accuracy is {accuracy:.3f}; "
            f"expected {_MIN_ACCURACY} or more"
        )
    weights = [fold.weights for fold in folds]
    save_member(member_directory, config, _TARGET.heads, weights, directory)
    return (
        f"trained {_FOLD_COUNT} folds on {len(posts):,} posts in {seconds:.1f} s; "
        f"balanced accuracy {accuracy:.3f}"
    )


def _check_scoring(
    config: NeuralConfig, posts: pd.DataFrame, member_directory: Path, cpu_pool: Executor
) -> str:
    scores, seconds = _score_posts(config, posts, member_directory)
    future = cpu_pool.submit(_score_posts, config, posts.head(_CPU_POST_COUNT), member_directory)
    cpu_scores, _ = future.result()
    difference = np.abs(scores[:, :_CPU_POST_COUNT] - cpu_scores).max()
    if not difference <= _MAX_PROBABILITY_DIFFERENCE:  # also true for NaN
        raise CrisisflowError(
            f"{member_directory.name}: probabilities differ from the CPU's by {difference:.4f}; "
            f"expected {_MAX_PROBABILITY_DIFFERENCE} or less"
        )
    return (
        f"scored {len(posts) / seconds:,.0f} posts a second; "
        f"probabilities within {difference:.4f} of the CPU's"
    )


def _score_posts(
    config: NeuralConfig, posts: pd.DataFrame, member_directory: Path
) -> tuple[Array, float]:
    """Return the saved member's scores for `posts`, and the seconds that they took."""
    scorer = load_member(member_directory, config, _TARGET.heads, _FOLD_COUNT)
    inputs = build_posts(posts, "masked", config.input_fields, None)
    start = time.perf_counter()
    return scorer(inputs), time.perf_counter() - start


def _generate_posts(count: int) -> pd.DataFrame:
    """Return up to `count` synthetic posts, with the columns of the `mask` stage."""
    posts = generate_synthetic_posts(count, {RELEVANCE: _TARGET.classes}, ())
    return posts.assign(
        **dict.fromkeys(["masked", "masked_as_new"], posts["text"]),
        **dict.fromkeys(["label", "train_label"], posts[RELEVANCE]),
        fold=np.arange(len(posts)) % _FOLD_COUNT,
        photos=[()] * len(posts),
        time=np.nan,
        repeats=1,
    )


def _add_images(posts: pd.DataFrame, directory: Path) -> pd.DataFrame:
    """Write an image to `directory` for each post: noise over a color that encodes its label."""
    rng = np.random.default_rng(0)
    records = []
    for index, label in enumerate(posts["label"]):
        pixels = rng.integers(60, size=(_IMAGE_SIZE, _IMAGE_SIZE, 3), dtype=np.uint8)
        pixels[..., _TARGET.classes.index(label)] += 190
        path = directory / f"{index}.png"
        Image.fromarray(pixels).save(path)
        records.append([{"path": str(path), "digest": hash_image(path)}])
    return posts.assign(photos=records)
