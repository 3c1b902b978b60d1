import pytest
from support import load_default_params, write_file

from crisisflow import CrisisflowError
from crisisflow.data.corpora import get_corpus
from crisisflow.data.raw_files import read_corpus
from crisisflow.data.validation import validate_raw_files

HEADER = "id,text,target\n"
VALID_ROWS = "".join(f"{index},post {index},{index % 2}\n" for index in range(100))


@pytest.fixture
def validate(tmp_path):
    def validate_content(content):
        write_file(tmp_path / "kaggle/train.csv", content)
        files = read_corpus(
            get_corpus("kaggle"), tmp_path / "kaggle", load_default_params().targets
        )
        return validate_raw_files(files, 0.05, tmp_path / "docs")

    return validate_content


def test_invalid_rows_are_rejected_with_a_reason(validate, tmp_path):
    invalid_rows = f"a,,1\nb,no label,\nc,{'x' * 10_001},1\nd,a shifted, cell,1\n"
    assert validate(HEADER + invalid_rows + VALID_ROWS)[["line", "reason"]].to_numpy().tolist() == [
        [2, "no text"],
        [3, "no target"],
        [4, "over 10,000 characters"],
        [5, "more cells than the header"],
    ]
    assert (tmp_path / "docs/index.html").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,a\n", "missing column 'target'"),
        (HEADER + VALID_ROWS + "7,odd,2\n", "line 102: unknown label '2'"),
        (HEADER, "no rows"),
        ("", "no rows"),
        (HEADER + VALID_ROWS + "x,,1\n" * 6, "6 of 106 rows are rejected"),
    ],
    ids=["column", "label", "header only", "empty", "too many rejected rows"],
)
def test_invalid_file_error_names_the_file_and_cause(content, message, validate, tmp_path):
    with pytest.raises(CrisisflowError, match=rf"train\.csv.*{message}"):
        validate(content)
    assert (tmp_path / "docs/index.html").exists()


def test_label_is_escaped_in_data_docs(validate, tmp_path):
    with pytest.raises(CrisisflowError, match="<marquee>"):
        validate(HEADER + VALID_ROWS + "7,odd,<marquee>yes</marquee>\n")
    pages = "".join(page.read_text() for page in (tmp_path / "docs").rglob("*.html"))
    assert "marquee" in pages
    assert "<marquee>" not in pages
