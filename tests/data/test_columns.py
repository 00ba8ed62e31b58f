import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recbook import InputError
from recbook.data.columns import from_columns


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pl.Series, lambda v: pd.Series(v, dtype="category")])
@pytest.mark.parametrize("ids", [[7, 3, 7], [7.0, 3.0, 7.0], [2**60, -4, 2**60], ["b", "007", "b"]])
def test_ids_ascend_and_are_kept(wrap, ids):
    data = from_columns(wrap(ids), wrap([1, 1, 2]), wrap([5, 4, 3]))
    assert data.people.ids.tolist() == sorted(set(ids))
    assert data.people.ids.dtype == (object if isinstance(ids[0], str) else np.int64)
    assert data.to_frame().to_dict("list") == {"user": ids, "item": [1, 1, 2], "rating": [5, 4, 3]}


def test_integer_and_its_string_are_one_id():
    assert from_columns([196, "196", " 196 ", "x"], [1, 2, 3, 4]).people.ids.tolist() == ["196", "x"]


def test_ids_beyond_int64_become_strings():
    assert from_columns(np.array([2**63 + 1], np.uint64), [1]).people.ids.tolist() == [str(2**63 + 1)]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=12), st.booleans())
def test_repeated_pair_keeps_latest_rating(rows, is_sorted):
    rows = sorted(rows) if is_sorted else rows
    users, items, times = map(np.array, zip(*rows, strict=True))
    data = from_columns(users, items, np.arange(len(rows)), times)
    latest = {rows[index][:2]: index for index in np.argsort(times, kind="stable")}
    assert data.rating.tolist() == sorted(latest.values())
    assert bool(data.notes) == (len(latest) < len(rows))


def test_repeated_pair_uses_subsecond_order():
    assert from_columns([1, 1], [1, 1], [5, 2], [1_700_000_000_900, 1_700_000_000_100]).rating.tolist() == [5]


DATETIME = pd.Timestamp("2023-11-14 22:13:20", tz="UTC")


@pytest.mark.parametrize(
    "times",
    [
        *([1_700_000_000 * ticks] for ticks in (1, 10**3, 10**6, 10**9)),
        [1_700_000_000.7],
        ["1700000000"],
        ["2023-11-14T23:13:20+01:00"],
        [DATETIME.to_pydatetime()],
        pd.Series([DATETIME.tz_convert("Asia/Tokyo")]),
        pl.Series([DATETIME.to_pydatetime()]).dt.convert_time_zone("Asia/Tokyo"),
        np.array(["2023-11-14T22:13:20"], "datetime64[ns]"),
    ],
)
def test_times_become_seconds(times):
    timestamp = from_columns([1], [1], timestamps=times).timestamp
    assert (timestamp.tolist(), timestamp.dtype) == ([1_700_000_000], np.int64)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"users": [1, None]}, "user id is missing in data row 2"),
        ({"users": pl.Series(["a", None])}, "user id is missing"),
        ({"users": pd.Series([1, None], dtype="Int64")}, "user id is missing"),
        ({"items": ["a", " "]}, "item id is missing"),
        ({"items": [1.5, 2]}, "integer"),
        ({"items": np.array([2.0**60, 1])}, "too large to be exact"),
        ({"ratings": [1, np.nan]}, "NaN"),
        ({"ratings": pd.Series([1, None], dtype="Float64")}, "NaN"),
        ({"ratings": [np.inf, 1]}, "infinite"),
        ({"ratings": ["good", 1]}, "must be a number"),
        ({"ratings": [1]}, "equal lengths"),
        ({"timestamps": [1, None]}, "timestamp is missing"),
        ({"timestamps": ["01/02/2020", "soon"]}, "Timestamps must be"),
        ({"variables": [[1, 2], [3, np.nan]]}, "variable is missing"),
        ({"users": [], "items": []}, "empty"),
        ({"users": "ab"}, "list or an array"),
    ],
)
def test_invalid_column_error_names_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        from_columns(**{"users": [1, 2], "items": [1, 2], **change})


def test_attributes_are_python_values_of_rated_items():
    data = from_columns([1, 1], [9, 4], item_attributes={"year": {"9": np.int64(1990), 5: 2000}})
    assert json.dumps(data.catalogue.attributes) == '{"year": [null, 1990]}'


def test_from_columns_copies_input():
    ratings, times = np.array([1.0, 2.0]), pd.Series([5, 6])
    data = from_columns([1, 2], [1, 2], ratings, times)
    ratings[0] = times.iloc[0] = 9
    assert (data.rating[0], data.timestamp[0]) == (1, 5)


def test_from_columns_copies_memory_shared_with_polars():
    ratings, variables = np.array([1.0, 2.0]), np.array([[3.0], [4.0]])
    data = from_columns([1, 2], [1, 2], pl.Series(ratings), None, variables)
    ratings[0] = variables[0, 0] = 9
    assert (data.rating[0], data.variables[0, 0]) == (1, 3)
