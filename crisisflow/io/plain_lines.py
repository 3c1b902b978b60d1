"""Read a text file that has one post per line and no header."""

import csv
from collections.abc import Iterator
from itertools import islice

from crisisflow.io.delimited import DELIMITERS, LineSource
from crisisflow.io.headers import Record, ScannedTable, find_header

PLAIN_LINES_DESCRIPTION = "plain text with one post per line and no header"
_SAMPLE_LINE_COUNT = 100
_SAMPLE_LINE_LENGTH = 100_000  # below the default `csv.field_size_limit`
_MIN_ALIGNED_FRACTION = 0.6


def is_plain_lines(iterate_lines: LineSource, expected_names: set[str]) -> bool:
    """Test whether the lines are prose, and not a table with a known or an unknown header."""
    lines = islice(filter(str.strip, iterate_lines()), _SAMPLE_LINE_COUNT)
    sample_lines = [line[:_SAMPLE_LINE_LENGTH] for line in lines]
    return bool(sample_lines) and not any(
        _is_table(sample_lines, delimiter, expected_names) for delimiter in DELIMITERS
    )


def scan_plain_lines(iterate_lines: LineSource) -> ScannedTable:
    def iterate_records() -> Iterator[Record]:
        for line_number, line in enumerate(iterate_lines(), start=1):
            if line.strip():
                yield line_number, [line.rstrip("\r\n")]

    row_count = sum(1 for _ in iterate_records())
    return ScannedTable(["text"], row_count, iterate_records, description=PLAIN_LINES_DESCRIPTION)


def _is_table(lines: list[str], delimiter: str, expected_names: set[str]) -> bool:
    try:
        rows = list(csv.reader(lines, delimiter=delimiter))
    except csv.Error:  # an unclosed quote made a cell too long
        return False
    match_count, (header_index, header) = find_header(enumerate(rows), expected_names)
    if match_count and header_index == 0:
        return True
    aligned_count = sum(len(row) == len(header) for row in rows[header_index:])
    if len(header) < 2 or aligned_count < _MIN_ALIGNED_FRACTION * (len(rows) - header_index):
        return False
    # In prose, a space follows a comma, and the clauses have several words.
    has_spaces = all(cell.startswith(" ") for cell in header[1:])
    is_prose = has_spaces and any(len(cell.split()) > 1 for cell in header)
    return delimiter == "\t" or match_count > 1 or not is_prose
