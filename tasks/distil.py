"""Train the gate and the students, and export the students to ONNX."""

import pandas as pd
from safetensors.numpy import save_file

from crisisflow.config.distillation_stages import DistilStage
from crisisflow.data.protocols import TRAIN
from crisisflow.files import read_json
from crisisflow.inference.triage_manifest import (
    GATE_FILE,
    HEADS_FILE,
    MULTILINGUAL_DIRECTORY,
    NGRAMS_DIRECTORY,
)
from crisisflow.models.quantization import quantize_network
from crisisflow.paths import CACHE_DIRECTORY, ModelPaths
from crisisflow.training.distillation.gate import fit_gate
from crisisflow.training.distillation.multilingual_student import train_multilingual_student
from crisisflow.training.distillation.student import fit_ngram_vectorizer, train_student
from tasks._context import Stage

_QUANTIZATION_SAMPLE_SIZE = 300  # posts that calibrate the int8 activation ranges


def run(stage: Stage) -> None:
    config = stage.load_config(DistilStage)
    paths = stage.paths
    transfer_set = pd.read_parquet(paths.get_build_path("teach/lessons.parquet"))
    classes = read_json(paths.get_build_path("teach/classes.json"))
    ngrams_directory = paths.model_directory / NGRAMS_DIRECTORY
    vectorizer = fit_ngram_vectorizer(transfer_set)
    vectorizer.save(ngrams_directory)

    gate_tensors, gate_predictions = fit_gate(transfer_set, classes, vectorizer)
    save_file(gate_tensors, ngrams_directory / GATE_FILE)
    gate_predictions.to_parquet(paths.get_build_path("distil/gate_trial.parquet"))

    float32_directory = paths.get_build_path("distil/float32")
    ngram_weights = train_student(
        transfer_set,
        classes,
        config.multi_label,
        vectorizer,
        config.student,
        config.seed,
        float32_directory,
    )
    save_file({"table": ngram_weights}, ngrams_directory / HEADS_FILE)

    sample_size = min(_QUANTIZATION_SAMPLE_SIZE, len(transfer_set))
    sample = transfer_set.sample(sample_size, random_state=config.seed)
    quantize_network(float32_directory, paths.get_build_path("distil/int8"), list(sample["masked"]))
    distil_multilingual_student(paths, config, classes)


def distil_multilingual_student(
    paths: ModelPaths, config: DistilStage, classes: dict[str, list[str]]
) -> None:
    posts = pd.read_parquet(paths.get_build_path("teach/multilingual.parquet"))
    if posts.empty:
        return
    predictions = train_multilingual_student(
        posts[posts["role"] == TRAIN],
        classes,
        config.multi_label,
        config.multilingual,
        config.student.label_share,
        config.seed,
        paths.get_build_path(f"distil/{MULTILINGUAL_DIRECTORY}"),
        CACHE_DIRECTORY,
    )
    predictions.to_parquet(paths.get_build_path("distil/multilingual_trial.parquet"))
