"""Choose the columns for JSON objects whose keys differ, so that the table's size stays linear."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from crisisflow.io.columns import normalize_name
from crisisflow.io.formats import OTHER_FIELDS_COLUMN, UNREAD_LINE_COLUMN

_MAX_SPARSE_COLUMNS = 256
_MIN_DENSE_FRACTION = 0.05


class OtherFields(dict[str, Any]):
    """The fields of a row that have no column. The JSON writer restores them as top-level keys."""


class ColumnLayout:
    """Maps `json_objects` to rows. If they have many distinct keys, rare ones share one column."""

    def __init__(self, json_objects: Iterable[dict[str, Any]], expected_names: set[str]) -> None:
        key_counts = Counter[str]()
        self.row_count = 0
        for json_object in json_objects:
            key_counts.update(json_object.keys())
            self.row_count += 1
        self._rare_keys = _find_rare_keys(key_counts, self.row_count, expected_names)
        self._keys = [key for key in key_counts if key not in self._rare_keys]

    @property
    def columns(self) -> list[str]:
        return [*self._keys, OTHER_FIELDS_COLUMN] if self._rare_keys else self._keys

    def build_row(self, json_object: dict[str, Any]) -> list[Any]:
        cells = list(map(json_object.get, self._keys))
        if self._rare_keys:
            fields = (item for item in json_object.items() if item[0] in self._rare_keys)
            cells.append(OtherFields(fields))
        return cells


def _find_rare_keys(key_counts: Counter[str], row_count: int, expected_names: set[str]) -> set[str]:
    if len(key_counts) <= _MAX_SPARSE_COLUMNS:
        return set()
    common_keys = {key for key, count in key_counts.most_common(_MAX_SPARSE_COLUMNS) if count > 1}
    # An expected name can be a dotted path, whose first part is the key.
    required_names = {UNREAD_LINE_COLUMN, *expected_names}
    required_names |= {name.partition(".")[0] for name in expected_names}
    rare_keys = {
        key
        for key, count in key_counts.items()
        if count < _MIN_DENSE_FRACTION * row_count
        and key not in common_keys
        and normalize_name(key) not in required_names
    }
    return rare_keys | {OTHER_FIELDS_COLUMN} if rare_keys else rare_keys
