"""Compare the models, their members and their cascades in one table and one plot."""

from pathlib import Path
from typing import Any

from crisisflow.config.schema import CascadeConfig
from crisisflow.config.stages import CompareStage
from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.files import read_json
from crisisflow.paths import COMPARISON_DIRECTORY, ModelPaths
from tasks._context import Stage
from tasks._skipped import validate_not_all_skipped


def run(stage: Stage) -> None:
    config = stage.load_config(CompareStage)
    validate_not_all_skipped(Path(), config.models)  # so that `dvc repro` fails too
    rows_by_model = {name: _read_comparison_rows(name) for name in config.models}
    rows = [row for model_rows in rows_by_model.values() for row in model_rows]
    for name, cascade in config.cascades.items():
        if all(map(rows_by_model.get, cascade.models)):
            rows.append(_evaluate_cascade(name, cascade, config.seed))
        else:
            log.info("%s is skipped until these are trained: %s", name, ", ".join(cascade.models))
    if len(rows) < 2:
        stage.skip("there is nothing to compare")
        return

    import pandas as pd

    from crisisflow.evaluation.plots import save_comparison_plot

    table = pd.DataFrame(rows).dropna(axis=1, how="all")
    table.to_csv(COMPARISON_DIRECTORY / "table.csv", index=False)
    save_comparison_plot(rows, COMPARISON_DIRECTORY / "accuracy.png")
    log.info("the comparison is in %s", COMPARISON_DIRECTORY)


def _read_comparison_rows(model_name: str) -> list[dict[str, Any]]:
    """Return the model's rows, or an empty list if it has not run or was skipped."""
    path = ModelPaths(model_name).scores_file
    return read_json(path).get("rows", []) if path.exists() else []


def _evaluate_cascade(name: str, cascade: CascadeConfig, seed: int) -> dict[str, Any]:
    """Evaluate the two stages of `cascade` on the test set of its flat model."""
    import pandas as pd

    from crisisflow.evaluation.comparison import build_cascade_row
    from crisisflow.evaluation.ensemble import UNSEEN
    from crisisflow.inference.ensemble import EnsemblePredictor

    first_paths, second_paths, flat_paths = map(ModelPaths, cascade.models)
    flat_metrics = read_json(flat_paths.metrics_file)
    test_posts = pd.read_parquet(flat_paths.get_build_path("mask/test.parquet"))
    test_posts = test_posts[test_posts["unseen"] == (flat_metrics["judged_on"] == UNSEEN)]
    for paths in (first_paths, second_paths):
        training_posts = pd.read_parquet(
            paths.get_build_path("mask/train.parquet"), columns=["group"]
        )
        if test_posts.empty or test_posts["group"].isin(training_posts["group"]).any():
            raise CrisisflowError(
                f"cascades.{name}: {flat_paths.name} has no test posts, or {paths.name} trained on "
                "some. Give the three models one split, with test posts"
            )
    return build_cascade_row(
        name,
        EnsemblePredictor(first_paths.model_directory),
        EnsemblePredictor(second_paths.model_directory),
        test_posts,
        flat_metrics,
        seed,
    )
