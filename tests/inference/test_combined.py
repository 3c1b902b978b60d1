"""Scoring with several models in one pass."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scored_feeds import RuleModel, render_report
from support import SAMPLE_IMAGES, KeywordModel, write_file
from workspaces import run_cli

from crisisflow.inference.base import Prediction, Predictor
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.inference.combined import CombinedPredictor
from crisisflow.inference.inputs import InputRow
from crisisflow.registry.resolution import resolve_models

DAMAGED_IMAGE, INTACT_IMAGE = SAMPLE_IMAGES[:2]
TEXTS = st.sampled_from(["", "flood", "need water!", "lunch", "inundación", "x" * 10_001])


class DamageModel(Predictor):
    """A stub that labels a post `severe` if it has `DAMAGED_IMAGE`."""

    def __init__(self):
        super().__init__({"damage": ["severe", "little_or_none"]}, frozenset({"photos"}))

    def predict_row_proba(self, rows):
        raise NotImplementedError

    def _predict_batch(self, rows):
        for row in rows:
            assert not row.text
            if not row.images:
                yield Prediction((None,), (None,), "no photo")
            elif not all(path.exists() for path in row.paths):
                yield Prediction((None,), (None,), "the image is missing")
            else:
                label = "severe" if DAMAGED_IMAGE in row.paths else "little_or_none"
                yield Prediction((label,), (0.9,))


def predict_rows(predictors, rows, **options):
    table = pd.DataFrame(index=range(len(rows)))
    return CombinedPredictor(predictors).predict_rows(table, rows, **options)


@given(texts=st.lists(TEXTS, max_size=6))
def test_each_model_predicts_as_it_does_alone(texts):
    predictors = {"a": RuleModel(), "b@2": KeywordModel(), "c": RuleModel(4)}
    results = predict_rows(predictors, list(map(InputRow.from_text, texts)))
    assert results.columns.is_unique
    assert results.columns[-1] == "error"
    assert not {"relevance", "urgency", "a.aid"} & set(results)
    has_error = pd.Series(False, results.index)
    for name, predictor in predictors.items():
        expected = predictor.predict(texts).drop(columns="text")
        has_error |= expected.pop("error").notna()
        for column in expected:
            actual = results.get(f"{name}.{column}", results.get(column))
            pd.testing.assert_series_equal(actual, expected[column], check_names=False)
    assert list(results["error"].notna()) == list(has_error)


def test_error_names_its_models_and_omits_an_absent_modality():
    rows = [
        InputRow.from_text("flood"),
        InputRow.from_text("", (DAMAGED_IMAGE,)),
        InputRow.from_text(""),
        InputRow.from_text("inundación", (Path("absent.jpg"),)),
        InputRow.from_text("x" * 10_001, (DAMAGED_IMAGE,)),
    ]
    results = predict_rows({"a": RuleModel(), "b": RuleModel(), "damage": DamageModel()}, rows)
    assert list(results["error"].fillna("")) == [
        "",
        "",
        "no text and no photo",
        "a, b: not in a language that the model covers (en); damage: the image is missing",
        "the text is over 10,000 characters",
    ]
    assert list(results["damage"].notna()) == [False, True, False, False, True]


def test_optional_columns_are_prefixed_and_locations_are_added_once(tmp_path):
    source = write_file(tmp_path / "posts.csv", "text,relevance\nFlood in Houston,mine")
    output = tmp_path / "scored.csv"
    job = BatchScoringJob(source, output, explain=True, locate=True, probabilities=True)
    assert job.run(CombinedPredictor({"a": KeywordModel(), "b": KeywordModel()})) == (1, 0)
    row = pd.read_csv(output).iloc[0]
    assert (row["relevance"], row["locations"]) == ("mine", "Houston")
    for name in "ab":
        assert row[f"{name}.relevance_words"] == "Flood"
        assert row[f"{name}.relevance_probability_disaster"] == 0.8


def test_report_uses_first_text_model_and_labels_each_image(tmp_path):
    model = CombinedPredictor({"damage": DamageModel(), "a": RuleModel(), "b": KeywordModel()})
    columns = {
        "text": ["We need water", "flood lunch", None],
        "image": [None, f"{DAMAGED_IMAGE};{INTACT_IMAGE}", DAMAGED_IMAGE],
        "relevance": "not_mine",
    }
    page = render_report(tmp_path, model, columns)
    assert "Urgency <b>0.60" in page
    assert "It judged 1 post not to be about a disaster" in page
    assert "1 row: no text" in page
    assert page.count("data:image/jpeg") == 1
    assert "Severe: <b>1</b>" in page


def test_directories_are_named_by_their_last_component_unless_it_repeats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = ["old/need", "new/need", "new/damage/", "old/need"]
    for model in models:
        write_file(tmp_path / model / "model.json", "{}")
    assert list(resolve_models(models)) == ["old/need", "new/need", "damage"]


@pytest.mark.parametrize("command", ["serve", "export", "inbox", "schedule", "suggest"])
def test_single_model_command_rejects_two(command, tmp_path):
    result = run_cli(tmp_path, command, "--model", "a", "--model=b", exit_code=2)
    assert "takes one --model, but got 2" in result.stderr
