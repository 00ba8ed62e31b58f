"""A dense item-item model for the most-rated items (the head), and a sparse one for all other pairs (the tail)."""

from functools import cached_property
from typing import override

import numpy as np
from scipy import sparse

from recbook.algorithms.item_weights import LinearEngine, build_masked_matrix
from recbook.algorithms.subsets import extend_scores, restrict_ratings
from recbook.core.state import declare_engine, declare_state
from recbook.data.ratings import Ratings
from recbook.errors import NotApplicable
from recbook.numerics.sparse_linalg import add_product_rows, get_column_entries
from recbook.validation import check_integer

TAIL_NEIGHBOR_COUNT = 100
# With a smaller fraction of the ratings in the head, the sparse model alone is as accurate, and far faster.
MIN_HEAD_FRACTION = 0.9
LARGE_ITEM_COUNT = 10_000


@declare_engine
class HeadEngine(LinearEngine):
    """A linear engine whose item-item matrix is dense for the head and sparse elsewhere.

    `head_indices` are the indices of the `most_items` most-rated items, or of all items if that is None. The head is
    empty if it would have less than `MIN_HEAD_FRACTION` of the ratings. `tail_weights` is the sparse part. An engine
    from a format-1 file has none, and ranks the items outside the head last.
    """

    most_items: int | None = None

    head_indices: np.ndarray = declare_state("covered")
    tail_weights: sparse.csr_array | None = declare_state("tail_weights")

    @override
    def validate_params(self) -> None:
        super().validate_params()
        if self.most_items is not None:
            check_integer("most_items", self.most_items)

    def learn_head(self, ratings: Ratings) -> None:
        """Fit the dense model to `ratings`, whose catalog is the head and may be empty."""
        raise NotImplementedError

    def learn_tail(self, ratings: Ratings) -> sparse.csr_array | None:
        """Return the sparse model of the full catalog, or None if the dense model is sufficient."""
        raise NotImplementedError

    def score_head(self, weights: sparse.csr_array) -> np.ndarray:
        """Multiply `weights`, with one column for each head item, by the dense matrix."""
        raise NotImplementedError

    def get_head_coefficients(self, rows: np.ndarray, column: int) -> np.ndarray:
        """Return entries of one column of the dense matrix."""
        raise NotImplementedError

    @override
    def learn(self, ratings: Ratings) -> None:
        head_size = self.most_items
        if head_size is None and ratings.includes_unrated and ratings.n_items > LARGE_ITEM_COUNT:
            # Every coefficient of an unrated item is 0, and the cost of the dense fit is cubic.
            head_size = int(np.count_nonzero(ratings.item_counts))
        head_indices = np.lexsort((self.tie_break_ranks, -ratings.item_counts))[:head_size]
        has_head = ratings.item_counts[head_indices].sum() >= MIN_HEAD_FRACTION * len(ratings)
        self.head_indices = np.sort(head_indices if has_head else head_indices[:0])
        self.learn_head(restrict_ratings(ratings, self.head_indices))
        self.tail_weights = self.learn_tail(ratings)

    @property
    def has_unmodeled_items(self) -> bool:
        """Whether some items are in neither the dense nor the sparse model."""
        return self.tail_weights is None and len(self.head_indices) < self.data.n_items

    @override
    def score_weighted(self, weights: sparse.csr_array) -> np.ndarray:
        if len(self.head_indices) == weights.shape[1]:
            scores = self.score_head(weights)
        else:
            columns, head_size = self._head_positions[weights.indices], len(self.head_indices)
            head_weights = build_masked_matrix(weights.indptr, columns, weights.data, columns >= 0, head_size)
            head_scores = self.score_head(head_weights)
            if self.tail_weights is None:
                return extend_scores(head_scores, self.head_indices, self.data.item_counts)
            scores = np.zeros(weights.shape, head_scores.dtype)
            scores[:, self.head_indices] = head_scores
        return scores if self.tail_weights is None else add_product_rows(weights, self.tail_weights, 0, scores)

    @override
    def get_coefficients(self, source_indices: np.ndarray, item_index: int) -> np.ndarray:
        coefficients = np.zeros(len(source_indices))
        column = self._head_positions[item_index]
        if column >= 0:
            rows = self._head_positions[source_indices]
            coefficients[rows >= 0] = self.get_head_coefficients(rows[rows >= 0], int(column))
        elif self.has_unmodeled_items:
            raise NotApplicable(f"This saved engine models only most_items={self.most_items} items. Fit it again.")
        if self.tail_weights is not None:
            coefficients += get_column_entries(self.tail_weights, source_indices, item_index)
        return coefficients

    def remove_dense_pairs(self, weights: sparse.csr_array, dense_indices: np.ndarray) -> sparse.csr_array:
        """Remove from `weights`, in place, the coefficients of the rows `dense_indices` for the head's columns."""
        is_dense_row = np.isin(np.arange(self.data.n_items), dense_indices)
        is_head = self._head_positions >= 0
        weights.data[np.repeat(is_dense_row, np.diff(weights.indptr)) & is_head[weights.indices]] = 0
        weights.eliminate_zeros()
        return weights

    @cached_property
    def _head_positions(self) -> np.ndarray:
        """Each item's position in `head_indices`, or -1."""
        positions = np.full(self.data.n_items, -1, np.int32)
        positions[self.head_indices] = np.arange(len(self.head_indices))
        return positions
