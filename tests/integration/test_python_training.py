"""`crisisflow.train`, as a notebook calls it."""

import asyncio
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, run_command
from workspaces import set_params

import crisisflow
from crisisflow.registry.client import MlflowRegistry

TABLE_PATH = ROOT / "docs/tutorial/labeled.csv"
OVERRIDES = {"members": ["tfidf"], "mask.mode": "none", "search.trials": 0}


def test_import_loads_no_training_code(tmp_path):
    script = "import sys, crisisflow; crisisflow.train; print(*sys.modules)"
    modules = set(run_command(tmp_path, "python", "-c", script).stdout.split())
    assert not modules & {"crisisflow.workspace", "pandas", "prefect", "mlflow"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "Topik"}, "Topic"),
        ({"target": ["Topic"]}, "one column"),
        ({"target": "Topic", "overrides": {"search.trails": 1}}, "trials"),
    ],
)
def test_invalid_argument_raises_and_leaves_no_workspace(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(crisisflow.CrisisflowError, match=message):
        crisisflow.train(TABLE_PATH, **arguments)
    assert not [*tmp_path.iterdir()]


@pytest.mark.slow
@pytest.mark.usefixtures("shared_prefect_server")
def test_repeated_calls_return_the_version_of_their_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.read_csv(TABLE_PATH)
    root = tmp_path / "crisisflow-topic"
    initial_path = os.environ["PATH"]

    async def train_in_event_loop(overrides):
        return crisisflow.train(table, target="Topic", overrides=OVERRIDES | overrides)

    model, metrics = asyncio.run(train_in_event_loop({}))
    assert list(model.classes_) == ["disaster", "unrelated"]
    assert (metrics["target"], metrics["judged_on"]) == ("topic", "unseen_events")
    assert (Path.cwd(), os.environ["PATH"]) == (tmp_path, initial_path)

    changed = asyncio.run(train_in_event_loop({"architectures.tfidf.max_ngram": np.int64(1)}))
    assert changed.model.manifest.members["tfidf"].max_ngram == 1
    repeated = asyncio.run(train_in_event_loop({}))
    assert repeated.metrics == metrics
    assert repeated.model.manifest == model.manifest
    assert MlflowRegistry(root).list_version_numbers("topic") == [1, 2]

    set_params(root, "seed=1")
    edited_params = (root / "params.yaml").read_bytes()
    with pytest.raises(crisisflow.CrisisflowError, match="was edited"):
        crisisflow.train(table, target="Topic")
    assert (root / "params.yaml").read_bytes() == edited_params
