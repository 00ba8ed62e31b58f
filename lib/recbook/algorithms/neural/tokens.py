"""Histories as one stream of tokens in time order, which is the input of `transformer`."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from recbook.algorithms.weighting import compress_counts
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.parallel import limit_blas_threads

FEATURE_COUNT = 4
COOCCURRENCE_WINDOW = 5
POWER_ITERATION_COUNT = 6


class Tokens(NamedTuple):
    """One token for each rating, by user and then oldest first.

    `positions` count from 0 in each history. The `features` are the rating, the logarithms of the position and of the
    time since the previous token, and the timestamp; 0 if the data lacks one. Tokens of one user at one time share a
    number in `tie_groups`.
    """

    indptr: np.ndarray
    users: np.ndarray
    items: np.ndarray
    positions: np.ndarray
    features: np.ndarray
    tie_groups: np.ndarray

    @property
    def has_ties(self) -> bool:
        return bool(len(self.items)) and self.tie_groups[-1] + 1 < len(self.items)

    def reorder_ties(self, keys: np.ndarray) -> Tokens:
        """Sort each tie group by `keys`, which are in [0, 1)."""
        order, features = np.argsort(self.tie_groups + keys, kind="stable"), self.features.copy()
        features[:, 0] = features[order, 0]
        return self._replace(items=self.items[order], features=features)

    def normalize(self, bounds: np.ndarray) -> Tokens:
        """Map each feature from its (minimum, maximum) in `bounds` to [0, 1]. A constant feature becomes 0."""
        features = (self.features.clip(*bounds) - bounds[0]) / np.maximum(bounds[1] - bounds[0], 1e-12)
        return self._replace(features=features.astype(np.float32))

    def select_latest(self, max_length: int) -> np.ndarray:
        """Return the indices of the latest tokens of each non-empty history, left-padded with its first token."""
        starts, stops = self.indptr[:-1, None], self.indptr[1:, None]
        return np.maximum(stops + np.arange(-min(max_length, (stops - starts).max()), 0), starts)

    def pack_rows(self, row_count: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """Concatenate the histories in random order, and cut the result into shuffled rows of token indices.

        A history's last token has no target and is omitted. The stream repeats to fill the rows, without padding.
        """
        users = rng.permutation(len(self.indptr) - 1)
        counts = np.maximum(np.diff(self.indptr)[users] - 1, 0)
        return rng.permutation(np.resize(concatenate_ranges(self.indptr[users], counts), (row_count, length)))


def concatenate_ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)


def build_tokens(histories: Histories, ratings: Ratings) -> Tokens:
    """Convert `histories` to tokens. `ratings` is the training data."""
    users, indptr = histories.row_indices, histories.csr_index.indptr.astype(np.int64)
    time_order = np.asarray(histories.time_order)
    order = np.lexsort((time_order, users))
    positions, keys = np.arange(len(order)) - indptr[users], time_order[order]
    times = np.zeros(len(order)) if histories.times is None else histories.times[order]
    gaps = np.diff(times, prepend=times[:1]) * (positions > 0)
    values = compress_counts(histories.stars.data[order], ratings)
    features = np.column_stack([values, np.log1p(positions), np.log1p(gaps), times])
    tie_groups = np.cumsum((positions == 0) | (keys != np.roll(keys, 1))) - 1
    return Tokens(indptr, users, histories.csr_index.indices[order].astype(np.int64), positions, features, tie_groups)


def embed_cooccurrences(tokens: Tokens, random_vectors: np.ndarray) -> np.ndarray:
    """Return a vector of about unit length for each item, near those of the items that are close to it in histories.

    The vectors are the leading eigenvectors of the normalized co-occurrences, by subspace iteration, plus some noise.
    """
    counts = sparse.csr_array((len(random_vectors),) * 2)
    for lag in range(1, COOCCURRENCE_WINDOW + 1):
        later = np.flatnonzero(tokens.positions >= lag)
        pairs = tokens.items[later - lag], tokens.items[later]
        counts += sparse.csr_array((np.full(len(later), lag**-0.5), pairs), counts.shape)
    counts = (counts + counts.T).sqrt()
    scales = sparse.diags_array((counts.sum(axis=1) + 1) ** -0.5)
    matrix, basis = scales @ counts @ scales, random_vectors
    with limit_blas_threads():
        for _ in range(POWER_ITERATION_COUNT):
            basis = np.linalg.qr(matrix @ (matrix @ basis))[0]
        # The projection spreads the eigenvectors over all factors, of which there may be more than items.
        vectors = matrix @ basis @ np.linalg.qr(random_vectors[: basis.shape[1]].T)[0].T
    vectors -= vectors.mean(axis=0)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9) + 0.3 * random_vectors
