"""Write a table atomically, escaping text that a spreadsheet would evaluate as a formula."""

import csv
import gzip
import io
import math
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import pandas as pd

from crisisflow.console import log
from crisisflow.errors import CrisisflowError
from crisisflow.files import write_atomically
from crisisflow.io.cells import encode_json, flatten_cell, iterate_row_values
from crisisflow.io.formats import GEOJSON, GZIP_SUFFIX, OTHER_FIELDS_COLUMN, STANDARD_STREAM
from crisisflow.io.sparse import OtherFields

_NUMBER = r"(?:\d++(?:[.,]\d*+)*+|\.\d++)(?:[eE][+\-]?\d++)?+"
_CELL_REFERENCE = r"(?:\w++!)?+\$?[A-Za-z]{1,3}\$?\d++"
_OPERAND = rf'[\s+\-(]*+(?>{_CELL_REFERENCE}(?::{_CELL_REFERENCE})?|{_NUMBER}|"[^"]*+")[\s)%]*+'
_FORMULA = re.compile(
    r"\s*+(?:="
    # A function or DDE call. Other text that starts with a mention or a dash is an ordinary post.
    r"|[+\-@](?:.*\w\(|[^|]*\|.*!\w)"
    # An expression such as `+1+1` or `-A1`, but not a signed number.
    rf"|[+\-](?!\s*+{_NUMBER}[\s%]*+$){_OPERAND}(?:[+\-*/^&=<>]{{1,2}}+{_OPERAND})*+$)",
    re.DOTALL,
)
# The characters that XML forbids, and an underscore that would start an escape.
_XLSX_UNSAFE_CHARACTER = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_XLSX_MAX_COLUMNS = 16_384
_XLSX_MAX_ROWS = 1_048_575  # excluding the header
_XLSX_MAX_CELL_LENGTH = 32_767
_XLSX_MAX_DIGITS = 15
_XLSX_LIMITS_MESSAGE = (
    f"xlsx holds at most {_XLSX_MAX_ROWS:,} rows, {_XLSX_MAX_COLUMNS:,} columns and "
    f"{_XLSX_MAX_CELL_LENGTH:,} characters per cell; write CSV or Parquet instead"
)


def write_table(
    table: pd.DataFrame | Iterable[pd.DataFrame],
    path: Path,
    file_format: str,
    sheet_name: str | None = None,
) -> None:
    """Write a DataFrame or its chunks to `path`. Text formats are flushed after each chunk."""
    frames = [table] if isinstance(table, pd.DataFrame) else table
    chunks = _validate_columns(frames, file_format)
    if path == STANDARD_STREAM:
        _write_chunks(chunks, sys.stdout.buffer, file_format, sheet_name)
        return
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as stream:
        if path.suffix.lower() != GZIP_SUFFIX:
            _write_chunks(chunks, stream, file_format, sheet_name)
            return
        # An xlsx writer has to seek, which a gzip stream cannot.
        with TemporaryFile() as plain_stream, gzip.open(stream, "wb") as gzip_stream:
            _write_chunks(chunks, plain_stream, file_format, sheet_name)
            plain_stream.seek(0)
            shutil.copyfileobj(plain_stream, gzip_stream)


def validate_row_count(row_count: int, file_format: str) -> None:
    if file_format == "xlsx" and row_count > _XLSX_MAX_ROWS:
        raise CrisisflowError(_XLSX_LIMITS_MESSAGE)


def _validate_columns(chunks: Iterable[pd.DataFrame], file_format: str) -> Iterator[pd.DataFrame]:
    """Yield each chunk. Raise if `file_format` cannot hold its columns."""
    for chunk in chunks:
        if file_format == "xlsx" and len(chunk.columns) > _XLSX_MAX_COLUMNS:
            raise CrisisflowError(_XLSX_LIMITS_MESSAGE)
        if file_format in ("json", "jsonl", GEOJSON, "parquet") and not chunk.columns.is_unique:
            name = chunk.columns[chunk.columns.duplicated()][0]
            raise CrisisflowError(
                f"two columns are named '{name}', which {file_format} cannot hold"
            )
        yield chunk


def _write_chunks(
    chunks: Iterable[pd.DataFrame], stream: BinaryIO, file_format: str, sheet_name: str | None
) -> None:
    if file_format == "parquet":
        from crisisflow.io.parquet import write_parquet

        write_parquet(chunks, stream)
    elif file_format == "xlsx":
        _write_xlsx(chunks, stream, sheet_name or "posts")
    else:
        for text in _serialize_text(chunks, file_format):
            stream.write(text.encode(errors="backslashreplace"))
            stream.flush()


