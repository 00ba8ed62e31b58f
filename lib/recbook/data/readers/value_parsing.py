"""Parsing of ids, numbers and timestamps from strings. An invalid cell becomes null, for the caller to report."""

from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd
import polars as pl

from recbook.data.locations import SourceLocations
from recbook.data.readers.options import Options, ReaderOptionError
from recbook.data.timestamps import EXCEL_DAY_RANGE, MAX_EPOCH_SECONDS, RECENT_SECONDS_RANGE, find_compact_date_format
from recbook.errors import InputError

DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
YEAR_FIRST = r"^\d{4}[./-]\d{1,2}[./-]\d{1,2}"
MONTH_NAME = r"(?i)^(\w+,? )?(\d{1,2}\w{0,2}[ -][a-z]{3,9}\.?,?[ -]|[a-z]{3,9}\.? \d{1,2}\w{0,2},? )\d{4}"
EXCEL_UNIX_EPOCH = 25_569  # the serial day number of 1970-01-01
MISSING_MARKERS = ("na", "n/a", "#n/a", "#div/0!", "#value!", "nan", "null", "none", "\\n", "?", "-")  # in lowercase


def _format_example(cells: pl.Series, mask: pl.Series, locations: SourceLocations) -> str:
    """Return the first cell in `mask`, with its location."""
    row_index = mask.arg_true()[0]
    return f"{cells[row_index]!r} ({locations.describe_rows([row_index])})"


def parse_ids(cells: pl.Series, entity_type: str, locations: SourceLocations) -> tuple[pl.Series, list[str]]:
    """Return integers if every id is written as one, so that "007", "1e5" and "NA" stay strings, and notes."""
    integers = cells.cast(pl.Int64, strict=False)
    notes = []
    if integers.null_count() > cells.null_count() and cells.str.ends_with(".0").any():
        integers = cells.str.strip_suffix(".0").cast(pl.Int64, strict=False)
        example = _format_example(cells, cells.str.ends_with(".0"), locations)
        notes = [f"Read {entity_type} ids such as {example} as whole numbers."]
    is_string = cells.is_not_null() & integers.is_null()
    if not is_string.all():
        has_leading_zero = cells.str.starts_with("-0") | (cells.str.starts_with("0") & (cells != "0"))
        is_string |= cells.str.starts_with("+") | has_leading_zero
    if not is_string.any():
        return integers, notes
    if 2 * is_string.sum() >= len(cells):
        return cells, []
    return cells, [f"The {entity_type} ids are text, because of {_format_example(cells, is_string, locations)}."]


def parse_numbers(cells: pl.Series, decimal: str | None, locations: SourceLocations, separator: str = "") -> pl.Series:
    """Parse finite numbers, which may have a decimal comma and thousands separators, or booleans."""
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
    if (booleans := _parse_booleans(cells)) is not None:
        return booleans
    values = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String and (decimal == "," or separator == ";" or values.null_count() > cells.null_count()):
        cells = cells.str.replace("−", "-", literal=True).str.replace_all(r"(\d)[\s'’](\d{3})\b", "${1}${2}")
        decimal = decimal or _find_decimal_mark(cells, locations, separator)
        thousands = "," if decimal == "." else "."
        is_grouped = cells.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?$")
        cells = cells.zip_with(~is_grouped, cells.str.replace_all(thousands, "", literal=True))
        # A thousands separator that remains makes the cell invalid.
        values = cells.str.replace(thousands, "?", literal=True).str.replace(",", ".").cast(pl.Float64, strict=False)
    is_finite = values.is_finite()
    return values if is_finite.all() else values.set(~is_finite.fill_null(True), None)


def _parse_booleans(cells: pl.Series) -> pl.Series | None:
    """Return booleans if each cell is null, true or false, in any case."""
    if cells.dtype == pl.Boolean:
        return cells
    if cells.dtype != pl.String or str(cells.first(ignore_nulls=True)).lower() not in ("true", "false"):
        return None
    words = cells.str.to_lowercase()
    return words == "true" if words.is_in(["true", "false"]).all() else None


