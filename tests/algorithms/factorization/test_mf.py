from dataclasses import replace

import numpy as np
import pytest

import recbook as rb
from recbook.data.columns import from_columns


@pytest.mark.parametrize("preset", [None, "recagent"])
def test_mf_recovers_low_rank_matrix(preset):
    rng = np.random.default_rng(0)
    expected = rng.uniform(0.5, 1.5, (60, 2)) @ rng.uniform(0.5, 1.5, (2, 40))
    users, items = np.nonzero(rng.random(expected.shape) < 0.6)
    engine = rb.engine("mf", preset=preset, factors=2, regularization=1e-4, iterations=40)
    engine.fit(from_columns(users, items, expected[users, items]))
    assert np.abs(engine.user_factors @ engine.item_factors.T - expected).max() < 0.02


@pytest.mark.parametrize(("multiplier", "offset"), [(24.75, -23.75), (0.5, -1.5)])
@pytest.mark.parametrize("params", [{}, {"regularization": 5}], ids=str)
def test_mf_is_scale_invariant(small_ratings, multiplier, offset, params):
    rescaled = replace(small_ratings, rating=multiplier * small_ratings.rating + offset)
    expected, actual = (
        rb.engine("mf", **params).fit(ratings).predict_by_index(small_ratings.user, small_ratings.item)
        for ratings in (small_ratings, rescaled)
    )
    np.testing.assert_allclose(actual, multiplier * expected + offset, atol=1e-6)


def test_mf_selects_regularization_by_noise_level():
    rng = np.random.default_rng(0)
    true_ratings = rng.normal(size=(150, 3)) @ rng.normal(size=(3, 100))
    users, items = np.nonzero(rng.random(true_ratings.shape) < 0.4)
    low_noise, high_noise = (
        rb.engine("mf").fit(from_columns(users, items, rng.normal(true_ratings[users, items], std))) for std in (0.1, 4)
    )
    assert 3 * low_noise.fitted_regularization < high_noise.fitted_regularization
    assert np.std(low_noise.user_factors @ low_noise.item_factors.T - true_ratings) < 0.15


def test_mf_ranks_long_histories_by_predicted_rating(ml100k):
    engine = rb.engine("mf").fit(ml100k)
    recommendations = engine.recommend(1)
    expected = engine.predict(1, recommendations["item"])
    np.testing.assert_allclose(engine.clip_to_scale(recommendations["score"]), expected)
