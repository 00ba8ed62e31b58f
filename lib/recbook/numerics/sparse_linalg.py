"""Sparse products and small solves that several engines share."""

import numpy as np
from scipy import sparse

from recbook.numerics.jit import kernel
from recbook.numerics.memory import check_available_memory
from recbook.numerics.parallel import map_blocks

FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}  # not "nnan": a diverged fit must remain detectable
COLUMNS_PER_TILE = 1024
GRAM_ROWS_PER_BLOCK = 128
SYSTEMS_PER_BLOCK = 512


def get_csr_arrays(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the three arrays of a CSR matrix, which is how kernels take it."""
    return matrix.indptr, matrix.indices, matrix.data


def transpose_csr(matrix: sparse.csr_array) -> sparse.csr_array:
    return matrix.T.tocsr()


def add_product_rows(left: sparse.csr_array, right: sparse.csr_array, start: int, out: np.ndarray) -> np.ndarray:
    """Add the rows of `left @ right` from `start` on to the dense `out`, and return it."""
    _add_sparse_product(left.indptr[start:], left.indices, left.data, *get_csr_arrays(right), out)
    return out


def compute_gram_matrix(matrix: sparse.csr_array, dtype: type = np.float32) -> np.ndarray:
    """Compute `matrix.T @ matrix` as a dense array."""
    size = matrix.shape[1]
    check_available_memory(
        size**2 * np.dtype(dtype).itemsize,
        f"A table of {size:,} × {size:,} items",
        "Keep the most-rated items with data.sample(items=...), or pick a factor engine such as als.",
    )
    return multiply_sparse(transpose_csr(matrix), matrix, dtype)


def multiply_sparse(left: sparse.csr_array, right: sparse.csr_array, dtype: type = np.float32) -> np.ndarray:
    """Compute `left @ right` as a dense array, in parallel."""
    out = np.zeros((left.shape[0], right.shape[1]), dtype)
    map_blocks(lambda start, stop: add_product_rows(left, right, start, out[start:stop]), len(out), GRAM_ROWS_PER_BLOCK)
    return out


def get_column_entries(matrix: sparse.csr_array, rows: np.ndarray, column: int) -> np.ndarray:
    """Return `matrix[rows, column]` as a dense array, without the overhead of scipy's indexing."""
    return _find_column_entries(*get_csr_arrays(matrix), rows, column)


@kernel
def _find_column_entries(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, rows: np.ndarray, column: int
) -> np.ndarray:
    out = np.zeros(len(rows), values.dtype)
    for position, row in enumerate(rows):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if indices[entry] == column:
                out[position] += values[entry]
    return out


@kernel
def _add_sparse_product(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    right_indptr: np.ndarray,
    right_indices: np.ndarray,
    right_values: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        out_row = out[row]
        for entry in range(indptr[row], indptr[row + 1]):
            inner_index, weight = indices[entry], values[entry]
            # An unsigned index removes numba's check for negative indices.
            for right_entry in range(np.uint64(right_indptr[inner_index]), np.uint64(right_indptr[inner_index + 1])):
                out_row[np.uint32(right_indices[right_entry])] += weight * right_values[right_entry]


def multiply_dense(matrix: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    """Compute `matrix @ dense` in the dtype of `dense`."""
    if not isinstance(dense, np.ndarray):  # a `LazyMatrix`, of which only the rows in use are read
        matrix, dense = dense.select_rows(matrix)
    out = np.zeros((matrix.shape[0], dense.shape[1]), dense.dtype)
    _add_dense_product(matrix.indptr, matrix.indices, matrix.data.astype(dense.dtype, copy=False), dense, out)
    return out


@kernel(fastmath={"contract"})
def _add_dense_product(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    # One tile of columns at a time, so that the rows of popular items stay in the cache from one user to the next.
    for start in range(0, dense.shape[1], COLUMNS_PER_TILE):
        stop = min(start + COLUMNS_PER_TILE, dense.shape[1])
        for row in range(len(out)):
            out_row = out[row, start:stop]
            position, end = indptr[row], indptr[row + 1]
            while position + 4 <= end:
                a, b = dense[indices[position], start:stop], dense[indices[position + 1], start:stop]
                c, d = dense[indices[position + 2], start:stop], dense[indices[position + 3], start:stop]
                wa, wb, wc, wd = values[position], values[position + 1], values[position + 2], values[position + 3]
                for column in range(len(out_row)):
                    out_row[column] += wa * a[column] + wb * b[column] + wc * c[column] + wd * d[column]
                position += 4
            for entry in range(position, end):
                a, wa = dense[indices[entry], start:stop], values[entry]
                for column in range(len(out_row)):
                    out_row[column] += wa * a[column]


def solve_ridge_rows(
    targets: sparse.csr_array, weights: np.ndarray, fixed_factors: np.ndarray, shared_gram: np.ndarray
) -> np.ndarray:
    """Solve (`shared_gram` + Σ weight·y·yᵀ) x = Σ target·y for each row; y is an entry's row of `fixed_factors`."""
    out = np.empty((targets.shape[0], fixed_factors.shape[1]))
    arrays = targets.indices, targets.data.astype(np.float64), weights.astype(np.float64), fixed_factors, shared_gram
    map_blocks(
        lambda start, stop: _solve_ridge_block(targets.indptr[start:], *arrays, out[start:stop]),
        len(out),
        SYSTEMS_PER_BLOCK,
    )
    return out


@kernel(fastmath=FAST_MATH)
def _solve_ridge_block(
    indptr: np.ndarray,
    indices: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    fixed_factors: np.ndarray,
    shared_gram: np.ndarray,
    out: np.ndarray,
) -> None:
    size = fixed_factors.shape[1]
    for row in range(len(out)):
        system, x = shared_gram.copy(), out[row]
        x[:] = 0
        position, end = indptr[row], indptr[row + 1]
        while position + 4 <= end:  # Four entries share each load and store of `system`.
            a, b = fixed_factors[indices[position]], fixed_factors[indices[position + 1]]
            c, d = fixed_factors[indices[position + 2]], fixed_factors[indices[position + 3]]
            ta, tb, tc, td = targets[position], targets[position + 1], targets[position + 2], targets[position + 3]
            wa, wb, wc, wd = weights[position], weights[position + 1], weights[position + 2], weights[position + 3]
            for i in range(size):
                x[i] += ta * a[i] + tb * b[i] + tc * c[i] + td * d[i]
                sa, sb, sc, sd = wa * a[i], wb * b[i], wc * c[i], wd * d[i]
                for j in range(size):
                    system[i, j] += sa * a[j] + sb * b[j] + sc * c[j] + sd * d[j]
            position += 4
        for entry in range(position, end):
            y = fixed_factors[indices[entry]]
            for i in range(size):
                x[i] += targets[entry] * y[i]
                scaled = weights[entry] * y[i]
                for j in range(size):
                    system[i, j] += scaled * y[j]
        for i in range(size):  # Cholesky factorization by rows, fused with forward substitution
            for j in range(i + 1):
                remainder = system[i, j]
                for k in range(j):
                    remainder -= system[i, k] * system[j, k]
                system[i, j] = np.sqrt(remainder) if i == j else remainder / system[j, j]
            for k in range(i):
                x[i] -= system[i, k] * x[k]
            x[i] /= system[i, i]
        for i in range(size - 1, -1, -1):
            x[i] /= system[i, i]
            for k in range(i):
                x[k] -= system[i, k] * x[i]


def center_and_normalize_rows(matrix: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
    """Center each row's entries and scale them to unit norm (0 if constant). Also return the centered rows' norms."""
    counts = np.diff(matrix.indptr)
    row_indices = np.repeat(np.arange(len(counts)), counts)
    values = matrix.data - (np.bincount(row_indices, matrix.data, len(counts)) / np.maximum(counts, 1))[row_indices]
    norms = np.sqrt(np.bincount(row_indices, values**2, len(counts)))
    values = values / np.where(norms > 1e-9, norms, np.inf)[row_indices]
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape), norms
