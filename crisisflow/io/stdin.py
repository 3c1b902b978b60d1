"""Read a table from standard input. JSON Lines can be streamed as they arrive."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, groupby, tee
from pathlib import Path
from typing import Any

import pandas as pd

from crisisflow.io.columns import normalize_name
from crisisflow.io.decoding import GZIP_MAGIC, TRUNCATED_LINE, UNDECODED_BYTE
from crisisflow.io.formats import MAX_CELL_LENGTH
from crisisflow.io.json_files import JsonParser, has_content, is_json_lines
from crisisflow.io.readers import Table, read_unnamed_table, translate_read_errors
from crisisflow.io.sparse import ColumnLayout

_READ_BLOCK_BYTES = 2**19
_SOURCE_NAME = "standard input"


class _BlockReader(io.RawIOBase):
    """A stream over `blocks`. A read returns what has arrived, without waiting for more."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._block = io.BytesIO()

    def readinto(self, buffer: Any) -> int:
        if byte_count := self._block.readinto(buffer):
            return byte_count
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.readinto(buffer)


def read_stdin(
    expected_columns: Collection[str], encoding: str, live: bool, temporary_directory: Path
) -> Table:
    """Read standard input in the format that its content indicates.

    If `live`, JSON Lines are streamed: each chunk holds the lines that have arrived, with only
    their keys as columns. Any other input is first copied to `temporary_directory`.
    """
    blocks: Iterator[bytes] = iter(partial(sys.stdin.buffer.read1, _READ_BLOCK_BYTES), b"")  # type: ignore[union-attr]
    if live:
        blocks, peeked_blocks = tee(blocks)
        is_streamable = False
        # A long line or corrupt data is spooled, and then read or reported as in a file.
        with suppress(ValueError, OSError, zlib.error):
            is_streamable = is_json_lines(chain.from_iterable(_read_lines(peeked_blocks, encoding)))
        del peeked_blocks  # otherwise `tee` retains every block for it
        if is_streamable:
            expected_names = set(map(normalize_name, expected_columns))
            return Table("jsonl", None, partial(_stream_chunks, blocks, expected_names, encoding))
    path = temporary_directory / _SOURCE_NAME
    with path.open("wb") as stream:
        stream.writelines(blocks)
    return read_unnamed_table(path, _SOURCE_NAME, expected_columns, encoding)


def _read_lines(blocks: Iterator[bytes], encoding: str) -> Iterator[list[str]]:
    """Yield the lines that have arrived. An invalid byte is escaped, to affect only its line."""
    first_block = next(blocks, b"")
    blocks = chain([first_block], blocks)
    if first_block.startswith(GZIP_MAGIC):
        stream = gzip.GzipFile(fileobj=_BlockReader(blocks))
        blocks = iter(partial(stream.read1, _READ_BLOCK_BYTES), b"")
    partial_line = ""
    try:
        for text in codecs.iterdecode(blocks, encoding, "surrogateescape"):
            *lines, partial_line = (partial_line + text).removeprefix("\ufeff").split("\n")
            yield lines
            if len(partial_line) > MAX_CELL_LENGTH:
                raise ValueError(f"a line is over {MAX_CELL_LENGTH:,} characters")
    except EOFError:
        partial_line = TRUNCATED_LINE
    yield [partial_line]


def _stream_chunks(
    blocks: Iterator[bytes], expected_names: set[str], encoding: str
) -> Iterator[pd.DataFrame]:
    @lru_cache
    def is_expected_key(key: str) -> bool:
        return normalize_name(key) in expected_names

    def get_expected_keys(json_object: dict[str, Any]) -> set[str]:
        return set(filter(is_expected_key, json_object))

    parser = JsonParser(expected_names)
    line_count = 0
    undecodable_count = 0
    first_undecodable_number = 0
    with translate_read_errors(_SOURCE_NAME, encoding):
        for lines in _read_lines(blocks, encoding):
            for line in lines:
                line_count += 1
                if UNDECODED_BYTE.search(line):
                    undecodable_count += 1
                    first_undecodable_number = first_undecodable_number or line_count
            json_objects = filter(has_content, chain.from_iterable(map(parser.parse_line, lines)))
            # `Text` and `text` in one chunk would be ambiguous, so such lines are split up.
            for _, group in groupby(json_objects, get_expected_keys):
                yield _build_chunk(group, expected_names)
        if undecodable_count:
            raise UnicodeError(
                f"line {first_undecodable_number} is the first of {undecodable_count:,} that were "
                "not scored. Correct them or, if no line is UTF-8, pass the input's --encoding"
            )


def _build_chunk(group: Iterable[dict[str, Any]], expected_names: set[str]) -> pd.DataFrame:
    json_objects = list(group)
    layout = ColumnLayout(json_objects, expected_names)
    rows = list(map(layout.build_row, json_objects))
    return pd.DataFrame(rows, columns=layout.columns, dtype=object)
