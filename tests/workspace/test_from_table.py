from pathlib import Path
from random import Random

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import read_posts, write_file
from workspaces import run_cli

from crisisflow import CrisisflowError
from crisisflow.config.loading import parse_params, read_params
from crisisflow.data.target_inference import infer_targets
from crisisflow.evaluation.must_catch import read_must_catch
from crisisflow.paths import list_sources
from crisisflow.workspace.from_table import create_workspace_from_table
from crisisflow.workspace.table_config import build_table_config

PATH = Path("posts.csv")


def build_rows(count, **columns):
    """Return distinct posts, whose other `columns` repeat the given values."""
    cells = {
        name: [values[index % len(values)] for index in range(count)]
        for name, values in columns.items()
    }
    texts = [f"They said that the water was rising in ward {index}" for index in range(count)]
    return pd.DataFrame({"text": texts} | cells, range(2, count + 2), dtype=object)


def build_params(rows, specifications, *assignments, recipe=None):
    targets = infer_targets(PATH, rows, specifications)
    return parse_params(build_table_config(rows, targets, recipe, assignments))


@pytest.mark.parametrize(
    ("cells", "classes", "is_multi_label"),
    [
        (["Very High", "very-high", "LOW", None, " ", "Mid"], ["very_high", "low", "mid"], False),
        (["High", "Low", "Critical"], ["low", "high", "critical"], False),
        (["0", "1", "1.0"], ["1", "0"], False),
        (["10", "-1", "2"], ["-1", "2", "10"], False),
        (["Not urgent", "Urgent", "Urgent"], ["urgent", "not_urgent"], False),
        (["Высокий", "высокий", "उच्च", "低"], ["высокий", "उच्च", "低"], False),
        (["injured, dead", "N/A", "safe"], ["injured,_dead", "n/a", "safe"], False),
        (["Water;Food", "water", "none", None], ["water", "food"], True),
        (["water, food", "water", "Food", "water"], ["water", "food"], True),
        ([["water", "food"], ["water"], []], ["water", "food"], True),
    ],
)
def test_classes_are_inferred_from_cells(cells, classes, is_multi_label):
    (target,) = infer_targets(PATH, build_rows(len(cells), Priority=cells), ["priority"])
    assert (target.name, target.classes) == ("priority", classes)
    assert target.is_multi_label == is_multi_label


@pytest.mark.parametrize(
    ("prefix", "specifications", "name"),
    [
        ("", ["water", "FOOD"], "labels"),
        ("", ["aid=water,food"], "aid"),
        ("aid_", ["aid"], "aid"),
        ("Aid: ", ["aid"], "aid"),
    ],
)
def test_indicator_columns_form_one_multi_label_target(prefix, specifications, name):
    rows = build_rows(3, **{f"{prefix}Water": "110", f"{prefix}food": ["yes", "no", "no"]})
    (target,) = infer_targets(PATH, rows, specifications)
    assert (target.name, target.is_multi_label) == (name, True)
    assert list(target.labels.items()) == [(2, "water"), (2, "food"), (3, "water")]


@pytest.mark.parametrize(
    ("columns", "specification", "message"),
    [
        ({"priority": "ab"}, "priorty", "Did you mean 'priority'"),
        ({"priority": "aA"}, "priority", "only the class 'a'"),
        ({"priority": [None]}, "priority", "has no labels"),
        ({"priority": "ab?"}, "priority", "line 4 has '\\?'"),
        ({"priority": range(300)}, "priority", "300 distinct values"),
        ({"priority": ["a"] * 299 + ["b"]}, "priority", "counts are b 1, a 299"),
        ({"приоритет": "ab"}, "приоритет", "--target 'NAME=приоритет'"),
        ({"event": "ab"}, "event", "is reserved"),
        ({"source": "ab"}, "source", "--target 'NAME=source'"),
    ],
)
def test_invalid_target_error_names_the_cause(columns, specification, message):
    with pytest.raises(CrisisflowError, match=message):
        build_params(build_rows(300, **columns), [specification])


def test_invalid_cell_of_an_indicator_column_is_reported():
    rows = build_rows(20, water=["1", "0"] * 9 + ["1", "maybe"], food="01")
    with pytest.raises(CrisisflowError, match="line 21 has 'maybe' in 'water'"):
        infer_targets(PATH, rows, ["water", "food"])


