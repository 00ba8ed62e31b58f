"""The division of a sweep's rows into parallel tasks."""

from itertools import pairwise

import numpy as np

RATINGS_PER_BLOCK = 16_384
RATINGS_PER_ROW = 20  # The fixed cost of a user or an item, in ratings.


def partition_rows(indptr: np.ndarray) -> list[slice]:
    """Divide the rows of a CSR matrix into contiguous blocks of about equal cost: one, or an even number."""
    costs = indptr + RATINGS_PER_ROW * np.arange(len(indptr))
    block_count = 2 * int(costs[-1] // (2 * RATINGS_PER_BLOCK)) or 1
    bounds = np.unique(costs.searchsorted(np.linspace(0, costs[-1], block_count + 1))).tolist()
    return [slice(start, stop) for start, stop in pairwise(bounds)]
