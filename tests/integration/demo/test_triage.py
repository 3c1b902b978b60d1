"""The demo's distilled model: its transfer set, its selected variant and its predictions."""

import json
import subprocess

import pandas as pd
import pytest
from support import run_command, start_process
from workspaces import run_cli, set_params

import crisisflow
from crisisflow.files import read_json

TARGETS = ["relevance", "hazard", "need"]
TEST_SET_PATH = "build/models/triage/teach/exam.parquet"
PREDICT_SCRIPT = """
import sys, crisisflow
print(crisisflow.load(sys.argv[1]).predict(sys.argv[2:]).to_json(orient="records"))
assert not {"torch", "transformers", "mlflow"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def test_set(workspace):
    return pd.read_parquet(workspace / TEST_SET_PATH)


def predict_offline(model_directory, texts):
    """Score `texts` in a new process that has no Hugging Face cache."""
    variables = {"HF_HOME": str(model_directory.parent / "empty"), "HF_HUB_OFFLINE": "1"}
    command = "python", "-c", PREDICT_SCRIPT, model_directory.name, *texts
    result = run_command(model_directory.parent, *command, variables=variables)
    return pd.DataFrame(json.loads(result.stdout))


def test_transfer_set_excludes_test_posts_and_threshold_events(workspace, test_set):
    transfer_set = pd.read_parquet(workspace / "build/models/triage/teach/lessons.parquet")
    threshold = read_json(workspace / "reports/triage/metrics.json")["threshold"]
    assert not set(transfer_set["group"]) & set(test_set["group"])
    assert threshold["events"]
    assert not set(threshold["events"]) & set(transfer_set["event"])
    assert not set(threshold["events"]) & set(test_set.query("part != 'seen'")["event"])
    assert threshold["recall_reached"] >= threshold["recall_asked"] == 0.98


def test_metrics_match_the_registered_model(workspace, test_set):
    metrics = read_json(workspace / "reports/triage/metrics.json")
    unseen = test_set[test_set["part"] == "unseen_events"]
    results = crisisflow.load("triage", workspace).predict(unseen[["text"]])
    for target in TARGETS:
        predicted_labels = results[target][unseen["target"] == target].dropna()
        accuracy = (predicted_labels == unseen["label"][predicted_labels.index]).mean()
        assert metrics["targets"][target]["accuracy"] == pytest.approx(accuracy, abs=1e-4)
        assert metrics["validation"][target]["posts"] >= 10
    event_posts = unseen.query("target == 'relevance' and event == 'denholm_floods_2023'")
    is_positive = results["relevance"][event_posts.index] == "disaster"
    recall = is_positive[event_posts["label"] == "disaster"].mean()
    event_metrics = metrics["per_event"]["denholm_floods_2023"]
    assert event_metrics["share_to_read"] == round(is_positive.mean(), 4)
    assert event_metrics["recall"] == round(recall, 4)


def test_request_is_more_urgent_than_an_appeal_and_an_everyday_request(workspace):
    texts = ["we are trapped on the roof", "donate here", "can someone lend me a charger"]
    results = crisisflow.load("triage", workspace).predict(texts)
    assert list(results.loc[0, ["relevance", "request"]]) == ["disaster", "request"]
    assert results["urgency"][0] > 2 * results["urgency"][1:].max()
    metrics = read_json(workspace / "reports/triage/metrics.json")
    assert list(metrics["targets"]) == [*TARGETS, "priority", "request", "aid"]
    assert metrics["requests"]["messages_pleas"]["passed"] == 1


def test_score_does_not_depend_on_the_batch(workspace, test_set):
    texts = list(test_set["text"].unique())
    batch_results = crisisflow.load("triage", workspace).predict(texts)
    predictor = crisisflow.load("triage", workspace)  # a new one has no cached predictions
    single_results = pd.concat(map(predictor.predict, texts), ignore_index=True)
    pd.testing.assert_frame_equal(single_results, batch_results, atol=0.001)


def test_only_relevant_posts_get_a_need(workspace):
    texts = [
        "Flood water is in our house, send a boat",
        "Best pizza I have had all year, love this place",
        "Qué buena estuvo la película de anoche con mis amigos",
    ]
    results = crisisflow.load("triage", workspace).predict(texts)
    assert list(results["relevance"] == "disaster") == [True, False, True]
    assert list(results["need"].notna()) == [True, False, True]
    assert results["error"][:2].isna().all()
    assert "not in a language" in results["error"][2]
    assert results["need"][2] != "not_humanitarian"


def test_unusable_text_gets_an_error_and_no_label(workspace):
    results = crisisflow.load("triage", workspace).predict(["", "@ann", "x" * 10_001, "🙏", "NA"])
    assert list(results["relevance"].isna()) == [True, True, True, False, False]
    assert list(results["error"][:3].str[:8]) == ["no text", "no words", "the text"]


def test_export_scores_offline_without_torch(workspace, test_set, tmp_path):
    run_cli(workspace, "export", tmp_path / "triage")
    assert "not empty" in run_cli(workspace, "export", tmp_path, exit_code=1).stderr
    texts = list(test_set["text"][:20])
    expected = crisisflow.load("triage", workspace).predict(texts)["relevance_score"]
    assert list(predict_offline(tmp_path / "triage", texts)["relevance_score"]) == list(expected)


@pytest.mark.slow
def test_untrained_student_falls_back_to_ensembles_with_a_notice(
    workspace, workspace_copy, test_set, tmp_path
):
    set_params(
        workspace_copy,
        "distilled.triage.margin=0.01",
        "distilled.triage.student.learning_rate=1.0e-9",
    )
    run_command(workspace_copy, "python", "-m", "tasks", "configure")
    run_command(workspace_copy, "python", "-m", "tasks", "distil", "triage")
    result = run_command(workspace_copy, "python", "-m", "tasks", "ship", "triage")
    metrics = read_json(workspace_copy / "reports/triage/metrics.json")
    assert "falls back to float32" in result.stderr
    assert any("the slower ensemble scores relevance" in notice for notice in metrics["notices"])

    texts = list(test_set.loc[~test_set["uncovered"], "text"][:40])
    model_directory = (workspace_copy / "models/triage").rename(tmp_path / "fallback")
    results = predict_offline(model_directory, texts)
    scores = results["relevance_score"]
    positive_probabilities = scores.where(results["relevance"] == "disaster", 1 - scores)
    expected = crisisflow.load("relevance", workspace).predict_text_proba(texts)[:, 0]
    assert list(positive_probabilities) == pytest.approx(expected, abs=0.02)


def test_variant_selection_ignores_test_labels(workspace, workspace_copy, test_set):
    # With these labels every ensemble is always correct, and the student is mostly wrong.
    classes = read_json(workspace / "build/models/triage/teach/classes.json")
    wrong_labels = [
        label if target == "aid" else classes[target][classes[target].index(label) - 1]
        for target, label in zip(test_set["target"], test_set["label"], strict=True)
    ]
    test_set_path = workspace_copy / TEST_SET_PATH
    test_set_path.unlink()
    test_set.assign(label=wrong_labels, ensemble=wrong_labels).to_parquet(test_set_path)
    run_command(workspace_copy, "python", "-m", "tasks", "ship", "triage")

    metrics = read_json(workspace_copy / "reports/triage/metrics.json")
    assert metrics["targets"]["relevance"]["behind_ensemble"] > 0.5
    manifest_path = "models/triage/model.json"
    assert read_json(workspace_copy / manifest_path) == read_json(workspace / manifest_path)


def test_pipe_returns_each_result_before_the_next_line_is_sent(workspace):
    lines = [b'{"limit": 3}', b'{"id": 1, "text": "Flood"}', b"{oops", b'{"text": "Fire"}']
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    results = []
    with start_process(workspace, "crisisflow", "predict", "-", **pipes) as process:
        for line in lines:
            process.stdin.write(line + b"\n")
            results.append(json.loads(process.stdout.readline()))
        process.stdin.close()
        assert process.wait(timeout=60) == 0
    assert [bool(result["error"]) for result in results] == [True, False, True, False]
    assert results[2]["unread_line"] == "{oops"


def test_pipe_finds_the_text_column_of_each_line(workspace):
    command = "crisisflow", "predict", "-"
    lines = '{"text": "Flood"}\n{"Text": "Flood"}\n{"full_text": "Flood"}\n'
    assert "3 of 3" in run_command(workspace, *command, stdin=lines).stderr
    result = run_command(workspace, *command, stdin='{"body": "Flood"}\n', exit_code=1)
    assert "--text-column" in result.stderr
