import numpy as np
import pytest
from scipy import sparse

from recbook.numerics.tiled_product import multiply_by_transposed


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("row_count", [0, 1, 33, 200])
def test_multiply_by_transposed_equals_dense_product(row_count, dtype):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(17, row_count)).astype(dtype).T
    matrix = rng.normal(size=(23, 17)) * (rng.random((23, 17)) < 0.1)
    actual = multiply_by_transposed(dense, sparse.csr_array(matrix))
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, dense @ matrix.T, atol=100 * np.finfo(dtype).eps)
