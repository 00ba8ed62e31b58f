import numpy as np
import pytest
from scipy import sparse

from recbook.numerics import sparse_ridge
from recbook.numerics.sparse_linalg import get_column_entries


@pytest.mark.parametrize("dense_row_count", [0, 7, 20])
def test_solution_is_exact_with_any_number_of_dense_rows(monkeypatch, dense_row_count):
    monkeypatch.setattr(sparse_ridge, "MAX_DENSE_ENTRY_COUNT", 20 * dense_row_count)
    monkeypatch.setattr(sparse_ridge, "TOLERANCE", 0.0)
    by_item = sparse.random_array((20, 200), density=0.2, format="csr", dtype=np.float32, rng=0)
    gram, penalties = (by_item @ by_item.T).toarray(), np.full(20, 10.0)
    moments = sparse_ridge.select_moments(by_item, by_item.T.tocsr(), gram.diagonal(), 6, np.arange(20, dtype=np.int32))
    assert len(sparse_ridge._compute_dense_rows(by_item, by_item, 6)[0]) == dense_row_count
    weights = sparse_ridge.solve_sparse_ridge(by_item, by_item, penalties, moments)
    for target, neighbors in enumerate(moments.indices.reshape(20, 6)):
        expected = np.linalg.solve(gram[np.ix_(neighbors, neighbors)] + 10 * np.eye(6), gram[neighbors, target])
        np.testing.assert_allclose(get_column_entries(weights, neighbors, target), expected, atol=1e-5)
