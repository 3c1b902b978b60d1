"""Class probabilities in Python, in files, over HTTP and through MLflow."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import mlflow
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss
from support import KeywordModel, write_file
from workspaces import run_cli

import crisisflow
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.inference.inputs import InputRow
from crisisflow.inference.probabilities import (
    constrain_probabilities,
    pack_probabilities,
    unpack_probabilities,
)
from crisisflow.models.constraints import build_excluded_class_mask, select_allowed_class
from crisisflow.registry.packaging import log_model
from crisisflow.serving.app import create_app

RELEASED_EXPORTS = Path(__file__).parents[1] / "upgrades/releases/2468683/exports.tar.xz"
FLOOD = "The river has flooded our street and we need boats"
SPANISH = "Hoy hemos comido muy bien en el restaurante de la esquina"
POSTS = [
    FLOOD,
    "Nice lunch with friends",
    SPANISH,
    f"{'Nice lunch with friends. ' * 40}{FLOOD}",
    "",
]
COLUMNS = ["relevance_probability_disaster", "relevance_probability_not_disaster"]
SEEDS = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(RELEASED_EXPORTS, directory)
    return directory / "exports"


@pytest.mark.parametrize("name", ["triage-1", "triage-2", "relevance-2", "multimodal-1"])
def test_probabilities_agree_with_labels_and_scores(name, exports):
    model = crisisflow.load(exports / name)
    posts = pd.DataFrame({"text": [*POSTS, None]})
    posts.loc[[0, 5], "image"] = str(exports / "image-0.jpg")
    results = model.predict(posts, probabilities=True)
    default_results = model.predict(posts)
    pd.testing.assert_frame_equal(results[default_results.columns], default_results)
    for target, classes in model.classes.items():
        probabilities = model.predict_proba(posts, target)
        columns = [f"{target}_probability_{class_name}" for class_name in sorted(classes)]
        np.testing.assert_array_equal(probabilities.round(4), results[columns])
        is_scored = results[target].notna()
        assert is_scored.any()
        assert np.isnan(probabilities[~is_scored]).all()
        np.testing.assert_allclose(probabilities[is_scored].sum(axis=1), 1, atol=1e-6)
        for _, row in results[is_scored].iterrows():
            assert row[f"{target}_probability_{row[target]}"] == row[f"{target}_score"]


@pytest.mark.parametrize("name", ["triage-1", "relevance-2"])
def test_unsupported_language_is_never_a_confident_negative(name, exports):
    row = crisisflow.load(exports / name).predict(SPANISH, probabilities=True).iloc[0]
    assert "language" in row["error"]
    assert row["relevance_probability_not_disaster"] <= 0.5


def test_dismissed_post_has_only_relevance_probabilities(exports):
    triage = crisisflow.load(exports / "triage-1")
    triage.manifest.gate = 2
    relevance, *others = triage.predict_proba([FLOOD])
    assert relevance.sum() == pytest.approx(1)
    assert [values.shape[1] for values in others] == list(map(len, triage.classes_[1:]))
    assert np.isnan(np.hstack(others)).all()


def test_columns_follow_sorted_classes_as_scikit_learn_expects():
    model = KeywordModel()
    model.classes = {"relevance": ["urgent", "calm"]}
    probabilities = model.predict_proba(pd.Series(["flood", "lunch"]))
    assert list(model.classes_) == ["calm", "urgent"]
    assert log_loss(["urgent", "calm"], probabilities) == pytest.approx(-np.log(0.8))


def test_predict_proba_accepts_the_inputs_of_predict():
    model = KeywordModel()
    for posts in ("flood", np.array(["flood"]), [{"text": "flood"}]):
        np.testing.assert_allclose(model.predict_proba(posts), [[0.8, 0.2]])
    assert model.predict_proba([{"a": "flood"}], text_column="a")[0, 0] == pytest.approx(0.8)
    assert model.predict_proba([]).shape == (0, 2)
    with pytest.raises(crisisflow.CrisisflowError, match="Did you mean 'relevance'"):
        model.predict_proba("flood", "relevence")


@given(seed=SEEDS, class_count=st.integers(2, 8))
def test_constrained_probabilities_sum_to_one_and_contain_the_score(seed, class_count):
    rng = np.random.default_rng(seed)
    classes = [*"abcdefg"[: class_count - 1], "not_any"]
    probabilities = rng.dirichlet([0.3] * class_count, 30)
    is_unreadable = rng.random(30) < 0.5
    excluded_mask = build_excluded_class_mask(is_unreadable, classes)
    indices, scores = select_allowed_class(probabilities, probabilities, excluded_mask)
    labels = np.array(classes)[indices]
    actual = constrain_probabilities(probabilities, classes, labels, scores, is_unreadable, False)
    np.testing.assert_allclose(actual.sum(axis=1), 1)
    np.testing.assert_allclose(actual[np.arange(30), indices], scores)
    assert (actual[is_unreadable, -1] <= scores[is_unreadable] + 1e-9).all()
    is_unchanged = indices == probabilities.argmax(axis=1)
    np.testing.assert_array_equal(actual[is_unchanged], probabilities[is_unchanged])


def test_unreadable_post_rules_out_no_label_of_a_multi_label_target():
    probabilities = np.array([[0.9, 0.1]] * 2)
    actual = constrain_probabilities(
        probabilities, ["a", "b"], np.array(["a"] * 2), np.ones(2), np.array([True, False]), True
    )
    assert actual.tolist() == [[0.9, 0.5], [0.9, 0.1]]


@given(seed=SEEDS, class_counts=st.lists(st.integers(1, 5), min_size=1), count=st.integers(0, 5))
def test_packing_round_trips_beside_an_unscored_row(seed, class_counts, count):
    rng = np.random.default_rng(seed)
    arrays = [rng.random((count, class_count), np.float32) for class_count in class_counts]
    classes = {str(index): ["class"] * size for index, size in enumerate(class_counts)}
    unpacked = unpack_probabilities([b"", *pack_probabilities(arrays)], classes)
    for actual, expected in zip(unpacked.values(), arrays, strict=True):
        assert np.isnan(actual[0]).all()
        np.testing.assert_array_equal(actual[1:], expected)


def test_probabilities_need_no_second_pass(monkeypatch):
    model = KeywordModel()
    model.score_rows([InputRow.from_text("flood")])
    monkeypatch.setattr(model, "_predict_batch", None)
    assert model.predict_proba(["flood"])[0, 0] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("suffix", "read_table"),
    [
        ("csv", pd.read_csv),
        ("json", pd.read_json),
        ("parquet", pd.read_parquet),
        ("xlsx", pd.read_excel),
    ],
)
def test_output_format_has_numeric_probabilities(suffix, read_table, tmp_path):
    source = write_file(tmp_path / "posts.csv", f"text,{COLUMNS[0]}\nflood,mine\n,mine")
    output = tmp_path / f"scored.{suffix}"
    BatchScoringJob(source, output, probabilities=True).run(KeywordModel())
    table = read_table(output)
    np.testing.assert_allclose(table[COLUMNS], [[0.8, 0.2], [np.nan, np.nan]])
    assert list(table[f"{COLUMNS[0]}_input"]) == ["mine"] * 2


@pytest.mark.parametrize("default", [False, True])
def test_request_overrides_the_default_of_the_server(default):
    model = SimpleNamespace(name="keywords", version="1", predictor=KeywordModel())
    client = TestClient(create_app(SimpleNamespace(current=model), None, probabilities=default))

    def request_predictions(**fields):
        response = client.post("/predict", json={"posts": ["flood", ""], **fields})
        return response.json()["predictions"]

    assert (COLUMNS[0] in request_predictions()[0]) == default
    assert COLUMNS[0] not in request_predictions(probabilities=False)[0]
    assert [row[COLUMNS[0]] for row in request_predictions(probabilities=True)] == [0.8, None]


def test_predict_command_adds_probabilities_for_two_versions(exports, tmp_path):
    write_file(tmp_path / "posts.jsonl", json.dumps({"text": FLOOD}))
    options = "--model", exports / "triage-1", "--model", exports / "triage-2", "--probabilities"
    run_cli(tmp_path, "predict", "posts.jsonl", "--output", "scored.jsonl", *options)
    row = json.loads((tmp_path / "scored.jsonl").read_text())
    for name in ("triage-1", "triage-2"):
        expected = crisisflow.load(exports / name).predict(FLOOD, probabilities=True).iloc[0]
        for column in ("relevance", *COLUMNS):
            assert row[f"{name}.{column}"] == expected[column]


def test_pyfunc_adds_probabilities_on_request(exports, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow prepends the model's code
    model_id = log_model("triage", exports / "triage-1", exports / "triage-1/ABOUT")
    model = mlflow.pyfunc.load_model(f"models:/{model_id}")
    posts = pd.DataFrame({"text": [FLOOD, ""]})
    assert COLUMNS[0] not in model.predict(posts)
    results = model.predict(posts, params={"probabilities": True})
    assert results.loc[0, COLUMNS].sum() == pytest.approx(1)
    assert results.loc[1, COLUMNS[0]] is None
