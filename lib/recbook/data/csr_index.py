"""The CSR structure of ratings, which orders them by user and then by item."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from recbook.numerics.jit import kernel


class CsrIndex(NamedTuple):
    """A CSR structure, and for each of its entries the rating's position in the data."""

    indptr: np.ndarray
    indices: np.ndarray
    positions: np.ndarray


def build_csr_index(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> CsrIndex:
    """Build the index of (row, column) pairs. Repeated pairs collapse, so the index is then shorter than its input."""
    matrix = sparse.csr_array((np.arange(len(rows), dtype=np.int32), (rows, columns)), shape=shape)
    return CsrIndex(
        matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False), matrix.data
    )


def extend_csr_index(csr_index: CsrIndex, rows: np.ndarray, columns: np.ndarray) -> CsrIndex | None:
    """Append a few ratings to `csr_index` without a full sort. Return None if one of them repeats a pair."""
    size = len(csr_index.indices) + len(rows)
    extended = CsrIndex(csr_index.indptr.copy(), np.empty(size, np.int32), np.empty(size, np.int32))
    extended.indptr[1:] += np.cumsum(np.bincount(rows, minlength=len(csr_index.indptr) - 1), dtype=np.int32)
    order = np.lexsort((columns, rows))
    return extended if _merge_entries(*csr_index, rows, columns, order, *extended[1:]) else None


@kernel
def _merge_entries(
    indptr: np.ndarray,
    indices: np.ndarray,
    positions: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    order: np.ndarray,
    new_indices: np.ndarray,
    new_positions: np.ndarray,
) -> bool:
    """Merge the pairs, sorted by `order`, into `new_indices` and `new_positions`. Return False if one repeats."""
    copied_count = 0
    for added_count in range(len(order) + 1):
        cursor = len(indices)
        if added_count < len(order):
            row, column = rows[order[added_count]], columns[order[added_count]]
            cursor = max(indptr[row], copied_count)
            while cursor < indptr[row + 1] and indices[cursor] < column:
                cursor += 1
            if cursor < indptr[row + 1] and indices[cursor] == column:
                return False
            if added_count and rows[order[added_count - 1]] == row and columns[order[added_count - 1]] == column:
                return False
            new_indices[cursor + added_count] = column
            new_positions[cursor + added_count] = len(indices) + order[added_count]
        _copy_values(indices[copied_count:cursor], new_indices[copied_count + added_count :])
        _copy_values(positions[copied_count:cursor], new_positions[copied_count + added_count :])
        copied_count = cursor
    return True


@kernel
def _copy_values(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index]
