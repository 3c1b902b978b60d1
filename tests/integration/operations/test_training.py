"""Which stages and models a training run executes, skips and reports."""

import shutil
from random import Random

import pandas as pd
import pytest
from support import run_command, write_file
from workspaces import add_sample_source, copy_workspace, set_params

import crisisflow
from crisisflow.config.loading import read_raw_config, write_raw_config
from crisisflow.files import read_json, write_json
from crisisflow.registry.client import MlflowRegistry
from tasks import configure, vote
from tasks._context import Stage

pytestmark = pytest.mark.usefixtures("shared_prefect_server")
AUTO_RULES = ("mean", "majority")


@pytest.fixture(scope="module")
def run_with_skipped_models(workspace, prefect_variables, tmp_path_factory):
    """Add two models that have no labeled posts to a copy, and run it."""
    root = copy_workspace(workspace, tmp_path_factory.mktemp("skipped") / "copy")
    set_params(
        root,
        "models.hazard={target: hazard, sources: [kaggle]}",
        "models.damage={target: damage, labels: photo, members: [photo]}",
    )
    return root, run_command(root, "crisisflow", "run", variables=prefect_variables)


def test_run_lists_its_sources_and_skips_models_without_labels(run_with_skipped_models):
    root, result = run_with_skipped_models
    assert "Sources: crisislex, kaggle, team" in result.stderr
    assert "hazard: skipped, because none of its sources has hazard labels" in result.stdout
    assert "damage: skipped" in result.stdout
    assert not MlflowRegistry(root).list_versions("hazard")


def test_run_fails_if_all_requested_models_are_skipped(run_with_skipped_models, tmp_path):
    root = copy_workspace(run_with_skipped_models[0], tmp_path / "copy")
    result = run_command(root, "crisisflow", "run", "hazard", "damage", exit_code=1)
    error = result.stderr.splitlines()[-1]
    assert "no model was trained: hazard was skipped, because none of its sources" in error
    assert "damage was skipped, because" in error


def test_dvc_repro_fails_if_all_models_are_skipped(run_with_skipped_models, tmp_path):
    root = copy_workspace(run_with_skipped_models[0], tmp_path / "copy")
    params = read_raw_config(root / "params.yaml")
    params["models"] = {"hazard": params["models"]["hazard"]}
    write_raw_config(root / "params.yaml", params)
    result = run_command(root, "dvc", "repro", exit_code=255)
    assert "no model was trained: hazard was skipped, because" in result.stderr


def test_validation_report_accounts_for_every_row(workspace):
    counts = read_json(workspace / "reports/validation/counts.json")["team"]
    assert counts == {"rows": 3, "set_aside": 1, "repeats_merged": 0, "posts": 2}
    assert "labels.csv,4,no text" in (workspace / "reports/validation/set_aside.csv").read_text()


def test_invalid_source_fails_the_run_and_keeps_the_champion(workspace_copy):
    source_directory = workspace_copy / "data/raw/team"
    table = (source_directory / "labels.csv").read_text()
    write_file(source_directory / "more.csv", table + "Oh;disastr")
    result = run_command(workspace_copy, "crisisflow", "run", exit_code=1)
    assert "more.csv, line 5: unknown label 'disastr'" in result.stderr
    assert crisisflow.load("relevance", workspace_copy).predict("flood")["error"].isna().all()


def test_register_imports_mlflow_only_if_a_report_is_missing(workspace_copy):
    def imports_mlflow(*stage):
        result = run_command(workspace_copy, "python", "-X", "importtime", "-m", "tasks", *stage)
        return " mlflow\n" in result.stderr

    assert not imports_mlflow("register", "relevance")
    assert not imports_mlflow("record")
    report_path = workspace_copy / "reports/relevance/report.html"
    report_path.unlink()
    assert imports_mlflow("register", "relevance")
    assert report_path.exists()


def find_disputed_posts(root, temporary_directory):
    """Return texts on which `AUTO_RULES` disagree, with a column of labels for each rule."""
    train = pd.read_parquet(root / "build/models/relevance/mask/train.parquet")
    words = [word for word in " ".join(train["clean"]).lower().split() if word.isalpha()]
    posts = pd.DataFrame(
        {"text": [" ".join(Random(seed).sample(words, 4)) for seed in range(2000)]}
    )
    for rule in AUTO_RULES:
        model_directory = shutil.copytree(root / "models/relevance", temporary_directory / rule)
        manifest = read_json(model_directory / "model.json")
        del manifest["adapter"]  # the rule is selected before the adapter is fitted
        manifest["voting"]["rule"] = rule
        write_json(model_directory / "model.json", manifest)
        posts[rule] = crisisflow.load(model_directory).predict(posts)["relevance"]
    return posts[posts["mean"] != posts["majority"]].dropna()


def test_auto_vote_selects_the_rule_with_the_best_holdout_accuracy(
    workspace_copy, tmp_path, monkeypatch
):
    monkeypatch.chdir(workspace_copy)
    build_directory = workspace_copy / "build/models/relevance"
    set_params(workspace_copy, "vote.rule=mean")
    configure.run(Stage("configure"))
    vote.run(Stage("vote", "relevance"))
    disputed = find_disputed_posts(workspace_copy, tmp_path).head(20)
    assert len(disputed) >= 5
    holdout = pd.read_parquet(build_directory / "mask/train.parquet").head(len(disputed))
    holdout = holdout.assign(masked=disputed["text"].array)

    set_params(workspace_copy, "vote.rule=auto")
    configure.run(Stage("configure"))
    for expected_rule in AUTO_RULES:
        labeled_holdout = holdout.assign(label=disputed[expected_rule].array)
        labeled_holdout.to_parquet(build_directory / "mask/vote.parquet")
        vote.run(Stage("vote", "relevance"))
        assert read_json(build_directory / "vote/choice.json") == {
            "rule": expected_rule,
            "holdout_accuracy": {rule: float(rule == expected_rule) for rule in AUTO_RULES},
        }
        manifest = read_json(workspace_copy / "models/relevance/model.json")
        assert manifest["voting"]["rule"] == expected_rule


@pytest.mark.slow
def test_changed_param_reruns_only_the_affected_model(workspace, workspace_copy):
    root = workspace_copy
    add_sample_source(root, "humaid")
    set_params(
        root,
        "architectures.tfidf.space={}",
        "search.trials=0",
        "models.need={target: need, split: {protocol: official, folds: 3}, vote: {rule: auto}}",
    )
    run_command(root, "crisisflow", "run")
    vote_metrics = read_json(root / "reports/need/metrics.json")["vote"]
    accuracies = vote_metrics["holdout_accuracy"]
    assert accuracies[vote_metrics["rule"]] == max(accuracies.values())
    registry = MlflowRegistry(root)
    relevance_versions = registry.list_version_numbers("relevance")

    result = run_command(root, "crisisflow", "run", "--set", "models.need.architectures.tfidf.c=1")

    stages = {line for line in result.stderr.splitlines() if "@" in line and " " not in line}
    assert stages == {
        "register@relevance",
        *(f"{stage}@need" for stage in ("tune", "train", "vote", "evaluate", "register")),
    }
    assert registry.get_aliases("need") == {"champion": "1", "challenger": "2"}
    assert "version 2 did not replace version 1" in result.stdout
    assert registry.list_version_numbers("relevance") == relevance_versions
    assert crisisflow.load("need", root).manifest.members["tfidf"].c == 5
    assert crisisflow.load("need@latest", root).manifest.members["tfidf"].c == 1
    assert MlflowRegistry(workspace).list_model_names() == ["relevance"]
