"""Every parser returns a result or raises a user-facing error, and accepts valid input.

For more examples, pass --hypothesis-profile=long.
"""

import io
import shutil
from contextlib import nullcontext, suppress
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import ROOT, SAMPLE_DIRECTORY, SAMPLE_IMAGES, load_default_params, write_file

from crisisflow import CrisisflowError
from crisisflow.config.loading import apply_assignments, parse_params, read_raw_config
from crisisflow.files import list_files
from crisisflow.inference.inputs import RowReader
from crisisflow.io.archives import extract_archive
from crisisflow.io.image_sources import resolve_image_sources
from crisisflow.io.images import ImageError, decode_image
from crisisflow.io.readers import read_table
from crisisflow.io.redaction import redact_text
from crisisflow.io.stdin import read_stdin
from crisisflow.io.timestamps import parse_timestamps
from crisisflow.io.writers import write_table
from crisisflow.text.cleaning import clean_text, extract_tag_words

PARAMS = load_default_params()
RAW_CONFIG = read_raw_config(ROOT / "params.yaml")
POSTS = pd.DataFrame({"id": ["1", "2"], "text": ["Flood, here", 'A "b"\nc'], "image": "a.jpg"})
# Each holds one post, to which a test appends generated text.
VALID_TABLES = {
    "csv": "id,text\n1,Flood\n",
    "tsv": "id\ttext\n1\tFlood\n",
    "jsonl": '{"id": 1, "text": "Flood"}\n',
    "json": '[{"id": 1, "text": "Flood"}]\n',
}
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda children: (
        st.lists(children, max_size=2) | st.dictionaries(st.text(max_size=4), children, max_size=2)
    ),
    max_leaves=3,
)


def build_text_strategy(*tokens):
    """Mix `tokens` into random text, which alone would rarely contain a parser's syntax."""
    return st.lists(st.sampled_from(tokens) | st.text(max_size=2), max_size=25).map("".join)


TABLE_TEXTS = build_text_strategy(
    *',;|\t"\n\r {}[]:\0\ufeff', "\r\n", "text", "Text", "id", "7", '{"text":', "image", "null"
)


def corrupt_bytes(content, data):
    """Flip bits in up to four bytes of `content`, and possibly truncate it."""
    buffer = bytearray(content)
    for offset in data.draw(st.lists(st.integers(0, 2**16), max_size=4)):
        buffer[offset % len(buffer)] ^= data.draw(st.integers(1, 255))
    max_length = data.draw(st.none() | st.integers(0, 2**13))
    return bytes(buffer[:max_length])


def allow_errors_if(is_allowed, error_class=CrisisflowError):
    return suppress(error_class) if is_allowed else nullcontext()


def read_texts(table):
    """Read `table` as `predict` does, assert that no row is lost, and return the rows' texts."""
    is_live = not table.row_count
    reader = RowReader(frozenset({"text", "photos", "time"}), is_streaming=is_live)
    texts = []
    for chunk in table.iterate_chunks():
        rows = reader.read_rows(chunk)
        assert len(rows) == len(chunk)
        texts += [row.text for row in rows]
    return texts


