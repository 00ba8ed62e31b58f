"""Restriction of ratings and histories to a subset of the items, and extension of scores to the full catalog."""

from dataclasses import replace

import numpy as np

from recbook.data.csr_index import CsrIndex
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings

UNMODELED_SCORE = -1000.0


def restrict_ratings(ratings: Ratings, item_indices: np.ndarray) -> Ratings:
    """Return the ratings of the sorted `item_indices`, with those items as the catalog."""
    if len(item_indices) == ratings.n_items:
        return ratings
    subset = ratings.take(np.isin(ratings.item, item_indices))
    subset_indices = item_indices.searchsorted(subset.item).astype(np.int32)
    return replace(subset, catalogue=ratings.catalogue.take(item_indices), item=subset_indices)


def filter_histories(histories: Histories, entry_mask: np.ndarray) -> Histories:
    """Return the histories with only the entries where `entry_mask` is True."""
    indptr, indices, positions = histories.csr_index
    filtered_indptr = np.append(0, np.cumsum(entry_mask)).astype(np.int32)[indptr]
    return replace(histories, csr_index=CsrIndex(filtered_indptr, indices[entry_mask], positions[entry_mask]))


def restrict_histories(histories: Histories, item_indices: np.ndarray) -> Histories:
    """Return the histories with the sorted `item_indices` as the catalog."""
    if len(item_indices) == histories.n_items:
        return histories
    subset = filter_histories(histories, np.isin(histories.csr_index.indices, item_indices))
    columns = item_indices.searchsorted(subset.csr_index.indices).astype(np.int32)
    return replace(subset, csr_index=subset.csr_index._replace(indices=columns), n_items=len(item_indices))


def extend_scores(subset_scores: np.ndarray, item_indices: np.ndarray, item_counts: np.ndarray) -> np.ndarray:
    """Extend the scores of `item_indices` to the catalog. The other items rank last, by popularity."""
    if len(item_indices) == len(item_counts):
        return subset_scores
    scores = np.tile((UNMODELED_SCORE + np.log1p(item_counts)).astype(subset_scores.dtype), (len(subset_scores), 1))
    scores[:, item_indices] = subset_scores
    return scores
