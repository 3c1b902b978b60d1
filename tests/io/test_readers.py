import pytest
from openpyxl import Workbook
from support import write_file

from crisisflow import CrisisflowError
from crisisflow.config.columns import TEXT_COLUMNS
from crisisflow.io.columns import require_column
from crisisflow.io.formats import SURPLUS_COLUMN
from crisisflow.io.readers import read_table

POST_ID = "1234567890123456789"
EXPECTED_ROWS = [[POST_ID, "water, please"], ["", "NA"]]


def read_rows(path, **options):
    return read_table(path, ["text"], **options).rows


@pytest.mark.parametrize(
    "content",
    [
        f'id,text\n{POST_ID},"water, please"\n,NA\n',
        f'\ufeffid,text\r\n{POST_ID},"water, please"\r\n,NA',
        f"POST_ID;Text\n{POST_ID};water, please\n;NA\n",
        f"id\ttext\n{POST_ID}\twater, please\n\tNA\n",
        f'id, text\n{POST_ID}, "water, please"\n, NA\n',
        f'Posts, day one\n\nid,text\n\n{POST_ID},"water, please"\n,\n,NA\n\n',
        f'Text\nid,text\n{POST_ID},"water, please"\n,NA\n',
        f'id,text\r{POST_ID},"water, please"\r,NA\r',
        f'id,text,\n{POST_ID},"water, please",\n,NA,\n',
    ],
)
def test_read_table_gives_same_rows_for_csv_dialects(content, tmp_path):
    assert read_rows(write_file(tmp_path / "a.csv", content)).to_numpy().tolist() == EXPECTED_ROWS


def test_read_table_finds_titled_sheet_among_other_sheets(tmp_path):
    workbook = Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in [["Day one"], [], ["id", "text"], *EXPECTED_ROWS]:
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert read_rows(tmp_path / "a.xlsx").fillna("").to_numpy().tolist() == EXPECTED_ROWS


def test_read_table_keeps_text_of_formula_without_value(tmp_path):
    workbook = Workbook()
    for row in [["id", "text"], [None, "=help, we are flooded"], [7]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert read_rows(tmp_path / "a.xlsx").to_numpy().tolist() == [
        [None, "=help, we are flooded"],
        [7, None],
    ]


def test_read_table_keeps_id_precision_in_json_with_missing_ids(tmp_path):
    content = f'{{"id": {POST_ID}, "text": "a"}}\n\n{{"text": "b"}}\n'
    rows = read_rows(write_file(tmp_path / "a.jsonl", content))
    assert rows["id"].iloc[0] == int(POST_ID)
    assert list(rows.index) == [1, 3]


def test_read_table_keeps_lone_carriage_return_within_cell(tmp_path):
    rows = read_rows(write_file(tmp_path / "a.csv", 'id,text\n1,help\rus\n2,"a,\rb"\n'))
    assert list(rows["text"]) == ["help\rus", "a,\rb"]


def test_read_table_keeps_commas_in_single_column_file(tmp_path):
    rows = read_rows(write_file(tmp_path / "a.csv", "text\nhelp, now\n"))
    assert list(rows["text"]) == ["help, now"]


def test_read_table_does_not_merge_rows_of_unquoted_tsv(tmp_path):
    rows = read_rows(
        write_file(tmp_path / "a.tsv", 'id\ttext\n1\t"All lost\n2\tno bridge\n3\train: 12"\n')
    )
    assert list(rows["text"]) == ['"All lost', "no bridge", 'rain: 12"']


def test_read_table_keeps_surplus_cells(tmp_path):
    rows = read_rows(write_file(tmp_path / "a.csv", "id,text\n1,help, now\n"))
    assert list(rows[SURPLUS_COLUMN]) == [" now"]


def test_read_table_requires_encoding_for_non_utf8_file(tmp_path):
    path = write_file(tmp_path / "a.csv", "text\ninundación\n".encode("latin-1"))
    with pytest.raises(CrisisflowError, match="--encoding"):
        read_rows(path)
    assert list(read_rows(path, encoding="latin-1")["text"]) == ["inundación"]


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.csv", 'id,text\n1,"open\n2,b\n', "line 2 has a quote"),
        ("a.json", '[\n{"text": "a"},\n{oops\n', "line 3 is not JSON"),
        ("a.jsonl", "7\n", "7 is not an object or an array"),
        ("a.xlsx", "text\n", "not a zip file"),
        ("a.parquet", "text\n", "a.parquet"),
        ("a.doc", "text\n", "must end in one of"),
        ("a.csv", "id,body\n1,a\n", "found id, body"),
        ("a.csv", "id,type,content\n1,tweet,a\n2,text,b\n", "found id, type, content"),
        ("a.csv", "type,content\ntext,a\ntext,b\n", "found type, content"),
        ("a.csv", "text,Text\na,b\n", "2 columns are named 'text'"),
        ("a.csv", "", "the table is empty"),
    ],
)
def test_invalid_file_error_names_cause(name, content, expected_message, tmp_path):
    with pytest.raises(CrisisflowError, match=expected_message):
        require_column(read_rows(write_file(tmp_path / name, content)), TEXT_COLUMNS, "text")


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "utf-16", "utf-16-be", "utf-32"])
def test_encoding_error_suggests_encoding_that_reads_file(encoding, tmp_path):
    path = write_file(tmp_path / "a.csv", "text\r\nrivière\r\n".encode(encoding))
    with pytest.raises(CrisisflowError, match=rf"--encoding.* {encoding}( |$)"):
        read_rows(path)
    assert list(read_rows(path, encoding=encoding)["text"]) == ["rivière"]


@pytest.mark.parametrize("line_count", [1, 1365, 5000])
def test_encoding_error_names_line_of_stray_byte(line_count, tmp_path):
    content = ("text\r\n" + "río\r\n" * line_count).encode() + b"r\xedo\r\n"
    with pytest.raises(CrisisflowError, match=f"line {line_count + 2} .* correct the line"):
        read_rows(write_file(tmp_path / "a.csv", content))


def test_read_table_decodes_xlsx_escapes(tmp_path):
    workbook = Workbook()
    for cell in ["text", "a_x000D_\nb _xD83D__xDE00_"]:
        workbook.active.append([cell])
    workbook.save(tmp_path / "a.xlsx")
    assert list(read_rows(tmp_path / "a.xlsx")["text"]) == ["a\r\nb 😀"]


def test_read_table_reports_last_line_that_ends_within_quotes(tmp_path):
    rows = read_rows(write_file(tmp_path / "a.csv", 'id,text\n1,"a, b"\n2,"Help, we'))
    assert rows.to_numpy().tolist() == [["1", "a, b", None], [None, None, '2,"Help, we']]


def test_read_table_skips_metadata_row_that_has_expected_name(tmp_path):
    path = write_file(tmp_path / "a.csv", "Date,14 October\nid,date,text\n1,,a\n")
    assert list(read_table(path, ["date", "text"]).rows["text"]) == ["a"]


def test_post_with_another_delimiter_is_not_the_header(tmp_path):
    path = write_file(tmp_path / "a.csv", "id,text\n1,Flood\n2,call|text|visit\n")
    assert read_table(path, ["text"]).rows["text"].tolist() == ["Flood", "call|text|visit"]
