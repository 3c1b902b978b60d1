import pandas as pd
import pytest
from openpyxl import load_workbook
from support import read_posts, write_file

from crisisflow import CrisisflowError
from crisisflow.io.readers import read_table
from crisisflow.io.writers import write_table
from crisisflow.training.annotation import (
    build_label_error_sheet,
    find_label_errors,
    validate_sheet_output,
    write_sheet,
)

TWEET_ID = "1234567890123456789"


@pytest.mark.parametrize(
    "labels", [["disaster", "not_disaster"], [f"class_number_{index}" for index in range(30)]]
)
def test_write_sheet_adds_drop_down_and_stores_text_as_strings(labels, tmp_path):
    path = tmp_path / "sheet.xlsx"
    posts = pd.DataFrame({"id": [TWEET_ID], "text": ["=1+1"], "event": None})

    write_sheet(posts, {"relevance": labels}, path)

    sheet = load_workbook(path).worksheets[0]
    assert [cell.value for cell in sheet[1]] == ["id", "text", "relevance", "sheet"]
    cells = [(cell.value, cell.data_type) for cell in sheet[2][:2]]
    assert cells == [(TWEET_ID, "s"), ("=1+1", "s")]
    (validation,) = sheet.data_validations.dataValidation
    assert str(validation.sqref) == "C2"
    assert len(validation.formula1) < 256
    assert read_table(path, ["text"]).rows["relevance"].isna().all()


def test_validate_sheet_output_rejects_labels_until_they_are_added(tmp_path):
    path = tmp_path / "sheet.csv"
    raw_directory = tmp_path / "raw"
    write_file(path, "id,text,relevance,sheet\n1,a,,s\n")
    validate_sheet_output(path, ["relevance"], raw_directory)

    write_file(path, "id,text,relevance,sheet\n1,a,disaster,s\n")
    with pytest.raises(CrisisflowError, match="not added"):
        validate_sheet_output(path, ["relevance"], raw_directory)

    write_file(raw_directory / "team/sheet.s.csv", path.read_bytes())
    validate_sheet_output(path, ["relevance"], raw_directory)


@pytest.fixture
def predictions():
    rows = [
        ("correct", "a", 0.9, 1, False),
        ("uncertain", "b", 0.3, 2, False),
        ("mislabeled", "b", 0.01, 3, False),
        ("duplicate", "b", 0.02, 3, False),
        ("reviewed", "b", 0.01, 4, False),
        ("user review", "b", 0.01, 4, True),
    ]
    table = pd.DataFrame(rows, columns=["id", "predicted", "label_score", "judged_alike", "own"])
    return table.assign(
        label="a", train_label="a", part="out_of_fold", checked=False, uncovered=False
    )


def test_find_label_errors_ranks_unreviewed_misclassifications(predictions):
    label_errors = find_label_errors(predictions.assign(source="kaggle"), 9)
    assert list(label_errors["id"]) == ["mislabeled", "uncertain"]


def test_find_label_errors_omits_confidential_posts(predictions):
    sources = predictions["id"].map({"mislabeled": "humaid", "duplicate": "humaid"}).fillna("team")
    assert list(find_label_errors(predictions.assign(source=sources), 1)["id"]) == ["uncertain"]


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_multi_label_sheet_shows_the_empty_set_and_is_read_back(suffix, tmp_path):
    path = tmp_path / f"team/sheet.{suffix}"
    posts = pd.DataFrame({"id": list("123"), "text": list("abc"), "photos": [[]] * 3})
    posts = posts.assign(label="", predicted="water;food", event=None, source="messages")
    classes = {"aid": ["water", "food"]}

    write_sheet(build_label_error_sheet(posts, tmp_path), classes, path, ["aid"])

    rows = read_table(path, ["text"]).rows
    assert set(rows["labelled_as"]) == {"none"}
    assert read_posts(tmp_path, "team")["label_aid"].isna().all()
    if suffix == "xlsx":
        (validation,) = load_workbook(path).worksheets[0].data_validations.dataValidation
        assert (validation.formula1, validation.showErrorMessage) == ('"water,food,none"', False)
    write_table(rows.assign(aid=["Food; water", "none", None]), path, suffix)
    labels = read_posts(tmp_path, "team")["label_aid"]
    assert list(labels.fillna("null")) == ["water;food", "", "null"]
