import numba
import numpy as np
import pytest

import recbook as rb
from recbook.algorithms.factorization import bpr
from recbook.data.columns import from_columns


@pytest.fixture(scope="module")
def clustered_ratings():
    """200 users in 4 clusters. A user rates 10 of the 25 items whose id has the same remainder modulo 4."""
    rng, users = np.random.default_rng(0), np.repeat(np.arange(200), 10)
    items = 4 * np.concatenate([rng.permutation(25)[:10] for _ in range(200)]) + users % 4
    return from_columns(users, items, np.where(np.arange(2000) == 0, 1.0, 5.0))


@pytest.mark.parametrize("rating_counts", [(10**6,), (1, 2)], ids=["one-group", "four-groups"])
def test_bpr_recovers_clusters(clustered_ratings, monkeypatch, rating_counts):
    monkeypatch.setattr(bpr, "GROUP_DOUBLING_RATING_COUNTS", rating_counts)
    engine = rb.engine("bpr").fit(clustered_ratings)
    lists = engine.recommend(range(200), n=5)
    assert (lists["user"] % 4 == lists["item"] % 4).mean() > 0.95
    assert (engine.recommend_for([1, 5], n=5)["item"] % 4 == 1).all()
    assert (engine.recommend_for({1: 1, 2: 5}, n=100)["item"].tail(10) % 4 == 1).all()
    assert (engine.recommend_for({1: 1})["item"] % 4 != 1).all()
    engine.update(from_columns([-1, -1], [3, 7], [5.0, 5.0]))
    assert (engine.recommend(-1, n=5)["item"] % 4 == 3).all()


def test_bpr_groups_are_independent_of_thread_count(small_ratings, monkeypatch):
    monkeypatch.setattr(bpr, "GROUP_DOUBLING_RATING_COUNTS", (1, 2))
    factors = []
    for thread_count in (1, 3):
        monkeypatch.setattr(numba, "get_num_threads", lambda count=thread_count: count)
        factors.append(rb.engine("bpr", iterations=5).fit(small_ratings).item_factors)
    np.testing.assert_array_equal(*factors)


def test_bpr_fold_in_is_batch_invariant_and_leaves_items_unchanged(small_ratings):
    engine = rb.engine("bpr", iterations=5).fit(small_ratings)
    expected_items = engine.item_factors.copy()
    expected = engine.fold_in(small_ratings.histories)[[7]]
    np.testing.assert_array_equal(engine.fold_in(small_ratings.histories.take(np.array([7]))), expected)
    np.testing.assert_array_equal(engine.item_factors, expected_items)


def test_bpr_is_stable_at_high_learning_rate(small_ratings):
    engine = rb.engine("bpr", learning_rate=2, regularization=0.001, negatives=1).fit(small_ratings)
    assert np.abs(engine.user_factors).max() < 1000


def test_bpr_divergence_raises_fit_error(small_ratings):
    with pytest.raises(rb.FitError, match="diverged"):
        rb.engine("bpr", learning_rate=1e6).fit(small_ratings)


def test_factors_must_be_given():
    with pytest.raises(rb.InputError, match="factors must be an integer"):
        rb.engine("bpr", factors=None)


def test_negatives_beyond_memory_are_refused(small_ratings):
    with pytest.raises(rb.FitError, match="Use fewer negatives"):
        rb.engine("bpr", negatives=10**12).fit(small_ratings)
