import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import recbook as rb
from recbook.data.columns import from_columns
from recbook.data.splits import split_at_time
from study.dataset_statistics import count_tied_last_ratings

SECOND = 1_700_000_000
ISO_SECOND = "2023-11-14T22:13:20"
DATETIMES = pd.to_datetime([f"{ISO_SECOND}.9", f"{ISO_SECOND}.0", f"{ISO_SECOND}.2"])
TIMES = {
    "float seconds": [SECOND + 0.9, SECOND, SECOND + 0.2],
    **{f"1e-{power} s": [SECOND * 10**power + ticks for ticks in (2, 0, 1)] for power in (3, 6, 9)},
    "iso": [f"{ISO_SECOND}.9", ISO_SECOND, f"{ISO_SECOND}.25"],
    "iso nanoseconds": [f"{ISO_SECOND}.00000000{digit}Z" for digit in (2, 0, 1)],
    "datetimes": DATETIMES,
    "zoned datetimes": DATETIMES.tz_localize("UTC").tz_convert("Asia/Tokyo"),
}


def get_item_order(data):
    assert len(set(data.time_order)) == len(data)
    return data.catalogue.ids[data.item[np.argsort(data.time_order)]].tolist()


@pytest.mark.parametrize("source", ["pandas", "polars", "csv", "parquet"])
@pytest.mark.parametrize("time_format", TIMES)
def test_subsecond_order_is_kept(time_format, source, tmp_path):
    frame = pd.DataFrame({"user": 1, "item": [3, 1, 2], "timestamp": TIMES[time_format]})
    frame.to_csv(tmp_path / "log.csv", index=False)
    frame.to_parquet(tmp_path / "log.parquet")
    data = rb.load({"pandas": frame, "polars": pl.from_pandas(frame)}.get(source, tmp_path / f"log.{source}"))
    assert data.timestamp.tolist() == [SECOND] * 3
    assert get_item_order(data) == [1, 2, 3]
    assert (np.diff(data.histories.take(np.array([0])).time_order) > 0).all()
    assert count_tied_last_ratings(data) == 0


def test_subsecond_order_is_kept_in_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm:ss.000"}) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([("user", "item", "date"), *zip([1] * 3, [3, 1, 2], DATETIMES, strict=True)]):
            sheet.write_row(index, 0, row)
    assert get_item_order(rb.load(tmp_path / "log.xlsx")) == [1, 2, 3]


def test_subsecond_order_is_kept_for_distant_times():
    assert get_item_order(from_columns([1] * 3, [3, 1, 2], None, [9e10 + 0.5, -9e10, 9e10])) == [1, 2, 3]


def test_whole_seconds_have_one_fingerprint_in_every_unit():
    variants = [from_columns([1, 1], [1, 2], None, [SECOND * scale] * 2) for scale in (1, 1.0, 10**3, 10**9)]
    assert len({data.fingerprint for data in variants}) == 1
    assert all(data.time_order is data.timestamp for data in variants)


@pytest.mark.parametrize("timestamp", ["date", False])
def test_chronological_orders_rows_across_updates(timestamp, tmp_path):
    (tmp_path / "log.csv").write_text("user,item,date\n1,3,2024-01-01\n1,1,2024-01-02\n1,2,2024-01-02\n")
    data = rb.load(tmp_path / "log.csv", timestamp=timestamp, chronological=True)
    assert get_item_order(data) == [3, 1, 2]
    data = data.merge(from_columns([1], [0], None, ["2024-01-02"])).merge(from_columns([1, 1], [9, 3]))
    assert get_item_order(data) == [1, 2, 0, 9, 3]
    assert np.argsort(data.build_history([9, 0]).time_order).tolist() == [1, 0]


def test_order_is_unknown_unless_declared():
    assert from_columns([1, 1], [1, 2]).time_order is None
    assert count_tied_last_ratings(from_columns([1, 1], [1, 2], None, ["2024-01-02"] * 2)) == 1


def test_chronological_refuses_contradicting_times():
    assert len(from_columns([1, 1, 2], [1, 2, 1], None, [5, 6, 1], chronological=True)) == 3
    with pytest.raises(rb.InputError, match=r"oldest first.*data row 3"):
        from_columns([1, 2, 1], [1, 2, 3], None, [5, 6, 1], chronological=True)


def test_ratings_without_times_are_newest():
    data = from_columns([1, 1], [1, 2], [5, 4], [SECOND + 0.9, SECOND + 0.1]).merge(from_columns([1], [2], [2]))
    assert (get_item_order(data), data.rating.tolist()) == ([1, 2], [5, 2])


@pytest.mark.parametrize("source", ["frame", "csv"])
def test_to_frame_keeps_subsecond_order(source, tmp_path):
    times = [SECOND * 10**9 + nanoseconds for nanoseconds in (10**9 - 1, 1000, 2000)]
    frame = from_columns([1] * 3, [3, 1, 2], None, times).to_frame()
    frame.to_csv(tmp_path / "log.csv", index=False)
    data = rb.load(frame if source == "frame" else tmp_path / "log.csv")
    assert (get_item_order(data), data.timestamp.tolist()) == ([1, 2, 3], [SECOND] * 3)


def test_time_split_ignores_row_order_across_users():
    users, days = np.repeat(np.arange(10), 4), np.tile([1, 1, 2, 2], 10) * 86_400
    split = split_at_time(from_columns(users, np.tile(np.arange(4), 10), None, days, chronological=True))
    assert split.train.timestamp.max() < split.test.timestamp.min()
    by_day = np.argsort(days, kind="stable")
    split = split_at_time(from_columns(users[by_day], np.arange(40), None, days[by_day], chronological=True))
    assert split.test.item.tolist() == list(range(32, 40))
