import numpy as np
import pytest
from scipy import sparse

import recbook as rb
from recbook.algorithms.spectral import normalize_by_degree
from recbook.data.columns import from_columns
from recbook.numerics import sparse_ridge


@pytest.mark.parametrize("neighbor_count", [10, 1000])
def test_coefficients_solve_ridge_regression_on_nearest_neighbors(small_ratings, monkeypatch, neighbor_count):
    monkeypatch.setattr(sparse_ridge, "TOLERANCE", 0.0)
    seen = small_ratings.seen.toarray().astype(float)
    user_weights = seen.sum(axis=1) ** -0.3
    user_weights /= np.average(user_weights, weights=seen.sum(axis=1))
    gram = seen.T @ (user_weights[:, None] * seen)
    engine = rb.engine("sparse-ease", neighbours=neighbor_count, regularization=30, per_rating=6).fit(small_ratings)
    for item_index, actual in enumerate(engine.similarities.toarray().T):
        cosines = gram[item_index] / np.sqrt(gram.diagonal() + sparse_ridge.NEIGHBOR_SHRINKAGE)
        cosines[item_index] = 0
        neighbors = np.flatnonzero(actual)
        assert len(neighbors) == min(neighbor_count, np.count_nonzero(cosines))
        assert cosines[neighbors].min() >= np.delete(cosines, neighbors).max() - 1e-5
        system = gram[np.ix_(neighbors, neighbors)] + np.diag(30 + 6 * gram.diagonal()[neighbors])
        expected = np.linalg.solve(system, gram[neighbors, item_index])
        np.testing.assert_allclose(actual[neighbors], expected, atol=1e-4)


def test_low_rank_term_at_full_rank_projects_onto_row_space():
    rng = np.random.default_rng(0)
    ratings = from_columns(*np.nonzero(rng.random((8, 30)) < 0.4))
    matrix, scales = normalize_by_degree(ratings).toarray(), np.sqrt(ratings.item_counts)
    expected = 0.5 * np.linalg.pinv(matrix) @ matrix * scales / scales[:, None]
    identity = sparse.eye_array(ratings.n_items, dtype=np.float32, format="csr")
    engine = rb.engine("sparse-ease", factors=100, factor_weight=0.5).fit(ratings)
    np.testing.assert_allclose(engine.score_weighted(identity) - engine.similarities, expected, atol=2e-3)


def test_popularity_exponent_scales_scored_items(small_ratings):
    plain, actual = (rb.engine("sparse-ease", popularity_exponent=value).fit(small_ratings) for value in (0, 0.5))
    scales = np.sqrt(small_ratings.item_counts / small_ratings.item_counts.mean())
    np.testing.assert_allclose(actual.similarities.toarray(), plain.similarities.toarray() * scales, rtol=1e-5)


def test_engine_with_factors_passes_checks_and_explains_scores(small_ratings):
    engine = rb.engine("sparse-ease", factors=8, neighbours=2)
    rb.check_engine(engine)
    top = engine.fit(small_ratings).recommend(1, n=1).iloc[0]
    assert engine.explain(1, int(top["item"]))["contribution"].sum() == pytest.approx(top["score"], abs=1e-5)


def test_factor_weight_requires_factors():
    with pytest.raises(rb.InputError, match="requires factors"):
        rb.engine("sparse-ease", factor_weight=0.3)


@pytest.mark.parametrize("kind", ["sparse-ease", "ease", "sequence"])
def test_defaults_fit_wide_catalog_without_dense_matrix(kind):
    items = np.random.default_rng(0).permutation(60_000)
    ratings = from_columns(np.arange(len(items)) // 3, items, None, np.arange(len(items)))
    engine = rb.engine(kind).fit(ratings)
    assert len(getattr(engine, "head_indices", [])) == 0
    for first, second, third in items[:30].reshape(-1, 3).tolist():
        assert set(engine.recommend_for([first], n=2)["item"]) == {second, third}
