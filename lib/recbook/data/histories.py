"""`Histories`: the ratings of a block of users, which an engine's `score` receives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from recbook.data.csr_index import CsrIndex


@dataclass(frozen=True, eq=False)
class Histories:
    """The ratings of a block of users, with one row per user and one column per item.

    Parameters
    ----------
    csr_index : CsrIndex
        The CSR structure. Its `positions` index `rating`, `timestamp` and `order_keys`.
    n_items : int
        The number of items in the catalog.
    rating, timestamp : ndarray or None
        The columns of the `Ratings`.
    rows : ndarray or None
        The index of each user in the training data, or None for cold-start users.
    order_keys : ndarray, optional
        The `time_order` of the `Ratings`.
    """

    csr_index: CsrIndex
    n_items: int
    rating: np.ndarray | None
    timestamp: np.ndarray | None
    rows: np.ndarray | None
    order_keys: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.csr_index.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        """The number of users in the block, and the number of items."""
        return len(self), self.n_items

    def build_matrix(self, values: np.ndarray) -> sparse.csr_array:
        """Build a CSR matrix from one value per rating, in the order of `seen.data`."""
        return sparse.csr_array((values, self.csr_index.indices, self.csr_index.indptr), shape=self.shape)

    @cached_property
    def seen(self) -> sparse.csr_array:
        """The binary interaction matrix: float32 CSR, with 1 where the user rated the item."""
        return self.build_matrix(np.ones(len(self.csr_index.indices), np.float32))

    @cached_property
    def stars(self) -> sparse.csr_array:
        """The rating matrix: float32 CSR. A rating of 0 is a stored entry, and implicit feedback is 1."""
        if self.rating is None:
            return self.seen
        return self.build_matrix(self.rating[self.csr_index.positions].astype(np.float32))

    @cached_property
    def times(self) -> np.ndarray | None:
        """Each rating's timestamp in seconds, in the order of `seen.data`; None if the data has no timestamps."""
        return None if self.timestamp is None else self.timestamp[self.csr_index.positions]

    @cached_property
    def time_order(self) -> np.ndarray | None:
        """Each rating's sort key in time, in the order of `seen.data`. See `Ratings.time_order`."""
        if self.order_keys is None or self.order_keys is self.timestamp:
            return self.times
        return self.order_keys[self.csr_index.positions]

    @cached_property
    def latest_times(self) -> np.ndarray:
        """The time of each user's last rating; 0 for an empty history, or where there are no timestamps."""
        latest = np.zeros(len(self), np.int64)
        if self.times is not None:
            latest[self.counts > 0] = np.maximum.reduceat(self.times, self.csr_index.indptr[:-1][self.counts > 0])
        return latest

    @property
    def counts(self) -> np.ndarray:
        """The number of ratings of each user."""
        return np.diff(self.csr_index.indptr)

    @cached_property
    def row_indices(self) -> np.ndarray:
        """The block row of each rating, in the order of `seen.data`."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.counts)

    def compute_means(self, default: float) -> np.ndarray:
        """Compute each user's mean rating, which is `default` for an empty history."""
        totals = np.bincount(self.row_indices, self.stars.data, len(self))
        return np.where(self.counts > 0, totals / np.maximum(self.counts, 1), default)

    def take(self, users: np.ndarray) -> Histories:
        """Select users.

        Parameters
        ----------
        users : ndarray of int
            Row indices within this block.

        Returns
        -------
        Histories
            The block of those users, in that order.
        """
        starts = self.csr_index.indptr[users]
        counts = self.csr_index.indptr[users + 1] - starts
        indptr = np.zeros(len(users) + 1, np.int32)
        np.cumsum(counts, out=indptr[1:])
        entries = np.arange(indptr[-1]) + np.repeat(starts - indptr[:-1], counts)
        csr_index = CsrIndex(indptr, self.csr_index.indices[entries], self.csr_index.positions[entries])
        rows = None if self.rows is None else self.rows[users]
        return Histories(csr_index, self.n_items, self.rating, self.timestamp, rows, self.order_keys)
