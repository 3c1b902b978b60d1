"""`predict` never loses data by overwriting a file."""

from datetime import datetime

import pandas as pd
import pytest
from openpyxl import Workbook, load_workbook
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.workbook.defined_name import DefinedName
from support import KeywordModel, write_file

from crisisflow import CrisisflowError
from crisisflow.inference.batch import BatchScoringJob
from crisisflow.io.formats import STANDARD_STREAM
from crisisflow.io.overwriting import validate_report
from crisisflow.io.readers import read_table
from crisisflow.io.writers import write_table

TITLED_CSV = "Monday's feed\nid,text\n1,Flood\n"
WORKBOOK_EDITS = {
    "2 sheets": lambda sheet: sheet.parent.create_sheet("Notes").append(["call back"]),
    "title rows": lambda sheet: (sheet.insert_rows(1), sheet.cell(1, 1, "Monday's feed")),
    "formulas": lambda sheet: sheet.cell(2, 1, "=1+1"),
    "cell formatting": lambda sheet: setattr(sheet["B2"], "font", Font(bold=True)),
    "its cell formatting": lambda sheet: setattr(sheet["A2"], "number_format", "0.0%"),
    "row formatting": lambda sheet: setattr(sheet.row_dimensions[2], "hidden", True),
    "column widths": lambda sheet: setattr(sheet.column_dimensions["B"], "width", 80),
    "hyperlinks": lambda sheet: setattr(sheet["B2"], "hyperlink", "photos/a.jpg"),
    "legacyDrawing|comments": lambda sheet: setattr(sheet["B2"], "comment", Comment("a", "b")),
    "named ranges": lambda sheet: sheet.parent.defined_names.add(DefinedName("n", attr_text="1")),
}


def write_workbook(path, edit_sheet=None):
    workbook = Workbook()
    workbook.active.title = "Monday"
    workbook.active.append(["id", "text", "created_at"])
    workbook.active.append([1, "Flood", datetime(2024, 5, 6, 7, 8)])
    if edit_sheet:
        edit_sheet(workbook.active)
    workbook.save(path)
    return path


def assert_rejected(source, output, expected_cause):
    original_content = output.resolve().read_bytes()
    with pytest.raises(CrisisflowError, match=expected_cause):
        BatchScoringJob(source, output).run(KeywordModel())
    assert output.resolve().read_bytes() == original_content


@pytest.mark.parametrize("expected_cause", WORKBOOK_EDITS)
def test_in_place_output_rejects_workbook_with_extra_content(expected_cause, tmp_path):
    path = write_workbook(tmp_path / "book.xlsx", WORKBOOK_EDITS[expected_cause])
    assert_rejected(path, path, expected_cause)


def test_in_place_output_preserves_plain_workbook(tmp_path):
    path = write_workbook(tmp_path / "book.xlsx")
    for _ in range(2):
        BatchScoringJob(path, path).run(KeywordModel())
    first_row = list(load_workbook(path)["Monday"].values)[1]
    assert first_row[:4] == (1, "Flood", datetime(2024, 5, 6, 7, 8), "disaster")


@pytest.mark.parametrize("file_format", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
def test_in_place_output_preserves_plain_table(file_format, tmp_path):
    path = tmp_path / f"posts.{file_format}"
    write_table(pd.DataFrame({"id": ["007"], "text": ["Flood"]}), path, file_format)
    BatchScoringJob(path, path).run(KeywordModel())
    assert list(read_table(path, ["text"]).rows.iloc[0, :3]) == ["007", "Flood", "disaster"]


def test_in_place_output_rejects_title_rows_under_every_alias(tmp_path, monkeypatch):
    path = write_file(tmp_path / "posts.csv", TITLED_CSV)
    (tmp_path / "symbolic.csv").symlink_to(path)
    (tmp_path / "hard.csv").hardlink_to(path)
    for alias in ("posts.csv", "symbolic.csv", "hard.csv", "missing/../posts.csv"):
        assert_rejected(path, tmp_path / alias, "title rows")
    assert_rejected(tmp_path / "symbolic.csv", path, "title rows")
    with path.open() as stream:
        monkeypatch.setattr("sys.stdin", stream)
        assert_rejected(STANDARD_STREAM, path, "title rows")


def test_in_place_output_rejects_parquet_index_and_metadata(tmp_path):
    path = tmp_path / "posts.parquet"
    posts = pd.DataFrame({"text": ["Flood"]})
    posts.set_axis(["a7"]).to_parquet(path)
    assert_rejected(path, path, "its index")
    posts.to_parquet(path)
    assert BatchScoringJob(path, path).run(KeywordModel()) == (1, 0)
    posts.attrs["licence"] = "CC0"
    posts.to_parquet(path)
    assert_rejected(path, path, "its metadata")


def test_output_replaces_other_workbook_only_if_it_has_one_sheet(tmp_path):
    source = write_file(tmp_path / "posts.csv", TITLED_CSV)
    output = tmp_path / "book.xlsx"
    assert_rejected(source, write_workbook(output, WORKBOOK_EDITS["2 sheets"]), "Monday, Notes")
    assert_rejected(source, write_file(output, "encrypted"), "cannot be checked")
    write_workbook(output, WORKBOOK_EDITS["column widths"])
    BatchScoringJob(source, output).run(KeywordModel())
    assert load_workbook(output).sheetnames == ["posts"]


def test_standard_output_cannot_append_to_input(tmp_path, monkeypatch):
    path = write_file(tmp_path / "posts.csv", "text\nFlood\n")
    with path.open("a") as stream, pytest.raises(CrisisflowError, match="redirected to the input"):
        monkeypatch.setattr("sys.stdout", stream)
        BatchScoringJob(path, STANDARD_STREAM).run(KeywordModel())


def test_report_cannot_replace_input_or_output(tmp_path):
    report = write_file(tmp_path / "a.html", "text")
    link = tmp_path / "a.csv"
    link.symlink_to(report)
    for source, output in ((link, None), (tmp_path / "b.csv", link)):
        with pytest.raises(CrisisflowError, match="same file"):
            validate_report(report, source, output)
