"""Score a file or standard input in chunks."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from crisisflow.config.columns import FieldPaths
from crisisflow.console import create_progress_bar, log
from crisisflow.errors import CrisisflowError
from crisisflow.inference.base import add_post_columns
from crisisflow.inference.combined import AnyPredictor
from crisisflow.inference.inputs import InputRow, ParsedChunk, RowReader
from crisisflow.io.columns import to_text_series
from crisisflow.io.formats import (
    GEOJSON,
    STANDARD_STREAM,
    SURPLUS_COLUMN,
    UNREAD_LINE_COLUMN,
    get_format,
    is_geojson,
)
from crisisflow.io.overwriting import get_sheet_name, validate_output
from crisisflow.io.readers import Table, read_table
from crisisflow.io.record_tables import get_post_columns, list_expected_columns, list_export_names
from crisisflow.io.stdin import read_stdin
from crisisflow.io.writers import validate_row_count, write_table
from crisisflow.text.language import UNSUPPORTED_LANGUAGE

# Receives the input rows and the scored table of each chunk.
type ChunkCallback = Callable[[list[InputRow], pd.DataFrame], None]

# The `error` of a row that has a value in one of these columns, which the readers add.
_PARSE_ERRORS = {
    SURPLUS_COLUMN: "more cells than the header, so the text may be cut short",
    UNREAD_LINE_COLUMN: "not a post: truncated or invalid JSON, another encoding, or HXL hashtags",
}


@dataclass(frozen=True)
class BatchScoringJob:
    """Scores `source` into `output`. If `output` is None, only the callback gets the results.

    A GeoJSON `output` implies `locate`.
    """

    source: Path
    output: Path | None
    paths: FieldPaths = field(default_factory=FieldPaths)
    image_folder: Path | None = None
    encoding: str = "utf-8"
    explain: bool = False
    locate: bool = False
    probabilities: bool = False

    @property
    def image_directory(self) -> Path:
        return self.image_folder or self.source.parent

    def run(self, model: AnyPredictor, on_chunk: ChunkCallback | None = None) -> tuple[int, int]:
        """Score every row, and return the row count and the count of rows with an error."""
        output_path = self._get_output_path()
        output_format = None
        if output_path:
            output_format = GEOJSON if self._writes_geojson else get_format(output_path)
        if output_path and output_path.is_dir():
            raise IsADirectoryError(f"the output {output_path} is a directory")
        counts = Counter[str]()
        with self.open_table() as table:
            if not output_format:
                output_format = table.format if table.format in ("csv", "tsv") else "jsonl"
            validate_row_count(table.row_count or 0, output_format)
            chunks = self._score_chunks(table, model, on_chunk, counts)
            if self.output:
                self._write_chunks(chunks, table, self.output, output_format)
            else:
                deque(chunks, maxlen=0)  # consumes the iterator
        _log_summary(counts["rows"], counts["errors"])
        return counts["rows"], counts["errors"]

    @contextmanager
    def open_table(self) -> Iterator[Table]:
        expected_columns = list_expected_columns(self.paths)
        if self.source != STANDARD_STREAM:
            yield read_table(self.source, expected_columns, self.encoding)
            return
        writes_to_stdout = self.output == STANDARD_STREAM
        with TemporaryDirectory() as directory:
            yield read_stdin(expected_columns, self.encoding, writes_to_stdout, Path(directory))

    def read_chunks(
        self, table: Table, input_fields: frozenset[str], reports_posts: bool = False
    ) -> Iterator[tuple[pd.DataFrame, ParsedChunk]]:
        """Yield each chunk of `table` with its posts, and log the exports that they are from."""
        is_streaming = table.row_count is None
        reader = RowReader(
            input_fields, self.paths, self.image_directory, is_streaming, reports_posts
        )
        if table.description:
            log.info("Reading %s.", table.description)
        export_names: set[str] = set()
        for index, chunk in enumerate(table.iterate_chunks()):
            if index == 0 and not reports_posts and len(chunk) < (table.row_count or 0):
                reader.reports_posts = self._has_derived_posts(table, chunk)
            parsed_chunk = reader.read_chunk(chunk)
            for name in list_export_names(parsed_chunk.posts):
                if name not in export_names:
                    export_names.add(name)
                    log.info("Recognized the export format: %s.", name)
            yield chunk, parsed_chunk
        if reader.deferred_error:
            raise reader.deferred_error

    def _has_derived_posts(self, table: Table, first_chunk: pd.DataFrame) -> bool:
        """Scan `table` in advance, since every chunk of a file must get the same columns."""
        columns = get_post_columns(first_chunk, self.paths)
        return not columns.is_plain and any(
            columns.is_derived(chunk, columns.read_posts(chunk, ()))
            for chunk in table.iterate_chunks()
        )

    @property
    def _writes_geojson(self) -> bool:
        return self.output is not None and is_geojson(self.output)

    def _write_chunks(
        self, chunks: Iterator[pd.DataFrame], table: Table, output: Path, output_format: str
    ) -> None:
        sheet_name = None
        if not self._writes_geojson:
            validate_output(self.source, table, output)
            sheet_name = get_sheet_name(self.source, output)
        elif output.resolve() == self.source.resolve():
            raise CrisisflowError(f"--output {output} is the input file. Pass a different --output")
        write_table(chunks, output, output_format, sheet_name)

    def _get_output_path(self) -> Path | None:
        """Return `output`, unless it is standard output."""
        return None if self.output == STANDARD_STREAM else self.output

    def _get_heatmap_directory(self) -> Path:
        path = self._get_output_path() or Path("activation")
        return path.with_name(f"{path.stem}_maps")

    def _score_chunks(
        self,
        table: Table,
        model: AnyPredictor,
        on_chunk: ChunkCallback | None,
        counts: Counter[str],
    ) -> Iterator[pd.DataFrame]:
        """Yield each chunk of `table` with its predictions, and add its totals to `counts`."""
        heatmap_directory = self._get_heatmap_directory() if self.explain else None
        locator = None
        if self.locate or self._writes_geojson:
            locator = model.create_locator(is_streaming=table.row_count is None)
        with create_progress_bar("rows", table.row_count, "row") as progress_bar:
            for chunk, (_, rows, post_columns) in self.read_chunks(table, model.input_fields):
                chunk = add_post_columns(chunk, post_columns)
                results = model.predict_rows(
                    chunk,
                    rows,
                    heatmap_directory=heatmap_directory,
                    locator=locator,
                    probabilities=self.probabilities,
                )
                _set_parse_errors(results)
                if on_chunk:
                    on_chunk(rows, results)
                counts.update(rows=len(results), errors=int(results["error"].count()))
                progress_bar.update(len(results))
                yield results


def _set_parse_errors(results: pd.DataFrame) -> None:
    """Replace the `error` of each malformed row in place, but keep an unsupported language."""
    for column, parse_error in _PARSE_ERRORS.items():
        if list(results.columns).count(column) == 1:
            is_malformed = to_text_series(results[column]).notna()
            errors = results["error"]
            is_unsupported = errors.str.contains(UNSUPPORTED_LANGUAGE, regex=False)
            messages = (f"{parse_error}; " + errors).where(is_unsupported, parse_error)
            results["error"] = errors.mask(is_malformed, messages)


def _log_summary(row_count: int, error_count: int) -> None:
    summary = f"Scored {row_count - error_count:,} of {row_count:,} rows without errors."
    if error_count:
        summary += " See the `error` column for the rest."
    log.info("%s", summary)
