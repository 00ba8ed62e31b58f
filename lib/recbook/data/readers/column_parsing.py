"""Conversion of a `Table` to typed columns, with detection of invalid rows."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from recbook.data.locations import SourceLocations
from recbook.data.readers.attribute_tables import AttributeTable, build_attribute_table
from recbook.data.readers.column_selection import (
    ColumnSelection,
    assign_roles_by_position,
    select_attribute_columns,
    select_rating_columns,
)
from recbook.data.readers.exports import add_history_hint, select_export_columns
from recbook.data.readers.item_metadata import parse_year
from recbook.data.readers.layout_checks import LISTS_REMEDY, MATRIX_REMEDY
from recbook.data.readers.options import Options, ReaderOptionError
from recbook.data.readers.tables import Table
from recbook.data.readers.value_parsing import infer_column, parse_ids, parse_numbers, parse_timestamps
from recbook.errors import InputError

TOTAL_LABEL = re.compile(r"(grand )?(totals?|sum|average):?", re.IGNORECASE)
NON_ID_PATTERN = r"^(```\w*|:?-{3,}:?|\(\pL*\)|\[\pL*\])$"  # a Markdown fence or rule, or a unit below the header
TIMESTAMP_PATTERN = r"^\d{8}|\d[-/.]\d+[-/.]\d"
OVERFLOW_CAUSE = "there are more cells than columns"


def parse_rating_columns(
    table: Table, options: Options
) -> tuple[dict[Any, pl.Series], ColumnSelection, SourceLocations, list[str]]:
    """Select and parse the columns. Return them by name, with the selection, their rows' locations, and notes."""
    selection = _select_columns(table, options)
    roles, locations = selection.roles, table.locations
    names = (*roles.values(), *selection.attributes.values(), *selection.variables)
    columns = {name: table.get_column(name) for name in names}
    mask_by_cause = _find_non_data_rows(table, roles)
    for role, name in (*roles.items(), *(("variable", name) for name in selection.variables)):
        cells = columns[name]
        if role == "timestamp":
            columns[name] = parse_timestamps(cells, options, locations)
        elif role in ("rating", "variable"):
            columns[name] = parse_numbers(cells, options.decimal, locations, table.separator)
        if columns[name].null_count():
            is_missing = cells.is_null().to_numpy()
            is_invalid = columns[name].is_null().to_numpy() & ~is_missing
            expected = "a time that fits the others or time_format=" if role == "timestamp" else "a number"
            example = str(cells[int(is_invalid.argmax())])[:40]
            mask_by_cause[f"the {role} is missing"] = is_missing
            mask_by_cause[f"the {role} is not {expected}, as in {example!r}"] = is_invalid

    notes = []
    if mask_by_cause := {cause: mask for cause, mask in mask_by_cause.items() if mask.any()}:
        is_invalid = np.logical_or.reduce(list(mask_by_cause.values()))
        causes = "; ".join(f"{cause} ({locations.describe_rows(mask)})" for cause, mask in mask_by_cause.items())
        summary = f"{is_invalid.sum():,} of {len(is_invalid):,} rows"
        if is_invalid.all():
            raise ReaderOptionError(f"No row is valid: {causes}. Set rating=False or timestamp=False to ignore one.")
        if not options.skip_bad:
            raise ReaderOptionError(f"{summary} are invalid: {causes}. Fix them, or set skip_bad=True to skip them.")
        notes.append(f"Left out {summary}: {causes}.")
        columns = {name: column.filter(~is_invalid) for name, column in columns.items()}
        locations = locations.filter_rows(~is_invalid)
    for role in () if table.is_typed else ("user", "item"):
        columns[roles[role]], id_notes = parse_ids(columns[roles[role]], role, locations)
        notes += id_notes
    return columns, selection, locations, notes


def parse_attribute_table(table: Table, options: Options, *, has_integer_ids: bool) -> AttributeTable:
    """Parse an item table or a user table. `has_integer_ids` describes the ids in the ratings."""
    _check_overflow(table)
    notes = table.notes
    if not table.has_header:
        options, notes = assign_roles_by_position(len(table.names), options, options.roles)
    roles, id_role = select_attribute_columns(table.names, options), options.roles[0]
    if not table.is_typed and table.cells.height:
        ids = table.get_column(roles[id_role]).cast(pl.String)
        is_excluded = ids.str.contains(NON_ID_PATTERN).fill_null(True).to_numpy(writable=True)
        is_excluded[-1] |= has_integer_ids and bool(TOTAL_LABEL.fullmatch(ids[-1] or ""))
        if is_excluded.any():
            notes += (f"Rows that have no id: {is_excluded.sum():,} ({table.locations.describe_rows(is_excluded)}).",)
            locations = table.locations.filter_rows(~is_excluded)
            table = replace(table, cells=table.cells.filter(~is_excluded), locations=locations)
    role_columns = {role: table.get_column(name) for role, name in roles.items()}
    if has_integer_ids and role_columns[id_role].dtype == pl.String:
        role_columns[id_role] = parse_ids(role_columns[id_role], id_role, table.locations)[0]
    columns = []
    for name, cells in zip(table.names, table.cells.iter_columns(), strict=True):
        is_final = table.is_typed or name in (roles[id_role], roles.get("title"))
        values, cause = (cells, "") if is_final else infer_column(cells, options, table.locations, table.separator)
        columns.append((name, values))
        if cause and name not in roles.values():
            notes += (f"The column {name!r} is text: {cause}",)
    return build_attribute_table(role_columns, columns, roles, options)._replace(
        locations=table.locations, notes=tuple(f"In the {id_role} table: {note}" for note in notes)
    )


