import numpy as np
import pytest

import recbook as rb
from recbook.online import EASE, RatingEase, Topics


def compute_expected_scores(ratings, regularization, binarize):
    matrix = (ratings.seen if binarize else ratings.stars).toarray().astype(float)
    inverse = np.linalg.inv(matrix.T @ matrix + regularization * np.eye(ratings.n_items))
    return ratings.stars.toarray() @ (np.eye(ratings.n_items) - inverse / inverse.diagonal())


@pytest.mark.parametrize("shape", [(30, 50), (50, 30)])
@pytest.mark.parametrize(("regularization", "binarize"), [(0.1, False), (100, False), (5, True)])
def test_warm_updates_equal_closed_form(shape, regularization, binarize):
    environment, recommender = Topics(3, *shape, 0.1, 600, noise=0.5), EASE(binarize, regularization)
    recommender.reset(*environment.reset())
    rng = np.random.default_rng(0)
    for _ in range(12):  # Random items include rated ones, whose ratings are replaced.
        recommender.update(*environment.step(rng.integers(8, size=len(environment.online_users)))[:3])
    engine = recommender.engine
    assert engine.warm_update_count >= 10 and len(engine.inverse) == 30
    expected = compute_expected_scores(engine.data, regularization, binarize)
    np.testing.assert_allclose(engine.score_block(engine.data.histories), expected, atol=1e-4)
    history = engine.data.histories.take(np.array([3]))
    cold_start = engine.data.build_history(dict(zip(history.csr_index.indices, history.stars.data, strict=True)))
    np.testing.assert_allclose(engine.score_block(cold_start)[0], expected[3], atol=1e-4)


def test_rating_ease_passes_engine_checks():
    assert len(rb.check_engine(RatingEase())) == 10
