"""Run a workspace's search and folds with `transformers.Trainer`, for training.py. Prints JSON.

    python trainer_peer.py whole|frozen

`whole` fine-tunes every layer, searching around Trainer's default learning rate. `frozen` uses
crisisflow's trainable layers and learning rate. Both get crisisflow's other optimizations: batches
grouped by length, fused AdamW, no dropout, and the allocator settings.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import transformers
from scipy.special import expit, softmax

from crisisflow.config.architectures import TextEncoderConfig
from crisisflow.config.loading import merge_configs, read_params
from crisisflow.data.multi_task import Target
from crisisflow.files import read_json
from crisisflow.models.base import Dataset
from crisisflow.models.multi_label import build_head_scores
from crisisflow.models.neural.device import configure_allocator, get_device, has_bf16
from crisisflow.paths import PARAMS_FILE, ModelPaths
from crisisflow.training import search
from crisisflow.training.fold import (
    FoldData,
    FoldResult,
    History,
    average_head_metrics,
    find_best_epoch,
)

FULL_FINE_TUNING_OVERRIDES = {
    "frozen_share": 0,
    "learning_rate": 5e-5,
    "space": {"learning_rate": {"low": 2.5e-5, "high": 1e-4, "log": True}},
}


def train_fold(
    config: TextEncoderConfig,
    data: FoldData,
    seed: int,
    output_directory: Path,
    on_epoch_end: Callable[[History], None] = lambda _: None,
    test_set: Dataset | None = None,
) -> FoldResult:
    """Replace crisisflow's `train_fold`. The result has the last epoch's scores on `test_set`."""
    history: History = []
    is_multi_label = len(data.heads) > 1
    configure_allocator()
    transformers.set_seed(seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(config.checkpoint)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        config.checkpoint,
        num_labels=len(data.heads if is_multi_label else data.heads[0]),
        attn_implementation="eager" if get_device().type == "cpu" else None,
        hidden_dropout_prob=config.dropout,
        attention_probs_dropout_prob=config.dropout,
    )
    frozen_layer_count = round(config.frozen_share * model.config.num_hidden_layers)
    if frozen_layer_count:
        model.base_model.embeddings.requires_grad_(False)
        model.base_model.encoder.layer[:frozen_layer_count].requires_grad_(False)

    def tokenize_dataset(dataset: Dataset) -> Any:
        texts = [post.text for post in dataset.posts]
        token_ids = tokenizer(texts, truncation=True, max_length=config.max_tokens).input_ids
        # Floating-point labels select the multi-label loss.
        labels = (dataset.labels == 0).astype(float) if is_multi_label else dataset.labels[:, 0]
        return [
            {"input_ids": ids, "label": label}
            for ids, label in zip(token_ids, labels.tolist(), strict=True)
        ]

    def record_epoch(evaluation: Any) -> dict[str, float]:
        logits, labels = evaluation.predictions, evaluation.label_ids
        if is_multi_label:
            scores, true_labels = build_head_scores(expit(logits)), (labels == 0).astype(int)
        else:
            scores, true_labels = softmax(logits, axis=1), labels[:, None]
        history.append(average_head_metrics(scores, true_labels, data.heads))
        on_epoch_end(history)
        return {}

    arguments = transformers.TrainingArguments(
        output_dir=str(output_directory),
        num_train_epochs=config.epochs,
        per_device_train_batch_size=config.batch_size,
        per_device_eval_batch_size=64,
        learning_rate=config.learning_rate,
        weight_decay=config.weight_decay,
        warmup_steps=0.1,
        bf16=has_bf16(),
        use_cpu=get_device().type == "cpu",
        train_sampling_strategy="group_by_length",
        optim="adamw_torch_fused",
        max_grad_norm=0,
        eval_strategy="epoch",
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        seed=seed,
    )
    trainer = transformers.Trainer(
        model,
        arguments,
        train_dataset=tokenize_dataset(data.train),
        eval_dataset=tokenize_dataset(data.valid),
        processing_class=tokenizer,
        compute_metrics=record_epoch,
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    if test_set is None:
        return FoldResult({}, np.empty((0, len(data.heads[0]))), history)
    trainer.compute_metrics = None
    arguments.train_sampling_strategy = "sequential"  # otherwise `predict` shuffles the posts
    logits = trainer.predict(tokenize_dataset(test_set)).predictions
    return FoldResult({}, softmax(logits, axis=1), history)


def train_folds(
    config: TextEncoderConfig,
    posts: pd.DataFrame,
    test_posts: pd.DataFrame,
    targets: list[Target],
    seed: int,
    output_directory: Path,
) -> dict[str, float]:
    """Train every fold of `posts`, and return the accuracy out of fold and on `test_posts`."""
    test_posts = test_posts.sort_values("masked", key=lambda texts: texts.str.len())
    test_set = FoldData.from_tables(posts, test_posts, targets, config.input_fields, None).valid
    correct_count = 0.0
    test_scores = []
    for fold_index, (_, validation_posts) in enumerate(posts.groupby("fold")):
        training_posts = posts.drop(validation_posts.index)
        data = FoldData.from_tables(
            training_posts, validation_posts, targets, config.input_fields, None
        )
        result = train_fold(config, data, seed + fold_index, output_directory, test_set=test_set)
        best_epoch = result.history[find_best_epoch(result.history) - 1]
        correct_count += len(validation_posts) * best_epoch["accuracy"]
        test_scores.append(result.valid_scores)
    predicted_labels = np.mean(test_scores, axis=0).argmax(axis=1)
    return {
        "out of fold": correct_count / len(posts),
        "test": (predicted_labels == test_set.labels[:, 0]).mean(),
    }


def silence_transformers() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def main(mode: str, directory: Path) -> None:
    model = read_params(PARAMS_FILE).models["relevance"]
    paths = ModelPaths("relevance")
    overrides = FULL_FINE_TUNING_OVERRIDES if mode == "whole" else {}
    raw_config = merge_configs(model.architectures["encoder"].model_dump(), overrides)
    config = TextEncoderConfig.model_validate(raw_config)
    targets = [Target(read_json(paths.get_build_path("split/classes.json")))]
    posts = pd.read_parquet(paths.get_build_path("mask/train.parquet"))
    test_posts = pd.read_parquet(paths.get_build_path("mask/test.parquet"))

    data = search.sample_search_data(posts, targets, model.search.posts, config.input_fields, None)
    budget = model.search.model_copy(update={"minutes": np.inf})
    with patch.object(search, "train_fold", train_fold):
        trials = search.run_search(config, data, budget, model.seed, directory, directory)
    best_config = config.apply_hyperparameters(search.get_best_params(trials))
    metrics = train_folds(best_config, posts, test_posts, targets, model.seed, directory)
    print("\n" + json.dumps(metrics))


if __name__ == "__main__":
    silence_transformers()
    with TemporaryDirectory() as temporary_directory:
        main(sys.argv[1], Path(temporary_directory))
