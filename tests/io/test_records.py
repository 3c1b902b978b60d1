import json
import logging

import pandas as pd
import pytest
from export_records import CASES, POST_ID, TEXT, TIME, TRUNCATED
from hypothesis import given
from hypothesis import strategies as st
from support import KeywordModel, write_file

from crisisflow import CrisisflowError
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.io import readers
from crisisflow.io.exports import load_exports
from crisisflow.io.record_fields import Record
from crisisflow.io.records import read_post
from crisisflow.io.writers import write_table

POST_COLUMNS = ["text", "id", "created_at"]
FIELD_NAMES = sorted({name for export in load_exports() for name in export.field_names})
RECORDS = st.dictionaries(
    st.sampled_from(FIELD_NAMES),
    st.recursive(
        st.none() | st.booleans() | st.floats() | st.sampled_from(["", "a", "[{}]", '{"text": 1}']),
        lambda values: st.lists(values) | st.dictionaries(st.sampled_from(FIELD_NAMES), values),
        max_leaves=5,
    ),
    min_size=4,
)
WRITERS = {
    "a.jsonl": lambda record, path: write_file(path, json.dumps(record) + "\n"),
    "flat.csv": lambda record, path: pd.json_normalize(record).to_csv(path, index=False),
    "cells.csv": lambda record, path: write_table(pd.DataFrame([record]), path, "csv"),
    "a.parquet": lambda record, path: write_table(pd.DataFrame([record]), path, "parquet"),
}


def score_file(path):
    output_path = path.with_name("scored.jsonl")
    BatchScoringJob(path, output_path).run(KeywordModel())
    return list(map(json.loads, output_path.read_text().splitlines()))


def list_posts(results):
    return results[POST_COLUMNS].astype(object).where(results.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_export_gives_same_post_in_every_format(case, tmp_path, caplog):
    caplog.set_level(logging.INFO, "crisisflow")
    for name, write_record in WRITERS.items():
        if name == "a.parquet" and isinstance(case.record.get("text"), list):
            continue  # Parquet has no list of mixed types
        write_record(case.record, tmp_path / name)
        (row,) = score_file(tmp_path / name)
        assert [row[column] for column in POST_COLUMNS] == [case.text, case.id, case.time], name
        assert (row["relevance"] is None) == (case.text is None)
    assert f"format: {case.export}." in caplog.text


def test_python_reads_records_of_different_exports_together():
    results = KeywordModel().predict([case.record for case in CASES.values()])
    assert list_posts(results) == [[case.text, case.id, case.time] for case in CASES.values()]
    assert results["text_input"][0] == TRUNCATED


def test_whatsapp_chat_gets_utc_times(tmp_path):
    chat = "14/10/24, 06:07 - Ana added Bo\n14/10/24, 06:08 - Ana: Flood\nhelp\n"
    notice, message = score_file(write_file(tmp_path / "chat.txt", chat))
    assert notice["relevance"] is None
    assert (message["text"], message["created_at"]) == ("Flood\nhelp", "2024-10-14T06:08:00Z")


@pytest.mark.parametrize(
    "record",
    [
        {"ID": "7", "Message": "Flood", "created_at": "yesterday", "data": "x"},
        {"update_id": "7", "message": "Flood", "data": "x", "annotations": "y"},
        {"text": "Flood", "message": "Delivered to the gateway", "full_text": "Flood"},
    ],
)
def test_plain_table_gains_only_predictions(record):
    results = KeywordModel().predict([record])
    assert list(results) == [*record, "relevance", "relevance_score", "error"]
    assert results["relevance"][0] == "disaster"


@pytest.mark.parametrize(
    "text", ["", " ", None, TRUNCATED, TEXT[:40], "RT @a: Lovely morning htt…"]
)
def test_complete_text_replaces_blank_or_truncated_text(text):
    results = KeywordModel().predict([{"Text": text, "full_text": TEXT}])
    assert results["text"][0] == TEXT
    assert "Text_input" in results


def test_every_chunk_has_post_columns_if_a_later_chunk_needs_them(tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "ROW_BATCH_SIZE", 1)
    rows = score_file(write_file(tmp_path / "a.csv", "text,full_text\nLunch,Lunch\n,Flood\n"))
    assert list(rows[0]) == list(rows[1])
    assert [row["text"] for row in rows] == ["Lunch", "Flood"]


def test_literal_line_break_is_unescaped():
    assert (
        read_post(Record({"text": r"https://t.co/a\r\n\nFlood"})).text == "https://t.co/a\n\nFlood"
    )


@pytest.mark.parametrize("value", [{"en": "Flood"}, ["Flood"]])
def test_nested_text_gets_an_error_and_no_label(value):
    results = KeywordModel().predict([{"text": value}, {"text": "Flood"}])
    assert list(results["relevance"].isna()) == [True, False]
    assert read_post(Record({"text": value})).error.endswith("--text-column and a dotted path")


def test_dotted_paths_select_fields():
    record = {"event": {"parts": [{"body": TEXT}], "Key": int(POST_ID)}, "meta.sent": TIME}
    paths = {"id_column": "event.key", "time_column": "meta.sent"}
    model = KeywordModel()
    results = model.predict([record, {}], "event.parts.0.body", **paths)
    assert list_posts(results) == [[TEXT, POST_ID, TIME], [None, None, None]]
    with pytest.raises(CrisisflowError, match=r"--text-column is event\.body, but none"):
        model.predict([record], "event.body")
    with pytest.raises(CrisisflowError, match="no column is named key"):
        model.predict([record], "event.parts.0.body", id_column="key")


@given(RECORDS, st.booleans())
def test_read_post_handles_arbitrary_record(cells, decodes_cells):
    post = read_post(Record(cells, decodes_cells))
    assert isinstance(post.text, str)
    assert not isinstance(post.id, list | dict | Record)
    assert "Record object" not in post.text
