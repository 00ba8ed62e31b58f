"""A contextual bandit on the rows of a data set."""

from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from recbook.errors import InputError
from recbook.online.environment import Environment, Seed, parse_seed
from recbook.online.views import EntityView, RatingBatch, parse_item_indices
from recbook.validation import check_boolean

type Matrix = ArrayLike | sparse.sparray | sparse.spmatrix


class Contextual(Environment):
    """An environment with one new user per step, who has a context and no state, and rates one item.

    User t is row t of the data, and is online in step t + 1. There are no initial ratings.

    Parameters
    ----------
    features : array-like or sparse matrix of shape (n_users, context_length)
        The context of each user.
    rewards : array-like or sparse matrix of shape (n_users, n_items)
        The rating that each user gives to each item.
    shuffle : bool, default=False
        Whether the dynamics seed permutes the rows, so that the trials of an experiment differ.

    Raises
    ------
    InputError
        If an argument is not a non-empty matrix of finite numbers, or the row counts differ.
    """

    def __init__(self, features: Matrix, rewards: Matrix, *, shuffle: bool = False) -> None:
        self._features, self._rewards = _to_csr("features", features), _to_csr("rewards", rewards)
        self.num_users, self.num_items = self._rewards.shape
        if self._features.shape[0] != self.num_users:
            raise InputError(
                f"features and rewards must have equal row counts; got {self._features.shape[0]} and {self.num_users}."
            )
        self.shuffle = check_boolean("shuffle", shuffle)
        self.scale = float(self._rewards.min()), float(self._rewards.max())
        self._row_order: np.ndarray | None = None
        self.seed(0)

    @override
    def seed(self, seed: Seed = None) -> None:
        self._dynamics_seed = parse_seed(seed)[1]

    @override
    def reset(self) -> tuple[EntityView, EntityView, RatingBatch]:
        self.steps, self._row_order = 0, np.arange(self.num_users)
        if self.shuffle:
            np.random.default_rng(self._dynamics_seed).shuffle(self._row_order)
        ratings = RatingBatch(np.arange(0), np.arange(0), np.empty(0))
        return EntityView("user", [0]), EntityView("item", np.arange(self.num_items)), ratings

    @property
    @override
    def online_users(self) -> EntityView:
        rows = self._get_row_order()[self.steps : self.steps + 1]
        if not len(rows):
            raise InputError(f"Contextual has {self.num_users:,} rows, one per step, and all are used. Call reset().")
        return EntityView("user", [self.steps], self._features[rows].toarray())

    @override
    def step(self, recommendations: ArrayLike) -> tuple[EntityView, EntityView, RatingBatch, dict[str, Any]]:
        user = self.online_users
        slates, is_filled = parse_item_indices(recommendations, 1, self.num_items)
        if slates.shape[1] != 1:
            raise InputError(f"Contextual takes one item per step; got a slate of {slates.shape[1]}.")
        item_ids, is_rated = slates[is_filled], is_filled[:, 0]
        values = self.true_ratings(user.ids)[0, item_ids]
        ratings = RatingBatch(user.ids[is_rated], item_ids, values, user.get_features()[is_rated])
        self.steps += 1
        new_users = EntityView("user", np.arange(self.steps, min(self.steps + 1, self.num_users)))
        info = {"step": self.steps, "places": np.zeros(len(values), int), "values": values}
        return new_users, EntityView("item", np.arange(0)), ratings, info

    @property
    @override
    def dense_ratings(self) -> np.ndarray:
        return self._rewards[self._get_row_order()[: self.steps + 1]].toarray()

    @override
    def true_ratings(self, users: np.ndarray) -> np.ndarray:
        return self._rewards[self._get_row_order()[users]].toarray()

    def _get_row_order(self) -> np.ndarray:
        if self._row_order is None:
            raise InputError(f"The {self.name} environment has not started. Call reset() first.")
        return self._row_order


def _to_csr(name: str, values: Matrix) -> sparse.csr_array:
    try:
        matrix = sparse.csr_array(
            values if sparse.issparse(values) else np.asarray(values, float), dtype=float, copy=True
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a matrix of numbers: {error}") from None
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"{name} must be a non-empty matrix with one row per user; got shape {matrix.shape}.")
    if not np.isfinite(matrix.data).all():
        raise InputError(f"{name} must be finite; got NaN or infinity.")
    return matrix
