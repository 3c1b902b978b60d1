from pathlib import Path

import pytest
from support import ROOT, load_default_params, write_file

from crisisflow import CrisisflowError
from crisisflow.evaluation.must_catch import read_must_catch

TARGETS = load_default_params().targets


def test_template_has_no_posts():
    assert read_must_catch(ROOT / "must_catch.csv", TARGETS) == []


def test_post_without_labels_expects_disaster(tmp_path):
    table = "Our list\nTEXT;Need\nHelp us;\n\nBridge down;Infrastructure damage\n"
    posts = read_must_catch(write_file(tmp_path / "list.csv", table), TARGETS)
    assert [(post["line"], post["labels"]) for post in posts] == [
        (3, {"relevance": "disaster"}),
        (5, {"need": "infrastructure_damage"}),
    ]


def test_multi_label_cell_has_several_labels_or_none(tmp_path):
    table = 'text,aid\nHelp,"Missing people, Water"\nSafe now,none\nFlood,\n'
    posts = read_must_catch(write_file(tmp_path / "list.csv", table), TARGETS, ["aid"])
    expected = [{"aid": "water;missing_people"}, {"aid": ""}, {"relevance": "disaster"}]
    assert [post["labels"] for post in posts] == expected


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("text,hazard\nHelp,flod\n", "line 2: unknown label 'flod'.*Did you mean 'flood'"),
        ("text,aid\nHelp,water+fod\n", "line 2: unknown label 'fod'.*Did you mean 'food'"),
        ("text,hazard\n,flood\n", "line 2: no `text`"),
        ("text,hazard\nHelp, us,flood\n", "line 2: more cells than the header"),
        ("image,hazard\na.jpg,\n", "line 2: no label"),
        ("Help us, the roof fell\n", "no column"),
    ],
)
def test_invalid_table_error_names_the_cause(table, message, tmp_path):
    with pytest.raises(CrisisflowError, match=message):
        read_must_catch(write_file(tmp_path / "list.csv", table), TARGETS, ["aid"])


def test_missing_file_raises():
    with pytest.raises(CrisisflowError, match="does not exist"):
        read_must_catch(Path("absent.csv"), TARGETS)
