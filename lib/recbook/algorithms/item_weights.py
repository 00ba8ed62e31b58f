"""Item-item weight matrices, and the engines whose score is a weighted sum over the items of a history."""

from typing import override

import numpy as np
from scipy import sparse

from recbook.algorithms.weighting import WeightedEngine, apply_popularity_prior, find_dislike_only_rows
from recbook.core.state import declare_engine
from recbook.data.histories import Histories


@declare_engine
class LinearEngine(WeightedEngine):
    """An engine whose scores are preference weights × an item-item matrix, with the dislikes' total capped at 0."""

    binary: bool = False

    def score_weighted(self, weights: sparse.csr_array) -> np.ndarray:
        """Multiply `weights`, with one row for each history, by the item-item matrix."""
        raise NotImplementedError

    def get_coefficients(self, source_indices: np.ndarray, item_index: int) -> np.ndarray:
        """Return the entries of the item-item matrix in the rows `source_indices` and the column `item_index`."""
        raise NotImplementedError

    @override
    def score(self, histories: Histories) -> np.ndarray:
        weights = self.compute_weights(histories)
        scores = self.score_weighted(build_weight_matrix(histories, np.maximum(weights, 0)))
        if weights.min(initial=0) < 0:
            # A negative weight times a negative coefficient is no evidence of interest, and would outweigh rare likes.
            penalties = self.score_weighted(build_weight_matrix(histories, np.minimum(weights, 0)))
            scores += np.minimum(penalties, 0, out=penalties)
            apply_popularity_prior(scores, histories, weights, self.data.item_counts)
        return scores

    @override
    def contributions(self, history: Histories, item: int) -> np.ndarray:
        weights = self.compute_weights(history)
        contributions = weights * self.get_coefficients(history.csr_index.indices, item).astype(np.float64)
        if contributions[weights < 0].sum() > 0:
            contributions[weights < 0] = 0
        if len(find_dislike_only_rows(history, weights)):  # Divide the popularity prior equally among the dislikes.
            contributions += (self.score(history)[0, item] - contributions.sum()) / len(weights)
        return contributions


def build_weight_matrix(histories: Histories, weights: np.ndarray) -> sparse.csr_array:
    """Build the matrix of `weights` without explicit zeros, which slow down products."""
    return build_masked_matrix(*histories.csr_index[:2], weights, weights != 0, histories.n_items)


def build_masked_matrix(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, mask: np.ndarray, column_count: int
) -> sparse.csr_array:
    """Build a CSR matrix from the entries in `mask`. For a few rows, scipy's indexing costs several times as much."""
    positions = np.flatnonzero(mask)
    arrays = values[positions], indices[positions], positions.searchsorted(indptr).astype(indptr.dtype)
    return sparse.csr_array(arrays, shape=(len(indptr) - 1, column_count))
