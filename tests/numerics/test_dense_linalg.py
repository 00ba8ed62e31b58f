import numpy as np
import pytest

from recbook.numerics.dense_linalg import invert_in_place


@pytest.mark.parametrize("size", [1, 127, 700])
def test_invert_in_place_matches_numpy(size):
    root = np.random.default_rng(0).normal(size=(size, size))
    matrix = root @ root.T + np.eye(size)
    assert np.allclose(invert_in_place(matrix.copy()), np.linalg.inv(matrix))
