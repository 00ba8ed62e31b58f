import numpy as np
import pytest

import recbook as rb
from recbook.algorithms import sparse_weights


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize(("kind", "params"), [("knn", {"neighbours": 1}), ("slim", {"positive": False})])
def test_sparse_lists_match_dense_lists(small_ratings, monkeypatch, kind, params, has_mask):
    engine = rb.engine(kind, **params).fit(small_ratings)
    candidate_mask = np.arange(small_ratings.n_items) % 3 > 0 if has_mask else None
    expected_items, expected_scores = rb.Engine.select_top_items(engine, small_ratings.histories, 8, candidate_mask)

    dense_counts, score = [], engine.score
    monkeypatch.setattr(engine, "score", lambda histories: dense_counts.append(len(histories)) or score(histories))
    monkeypatch.setattr(sparse_weights, "DENSE_SCORES_PER_PRODUCT", 0)
    actual_items, actual_scores = engine.select_top_items(small_ratings.histories, 8, candidate_mask)
    np.testing.assert_array_equal(actual_items, expected_items)
    np.testing.assert_allclose(actual_scores, expected_scores, atol=1e-6)
    assert 0 < sum(dense_counts) < small_ratings.n_users


def test_subclass_score_is_used_for_lists(small_ratings, monkeypatch):
    class NegatedKnn(type(rb.engine("knn"))):
        def score(self, histories):
            return -super().score(histories)

    monkeypatch.setattr(sparse_weights, "DENSE_SCORES_PER_PRODUCT", 0)
    assert (NegatedKnn().fit(small_ratings).recommend(1)["score"] <= 0).all()
