import numpy as np

import recbook as rb
from recbook.algorithms.graph_features import _aggregate_paths, compute_graph_features, fit_graph_tables
from recbook.numerics.sparse_linalg import get_csr_arrays


def test_path_aggregates_match_dense_terms(small_ratings):
    matrix = rb.engine("sparse-ease").fit(small_ratings).similarities
    sources, candidates = small_ratings.seen[:2].toarray(), np.array([[3, 5, 8], [0, 3, 9]], np.int32)
    terms = sources[:, None] * matrix.toarray()[candidates]
    expected = terms.sum(axis=2), np.linalg.norm(terms, axis=2), terms.max(axis=2)
    np.testing.assert_allclose(_aggregate_paths(sources, *get_csr_arrays(matrix), candidates), expected, atol=1e-6)


def test_features_are_finite_and_independent_of_other_users(small_ratings):
    member = rb.engine("sparse-ease").fit(small_ratings)
    tables = fit_graph_tables(member)

    def compute_features(histories):
        candidates, scores = member.select_top_items(histories, 10)
        features = compute_graph_features(tables, histories, histories.seen.data, candidates, scores)
        return np.stack(np.broadcast_arrays(*features), axis=2)

    actual, expected = (compute_features(small_ratings.histories.take(np.arange(count))) for count in (5, 1))
    np.testing.assert_allclose(actual[:1], expected, rtol=1e-4, atol=1e-5)
    assert np.isfinite(compute_features(small_ratings.build_history([]))).all()
