"""Read a table in chunks, without type inference: ids keep their digits, and no row is lost."""

import io
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from crisisflow.errors import CrisisflowError
from crisisflow.io.columns import normalize_name
from crisisflow.io.decoding import is_compressed, open_decompressed, read_lines
from crisisflow.io.delimited import scan_delimited
from crisisflow.io.formats import ROW_BATCH_SIZE, get_format, get_format_suffix
from crisisflow.io.headers import ScannedTable, scan_table
from crisisflow.io.json_files import is_json_document, is_json_lines, scan_json
from crisisflow.io.plain_lines import is_plain_lines, scan_plain_lines
from crisisflow.io.whatsapp import is_whatsapp_chat, scan_chat

_FORMAT_BY_MAGIC = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx"}
_COLUMN_NAME = re.compile(r'\s*"?[\w.-]+"?\s*')
# What the text, zip, XML and Parquet parsers raise for a corrupt file.
_CORRUPT_FILE_ERRORS = (
    BadZipFile,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    ValueError,
    zlib.error,
)


@dataclass(frozen=True)
class Table:
    """A lazily read table.

    For a file, `chunks` yields at least one DataFrame. All have the same columns, and are indexed
    by line number. For a live stream, `row_count` is None and the columns can vary.
    """

    format: str
    row_count: int | None
    iterate_chunks: Callable[[], Iterator[pd.DataFrame]]
    has_title: bool = False  # whether rows precede the header; `chunks` omits them
    description: str | None = None  # the container that was unwrapped, such as `a WhatsApp chat`

    @property
    def rows(self) -> pd.DataFrame:
        """The whole table, read into memory."""
        return pd.concat(self.iterate_chunks())


def read_table(
    path: Path, expected_columns: Collection[str], encoding: str = "utf-8", quoted: bool = True
) -> Table:
    """Validate the whole file `path`, and return a table that reads it in chunks.

    The header is the first line that has one of `expected_columns`. Blank rows are skipped.
    If `quoted` is false, the quotes in delimited text are ordinary characters.
    """
    file_format = get_format(path)
    expected_names = set(map(normalize_name, expected_columns))
    with translate_read_errors(path, encoding):
        if get_format_suffix(path) == ".txt":
            file_format = _detect_format(path, expected_names, encoding)
        table = _read_format(path, file_format, expected_names, encoding, quoted)
    return _translate_chunk_errors(table, path, encoding)


def read_unnamed_table(
    path: Path, source_name: str, expected_columns: Collection[str], encoding: str
) -> Table:
    """Read `path` as `read_table` does, in the format that its content indicates."""
    expected_names = set(map(normalize_name, expected_columns))
    with translate_read_errors(source_name, encoding):
        file_format = _detect_format(path, expected_names, encoding)
        # With no suffix to tell, a single word may be the header of a one-column CSV.
        if file_format == "lines" and _COLUMN_NAME.fullmatch(_read_first_line(path, encoding)):
            file_format = "csv"
        table = _read_format(path, file_format, expected_names, encoding, quoted=True)
    return _translate_chunk_errors(table, source_name, encoding)


@contextmanager
def translate_read_errors(source_name: Path | str, encoding: str) -> Iterator[None]:
    """Re-raise a decoding or parsing error as a CrisisflowError that names `source_name`."""
    try:
        yield
    except UnicodeError as error:
        raise CrisisflowError(f"{source_name} is not {encoding} text: {error}") from error
    except _CORRUPT_FILE_ERRORS as error:
        if isinstance(error, OSError) and error.errno:
            raise  # from the operating system, not from a parser
        raise CrisisflowError(f"{source_name}: {' '.join(str(error).split())}") from error


def _detect_format(path: Path, expected_names: set[str], encoding: str) -> str:
    """Return a value of `FORMATS`, `whatsapp` or `lines`."""
    with open_decompressed(path) as stream:
        if file_format := _FORMAT_BY_MAGIC.get(stream.read(4)):
            return file_format
    iterate_lines = partial(read_lines, path, encoding, allow_truncation=True)
    if is_json_lines(iterate_lines()):
        return "jsonl"
    if is_json_document(_read_first_line(path, encoding)):
        return "json"
    if is_whatsapp_chat(iterate_lines()):
        return "whatsapp"
    return "lines" if is_plain_lines(iterate_lines, expected_names) else "csv"


def _read_first_line(path: Path, encoding: str) -> str:
    return next(filter(str.strip, read_lines(path, encoding)), "")


def _read_format(
    path: Path, file_format: str, expected_names: set[str], encoding: str, quoted: bool
) -> Table:
    iterate_lines = partial(read_lines, path, encoding)
    match file_format:
        case "parquet":
            from crisisflow.io.parquet import read_parquet

            return Table(file_format, *read_parquet(_get_seekable_source(path)))
        case "xlsx":
            from crisisflow.io.excel import read_posts_sheet

            iterate_records = read_posts_sheet(_get_seekable_source(path), expected_names)
            table = scan_table(iterate_records, expected_names)
        case "json" | "jsonl":
            table = scan_json(partial(iterate_lines, allow_truncation=True), expected_names)
        case "whatsapp":
            table = scan_chat(iterate_lines)
            file_format = "csv"
        case "lines":
            table = scan_plain_lines(iterate_lines)
            file_format = "csv"
        case _:
            table = scan_delimited(iterate_lines, expected_names, quoted)
    iterate_chunks = partial(_build_chunks, table)
    return Table(file_format, table.row_count, iterate_chunks, table.has_title, table.description)


def _get_seekable_source(path: Path) -> Path | io.BytesIO:
    """Return `path` or, if it is compressed, its content. Seeking in gzip restarts the stream."""
    if not is_compressed(path):
        return path
    with open_decompressed(path) as stream:
        return io.BytesIO(stream.read())


def _translate_chunk_errors(table: Table, source_name: Path | str, encoding: str) -> Table:
    def iterate_chunks() -> Iterator[pd.DataFrame]:
        with translate_read_errors(source_name, encoding):
            yield from table.iterate_chunks()

    return replace(table, iterate_chunks=iterate_chunks)


def _build_chunks(table: ScannedTable) -> Iterator[pd.DataFrame]:
    batches = batched(table.iterate_records(), ROW_BATCH_SIZE, strict=False)
    first_batch = next(batches, ())  # an empty table still yields one chunk, with its columns
    for batch in chain([first_batch], batches):
        line_numbers = [line_number for line_number, _ in batch]
        rows = [cells for _, cells in batch]
        yield pd.DataFrame(rows, index=line_numbers, columns=table.columns, dtype=object)
