"""Validation and encoding of columns into `Ratings`. Every reader ends here."""

import sys
from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from recbook.data.feedback import COUNT_NAME_SUFFIXES, FEEDBACK_TYPES, infer_feedback
from recbook.data.id_map import AttributesById, Id, IdMap
from recbook.data.locations import SourceLocations, check_rows
from recbook.data.merging import rank_keys
from recbook.data.ratings import Ratings
from recbook.data.readers.options import ReaderOptionError
from recbook.data.timestamps import split_timestamps
from recbook.errors import InputError
from recbook.validation import check_choice

type Column = Collection[Any]
"""A list, a numpy array, or a pandas or polars Series."""

ROWS_PER_BLOCK = 2**16


def from_columns(
    users: Column,
    items: Column,
    ratings: Column | None = None,
    timestamps: Column | None = None,
    variables: Column | None = None,
    *,
    item_attributes: AttributesById | None = None,
    name: str = "ratings",
    feedback: str | None = None,
    chronological: bool | None = None,
    is_epoch: bool = False,
    rating_name: str = "",
    locations: SourceLocations | None = None,
    copy: bool = True,
) -> Ratings:
    """Build `Ratings` from columns that have one entry per rating.

    Parameters
    ----------
    users, items : list, ndarray or Series
        Integer or string ids. A column that mixes both becomes strings.
    ratings : list, ndarray or Series, optional
        Finite numbers. By default each row is implicit feedback.
    timestamps : list, ndarray or Series, optional
        Datetimes, dates as strings or as numbers such as 20240131, or numbers since the Unix epoch.
    variables : array-like of shape (n_ratings, n_variables), optional
        Numeric context variables.
    item_attributes : mapping, optional
        For each attribute, its values by item id, as in `{"title": {50: "Star Wars (1977)"}}`.
    name : str, default "ratings"
        The data set's name in messages.
    feedback : {"ratings", "counts", "binary"}, optional
        The meaning of the values. By default it is inferred.
    chronological : bool, optional
        Whether each user's rows are in time order, oldest first.
    is_epoch : bool, default False
        Whether numeric `timestamps` count from the Unix epoch even if they look like dates, as 20240131 does.
    rating_name : str, optional
        The name of the `ratings` column, in lowercase and without punctuation. It helps to infer `feedback`.
    locations : SourceLocations, optional
        The line number of each row in its file, for messages.
    copy : bool, default True
        If False, the result may be a read-only view of `ratings` and `timestamps`, which must not change afterwards.

    Returns
    -------
    Ratings
        One rating per (user, item) pair. `notes` reports repeated pairs.

    Raises
    ------
    InputError
        If the columns are empty or differ in length, if a value is missing or invalid, or if the values contradict
        `feedback` or `chronological`.
    """
    columns = {"ratings": ratings, "timestamps": timestamps, "variables": variables}
    _check_lengths(users=users, items=items, **{key: value for key, value in columns.items() if value is not None})
    user_map, user = encode_ids("user", users)
    item_map, item = encode_ids("item", items)
    item_map = item_map.replace_attributes(item_attributes) if item_attributes else item_map
    rating = None if ratings is None else _convert_to_floats("rating", _convert_to_array("rating", ratings, copy=copy))
    if rating is not None and feedback != "ratings" and _is_boolean(ratings) and rating.all():
        rating = None
    seconds = nanoseconds = None
    if timestamps is not None:
        seconds, nanoseconds = split_timestamps(
            _convert_to_array("timestamp", timestamps, copy=copy), is_epoch=is_epoch
        )
    context = None if variables is None else _convert_to_floats("variable", variables).reshape(len(user), -1).copy()

    locations = locations or SourceLocations()
    data = Ratings(user_map, item_map, user, item, rating, seconds, context, name, tie_breaker=nanoseconds)
    data = _set_feedback(data, feedback, rating_name, locations)
    if chronological:
        data = _set_chronological(data, locations)
    if not _is_strictly_sorted(user, item) and len(data.csr_index.indices) < len(data):
        data = _resolve_repeats(data, locations)
    return data


def convert_to_seconds(values: np.ndarray) -> np.ndarray:
    """Convert timestamps to seconds since the Unix epoch, as `from_columns` does."""
    return split_timestamps(values.copy())[0]


