"""Select a distilled model's thresholds and variant, save its manifest, and evaluate it."""

import shutil

import pandas as pd

from crisisflow.config.distillation_stages import ShipStage
from crisisflow.console import log
from crisisflow.data.protocols import TEST, TRAIN
from crisisflow.evaluation.ensemble import OUT_OF_FOLD
from crisisflow.evaluation.languages import compute_language_metrics
from crisisflow.evaluation.plots import save_workload_plot
from crisisflow.evaluation.triage import (
    compute_triage_metrics,
    predict_test_set,
    summarize_triage_metrics,
)
from crisisflow.files import read_json, write_json
from crisisflow.inference.triage import TriagePredictor
from crisisflow.inference.triage_manifest import (
    MULTILINGUAL_DIRECTORY,
    NETWORK_DIRECTORY,
    RELEVANCE,
    MultilingualRules,
    TriageManifest,
)
from crisisflow.models.onnx_runtime import MemoizedOnnxNetwork
from crisisflow.paths import ModelPaths
from crisisflow.training.distillation.adapters import fit_student_adapters
from crisisflow.training.distillation.decisions import load_label_thresholds
from crisisflow.training.distillation.multilingual_rules import select_multilingual_rules
from crisisflow.training.distillation.selection import VariantSelector, copy_network
from tasks._context import Stage


def run(stage: Stage) -> None:
    config = stage.load_config(ShipStage)
    paths = stage.paths
    counts = read_json(paths.get_build_path("teach/counts.json"))
    classes = read_json(paths.get_build_path("teach/classes.json"))
    selector = _create_selector(paths, config)
    manifest = TriageManifest(
        clean=config.clean,
        languages=config.languages,
        classes=classes,
        precision="int8",
        label_thresholds=load_label_thresholds(selector.teacher_directories, classes),
    )
    copy_network(paths.get_build_path("distil"), paths.model_directory, manifest)
    multilingual_set = pd.read_parquet(paths.get_build_path("teach/multilingual.parquet"))
    multilingual_test_set = multilingual_set[multilingual_set["role"] == TEST]
    # These stay out of `manifest` until the first student's rules are selected on its languages.
    multilingual: dict[str, MultilingualRules] = {}
    if len(multilingual_set):
        multilingual["multilingual"] = _ship_multilingual_student(
            paths, config, manifest, multilingual_test_set
        )

    adaptation_posts = pd.read_parquet(paths.get_build_path("teach/local.parquet"))
    if len(adaptation_posts):
        student = TriagePredictor(
            paths.model_directory, manifest=manifest.model_copy(update=multilingual)
        )
        transfer_set = pd.read_parquet(paths.get_build_path("teach/lessons.parquet"))
        adapters, adaptation_posts = fit_student_adapters(student, adaptation_posts, transfer_set)
        manifest = manifest.model_copy(update={"adapters": adapters})

    gate_predictions = pd.read_parquet(paths.get_build_path("distil/gate_trial.parquet"))
    manifest, gate_metrics = selector.select_gate(manifest, gate_predictions)
    selection = selector.select_variant(manifest)
    manifest = selection.manifest.model_copy(update=multilingual)
    manifest.save(paths.model_directory)

    # The model is final before the test set is read, and is evaluated as users will load it.
    test_set = pd.read_parquet(paths.get_build_path("teach/exam.parquet"))
    network = MemoizedOnnxNetwork(paths.model_directory / NETWORK_DIRECTORY)
    predictor = TriagePredictor(paths.model_directory, network=network)
    predictions = predict_test_set(predictor, test_set)
    metrics = compute_triage_metrics(predictions, manifest, config.shipping.macro_f1, config.seed)
    metrics |= {
        "threshold": selection.threshold_metrics,
        "gate": gate_metrics,
        "validation": selection.validation_metrics,
        "notices": counts["notices"] + selector.notices,
        "data": {"sources": counts["sources"]},
    }
    if len(multilingual_test_set):
        training_events = multilingual_set.loc[multilingual_set["role"] == TRAIN, "event"]
        metrics["languages"] = compute_language_metrics(
            predictor, multilingual_test_set, training_events, config.seed
        )
    uses_network = ~adaptation_posts["target"].isin(manifest.ensembles)
    adaptation_posts[uses_network].to_parquet(paths.get_build_path("ship/new_labels.parquet"))
    predictions.to_parquet(paths.predictions_file, index=False)
    write_json(paths.metrics_file, metrics)
    write_json(paths.report_directory / "summary.json", summarize_triage_metrics(metrics))
    save_workload_plot(stage.model_name, metrics, paths.report_directory / "plots")
    log.info("wrote metrics to %s", paths.metrics_file)


def _ship_multilingual_student(
    paths: ModelPaths, config: ShipStage, manifest: TriageManifest, test_posts: pd.DataFrame
) -> MultilingualRules:
    """Copy the multilingual student into the model's directory, and select its rules."""
    shutil.copytree(
        paths.get_build_path(f"distil/{MULTILINGUAL_DIRECTORY}"),
        paths.model_directory / NETWORK_DIRECTORY / MULTILINGUAL_DIRECTORY,
        copy_function=shutil.copyfile,
    )
    predictions = pd.read_parquet(paths.get_build_path("distil/multilingual_trial.parquet"))
    return select_multilingual_rules(
        manifest, predictions, test_posts, config.multilingual, config.shipping
    )


def _create_selector(paths: ModelPaths, config: ShipStage) -> VariantSelector:
    teacher_paths = {
        target: ModelPaths(model_name) for target, model_name in config.teachers.items()
    }
    teacher_predictions = pd.read_parquet(teacher_paths[RELEVANCE].predictions_file)
    return VariantSelector(
        model_directory=paths.model_directory,
        networks_directory=paths.get_build_path("distil"),
        teacher_directories={
            target: teacher.model_directory for target, teacher in teacher_paths.items()
        },
        config=config.shipping,
        holdout=pd.read_parquet(paths.get_build_path("teach/holdout.parquet")),
        teacher_predictions=teacher_predictions[teacher_predictions["part"] == OUT_OF_FOLD],
        seed=config.seed,
    )
