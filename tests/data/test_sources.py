import re
import shutil
from zipfile import ZipFile

import pytest
from support import SAMPLE_DIRECTORY, read_posts, write_file

from crisisflow import CrisisflowError
from crisisflow.data.sources import add_source
from crisisflow.data.user_tables import ReadOptions
from crisisflow.files import hash_files, list_files
from crisisflow.io import archives
from crisisflow.paths import RAW_DIRECTORY, list_sources
from crisisflow.workspace.create import create_workspace


def write_zip(path, name, content="id,text,target\n"):
    with ZipFile(path, "w") as archive:
        archive.writestr(name, content)
    return path


def test_directory_and_its_archives_give_the_same_files(root, tmp_path):
    archive_paths = [
        shutil.make_archive(tmp_path / "a", archive_format, SAMPLE_DIRECTORY, "humaid")
        for archive_format in ("zip", "gztar")
    ]
    digests = set()
    for path in [SAMPLE_DIRECTORY / "humaid", *archive_paths]:
        shutil.rmtree(root / RAW_DIRECTORY, ignore_errors=True)
        add_source(root, "humaid", [tmp_path / path])
        digests.add(hash_files(list_files(root / RAW_DIRECTORY / "humaid"), root))
    assert (len(digests), len(list_files(root / RAW_DIRECTORY / "humaid"))) == (1, 9)
    assert list_sources(root) == ["humaid"]


def test_second_part_is_added_to_the_first(root):
    for part in ("CrisisLexT6", "CrisisLexT26"):
        add_source(root, "crisislex", [SAMPLE_DIRECTORY / "crisislex" / part])
    assert len(list_files(root / RAW_DIRECTORY / "crisislex")) == 8


def test_missing_source_directory_raises(root):
    add_source(root, "kaggle", [SAMPLE_DIRECTORY / "kaggle"])
    shutil.rmtree(root / RAW_DIRECTORY / "kaggle")
    with pytest.raises(CrisisflowError, match="was added but is missing"):
        list_sources(root)
    with pytest.raises(CrisisflowError, match="was added but is missing"):
        add_source(root, "kaggle", [SAMPLE_DIRECTORY / "kaggle/test.csv"])


def test_invalid_input_error_names_the_cause_and_adds_nothing(root, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100)
    expected_messages = {
        tmp_path / "absent": "does not exist",
        SAMPLE_DIRECTORY / "crisislex": r"contains no kaggle files: expected train\.csv",
        write_file(tmp_path / "cut.zip", b"PK\x03\x04"): "corrupt or truncated",
        write_zip(tmp_path / "outside.zip", "../train.csv"): "outside the output directory",
        write_zip(tmp_path / "large.zip", "train.csv", "x" * 101): "unpacks to over",
    }
    for path, message in expected_messages.items():
        with pytest.raises(CrisisflowError, match=message):
            add_source(root, "kaggle", [path])
    assert not (root / RAW_DIRECTORY).exists()


def test_init_preserves_existing_gitignore_rules(tmp_path):
    gitignore = write_file(tmp_path / ".gitignore", ".env")
    create_workspace(tmp_path)
    assert {".env", "/.crisisflow/"} <= set(gitignore.read_text().splitlines())


def test_init_rejects_existing_workspace_and_unknown_recipe(root, tmp_path):
    with pytest.raises(CrisisflowError, match="already exists"):
        create_workspace(root)
    with pytest.raises(CrisisflowError, match="Did you mean 'kaggle'"):
        create_workspace(tmp_path / "new", "kagle")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("text,Need\na,\nb,Caution and advise\n", "line 3: .*Did you mean 'caution_and_advice'"),
        ("text,need,need_score\na,not_humanitarian,0.9\n", "contains predictions"),
        ("text,nede\na,b\n", "has no column relevance or"),
        ("text,need\n", "no rows"),
        ("text,relevance\na,b,disaster\nc,d,disaster\ne,disaster\n", "line 2: more cells"),
    ],
)
def test_invalid_user_table_is_rejected_when_added(table, message, root, tmp_path):
    with pytest.raises(CrisisflowError, match=message):
        add_source(root, "team", [write_file(tmp_path / "labels.csv", table)])
    assert not (root / RAW_DIRECTORY).exists()


def test_user_table_is_read_with_read_options(root, tmp_path):
    read_options = ReadOptions(text_column="Body", encoding="cp1252")
    table = write_file(tmp_path / "a.csv", "body;text;need\n\nCafé hit;x;advise\n".encode("cp1252"))
    with pytest.raises(CrisisflowError, match=r"a\.csv, line 3: unknown label 'advise'"):
        add_source(root, "team", [table], read_options)
    write_file(table, table.read_bytes().replace(b"advise", b"not humanitarian"))
    add_source(root, "team", [table], read_options)
    assert [*read_posts(root / RAW_DIRECTORY, "team")["text"]] == ["Café hit"]
    add_source(
        root, "team", [write_file(table, "text,need\nReplaced,not_humanitarian")], replace=True
    )
    assert [*read_posts(root / RAW_DIRECTORY, "team")["text"]] == ["Replaced"]


@pytest.mark.parametrize("content", ["Body,nede\na,b\n", "Body,need\n,\n,not_humanitarian\n"])
def test_error_names_the_original_file_and_not_its_normalized_copy(content, root, tmp_path):
    table = write_file(tmp_path / "a.csv", content)
    with pytest.raises(CrisisflowError, match=rf"^{re.escape(str(table))}[ :]"):
        add_source(root, "team", [table], ReadOptions(text_column="Body"))


def test_readded_sheet_applies_only_changed_labels(root, tmp_path):
    for rows in (
        "1,Boats,,s0000000a\n2,Lunch,disaster,s0000000a\n3,Roof,disaster,s0000000a",
        "2,Lunch,not_disaster,s00000001",
        "1,Boats,disaster,s0000000a\n2,Lunch,disaster,s0000000a\n3,Roof,,s0000000a",
    ):
        add_source(
            root, "team", [write_file(tmp_path / "a.csv", f"id,text,relevance,sheet\n{rows}")]
        )
    posts = read_posts(root / RAW_DIRECTORY, "team").set_index("text")
    assert posts["label_relevance"].to_dict() == {
        "Boats": "disaster",
        "Lunch": "not_disaster",
        "Roof": "disaster",
    }
    assert [*posts.index[posts["checked"]]] == ["Lunch"]


@pytest.mark.parametrize(
    "additions",
    [
        [{"ann": "other,"}, {"bob": "flood,"}, {"ann": "other,Later event"}],
        [{"ann": "other,", "bob": "flood,", "cy": "flood,"}],
        [{"ann": "flood,"}, {"ann": "other,"}, {"ann": "flood,"}],
    ],
    ids=["corrected in another copy", "majority", "reverted"],
)
def test_copies_of_a_sheet_merge_into_one_post(additions, root, tmp_path):
    sheet = "id,text,sheet,hazard,event\n1,Boats,s0000000a,"
    for addition in additions:
        paths = [
            write_file(tmp_path / f"{name}.csv", sheet + cells) for name, cells in addition.items()
        ]
        add_source(root, "team", paths)
    assert [*read_posts(root / RAW_DIRECTORY, "team")["label_hazard"]] == ["flood"]
