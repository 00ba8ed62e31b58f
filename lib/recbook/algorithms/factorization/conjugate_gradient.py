"""The half-iteration of `ials`: preconditioned conjugate gradient steps for each row of a factor matrix."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import sparse

from recbook.errors import FitError
from recbook.numerics.jit import kernel, prefetch
from recbook.numerics.memory import CACHE_LINE_BYTES
from recbook.numerics.parallel import map_blocks
from recbook.numerics.sparse_linalg import FAST_MATH, get_csr_arrays

ROWS_PER_BLOCK = 256
ENTRIES_PER_CHUNK = 32  # A multiple of 4. The chunk's factors stay in the CPU cache between its two passes.
MIN_PREFETCH_BYTES = 1_000_000  # Smaller factor matrices stay in the CPU cache.


def update_factors(
    factors: np.ndarray,
    fixed: np.ndarray,
    confidence: sparse.csr_array,
    penalties: np.ndarray,
    step_count: int,
    relaxation: float,
) -> None:
    """Run one half-iteration on `factors`, in place. It also rotates both matrices, which changes no score."""
    grams = map_blocks(lambda start, stop: fixed[start:stop].T @ fixed[start:stop], len(fixed), 8 * ROWS_PER_BLOCK)
    gram = sum(grams, np.zeros(grams[0].shape))
    if not np.isfinite(gram).all():
        raise FitError("The ials fit diverged. Increase regularization or decrease alpha.")
    eigenvalues, basis = (array.astype(np.float32) for array in np.linalg.eigh(gram))
    solve_rows = _compile_solver(fixed.shape[1])
    indptr, indices, values = get_csr_arrays(confidence)
    shared_arguments = indices, values, fixed, np.maximum(eigenvalues, 0), step_count, np.float32(relaxation)

    def rotate_block(start: int, stop: int) -> None:
        fixed[start:stop] = fixed[start:stop] @ basis

    def solve_block(start: int, stop: int) -> None:
        factors[start:stop] = factors[start:stop] @ basis
        solve_rows(factors[start:stop], penalties[start:stop], indptr[start:], *shared_arguments)

    map_blocks(rotate_block, len(fixed), 8 * ROWS_PER_BLOCK)
    map_blocks(solve_block, len(factors), ROWS_PER_BLOCK)


@cache
def _compile_solver(factor_count: int) -> Callable[..., None]:
    """Return the conjugate gradient kernel. A constant `factor_count` lets the compiler unroll the inner loops."""

    def solve_rows(
        factors: np.ndarray,
        penalties: np.ndarray,
        indptr: np.ndarray,
        indices: np.ndarray,
        confidence: np.ndarray,
        fixed: np.ndarray,
        eigenvalues: np.ndarray,
        step_count: int,
        relaxation: np.float32,
    ) -> None:
        zero, unit, is_uncached = np.float32(0), np.float32(1), fixed.nbytes > MIN_PREFETCH_BYTES
        direction, product = np.empty(factor_count, np.float32), np.empty(factor_count, np.float32)
        residual, inverse_diagonal = np.empty(factor_count, np.float32), np.empty(factor_count, np.float32)
        weights = np.empty(ENTRIES_PER_CHUNK + 3, np.float32)

        def get_column(entry: int, end: int) -> np.uint32:
            # An unsigned index removes numba's check for negative indices. Padding repeats the last entry.
            return np.uint32(indices[np.uint64(min(entry, end - 1))])

        for row in range(len(factors)):
            start, end = indptr[row], indptr[row + 1]
            squared_norm = zero  # of the residual, in the preconditioner's metric
            for f in range(factor_count):
                direction[f] = factors[row, f]
                inverse_diagonal[f] = unit / (eigenvalues[f] + penalties[row])
            for step in range(step_count + 1):  # Step 0 computes the initial residual.
                target = unit if step == 0 else zero
                curvature = zero
                for f in range(factor_count):
                    product[f] = (eigenvalues[f] + penalties[row]) * direction[f]
                    curvature += product[f] * direction[f]
                # The dot products d and the weighted sum are separate passes, so that neither waits for the other.
                # Each is unrolled over four entries, with the columns j.
                for first in range(start, end, ENTRIES_PER_CHUNK):
                    size = min(ENTRIES_PER_CHUNK, end - first)
                    for group in range((size + 3) // 4):
                        k, entry = np.uint32(4 * group), first + 4 * group
                        j0, j1 = get_column(entry, end), get_column(entry + 1, end)
                        j2, j3 = get_column(entry + 2, end), get_column(entry + 3, end)
                        if is_uncached and step == 0:
                            for distance in range(8, 12):
                                row_offset = get_column(entry + distance, len(indices)) * 4 * factor_count
                                for offset in range(0, 4 * factor_count, CACHE_LINE_BYTES):
                                    prefetch(fixed.ctypes.data + np.uint64(row_offset + offset))
                        d0 = d1 = d2 = d3 = zero
                        for f in range(factor_count):
                            d0 += fixed[j0, f] * direction[f]
                            d1 += fixed[j1, f] * direction[f]
                            d2 += fixed[j2, f] * direction[f]
                            d3 += fixed[j3, f] * direction[f]
                        weights[k], weights[k + 1], weights[k + 2], weights[k + 3] = d0, d1, d2, d3
                    for position in range(size):
                        c, d = confidence[np.uint64(first + position)], weights[position]
                        weights[position] = (abs(c) - unit) * d - c * target  # A negative c has the target −1.
                        curvature += weights[position] * d
                    if step == step_count:  # The last step needs only the curvature.
                        continue
                    for padding in range(3):
                        weights[np.uint32(size + padding)] = zero
                    for group in range((size + 3) // 4):
                        k, entry = np.uint32(4 * group), first + 4 * group
                        j0, j1 = get_column(entry, end), get_column(entry + 1, end)
                        j2, j3 = get_column(entry + 2, end), get_column(entry + 3, end)
                        w0, w1, w2, w3 = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
                        for f in range(factor_count):
                            product[f] += w0 * fixed[j0, f] + w1 * fixed[j1, f] + w2 * fixed[j2, f] + w3 * fixed[j3, f]
                step_size = unit
                if step == 0:
                    residual[:] = 0
                else:
                    step_size = squared_norm / curvature
                    for f in range(factor_count):
                        factors[row, f] += relaxation * step_size * direction[f]
                    if step == step_count:
                        break
                previous_squared_norm, squared_norm = squared_norm, zero
                for f in range(factor_count):
                    residual[f] -= step_size * product[f]
                    squared_norm += residual[f] * residual[f] * inverse_diagonal[f]
                if squared_norm < 1e-20:
                    break
                beta = zero if step == 0 else squared_norm / previous_squared_norm
                for f in range(factor_count):
                    direction[f] = residual[f] * inverse_diagonal[f] + beta * direction[f]

    return kernel(solve_rows, fastmath=FAST_MATH)
