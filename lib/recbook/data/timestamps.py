"""Conversion of datetimes, date strings and epoch numbers to seconds since the Unix epoch."""

from typing import Any

import numpy as np
import pandas as pd

from recbook.data.locations import check_rows
from recbook.errors import InputError

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
MAX_EPOCH_SECONDS = 10**11  # the year 5138; a larger epoch number has a finer unit
RECENT_SECONDS_RANGE = (10**8, 10**10)  # 1973 to 2286
EXCEL_DAY_RANGE = (20_000, 80_000)  # 1954 to 2119


def find_compact_date_format(minimum: float, maximum: float) -> str | None:
    """Return the format of numbers in this range if they are dates such as 20240131 or 20240131235959."""
    for date_format, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M%S", 10**6)):
        if 19_000_101 * scale <= minimum <= maximum < 21_000_000 * scale:
            return date_format
    return None


def split_timestamps(values: Any, *, is_epoch: bool = False) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the int64 seconds of a numpy or pandas array, and the remaining nanoseconds, or None if all are zero."""
    ticks, unit = _convert_to_ticks(values, is_epoch)
    if unit == "s" and ticks.dtype.kind != "f":
        return np.ascontiguousarray(ticks, np.int64), None
    nanoseconds_per_tick = TICKS_PER_SECOND["ns"] // TICKS_PER_SECOND[unit]
    whole_ticks = np.floor(ticks) if ticks.dtype.kind == "f" else ticks
    seconds, remainder = np.divmod(whole_ticks.astype(np.int64), TICKS_PER_SECOND[unit])
    nanoseconds = remainder * nanoseconds_per_tick + ((ticks - whole_ticks) * nanoseconds_per_tick).astype(np.int64)
    return seconds, nanoseconds if nanoseconds.any() else None


def _convert_to_ticks(values: Any, is_epoch: bool) -> tuple[np.ndarray, str]:
    """Return integers or floats since the epoch, and their unit. A datetime with no time zone is in UTC."""
    check_rows(np.asarray(pd.isna(values)), "The timestamp is missing")
    if values.dtype.kind in "OUT":
        numbers = pd.to_numeric(np.asarray(values, object), errors="coerce")
        values = values if pd.isna(numbers).any() else numbers
    if values.dtype.kind in "iuf":
        numbers = np.asarray(values, np.float64 if values.dtype.kind == "f" else None)
        check_rows(~np.isfinite(numbers), "The timestamp is not finite")
        minimum, maximum = (int(numbers.min()), int(numbers.max())) if len(numbers) else (0, 0)
        magnitude = max(-minimum, maximum)
        if magnitude >= 2**63:
            raise InputError(f"Epoch timestamps must be less than 2**63; got {magnitude:.3g}.")
        if is_epoch or not (date_format := find_compact_date_format(minimum, maximum)):
            if not is_epoch and maximum >= MAX_EPOCH_SECONDS:
                is_seconds = (numbers >= RECENT_SECONDS_RANGE[0]) & (numbers <= RECENT_SECONDS_RANGE[1])
                check_rows(is_seconds, f"The timestamps mix units: {maximum} is finer than the seconds")
            units = (unit for unit, ticks in TICKS_PER_SECOND.items() if magnitude < MAX_EPOCH_SECONDS * ticks)
            return numbers, next(units)
        values = pd.to_datetime(numbers.astype(np.int64).astype(str), format=date_format, errors="coerce")
        if values.hasnans:
            raise InputError(f"Timestamps in the format {date_format} must be dates; got {numbers[values.isna()][0]}.")
    elif pd.api.types.infer_dtype(values) == "string":
        values = _parse_strings(np.asarray(values, object))
    try:
        datetimes = pd.DatetimeIndex(pd.to_datetime(values, utc=True, format="ISO8601"))
    except (TypeError, ValueError) as error:
        cause = str(error).partition(". You might")[0]  # pandas's advice names parameters that recbook does not have
        raise InputError(f"Timestamps must be datetimes, epoch numbers or date strings: {cause}.") from error
    check_rows(datetimes.isna(), "The timestamp is missing")
    return datetimes.asi8, datetimes.unit


def _parse_strings(strings: np.ndarray) -> np.ndarray:
    """Parse dates with the parser of files."""
    from recbook.data.readers.value_parsing import parse_date_strings  # imports polars

    try:
        datetimes = parse_date_strings(strings.tolist())
    except InputError as error:  # its remedy is an option of `load`
        raise InputError(
            f"Timestamps must be unambiguous, as in 2024-01-31. {str(error).partition(' Set ')[0]}"
        ) from error
    if (is_invalid := np.isnat(datetimes)).any():
        raise InputError(f"Timestamps must be datetimes, epoch numbers or dates; got {strings[is_invalid][0]!r}.")
    return datetimes