def _serialize_text(chunks: Iterable[pd.DataFrame], file_format: str) -> Iterator[str]:
    if file_format == GEOJSON:
        return _serialize_geojson(chunks)
    serialize = _serialize_delimited if file_format in ("csv", "tsv") else _serialize_json
    return serialize(chunks, file_format)


def _iterate_row_batches(chunks: Iterable[pd.DataFrame]) -> Iterator[list[Iterable[Any]]]:
    """Yield the rows of each chunk. The first batch starts with the header."""
    for index, chunk in enumerate(chunks):
        header = [chunk.columns] if index == 0 else []
        yield [*header, *iterate_row_values(chunk)]


def _serialize_delimited(chunks: Iterable[pd.DataFrame], file_format: str) -> Iterator[str]:
    escaped_count = 0

    def escape_cell(cell: object) -> object:
        nonlocal escaped_count
        if isinstance(cell, str) and _FORMULA.match(cell):
            escaped_count += 1
            return f"'{cell}"
        return flatten_cell(cell)

    for rows in _iterate_row_batches(chunks):
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter="\t" if file_format == "tsv" else ",")
        writer.writerows(map(escape_cell, cells) for cells in rows)
        yield buffer.getvalue()
    if escaped_count:
        log.info("Formula-like cells escaped with a leading apostrophe: %d.", escaped_count)


def _serialize_json(chunks: Iterable[pd.DataFrame], file_format: str) -> Iterator[str]:
    is_array_open = False
    for chunk in chunks:
        encoded_rows = list(map(encode_json, _iterate_records(chunk)))
        if file_format == "jsonl":
            yield "".join(f"{row}\n" for row in encoded_rows)
        elif encoded_rows:
            prefix = ",\n" if is_array_open else "["
            yield prefix + ",\n".join(encoded_rows)
            is_array_open = True
    if file_format == "json":
        yield "]\n" if is_array_open else "[]\n"


def _serialize_geojson(chunks: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Yield an RFC 7946 feature collection of the rows that have `latitude` and `longitude`."""
    yield '{"type": "FeatureCollection", "features": ['
    point_count = 0
    row_count = 0
    for chunk in chunks:
        row_count += len(chunk)
        features = []
        for record in _iterate_records(chunk[chunk["latitude"].notna()]):
            coordinates = [record.pop("longitude"), record.pop("latitude")]
            geometry = {"type": "Point", "coordinates": coordinates}
            feature = encode_json({"type": "Feature", "geometry": geometry, "properties": record})
            features.append(f"{',' if point_count else ''}\n{feature}")
            point_count += 1
        yield "".join(features)
    yield "\n]}\n"
    log.info(
        "Points in the GeoJSON output: %s. Rows that have no point and are left out: %s.",
        f"{point_count:,}",
        f"{row_count - point_count:,}",
    )


def _iterate_records(chunk: pd.DataFrame) -> Iterator[dict[str, Any]]:
    columns = list(chunk.columns)
    for cells in iterate_row_values(chunk):
        yield _restore_other_fields(dict(zip(columns, cells, strict=True)))


def _restore_other_fields(row: dict[str, Any]) -> dict[str, Any]:
    if isinstance(row.get(OTHER_FIELDS_COLUMN), OtherFields):
        for key, value in row.pop(OTHER_FIELDS_COLUMN).items():
            while key in row:  # an output column has the name
                key += "_input"
            row[key] = value
    return row


def _write_xlsx(chunks: Iterable[pd.DataFrame], stream: BinaryIO, sheet_name: str) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet(sheet_name)

    def build_cell(raw_value: object) -> object:
        value = _to_xlsx_value(raw_value)
        if not isinstance(value, str):
            return value
        text = _XLSX_UNSAFE_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        if len(text) > _XLSX_MAX_CELL_LENGTH:
            raise CrisisflowError(_XLSX_LIMITS_MESSAGE)
        cell = WriteOnlyCell(sheet, text.encode(errors="replace").decode())
        cell.data_type = "s"  # a string, even if it starts with `=`
        return cell

    try:
        for rows in _iterate_row_batches(chunks):
            for values in rows:
                sheet.append(list(map(build_cell, values)))
    finally:
        sheet.close()
    workbook.save(stream)


def _to_xlsx_value(value: object) -> object:
    """Convert to text what Excel would round or reject: long integers, infinity, aware times."""
    is_long_integer = isinstance(value, int) and abs(value) >= 10**_XLSX_MAX_DIGITS
    is_infinite = isinstance(value, float) and math.isinf(value)
    is_aware_time = isinstance(value, datetime | time) and value.tzinfo is not None
    if is_long_integer or is_infinite or is_aware_time or isinstance(value, bytes):
        return str(value)
    return flatten_cell(value)
