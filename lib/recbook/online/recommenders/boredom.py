"""A recommender that learns a boredom penalty from the observed ratings only."""

from dataclasses import replace
from typing import override

import numpy as np

from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.jit import kernel
from recbook.online.exploration import ScoredSlates, select_top_unrated
from recbook.online.recommenders.base import EngineRec
from recbook.online.recommenders.group_means import GroupMeans
from recbook.validation import check_integer

PRIOR_RATING_COUNT = 3
MIN_WINDOW_GAIN = 10  # The additional squared error, in noise variances, that a longer window must explain.


class BoredomRec(EngineRec):
    r"""`GroupMeans` with a learned penalty for groups that the user has rated recently.

    The recommender never explores, so it needs initial ratings.

    Parameters
    ----------
    longest_window : int, default=12
        The maximum number of recent items that the penalty can depend on.
    seed : int, default=0
        The random seed.

    Attributes
    ----------
    window : int
        The learned number of recent items.
    penalty : ndarray of shape (window + 1,)
        The learned penalty for each repeat count.

    Notes
    -----
    With :math:`m_{ui}` the prediction of `GroupMeans`, and :math:`c_{ui}` the number of the user's last `window`
    items that are in the group of item :math:`i`,

    .. math:: \hat r_{ui} = m_{ui} - \mathrm{penalty}(c_{ui}).

    For each window size, the recommender tracks the mean residual at each repeat count. It uses the shortest window
    that explains the residuals about as well as any: a window that is too short causes boredom, which corrects it,
    while one that is too long produces no such evidence. The engine learns from ratings with the penalty added back.
    """

    engine: GroupMeans

    def __init__(self, longest_window: int = 12, seed: int = 0) -> None:
        super().__init__(GroupMeans(), seed=seed)
        self.max_window = check_integer("longest_window", longest_window)

    @override
    def initialize_model(self, ratings: Ratings) -> None:
        super().initialize_model(ratings)
        self._first_online_timestamp = len(ratings)
        self._residual_counts, self._residual_sums = np.zeros((2, self.max_window, self.max_window + 1))
        self.window, self.penalty = 1, np.zeros(2)

    @override
    def observe_ratings(self, new_ratings: Ratings) -> Ratings:
        if not self.engine.is_fitted:
            return super().observe_ratings(new_ratings)
        # New users have no history and new items have no group, so their ratings are not corrected.
        user_indices = self.data.people.lookup(new_ratings.people.ids[new_ratings.user])
        item_indices = self.data.catalogue.lookup(new_ratings.catalogue.ids[new_ratings.item])
        is_known, values = (user_indices >= 0) & (item_indices >= 0), np.array(new_ratings.rating)
        histories, groups = self.data.histories.take(user_indices[is_known]), self.engine.groups[item_indices[is_known]]
        group_scores = self.engine.score_groups(histories)[np.arange(len(groups)), groups]
        predictions = group_scores + self.engine.item_biases[item_indices[is_known]]
        repeat_counts = np.cumsum(self._find_recent_groups(histories) == groups[:, None], axis=1)
        self._update_penalty(repeat_counts, values[is_known] - predictions)
        max_rating = max(self.data.scale[1], values.max(initial=-np.inf))
        values[is_known] = np.minimum(values[is_known] + self.penalty[repeat_counts[:, self.window - 1]], max_rating)
        return super().observe_ratings(replace(new_ratings, rating=values))

    @override
    def select_items(self, histories: Histories, n: int) -> ScoredSlates:
        if not self.engine.is_fitted:
            return super().select_items(histories, n)
        recent_groups = self._find_recent_groups(histories)[:, : self.window]
        repeat_counts = (recent_groups[:, :, None] == np.arange(self.engine.group_count)).sum(axis=1)
        scores = self.engine.expand_to_items(self.engine.score_groups(histories) - self.penalty[repeat_counts])
        slates, top_scores = select_top_unrated(scores, histories, n, self.engine.tie_break_ranks)
        return slates, self.engine.clip_to_scale(top_scores)

    def _find_recent_groups(self, histories: Histories) -> np.ndarray:
        """Return the groups of each user's latest items since `reset`, newest first, padded with -1."""
        min_timestamp = self._first_online_timestamp
        item_indices = _find_latest_items(*histories.csr_index[:2], histories.times, min_timestamp, self.max_window)
        return np.where(item_indices >= 0, self.engine.groups[item_indices], -1)

    def _update_penalty(self, repeat_counts: np.ndarray, residuals: np.ndarray) -> None:
        cells = np.arange(self.max_window), repeat_counts
        np.add.at(self._residual_counts, cells, 1)
        np.add.at(self._residual_sums, cells, residuals[:, None])
        mean_residual = self._residual_sums[0].sum() / max(self._residual_counts[0].sum(), 1)
        centered_sums = self._residual_sums - mean_residual * self._residual_counts
        effects = centered_sums / (self._residual_counts + PRIOR_RATING_COUNT)
        explained = (effects * centered_sums).sum(axis=1)
        self.window = 1 + int(np.argmax(explained >= explained.max() - MIN_WINDOW_GAIN * self.engine.noise_variance))
        window_effects = effects[self.window - 1, : self.window + 1]
        self.penalty = np.maximum.accumulate(window_effects[0] - window_effects)


@kernel
def _find_latest_items(
    indptr: np.ndarray, item_indices: np.ndarray, timestamps: np.ndarray, min_timestamp: int, size: int
) -> np.ndarray:
    """Return each user's last `size` items from `min_timestamp` on, newest first, by insertion sort."""
    latest_items, times = np.full((len(indptr) - 1, size), -1), np.empty(size, np.int64)
    for user in range(len(latest_items)):
        times[:] = min_timestamp - 1
        for entry in range(indptr[user], indptr[user + 1]):
            index = size - 1
            if timestamps[entry] > times[index]:
                while index and timestamps[entry] > times[index - 1]:
                    times[index], latest_items[user, index] = times[index - 1], latest_items[user, index - 1]
                    index -= 1
                times[index], latest_items[user, index] = timestamps[entry], item_indices[entry]
    return latest_items