def parse_export_columns(table: Table, options: Options) -> dict[str, np.ndarray]:
    """Return the columns of one person's export by role."""
    _check_overflow(table)
    columns = {}
    for role, name in select_export_columns(table.names).items():
        values = cells = table.get_column(name)
        if role == "timestamp":
            values = parse_timestamps(cells, options, table.locations)
        elif role == "rating":
            values = parse_numbers(cells, options.decimal, table.locations, table.separator).cast(pl.Float64)
        elif role == "year":
            values = pl.Series(map(parse_year, cells), dtype=pl.Float64)
        else:
            values = cells.cast(pl.String)
        if role != "year" and (is_invalid := values.is_null() & cells.is_not_null()).any():
            rows = table.locations.describe_rows(is_invalid.to_numpy())
            raise InputError(f"The {role} {cells.filter(is_invalid)[0]!r} is invalid ({rows}).")
        columns[role] = values.to_numpy()
    if "title" not in columns:
        raise InputError(f"An export needs a column called Title or Name; got {table.names}.")
    return columns


def convert_frame(frame: Any) -> Table:
    """Return a pandas or polars frame as a `Table`. A column of mixed types becomes strings."""
    names = list(frame.columns)
    if isinstance(frame, pd.DataFrame):
        frame = pl.DataFrame({str(index): _convert_series(frame.iloc[:, index]) for index in range(len(names))})
    stripped = pl.col(pl.String).str.strip_chars()
    cells = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String)).fill_nan(None)
    return Table(cells.with_columns(pl.when(stripped != "").then(stripped)), names, SourceLocations(), is_typed=True)


def _convert_series(column: Any) -> pl.Series:
    try:
        return pl.Series(column)
    except TypeError, ValueError, OverflowError, NotImplementedError, pl.exceptions.PolarsError:
        return pl.Series(column.astype("string"))


def _check_overflow(table: Table) -> None:
    if table.overflow_mask is not None and table.overflow_mask.any():
        lines = table.locations.describe_rows(table.overflow_mask)
        raise InputError(f"In {lines}, {OVERFLOW_CAUSE}. Put quotes around a value that contains the separator.")


def _select_columns(table: Table, options: Options) -> ColumnSelection:
    """Select columns by name or, if the names are only indices, by position."""
    column_count = len(table.names)
    notes: tuple[str, ...] = ()
    if list(map(str, table.names)) == list(map(str, range(column_count))):
        roles = options.roles
        if column_count == 3 and options.rating is None and options.timestamp is None:
            sample = table.cells.to_series(2).drop_nulls().head(100).cast(pl.String)
            roles = ("user", "item", "timestamp") if sample.str.contains(TIMESTAMP_PATTERN).all() else roles
        options, notes = assign_roles_by_position(column_count, options, roles)
    header_hint = ""
    if table.has_header and not table.is_typed:
        header_hint = f" If the file has no header, set header=False. {MATRIX_REMEDY} {LISTS_REMEDY}"
    with add_history_hint(table.names, options):
        selection = select_rating_columns(table.names, options, table.get_column, header_hint)
    if "timestamp" not in selection.roles:
        options.check_unset(("dayfirst", "time_format"), "no timestamp column is read")
    return selection._replace(notes=(*notes, *selection.notes))


def _find_non_data_rows(table: Table, roles: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return a mask for each kind of row that is not a rating, although each of its cells may be valid."""
    mask_by_cause = {}
    if table.overflow_mask is not None:
        mask_by_cause[f"{OVERFLOW_CAUSE}, so check separator= and the quotes"] = table.overflow_mask
    if table.cells.height and table.has_header and not table.is_typed:
        is_user_name, is_item_name = (
            table.get_column(roles[role]).eq_missing(roles[role]) for role in ("user", "item")
        )
        mask_by_cause["the header comes again"] = (is_user_name & is_item_name).to_numpy()
        labels = table.cells.to_series(0)
        if TOTAL_LABEL.fullmatch(labels[-1] or "") and (labels == labels[-1]).sum() == 1:
            mask_by_cause["the last row is a total"] = np.arange(len(labels)) == len(labels) - 1
    return mask_by_cause
