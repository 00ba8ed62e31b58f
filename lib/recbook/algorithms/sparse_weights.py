"""The base class of the linear engines whose item-item matrix is sparse."""

from functools import cached_property
from typing import override

import numpy as np
from scipy import sparse

from recbook.algorithms.item_weights import LinearEngine
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.sparse_linalg import add_product_rows, get_column_entries
from recbook.numerics.sparse_top_n import select_top_of_product

# A dense block costs about as much for this many scores as the sparse selection does for one multiplication.
DENSE_SCORES_PER_PRODUCT = 8


@declare_engine
class SparseLinearEngine(LinearEngine):
    """An engine whose `learn` sets `similarities`, with a row for each rated item and a column for each scored item."""

    similarities: sparse.csr_array = declare_state("weights")

    @override
    def score_weighted(self, weights: sparse.csr_array) -> np.ndarray:
        return add_product_rows(weights, self.similarities, 0, np.zeros(weights.shape, np.float32))

    @override
    def get_coefficients(self, source_indices: np.ndarray, item_index: int) -> np.ndarray:
        return get_column_entries(self.similarities, source_indices, item_index)

    @override
    def select_top_items(
        self, histories: Histories, n: int, candidate_mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Select among the positive scores only, for each history that has few of them but at least `n`.

        The path depends only on the history, so a list is the same in any batch.
        """
        if not self.is_built_in:  # A subclass may override `score`.
            return super().select_top_items(histories, n, candidate_mask)
        n, indptr, indices = min(n, histories.n_items), self.similarities.indptr, histories.csr_index.indices
        product_counts = np.bincount(histories.row_indices, indptr[indices + 1] - indptr[indices], len(histories))
        is_sparse = (product_counts >= n) & (DENSE_SCORES_PER_PRODUCT * product_counts < histories.n_items)
        if is_sparse.any() and self._has_negative_coefficients:  # The cap on the dislikes' total is not linear.
            is_sparse[histories.row_indices[self.compute_weights(histories) < 0]] = False
        if not is_sparse.any():
            return super().select_top_items(histories, n, candidate_mask)

        rows = np.flatnonzero(is_sparse)
        block = histories.take(rows)
        weights = block.build_matrix(self.compute_weights(block))
        norms = None if candidate_mask is None else np.where(candidate_mask, 1, np.inf)
        top = select_top_of_product(weights, self.similarities, n, self.tie_break_ranks, weights, column_norms=norms)
        is_full = np.diff(top.indptr) == n
        rows, top = rows[is_full], top[is_full]
        columns, values = top.indices.reshape(-1, n), top.data.reshape(-1, n)
        order = np.lexsort((self.tie_break_ranks[columns], -values))
        item_indices, scores = np.empty((len(histories), n), np.int32), np.empty((len(histories), n))
        item_indices[rows], scores[rows] = np.take_along_axis(columns, order, 1), np.take_along_axis(values, order, 1)

        rows = np.delete(np.arange(len(histories)), rows)
        item_indices[rows], scores[rows] = super().select_top_items(histories.take(rows), n, candidate_mask)
        return item_indices, scores

    @cached_property
    def _has_negative_coefficients(self) -> bool:
        return bool(self.similarities.data.min(initial=0) < 0)


def compute_mean_degree(ratings: Ratings) -> float:
    """Compute the geometric mean of the ratings per user and the ratings per rated item."""
    return float(ratings.mean_history_length * len(ratings) / np.count_nonzero(ratings.item_counts)) ** 0.5