def infer_column(
    cells: pl.Series, options: Options, locations: SourceLocations, separator: str
) -> tuple[pl.Series, str]:
    """Convert strings to booleans, integers, floats or datetimes if all have that type, or are `MISSING_MARKERS`.

    Also return why a column that has mostly numbers or dates stays text, or else an empty string.
    """
    if cells.dtype != pl.String:
        return cells, ""
    values = cells.set(cells.str.to_lowercase().is_in(MISSING_MARKERS).fill_null(False), None)
    value_count = len(values) - values.null_count()
    if not value_count or values.str.contains(r"^(\+\d+|-?0\d+|-?\d{19,})$").any():
        return cells, ""  # a zip code, a phone number or a long code
    parsed = values.cast(pl.Int64, strict=False)
    try:
        if 2 * values.str.contains(f"{DAY_AND_MONTH}|{YEAR_FIRST}|{MONTH_NAME}").sum() > value_count:
            parsed = _parse_dates(values, options.dayfirst, locations)
        elif parsed.null_count() > values.null_count():
            parsed = parse_numbers(values, options.decimal, locations, separator)
    except ReaderOptionError as error:
        return cells, str(error)
    is_invalid = parsed.is_null() & values.is_not_null()
    if not is_invalid.any():
        return parsed, ""
    return (
        cells,
        f"it has {_format_example(cells, is_invalid, locations)}." if 2 * is_invalid.sum() < value_count else "",
    )


def parse_date_strings(strings: list[str]) -> np.ndarray:
    """Return datetime64 values in UTC, with NaT for an invalid string."""
    return _parse_dates(pl.Series(strings, dtype=pl.String).str.strip_chars(), None, SourceLocations()).to_numpy()


def _find_decimal_mark(cells: pl.Series, locations: SourceLocations, separator: str) -> str:
    """Return the decimal mark of most unambiguous cells. A cell such as 1,234 is ambiguous."""
    is_ambiguous = cells.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
    counts = {mark: (cells.str.contains(rf"^[^{mark}]*\d[{mark}]\d+$") & ~is_ambiguous).sum() for mark in ".,"}
    if any(counts.values()):
        return max(counts, key=counts.__getitem__)
    if separator != ";":  # only locales with a decimal comma use the point as a thousands separator
        is_ambiguous &= cells.str.contains(",", literal=True)
    if is_ambiguous.any():
        example = _format_example(cells, is_ambiguous, locations)
        raise ReaderOptionError(f"{example} may have a thousands separator. Set decimal='.' or decimal=','.")
    return "."


def parse_timestamps(cells: pl.Series, options: Options, locations: SourceLocations) -> pl.Series:
    """Return datetimes, or numbers since the Unix epoch."""
    if cells.dtype.is_temporal():
        return cells
    if options.time_format not in (None, "epoch", "excel"):
        return _parse_with_format(cells.cast(pl.String), str(options.time_format))
    values = cells
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String)
        sample = cells.drop_nulls().head(1000)
        if not options.time_format and 2 * sample.str.contains(r"^-?\d+([.,]\d+)?([eE]\+?\d+)?$").sum() < len(sample):
            return _parse_dates(cells, options.dayfirst, locations)
        values = cells.cast(pl.Int64, strict=False)
    if values.null_count() > cells.null_count() or values.dtype.is_float():
        values = parse_numbers(cells, options.decimal, locations)
    if options.time_format == "excel":
        seconds = (values - EXCEL_UNIX_EPOCH) * 86_400
        # Serial day numbers are often saved with few digits, so fractions of a second are kept only if they order rows.
        return seconds.round(0 if seconds.round().n_unique() == seconds.n_unique() else 3)
    if options.time_format or values.null_count() == len(values):
        return values
    return _interpret_numeric_timestamps(values, locations)


