"""Read the cell values of an xlsx file, and detect any other content that it has."""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from openpyxl import load_workbook
from openpyxl.cell.cell import ERROR_CODES
from openpyxl.styles import numbers
from openpyxl.utils.escape import unescape

from crisisflow.io.headers import Record, RecordSource, find_header

# Allowlists, so that an unknown feature counts as content that a rewrite would lose.
_CELL_PARTS = re.compile(r"xl/(sharedStrings|worksheets/[^/]+)\.xml")
_STRUCTURAL_PARTS = re.compile(
    r"\[Content_Types]\.xml|.*\.rels|.*/|docProps/(app|core|thumbnail)\.\w+"
    r"|xl/(workbook|styles|calcChain|theme/\w+)\.xml"
)
_PLAIN_ELEMENTS = frozenset(
    "worksheet sheetPr outlinePr pageSetUpPr dimension sheetViews sheetView selection "
    "sheetFormatPr sheetData row c v is t phoneticPr pageMargins sst si".split()
)
_ROW_FORMAT_ATTRIBUTES = ("hidden", "customHeight", "customFormat", "outlineLevel")
_ELEMENT_DESCRIPTIONS = {
    "f": "its formulas",
    "col": "its column widths",
    "hyperlink": "its hyperlinks",
    "mergeCell": "its merged cells",
}
# The number formats that the writer assigns by value type.
_DEFAULT_NUMBER_FORMATS = (
    numbers.FORMAT_GENERAL,
    numbers.FORMAT_DATE_DATETIME,
    numbers.FORMAT_DATE_YYYYMMDD2,
    numbers.FORMAT_DATE_TIME6,
    numbers.FORMAT_DATE_TIMEDELTA,
    "yyyy-mm-dd hh:mm:ss",  # pandas
)


def read_posts_sheet(source: Path | IO[bytes], expected_names: set[str]) -> RecordSource:
    """Read the sheet whose header has one of `expected_names`, or else the first sheet."""
    sheets = _open_workbook(source).worksheets
    matching_sheets = [
        sheet for sheet in sheets if find_header(_read_records(sheet), expected_names)[0] > 0
    ]
    if len(matching_sheets) > 1:
        titles = ", ".join(sheet.title for sheet in matching_sheets)
        raise ValueError(f"several sheets hold posts ({titles}); keep one per file")
    sheet = (matching_sheets or sheets)[0]

    column_count = 0
    has_formulas = False
    for _, cells in _read_records(sheet):
        column_count = max(column_count, len(cells))
        has_formulas = has_formulas or any(map(_is_formula, cells))
    read_records = partial(_read_records, sheet)
    if has_formulas:
        value_sheet = _open_workbook(source, data_only=True)[sheet.title]
        read_records = partial(_read_evaluated_records, sheet, value_sheet)

    def iterate_padded_records() -> Iterator[Record]:
        for line_number, cells in read_records():
            padding = [None] * (column_count - len(cells))
            yield line_number, [*map(_decode_escapes, cells), *padding]

    return iterate_padded_records


def read_sheet_names(path: Path) -> list[str]:
    """Return the names of all sheets in `path`, including hidden sheets and chart sheets."""
    with closing(load_workbook(path, read_only=True)) as workbook:
        return list(workbook.sheetnames)


def find_workbook_extras(path: Path) -> str | None:
    """Describe content of the single-sheet workbook `path` that is not a cell value, if any."""
    with ZipFile(path) as archive:
        for part_name in archive.namelist():
            if _CELL_PARTS.fullmatch(part_name):
                with archive.open(part_name) as stream:
                    if description := _find_extra_element(stream):
                        return description
            elif not _STRUCTURAL_PARTS.fullmatch(part_name):
                return f"its embedded content ({part_name})"
    with closing(load_workbook(path, read_only=True)) as workbook:
        sheet = workbook.worksheets[0]
        if workbook.defined_names or sheet.defined_names:
            return "its named ranges"
        sheet.reset_dimensions()
        if any(_has_formatting(cell) for row in sheet.iter_rows() for cell in row):
            return "its cell formatting"
    return None


def _open_workbook(source: Path | IO[bytes], data_only: bool = False) -> Any:
    if isinstance(source, Path) and source.suffix.lower() != ".xlsx":
        source = BytesIO(source.read_bytes())  # openpyxl rejects a path with another suffix
    return load_workbook(source, read_only=True, data_only=data_only)


def _decode_escapes(cell: object) -> object:
    """Decode escapes such as `_x000D_`. Each is a UTF-16 code unit, so pairs are joined."""
    if not isinstance(cell, str) or "_x" not in cell:
        return cell
    return unescape(cell).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _read_records(sheet: Any) -> Iterator[Record]:
    # The dimensions stored in the file may be wrong. Without them, a row ends at its last cell.
    sheet.reset_dimensions()
    return enumerate(sheet.iter_rows(values_only=True), start=1)


def _read_evaluated_records(formula_sheet: Any, value_sheet: Any) -> Iterator[Record]:
    """Replace each formula with its cached value.

    A formula with no valid value is most likely a post that starts with `=`, and keeps its text.
    """
    record_pairs = zip(_read_records(formula_sheet), _read_records(value_sheet), strict=True)
    for (line_number, raw_cells), (_, values) in record_pairs:
        cells = [
            raw_cell if isinstance(raw_cell, str) and value in (None, *ERROR_CODES) else value
            for raw_cell, value in zip(raw_cells, values, strict=True)
        ]
        yield line_number, cells


def _is_formula(cell: object) -> bool:
    # openpyxl represents an array formula as an object with a `ref`.
    return cell.startswith("=") if isinstance(cell, str) else hasattr(cell, "ref")


def _find_extra_element(stream: IO[bytes]) -> str | None:
    for _, element in iterparse(stream):
        tag = element.tag.rpartition("}")[2]
        if tag not in _PLAIN_ELEMENTS:
            return _ELEMENT_DESCRIPTIONS.get(tag, f"its formatting (XML element {tag!r})")
        row_flags = {element.get(name, "0") for name in _ROW_FORMAT_ATTRIBUTES}
        if tag == "row" and row_flags - {"0", "false"}:
            return "its row formatting"
        element.clear()
    return None


def _has_formatting(cell: Any) -> bool:
    if not getattr(cell, "has_style", False):  # an empty cell lacks the attribute
        return False
    style = cell.style_array
    if any((style.fontId, style.fillId, style.borderId, style.alignmentId, style.protectionId)):
        return True
    return cell.number_format.lower() not in map(str.lower, _DEFAULT_NUMBER_FORMATS)
