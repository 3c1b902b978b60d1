"""Multi-label targets in a user's table."""

import json
from random import Random

import pandas as pd
import pytest
from support import load_default_params, read_posts, write_file

from crisisflow import CrisisflowError
from crisisflow.data.corpora import get_corpus
from crisisflow.data.raw_files import read_corpus
from crisisflow.data.sources import add_source
from crisisflow.data.validation import validate_raw_files
from crisisflow.paths import RAW_DIRECTORY

TARGETS = load_default_params().targets
LABELS = TARGETS["aid"]
INDICATOR_HEADER = f"text,{','.join(LABELS)}\n"


def list_values(posts):
    return [None if pd.isna(value) else value for value in posts["label_aid"]]


def read_values(directory, content, name="labels.csv"):
    write_file(directory / "team" / name, content)
    return list_values(read_posts(directory, "team"))


def test_cell_has_labels_in_any_order_case_and_spacing(tmp_path):
    rng = Random(0)
    expected = []
    cells = []
    for _ in range(100):
        labels = rng.sample(LABELS, rng.randint(1, 4))
        expected.append(";".join(sorted(labels, key=LABELS.index)))
        spellings = [rng.choice([name, name.upper(), name.replace("_", " ")]) for name in labels]
        cells.append(rng.choice([";", " ; ", ", ", "|", "\n"]).join(spellings))
    table = pd.DataFrame({"text": [f"Post {index}" for index in range(100)], "Aid": cells})
    assert read_values(tmp_path, table.to_csv(index=False)) == expected


def test_blank_cell_is_unlabeled_and_none_is_the_empty_set(tmp_path):
    content = "text,aid\na,\nb,None\nc,food water\nd,food;food;\n"
    assert read_values(tmp_path, content) == [None, "", "water;food", "food"]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_cell_can_be_a_list(suffix, tmp_path):
    table = pd.DataFrame({"text": list("abc"), "aid": [["missing people", "water"], [], None]})
    content = (
        table.to_json(orient="records", lines=True) if suffix == "jsonl" else table.to_parquet()
    )
    assert read_values(tmp_path, content, f"labels.{suffix}") == ["water;missing_people", "", None]


def test_label_studio_choices_are_a_label_set(tmp_path):
    result = [{"from_name": "aid", "type": "choices", "value": {"choices": ["Food", "Water"]}}]
    task = {"id": 1, "data": {"text": "Hungry"}, "annotations": [{"result": result}]}
    assert read_values(tmp_path, json.dumps([task]), "tasks.json") == ["water;food"]


@pytest.mark.parametrize("prefix", ["", "aid_", "Aid/", "aid: "])
@pytest.mark.parametrize(
    ("yes", "no"), [("1", "0"), ("1.0", "0.0"), ("Yes", "no"), ("TRUE", "FALSE")]
)
def test_indicator_columns_are_a_label_set(prefix, yes, no, tmp_path):
    rows = [
        ["text", *(prefix + label for label in LABELS)],
        ["a", yes, no, yes, no, no, no, no],
        ["b", *[no] * 7],
        ["c", *[""] * 7],
        ["d", "", "x", "", "", "", "", yes],
    ]
    content = "\n".join(map(",".join, rows))
    assert read_values(tmp_path, content) == ["water;shelter", "", None, "food;missing_people"]


def test_column_named_like_one_label_is_not_read(tmp_path):
    content = "text,relevance,shelter,water\na,disaster,Town hall,1\n"
    assert read_values(tmp_path, content) == [None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,aid\na,none;water\n", "line 2 has `none` and another label"),
        ("text,aid\na,;\n", "only separators"),
        ("text,water,food\na,1,0\n", "none for the other labels of 'aid': shelter, clothing"),
        (INDICATOR_HEADER + "a,1,0,0,0,0,0,0\nb,1,2,0,0,0,0,0\n", "line 3 has '2' in 'food'"),
        (INDICATOR_HEADER + "a,1,0,,0,0,0,0\n", "line 2 has a blank in 'shelter'"),
        (f"aid,{INDICATOR_HEADER}food,a,1,0,0,0,0,0,0\n", "line 2 has 'food' in 'aid'.*'water'"),
    ],
)
def test_ambiguous_labels_are_refused(content, message, tmp_path):
    with pytest.raises(CrisisflowError, match=rf"labels\.csv.*{message}"):
        read_values(tmp_path, content)


def test_validation_names_the_unknown_label_of_a_set(tmp_path):
    write_file(tmp_path / "labels.csv", "text,aid\na,water;food\nb,none\nc,\nd,water;fod\n")
    files = read_corpus(get_corpus("team"), tmp_path, TARGETS, ["aid"])
    with pytest.raises(CrisisflowError, match=r"line 5: unknown label 'fod' in 'aid'.*'food'"):
        validate_raw_files(files, 0.05, None)


def test_blank_cell_is_the_empty_set_in_a_table_without_none(root, tmp_path):
    add_source(root, "team", [write_file(tmp_path / "aid.csv", "text,aid\na,food\n,\nb,\n")])
    assert list_values(read_posts(root / RAW_DIRECTORY, "team")) == ["food", ""]


def test_later_table_corrects_label_sets_in_either_layout(root, tmp_path, caplog):
    indicators = "a,1,1,0,0,0,0,0\nb,0,0,1,0,0,0,0\nc,0,0,0,0,0,0,0\n"
    add_source(root, "team", [write_file(tmp_path / "mon/aid.csv", INDICATOR_HEADER + indicators)])
    path = write_file(tmp_path / "tue/aid.csv", "text,aid\na,none\nb,\nd,Rescue; medical\n")
    with caplog.at_level("INFO", "crisisflow"):
        add_source(root, "team", [path])
    assert "1 rows have a blank 'aid'" in caplog.text
    posts = read_posts(root / RAW_DIRECTORY, "team").dropna(subset="label_aid")
    labels = sorted(zip(posts["text"], posts["label_aid"], strict=True))
    assert labels == [("a", ""), ("b", "shelter"), ("c", ""), ("d", "medical;rescue")]
