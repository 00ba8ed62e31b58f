"""Readers of pandas and polars data frames."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recbook.data.columns import is_polars_instance
from recbook.data.ratings import Ratings
from recbook.data.readers.assembly import build_ratings
from recbook.data.readers.attribute_tables import AttributeTable, build_attribute_table
from recbook.data.readers.column_selection import ColumnSelection, select_attribute_columns, select_rating_columns
from recbook.data.readers.exports import add_history_hint
from recbook.data.readers.options import PARSING_OPTIONS, Options
from recbook.data.timestamps import EXCEL_DAY_RANGE


def is_frame(value: object) -> bool:
    return isinstance(value, pd.DataFrame) or is_polars_instance(value, "DataFrame", "LazyFrame")


def collect_frame(frame: Any) -> Any:
    return frame.collect() if is_polars_instance(frame, "LazyFrame") else frame


def convert_to_pandas(frame: Any) -> pd.DataFrame:
    return frame if isinstance(frame, pd.DataFrame) else collect_frame(frame).to_pandas()


def read_frame(frame: Any, name: str, options: Options) -> Ratings:
    """Read ratings from a data frame. Columns that need parsing go through the parser of files."""
    frame = collect_frame(frame)
    names = list(frame.columns)
    if list(map(str, names)) != list(map(str, range(len(names)))):
        with add_history_hint(names, options):
            selection = select_rating_columns(names, options, frame.__getitem__)
        if options.feedback is None and selection.roles.get("rating") == "rating":
            options = replace(options, feedback=_get_exported_feedback(frame))
        if not _needs_parsing(frame, selection, options):
            return build_ratings(frame, selection, options, name=name)
    from recbook.data.readers.column_parsing import convert_frame, parse_rating_columns  # imports polars

    columns, selection, locations, notes = parse_rating_columns(convert_frame(frame), options)
    data = build_ratings(columns, selection, options, name=name, locations=locations)
    return replace(data, notes=(*notes, *data.notes))


def read_attribute_frame(frame: Any, options: Options) -> AttributeTable:
    """Read an item table or a user table from a data frame, whose index may hold the ids."""
    frame = collect_frame(frame)
    if isinstance(frame, pd.DataFrame) and frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    roles = select_attribute_columns(list(frame.columns), options)
    columns = frame.items() if isinstance(frame, pd.DataFrame) else frame.to_dict().items()
    return build_attribute_table({role: frame[name] for role, name in roles.items()}, columns, roles, options)


def _needs_parsing(frame: Any, selection: ColumnSelection, options: Options) -> bool:
    """Return whether a parsing option is set, a value column has strings, or the timestamps may be Excel days."""
    if any(getattr(options, option) is not None for option in PARSING_OPTIONS):
        return True
    roles = selection.roles
    value_names = (*(roles[role] for role in ("rating", "timestamp") if role in roles), *selection.variables)
    if any(isinstance(value, str) for name in value_names for value in frame[name].head(100)):
        return True
    if "timestamp" not in roles or "recbook" in getattr(frame, "attrs", {}):
        return False
    values, (low, high) = frame[roles["timestamp"]].to_numpy(), EXCEL_DAY_RANGE
    return values.dtype.kind in "iuf" and len(values) > 0 and low <= values.min() and values.max() <= high


def _get_exported_feedback(frame: Any) -> str | None:
    """Return the feedback type that `Ratings.to_frame` recorded, unless the values show that they were replaced."""
    record, values = getattr(frame, "attrs", {}).get("recbook"), frame["rating"].to_numpy()
    if not record or values.dtype != np.float64 or not len(values):
        return None
    is_in_scale = record["scale"][0] <= values.min() and values.max() <= record["scale"][1]
    has_other_mean = len(values) == record["row_count"] and not np.isclose(values.mean(), record["mean"])
    return record["feedback"] if is_in_scale and not has_other_mean else None
