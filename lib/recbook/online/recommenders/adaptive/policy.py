"""A recommender that selects its model, and so its dynamics, by the errors on the observed ratings."""

from typing import override

import numpy as np

from recbook.algorithms.factorization.base import copy_previous_rows
from recbook.data.histories import Histories
from recbook.data.id_map import IdMap
from recbook.data.ratings import Ratings
from recbook.numerics.jit import kernel
from recbook.online.exploration import ScoredSlates, select_top_unrated
from recbook.online.recommenders.adaptive.expert import LAG_COUNT, Events, Expert
from recbook.online.recommenders.adaptive.factors import FactorExpert
from recbook.online.recommenders.adaptive.groups import GroupExpert
from recbook.online.recommenders.adaptive.transitions import TransitionExpert
from recbook.online.recommenders.base import ArrayRecommender

ERROR_HORIZON = 4000  # The number of ratings over which the weight of an error decays by a factor of e.
# An expert whose error exceeds the lowest by this factor is refitted only at this growth of the number of ratings.
MAX_ERROR_RATIO, SLOW_REFIT_GROWTH = 1.2, 1.5
CAPACITY_GROWTH = 1.25


class AdaptiveRec(ArrayRecommender):
    """One policy for static preferences, drift, boredom and satiation, which learns from ids and ratings only.

    Three Bayesian models, the experts, predict each rating before they learn from it. The one with the lowest recent
    squared error selects the slates, by upper confidence bounds. Until the first rating, the slates are random.

    - "groups": a preference of each user for each learned group of items, plus a learned effect of repeating a group.
    - "factors": biases and 10 latent factors.
    - "transitions": biases, plus a learned effect of each of the user's last 14 items on each item.

    Parameters
    ----------
    seed : int, default=0
        The random seed.

    Attributes
    ----------
    errors : dict of str to float
        The recent mean squared error of each expert. It is empty until the first rating.

    Notes
    -----
    The order of the ratings, also of the initial ones, is taken as their order in time. The "transitions" expert gives
    up some rating now for a better order of the next 30 items, so it pays off over dozens of ratings per user.

    Examples
    --------
    >>> from recbook.online import AdaptiveRec, make
    >>> recommender = AdaptiveRec()
    >>> recommender.reset(*make("topics-static-v1-small").reset())
    >>> recommender.active_expert
    'groups'
    """

    _scale: tuple[float, float]

    @property
    def active_expert(self) -> str | None:
        """The name of the expert that selects the slates, or None until the first rating."""
        return min(self.errors, key=self.errors.__getitem__, default=None)

    def __init__(self, seed: int = 0) -> None:
        super().__init__(seed)
        self.errors: dict[str, float] = {}

    @override
    def initialize_model(self, ratings: Ratings) -> None:
        self._experts: dict[str, Expert] = {
            "groups": GroupExpert(self.rng),
            "factors": FactorExpert(self.rng),
            "transitions": TransitionExpert(self.rng),
        }
        self.errors, self._error_weight = {}, 0.0
        self._fitted_counts = dict.fromkeys(self._experts, 0)
        self._batches: list[tuple[np.ndarray, ...]] = []
        # An arrival can shift the indices of `data`, so the experts index users and items in order of arrival.
        self._user_indices, self._item_indices = np.arange(ratings.n_users), np.arange(ratings.n_items)
        self._capacity, self._recent_items = ratings.shape, np.full((ratings.n_users, LAG_COUNT), -1)
        self._tie_break_ranks = self.rng.permutation(ratings.n_items).astype(np.int32)
        self._learn_ratings(ratings)

    @override
    def observe_ratings(self, new_ratings: Ratings) -> Ratings:
        all_ratings = super().observe_ratings(new_ratings)
        if new_ratings.shape != self.data.shape:
            self._add_arrivals(new_ratings)
        self._learn_ratings(new_ratings)
        return all_ratings

    @override
    def select_items(self, histories: Histories, n: int) -> ScoredSlates:
        if self.active_expert is None:
            slates, _ = select_top_unrated(self.rng.random(histories.shape), histories, n)
            return slates, np.full(slates.shape, np.nan)

        def select_top(scores: np.ndarray, count: int) -> np.ndarray:
            scores = scores.take(self._item_indices, axis=1)
            slates, _ = select_top_unrated(scores, histories, count, self._tie_break_ranks)
            return np.append(self._item_indices, -1)[slates]

        expert, users = self._experts[self.active_expert], self._user_indices[histories.rows]
        slates = expert.select_items(users, self._recent_items[users], n, select_top)
        users = users.repeat(n)
        predictions = expert.predict_ratings(Events(users, np.maximum(slates, 0).ravel(), self._recent_items[users]))
        return np.append(self._item_indices.argsort(), -1)[slates], predictions.clip(*self._scale).reshape(-1, n)

    def _add_arrivals(self, ratings: Ratings) -> None:
        """Index the new users and items of `ratings`, and refit the experts if they exceed the capacity."""
        self._user_indices = _extend_indices(self._user_indices, self.data.people, ratings.people)
        self._item_indices = _extend_indices(self._item_indices, self.data.catalogue, ratings.catalogue)
        self._tie_break_ranks = self.rng.permutation(ratings.n_items).astype(np.int32)
        new_rows = np.full((ratings.n_users - self.data.n_users, LAG_COUNT), -1)
        self._recent_items = np.concatenate([self._recent_items, new_rows])
        if ratings.n_users > self._capacity[0] or ratings.n_items > self._capacity[1]:
            self._capacity = int(CAPACITY_GROWTH * ratings.n_users), int(CAPACITY_GROWTH * ratings.n_items)
            for name in self.errors:
                self._fit_expert(name)

    def _learn_ratings(self, new_ratings: Ratings) -> None:
        if not len(new_ratings):
            return
        users, items = self._user_indices[new_ratings.user], self._item_indices[new_ratings.item]
        events = Events(users, items, _record_items(self._recent_items, users, items))
        values = np.array(new_ratings.rating, float)
        self._batches.append((*events, values))
        extremes = np.r_[values, self._scale if self.errors else []]
        self._scale = float(extremes.min()), float(extremes.max())
        if self.errors:
            self._update_experts(events, values)
        rating_count, min_error = sum(len(batch[0]) for batch in self._batches), min(self.errors.values(), default=0)
        for name, expert in self._experts.items():
            is_competitive = self.errors.get(name, 0) <= MAX_ERROR_RATIO * min_error
            if rating_count >= self._fitted_counts[name] * (
                expert.refit_growth if is_competitive else SLOW_REFIT_GROWTH
            ):
                self._fit_expert(name)
            self.errors.setdefault(name, float(expert.noise_variance))  # It has no weight after the first update.

    def _update_experts(self, events: Events, values: np.ndarray) -> None:
        self._error_weight = self._error_weight * np.exp(-len(values) / ERROR_HORIZON) + len(values)
        for name, expert in self._experts.items():
            error = np.mean((values - expert.predict_ratings(events).clip(*self._scale)) ** 2)
            self.errors[name] += float((error - self.errors[name]) * len(values) / self._error_weight)
            expert.update(events, values, self._scale)

    def _fit_expert(self, name: str) -> None:
        *columns, values = (np.concatenate(column) for column in zip(*self._batches, strict=True))
        self._experts[name].fit(Events(*columns), values, self._capacity, self._scale)
        self._batches, self._fitted_counts[name] = [(*columns, values)], len(values)


def _extend_indices(indices: np.ndarray, previous_map: IdMap, id_map: IdMap) -> np.ndarray:
    """Return the index of each id of `id_map`: its previous one in `indices`, or the next unused one."""
    extended = copy_previous_rows(indices, previous_map, id_map, np.full(len(id_map), -1))
    extended[extended < 0] = np.arange(len(indices), len(id_map))
    return extended


@kernel
def _record_items(recent_items: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Prepend each item to its user's row of `recent_items`, and return the rows as they were before each item."""
    previous_rows = np.empty((len(users), LAG_COUNT), np.int64)
    for row, user in enumerate(users):
        for lag in range(LAG_COUNT):
            previous_rows[row, lag] = recent_items[user, lag]
            recent_items[user, lag] = previous_rows[row, lag - 1] if lag else items[row]
    return previous_rows
