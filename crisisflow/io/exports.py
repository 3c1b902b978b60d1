"""Recognize the records of the platform exports in `exports.toml`, and evaluate their fields."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import jmespath
from jmespath.functions import Functions, signature
from jmespath.visitor import TreeInterpreter

from crisisflow.html_entities import unescape_html
from crisisflow.io.columns import normalize_name
from crisisflow.io.record_fields import Record, get_root_name, restore_cell

_HTML_LINE_BREAK = re.compile(r"<br\s*/?>|</li>", re.IGNORECASE)
_HTML_BLOCK_END = re.compile(r"</(?:p|div|blockquote|pre|h\d)>", re.IGNORECASE)
_HTML_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_ANY_TYPE: dict[str, list[str]] = {"types": []}


@dataclass(frozen=True, eq=False)
class Export:
    """One entry of `exports.toml`, which describes the attributes."""

    name: str
    match: Sequence[Sequence[str]]
    header: str | None = None
    inner_record: str | None = None
    text_versions: Sequence[str] = ()
    text_parts: Sequence[str] = ()
    placeholders: Sequence[str] = ()
    id: str | None = None
    time: str | None = None
    choices: str | None = None
    has_tweet_ids: bool = False

    @cached_property
    def signatures(self) -> list[frozenset[str]]:
        """The top-level names of each list in `match`."""
        return [
            frozenset(get_root_name(path.rstrip("?")) for path in paths) for paths in self.match
        ]

    @cached_property
    def text_names(self) -> frozenset[str]:
        """The names of the fields that the text is read from."""
        return _collect_field_names([self.inner_record, *self.text_versions, *self.text_parts])

    @cached_property
    def field_names(self) -> frozenset[str]:
        """The names of all fields that the export is recognized by or read from."""
        other_names = _collect_field_names([self.id, self.time, self.choices])
        return self.text_names.union(other_names, *self.signatures)

    def matches(self, record: Record) -> bool:
        if not any(all(_has_path(record, path) for path in paths) for paths in self.match):
            return False
        # A plain table can have columns such as `data` and `annotations`.
        return not self.inner_record or isinstance(
            evaluate_expression(self.inner_record, record), Record
        )


def _has_path(record: Record, path: str) -> bool:
    if path.endswith("?"):
        return path[:-1] in record.names
    return record.get_path(path) is not None


class _ExportFunctions(Functions):  # type: ignore[misc]
    """The custom JMESPath functions. None raises for an argument of an unexpected type."""

    @signature(_ANY_TYPE)  # type: ignore[untyped-decorator]
    def _func_strip_html(self, value: Any) -> Any:
        """Convert sanitized HTML to text. Inline tags leave no space, as they can split a link."""
        if not isinstance(value, str):
            return value
        text = _HTML_BLOCK_END.sub("\n\n", _HTML_LINE_BREAK.sub("\n", value))
        return unescape_html(_HTML_TAG.sub("", text))

    @signature(_ANY_TYPE)  # type: ignore[untyped-decorator]
    def _func_join_entities(self, value: Any) -> Any:
        """Concatenate a list of strings and of objects with a `text`."""
        if not isinstance(value, list):
            return value
        pieces = [item.get("text") if isinstance(item, Record) else item for item in value]
        return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else value

    @signature(_ANY_TYPE, _ANY_TYPE)  # type: ignore[untyped-decorator]
    def _func_has_prefix(self, text: Any, prefix: Any) -> bool:
        return isinstance(text, str) and isinstance(prefix, str) and text.startswith(prefix)

    @signature(_ANY_TYPE, _ANY_TYPE)  # type: ignore[untyped-decorator]
    def _func_join_date_and_time(self, date: Any, time: Any) -> Any:
        return f"{date} {time}" if isinstance(date, str) and isinstance(time, str) else date

    @signature(_ANY_TYPE, _ANY_TYPE)  # type: ignore[untyped-decorator]
    def _func_find_by_id(self, items: Any, item_id: Any) -> Any:
        if item_id is None or not isinstance(items, list):
            return None
        records = (item for item in items if isinstance(item, Record))
        return next((record for record in records if record.get("id") == item_id), None)


# `jmespath.search` builds an interpreter for each call, which costs more than most expressions.
_INTERPRETER = TreeInterpreter(jmespath.Options(custom_functions=_ExportFunctions()))


@cache
def load_exports() -> list[Export]:
    document = tomllib.loads(Path(__file__).with_name("exports.toml").read_text(encoding="utf-8"))
    return [Export(**entry) for entry in document["exports"]]


def list_candidate_exports(names: Iterable[str]) -> list[Export]:
    """Return the exports that can match a record whose top-level fields are `names`."""
    signature_names = _get_signature_names().intersection(names)
    if not signature_names:
        return []
    return [
        export
        for export in load_exports()
        if any(map(signature_names.issuperset, export.signatures))
    ]


def is_export_record(record: Record) -> bool:
    return any(export.matches(record) for export in list_candidate_exports(record.names))


def evaluate_expression(expression: str | None, record: Record) -> Any:
    """Return the value of the JMESPath `expression`. A false condition gives None."""
    if expression is None:
        return None
    value = _INTERPRETER.visit(_parse_expression(expression), record)
    return None if value is False else value


def evaluate_scalar(expression: str | None, record: Record) -> Any:
    """Apply `evaluate_expression` for a field whose cell is not to be decoded."""
    return restore_cell(evaluate_expression(expression, record))


@cache
def _get_signature_names() -> frozenset[str]:
    return frozenset(
        name for export in load_exports() for names in export.signatures for name in names
    )


@cache
def _parse_expression(expression: str) -> Any:
    return jmespath.compile(expression).parsed


def _collect_field_names(expressions: Iterable[str | None]) -> frozenset[str]:
    trees = map(_parse_expression, filter(None, expressions))
    return frozenset(name for tree in trees for name in _iterate_field_names(tree))


def _iterate_field_names(node: Any) -> Iterator[str]:
    if node["type"] == "field":
        yield normalize_name(node["value"])
    for child in node["children"]:
        yield from _iterate_field_names(child)
