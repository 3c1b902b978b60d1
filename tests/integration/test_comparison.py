"""A cascade and a flat model, compared on one split, as in recipe `paper-c`."""

import pandas as pd
import pytest
from support import run_command
from workspaces import init_workspace

import crisisflow
from crisisflow.files import read_json
from crisisflow.registry.client import MlflowRegistry

pytestmark = pytest.mark.slow
ASSIGNMENTS = [
    "sources=all",
    "members=[tfidf, keywords]",
    "normalise.stem=true",
    "languages=[en]",
    "split={folds: 3, test_share: 0.3}",
]


@pytest.fixture(scope="module")
def workspace(build_once, prefect_variables):
    def train(directory):
        root = init_workspace(directory / "workspace", "paper-c", "crisislex", "messages")
        options = [f"--set={assignment}" for assignment in ASSIGNMENTS]
        return run_command(root, "crisisflow", "run", *options, variables=prefect_variables)

    directory, _ = build_once("comparison", train)
    return directory / "workspace"


def test_table_lists_models_members_and_the_cascade(workspace):
    table = pd.read_csv(workspace / "reports/comparison/table.csv").fillna({"member": ""})
    model_rows = [
        (model_name, member_name)
        for model_name in ("step-1", "step-2", "flat")
        for member_name in ("", "tfidf", "keywords")
    ]
    rows = list(zip(table["model"], table["member"], strict=True))
    assert rows == [*model_rows, ("two-step", "")]
    assert table["accuracy"][6] == read_json(workspace / "reports/flat/metrics.json")["accuracy"]


def test_cascade_metrics_match_its_registered_steps(workspace):
    posts = pd.read_parquet(workspace / "build/models/flat/mask/test.parquet")[["text", "label"]]
    for model_name in ("step-1", "step-2"):
        posts = crisisflow.load(model_name, workspace).predict(posts)
    is_relevant = posts["relevance"] == "disaster"
    predicted_labels = posts["need"].where(is_relevant, "not_disaster")
    row = pd.read_csv(workspace / "reports/comparison/table.csv").iloc[-1]
    assert row["accuracy"] == pytest.approx((predicted_labels == posts["label"]).mean(), abs=1e-4)
    assert row["members_per_post"] == pytest.approx(2 + 2 * is_relevant.mean(), abs=0.01)


def test_inference_normalization_matches_training(workspace):
    posts = pd.read_parquet(workspace / "build/models/flat/mask/test.parquet")
    preprocessed = crisisflow.load("flat", workspace).preprocess_texts(list(posts["text"]))
    assert [post.text for post in preprocessed] == list(posts["masked"]) != list(posts["clean"])


def test_unsupported_language_is_flagged_and_never_negative(workspace):
    texts = ["Happy birthday to my cousin", "Happy birthday 生日快乐，祝你今天玩得开心，朋友"]
    results = crisisflow.load("step-1", workspace).predict(texts)
    assert list(results["relevance"]) == ["not_disaster", "disaster"]
    assert results["relevance_score"][1] >= 0.5
    assert list(results["error"].fillna("")) == ["", "not in a language that the model covers (en)"]


def test_comparison_is_logged_to_mlflow_once(workspace):
    result = run_command(workspace, "python", "-X", "importtime", "-m", "tasks", "record")
    assert " mlflow\n" not in result.stderr
    registry = MlflowRegistry(workspace)
    (run,) = registry.client.search_runs([registry.experiment_id], "run_name = 'comparison'")
    artifact_paths = {artifact.path for artifact in registry.client.list_artifacts(run.info.run_id)}
    assert artifact_paths == {"table.csv", "accuracy.png"}
