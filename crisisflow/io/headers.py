"""Locate the header among the records of a CSV file or a sheet, and align the rows with it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from typing import Any, NamedTuple

from crisisflow.console import log
from crisisflow.io.columns import normalize_name
from crisisflow.io.formats import SURPLUS_COLUMN, UNREAD_LINE_COLUMN

type Record = tuple[int, Sequence[Any]]  # a line number and the cells of that line
# Each call returns a new iterator, so a file can be read in several passes and constant memory.
type RecordSource = Callable[[], Iterator[Record]]

HXL_DESCRIPTION = "a table with a row of HXL hashtags"
_MAX_HEADER_SEARCH_RECORDS = 30
_HXL_HASHTAG = re.compile(r"\s*#([a-z]\w*)((?:\s*\+[a-z]\w*)*)\s*", re.IGNORECASE)
_HXL_CORE_TAGS = frozenset(
    "adm1 adm2 adm3 adm4 adm5 affected contact country date description geo indicator inneed item "
    "loc meta need org region respondee sector severity status".split()
)


class ScannedTable(NamedTuple):
    """The result of a first pass over a file. Each record has one cell per column."""

    columns: list[str]
    row_count: int
    iterate_records: RecordSource
    has_title: bool = False
    description: str | None = None


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def find_header(records: Iterable[Record], expected_names: set[str]) -> tuple[int, Record]:
    """Return the number of `expected_names` in the header, and the header.

    If no leading record has an expected name, the header is the first non-blank record.
    """
    candidates = list(islice(_skip_blank_records(records), _MAX_HEADER_SEARCH_RECORDS))
    if not candidates:
        return 0, (0, ())
    name_sets = [set(map(normalize_name, cells)) for _, cells in candidates]
    cell_counts = [sum(not is_blank(cell) for cell in cells) for _, cells in candidates]
    starts_with_title = (
        len(candidates) > 1
        and cell_counts[0] == 1
        and cell_counts[1] > 1
        and bool(expected_names & name_sets[1])
    )
    if starts_with_title:
        name_sets[0] = set()  # a title such as `Photos` may equal an expected name
    header_index = 0
    match_count = 0
    for index, names in enumerate(name_sets):
        matches = expected_names & names
        if len(matches) <= match_count:
            continue
        # In a row such as `7,tweet,Flood here`, the name recurs in other rows or is by a number.
        other_sets = name_sets[header_index + 1 :] if match_count else name_sets
        is_repeated = any(matches & other for other in other_sets if other != names)
        is_data_row = index > 0 and (is_repeated or any(map(str.isdigit, names)))
        # A row such as `Date,14 October` above the header is narrower than the header.
        is_wider = not match_count or cell_counts[index] > cell_counts[header_index]
        if is_wider and not is_data_row:
            header_index = index
            match_count = len(matches)
    return match_count, candidates[header_index]


def scan_table(iterate_records: RecordSource, expected_names: set[str]) -> ScannedTable:
    """Find the header and count the rows. Columns with neither a name nor a value are dropped."""
    _, (header_line_number, header) = find_header(iterate_records(), expected_names)
    has_title = False
    if header:
        first_line_number, _ = next(_skip_blank_records(iterate_records()))
        has_title = header_line_number != first_line_number
    if has_title:
        log.info("using line %d as the header, and skipping the title above it", header_line_number)
    column_count = len(header)

    def iterate_data_records() -> Iterator[Record]:
        records = _skip_blank_records(iterate_records())
        return dropwhile(lambda record: record[0] <= header_line_number, records)

    def pad_cells(cells: Sequence[Any]) -> list[Any]:
        """Return `column_count` cells, followed by the joined surplus cells."""
        padding = [None] * (column_count - len(cells))
        surplus_cells = cells[column_count:]
        surplus = ",".join(surplus_cells) if any(surplus_cells) else None
        return [*cells[:column_count], *padding, surplus]

    empty_indices = {index for index, name in enumerate(header) if is_blank(name)}
    has_unnamed_column = bool(empty_indices)
    empty_indices.add(column_count)  # the surplus column
    row_count = 0
    for _, cells in iterate_data_records():
        row_count += 1
        if has_unnamed_column or len(cells) > column_count:
            padded_cells = pad_cells(cells)
            empty_indices = {index for index in empty_indices if is_blank(padded_cells[index])}
    column_names = [*map(_to_column_name, header), SURPLUS_COLUMN]
    used_indices = [index for index in range(column_count + 1) if index not in empty_indices]

    def iterate_rows() -> Iterator[Record]:
        is_header_complete = empty_indices == {column_count}
        for line_number, cells in iterate_data_records():
            if is_header_complete and len(cells) == column_count:
                yield line_number, cells
            else:
                padded_cells = pad_cells(cells)
                yield line_number, [padded_cells[index] for index in used_indices]

    columns = [column_names[index] for index in used_indices]
    return _mark_hxl_row(ScannedTable(columns, row_count, iterate_rows, has_title))


def mark_unread_row(table: ScannedTable, unread_line_number: int, content: str) -> ScannedTable:
    """Replace the cells of one row with `content` in `UNREAD_LINE_COLUMN`, so it is not a post."""
    padding = [] if UNREAD_LINE_COLUMN in table.columns else [None]
    columns = [*table.columns, UNREAD_LINE_COLUMN] if padding else table.columns
    unread_cells = [content if name == UNREAD_LINE_COLUMN else None for name in columns]

    def iterate_rows() -> Iterator[Record]:
        for line_number, cells in table.iterate_records():
            is_unread = line_number == unread_line_number
            yield line_number, unread_cells if is_unread else [*cells, *padding]

    return table._replace(columns=columns, iterate_records=iterate_rows)


def _mark_hxl_row(table: ScannedTable) -> ScannedTable:
    line_number, first_cells = next(table.iterate_records(), (0, ()))
    if not _is_hxl_row(first_cells):
        return table
    table = mark_unread_row(table, line_number, ",".join(cell or "" for cell in first_cells))
    return table._replace(description=HXL_DESCRIPTION)


def _is_hxl_row(cells: Sequence[Any]) -> bool:
    """Test for hashtags of the Humanitarian Exchange Language. A lone `#help` is a post."""
    matches = [_HXL_HASHTAG.fullmatch(str(cell)) for cell in cells if not is_blank(cell)]
    hashtags = [match for match in matches if match]
    if len(hashtags) < len(matches):
        return False
    core_count = sum(hashtag[1].lower() in _HXL_CORE_TAGS for hashtag in hashtags)
    attribute_count = sum(bool(hashtag[2]) for hashtag in hashtags)
    return core_count > 0 and len(hashtags) + attribute_count > 1


def _skip_blank_records(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if not all(map(is_blank, record[1])))


def _to_column_name(header_cell: object) -> str:
    name = "" if header_cell is None else str(header_cell)
    return f"{name}_input" if name == SURPLUS_COLUMN else name
