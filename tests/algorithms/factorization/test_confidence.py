"""The defaults of `als` and `ials`, which depend on the data's degrees."""

import numpy as np
import pytest

import recbook as rb
from recbook.algorithms.factorization import confidence
from recbook.data.columns import from_columns


def build_block_ratings(block_count, user_count=4, item_count=9):
    """Build disjoint complete blocks: each user has `item_count` ratings, and each item has `user_count`."""
    blocks, users, items = np.indices((block_count, user_count, item_count)).reshape(3, -1)
    return from_columns(blocks * user_count + users, blocks * item_count + items)


@pytest.mark.parametrize("kind", ["als", "ials"])
def test_defaults_follow_documented_rules(kind):
    engine = rb.engine(kind).fit(build_block_ratings(49))  # The density is 1/49.
    assert engine.fitted_alpha == pytest.approx(1 + 7)
    assert engine.fitted_regularization == pytest.approx(0.53 * 8**0.75 * (3 + 2))
    assert engine.item_factors.shape[1] == 64
    assert rb.engine(kind, alpha=27).fit(engine.data).fitted_regularization == pytest.approx(0.53 * 27**0.75 * 5)


@pytest.mark.parametrize(("block_count", "expected"), [(1, 64), (600, 128), (1100, 256), (5000, 512)])
def test_default_factor_count_grows_with_data(block_count, expected):
    ratings = build_block_ratings(block_count)
    assert rb.engine("ials")._resolve_factor_count(ratings) == expected
    assert rb.engine("ials", factors=5)._resolve_factor_count(ratings) == 5
    assert rb.engine("als", preset="recagent")._resolve_factor_count(ratings) == 64


def test_default_factor_count_respects_memory_limit(monkeypatch):
    ratings = build_block_ratings(1100)
    monkeypatch.setattr(confidence, "MAX_DEFAULT_FACTOR_BYTES", 4 * 200 * sum(ratings.shape))
    assert rb.engine("ials")._resolve_factor_count(ratings) == 128


def test_typical_degrees_are_robust_to_user_who_rates_every_item():
    ratings = build_block_ratings(100, user_count=20)
    with_outlier = ratings.merge(from_columns(np.full(ratings.n_items, 10**6), ratings.catalogue.ids))
    assert confidence.compute_typical_degrees(with_outlier) == pytest.approx((9, 20), rel=0.3)


@pytest.mark.parametrize(("factors_before", "factors_after"), [(8, 64), (64, 8)])
def test_update_never_decreases_default_factor_count(monkeypatch, factors_before, factors_after):
    monkeypatch.setattr(confidence, "MIN_DEFAULT_FACTORS", factors_before)
    engine = rb.engine("ials").fit(build_block_ratings(10))
    assert engine.item_factors.shape[1] == factors_before
    monkeypatch.setattr(confidence, "MIN_DEFAULT_FACTORS", factors_after)
    assert engine.update(from_columns([0], [10])).item_factors.shape[1] == 64
