"""A user's rating history, combined with their stated likes and dislikes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recbook.agent.catalog import Catalog
from recbook.algorithms.weighting import compute_preference_weights
from recbook.data.csr_index import CsrIndex
from recbook.data.histories import Histories


@dataclass(frozen=True, eq=False)
class UserProfile:
    """`rated` is the user's history in the data. `liked` and `disliked` are the indices of stated preferences.

    `default_timestamp` is the data's latest timestamp, for a user with no history; None if the data has none.
    """

    catalog: Catalog
    rated: Histories
    liked: list[int]
    disliked: list[int]
    default_timestamp: int | None

    @cached_property
    def history(self) -> Histories:
        """`rated` with the likes as its latest ratings. Dislikes are removed: implicit feedback has no low value."""
        data, rated, like_count = self.catalog.data, self.rated, len(self.liked)
        if not self.liked and not self.disliked:
            return rated
        is_retained = ~np.isin(self.rated_indices, self.liked + self.disliked)
        timestamps = np.zeros(len(is_retained), int) if rated.times is None else rated.times
        order_keys = np.unique(timestamps if rated.time_order is None else rated.time_order, return_inverse=True)[1]
        latest_timestamp = timestamps.max() if len(timestamps) else self.default_timestamp or 0
        like_ratings = np.full(like_count, data.positive_rating)
        if data.feedback == "counts":  # A like never lowers a count.
            like_ratings = np.maximum(like_ratings, rated.stars.toarray()[0, self.liked])
        return build_history(
            self.catalog,
            np.append(self.rated_indices[is_retained], self.liked),
            np.append(rated.stars.data[is_retained], like_ratings),
            np.append(timestamps[is_retained], latest_timestamp + 1 + np.arange(like_count)),
            np.append(order_keys[is_retained], len(is_retained) + np.arange(like_count)),
        )

    @property
    def rated_indices(self) -> np.ndarray:
        return self.rated.csr_index.indices

    @property
    def item_indices(self) -> np.ndarray:
        """The items of `history`, with which `ratings` and the masks are aligned."""
        return self.history.csr_index.indices

    @cached_property
    def ratings(self) -> np.ndarray:
        values = self.history.rating
        return np.ones(len(self.item_indices)) if values is None else values[self.history.csr_index.positions]

    @cached_property
    def mean_rating(self) -> float | None:
        """The mean of `rated`; None for implicit feedback and for an empty history."""
        values, positions = self.rated.rating, self.rated.csr_index.positions
        if values is None or self.catalog.data.feedback != "ratings" or not len(positions):
            return None
        return float(values[positions].mean())

    @cached_property
    def is_low_rated(self) -> np.ndarray:
        """A mask of the ratings that the engines weight as dislikes."""
        return compute_preference_weights(self.history, self.catalog.data) < 0

    @cached_property
    def is_liked(self) -> np.ndarray:
        """A mask of the ratings that reach the user's mean and the scale's midpoint. Implicit feedback is all liked."""
        data = self.catalog.data
        if data.feedback != "ratings":
            return np.ones(len(self.item_indices), bool)
        min_threshold = min((data.scale[0] + data.scale[1]) / 2, data.mean)
        return self.ratings >= max(min(self.mean_rating or min_threshold, data.positive_rating), min_threshold)

    @cached_property
    def genre_affinity(self) -> np.ndarray:
        """Each genre's fraction of the user's items, weighted by rating or by the logarithm of the count."""
        return self._compute_genre_fractions(True)

    def _compute_genre_fractions(self, mask: np.ndarray | bool) -> np.ndarray:
        weights = (self.ratings - min(self.catalog.data.scale[0], 0)) * mask
        if self.catalog.data.feedback == "counts":
            weights = np.log1p(weights)
        return (self.catalog.genre_matrix[:, self.item_indices] * weights).sum(axis=1) / max(weights.sum(), 1e-9)

    @cached_property
    def favorite_genres(self) -> list[str]:
        fractions = self._compute_genre_fractions(~self.is_low_rated)
        top_indices = np.argsort(-fractions, kind="stable")[:3]
        return [self.catalog.genres[index] for index in top_indices if fractions[index] > 0]

    @cached_property
    def favorite_indices(self) -> list[int]:
        """The four highest-rated items, with ties broken by popularity."""
        order = np.lexsort((-self.catalog.data.item_counts[self.item_indices], -self.ratings))
        return self.item_indices[order[~self.is_low_rated[order]][:4]].tolist()

    def compute_familiarity(self, item_indices: np.ndarray) -> np.ndarray:
        """Compute the highest affinity among each item's genres, relative to the user's top genre, in [0, 1]."""
        relative_affinity = self.genre_affinity / max(self.genre_affinity.max(initial=0), 1e-9)
        return (self.catalog.genre_matrix[:, item_indices] * relative_affinity[:, None]).max(axis=0, initial=0)


def build_history(
    catalog: Catalog, item_indices: np.ndarray, ratings: np.ndarray, timestamps: np.ndarray, order_keys: np.ndarray
) -> Histories:
    """Build one user's history, with only the columns that the catalog's data has."""
    data, order = catalog.data, np.argsort(item_indices)
    csr_index = CsrIndex(*(np.array(array, np.int32) for array in ([0, len(order)], item_indices[order], order)))
    values = None if data.rating is None else ratings.astype(float)
    times = None if data.timestamp is None else timestamps
    has_order = data.timestamp is not None or data.tie_breaker is not None
    return Histories(csr_index, data.n_items, values, times, None, order_keys if has_order else None)
