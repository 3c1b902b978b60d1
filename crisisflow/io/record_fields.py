"""Look up the fields of a record by name, whether it is nested, flattened or has JSON in cells."""

import json
import re
from ast import literal_eval
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from crisisflow.io.columns import normalize_name

_MAX_KEY_LENGTH = 1000  # a longer key is not a field name, and is costly to normalize
_MAX_CACHED_KEY_COUNT = 200
_MAX_LITERAL_LENGTH = 2**18  # `literal_eval` needs several hundred bytes for each character
_ENCODED_VALUE_START = re.compile(r"""\{\s*["'}]|\[\s*["'{\]]""")
_LIST_INDEX = re.compile(r"\[(\d+)\]")

# Maps a normalized name to the keys that have it, each with the rest of its dotted path or None.
type _KeyIndex = dict[str, list[tuple[Any, str | None]]]


class Record:
    """A read-only view of `cells`, on which JMESPath expressions can be evaluated.

    Names are matched like column names, and the key `a.b` is the field `b` of the field `a`.
    If `decodes_cells`, so is `b` in a JSON object or Python literal in the string `a`.
    """

    __slots__ = ("_cells", "_decodes_cells", "_index", "_values", "source")

    def __init__(self, cells: Mapping[Any, Any], decodes_cells: bool = False) -> None:
        self._cells = cells
        self._decodes_cells = decodes_cells
        self._index = _get_key_index(tuple(cells))
        self._values: dict[str, Any] = {}
        self.source: str | None = None  # the cell that this record was decoded from

    @property
    def names(self) -> Collection[str]:
        """The normalized names of the top-level fields."""
        return self._index.keys()

    def get_cell(self, name: str) -> Any:
        """Return the undecoded value of the key with the normalized `name`, or None."""
        for key, subpath in self._index.get(name, ()):
            if subpath is None and not is_missing(self._cells[key]):
                return self._cells[key]
        return None

    def get(self, name: str) -> Any:
        """Return the field `name` as a scalar, a `Record` or a list, or None if it is missing."""
        if name not in self._values:
            self._values[name] = self._read_field(_normalize_field_name(name))
        return self._values[name]

    def get_path(self, path: str) -> Any:
        """Return the value at the dotted `path`, in which a number indexes a list."""
        if path in self._cells and not is_missing(self._cells[path]):
            return self._cells[path]
        value: Any = self
        for name in split_path(path):
            if isinstance(value, Record):
                value = value.get(name)
            elif isinstance(value, list) and name.isdecimal() and int(name) < len(value):
                value = value[int(name)]
            else:
                return None
        return value

    def _read_field(self, name: str) -> Any:
        if name not in self._index:
            return None
        cell = self.get_cell(name)
        if not is_blank(cell):
            return _wrap_value(cell, self._decodes_cells)
        children = {
            subpath: self._cells[key] for key, subpath in self._index[name] if subpath is not None
        }
        if all(map(is_blank, children.values())):
            return cell if isinstance(cell, str) else None
        child = Record(children, self._decodes_cells)
        if all(name.isdecimal() for name in child.names):
            return [child.get(name) for name in child.names]
        return child


class DecodedList(list[Any]):
    """A list that was decoded from the cell `source`."""

    source: str


def is_missing(value: Any) -> bool:
    return not isinstance(value, str | int | dict | list) and pd.isna(value) is True


def is_nested(value: Any) -> bool:
    return isinstance(value, Record | Mapping | list | tuple | set | np.ndarray | pd.Series)


def is_blank(value: Any) -> bool:
    """Test whether `value` is missing, white space or an empty collection."""
    if isinstance(value, str):
        return not value or value.isspace()
    if isinstance(value, Record):
        return not value.names
    return len(value) == 0 if is_nested(value) else is_missing(value)


def restore_cell(value: Any) -> Any:
    """Return the string that `value` was decoded from, as a post may look like JSON, or `value`."""
    if isinstance(value, Record | DecodedList) and value.source is not None:
        return value.source
    return value


def split_path(path: str) -> list[str]:
    """Split `a.0.b` or `a[0].b` into its three names."""
    return _LIST_INDEX.sub(r".\1", path).split(".")


def get_root_name(path: object) -> str:
    """Return the normalized first name of a dotted path or a column name."""
    return normalize_name(split_path(str(path))[0])


_normalize_field_name = lru_cache(maxsize=1024)(normalize_name)


def _get_key_index(keys: tuple[Any, ...]) -> _KeyIndex:
    # The keys of an HTTP request can be of any size, and the cache would keep them in memory.
    is_cacheable = len(keys) <= _MAX_CACHED_KEY_COUNT and sum(map(len, map(str, keys))) < 2**13
    return _build_cached_key_index(keys) if is_cacheable else _build_key_index(keys)


def _build_key_index(keys: tuple[Any, ...]) -> _KeyIndex:
    index: _KeyIndex = {}
    for key in keys:
        if len(str(key)) <= _MAX_KEY_LENGTH:
            name, *subnames = split_path(str(key))
            subpath = ".".join(subnames) if subnames else None
            index.setdefault(normalize_name(name), []).append((key, subpath))
    return index


_build_cached_key_index = lru_cache(maxsize=128)(_build_key_index)


def _wrap_value(value: Any, decodes_cells: bool = False) -> Any:
    if isinstance(value, str):
        return _decode_cell(value) if decodes_cells else value
    if isinstance(value, Mapping):
        return Record(value)
    if is_nested(value):
        return [Record(item) if isinstance(item, Mapping) else item for item in value]
    return value


def _decode_cell(cell: str) -> Any:
    """Decode an object or a list in JSON, or in the Python syntax that pandas writes."""
    if not _ENCODED_VALUE_START.match(cell):
        return cell
    value: Any = cell
    # All the exceptions that `literal_eval` documents for malformed input.
    with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        try:
            value = json.loads(cell)
        except ValueError:
            if len(cell) <= _MAX_LITERAL_LENGTH:
                value = literal_eval(cell)
    if not isinstance(value, dict | list):
        return cell
    decoded = Record(value) if isinstance(value, dict) else DecodedList(_wrap_value(value))
    decoded.source = cell
    return decoded