def test_table_replaces_the_default_models():
    rows = build_rows(200, priority=["p1", "p2", "p2", "p2"], topic="ab")
    params = build_params(rows, ["priority", "topic"])
    assert params.targets == {"priority": ["p1", "p2"], "topic": ["a", "b"]}
    assert {name: model.metric for name, model in params.models.items()} == {
        "priority": "macro_f1",
        "topic": "accuracy",
    }
    assert (params.distilled, params.split.test_events, params.split.test_share) == ({}, [], 0.2)


def test_small_table_has_no_test_set():
    assert build_params(build_rows(40, label="ab"), ["label"]).split.test_share == 0


def test_table_in_another_language_gets_a_multilingual_encoder():
    texts = [f"Вода поднимается, нужна помощь на улице {index}" for index in range(20)]
    params = build_params(build_rows(20, text=texts, label="ab"), ["label"])
    assert params.languages == "all"
    assert "multilingual" in params.architectures["encoder"].checkpoint


def test_recipe_and_assignments_override_the_choices():
    rows = build_rows(700, label="aaab", event=[f"flood {index}" for index in range(7)])
    params = build_params(rows, ["label"], "metric=accuracy", "mask.mode=ner", recipe="kaggle")
    model = params.models["label"]
    assert (model.metric, model.mask.mode, model.sources) == ("accuracy", "ner", "all")
    assert (model.split.protocol, model.split.test_share) == ("grouped", 0)
    split = build_params(rows, ["label"], "split.test_events=[Flood 3]").split
    assert (split.test_events, split.test_share) == (["Flood 3"], 0)
    with pytest.raises(CrisisflowError, match=r"unknown event 'flod_3'\. Did you mean 'flood_3'"):
        build_params(rows, ["label"], "split.test_events=[flod_3]")


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), event_count=st.integers(1, 15), count=st.integers(200, 1500))
def test_test_set_leaves_most_of_every_class_for_training(seed, event_count, count):
    random = Random(seed)
    names = [f"flood_{index}" for index in range(event_count)]
    events = random.choices(names, [random.random() ** 2 for _ in names], k=count)
    labels = ["rare" if event == names[-1] else random.choice("ab") for event in events]
    rows = build_rows(count, event=events, label=["a", "b"] * 20 + labels[40:])
    split = build_params(rows, ["label"]).split
    assert bool(split.test_events) != bool(split.test_share)
    is_held_out = rows["event"].isin(split.test_events)
    assert not split.test_events or 0.1 <= is_held_out.mean() <= 0.3
    is_trained = rows.groupby("label")["text"].transform("size") >= split.folds
    assert (is_held_out[is_trained].groupby(rows["label"]).mean() <= 0.5).all()


def test_init_adds_a_table_with_other_column_names(tmp_path):
    events = [f"Flood {index}" for index in range(5)]
    rows = build_rows(300, Incident=events, **{"Urgent?": ["Very High", "low", None]})
    rows.rename(columns={"text": "Body"}).to_csv(tmp_path / PATH, sep=";", index=False)
    options = ["--target", "urgent?", "--text-column", "body", "--event-column", "incident"]
    result = run_cli(tmp_path, "init", ".", "--from", PATH, *options, "--set", "members=[tfidf]")
    assert "The test set is the 60 posts of flood_" in result.stderr

    params = read_params(tmp_path / "params.yaml")
    assert (list(params.models), params.members) == (["urgent"], ["tfidf"])
    assert list_sources(tmp_path) == ["team"]
    assert read_must_catch(tmp_path / "must_catch.csv", params.targets) == []
    posts = read_posts(tmp_path / "data/raw", "team", targets=params.targets)
    assert posts["label_urgent"].value_counts().to_dict() == {"very_high": 100, "low": 100}
    assert posts["event"].nunique() == 5


def test_data_frame_with_blanks_keeps_its_integer_classes(tmp_path):
    table = build_rows(30).assign(label=[1, 0, None] * 10)
    assert create_workspace_from_table(tmp_path / "new", table, ["label"]) == ["label"]
    targets = read_params(tmp_path / "new/params.yaml").targets
    posts = read_posts(tmp_path / "new/data/raw", "team", targets=targets)
    assert posts["label_label"].value_counts().to_dict() == {"1": 10, "0": 10}


@pytest.mark.parametrize("root", [".", "new/workspace"])
def test_error_leaves_no_file(root, tmp_path):
    rows = build_rows(20, label="ab", label_score=[0.5])
    path = write_file(tmp_path / PATH, rows.to_csv(index=False))
    with pytest.raises(CrisisflowError, match="contains predictions"):
        create_workspace_from_table(tmp_path / root, path, ["label"])
    assert list(tmp_path.iterdir()) == [path]
