"""Top-n selection over the rows of a sparse product, in time linear in its number of multiplications."""

import numpy as np
from scipy import sparse

from recbook.numerics.jit import kernel
from recbook.numerics.parallel import map_blocks
from recbook.numerics.sparse_linalg import get_csr_arrays

MIN_ROWS_PER_BLOCK = 256
MAX_BLOCK_COUNT = 64  # Each block allocates arrays with one entry for each column.
MAX_TIE_RANK = 2**31 - 1


def select_top_of_product(
    left: sparse.csr_array,
    right: sparse.csr_array,
    n: int,
    tie_break_ranks: np.ndarray,
    excluded: sparse.csr_array | None = None,
    *,
    row_norms: np.ndarray | None = None,
    column_norms: np.ndarray | None = None,
    shrinkage: float = 0.0,
) -> sparse.csr_array:
    """Keep each row's `n` largest positive entries of `left @ right / (row_norm * column_norm + shrinkage)`.

    The entries of `excluded`, by default the diagonal, are skipped. `tie_break_ranks` is a permutation of the columns.
    The result is float32. The entries of a row are in no order.
    """
    row_count, column_count = left.shape[0], right.shape[1]
    excluded = sparse.eye_array(row_count, column_count, format="csr") if excluded is None else excluded
    row_norms, column_norms = (
        np.ones(length, np.float32) if norms is None else norms.astype(np.float32)
        for norms, length in ((row_norms, row_count), (column_norms, column_count))
    )
    columns_by_rank = np.empty(column_count, np.int32)
    columns_by_rank[tie_break_ranks] = np.arange(column_count)

    def select_block(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        return _select_keys(
            (left.indptr[start : stop + 1], left.indices, left.data),
            get_csr_arrays(right),
            (excluded.indptr[start:], excluded.indices),
            (row_norms[start:], column_norms, np.float32(shrinkage)),
            tie_break_ranks,
            min(n, column_count),
        )

    block_size = max(MIN_ROWS_PER_BLOCK, row_count // MAX_BLOCK_COUNT)
    blocks = map_blocks(select_block, row_count, block_size) or [select_block(0, 0)]
    counts, keys = (np.concatenate(arrays) for arrays in zip(*blocks, strict=True))
    indptr = np.append(0, np.cumsum(counts)).astype(np.int32 if len(keys) < 2**31 else np.int64)
    return sparse.csr_array((*_unpack_keys(keys, columns_by_rank), indptr), shape=(row_count, column_count))


@kernel(inline="always")
def pack_key(value: float, tie_rank: int) -> np.int64:
    """Pack a `value` and its `tie_rank` into an integer. Positive floats are ordered as their bits are."""
    return (np.int64(np.float32(value).view(np.int32)) << 32) | (MAX_TIE_RANK - tie_rank)


@kernel(inline="always")
def get_tie_rank(key: np.int64) -> int:
    return MAX_TIE_RANK - (key & MAX_TIE_RANK)  # type: ignore[return-value]


@kernel
def partition_keys(keys: np.ndarray, n: int) -> None:
    """Move the `n` largest of the distinct `keys` to the front, by quickselect with a branchless partition."""
    low, high = 0, len(keys)
    while low < n < high:
        # The second largest of five keys is a pivot that favors a small n.
        pivot = maximum = np.int64(-(2**63))
        for sample_index in range(5):
            key = keys[low + sample_index * (high - 1 - low) // 4]
            if key != maximum:
                pivot, maximum = max(pivot, min(key, maximum)), max(key, maximum)
        boundary = np.uint64(low)
        for position in range(np.uint64(low), np.uint64(high)):
            key = keys[position]
            keys[position] = keys[boundary]
            keys[boundary] = key
            boundary += np.uint64(key > pivot)
        if np.int64(boundary) <= n:
            low = np.int64(boundary)  # type: ignore[assignment]
        else:
            high = np.int64(boundary)  # type: ignore[assignment]


@kernel
def _select_keys(
    left: tuple, right: tuple, excluded: tuple, divisor: tuple, tie_break_ranks: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of selected entries of each row, and their keys."""
    (indptr, indices, values), (right_indptr, right_indices, right_values) = left, right
    (excluded_indptr, excluded_columns), (row_norms, column_norms, shrinkage) = excluded, divisor
    row_count, column_count = len(indptr) - 1, len(column_norms)
    product_counts = np.zeros(row_count, np.int64)
    capacity = 0
    for row in range(row_count):
        for entry in range(indptr[row], indptr[row + 1]):
            product_counts[row] += right_indptr[indices[entry] + 1] - right_indptr[indices[entry]]
        capacity += min(product_counts[row], n)
    counts, selected_keys, selected_count = np.empty(row_count, np.int64), np.empty(capacity, np.int64), 0
    sums, keys = np.zeros(column_count, np.float32), np.empty(column_count, np.int64)
    nonzero_columns = np.empty(column_count, np.uint32)
    for row in range(row_count):
        # With more multiplications than columns, one scan finds the nonzero sums faster than recording them does.
        is_dense, nonzero_count = product_counts[row] >= column_count, np.uint64(0)
        for entry in range(indptr[row], indptr[row + 1]):
            weight = values[entry]
            start, stop = np.uint64(right_indptr[indices[entry]]), np.uint64(right_indptr[indices[entry] + 1])
            if is_dense:
                for right_entry in range(start, stop):
                    sums[np.uint32(right_indices[right_entry])] += weight * right_values[right_entry]
                continue
            for right_entry in range(start, stop):
                column = np.uint32(right_indices[right_entry])
                previous_sum = sums[column]
                sums[column] = previous_sum + weight * right_values[right_entry]
                nonzero_columns[nonzero_count] = column
                nonzero_count += np.uint64(previous_sum == 0)
        for index in range(column_count if is_dense else 0):
            nonzero_columns[nonzero_count] = index
            nonzero_count += np.uint64(sums[index] != 0)
        for entry in range(excluded_indptr[row], excluded_indptr[row + 1]):
            sums[excluded_columns[entry]] = 0
        key_count, row_norm = np.uint64(0), row_norms[row]
        for position in range(nonzero_count):
            column = nonzero_columns[position]
            value = sums[column] / (row_norm * column_norms[column] + shrinkage)
            sums[column] = 0
            keys[key_count] = pack_key(value, tie_break_ranks[column])
            key_count += np.uint64(value > 0)
        partition_keys(keys[:key_count], n)
        counts[row] = min(np.int64(key_count), n)  # type: ignore[call-overload]
        for index in range(counts[row]):
            selected_keys[selected_count + index] = keys[index]
        selected_count += counts[row]
    return counts, selected_keys[:selected_count]


@kernel
def _unpack_keys(keys: np.ndarray, columns_by_rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    value_bits, columns = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    for position, key in enumerate(keys):
        value_bits[position], columns[position] = key >> 32, columns_by_rank[get_tie_rank(key)]
    return value_bits.view(np.float32), columns
