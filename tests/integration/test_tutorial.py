"""The commands of docs/tutorial.md, and what they leave in the workspace and in MLflow."""

import json
import re
import shutil
import subprocess
from types import SimpleNamespace

import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score
from support import ROOT, find_free_port, run_command, start_process
from workspaces import copy_workspace

from crisisflow.files import list_files, read_json
from crisisflow.registry.client import MlflowRegistry


def read_shell_blocks():
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    return re.findall(r"(?ms)^```sh\n(.*?)^```", page)


def read_registry_state(root):
    registry = MlflowRegistry(root)
    return registry.list_version_numbers("topic"), registry.get_aliases("topic")


def find_run(root, name):
    (run,) = MlflowRegistry(root).search_runs(f"run_name = '{name}'")
    return run


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory, prefect_variables):
    """Run each block in a shell. `states` has the registry after each one that follows `init`."""
    clone = tmp_path_factory.mktemp("tutorial") / "clone"
    shutil.copytree(ROOT / "docs/tutorial", clone / "docs/tutorial")
    root = clone.parent / "tutorial"
    port = str(find_free_port())
    outputs = {}
    states = {}
    for block in read_shell_blocks():
        script = block.replace("8000", port)
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        directory = root if root.exists() else clone
        with start_process(
            directory, "bash", "-ec", script, variables=prefect_variables, **options
        ) as shell:
            outputs[block], _ = shell.communicate(timeout=1200)
        assert shell.returncode == 0, outputs[block]
        assert "Traceback" not in outputs[block]
        if (root / "mlflow.db").exists():
            states[block] = read_registry_state(root)
    return SimpleNamespace(root=root, outputs=outputs, states=states)


def select_block(values_by_block, command):
    return next(value for block, value in values_by_block.items() if command in block)


def test_evaluate_agrees_with_the_scored_file(tutorial):
    champion = read_registry_state(tutorial.root)[1]["champion"]
    metrics = read_json(tutorial.root / "comparison.json")["models"][f"topic@{champion}"]
    scored = pd.read_csv(tutorial.root / "scored.csv").dropna(subset="Topic")
    labels = scored["Topic"].str.lower()
    assert metrics["accuracy"] == round(accuracy_score(labels, scored["topic"]), 4)
    assert metrics["f1_macro"] == round(f1_score(labels, scored["topic"], average="macro"), 4)
    assert metrics["excluded_rows"] == {"no label": 1}
    assert metrics["trained_on"]["posts"] > 0
    assert metrics["trained_on"]["near_duplicate_coverage"] == 1


def test_evaluate_has_the_keys_of_a_training_run(tutorial):
    training_keys = read_json(tutorial.root / "reports/topic/metrics.json").keys()
    missing_keys = training_keys - read_json(tutorial.root / "metrics.json").keys()
    missing_keys -= {"roc_auc_within_events"}  # it needs several events
    assert missing_keys <= {"baseline", "protocol", "search", "vote", "data", "place_swap"}


def test_evaluations_are_logged_and_compared(tutorial):
    comparison = read_json(tutorial.root / "comparison.json")
    assert {item["reference"] for item in comparison["comparisons"]} == {"topic@1"}
    run = find_run(tutorial.root, "topic@2 on new_event.csv")
    assert run.data.metrics["accuracy"] == comparison["models"]["topic@2"]["accuracy"]
    assert [item.dataset.name for item in run.inputs.dataset_inputs] == ["new_event.csv"]


def test_experiment_is_logged_and_registered_only_once_applied(tutorial):
    assert select_block(tutorial.states, "dvc exp run") == ([1], {"champion": "1"})
    assert select_block(tutorial.states, "dvc exp apply")[0] == [1, 2]
    assert "train@topic" not in select_block(tutorial.outputs, "dvc exp apply")
    experiment_run = find_run(tutorial.root, "topic (strong)")
    assert experiment_run.data.params["architectures.tfidf.c"] == "0.1"
    assert experiment_run.data.params == find_run(tutorial.root, "topic@2").data.params


def test_training_run_has_its_duration_system_metrics_and_datasets(tutorial):
    run = find_run(tutorial.root, "topic@1")
    metrics = run.data.metrics
    stages = ("split", "mask", "tune", "train", "vote", "evaluate")
    stage_seconds = sum(metrics[f"seconds.{stage}"] for stage in stages)
    assert (run.info.end_time - run.info.start_time) / 1000 > stage_seconds - 0.3 > 0
    assert metrics["system/stage_memory_megabytes"] > 50
    assert metrics["system/stage_cpu_cores"] > 0
    datasets = {item.dataset.name: item.dataset for item in run.inputs.dataset_inputs}
    assert datasets.keys() == {"topic-training", "topic-test"}
    next_inputs = find_run(tutorial.root, "topic@2").inputs.dataset_inputs
    assert {item.dataset.name: item.dataset for item in next_inputs} == datasets


def test_mlflow_store_has_no_text_of_a_post(tutorial):
    root = tutorial.root
    content = b"".join(path.read_bytes() for path in list_files(root / "mlruns"))
    content += (root / "mlflow.db").read_bytes()
    texts = pd.concat(pd.read_csv(root / name)["Text"] for name in ("labeled.csv", "new_event.csv"))
    assert [text for text in texts if text.encode() in content] == []


def test_served_model_answers(tutorial):
    output = select_block(tutorial.outputs, "curl")
    response, _ = json.JSONDecoder().raw_decode(output, output.index('{"'))
    assert response["predictions"][0]["topic"] == "disaster"


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--temp", "--queue"])
def test_experiment_in_a_copy_is_logged_to_the_workspace(tutorial, option, tmp_path):
    root = copy_workspace(tutorial.root, tmp_path / "copy")
    initial_state = read_registry_state(root)
    run_command(root, "git", "add", "--all")  # DVC copies no untracked file
    identity = "-c", "user.name=Tester", "-c", "user.email=tester@example.org"
    run_command(root, "git", *identity, "commit", "--message", "Train")
    assignment = "architectures.tfidf.c=50"
    run_command(root, "dvc", "exp", "run", option, "--name", "c50", "--set-param", assignment)
    if option == "--queue":
        run_command(root, "dvc", "exp", "run", "--run-all")
    assert find_run(root, "topic (c50)").data.metrics["seconds.train"] > 0
    assert read_registry_state(root) == initial_state

    run_command(root, "dvc", "exp", "apply", "c50")
    run_command(root, "dvc", "repro")
    assert read_registry_state(root)[0] == [1, 2, 3]
    assert find_run(root, "topic@3").data.params["architectures.tfidf.c"] == "50.0"
