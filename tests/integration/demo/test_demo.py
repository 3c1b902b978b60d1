"""The demo's workspace, with a real encoder and a real NER model."""

import re

import pandas as pd
import pytest
from safetensors.numpy import load_file
from support import ROOT, run_command
from workspaces import init_workspace

import crisisflow
from crisisflow.files import list_files, read_json
from crisisflow.registry.client import MlflowRegistry

MODEL_NAMES = ["relevance", "hazard", "need"]
ALL_MODEL_NAMES = [*MODEL_NAMES, "priority", "request", "aid"]
ALWAYS_CHANGED_STAGES = {
    "configure",
    *(f"register@{name}" for name in ALL_MODEL_NAMES),
    "release@triage",
    "record",
}
PYFUNC_SCRIPT = """
import sys, mlflow, pandas as pd
mlflow.set_tracking_uri("sqlite:///mlflow.db")
model = mlflow.pyfunc.load_model("models:/relevance@champion")
model.predict(pd.read_parquet(sys.argv[1])).to_parquet(sys.argv[2])
import crisisflow
assert "mlruns" in crisisflow.__file__, "the model must run the code that it was logged with"
"""


def read_metrics(root, model_name):
    return read_json(root / f"reports/{model_name}/metrics.json")


def list_runs(root):
    registry = MlflowRegistry(root)
    return registry.client.search_runs([registry.experiment_id])


def run_dvc_repro(root):
    """Return the names of the stages that ran."""
    lines = run_command(root, "dvc", "repro").stdout.splitlines()
    return {line.split("'")[1] for line in lines if line.startswith("Running stage")}


def read_test_predictions(root, model_name):
    """Join the predictions of the `evaluate` stage to the raw text of the test posts."""
    predictions = pd.read_parquet(root / f"reports/{model_name}/predictions.parquet")
    posts = pd.read_parquet(root / "build/posts.parquet", columns=["source", "id", "text"])
    return predictions[predictions["part"] != "out_of_fold"].merge(posts)


def test_wheel_environment_imports_nothing_from_the_checkout(
    wheel_environment, run_installed, tmp_path
):
    script = "import crisisflow, flows, sys, tasks; print(flows, tasks, crisisflow, sys.path)"
    output = run_installed(tmp_path, "python", "-c", script).stdout
    assert output.count(f"from '{wheel_environment}") == 3
    assert repr(str(ROOT)) not in output


def test_demo_prints_predictions_and_no_library_logs(demo_run):
    _, result = demo_run
    assert result.stdout.count("relevance: ") == result.stdout.count("urgency: ") == 5
    assert result.stdout.count("hazard: ") == result.stdout.count("need: ") == 4
    help_request = result.stdout.partition("in Marikina")[2].partition("\n\n")[0]
    for pattern in ("request: +request", "aid: .*rescue", "place: +Marikina"):
        assert re.search(pattern, help_request)
    assert "model-written" in result.stdout
    for fragment in ("warn", "error", "\r", "info"):
        assert fragment not in result.stderr.lower()


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_training_set_has_no_duplicate_of_a_test_post(workspace, model_name):
    train = pd.read_parquet(workspace / f"build/models/{model_name}/mask/train.parquet")
    test = pd.read_parquet(workspace / f"build/models/{model_name}/mask/test.parquet")
    assert len(test) > 50
    # A tweet has one id in all sources, and a row number identifies a post only in its own.
    train_ids, test_ids = (
        set(posts["id"].where(posts["id"].str.len() > 10, posts["source"] + posts["id"]))
        for posts in (train, test)
    )
    assert not train_ids & test_ids
    # Brute-force Jaccard similarity is independent of the deduplication under test.
    train_words = [set(text.lower().split()) for text in train["clean"]]
    test_words = [set(text.lower().split()) for text in test["clean"]]
    assert max(len(a & b) / len(a | b) for a in train_words for b in test_words) < 0.7


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_registered_model_reproduces_evaluated_predictions(workspace, model_name):
    posts = read_test_predictions(workspace, model_name)[::-1]
    results = crisisflow.load(model_name, workspace).predict(list(posts["text"]))
    assert list(results[model_name]) == list(posts["predicted"])
    expected_scores = pytest.approx(posts["predicted_score"], abs=0.005)
    assert list(results[f"{model_name}_score"]) == expected_scores
    unseen = posts[posts["part"] == "unseen_events"]
    accuracy = (unseen["predicted"] == unseen["label"]).mean()
    assert read_metrics(workspace, model_name)["accuracy"] == pytest.approx(accuracy, abs=1e-4)


