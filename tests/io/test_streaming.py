import io
import tracemalloc

import pandas as pd
import pytest
from support import write_file

from crisisflow import CrisisflowError
from crisisflow.io import parquet, readers
from crisisflow.io.readers import read_table
from crisisflow.io.stdin import read_stdin
from crisisflow.io.writers import write_table

POST_ID = 1234567890123456789


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    for module in (readers, parquet):
        monkeypatch.setattr(module, "ROW_BATCH_SIZE", 50)


@pytest.mark.parametrize("file_format", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("row_count", [0, 50, 120])
def test_chunked_round_trip_preserves_rows(file_format, row_count, tmp_path):
    rows = pd.DataFrame(
        {"id": [str(POST_ID + index) for index in range(row_count)], "text": "a,\n\t'b"},
        dtype=object,
    )
    original_path = tmp_path / f"a.{file_format}"
    copy_path = tmp_path / f"b.{file_format}"
    write_table(rows, original_path, file_format)
    write_table(read_table(original_path, ["text"]).iterate_chunks(), copy_path, file_format)
    table = read_table(copy_path, ["text"])
    assert table.row_count == row_count
    assert table.rows.to_numpy().tolist() == rows.to_numpy().tolist()


@pytest.mark.parametrize("file_format", ["csv", "tsv", "jsonl"])
def test_chunked_copy_uses_less_memory_than_file_size(file_format, tmp_path):
    path = tmp_path / f"a.{file_format}"
    write_table(pd.DataFrame({"id": range(5000), "text": "flood " * 200}), path, file_format)
    tracemalloc.start()
    write_table(read_table(path, ["text"]).iterate_chunks(), tmp_path / "out.csv", "csv")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < path.stat().st_size / 3


def test_every_chunk_has_column_that_first_occurs_in_last_row(tmp_path):
    jsonl_path = write_file(tmp_path / "a.jsonl", '{"text": "a"}\n' * 60 + '{"text": "b", "id": 7}')
    csv_path = write_file(tmp_path / "a.csv", "id,text\n" + "1,a\n" * 60 + "2,b,c\n")
    for path, columns in (
        (jsonl_path, ["text", "id"]),
        (csv_path, ["id", "text", "surplus_cells"]),
    ):
        assert [list(rows) for rows in read_table(path, ["text"]).iterate_chunks()] == [columns] * 2


def test_read_table_validates_whole_file_before_first_chunk(tmp_path):
    path = write_file(tmp_path / "a.csv", b"text\n" + b"flood\n" * 9999 + b"\xe9")
    with pytest.raises(CrisisflowError, match="--encoding"):
        read_table(path, ["text"])


def test_write_parquet_unifies_column_types_across_chunks(tmp_path):
    first_row = {"late": None, "id": POST_ID, "number": 1, "mixed": 1}
    second_row = {"late": POST_ID, "id": 0.5, "number": 0.5, "mixed": "x"}
    chunks = (pd.DataFrame([row], dtype=object) for row in (first_row, second_row))
    write_table(chunks, tmp_path / "a.parquet", "parquet")
    rows = read_table(tmp_path / "a.parquet", []).rows
    assert rows.to_numpy().tolist() == [[pd.NA, str(POST_ID), 1, "1"], [POST_ID, "0.5", 0.5, "x"]]


@pytest.mark.parametrize("ids", [range(5, 125), [str(index) for index in range(120)]])
def test_read_parquet_converts_named_index_to_column(ids, tmp_path):
    pd.DataFrame({"text": "a"}, pd.Index(ids, name="id")).to_parquet(tmp_path / "a.parquet")
    assert list(read_table(tmp_path / "a.parquet", []).rows["id"]) == list(ids)


def test_parquet_list_with_null_keeps_id_precision(tmp_path):
    write_table(pd.DataFrame({"ids": [[POST_ID, None]]}), tmp_path / "a.parquet", "parquet")
    write_table(read_table(tmp_path / "a.parquet", []).rows, tmp_path / "a.jsonl", "jsonl")
    assert (tmp_path / "a.jsonl").read_text() == f'{{"ids": [{POST_ID}, null]}}\n'


def test_stream_skips_undecodable_line_and_raises_at_end(monkeypatch, tmp_path):
    content = b'ere"}\n{"text": "a"}\n{"text": "\xe9"}\n{"text": "b"}'
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    chunks = []
    with pytest.raises(CrisisflowError, match="--encoding"):
        for rows in read_stdin(["text"], "utf-8", True, tmp_path).iterate_chunks():
            chunks.append(rows)
    assert list(pd.concat(chunks)["text"].fillna("-")) == ["-", "a", "-", "b"]
