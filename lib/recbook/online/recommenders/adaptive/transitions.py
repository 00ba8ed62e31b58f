"""An expert for preferences that drift toward recent items: one learned effect for each pair of items."""

from typing import override

import numpy as np

from recbook.online.recommenders.adaptive.expert import LAG_COUNT, Design, Events, TopSelector
from recbook.online.recommenders.adaptive.factors import FactorExpert

TABLE_BITS = 20  # Pairs are hashed, so that the memory does not grow with the square of the number of items.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
LAG_DECAY = 0.83
PAIR_VARIANCE = 0.042  # The prior variance of the effect at lag 1, as a fraction of the noise variance.
POOL_SIZE, EXTRA_CANDIDATE_COUNT = 30, 15
POOL_BIAS_WEIGHT = 0.1
EXPLORATION = 1.0  # The bonus of an item, in posterior standard deviations of its pair effects.


class TransitionExpert(FactorExpert):
    r"""The model :math:`b_u + b_i + \sum_k \gamma^k K_{i j_k}`, where :math:`j_k` is the user's item at lag k.

    :math:`K` is symmetric, and all users share it. It is positive where one item raises the rating of the other, and
    negative where it causes boredom. A user will get all of their `POOL_SIZE` best items soon, in any order. So among
    these, the bias has a reduced weight, and :math:`K` decides the order.
    """

    refit_growth = 1.2

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng, rank=0)
        self.means, self.variances = np.zeros(2**TABLE_BITS), np.ones(2**TABLE_BITS)
        self.noise_variance = 0.0

    @override
    def fit(self, events: Events, ratings: np.ndarray, shape: tuple[int, int], scale: tuple[float, float]) -> None:
        pair_means, pair_variances = self.means[-(2**TABLE_BITS) :], self.variances[-(2**TABLE_BITS) :]
        indices, weights = self._index_pairs(events.items, events.recent_items)
        self._fit_residuals(events, ratings, np.vecdot(weights, self.means[indices]), shape, scale)
        self.means, self.variances = np.r_[self.means, pair_means], np.r_[self.variances, pair_variances]

    @override
    def build_design(self, events: Events) -> Design:
        biases, (indices, weights) = super().build_design(events), self._index_pairs(events.items, events.recent_items)
        return Design(np.hstack([biases.indices, indices]), np.hstack([biases.coefficients, weights]), biases.offsets)

    @override
    def select_items(self, users: np.ndarray, recent_items: np.ndarray, n: int, select_top: TopSelector) -> np.ndarray:
        item_bounds = self.compute_bias_bounds()
        candidates = select_top(np.tile(item_bounds, (len(users), 1)), n + POOL_SIZE + EXTRA_CANDIDATE_COUNT)
        scores = item_bounds[candidates]
        thresholds = scores[:, :POOL_SIZE].min(axis=1, keepdims=True)
        scores -= (1 - POOL_BIAS_WEIGHT) * np.maximum(scores - thresholds, 0)
        indices, weights = self._index_pairs(candidates, recent_items[:, None])
        scores += np.vecdot(weights, self.means[indices])
        scores += EXPLORATION * np.sqrt(np.vecdot(weights**2, self.variances[indices]))
        order = np.argsort(np.where(candidates >= 0, -scores, np.inf), axis=1, kind="stable")
        return np.take_along_axis(candidates, order[:, :n], axis=1)

    def _index_pairs(self, items: np.ndarray, recent_items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index in `means` and the weight of the pair of each item with each recent item."""
        smaller, larger = np.minimum(items[..., None], recent_items), np.maximum(items[..., None], recent_items)
        keys = (larger * (larger + 1) // 2 + smaller).view(np.uint64)
        slots = (keys * HASH_MULTIPLIER >> np.uint64(64 - TABLE_BITS)).view(np.int64)
        weights = np.sqrt(PAIR_VARIANCE * self.noise_variance) * LAG_DECAY ** np.arange(LAG_COUNT)
        return len(self.means) - 1 - slots, weights * (recent_items >= 0)