def test_multi_task_models_share_all_weights_but_their_heads(workspace):
    relevance, request = (
        load_file(workspace / f"models/{name}/members/encoder/fold-0.safetensors")
        for name in ("relevance", "request")
    )
    different_names = {name for name in relevance if (relevance[name] != request[name]).any()}
    assert different_names == {"head.weight", "head.bias"}


def test_pyfunc_model_scores_raw_posts(workspace, tmp_path):
    posts = read_test_predictions(workspace, "relevance")
    input_path = tmp_path / "input.parquet"
    output_path = tmp_path / "output.parquet"
    posts[["text"]].to_parquet(input_path)
    run_command(workspace, "python", "-c", PYFUNC_SCRIPT, input_path, output_path)
    assert list(pd.read_parquet(output_path)["relevance"]) == list(posts["predicted"])


def test_parent_run_has_child_runs_provenance_metrics_and_plots(workspace):
    registry = MlflowRegistry(workspace)
    parent = registry.client.get_run(registry.list_versions("relevance")[0].run_id)
    child_kinds = [
        run.data.tags["crisisflow.kind"]
        for run in list_runs(workspace)
        if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    ]
    assert sorted(child_kinds) == ["fold"] * 2 * 5 + ["trial"] * 3
    commit = run_command(workspace, "git", "rev-parse", "HEAD").stdout.strip()
    assert parent.data.tags["mlflow.source.git.commit"] == commit
    assert parent.data.tags["data.kaggle.md5"] in (workspace / "data/raw/kaggle.dvc").read_text()
    assert parent.data.params["mask.mode"] == "lexicon"
    assert parent.data.metrics["f1_macro"] == read_metrics(workspace, "relevance")["f1_macro"]
    assert len(registry.client.list_artifacts(parent.info.run_id, "plots")) == 3
    assert not {".pkl", ".bin"} & {path.suffix for path in list_files(workspace / "mlruns")}


def test_dvc_repro_after_run_trains_and_registers_nothing(workspace_copy):
    run_count = len(list_runs(workspace_copy))
    assert run_dvc_repro(workspace_copy) == ALWAYS_CHANGED_STAGES
    assert len(list_runs(workspace_copy)) == run_count
    assert len(MlflowRegistry(workspace_copy).list_versions("relevance")) == 1
    assert "f1_macro" in run_command(workspace_copy, "dvc", "metrics", "show").stdout


@pytest.mark.slow
def test_clone_gets_metrics_and_registry_without_training(workspace, workspace_copy, tmp_path):
    identity = "-c", "user.name=test", "-c", "user.email=test@localhost"
    run_command(workspace_copy, "dvc", "remote", "add", "--default", "team", tmp_path / "remote")
    run_command(workspace_copy, "dvc", "push")
    run_command(workspace_copy, "git", "add", "--all")
    run_command(workspace_copy, "git", *identity, "commit", "--message", "Train")

    clone = tmp_path / "clone"
    run_command(tmp_path, "git", "clone", workspace_copy, clone)
    run_command(clone, "dvc", "pull")
    assert run_dvc_repro(clone) <= ALWAYS_CHANGED_STAGES
    for model_name in [*MODEL_NAMES, "triage"]:
        assert read_metrics(clone, model_name) == read_metrics(workspace, model_name)
        assert MlflowRegistry(clone).get_aliases(model_name) == {"champion": "1"}
    assert not run_command(clone, "git", "status", "--porcelain").stdout


@pytest.mark.slow
def test_dvc_repro_in_a_new_workspace_matches_the_flow(workspace, tmp_path):
    init_workspace(
        tmp_path,
        "demo",
        "kaggle",
        "crisislex",
        "humaid",
        "crisismmd",
        "messages",
        "idrisi",
        "trecis",
    )
    run_command(tmp_path, "dvc", "repro", "evaluate@relevance")
    assert read_metrics(tmp_path, "relevance") == read_metrics(workspace, "relevance")
    weights_path = "models/relevance/members/encoder/fold-4.safetensors"
    assert (tmp_path / weights_path).read_bytes() == (workspace / weights_path).read_bytes()
