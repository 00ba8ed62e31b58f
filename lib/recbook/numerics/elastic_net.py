"""The elastic net regression of each column of a sparse matrix on the other columns, by coordinate descent.

An iteration computes the gradient of every candidate, and then sweeps a working set: the nonzero weights, and the
zero weights that would lower the loss most. The solution is exact, because the iterations stop only when no candidate
would change. Data with many co-occurrences uses the dense Gram matrix, and other data a residual for each row.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from recbook.numerics.jit import kernel
from recbook.numerics.parallel import map_blocks
from recbook.numerics.sparse_linalg import FAST_MATH, compute_gram_matrix, get_csr_arrays, transpose_csr
from recbook.numerics.sparse_top_n import get_tie_rank, pack_key, partition_keys

TARGETS_PER_BLOCK = 64
MAX_GRAM_ENTRIES_PER_PRODUCT = 4
MIN_WORKING_SET_GROWTH = 64
MAX_SWEEPS_PER_ITERATION = 5


class ElasticNetParams(NamedTuple):
    """The loss is ‖y − Xw‖²/2 + `l1`·‖w‖₁ + `l2`·‖w‖²/2. `tol` bounds the largest step over the largest weight."""

    l1: float
    l2: float
    positive: bool
    max_iter: int
    tol: float


def solve_elastic_nets(matrix: sparse.csr_array, params: ElasticNetParams) -> sparse.csr_array:
    """Return the float32 matrix whose column j predicts column j of `matrix`. Its diagonal is 0."""
    by_column, size = transpose_csr(matrix), matrix.shape[1]
    has_gram = size**2 <= MAX_GRAM_ENTRIES_PER_PRODUCT * np.square(np.diff(matrix.indptr), dtype=float).sum()
    gram = compute_gram_matrix(matrix) if has_gram else np.empty((0, 0), np.float32)
    squared_norms = by_column.power(2).sum(axis=1).astype(np.float32)
    # If the data and the weights are non-negative, a gradient is at most its value at w = 0.
    can_screen = not has_gram and params.positive and matrix.data.min(initial=0) >= 0
    shared_arguments = get_csr_arrays(by_column), matrix.shape[0], gram, squared_norms, params

    def solve_block(start: int, stop: int) -> sparse.csr_array:
        if can_screen:
            candidates = by_column[start:stop] @ matrix
            candidates.data[candidates.data <= params.l1] = 0
            candidates.eliminate_zeros()
            indptr, indices = candidates.indptr.astype(np.int32), candidates.indices.astype(np.int32)
        else:
            indptr = size * np.arange(stop - start + 1, dtype=np.int32)
            indices = np.tile(np.arange(size, dtype=np.int32), stop - start)
        weights = np.zeros(len(indices), np.float32)
        _solve_targets(start, indptr, indices, weights, *shared_arguments)
        block = sparse.csr_array((weights, indices, indptr), shape=(stop - start, size))
        block.eliminate_zeros()
        return block

    return transpose_csr(sparse.vstack(map_blocks(solve_block, size, TARGETS_PER_BLOCK), format="csr"))


@kernel(fastmath=FAST_MATH)
def _solve_targets(
    first_target: int,
    indptr: np.ndarray,
    all_candidates: np.ndarray,
    all_weights: np.ndarray,
    by_column: tuple,
    row_count: int,
    gram: np.ndarray,
    squared_norms: np.ndarray,
    params: ElasticNetParams,
) -> None:
    """Fill `all_weights`, which has one entry for each candidate. With `gram`, every column is a candidate."""
    size, has_gram = len(squared_norms), len(gram) > 0
    l1, l2, tol = np.float32(params.l1), np.float32(params.l2), params.tol
    # A correlation is a column's dot product with the residual: the negative gradient of the squared error.
    correlations, steps = np.empty(size, np.float32), np.empty(size, np.float32)
    working_set, keys = np.empty(size, np.uint32), np.empty(size, np.int64)
    residual = np.zeros(row_count, np.float32)
    for row in range(len(indptr) - 1):
        target, count = first_target + row, 0
        candidates, weights = all_candidates[indptr[row] : indptr[row + 1]], all_weights[indptr[row] : indptr[row + 1]]
        _add_column(residual, by_column, target, np.float32(1))
        for _ in range(params.max_iter):
            count, max_weight = 0, np.float32(0)
            for position in range(len(candidates)):
                if weights[position] != 0:
                    working_set[count], max_weight = position, max(max_weight, abs(weights[position]))
                    count += 1
            if has_gram:
                correlations[:] = 0
                _add_scaled(correlations, gram[target], np.float32(1))
                for position in working_set[:count]:
                    _add_scaled(correlations, gram[position], -weights[position])
            else:
                for position in range(len(candidates)):
                    correlations[position] = _dot_column(residual, by_column, candidates[position])
            for position in range(len(candidates)):
                norm = squared_norms[np.uint32(candidates[position])]
                steps[position] = _compute_step(weights[position], correlations[position], norm, l1, l2, params)
            key_count, max_step = 0, np.float32(0)
            for position in range(len(candidates)):
                step = abs(steps[position]) * np.float32(candidates[position] != target)
                max_step = max(max_step, step)
                keys[key_count] = pack_key(step * abs(correlations[position]), position)
                key_count += (step > 0) & (weights[position] == 0)
            if max_step <= tol * max_weight:
                break
            growth = min(key_count, max(MIN_WORKING_SET_GROWTH, count))
            partition_keys(keys[:key_count], growth)
            for key in keys[:growth]:
                working_set[count] = get_tie_rank(key)
                count += 1
            gram_size = count if has_gram else 0
            set_gram, set_correlations = np.empty((gram_size, gram_size), np.float32), np.empty(gram_size, np.float32)
            for i in range(gram_size):
                set_correlations[i], gram_row = correlations[working_set[i]], gram[working_set[i]]
                for j in range(gram_size):
                    set_gram[i, j] = gram_row[working_set[j]]
            for _ in range(MAX_SWEEPS_PER_ITERATION):
                max_step = np.float32(0)
                for i in range(count):
                    position = working_set[i]
                    column = candidates[position]
                    correlation = set_correlations[i] if has_gram else _dot_column(residual, by_column, column)
                    step = _compute_step(weights[position], correlation, squared_norms[column], l1, l2, params)
                    if step == 0:
                        continue
                    weights[position] += step
                    max_step = max(max_step, abs(step))
                    if has_gram:
                        _add_scaled(set_correlations, set_gram[i], -step)
                    else:
                        _add_column(residual, by_column, column, -step)
                if max_step <= tol * max_weight:
                    break
        residual[:] = 0


@kernel(inline="always")
def _compute_step(
    weight: float, correlation: float, squared_norm: float, l1: float, l2: float, params: ElasticNetParams
) -> float:
    """Compute the change of one weight that minimizes the loss, by soft thresholding."""
    value, zero = correlation + squared_norm * weight, np.float32(0)
    thresholded = max(value - l1, zero) + (zero if params.positive else min(value + l1, zero))  # type: ignore[operator]
    return thresholded / max(squared_norm + l2, np.float32(1e-30)) - weight


@kernel(inline="always")
def _add_scaled(out: np.ndarray, values: np.ndarray, scale: float) -> None:
    for index in range(len(out)):
        out[index] += scale * values[index]


@kernel(inline="always")
def _dot_column(vector: np.ndarray, by_column: tuple, column: int) -> float:
    indptr, indices, values = by_column
    total = np.float32(0)
    for entry in range(np.uint64(indptr[column]), np.uint64(indptr[column + 1])):
        total += values[entry] * vector[np.uint32(indices[entry])]
    return total  # type: ignore[return-value]


@kernel(inline="always")
def _add_column(vector: np.ndarray, by_column: tuple, column: int, scale: float) -> None:
    indptr, indices, values = by_column
    for entry in range(np.uint64(indptr[column]), np.uint64(indptr[column + 1])):
        vector[np.uint32(indices[entry])] += scale * values[entry]
