"""Parse delimited text, detecting its delimiter and quoting."""

import csv
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

from crisisflow.console import log
from crisisflow.io.formats import MAX_CELL_LENGTH
from crisisflow.io.headers import Record, ScannedTable, find_header, mark_unread_row, scan_table

# Each call returns a new iterator over all lines, with their original line endings.
type LineSource = Callable[[], Iterator[str]]

DELIMITERS = ",\t;|"
_NO_DELIMITER = "\0"
_SAMPLE_LINE_COUNT = 500
_CARRIAGE_RETURN_PLACEHOLDER = "\ud80d"  # a lone surrogate, which decoded text never contains


class _UnclosedQuoteError(ValueError):
    """The input ends within a quoted cell of the record that starts on `line_number`."""

    def __init__(self, message: str, line_number: int) -> None:
        super().__init__(message)
        self.line_number = line_number


def scan_delimited(
    iterate_lines: LineSource, expected_names: set[str], quoted: bool
) -> ScannedTable:
    """Parse with the delimiter whose header has the most `expected_names`."""
    csv.field_size_limit(max(MAX_CELL_LENGTH, csv.field_size_limit()))
    if next(iterate_lines(), "").endswith("\n"):
        iterate_lines = partial(_escape_carriage_returns, iterate_lines)
    sample_lines = list(islice(iterate_lines(), _SAMPLE_LINE_COUNT))
    first_line = next((line for line in sample_lines if line.strip()), "")

    def score_delimiter(delimiter: str) -> tuple[int, bool, int, int]:
        records = _parse_records(sample_lines, delimiter, first_line, quoted, strict=False)
        match_count, (line_number, header) = find_header(records, expected_names)
        # The earlier header wins: another delimiter can split a name off a post, as in `a|text|b`.
        return match_count, len(header) > 1, -line_number, len(header)

    delimiter = max(DELIMITERS, key=score_delimiter)
    *_, column_count = score_delimiter(delimiter)
    if column_count == 1:
        delimiter = _NO_DELIMITER  # commas are part of the text, and quotes may be too
    may_be_unquoted = delimiter in ("\t", _NO_DELIMITER)
    if quoted and may_be_unquoted and not _uses_quoting(iterate_lines, delimiter, first_line):
        log.info("the quotes do not enclose cells, so each line is read as one row")
        quoted = False

    def scan_records(strict: bool) -> ScannedTable:
        return scan_table(
            lambda: _parse_records(iterate_lines(), delimiter, first_line, quoted, strict),
            expected_names,
        )

    try:
        return scan_records(strict=True)
    except _UnclosedQuoteError as error:
        ((line_count, last_line),) = deque(enumerate(iterate_lines(), start=1), maxlen=1)
        is_truncated = 1 < error.line_number == line_count and not last_line.endswith(("\r", "\n"))
        if not is_truncated:
            raise
        return mark_unread_row(scan_records(strict=False), line_count, last_line)


def _escape_carriage_returns(iterate_lines: LineSource) -> Iterator[str]:
    """Join the lines that end in a lone CR, replacing the CR with a placeholder.

    In a file with LF line endings, a lone CR is part of a cell. pandas writes it unquoted.
    """
    fragments = []
    for line in iterate_lines():
        if line.endswith("\r"):
            fragments += [line[:-1], _CARRIAGE_RETURN_PLACEHOLDER]
        elif fragments:
            yield "".join([*fragments, line])
            fragments = []
        else:
            yield line
    if fragments:
        yield "".join(fragments[:-1])


def _uses_quoting(iterate_lines: LineSource, delimiter: str, first_line: str) -> bool:
    """Test whether quotes enclose cells. TSV and single-column files are often saved unquoted."""
    try:
        records = _parse_records(iterate_lines(), delimiter, first_line, quoted=True)
        record_count = sum(1 for _ in records)
    except ValueError:
        return False
    line_endings = Counter(line[len(line.rstrip("\r\n")) :] for line in iterate_lines())
    # Spreadsheets end a row with CR LF, and a line within a cell with LF alone.
    has_mixed_line_endings = line_endings["\r\n"] and line_endings["\n"]
    if record_count == line_endings.total() or has_mixed_line_endings or delimiter != "\t":
        return True
    tab_counts = {line.count("\t") for line in iterate_lines() if line.strip("\r\n")}
    return len(tab_counts) > 1


def _parse_records(
    lines: Iterable[str], delimiter: str, first_line: str, quoted: bool, strict: bool = True
) -> Iterator[Record]:
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        # True if a space follows every delimiter in the first line, as in `id, text`.
        skipinitialspace=0 < first_line.count(delimiter) == first_line.count(f"{delimiter} "),
        strict=strict,
    )
    line_number = 1
    try:
        for cells in reader:
            if _CARRIAGE_RETURN_PLACEHOLDER in "".join(cells):
                cells = [cell.replace(_CARRIAGE_RETURN_PLACEHOLDER, "\r") for cell in cells]
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        message = f"line {line_number} has a quote that is not closed or not doubled"
        if "limit" in str(error):
            message += f", or a cell of over {MAX_CELL_LENGTH:,} characters"
        if "unexpected end of data" in str(error):
            raise _UnclosedQuoteError(message, line_number) from error
        raise ValueError(message) from error
