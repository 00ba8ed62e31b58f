import numpy as np
import pytest

import recbook as rb
from recbook.data.columns import from_columns


@pytest.mark.parametrize("per_rating", [None, 0.5])
def test_ease_matches_formula(small_ratings, per_rating):
    rated = small_ratings.seen.toarray().astype(float)
    precision = np.linalg.inv(rated.T @ rated + np.diag(50 + (per_rating or 0) * rated.sum(axis=0)))
    expected = rated @ (np.eye(small_ratings.n_items) - precision / np.diag(precision))
    engine = rb.engine("ease", regularization=50, per_rating=per_rating, binary=True).fit(small_ratings)
    assert np.allclose(engine.score_block(small_ratings.histories), expected, atol=1e-5)


def test_ease_warm_update_equals_refit(small_ratings):
    is_new = np.arange(len(small_ratings)) % 600 == 0
    engine = rb.engine("ease", regularization=90).fit(small_ratings.take(~is_new)).update(small_ratings.take(is_new))
    expected = engine.clone_unfitted().fit(small_ratings).precision
    assert engine.warm_update_count == 1
    assert np.allclose(engine.precision, expected, atol=1e-7)


def test_ease_rejects_catalog_that_exceeds_memory():
    ratings = from_columns(np.zeros(2_000_000, int), np.arange(2_000_000))
    with pytest.raises(rb.FitError, match=r"16,000.0 GB.*data.sample"):
        rb.engine("ease", most_items=None).fit(ratings)


def test_ease_rejects_gpu_without_dense_matrix(small_ratings):
    with pytest.raises(rb.InputError, match="most_items=None"):
        rb.engine("ease", device="cuda", most_items=5).fit(small_ratings)
