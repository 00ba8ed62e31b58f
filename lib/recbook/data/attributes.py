"""Attribute columns, which have one value for each user or item.

A column is an array of float64, int64, bool, datetime64 or objects (strings or tuples of strings). Titles, years,
genres and the user attributes of MovieLens are lists of Python values. A missing value is NaN, NaT or None.
"""

from typing import Any

import numpy as np
import pandas as pd

type AttributeColumn = np.ndarray | list[Any]

DATETIME_TYPE = "datetime64[us]"
MAX_EXACT_INTEGER = 2**53  # in float64
TAG_WEIGHTS = "_tag_weights"  # an integer for each of the joined tags; not a column of `Ratings.items`


def to_object_array(values: Any) -> np.ndarray:
    """Return a one-dimensional object array, also if the values are tuples of equal length."""
    return np.fromiter(values, object, len(values))


def convert_column(values: Any) -> np.ndarray:
    """Convert a list, an array or a Series of pandas or polars to an attribute array of the closest type."""
    if not (isinstance(values, np.ndarray | pd.Series) and values.dtype.kind in "fM"):
        values = to_object_array(values.to_list() if hasattr(values, "to_list") else values)
    is_missing = np.asarray(pd.isna(values))
    present = values[~is_missing]
    kind = pd.api.types.infer_dtype(present)
    if kind in ("datetime64", "datetime", "date"):
        return pd.DatetimeIndex(pd.to_datetime(values, utc=True)).tz_localize(None).to_numpy(DATETIME_TYPE)
    if kind == "boolean" or (kind == "integer" and max(map(abs, present)) < 2**63):
        column = np.array(present, bool if kind == "boolean" else np.int64)
    elif kind in ("floating", "mixed-integer-float", "decimal"):
        column = np.array(present, np.float64)
    else:
        column = to_object_array([_convert_to_text(value) for value in present])
    return take_values(column, np.where(is_missing, -1, np.cumsum(~is_missing) - 1))


def take_values(column: AttributeColumn, indices: np.ndarray) -> Any:
    """Return the values at `indices`. Index -1 gives a missing value, for which int64 and bool become float64."""
    if not isinstance(column, np.ndarray):
        return [column[index] if index >= 0 else None for index in indices.tolist()]
    if indices.min(initial=0) >= 0:
        return column[indices]
    if column.dtype.kind == "i" and np.abs(column).max(initial=0) > MAX_EXACT_INTEGER:
        column = column.astype(str).astype(object)
    elif column.dtype.kind in "ib":
        column = column.astype(np.float64)
    return np.append(column, np.array([None], column.dtype))[indices]


def find_missing(column: AttributeColumn) -> np.ndarray:
    """Return the mask of missing values."""
    return pd.isna(column if isinstance(column, np.ndarray) else to_object_array(column))


def concatenate_columns(first: AttributeColumn, second: AttributeColumn) -> AttributeColumn:
    """Concatenate two columns. Different numeric types become float64, and other different types become text."""
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return [*_to_python_values(first), *_to_python_values(second)]
    kinds = {first.dtype.kind, second.dtype.kind}
    if len(kinds) == 1 or kinds <= set("bif"):
        return np.concatenate([first, second])
    return convert_column([*_to_python_values(first), *_to_python_values(second)])


def _to_python_values(column: AttributeColumn) -> list[Any]:
    if not isinstance(column, np.ndarray):
        return column
    return np.where(find_missing(column), np.array(None), column.astype(object)).tolist()


def _convert_to_text(value: Any) -> str | tuple[str, ...]:
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        elements = tuple(str(element) for element in value if element is not None)
        return tuple(sorted(elements)) if isinstance(value, set | frozenset) else elements
    return str(value)
