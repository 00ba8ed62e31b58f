"""The same values give the same data as a file, a frame, a sparse matrix, an argument, or in two parts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import recbook as rb
from recbook.data.columns import convert_to_seconds

PROPERTY_SETTINGS = settings(derandomize=True, deadline=None, max_examples=25, database=None)
ID_POOLS = [[0, 2, 10], ["007", "7", "x"], [1400000001, "140000003X", "0140000002"], [2**60, -4, 1]]
VALUE_POOLS = [[0, 1, 5], [0.5, -2.25, 4.0], [True, False], [True], [1, 30, 2000]]
TIME_POOLS = [
    [3, 1_700_000_000],
    [1_700_000_000_250, 1_600_000_000_000],
    [1_700_000_000.5, 1_600_000_000.0],
    [20240131, 19991231],
    [20240131.0, 19991231.0],
    ["20240131", "19991231"],
    [20240131235959, 19991231000000],
    ["2024-01-31T12:00:00+02:00", "1970-01-02T00:00:00+00:00"],
    ["31.01.2024", "13.12.1999"],
    ["31 Jan 2024", "1 Feb 1999"],
    [pd.Timestamp("2024-01-31 12:00:00.5"), pd.Timestamp("1970-01-02 00:00:00.25")],
]


@st.composite
def draw_frame(draw, *pools):
    elements = [st.sampled_from(draw(st.sampled_from(pool))) for pool in pools]
    rows = draw(st.lists(st.tuples(*elements), min_size=1, max_size=8))
    return pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"][: len(pools)])


def describe_data(data):
    return data.to_frame().to_dict("list"), data.feedback, data.fingerprint


@pytest.mark.parametrize("times", TIME_POOLS)
@settings(PROPERTY_SETTINGS, max_examples=6)
@given(data=st.data())
def test_files_frames_and_arguments_are_equivalent(tmp_path_factory, times, data):
    frame = data.draw(draw_frame(ID_POOLS, ID_POOLS, VALUE_POOLS, [times]))
    for role in ("user", "item"):  # in a frame, ids that are all strings stay strings
        is_integer = frame[role].astype(str).str.fullmatch(r"0|-?[1-9]\d*").all()
        frame[role] = frame[role].astype(int if is_integer else str)
    directory = tmp_path_factory.mktemp("sources")
    frame.to_csv(directory / "a.csv", index=False)
    frame.astype("category").to_parquet(directory / "a.parquet")
    expected = rb.load(directory / "a.csv")
    categorical = frame.astype("category")
    sources = [
        frame, frame.astype(object), frame.convert_dtypes(), categorical, pl.from_pandas(frame),
        frame.astype({"rating": str, "timestamp": str}), directory / "a.parquet",
    ]  # fmt: skip
    for source in sources:
        assert describe_data(rb.load(source)) == describe_data(expected)
    for column in (frame["timestamp"], categorical["timestamp"], frame["timestamp"].astype(str)):
        assert convert_to_seconds(np.asarray(column)).tolist() == expected.events.timestamp.tolist()


@PROPERTY_SETTINGS
@given(draw_frame([range(4)], [range(4)], VALUE_POOLS))
def test_sparse_layouts_are_equivalent_to_sorted_frame(frame):
    def build_matrix(rows):
        return sparse.coo_array((rows["rating"], (rows["user"], rows["item"])), shape=(4, 4))

    def describe_frame(rows):
        return describe_data(
            rb.load(rows.sort_values(["user", "item"], kind="stable").rename(columns={"rating": "v"}), rating="v")
        )

    if frame["rating"].dtype == bool:  # False is no entry
        frame = frame.assign(rating=True)
    assert describe_data(rb.load(build_matrix(frame))) == describe_frame(frame)
    frame = frame.drop_duplicates(["user", "item"])  # scipy adds up duplicates when it converts a matrix
    for layout in ("csr", "csc", "lil", "dok"):
        assert describe_data(rb.load(build_matrix(frame).asformat(layout))) == describe_frame(frame)
    assert describe_data(rb.load(build_matrix(frame).tobsr((1, 1)))) == describe_frame(frame)
    if len(frame := frame[frame["rating"] != 0]):  # padding can't be told from a rating of 0
        for matrix in (build_matrix(frame).todia(), build_matrix(frame).tobsr((2, 2))):
            assert describe_data(rb.load(matrix)) == describe_frame(frame)


@PROPERTY_SETTINGS
@given(draw_frame(ID_POOLS, ID_POOLS), st.integers(1, 7))
def test_two_files_merge_to_the_whole_file(tmp_path_factory, frame, row_count):
    def load_rows(rows):
        rows.to_csv(path := tmp_path_factory.mktemp("part") / "a.csv", index=False)
        return rb.load(path)

    frame = pd.concat([frame, frame.iloc[:1]])
    row_count = min(row_count, len(frame) - 1)
    merged = load_rows(frame.iloc[:row_count]).merge(load_rows(frame.iloc[row_count:]))
    assert describe_data(merged) == describe_data(load_rows(frame))


@pytest.mark.parametrize(
    ("columns", "cause", "options"),
    [
        ({"timestamp": [45000, 45001]}, "Excel days", {"time_format": "excel"}),
        ({"timestamp": [20240231, 20240201]}, "20240231", {"time_format": "epoch"}),
        ({"timestamp": [1_700_000_000, 1_700_000_000_000]}, "mix", {"timestamp": False, "rating": False}),
        ({"timestamp": ["01/02/2024", "02/03/2024"]}, "dayfirst", {"dayfirst": True}),
        ({"rating": ["1,234", "2,500"]}, "decimal", {"decimal": ","}),
        ({"rating": [np.nan, 2]}, "rating is missing", {"skip_bad": True}),
        ({"item": [None, 2], "rating": [1, 2]}, "is missing", {"skip_bad": True}),
    ],
)
def test_frame_and_file_share_errors_and_options(tmp_path, columns, cause, options):
    frame = pd.DataFrame({"user": [1, 2], "item": [1, 2], **columns})
    frame.to_csv(file := tmp_path / "a.csv", index=False)
    for source in (frame, file):
        with pytest.raises(rb.InputError, match=cause):
            rb.load(source)
    assert describe_data(rb.load(frame, **options)) == describe_data(rb.load(file, **options))


def test_frame_without_column_names_is_read_by_position():
    assert rb.load(pd.DataFrame([[1, 2, 4.5]])).to_frame().to_dict("list") == {
        "user": [1],
        "item": [2],
        "rating": [4.5],
    }
