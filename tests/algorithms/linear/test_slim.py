from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

import recbook as rb
from recbook.numerics import elastic_net


@pytest.mark.parametrize("gram_limit", [0, np.inf], ids=["residual", "gram"])
@pytest.mark.parametrize(
    ("params", "raw_ratings", "rating_shift"),
    [
        ({"alpha": 0.05, "l1_ratio": 0.02, "positive": True}, False, 0),
        ({"alpha": 0.05, "l1_ratio": 0.0, "positive": False}, False, 0),
        ({"alpha": 0.01, "l1_ratio": 1.0, "positive": False}, False, 0),
        ({"alpha": 1.0, "l1_ratio": 0.1, "positive": True}, True, 0),
        ({"alpha": 0.1, "l1_ratio": 0.1, "positive": True}, True, -3),
    ],
)
def test_slim_matches_scikit_learn(small_ratings, monkeypatch, gram_limit, params, raw_ratings, rating_shift):
    monkeypatch.setattr(elastic_net, "MAX_GRAM_ENTRIES_PER_PRODUCT", gram_limit)
    ratings = replace(small_ratings, rating=small_ratings.rating + rating_shift)
    actual = rb.engine("slim", raw_ratings=raw_ratings, tol=1e-6, **params).fit(ratings).similarities.toarray()
    matrix = (ratings.stars if raw_ratings else ratings.seen).toarray().astype(float)
    for item_index in np.argsort(-ratings.item_counts)[::24]:
        other_items = matrix * (np.arange(ratings.n_items) != item_index)
        expected = ElasticNet(fit_intercept=False, tol=1e-10, **params).fit(other_items, matrix[:, item_index]).coef_
        np.testing.assert_allclose(actual[:, item_index], expected, atol=2e-5)
    assert actual.any()


def test_raw_ratings_score_is_rating_matrix_times_coefficients(small_ratings):
    engine = rb.engine("slim", raw_ratings=True).fit(small_ratings)
    expected = (small_ratings.stars @ engine.similarities).toarray()
    np.testing.assert_allclose(engine.score_block(small_ratings.histories), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("params", "message"),
    [({"l1_ratio": 2}, "l1_ratio must be"), ({"binary": True, "raw_ratings": True}, "cannot both be True")],
)
def test_slim_rejects_invalid_params(params, message):
    with pytest.raises(rb.InputError, match=message):
        rb.engine("slim", **params)


def test_raw_ratings_that_would_overflow_are_rejected(small_ratings):
    with pytest.raises(rb.InputError, match="raw_ratings=True requires values of at most"):
        rb.engine("slim", raw_ratings=True).fit(replace(small_ratings, rating=small_ratings.rating * 1e20))


def test_search_space_omits_binary_only_with_raw_ratings():
    assert list(rb.engine("slim", raw_ratings=True).search) == ["alpha", "l1_ratio"]
    assert "binary" in rb.engine("slim").search
