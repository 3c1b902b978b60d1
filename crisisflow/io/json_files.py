"""Parse JSON Lines and JSON documents into one object per record."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from crisisflow.io.containers import JsonObject, find_container
from crisisflow.io.decoding import UNDECODED_BYTE
from crisisflow.io.delimited import LineSource
from crisisflow.io.formats import UNREAD_LINE_COLUMN
from crisisflow.io.headers import Record, ScannedTable, is_blank
from crisisflow.io.sparse import ColumnLayout

# An X archive assigns its JSON to a JavaScript variable.
_ASSIGNMENT = re.compile(r"\s*(?:window\.YTD|Grailbird)\.[\w.]+\s*=")
_DOCUMENT_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*(\{|"|\]\s*$|$))')
_SEPARATOR = re.compile(r"[\s;]*")


class JsonParser:
    """Converts JSON values to records, and remembers the first container that it unwraps."""

    def __init__(self, expected_names: set[str]) -> None:
        self.description: str | None = None
        self._expected_names = expected_names

    def parse_line(self, line: str, is_whole_file: bool = False) -> list[JsonObject]:
        """Return the records in `line`. An invalid line is a record with `UNREAD_LINE_COLUMN`."""
        value = _parse_object(line)
        if value is None or (not line.isascii() and UNDECODED_BYTE.search(line)):
            return [{UNREAD_LINE_COLUMN: line.strip()}]
        return self.extract_records(value, is_whole_file)

    def extract_records(self, value: Any, is_whole_file: bool) -> list[JsonObject]:
        if isinstance(value, dict):
            container = find_container(value, self._expected_names, is_whole_file)
            if container is None:
                return [value]
            self.description = self.description or container.description
            return list(map(_to_record, container.items))
        if not isinstance(value, list):
            raise ValueError(f"the JSON value {value!r:.40} is not an object or an array")
        batches = (self.extract_records(_to_record(item), is_whole_file=False) for item in value)
        return [record for batch in batches for record in batch]


def has_content(json_object: JsonObject) -> bool:
    return not all(map(is_blank, json_object.values()))


def is_json_lines(lines: Iterable[str]) -> bool:
    """Test whether `lines` are JSON Lines, reading at most two that are not blank."""
    stripped_lines = filter(None, map(str.strip, lines))
    first_line = next(stripped_lines, "")
    if _parse_object(first_line) is not None:
        return True
    # A capture can start within a line. In a document, an object follows one of `[,:`.
    is_fragment = first_line.startswith("{") or first_line.endswith("}")
    if not is_fragment or first_line.endswith(("[", ",", ":")):
        return False
    return _parse_object(next(stripped_lines, "")) is not None


def is_json_document(first_line: str) -> bool:
    return bool(_DOCUMENT_START.match(first_line) or _ASSIGNMENT.match(first_line))


def scan_json(iterate_lines: LineSource, expected_names: set[str]) -> ScannedTable:
    """Scan JSON Lines, or JSON documents, which have to be parsed in memory.

    A record's index is its line number or, in a list, the successor of the previous index.
    """
    parser = JsonParser(expected_names)
    document_records = None
    is_single_line = len(list(islice(filter(str.strip, iterate_lines()), 2))) == 1
    if not is_json_lines(iterate_lines()):
        document_records = _parse_documents("".join(iterate_lines()), parser)

    def iterate_objects() -> Iterator[tuple[int, JsonObject]]:
        batches: Iterable[list[JsonObject]]
        if document_records is None:
            batches = (parser.parse_line(line, is_single_line) for line in iterate_lines())
        else:
            batches = [document_records]
        index = 0
        for line_number, json_objects in enumerate(batches, start=1):
            for json_object in json_objects:
                index = max(index + 1, line_number)
                if has_content(json_object):
                    yield index, json_object

    layout = ColumnLayout((json_object for _, json_object in iterate_objects()), expected_names)

    def iterate_records() -> Iterator[Record]:
        for index, json_object in iterate_objects():
            yield index, layout.build_row(json_object)

    return ScannedTable(
        layout.columns, layout.row_count, iterate_records, description=parser.description
    )


def _parse_documents(text: str, parser: JsonParser) -> list[JsonObject]:
    """Return the records of the JSON values in `text`. `jq` and paging scripts write several."""
    if assignment := _ASSIGNMENT.match(text):
        parser.description = "an X archive"
    offset = _skip_separator(text, assignment.end() if assignment else 0)
    decoder = json.JSONDecoder()
    values = []
    while offset < len(text):
        try:
            value, offset = decoder.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            message = f"line {error.lineno} is not JSON ({error.msg}: column {error.colno})"
            raise ValueError(message) from error
        values.append(value)
        offset = _skip_separator(text, offset)
    is_whole_file = len(values) == 1
    return [record for value in values for record in parser.extract_records(value, is_whole_file)]


def _skip_separator(text: str, offset: int) -> int:
    match = _SEPARATOR.match(text, offset)
    return match.end() if match else offset


def _parse_object(line: str) -> JsonObject | None:
    with suppress(ValueError, RecursionError):
        value = json.loads(line)
        if isinstance(value, dict):
            return value
    return None


def _to_record(item: object) -> JsonObject:
    """Convert an item of a list of posts. A string is a post, and any other scalar is reported."""
    if isinstance(item, dict):
        return item
    return {"text": item} if isinstance(item, str) else {UNREAD_LINE_COLUMN: json.dumps(item)}
