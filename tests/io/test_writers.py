import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import load_workbook
from support import write_file

from crisisflow import CrisisflowError
from crisisflow.io.readers import read_table
from crisisflow.io.writers import write_table

TEXT_LISTS = st.lists(
    st.text("ab é地,;\"'\t\n|", min_size=1).map("x{}x".format), min_size=1, max_size=5
)


@pytest.mark.parametrize("file_format", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
@given(texts=TEXT_LISTS)
def test_write_table_round_trip_preserves_text(file_format, texts, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / f"round_trip.{file_format}"
    rows = pd.DataFrame({"id": "0012345678901234567890", "text": texts})
    write_table(rows, path, file_format)
    assert read_table(path, ["text"]).rows.to_dict("list") == rows.to_dict("list")


def test_xlsx_stores_formulas_and_long_ids_as_strings(tmp_path):
    write_table(pd.DataFrame({"id": [10**18 + 1], "text": ["=1+1"]}), tmp_path / "a.xlsx", "xlsx")
    cells = load_workbook(tmp_path / "a.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        (str(10**18 + 1), "s"),
        ("=1+1", "s"),
    ]


def test_csv_escapes_formulas_but_not_mentions(tmp_path):
    write_table(pd.DataFrame({"text": ["=1+1", "@SUM(A1)", "@ann hi"]}), tmp_path / "a.csv", "csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == ["'=1+1", "'@SUM(A1)", "@ann hi"]


def test_parquet_accepts_surrogates_empty_objects_and_mixed_types(tmp_path):
    cells = {"text": ["flood \ud83d", "b"], "entities": [{}, {}], "id": [1, "x"], "n": [1, None]}
    write_table(pd.DataFrame(cells, dtype=object), tmp_path / "a.parquet", "parquet")
    assert list(pd.read_parquet(tmp_path / "a.parquet").iloc[0]) == ["flood \\ud83d", "{}", "1", 1]


def test_failed_write_preserves_existing_file(tmp_path):
    path = write_file(tmp_path / "a.xlsx", "old")
    with pytest.raises(CrisisflowError, match="characters per cell"):
        write_table(pd.DataFrame({"text": ["a" * 40_000]}), path, "xlsx")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_formula_escaping_is_linear_in_cell_length(tmp_path):
    cell = "-" + "|" * 10**6  # hours in quadratic time
    write_table(pd.DataFrame({"text": [cell, f"{cell}cmd!A0"]}), tmp_path / "a.csv", "csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1:] == [cell, f"'{cell}cmd!A0"]


@pytest.mark.parametrize(
    ("text", "is_escaped"),
    [
        *[(text, True) for text in ["+1+1", "-2*(3+4)", "-A1", "\t+1-555-0100", '+"a"&"b"']],
        *[(text, False) for text in ["-72.3", "+5", "-1e-5", "-5%", "- need water", "+1 to that"]],
    ],
)
def test_csv_escapes_expressions_but_not_numbers_or_posts(text, is_escaped, tmp_path):
    write_table(pd.DataFrame({"id": [1], "text": [text]}), tmp_path / "a.csv", "csv")
    (cell,) = read_table(tmp_path / "a.csv", ["text"]).rows["text"]
    assert cell == (f"'{text}" if is_escaped else text)


def test_xlsx_round_trip_preserves_characters_that_xml_forbids(tmp_path):
    texts = ["a\uffff\ufffe\0b", "literal _x000D_"]
    write_table(pd.DataFrame({"text": texts}), tmp_path / "a.xlsx", "xlsx")
    assert list(read_table(tmp_path / "a.xlsx", ["text"]).rows["text"]) == texts


def test_xlsx_rejects_more_columns_than_excel_has(tmp_path):
    with pytest.raises(CrisisflowError, match="16,384 columns"):
        write_table(pd.DataFrame([range(16_385)]), tmp_path / "a.xlsx", "xlsx")


def test_json_has_null_for_non_finite_numbers(tmp_path):
    rows = pd.DataFrame({"a": [float("inf")], "b": [{"c": [float("nan"), 1.5]}]})
    write_table(rows, tmp_path / "a.jsonl", "jsonl")
    assert (tmp_path / "a.jsonl").read_text() == '{"a": null, "b": {"c": [null, 1.5]}}\n'
