"""The base class of engines that score by a dot product of user and item factors."""

from functools import cached_property
from typing import override

import numpy as np

from recbook.algorithms.weighting import WeightedEngine, apply_popularity_prior
from recbook.core.engine import Engine
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.id_map import IdMap
from recbook.data.ratings import Ratings
from recbook.numerics.memory import check_available_memory
from recbook.numerics.parallel import map_blocks
from recbook.validation import check_integer

MIN_PRUNING_SCORE_COUNT = 20_000_000  # For fewer scores, sorting the items by norm costs more than it saves.
MIN_REGULARIZATION = 1e-6  # Keeps a system with more factors than ratings solvable.
MAX_WARM_START_GROWTH = 1.25  # An update that multiplies the rating count by more than this fits from scratch.


@declare_engine
class FactorEngine(Engine):
    """An engine with `user_factors` and `item_factors`, whose rows are in ascending id order."""

    factors: int = 64
    iterations: int = 15

    user_factors: np.ndarray = declare_state("user_factors")
    item_factors: np.ndarray = declare_state("item_factors")

    @override
    def validate_params(self) -> None:
        if self.factors is not None:  # `als` and `ials` then derive it from the data.
            check_integer("factors", self.factors)
        check_integer("iterations", self.iterations)
        super().validate_params()

    def fold_in(self, histories: Histories) -> np.ndarray:
        """Solve for the user factors of `histories`, with the item factors fixed."""
        raise NotImplementedError

    @override
    def score(self, histories: Histories) -> np.ndarray:
        user_factors = self.fold_in(histories) if histories.rows is None else self.user_factors[histories.rows]
        return user_factors.astype(self.item_factors.dtype, copy=False) @ self._transposed_item_factors

    @override
    def select_top_items(
        self, histories: Histories, n: int, candidate_mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Score the fifth of the items with the largest norms, and the rest only for lists that they could enter.

        A score is at most ‖user‖·‖item‖, and rarely rated items have small norms, so few lists need the second pass.
        """
        if not self._can_prune(histories):
            return super().select_top_items(histories, n, candidate_mask)
        norms = np.linalg.norm(self.item_factors, axis=1)
        head_indices, tail_indices = np.split(np.argsort(-norms, kind="stable"), [len(norms) // 5])
        head_factors = np.ascontiguousarray(self.item_factors[head_indices].T)
        item_indices, scores = self._select_top_among(
            head_indices, lambda block: self.user_factors[block.rows] @ head_factors, histories, n, candidate_mask
        )
        tail_bounds = 1.001 * norms[tail_indices[0]] * np.linalg.norm(self.user_factors[histories.rows], axis=1)
        rows = np.flatnonzero((scores[:, -1] <= tail_bounds) | self._get_adjusted_mask(histories))
        item_indices[rows], scores[rows] = super().select_top_items(histories.take(rows), n, candidate_mask)
        return item_indices, scores

    @override
    def score_pairs(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: object = None, variables: object = None
    ) -> np.ndarray:
        def compute_products(start: int, stop: int) -> np.ndarray:
            return np.vecdot(self.user_factors[user_indices[start:stop]], self.item_factors[item_indices[start:stop]])

        return np.concatenate([np.empty(0), *map_blocks(compute_products, len(user_indices), 65536)])

    @override
    def likeness(self, item: int) -> np.ndarray:
        vectors = self.item_factors[:, : self.factors]  # without the bias columns of `mf`
        norms = np.maximum(np.linalg.norm(vectors, axis=1), 1e-12)
        return vectors @ vectors[item] / (norms * norms[item])

    @cached_property
    def _transposed_item_factors(self) -> np.ndarray:
        return np.ascontiguousarray(self.item_factors.T)

    def _check_memory(self, ratings: Ratings, factor_count: int | None = None) -> None:
        factor_count = factor_count or self.factors
        byte_count = 16 * factor_count * (ratings.n_users + ratings.n_items + 2 * factor_count)
        check_available_memory(byte_count, f"A fit with {factor_count:,} factors", "Use fewer factors.")

    def _can_prune(self, histories: Histories) -> bool:
        return histories.rows is not None and len(histories) * histories.n_items >= MIN_PRUNING_SCORE_COUNT

    def _get_adjusted_mask(self, histories: Histories) -> np.ndarray:
        """Return a mask of the training users' histories whose scores are not the dot product of the stored factors."""
        return np.zeros(len(histories), bool)


@declare_engine
class WeightedFactorEngine(FactorEngine, WeightedEngine):
    """A factor engine with preference weights, in which a history with only dislikes gets the popularity prior."""

    dislike_only_users: np.ndarray = declare_state("dislike_only_users")

    @override
    def score(self, histories: Histories) -> np.ndarray:
        scores = super().score(histories)
        if histories.rows is None or self._get_adjusted_mask(histories).any():
            apply_popularity_prior(scores, histories, self.compute_weights(histories), self.data.item_counts)
        return scores

    @override
    def _get_adjusted_mask(self, histories: Histories) -> np.ndarray:
        return np.isin(np.asarray(histories.rows), self.dislike_only_users)


def estimate_noise_singular_value(ratings: Ratings) -> float:
    """Estimate the largest singular value of unit noise on the rated pairs. A penalty thresholds singular values."""
    return float(ratings.mean_history_length**0.5 + (len(ratings) / np.count_nonzero(ratings.item_counts)) ** 0.5)


def copy_previous_rows(previous_values: np.ndarray, previous_map: IdMap, id_map: IdMap, out: np.ndarray) -> np.ndarray:
    """Copy the rows that existed before an update to their indices in `out`, and return `out`."""
    out[slice(None) if id_map is previous_map else id_map.lookup(previous_map.ids)] = previous_values
    return out