def read_stdin_texts(text, is_live, temporary_directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdin", SimpleNamespace(buffer=io.BytesIO(text.encode())))
        return read_texts(read_stdin(["text"], "utf-8", is_live, temporary_directory))


def iterate_key_paths(config, prefix=()):
    if isinstance(config, dict):
        for key, value in config.items():
            yield (*prefix, key)
            yield from iterate_key_paths(value, (*prefix, key))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing")


@pytest.mark.parametrize("file_format", VALID_TABLES)
@example(text="", has_valid_prefix=True)
@given(text=TABLE_TEXTS, has_valid_prefix=st.booleans())
def test_read_table_handles_arbitrary_text(file_format, directory, text, has_valid_prefix):
    prefix = VALID_TABLES[file_format] if has_valid_prefix else ""
    path = write_file(directory / f"text.{file_format}", prefix + text)
    is_valid = has_valid_prefix and not text.strip(" \n")
    with allow_errors_if(not is_valid):
        table = read_table(path, ["text"])
        texts = read_texts(table)
        assert len(texts) == table.row_count
        if has_valid_prefix:
            assert texts[0] == "Flood"


@pytest.mark.parametrize("is_live", [True, False])
@pytest.mark.parametrize("file_format", VALID_TABLES)
def test_read_stdin_accepts_valid_table(file_format, is_live, directory):
    assert read_stdin_texts(VALID_TABLES[file_format], is_live, directory) == ["Flood"]


@given(text=TABLE_TEXTS, is_live=st.booleans())
def test_read_stdin_handles_arbitrary_text(directory, text, is_live):
    with suppress(CrisisflowError):
        assert all(isinstance(post, str) for post in read_stdin_texts(text, is_live, directory))


@given(text=TABLE_TEXTS)
def test_live_stream_continues_after_arbitrary_lines(directory, text):
    valid_line = VALID_TABLES["jsonl"]
    texts = read_stdin_texts(f"{valid_line}{text}\n{valid_line}", True, directory)
    assert texts[0] == texts[-1] == "Flood"
    assert len(texts) >= 2


@pytest.mark.parametrize("file_format", ["xlsx", "parquet", "csv"])
def test_read_table_handles_corrupt_file(file_format, directory):
    path = directory / f"corrupt.{file_format}"
    write_table(POSTS, path, file_format)
    content = path.read_bytes()
    assert read_texts(read_table(path, ["text"])) == list(POSTS["text"])

    @given(st.data())
    def read_corrupt_file(data):
        write_file(path, corrupt_bytes(content, data))
        with suppress(CrisisflowError):
            read_texts(read_table(path, ["text"]))

    read_corrupt_file()


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_extract_archive_writes_only_to_output_directory(archive_format, tmp_path):
    source_file = SAMPLE_DIRECTORY / "kaggle/test.csv"
    path = Path(shutil.make_archive(tmp_path / "a", archive_format, source_file.parent, "test.csv"))
    content = path.read_bytes()
    output_directory = tmp_path / "output"
    extract_archive(path, output_directory)
    assert (output_directory / "test.csv").read_bytes() == source_file.read_bytes()

    @given(st.data())
    def extract_corrupt_archive(data):
        shutil.rmtree(output_directory, ignore_errors=True)
        with suppress(CrisisflowError):
            extract_archive(write_file(path, corrupt_bytes(content, data)), output_directory)
        assert set(list_files(tmp_path)) == {path, *list_files(output_directory)}

    extract_corrupt_archive()


@given(st.data())
def test_decode_image_handles_corrupt_file(data):
    content = SAMPLE_IMAGES[0].read_bytes()
    corrupt_content = corrupt_bytes(content, data)
    with allow_errors_if(corrupt_content != content, ImageError):
        assert decode_image(corrupt_content, 32).shape == (32, 32, 3)


@example(["May"])
@given(
    st.lists(
        build_text_strategy(*"0139/.-:TZ+ ٣", "2024", "12", "May", "1700000000", "99999"),
        max_size=3,
    )
)
def test_parse_timestamps_gives_time_or_error_for_every_cell(raw_cells):
    cells = pd.Series(raw_cells, dtype="str")
    timestamps = parse_timestamps(cells, cells)
    assert (timestamps["time"].notna() | timestamps["error"].notna()).all()


@given(build_text_strategy(*";|,\n[]{}'\"~/ \0", "a.jpg", "..", "http://", "x" * 300) | JSON_VALUES)
def test_resolve_image_sources_handles_arbitrary_cell(directory, cell):
    (row,) = resolve_image_sources(pd.Series([cell], dtype=object), directory)
    assert all(isinstance(source, Path | bytes) for source in row.sources)


@given(
    build_text_strategy(
        *"#@<>&;._ \x89Ûå😀", "RT ", "http://", "&amp;", "&#", "<a ", "Flood", ".com", "555"
    )
)
def test_cleaning_and_redaction_handle_arbitrary_text(text):
    assert "\n" not in clean_text(text, PARAMS.clean) + extract_tag_words(text)
    assert "5555555" not in redact_text(text + " 5555555")


@example(("seed",), 7, False)
@given(st.sampled_from(list(iterate_key_paths(RAW_CONFIG))), JSON_VALUES, st.booleans())
def test_parse_params_handles_arbitrary_key_or_value(key_path, value, replaces_key):
    raw_config = deepcopy(RAW_CONFIG)
    *parent_keys, last_key = key_path
    section = raw_config
    for key in parent_keys:
        section = section[key]
    if replaces_key and not isinstance(value, list | dict):
        section[value] = section.pop(last_key)
    else:
        section[last_key] = value
    is_valid = (key_path, value, replaces_key) == (("seed",), 7, False)
    with allow_errors_if(not is_valid):
        assert parse_params(raw_config).models


@example("seed=1")
@given(
    build_text_strategy(
        *"=.:,{}[]&*!|>'\" ", "models", "need", "seed", "like", "architectures", "1", "!!"
    )
)
def test_apply_assignments_handles_arbitrary_text(assignment):
    with allow_errors_if(assignment != "seed=1"):
        assert parse_params(apply_assignments(RAW_CONFIG, [assignment])).models
