import gzip
import json

import pytest
from export_records import CASES, POST_ID, TEXT, TRUNCATED, UNIX_TIME
from support import load_default_params, read_posts, write_file

from crisisflow import CrisisflowError
from crisisflow.data.user_tables import ReadOptions
from crisisflow.evaluation.must_catch import read_must_catch

TARGETS = load_default_params().targets


def write_records(path, *records):
    return write_file(path, "".join(json.dumps(record) + "\n" for record in records))


def build_annotation(name, choice, was_cancelled=False):
    result = [{"from_name": name, "type": "choices", "value": {"choices": [choice]}}]
    return {"result": result, "was_cancelled": was_cancelled}


def test_label_studio_choices_are_labels(tmp_path):
    annotations = [
        build_annotation("Relevance", "Not disaster"),
        build_annotation("Relevance", "Disaster"),
        build_annotation("Relevance", "Not disaster", was_cancelled=True),
        build_annotation("topic", "flood"),
    ]
    task = CASES["task"].record | {"annotations": annotations}
    path = write_records(tmp_path / "team/tasks.jsonl", task)
    (post,) = read_posts(tmp_path, "team").to_dict("records")
    assert (post["id"], post["text"], post["time"]) == (POST_ID, TEXT, UNIX_TIME)
    assert (post["label_relevance"], post["label_hazard"]) == ("disaster", "flood")
    (expected_post,) = read_must_catch(path, TARGETS)
    assert expected_post["labels"] == {"relevance": "disaster", "hazard": "flood"}


def test_selected_fields_override_the_export_in_the_stored_copy(tmp_path):
    record = CASES["extended"].record | {"relevance": "disaster", "ours": {"key": "k1"}}
    path = write_records(tmp_path / "tweets.jsonl", record)
    options = ReadOptions(text_column="text", id_column="ours.key")
    options.create_normalized_copy(path, load_default_params().targets, [], tmp_path / "team")
    (post,) = read_posts(tmp_path, "team").to_dict("records")
    assert (post["id"], post["text"], post["time"]) == ("k1", TRUNCATED, UNIX_TIME)


def test_nested_text_is_refused_when_added_and_not_ingested(tmp_path):
    records = [{"text": text, "relevance": "disaster"} for text in ("Flood", ["Flood"])]
    path = write_records(tmp_path / "team/a.jsonl", *records)
    with pytest.raises(CrisisflowError, match="line 2: `text` is an object or a list"):
        ReadOptions().create_normalized_copy(path, load_default_params().targets, [], tmp_path)
    assert list(read_posts(tmp_path, "team")["text"]) == ["Flood", ""]


@pytest.mark.parametrize(("id_column", "is_dated"), [("tweet_id", True), ("id", False)])
def test_only_tweet_id_dates_an_early_post(id_column, is_dated, tmp_path):
    table = f"{id_column},text,relevance\n113309033496610756,Flood,disaster\n"
    write_file(tmp_path / "team/a.csv.gz", gzip.compress(table.encode()))
    assert list(read_posts(tmp_path, "team")["time"].notna()) == [is_dated]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,relevance\n#description,#status\nRoof gone,disaster\n"),
        ("a.txt", "14/10/24, 06:07 - Ana added Bo\n14/10/24, 06:08 - Ana: Roof gone\n"),
    ],
)
def test_must_catch_list_skips_metadata_rows(name, content, tmp_path):
    (post,) = read_must_catch(write_file(tmp_path / name, content), TARGETS)
    assert post["text"] == "Roof gone"


def test_must_catch_list_rejects_labeled_record_without_text(tmp_path):
    path = write_file(tmp_path / "a.csv", "title,selftext,relevance\n,[removed],disaster\n")
    with pytest.raises(CrisisflowError, match="line 2: no `text`"):
        read_must_catch(path, TARGETS)
