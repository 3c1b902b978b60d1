"""Evaluate the saved model and the baseline, and write the predictions, metrics and plots."""

import pandas as pd

from crisisflow.config.stages import EvaluateStage
from crisisflow.console import log
from crisisflow.data.datasets import get_modalities, select_readable_posts
from crisisflow.evaluation.comparison import build_comparison_rows
from crisisflow.evaluation.ensemble import (
    OUT_OF_FOLD,
    EnsembleEvaluator,
    Metrics,
    summarize_metrics,
)
from crisisflow.evaluation.invariance import LocationInvarianceTest
from crisisflow.evaluation.plots import save_plots
from crisisflow.files import read_json, write_json
from crisisflow.inference.ensemble import EnsemblePredictor
from crisisflow.paths import CACHE_DIRECTORY, ModelPaths
from crisisflow.training.predictions import INVARIANCE_COLUMNS, PredictionBuilder
from crisisflow.workspace.integrity import ENSEMBLE_STAGES, verify_model_files
from tasks._artifacts import load_baseline, load_out_of_fold_scores
from tasks._context import Stage


def run(stage: Stage) -> None:
    config = stage.load_config(EvaluateStage)
    paths = stage.paths
    verify_model_files(paths, ENSEMBLE_STAGES)
    predictor = EnsemblePredictor(paths.model_directory, CACHE_DIRECTORY)
    manifest = predictor.manifest
    predictions = _build_predictions(paths, config, predictor)
    evaluator = EnsembleEvaluator(
        manifest.classes, config.seed, manifest.is_multi_label, manifest.thresholds, manifest.metric
    )
    metrics = {
        "target": manifest.target,
        "protocol": config.protocol,
        **evaluator.compute_metrics(predictions),
        **_evaluate_without_duplicates(paths, evaluator, predictions),
        **LocationInvarianceTest(predictor, config.seed).compute_metrics(predictions),
        "search": read_json(paths.get_build_path("tune/search.json")),
        "vote": read_json(paths.get_build_path("vote/choice.json")),
        "data": read_json(paths.get_build_path("split/counts.json")),
    }
    if metrics["metric"] not in metrics:
        log.warning(
            "%s is undefined, because the evaluated posts (%s) lack a class that it needs",
            manifest.metric,
            metrics["judged_on"].replace("_", " "),
        )
    predictions.drop(columns=INVARIANCE_COLUMNS).to_parquet(paths.predictions_file, index=False)
    write_json(paths.scores_file, {"rows": list(build_comparison_rows(stage.model_name, metrics))})
    write_json(paths.metrics_file, metrics)
    write_json(paths.report_directory / "summary.json", summarize_metrics(metrics))
    save_plots(
        stage.model_name, predictions, metrics, manifest.classes, paths.report_directory / "plots"
    )
    log.info("wrote metrics to %s", paths.metrics_file)


def _evaluate_without_duplicates(
    paths: ModelPaths, evaluator: EnsembleEvaluator, predictions: pd.DataFrame
) -> Metrics:
    """Evaluate the test posts that have no duplicate in training, if others have one."""
    training_posts = pd.read_parquet(paths.get_build_path("mask/train.parquet"), columns=["group"])
    test_posts = predictions[predictions["part"] != OUT_OF_FOLD]
    has_duplicate = test_posts["group"].isin(training_posts["group"])
    if has_duplicate.all() or not has_duplicate.any():
        return {}
    return {"without_duplicates": evaluator.compute_slice_metrics(test_posts[~has_duplicate])}


def _build_predictions(
    paths: ModelPaths, config: EvaluateStage, predictor: EnsemblePredictor
) -> pd.DataFrame:
    """Return the out-of-fold predictions, followed by those for the test posts."""
    manifest = predictor.manifest
    out_of_fold = load_out_of_fold_scores(paths)
    # If a member was skipped, some posts may have no input for the remaining members.
    is_scorable = get_modalities(out_of_fold.posts, manifest.input_fields) != ""
    if not is_scorable.all():
        log.info("%d posts are not evaluated: no member uses their inputs", (~is_scorable).sum())
    out_of_fold = out_of_fold.select_posts(is_scorable)
    builder = PredictionBuilder(
        manifest, out_of_fold.posts, out_of_fold.members, out_of_fold.baseline
    )
    tables = [builder.predict_out_of_fold()]

    test_posts = pd.read_parquet(paths.get_build_path("mask/test.parquet"))
    test_posts = select_readable_posts(test_posts, manifest.input_fields)
    if len(test_posts):
        baseline = load_baseline(paths, config.baseline, manifest)
        tables.append(builder.predict_test_posts(test_posts, predictor, baseline))
    return pd.concat(tables, ignore_index=True)
