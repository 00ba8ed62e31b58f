"""Ridge regression of every item on a few neighbors, in time and memory that do not grow with items²."""

import numpy as np
from scipy import sparse

from recbook.numerics.jit import kernel
from recbook.numerics.parallel import map_blocks
from recbook.numerics.sparse_linalg import FAST_MATH, get_csr_arrays, multiply_sparse, transpose_csr
from recbook.numerics.sparse_top_n import select_top_of_product

NEIGHBOR_SHRINKAGE = 5
TARGETS_PER_BLOCK = 256
MAX_SWEEP_COUNT = 20
DENSE_ENTRIES_PER_NONZERO = 16
MAX_DENSE_ENTRY_COUNT = 2**27  # 512 MiB
TOLERANCE = 0.001  # A target is solved when a sweep lowers its loss by less than this fraction of the total so far.

type CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]


def select_moments(
    left: sparse.csr_array, right: sparse.csr_array, gram_diagonal: np.ndarray, count: int, tie_break_ranks: np.ndarray
) -> sparse.csr_array:
    """Keep the `count` entries of each row of `left @ right` with the largest shrunk cosines, outside the diagonal."""
    norms = np.sqrt(gram_diagonal + NEIGHBOR_SHRINKAGE).astype(np.float32)
    moments = select_top_of_product(left, right, count, tie_break_ranks, column_norms=norms)
    moments.data *= norms[moments.indices]
    return moments


def solve_sparse_ridge(
    left: sparse.csr_array, right: sparse.csr_array, penalties: np.ndarray, moments: sparse.csr_array
) -> sparse.csr_array:
    """Solve (G + diag(`penalties`)) b = c for each row c of `moments`, with b restricted to the stored entries of c.

    G is the positive semidefinite matrix `left @ right.T`. Each b is a column of the result.
    """
    diagonal = (left.multiply(right).sum(axis=1) + penalties).astype(np.float32)
    dense_rows = _compute_dense_rows(left, right, int(np.diff(moments.indptr).max(initial=0)))
    arguments = get_csr_arrays(left), get_csr_arrays(right), *dense_rows, diagonal, penalties.astype(np.float32)
    weights = np.zeros(moments.nnz, np.float32)

    def solve_block(start: int, stop: int) -> None:
        block = moments.indptr[start : stop + 1], moments.indices, moments.data
        _run_coordinate_descent(*arguments, block, TOLERANCE, np.zeros(left.shape[1], np.float32), weights)

    map_blocks(solve_block, moments.shape[0], TARGETS_PER_BLOCK)
    return transpose_csr(sparse.csr_array((weights, moments.indices, moments.indptr), shape=moments.shape))


def _compute_dense_rows(
    left: sparse.csr_array, right: sparse.csr_array, neighbor_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the rows of G for the items whose sparse step would cost more than a dense one.

    Return them, and each item's row and column in them. The costliest items are first, and share cache lines.
    """
    step_costs = np.diff(left.indptr) + np.diff(right.indptr)
    order = np.argsort(-step_costs, kind="stable")
    max_entry_count = min(DENSE_ENTRIES_PER_NONZERO * left.nnz, MAX_DENSE_ENTRY_COUNT)
    row_count = min(np.count_nonzero(step_costs > 2 * neighbor_count), max_entry_count // len(order))
    dense_rows = multiply_sparse(left[order[:row_count]], transpose_csr(right[order]))
    return dense_rows, np.argsort(order).astype(np.uint32)


@kernel(fastmath=FAST_MATH)
def _run_coordinate_descent(
    left: CsrArrays,
    right: CsrArrays,
    dense_rows: np.ndarray,
    dense_indices: np.ndarray,
    diagonal: np.ndarray,
    penalties: np.ndarray,
    moments: CsrArrays,
    tolerance: float,
    state: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill each b in `weights`.

    For an item i with no dense row, (G b)[i] is row i of `left` times `state`, plus `dense_products[i]`. `state` holds
    `right.T @ b` for the items with no dense row, and `dense_products` holds G b for the others.
    """
    (indptr, indices, values), (right_indptr, right_indices, right_values) = left, right
    moment_indptr, all_neighbors, moment_values = moments
    for target in range(len(moment_indptr) - 1):
        start, stop = moment_indptr[target], moment_indptr[target + 1]
        neighbors, b = all_neighbors[start:stop], weights[start:stop]
        columns = dense_indices[neighbors]
        rows = columns[columns < len(dense_rows)]
        gram, dense_products = np.empty((len(rows), len(b)), np.float32), np.zeros(len(b), np.float32)
        for row in range(len(rows)):
            for column in range(len(b)):
                gram[row, column] = dense_rows[rows[row], columns[column]]
        total_decrease = 0.0
        for _ in range(MAX_SWEEP_COUNT):
            decrease, row = 0.0, np.uint64(0)  # type: ignore[assignment]
            for position, item in enumerate(neighbors):
                residual = moment_values[start + position] - penalties[item] * b[position]
                if columns[position] < len(dense_rows):
                    for column in range(len(b)):
                        residual -= gram[row, column] * b[column]
                    step = residual / diagonal[item]
                    for column in range(len(b)):
                        dense_products[column] += step * gram[row, column]
                    row += np.uint64(1)  # type: ignore[assignment]
                else:
                    residual -= dense_products[position]
                    # An unsigned index removes numba's check for negative indices.
                    for entry in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                        residual -= values[entry] * state[np.uint32(indices[entry])]
                    step = residual / diagonal[item]
                    for entry in range(np.uint64(right_indptr[item]), np.uint64(right_indptr[item + 1])):
                        state[np.uint32(right_indices[entry])] += step * right_values[entry]
                b[position] += step
                decrease += step * residual
            total_decrease += decrease
            if decrease <= tolerance * total_decrease:
                break
        for item in neighbors[columns >= len(dense_rows)]:
            for entry in range(np.uint64(right_indptr[item]), np.uint64(right_indptr[item + 1])):
                state[np.uint32(right_indices[entry])] = 0