def is_polars_instance(value: object, *class_names: str) -> bool:
    """Return whether `value` is an instance of one of these polars classes, without importing polars."""
    return isinstance(value, tuple(getattr(sys.modules.get("polars"), name, ()) for name in class_names))


def _is_boolean(values: Any) -> bool:
    return isinstance(next(iter(values)), bool | np.bool_)


def _check_lengths(**columns: Column) -> None:
    for name, values in columns.items():
        if isinstance(values, str | bytes | Mapping | set) or not hasattr(values, "__len__"):
            raise InputError(f"{name} must be a list or an array; got {type(values).__name__}.")
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns must have equal lengths; got {lengths}.")
    if not lengths["users"]:
        raise InputError("The data is empty: it has no ratings.")


def _convert_to_array(role: str, values: Any, *, copy: bool) -> Any:
    """Return a numpy array, or a pandas array for types that numpy lacks (strings, categories, time zones)."""
    if is_polars_instance(values, "Series"):
        has_numpy_type = values.dtype.is_integer() or values.dtype.is_float() or values.dtype.is_temporal()
        return values.to_numpy(writable=copy) if has_numpy_type else values.to_pandas().array
    if isinstance(values, pd.Series | pd.Index):
        if role == "timestamp" and isinstance(values.dtype, pd.CategoricalDtype):
            return values.array.categories.array.take(values.array.codes, allow_fill=True)
        return values.to_numpy(copy=copy) if isinstance(values.dtype, np.dtype) else values.array.copy()
    # Without dtype=object, numpy would round a large id next to a float, and convert NaN next to a string to "nan".
    array = values.astype(values.dtype, copy=copy) if isinstance(values, np.ndarray) else np.array(values, dtype=object)
    if array.ndim != 1:
        raise InputError(f"The {role} column must be one-dimensional; got shape {array.shape}.")
    return array


def encode_ids(entity_type: str, column: Column) -> tuple[IdMap, np.ndarray]:
    """Return the id map of `column`, and the int32 index of each entry."""
    values = _convert_to_array(entity_type, column, copy=False)
    is_integer = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
    if is_integer and values.min() >= 0 and int(values.max()) < 4 * len(values) + 2**16:
        ids, indices = _encode_small_integers(values)
        return IdMap(entity_type, ids), indices
    try:
        codes, unique_values = pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"Each {entity_type} id must be an integer or a string: {error}.") from error
    check_rows(codes < 0, f"The {entity_type} id is missing")
    ids, index_by_code = np.unique(_convert_to_ids(entity_type, np.asarray(unique_values)), return_inverse=True)
    indices = index_by_code.astype(np.int32)[codes]
    if ids[0] == "":
        check_rows(indices == 0, f"The {entity_type} id is missing")
    return IdMap(entity_type, ids), indices


