"""The test of lists against sets of items, such as histories or targets."""

import numpy as np

from recbook.numerics.jit import kernel


@kernel
def find_members(
    list_indptr: np.ndarray, list_items: np.ndarray, set_indptr: np.ndarray, set_items: np.ndarray, item_count: int
) -> np.ndarray:
    """Return a mask of the `list_items` that are in the set of the same row. Both are CSR, and -1 is in no set."""
    is_member, last_rows = np.empty(len(list_items), np.bool_), np.full(item_count + 1, -1, np.int32)
    for row in range(len(list_indptr) - 1):
        for entry in range(set_indptr[row], set_indptr[row + 1]):
            last_rows[set_items[entry]] = row
        for entry in range(list_indptr[row], list_indptr[row + 1]):
            is_member[entry] = last_rows[list_items[entry]] == row
    return is_member
