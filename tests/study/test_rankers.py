import pandas as pd
import pytest

import recbook as rb
from recbook.data.columns import from_columns
from study.rankers import build_rankers, filter_liked_targets, find_tail_users


@pytest.mark.parametrize("protocol", ["loo", "last"])
def test_filter_liked_targets_equals_min_rating(small_ratings, protocol):
    options = {"seeds": [1, 2], "metrics": ["HR@10", "NDCG@10"]}
    result = rb.compare(small_ratings, ["popular"], protocol, **options)
    actual = filter_liked_targets(result, small_ratings, protocol, options["seeds"])
    expected = rb.compare(small_ratings, ["popular"], protocol, min_rating=4, **options)
    assert len(actual.per_split) < len(result.per_split)
    pd.testing.assert_frame_equal(actual.per_split.reset_index(drop=True), expected.per_split)


def test_find_tail_users_equals_exclude_head(small_ratings):
    result = rb.compare(small_ratings, ["popular"], "loo", seeds=3, exclude_head=0.2)
    actual = find_tail_users(small_ratings, head_fraction=0.2, seed=3)
    assert 0 < len(actual) < small_ratings.n_users
    assert set(actual) == set(result.per_split["user"])


@pytest.mark.parametrize(("item_count", "expected"), [(9_746, None), (17_632, 8_000)])
def test_build_rankers_bounds_ease_only_for_large_catalogs(item_count, expected):
    data = from_columns([1] * item_count, range(item_count), range(1, item_count + 1), feedback="counts")
    engines = build_rankers(data, "loo")
    assert engines["ease"].most_items == engines["ease (binary)"].most_items == expected
