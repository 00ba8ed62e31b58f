from dataclasses import replace
from datetime import date, datetime
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import recbook as rb
from recbook.data.columns import from_columns
from recbook.offline import rankings
from recbook.offline.protocols import PROTOCOLS

RANKING_PROTOCOLS = [name for name in PROTOCOLS if name != "rating"]


@pytest.mark.parametrize("protocol", RANKING_PROTOCOLS)
@pytest.mark.parametrize("feedback", ["clicks", "repeated clicks", "counts"])
def test_implicit_feedback_works_with_tuning(small_ratings, protocol, feedback):
    frame = small_ratings.to_frame()[["user", "item", "timestamp"]]
    frames = {"clicks": frame, "counts": frame.assign(plays=1 + np.arange(len(frame)) % 90)}
    frames["repeated clicks"] = pd.concat([frame, frame[::7].assign(timestamp=frame["timestamp"] + 1)])
    result = rb.compare(frames[feedback], ["popular", "knn"], protocol, metrics="hr", tune=1, resamples=10)
    assert (result.table["HR@10"] > 0).all()


@pytest.mark.parametrize("protocol", [name for name, record in PROTOCOLS.items() if "seeds" in record.options])
@pytest.mark.parametrize("seed", [2**40, 2**70])
def test_large_seed_gives_its_own_split(small_ratings, protocol, seed):
    data = replace(small_ratings, timestamp=np.zeros(len(small_ratings), int))
    first, repeated, other = (
        rb.make_splits(data, protocol, seeds=each)[0].test.fingerprint for each in (seed, seed, 0)
    )
    assert first == repeated != other


@pytest.mark.parametrize(
    "cutoff",
    [
        "1970-01-06",
        date(1970, 1, 6),
        datetime(1970, 1, 6),
        np.datetime64("1970-01-06"),
        432000,
        "432000",
        "1970-01-06T01:00+01:00",
    ],
)
def test_cutoff_starts_the_test_part(cutoff):
    data = from_columns(np.arange(8) % 2, np.arange(8), None, 86400 * np.arange(8))
    assert rb.make_splits(data, "time", cutoff=cutoff)[0].test.item.tolist() == [5, 6, 7]


def test_rolling_windows_are_consecutive_and_follow_training(small_ratings):
    splits = rb.make_splits(small_ratings, "rolling", cuts=4, test_fraction=0.4)
    assert [len(split.test) for split in splits] == pytest.approx([600] * 4, abs=3)
    assert all(split.train.timestamp.max() < split.test.timestamp.min() for split in splits)
    assert all(len(first.train) + len(first.test) == len(second.train) for first, second in pairwise(splits))


def test_user_time_holds_out_the_latest_fraction():
    data = from_columns([1] * 10 + [2, 2, 3], np.arange(13), None, 100 - np.arange(13))
    assert rb.make_splits(data, "user-time", test_fraction=0.3)[0].test.item.tolist() == [0, 1, 2, 10]


def test_cold_item_lists_only_held_out_items(small_ratings):
    (split,) = rb.make_splits(small_ratings, "cold-item", test_fraction=0.25)
    cold_ids = set(split.test.to_frame()["item"])
    assert len(cold_ids) == 30
    assert cold_ids.isdisjoint(split.train.to_frame()["item"])
    for options in ({"test_fraction": 0.25}, {"split": (split.train, split.test)}):
        assert set(rb.compare(small_ratings, "random", "cold-item", **options).lists["item"]) == cold_ids


def test_unrated_items_are_candidates_only_on_request(small_ratings):
    items = pd.DataFrame({"item": [*small_ratings.catalogue.ids, 1000], "title": "a"})
    data = rb.load(small_ratings.to_frame(), items=items, include_unrated=True)
    assert 1000 in set(rb.compare(data, "random").lists["item"])
    assert 1000 not in set(rb.compare(replace(data, includes_unrated=False), "random").lists["item"])


def test_negatives_are_shared_by_engines_and_exclude_the_history(small_ratings):
    result = rb.compare(small_ratings, ["random", "popular"], negatives=4, metrics=["HR@1", "HR@9", "MRR@all"])
    candidates = result.lists.groupby(["engine", "user"])["item"].agg(frozenset)
    assert candidates["random"].equals(candidates["popular"])
    assert set(candidates.map(len)) == {5}
    assert result.lists.merge(rb.make_splits(small_ratings)[0].train.to_frame()).empty
    assert result.table["HR@9"].tolist() == [1, 1]
    assert result.table.loc["random", "HR@1"] == pytest.approx(0.2, abs=0.07)
    assert "not comparable" in result.caption


@pytest.mark.parametrize("options", [{}, {"negatives": 30}])
def test_results_do_not_depend_on_the_block_size(small_ratings, monkeypatch, options):
    options = options | {"metrics": ["ndcg", "gini", "coverage", "diversity", "MRR@all"]}
    expected = rb.compare(small_ratings, "popular", **options)
    monkeypatch.setattr(rankings, "MAX_ENTRIES_PER_BLOCK", 700)
    actual = rb.compare(small_ratings, "popular", **options)
    pd.testing.assert_frame_equal(actual.table, expected.table)
    pd.testing.assert_frame_equal(actual.lists, expected.lists)


def test_users_restricts_the_evaluation(small_ratings):
    expected = rb.compare(small_ratings, "popular").per_user.query("user in (3, 7)").reset_index(drop=True)
    pd.testing.assert_frame_equal(rb.compare(small_ratings, "popular", users=[7, "3", 7]).per_user, expected)


@pytest.mark.parametrize(
    ("protocol", "options", "message"),
    [
        ("loo", {"cutoff": 5}, "cutoff= does not apply to the loo"),
        ("time", {"cutoff": 5, "test_fraction": 0.1}, "does not apply with cutoff="),
        ("time", {"cutoff": "1900-01-01"}, "after the first rating"),
        ("time", {"cutoff": "soon"}, "cutoff must be a time"),
        ("time", {"cutoff": [1, 2]}, "cutoff must be one time"),
        ("user-time", {"test_fraction": 0}, "above 0 and below 1"),
        ("rolling", {"cuts": 0}, "cuts must be"),
        ("rating", {"negatives": 5}, "negatives= does not apply"),
        ("loo", {"negatives": 0}, "negatives must be"),
        ("loo", {"users": [999]}, "Unknown user 999"),
        ("loo", {"metrics": lambda recommended: 1}, "two arguments"),
        ("loo", {"metrics": lambda recommended, relevant: None}, "finite number"),
    ],
)
def test_invalid_option_is_refused(small_ratings, protocol, options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.compare(small_ratings, "item-mean", protocol, **options)


def test_next_item_trains_on_neither_target_and_reads_the_validation_item():
    frame = pd.DataFrame({"user": np.repeat(range(6), 4), "timestamp": np.tile(range(4), 6)})
    frame["item"] = (frame["user"] + frame["timestamp"]) % 6
    calls = []

    class Successor(rb.Engine):
        search = {"seed": [0, 1]}

        def learn(self, ratings):
            assert ratings.timestamp.max() == 1

        def score(self, histories):
            calls.append(set(histories.counts))
            latest_items = histories.csr_index.indices[histories.times == histories.times.max()]
            return np.eye(6)[(latest_items + 1) % 6]

    result = rb.compare(frame, Successor(), "next-item", metrics="HR@1", tune=2)
    assert result.table["HR@1"].tolist() == [1]
    assert calls == [{2}, {2}, {3}]
    (split,) = rb.make_splits(frame, "next-item")
    assert (set(split.validation.timestamp), set(split.test.timestamp)) == ({2}, {3})
