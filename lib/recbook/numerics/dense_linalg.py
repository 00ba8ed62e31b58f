"""The inverse of a large positive definite matrix, in place."""

import numpy as np

from recbook.errors import FitError
from recbook.numerics.parallel import limit_blas_threads, map_blocks

ROWS_PER_BLOCK = 256


def invert_in_place(matrix: np.ndarray) -> np.ndarray:
    """Invert `matrix` by blocked Cholesky elimination (the sweep operator) on its lower triangle.

    It costs the n³ operations of LAPACK's potrf and potri. Those round differently at each thread count, which can
    reorder a list, so this function uses matrix products on fixed blocks instead.
    """
    size = len(matrix)
    panel_width = 512 if size > 4096 else 128
    with limit_blas_threads():
        for start in range(0, size, panel_width):
            _eliminate_columns(matrix, start, min(start + panel_width, size))

    def mirror_rows(start: int, stop: int) -> None:
        diagonal_block = np.tril(matrix[start:stop, start:stop])
        matrix[start:stop, start:stop] = -diagonal_block - np.tril(diagonal_block, -1).T
        matrix[start:stop, :start] *= -1
        matrix[:start, start:stop] = matrix[start:stop, :start].T

    map_blocks(mirror_rows, size, ROWS_PER_BLOCK)
    return matrix


def invert_cholesky_factor(matrix: np.ndarray) -> np.ndarray:
    """Return L⁻¹, where `matrix` is LLᵀ."""
    from scipy.linalg import get_lapack_funcs

    cholesky, invert_triangle = get_lapack_funcs(("potrf", "trtri"), (matrix,))
    factor, lapack_status = cholesky(matrix, lower=True)
    if lapack_status:
        raise FitError("The fit diverged: its system of equations is singular. Increase regularization.")
    return invert_triangle(factor, lower=True)[0]


def _eliminate_columns(matrix: np.ndarray, first: int, last: int) -> None:
    """Eliminate the columns from `first` to `last`. After all columns, the lower triangle is minus the inverse."""
    inverse_factor = invert_cholesky_factor(matrix[first:last, first:last])
    panel = np.vstack([matrix[first:last, :first].T, matrix[first:, first:last]])
    solution = np.empty_like(panel)

    def solve_rows(start: int, stop: int) -> None:
        panel[start:stop] = panel[start:stop] @ inverse_factor.T
        solution[start:stop] = panel[start:stop] @ inverse_factor

    def eliminate_rows(start: int, stop: int) -> None:
        matrix[start:stop, :stop] -= panel[start:stop] @ panel[:stop].T

    map_blocks(solve_rows, len(matrix), 8 * ROWS_PER_BLOCK)
    map_blocks(eliminate_rows, len(matrix), ROWS_PER_BLOCK)
    matrix[first:last, :first], matrix[last:, first:last] = solution[:first].T, solution[last:]
    matrix[first:last, first:last] = -inverse_factor.T @ inverse_factor