def _interpret_numeric_timestamps(values: pl.Series, locations: SourceLocations) -> pl.Series:
    """Convert numbers such as 20240131 to dates, and reject numbers whose unit is ambiguous."""
    minimum, maximum = (float(bound) for bound in (values.min(), values.max()))  # type: ignore[arg-type]
    if EXCEL_DAY_RANGE[0] <= minimum and maximum <= EXCEL_DAY_RANGE[1]:
        example = _format_example(values, values.is_not_null(), locations)
        raise ReaderOptionError(f"Timestamps such as {example} may be Excel days. Set time_format='excel' or 'epoch'.")
    if date_format := find_compact_date_format(minimum, maximum):
        return _parse_with_format(values.cast(pl.Int64).cast(pl.String), date_format)
    if maximum >= MAX_EPOCH_SECONDS and values.is_between(*RECENT_SECONDS_RANGE).any():
        seconds = _format_example(values, values.is_between(*RECENT_SECONDS_RANGE), locations)
        finer = _format_example(values, values >= MAX_EPOCH_SECONDS, locations)
        raise InputError(f"The timestamps mix seconds, {seconds}, with a finer unit, {finer}. Use one unit.")
    return values


def _parse_dates(cells: pl.Series, dayfirst: bool | None, locations: SourceLocations) -> pl.Series:
    if cells.str.contains(DAY_AND_MONTH).any():
        dayfirst = _infer_dayfirst(cells, locations) if dayfirst is None else dayfirst
        cells = cells.str.replace(DAY_AND_MONTH, "${3}-${2}-${1}" if dayfirst else "${3}-${1}-${2}")
        cells = cells.str.replace(r"^([0-6]\d-\d\d?-\d)", "20${1}").str.replace(r"^([7-9]\d-\d\d?-\d)", "19${1}")
    is_iso = cells.str.contains(YEAR_FIRST).fill_null(False)
    unit = _get_time_unit(cells)
    values = pl.repeat(None, len(cells), dtype=pl.Datetime(unit, "UTC"), eager=True)
    with suppress(pl.exceptions.PolarsError):  # polars is faster than pandas, but supports few formats
        values = cells.set(~is_iso, None).str.to_datetime(time_unit=unit, time_zone="UTC", strict=False)
    if values.null_count() == cells.null_count():
        return values
    # pandas would fill in a missing day, swap an invalid month with the day, and reverse the sign of "GMT+2".
    is_complete = (is_iso | cells.str.contains(MONTH_NAME)) & ~cells.str.contains(r"^\d{4}.(1[3-9]|[2-9]\d)")
    remaining = cells.set(values.is_not_null() | ~is_complete.fill_null(False), None)
    remaining = remaining.str.replace(r"(GMT|UTC)([-+])", "${2}")
    return values.fill_null(_parse_with_format(remaining, "mixed").cast(values.dtype))


def _infer_dayfirst(cells: pl.Series, locations: SourceLocations) -> bool:
    first, second, year = (cells.str.extract(DAY_AND_MONTH, group).cast(pl.Int32) for group in (1, 2, 3))
    has_day_first, has_month_first = (first > 12).any(), (second > 12).any()
    if has_day_first and has_month_first:
        day_first, month_first = (_format_example(cells, part > 12, locations) for part in (first, second))
        raise ReaderOptionError(f"The day is first in {day_first}, but the month in {month_first}. Set dayfirst=.")
    if not has_month_first and ((year < 100).any() or not (has_day_first or (first == second).all())):
        example = _format_example(cells, first.is_not_null(), locations)
        raise ReaderOptionError(f"The date {example} is ambiguous. Set dayfirst=True, dayfirst=False or time_format=.")
    return not has_month_first


def _parse_with_format(cells: pl.Series, time_format: str) -> pl.Series:
    try:
        datetimes = pd.to_datetime(cells.to_pandas(), format=time_format, utc=True, errors="coerce")
    except ValueError as error:
        raise ReaderOptionError(f"Can't parse timestamps with time_format={time_format!r}: {error}.") from error
    return pl.Series(datetimes).cast(pl.Datetime(_get_time_unit(cells), "UTC"))


def _get_time_unit(cells: pl.Series) -> Literal["us", "ns"]:
    """Return nanoseconds only if some cell needs them, because that unit covers only the years 1678 to 2261."""
    return "ns" if cells.str.contains(r":\d\d[.,]\d{7}").any() else "us"
