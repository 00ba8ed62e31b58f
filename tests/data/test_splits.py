import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import recbook as rb
from recbook.data import splits
from recbook.data.columns import from_columns

ROW_LISTS = st.lists(st.tuples(st.integers(0, 8), st.integers(0, 12), st.integers(1, 5), st.integers(0, 4)), min_size=1)


def build_ratings(table):
    return from_columns(*map(list, zip(*table, strict=True)))


def get_pairs(data):
    return sorted(map(tuple, data.to_frame()[["user", "item"]].to_numpy().tolist()))


@given(ROW_LISTS, st.integers(0, 99), st.sampled_from([splits.leave_one_out, splits.leave_last_out]))
def test_leave_out_splits_hold_out_one_rating_per_user(table, seed, split_function):
    data = build_ratings(table)
    split = split_function(data, seed)
    assert sorted(get_pairs(split.train) + get_pairs(split.test)) == get_pairs(data)
    assert split.test.histories.counts.tolist() == (data.histories.counts > 1).tolist()
    assert split.train.catalogue is data.catalogue
    if split_function is splits.leave_last_out:
        assert (split.test.timestamp == data.histories.latest_times[split.test.user]).all()


@given(ROW_LISTS, ROW_LISTS)
def test_merge_equals_loading_all_rows(first, second):
    merged, expected = build_ratings(first).merge(build_ratings(second)), build_ratings(first + second)
    assert get_pairs(merged) == get_pairs(expected)
    assert (merged.stars != expected.stars).nnz == 0


def test_folds_partition_the_data(small_ratings):
    folds = splits.split_k_fold(small_ratings)
    assert sorted(pair for fold in folds for pair in get_pairs(fold.test)) == get_pairs(small_ratings)
    assert all(len(fold.train) == 4800 for fold in folds)


def test_leave_last_out_ties_ignore_id_and_row_order():
    frame = pd.DataFrame({"user": np.arange(4000) // 4, "item": np.arange(4000) % 4, "timestamp": 5})
    test = splits.leave_last_out(rb.load(frame)).test
    assert test.item_counts.min() > 200
    assert get_pairs(test) == get_pairs(splits.leave_last_out(rb.load(frame[::-1])).test)


def test_time_split_trains_on_earlier_ratings(small_ratings):
    split = splits.split_at_time(small_ratings)
    assert split.train.timestamp.max() < split.test.timestamp.min()


def test_user_split_excludes_test_users_from_training(small_ratings):
    positive = splits.filter_positive_ratings(small_ratings)
    split = splits.split_by_users(positive)
    assert positive.rating.min() == 4
    assert not np.intersect1d(split.train.user, split.fold_in.user).size
    test_counts = split.test.histories.counts
    assert (test_counts == (test_counts + split.fold_in.histories.counts) // 5).all()
    assert test_counts.sum()


def test_leave_one_out_matches_recagent(ml100k):
    test = splits.leave_one_out(ml100k).test
    targets = test.to_frame().set_index("user")["item"]
    assert targets.loc[[1, 2, 3, 4, 5]].tolist() == [51, 303, 320, 50, 228]
    assert targets.sum() == 370542
    head = splits.compute_head_mask(ml100k, 0.02)
    assert (head.sum(), head[test.item].sum()) == (34, 170)


def test_default_seed_gives_fixed_splits():
    data = from_columns(np.arange(40) // 8, np.arange(40) % 8, np.ones(40), np.zeros(40, int))
    actual = [splits.split_k_fold(data)[0], splits.leave_one_out(data), splits.leave_last_out(data)]
    assert [split.test.fingerprint for split in actual] == ["6b364b596e0b782f", "fe0068a30f36c663", "fe0068a30f36c663"]


def test_align_split_refuses_shared_pairs(small_ratings):
    with pytest.raises(rb.InputError, match="both the training and the test"):
        splits.align_split(small_ratings, small_ratings.take(np.arange(3)))


@given(ROW_LISTS)
def test_time_split_uses_nearest_boundary(table):
    times = np.array([row[3] for row in table])
    assume(len(set(times)) > 1)
    split = splits.split_at_time(build_ratings(table))
    distances = [abs((times >= boundary).sum() - 0.2 * len(table)) for boundary in np.unique(times)[1:]]
    assert abs(len(split.test.events) - 0.2 * len(table)) == min(distances)
    boundary = split.test.events.timestamp.min()
    expected = build_ratings([row for row in table if row[3] < boundary])
    assert split.train.to_frame().equals(expected.to_frame())


def test_last_split_keeps_earlier_events_of_the_held_out_pair():
    split = splits.leave_last_out(build_ratings([(1, 1, 2, 10), (1, 2, 3, 20), (1, 1, 5, 30)]))
    assert split.train.to_frame().to_numpy().tolist() == [[1, 1, 2, 10], [1, 2, 3, 20]]
    assert split.test.to_frame().to_numpy().tolist() == [[1, 1, 5, 30]]


def test_random_split_holds_out_every_event_of_a_pair():
    split = splits.leave_one_out(build_ratings([(1, item, 3, time) for item in (1, 2) for time in (10, 20)]))
    assert not set(get_pairs(split.train.events)) & set(get_pairs(split.test))


@pytest.mark.parametrize("split_function", [splits.leave_last_out, splits.split_at_time])
@pytest.mark.parametrize("source", ["subsecond", "chronological"])
def test_splits_follow_the_order_within_one_second(split_function, source):
    frame = pd.DataFrame({"user": np.arange(50) % 10, "item": 50 - np.arange(50)})
    if source == "subsecond":
        times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(50), "ms")
        data = rb.load(frame.assign(timestamp=times)[::-1])
    else:
        data = rb.load(frame.assign(timestamp="2024-01-01"), chronological=True)
    split = split_function(data)
    assert sorted(split.test.to_frame()["item"]) == list(range(1, 11))
    assert split.tied_count == 0


def test_time_split_refuses_row_order_grouped_by_user():
    data = rb.load(pd.DataFrame({"user": np.arange(50) // 5, "item": np.arange(50)}), chronological=True)
    with pytest.raises(rb.NotApplicable, match="grouped by user"):
        splits.split_at_time(data)
