"""`data add` of a file whose name the source already has."""

from random import Random

import pandas as pd
import pytest
from support import SAMPLE_DIRECTORY, SAMPLE_IMAGES, read_posts, write_file

from crisisflow import CrisisflowError
from crisisflow.data.sources import add_source
from crisisflow.data.user_tables import ReadOptions
from crisisflow.paths import RAW_DIRECTORY


def add_table(root, content, *args, **kwargs):
    path = write_file(root.parent / "inbox/labels.csv", content)
    add_source(root, "team", [path], *args, **kwargs)


def read_labels(root, target="relevance"):
    posts = read_posts(root / RAW_DIRECTORY, "team").dropna(subset=f"label_{target}")
    return sorted(zip(posts["text"], posts[f"label_{target}"], strict=True))


def list_tables(root):
    return sorted(path.name for path in (root / RAW_DIRECTORY / "team").glob("labels*"))


def test_new_table_keeps_earlier_labels_and_can_correct_them(root):
    add_table(root, "id,text,relevance\n1,Boats,disaster\n2,Lunch,disaster")
    add_table(root, "id,text,relevance\n1,Roof,disaster")
    assert list_tables(root) == ["labels.csv", "labels.csv.earlier-1.csv"]
    posts = read_posts(root / RAW_DIRECTORY, "team").set_index("text")
    assert posts["added"].to_dict() == {"Boats": 1, "Lunch": 1, "Roof": 2}

    add_table(root, "id,text,relevance\n1,Boats,disaster\n2,Lunch,not_disaster")
    expected = [("Boats", "disaster"), ("Lunch", "not_disaster"), ("Roof", "disaster")]
    assert read_labels(root) == expected

    add_table(root, "text,relevance\nBoats,disaster", replace=True)
    assert (read_labels(root), list_tables(root)) == (expected[:1], ["labels.csv"])


def test_fully_superseded_table_is_removed(root):
    add_table(root, "Body,relevance\nLunch,disaster", ReadOptions(text_column="Body"))
    add_table(root, "text,relevance\nLunch,not_disaster\nRoof,disaster")
    assert read_labels(root) == [("Lunch", "not_disaster"), ("Roof", "disaster")]
    assert list_tables(root) == ["labels.csv"]


def test_each_post_has_its_latest_label_for_each_target(root):
    rng = Random(0)
    classes = {"relevance": ["disaster", "not_disaster"], "hazard": ["flood", "wildfire"]}
    expected = {target: {} for target in classes}
    for _ in range(4):
        lines = ["text,relevance,hazard"]
        for text in rng.sample([f"Post {index}" for index in range(9)], 6):
            labels = {target: rng.choice([*names, ""]) for target, names in classes.items()}
            lines.append(",".join([text, *labels.values()]))
            for target in filter(labels.get, labels):
                expected[target][text] = labels[target]
        add_table(root, "\n".join(lines))
    for target in classes:
        assert read_labels(root, target) == sorted(expected[target].items())


def test_identical_tables_with_different_images_are_both_kept(root):
    for image_path in SAMPLE_IMAGES[:2]:
        write_file(root.parent / "inbox/1.jpg", image_path.read_bytes())
        add_table(root, "image,damage\n1.jpg,severe")
    images = read_posts(root / RAW_DIRECTORY, "team")["photos"].explode()
    assert len({image["path"] for image in images}) == 2


def test_corpus_file_is_overwritten_only_with_replace(root, tmp_path):
    add_source(root, "kaggle", [SAMPLE_DIRECTORY / "kaggle"])
    other = write_file(tmp_path / "train.csv", "id,text,target\n1,Boats,1\n")
    with pytest.raises(CrisisflowError, match=r"train\.csv exists and differs.*--replace"):
        add_source(root, "kaggle", [other])
    assert len(read_posts(root / RAW_DIRECTORY, "kaggle")) > 1
    add_source(root, "kaggle", [other], replace=True)
    assert len(read_posts(root / RAW_DIRECTORY, "kaggle")) == 1


def test_columns_that_the_new_table_lacks_are_kept(root, tmp_path):
    first_table = (
        "text,relevance,urgency\nflood one,disaster,high\nflood two,disaster,\nflood 3,,low\n"
    )
    add_source(root, "team", [write_file(tmp_path / "mon/labels.csv", first_table)])
    second_table = "text,relevance\nflood one,not_disaster\n"
    add_source(root, "team", [write_file(tmp_path / "tue/labels.csv", second_table)])
    (kept,) = (root / "data/raw/team").glob("*.earlier-*")
    rows = pd.read_json(kept, lines=True).fillna("").to_numpy().tolist()
    assert rows == [
        ["flood one", "", "high"],
        ["flood two", "disaster", ""],
        ["flood 3", "", "low"],
    ]
