"""Convert the cells of a DataFrame to Python values and JSON, for the table writers."""

import json
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd


def iterate_row_values(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Yield each row of `frame` as a tuple of Python values, with None for a missing value."""
    # Avoids NumPy, which would cast a list of integer ids with a null to floats.
    columns = (_to_python_values(column) for _, column in frame.items())
    return zip(*columns, strict=True)


def flatten_cell(cell: object) -> object:
    """Encode a list or a mapping as JSON. Return a scalar unchanged."""
    return encode_json(cell) if pd.api.types.is_list_like(cell) else cell


def encode_json(value: object) -> str:
    """Encode `value` as standard JSON, in which NaN and infinity become null at any depth."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        return _ENCODER.encode(_replace_non_finite(value))


def _to_python_values(column: pd.Series) -> list[Any]:
    pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
    return [None if is_missing else cell for cell, is_missing in pairs]


def _to_serializable(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _replace_non_finite(value: Any) -> object:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_replace_non_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_to_serializable)
