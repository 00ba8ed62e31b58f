import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import recbook as rb
from recbook.data.readers import delimited
from recbook.data.readers.options import parse_options


def load_rows(rows, columns="user item", **options):
    return rb.load(pd.DataFrame(rows, columns=columns.split()), **options)


def get_values(data):
    frame = data.to_frame()
    return dict(zip(zip(frame["user"], frame["item"], strict=True), frame["rating"], strict=True))


RNG = np.random.default_rng(0)
DISTRIBUTIONS = {
    "stars": (RNG.integers(1, 6, 2000), "ratings"),
    "stars with a missing-value code": (np.append(RNG.integers(1, 6, 2000), [99, 999]), "ratings"),
    "mostly one star": (RNG.choice([1, 2, 3, 4, 5], 2000, p=[0.6, 0.1, 0.1, 0.1, 0.1]), "ratings"),
    "mostly zeros": (RNG.integers(1, 11, 2000) * (RNG.random(2000) < 0.3), "ratings"),
    "1 to 100": (RNG.integers(1, 101, 2000), "ratings"),
    "0 to 1000": (RNG.integers(0, 1001, 2000), "ratings"),
    "-1 and +1": (RNG.choice([-1, 1], 2000), "ratings"),
    "0 and 1": (RNG.choice([0, 1], 2000), "ratings"),
    "-10 to 10": (RNG.uniform(-10, 10, 2000).round(2), "ratings"),
    "log-normal": (np.ceil(RNG.lognormal(5, 1.5, 2000)), "counts"),
    "geometric": (RNG.geometric(0.3, 2000), "counts"),
    "ones": (np.ones(2000), "binary"),
}


@pytest.mark.parametrize("column_name", ["rating", "value"])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_feedback_inferred_from_distribution(distribution, column_name):
    values, expected = DISTRIBUTIONS[distribution]
    frame = pd.DataFrame({"user": 1, "item": range(len(values)), column_name: values})
    assert rb.load(frame, rating=column_name).feedback == expected


@pytest.mark.parametrize("column_name", ["plays", "Play_Count", "weight", "clicks"])
@pytest.mark.parametrize("source", ["pandas", "polars", "csv", "large csv", "parquet"])
def test_repeated_counts_add_up(source, column_name, tmp_path, monkeypatch):
    frame = pd.DataFrame({"user": [1, 2, 1], "item": [7, 7, 7], column_name: [100, 3, 1]})
    frame.to_csv(tmp_path / "plays.csv", index=False)
    frame.to_parquet(tmp_path / "plays.parquet")
    if source == "large csv":
        monkeypatch.setattr(delimited, "MIN_LARGE_FILE_BYTES", 0)
    frames = {"pandas": frame, "polars": pl.from_pandas(frame)}
    data = rb.load(frames.get(source, tmp_path / f"plays.{source.split()[-1]}"))
    assert (data.feedback, get_values(data)) == ("counts", {(1, 7): 101, (2, 7): 3})
    assert "counts add up" in data.notes[-1]


@pytest.mark.parametrize("dtype", [None, bool, float])
def test_repeated_clicks_become_counts(dtype):
    rows = [(1, 7)] * 50 + [(2, item) for item in range(20)]
    matrix = sparse.coo_array((np.ones(len(rows), dtype), tuple(np.transpose(rows))))
    data = load_rows(rows) if dtype is None else rb.load(matrix)
    assert (data.feedback, get_values(data)[1, 7], data.positive_rating) == ("counts", 50, 1)


def test_feedback_option_overrides_inference():
    rows = [(1, 7, 5), (1, 7, 2)]
    assert load_rows(rows, "user item rating").rating.tolist() == [2]
    assert load_rows(rows, "user item rating", **parse_options("feedback=counts")).rating.tolist() == [7]
    assert load_rows(rows, "user item plays", feedback="ratings").rating.tolist() == [2]
    assert rb.load(sparse.coo_array(([5, 2], ([0, 0], [1, 1]))), feedback="counts").rating.tolist() == [7]
    binary = load_rows(rows, "user item plays", feedback="binary").merge(load_rows([(1, 7), (1, 7)]))
    assert (binary.feedback, binary.rating, len(binary)) == ("binary", None, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feedback": "clicks"}, "Unknown feedback"),
        ({"feedback": "counts"}, "at least 0; got -1 .data row 2"),
        ({"feedback": "binary"}, "above 0"),
        ({"feedback": "ratings", "rating": False}, "needs a rating column"),
        ({"chronological": "maybe"}, "True or False"),
    ],
)
def test_inconsistent_option_is_refused(options, message):
    with pytest.raises(rb.InputError, match=message):
        load_rows([(1, 7, 1), (1, 8, -1)], "user item rating", **options)


