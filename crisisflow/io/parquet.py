"""Read and write Parquet in batches. Unlike JSON and xlsx, it needs one type per column."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from crisisflow.io.cells import flatten_cell, iterate_row_values
from crisisflow.io.formats import ROW_BATCH_SIZE

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_CONVERSION_ERRORS = (pa.ArrowException, UnicodeError, OverflowError)


def read_parquet(source: Path | BinaryIO) -> tuple[int, Callable[[], Iterator[pd.DataFrame]]]:
    """Return the row count of `source`, and a function that iterates over its chunks."""
    file = pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
    schema = file.schema_arrow
    row_count = file.metadata.num_rows
    # pandas stores a RangeIndex in the file's metadata only, even if it holds the post ids.
    range_indexes = [
        index
        for index in (schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(index, dict) and index["name"] not in (None, *schema.names)
    ]

    def iterate_chunks() -> Iterator[pd.DataFrame]:
        batches = file.iter_batches(ROW_BATCH_SIZE) if row_count else [schema.empty_table()]
        row_offset = 0
        for batch in batches:
            batch.validate(full=True)  # otherwise invalid UTF-8 fails later, wherever it is used
            chunk = batch.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
            chunk = chunk.drop(columns=list(filter(_UNNAMED_INDEX.fullmatch, chunk)))
            chunk.index += row_offset + 1
            for index in range_indexes:
                chunk.insert(0, index["name"], index["start"] + (chunk.index - 1) * index["step"])
            row_offset += len(chunk)
            yield chunk.dropna(how="all")

    return row_count, iterate_chunks


def find_parquet_extras(path: Path) -> str | None:
    """Describe content of `path` that `read_parquet` omits, or return None if there is none."""
    with pq.ParquetFile(path) as file:
        schema = file.schema_arrow
        metadata = file.metadata.metadata or {}
    if any(map(_UNNAMED_INDEX.fullmatch, schema.names)):
        return "its index"
    if metadata.keys() - {b"pandas", b"ARROW:schema"} or any(field.metadata for field in schema):
        return "its metadata"
    return None


def write_parquet(chunks: Iterable[pd.DataFrame], stream: BinaryIO) -> None:
    """Write `chunks` to `stream`. They are spooled to disk until every column's type is known."""
    with TemporaryDirectory() as temporary_directory:
        chunk_paths = []
        for index, chunk in enumerate(chunks):
            path = Path(temporary_directory, str(index))
            pq.write_table(pa.table({name: _to_arrow_array(chunk[name]) for name in chunk}), path)
            chunk_paths.append(path)

        chunk_schemas = list(map(pq.read_schema, chunk_paths))
        schema = pa.schema(
            {
                name: _find_common_type(chunk_paths, chunk_schemas, name)
                for name in chunk_schemas[0].names
            }
        )
        with pq.ParquetWriter(stream, schema) as writer:
            for path in chunk_paths:
                columns = list(
                    map(_cast_column, pq.read_table(path).columns, schema.types, strict=True)
                )
                writer.write_table(pa.table(columns, schema=schema))


def _to_arrow_array(column: pd.Series) -> pa.Array:
    """Convert `column` to its inferred Arrow type or, if Parquet cannot store that, to strings."""
    with suppress(*_CONVERSION_ERRORS):
        array = pa.array(column, from_pandas=True)
        if pa.types.is_nested(array.type):  # writing fails for a struct with no fields
            pq.write_table(pa.table({"cells": array}), io.BytesIO())
        return array
    return _to_string_array(cell for (cell,) in iterate_row_values(column.to_frame()))


def _find_common_type(
    chunk_paths: list[Path], chunk_schemas: list[pa.Schema], column_name: str
) -> pa.DataType:
    """Return a type that holds the column of every chunk without loss, falling back to string."""
    schemas = {pa.schema([schema.field(column_name)]) for schema in chunk_schemas}
    with suppress(*_CONVERSION_ERRORS):
        (common_type,) = pa.unify_schemas(list(schemas), promote_options="permissive").types
        if len(schemas) > 1:
            for path in chunk_paths:
                # The cast raises if an integer id would lose precision.
                pq.read_table(path, columns=[column_name])[0].cast(common_type)
        return common_type
    return pa.string()


def _cast_column(column: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray | pa.Array:
    if data_type == pa.string() and column.type != data_type:
        return _to_string_array(column.to_pylist())
    return column.cast(data_type)


def _to_string_array(cells: Iterable[object]) -> pa.Array:
    encoded_cells = (
        None if cell is None else str(flatten_cell(cell)).encode(errors="backslashreplace")
        for cell in cells
    )
    return pa.array(encoded_cells, pa.string())
