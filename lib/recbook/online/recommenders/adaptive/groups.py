"""An expert for topics: a preference of each user for each group of items, and a shared effect of repetition."""

from typing import override

import numpy as np

from recbook.data.id_map import IdMap
from recbook.data.ratings import Ratings
from recbook.online.recommenders.adaptive.expert import Design, Events, Expert, TopSelector
from recbook.online.recommenders.group_means import GroupMeans

MAX_WINDOW = 10
BATCH_SIZE = 2000
REPLAY_WEIGHT = 0.03  # The weight of earlier ratings in the effects, which may differ for recommended items.
# Variances, as fractions of the noise variance.
DRIFT_VARIANCE, EFFECT_VARIANCE, MIN_ITEM_VARIANCE = 0.004, 0.25, 0.01
EXPLORATION = 0.5  # The bonus of a group or an item, in posterior standard deviations.


def _build_pattern_features() -> np.ndarray:
    """Return the features of each repeat pattern, whose bit k is set if the item at lag k + 1 is in the same group.

    They are the bits, and for each window and threshold, whether the window has at least that many repeats.
    """
    bits = (np.arange(2**MAX_WINDOW)[:, None] >> np.arange(MAX_WINDOW)) & 1
    windows, thresholds = np.tril_indices(MAX_WINDOW)
    return np.hstack([bits, bits.cumsum(axis=1)[:, windows] > thresholds]).astype(float)


PATTERN_FEATURES = _build_pattern_features()


class GroupExpert(Expert):
    r"""The model :math:`\theta_{ug} + b_i + \beta \cdot \phi`, with the groups of `GroupMeans`.

    The features :math:`\phi` describe which of the user's recent items are in the group :math:`g` of item :math:`i`.
    They can express a penalty that decays with the lag, and one that starts at a number of repeats. A preference
    :math:`\theta_{ug}` takes a random step after each of its ratings, so that the filter tracks drift.
    """

    refit_growth = 1.25

    def __init__(self, rng: np.random.Generator) -> None:
        self.seed = int(rng.integers(2**31))
        self.effects = np.zeros(PATTERN_FEATURES.shape[1])

    @override
    def fit(self, events: Events, ratings: np.ndarray, shape: tuple[int, int], scale: tuple[float, float]) -> None:
        id_maps = IdMap("user", np.arange(shape[0])), IdMap("item", np.arange(shape[1]))
        data = Ratings(*id_maps, events.users.astype(np.int32), events.items.astype(np.int32), ratings)
        engine = GroupMeans(seed=self.seed)
        engine.learn(data := data.resolve_repeats().compact())
        item_indices, self.group_count = data.catalogue.ids, engine.group_count
        self.groups = np.full(shape[1], self.group_count - 1)
        self.groups[item_indices], self.noise_variance = engine.groups, engine.noise_variance
        item_variance = engine.item_biases.var() + MIN_ITEM_VARIANCE * self.noise_variance
        self.means = np.r_[np.zeros(shape[1]), np.tile(engine.global_mean + engine.group_biases, shape[0])]
        self.variances = np.full(len(self.means), max(ratings.var() - self.noise_variance, item_variance))
        self.variances[: shape[1]] = item_variance
        prior_precision = np.eye(len(self.effects)) / (EFFECT_VARIANCE * self.noise_variance)
        self._precision = prior_precision.copy()
        for start in range(0, len(ratings), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            self.update(Events(*(column[batch] for column in events)), ratings[batch], scale)
        self._precision = prior_precision + REPLAY_WEIGHT * (self._precision - prior_precision)

    @override
    def build_design(self, events: Events) -> Design:
        indices = np.column_stack([events.items, self._index_preferences(events.users, self.groups[events.items])])
        return Design(indices, np.ones(indices.shape), (PATTERN_FEATURES @ self.effects)[self._find_patterns(events)])

    @override
    def update(self, events: Events, ratings: np.ndarray, scale: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        gradients, curvatures = super().update(events, ratings, scale)
        preference_indices = self._index_preferences(events.users, self.groups[events.items])
        np.add.at(self.variances, preference_indices, DRIFT_VARIANCE * self.noise_variance)
        patterns, inverse = np.unique(self._find_patterns(events), return_inverse=True)
        features = PATTERN_FEATURES[patterns]
        self._precision += features.T * np.bincount(inverse, curvatures) @ features
        self.effects += np.linalg.solve(self._precision, np.bincount(inverse, gradients) @ features)  # A Newton step.
        return gradients, curvatures

    @override
    def select_items(self, users: np.ndarray, recent_items: np.ndarray, n: int, select_top: TopSelector) -> np.ndarray:
        groups, item_count = np.arange(self.group_count), len(self.groups)
        bounds = self.means + EXPLORATION * np.sqrt(self.variances)
        scores = bounds[self._index_preferences(users[:, None], groups)]
        scores += (PATTERN_FEATURES @ self.effects)[self._encode_repeats(groups, recent_items[:, None])]
        return select_top(scores.take(self.groups, axis=1) + bounds[:item_count], n)

    def _index_preferences(self, users: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return len(self.groups) + users * self.group_count + groups

    def _find_patterns(self, events: Events) -> np.ndarray:
        return self._encode_repeats(self.groups[events.items], events.recent_items)

    def _encode_repeats(self, groups: np.ndarray, recent_items: np.ndarray) -> np.ndarray:
        """Return the row of `PATTERN_FEATURES` for each group, given the recent items in the last axis."""
        recent_groups = np.append(self.groups, -1)[recent_items[..., :MAX_WINDOW]]
        return (recent_groups == groups[..., None]) @ (1 << np.arange(MAX_WINDOW))