def test_inapplicable_option_is_refused():
    with pytest.raises(rb.InputError, match="does not apply"):
        rb.load(sparse.eye_array(2), chronological=True)
    with pytest.raises(rb.InputError, match="does not apply"):
        rb.load(load_rows([(1, 7)]), feedback="counts")


def test_update_adds_clicks_across_save(tmp_path):
    engine = rb.engine("popular").fit(load_rows([(1, 7), (2, 8)]))
    engine.update(pd.DataFrame({"user": [1, 1, 3], "item": [7, 7, 8]})).save(tmp_path / "popular.engine")
    engine = rb.load_engine(tmp_path / "popular.engine").update(pd.DataFrame({"user": [1], "item": [7]}))
    assert (engine.data.feedback, get_values(engine.data)) == ("counts", {(1, 7): 4, (2, 8): 1, (3, 8): 1})


def test_merge_resolves_new_rows_with_earlier_feedback():
    new = load_rows([(1, 7, 2), (1, 7, 3)], "user item rating")
    assert load_rows([(1, 7, 100)], "user item plays").merge(new).rating.tolist() == [105]
    ones = load_rows([(1, 7, 1), (1, 7, 1)], "user item rating")
    assert load_rows([(1, 7, 5)], "user item rating").merge(ones).rating.tolist() == [1]


@pytest.mark.parametrize("clicks", [[(1, 7)], [(1, 7), (1, 7)]])
def test_merge_refuses_to_mix_clicks_and_ratings(clicks):
    ratings = load_rows([(1, 7, 4)], "user item rating")
    with pytest.raises(rb.InputError, match="rating values would be lost"):
        load_rows(clicks).merge(ratings)
    with pytest.raises(rb.InputError, match="same 'rating'"):
        ratings.merge(load_rows(clicks))


@pytest.fixture
def plays():
    return load_rows([(1, 7, 100, 10), (2, 8, 3, 20), (1, 7, 1, 30)], "user item plays timestamp")


def test_events_resolve_within_each_part(plays):
    events = plays.events
    assert get_values(events.take(events.timestamp < 30).resolve_repeats()) == {(1, 7): 100, (2, 8): 3}
    assert get_values(events.take(events.timestamp == 30).resolve_repeats()) == {(1, 7): 1}
    assert events.resolve_repeats().fingerprint == plays.fingerprint


def test_events_are_discarded_when_columns_change(plays):
    for copy in (replace(plays, name="copy"), plays.compact(), plays.sample(), pickle.loads(pickle.dumps(plays))):
        assert copy.events.rating.tolist() == [100, 3, 1]
    assert plays.merge(load_rows([(3, 9, 2)], "user item plays")).events.rating.tolist() == [100, 3, 1, 2]
    for changed in (plays.take(np.arange(2)), replace(plays, rating=plays.rating + 1), load_rows([(1, 7)])):
        assert changed.events is changed


@pytest.mark.parametrize(("probability", "maximum"), [(0.3, 10), (0.5, 5), (0.7, 3), (0.9, 2)])
def test_small_counts_without_header_add_up(probability, maximum, tmp_path):
    values = np.random.default_rng(0).geometric(probability, 2000)
    values = values[values <= maximum]
    lines = [f"1,{item},{value}\n" for item, value in enumerate(values)]
    (tmp_path / "log.csv").write_text("".join([*lines, "2,7,2\n", "2,7,1\n"]))
    data = rb.load(tmp_path / "log.csv")
    assert (data.feedback, get_values(data)[2, 7]) == ("counts", 3)


@pytest.mark.parametrize(("feedback", "values"), [("counts", [5, 3, 4]), ("ratings", [1, 2, 900])])
def test_to_frame_keeps_feedback_type(feedback, values):
    frame = load_rows(zip([1, 1, 2], [7, 8, 7], values, strict=True), "user item rating", feedback=feedback).to_frame()
    assert rb.load(frame).feedback == rb.load(frame[frame["item"] == 7]).feedback == feedback
    assert rb.load(frame, feedback="binary").feedback == rb.load(frame, rating=False).feedback == "binary"


def test_replaced_values_of_exported_frame_are_inferred_again():
    counts = load_rows([(1, 7, 1), (1, 8, 200)], "user item plays").to_frame()
    assert rb.load(counts.assign(rating=[2.0, 5.0])).feedback == "ratings"
    frame = load_rows([(1, 7, 5), (1, 8, 2)], "user item rating").to_frame()
    assert rb.load(frame.assign(rating=1)).feedback == "binary"
