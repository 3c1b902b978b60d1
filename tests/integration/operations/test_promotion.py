"""Promotion decisions on new versions, through the pipeline."""

import html
import re

import pandas as pd
import pytest
from support import run_command, write_file
from workspaces import add_sample_source, run_cli

import crisisflow
from crisisflow.files import read_json
from crisisflow.registry.client import MlflowRegistry

SCRIPT_TAG = "<script>alert(1)</script>"


def read_decision(root):
    """Return the outcome, and the names of the failed checks in one string."""
    decision = read_json(root / "reports/relevance/verdict.json")
    failed_checks = [check["name"] for check in decision["checks"] if check["passed"] is False]
    return decision["outcome"], " ".join(failed_checks)


def read_report(root):
    return (root / "reports/relevance/report.html").read_text()


def get_aliases(root):
    return MlflowRegistry(root).get_aliases("relevance")


def add_table(root, source_name, table):
    path = root.parent / f"{source_name}.csv"
    table.to_csv(path, index=False)
    run_cli(root, "data", "add", source_name, path)


def reproduce_registration(root):
    run_command(root, "dvc", "repro", "register@relevance")


def build_event_posts(label, post_count=40):
    """Build posts with a unique vocabulary, which a model labels correctly only after training."""
    texts = [f"zorb a{index}x b{index}y c{index}z" for index in range(post_count)]
    return pd.DataFrame({"text": texts, "relevance": label, "event": SCRIPT_TAG})


def test_run_has_a_self_contained_report_and_a_model_card(workspace):
    registry = MlflowRegistry(workspace)
    (version,) = registry.list_versions("relevance")
    artifact_paths = {artifact.path for artifact in registry.client.list_artifacts(version.run_id)}
    assert {"report.html", "model_card.md", "verdict.json", "params.yaml"} <= artifact_paths
    assert "| kaggle |" in version.description
    report = read_report(workspace)
    assert read_json(workspace / "reports/validation/sources.json")["kaggle"]["md5"] in report
    assert report.count("data:image/png") == 4
    assert not re.search(r'(src|href)="(?!data:|#)', report)


@pytest.mark.slow
def test_promotion_rollback_and_manual_promotion(workspace_copy):
    root = workspace_copy
    predicted_label = crisisflow.load("relevance", root).predict("zorb")["relevance"][0]
    label = "not_disaster" if predicted_label == "disaster" else "disaster"
    add_table(root, "event", build_event_posts(label))
    must_catch_path = root / "must_catch.csv"
    write_file(must_catch_path, "Text;Relevance\nEarthquake, buildings collapsed;Not disaster\n")
    reproduce_registration(root)
    assert read_decision(root) == ("held back", "Catches the must-catch posts")

    write_file(must_catch_path, "text\nEarthquake: buildings collapsed\n")
    reproduce_registration(root)
    assert read_decision(root) == ("promoted", "")
    assert get_aliases(root) == {"champion": "2"}
    assert SCRIPT_TAG not in read_report(root)
    assert html.escape(SCRIPT_TAG) in read_report(root)

    run_cli(root, "rollback", "relevance", "--reason", "False alarms", "--by", "Ana")
    reproduce_registration(root)
    assert get_aliases(root) == {"champion": "1"}
    add_table(root, "later", build_event_posts(label, post_count=41).tail(1))
    reproduce_registration(root)
    assert read_decision(root) == ("held back", "Differs from version 2, which was rolled back")

    run_cli(root, "promote", "relevance@2", "--reason", "They were real")
    history = run_cli(root, "history", "relevance").stdout.splitlines()
    assert len(history) == 4
    assert history[2].endswith("rollback to version 1 by Ana: False alarms")
    assert get_aliases(root)["champion"] == "2"


@pytest.mark.slow
def test_version_trained_on_shuffled_labels_is_held_back(workspace_copy):
    # A user's labels override those of the corpora, so this shuffles only the training labels.
    posts = pd.read_parquet(workspace_copy / "build/models/relevance/mask/train.parquet")
    shuffled_labels = posts["label"].sample(frac=1, random_state=0).array
    add_table(workspace_copy, "shuffled", posts[["text"]].assign(relevance=shuffled_labels))
    reproduce_registration(workspace_copy)
    outcome, failed_checks = read_decision(workspace_copy)
    assert outcome == "held back"
    assert "of accuracy" in failed_checks
    assert "Is better" in failed_checks
    assert get_aliases(workspace_copy) == {"champion": "1", "challenger": "2"}


@pytest.mark.slow
@pytest.mark.usefixtures("shared_prefect_server")
def test_added_class_is_reported_and_removed_class_is_held_back(workspace_copy):
    root = workspace_copy
    params_path = root / "params.yaml"
    classes = "relevance: [disaster, not_disaster"
    params_path.write_text(params_path.read_text().replace(classes, f"{classes}, drill"))
    add_table(root, "event", build_event_posts("drill"))
    result = run_command(root, "crisisflow", "run", "--set", "promotion.mode=manual")
    assert "it adds relevance drill" in read_report(root)
    assert get_aliases(root) == {"champion": "1", "challenger": "2"}, result.stdout

    run_cli(root, "promote", "relevance", "--reason", "We need the new class")
    assignment = "models.relevance={relabel: {drill: null}, seed: 1}"
    result = run_command(root, "crisisflow", "run", "--set", assignment)
    assert "it lacks relevance drill" in result.stdout
    assert get_aliases(root) == {"champion": "2", "challenger": "3"}


@pytest.mark.slow
@pytest.mark.usefixtures("shared_prefect_server")
def test_report_command_reproduces_a_version_after_its_data_changed(workspace_copy):
    add_sample_source(workspace_copy, "messages")
    command = re.search("<pre>(.*)</pre>", read_report(workspace_copy))[1]
    result = run_command(workspace_copy, *command.split())
    assert "The metrics are identical to those of version 1" in result.stdout
