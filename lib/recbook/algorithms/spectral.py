"""The spectral embedding of the items: the leading singular vectors of the degree-normalized interaction matrix."""

import numpy as np
from scipy import sparse

from recbook.data.ratings import Ratings
from recbook.numerics.parallel import limit_blas_threads, map_blocks
from recbook.numerics.sparse_linalg import multiply_dense, transpose_csr

ITERATION_COUNT = 3
ROWS_PER_BLOCK = 2048
MIN_EIGENVALUE_RATIO = 1e-6  # Smaller eigenvalues are float32 rounding error.


def normalize_by_degree(ratings: Ratings) -> sparse.csr_array:
    """Build the matrix with 1 / sqrt(the user's rating count × the item's rating count) for each rating."""
    histories = ratings.histories
    user_degrees = histories.counts[histories.row_indices].astype(np.float32)
    return histories.build_matrix((user_degrees * ratings.item_counts[histories.csr_index.indices]) ** -0.5).astype("f")


def compute_item_embedding(ratings: Ratings, rank: int, seed: int) -> np.ndarray:
    """Approximate up to `rank` right singular vectors of `normalize_by_degree(ratings)`, as columns, largest first.

    The method is randomized subspace iteration (Halko, Martinsson and Tropp, 2011).
    """
    matrix = normalize_by_degree(ratings)
    transposed = transpose_csr(matrix)
    basis = np.random.default_rng(seed).standard_normal((ratings.n_items, min(rank, *ratings.shape)), np.float32)
    for _ in range(ITERATION_COUNT):
        for factor in (matrix, transposed, matrix, transposed):
            basis = _multiply(factor, basis)
        eigenvalues, eigenvectors = _decompose_gram(basis)
        basis = _multiply(basis, eigenvectors / np.sqrt(eigenvalues))
    return _multiply(basis, _decompose_gram(_multiply(matrix, basis))[1])


def _multiply(left: sparse.csr_array | np.ndarray, right: np.ndarray) -> np.ndarray:
    multiply = np.matmul if isinstance(left, np.ndarray) else multiply_dense
    with limit_blas_threads():
        blocks = map_blocks(lambda start, stop: multiply(left[start:stop], right), left.shape[0], ROWS_PER_BLOCK)
    return np.vstack(blocks)


def _decompose_gram(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nonzero eigenvalues of `matrix.T @ matrix` in descending order, and their eigenvectors."""
    with limit_blas_threads():
        eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
    indices = np.flatnonzero(eigenvalues > MIN_EIGENVALUE_RATIO * eigenvalues[-1])[::-1]
    return eigenvalues[indices], eigenvectors[:, indices]