def _encode_small_integers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Encode with a lookup table, which is faster than hashing, in blocks that fit in the CPU cache."""
    blocks = [slice(start, start + ROWS_PER_BLOCK) for start in range(0, len(values), ROWS_PER_BLOCK)]
    is_present, indices = np.zeros(int(values.max()) + 1, dtype=bool), np.empty(len(values), dtype=np.int32)
    for block in blocks:
        is_present[values[block].astype(np.intp)] = True
    index_by_id = np.cumsum(is_present, dtype=np.int32) - 1
    for block in blocks:
        index_by_id.take(values[block].astype(np.intp), out=indices[block], mode="clip")
    return np.flatnonzero(is_present).astype(np.int64), indices


def _convert_to_ids(entity_type: str, values: np.ndarray) -> np.ndarray:
    """Return int64 ids if every value is an integer in that range, and strings otherwise."""
    if values.dtype.kind == "i":
        return values.astype(np.int64)
    ids = [_convert_to_id(entity_type, value) for value in values]
    if all(isinstance(value, int) and abs(value) < 2**63 for value in ids):
        return np.array(ids, dtype=np.int64)
    return np.array(list(map(str, ids)), dtype=object)


def _convert_to_id(entity_type: str, value: Any) -> Id:
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, bool | np.bool_ | bytes) or (isinstance(value, Real) and not float(value).is_integer()):
        raise InputError(f"Each {entity_type} id must be an integer or a string; got {value!s}.")
    if not isinstance(value, Real):
        return str(value).strip()
    if np.spacing(abs(value)) > 1:  # type: ignore[call-overload]
        raise InputError(f"The {entity_type} id {value} is a float too large to be exact. Use integers or strings.")
    return int(float(value))


def _convert_to_floats(role: str, values: Any) -> np.ndarray:
    """Return finite float64 values, which may share memory with `values`."""
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.dtype.kind in "mMc" or array.ndim > 2:
        raise InputError(f"Each {role} must be a number; got {array.dtype} values of shape {array.shape}.")
    if array.dtype == object:
        check_rows(pd.isna(array), f"The {role} is missing or NaN")
    try:
        numbers = np.ascontiguousarray(array, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Each {role} must be a number: {error}.") from error
    if not np.isfinite(numbers).all():
        check_rows(np.isnan(numbers), f"The {role} is missing or NaN")
        check_rows(np.isinf(numbers), f"The {role} is infinite")
    return numbers


def _set_feedback(
    data: Ratings, declared_feedback: str | None, rating_name: str, locations: SourceLocations
) -> Ratings:
    """Set the declared or the inferred feedback type, and validate the values against it."""
    if declared_feedback is not None:
        check_choice("feedback", declared_feedback, FEEDBACK_TYPES)
    values, notes = data.rating, data.notes
    feedback = declared_feedback or infer_feedback(values, rating_name)
    if values is None:
        if feedback == "ratings":
            raise ReaderOptionError("feedback='ratings' needs a rating column. Specify one with rating=.")
        values = np.ones(len(data)) if feedback == "counts" else None
    elif feedback == "counts":
        if values.min() < 0:
            raise ReaderOptionError(
                f"Counts must be at least 0; got {values[values < 0][0]:g} ({locations.describe_rows(values < 0)}). "
                "If the values are ratings, set feedback='ratings'."
            )
        if declared_feedback is None and not rating_name.endswith(COUNT_NAME_SUFFIXES):
            notes = ("Read the values as counts, such as plays. If they are ratings, set feedback='ratings'.",)
    elif declared_feedback == "binary":
        if values.min() <= 0:
            raise ReaderOptionError(
                f"feedback='binary' needs values above 0; got {values[values <= 0][0]:g} "
                f"({locations.describe_rows(values <= 0)}). Remove those rows, or set rating=False to keep them."
            )
        values = None
    is_declared = declared_feedback is not None
    return replace(data, rating=values, feedback=feedback, is_feedback_declared=is_declared, notes=notes)


def _set_chronological(data: Ratings, locations: SourceLocations) -> Ratings:
    """Break ties in time by row order, after checking that each user's timestamps do not contradict that order."""
    if data.time_order is None:
        return replace(data, tie_breaker=np.arange(len(data)), is_chronological=True)
    ranks = rank_keys(data.time_order)
    user_order = np.argsort(data.user, kind="stable")
    is_out_of_order = (np.diff(ranks[user_order]) < 0) & (np.diff(data.user[user_order]) == 0)
    if is_out_of_order.any():
        rows = locations.describe_rows(np.sort(user_order[1:][is_out_of_order]))
        raise ReaderOptionError(
            "chronological=True needs each user's rows oldest first, but the timestamp is earlier than in the user's "
            f"previous row ({rows}). Sort the rows, or omit the option."
        )
    return replace(data, tie_breaker=ranks, is_chronological=True)


def _is_strictly_sorted(user: np.ndarray, item: np.ndarray) -> bool:
    """Return whether the (user, item) pairs strictly increase, which rules out repeats without a sort."""
    boundaries = np.flatnonzero(item[1:] <= item[:-1])
    return bool((user[boundaries + 1] > user[boundaries]).all() and (user[1:] >= user[:-1]).all())


def _resolve_repeats(data: Ratings, locations: SourceLocations) -> Ratings:
    """Resolve repeated pairs, and add a note that lists their rows."""
    result = data.resolve_repeats()
    is_repeat = np.ones(len(data), dtype=bool)
    is_repeat[data.find_latest_rows()[0]] = False
    rows = f"{is_repeat.sum():,} of {len(data):,} rows that repeat a (user, item) pair"
    rows += f" ({locations.describe_rows(is_repeat)})"
    is_summed = result.feedback == "counts"
    note = f"Merged {rows}: counts add up." if is_summed else f"Dropped {rows}: the latest of each counts."
    if result.feedback == "ratings" and not data.is_feedback_declared:
        note += " If the values are counts, set feedback='counts' to add them up."
    return replace(result, notes=(*data.notes, note))
