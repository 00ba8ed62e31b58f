import numpy as np
import pytest
from scipy import sparse

from recbook.numerics.sparse_top_n import select_top_of_product
from recbook.numerics.top_n import select_top_per_row


@pytest.mark.parametrize("density", [0, 0.03, 0.5])
@pytest.mark.parametrize("n", [1, 7, 1000])
def test_select_top_of_product_matches_dense_selection(density, n):
    rng = np.random.default_rng(0)
    # Small signed integers give ties, and sums that return to 0.
    left, right = (
        (rng.choice([-1, 1, 1, 2], shape) * (rng.random(shape) < density)).astype(np.float32)
        for shape in ((300, 60), (60, 400))
    )
    tie_break_ranks = rng.permutation(400).astype(np.int32)
    product = np.maximum(left @ right, 0)
    np.fill_diagonal(product, 0)
    expected = np.zeros(product.shape)
    np.put_along_axis(expected, *select_top_per_row(product, n, tie_break_ranks), axis=1)
    actual = select_top_of_product(sparse.csr_array(left), sparse.csr_array(right), n, tie_break_ranks)
    np.testing.assert_array_equal(actual.toarray(), expected)
    assert actual.nnz == np.count_nonzero(expected)
