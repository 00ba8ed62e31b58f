"""The sampler's posterior draws, and predictions from them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from recbook.ai316.sampler.variables import ITEM, USER
from recbook.errors import InputError

PAIRS_PER_BLOCK = 256


@dataclass(frozen=True)
class Posterior:
    """The fitted model as plain arrays, so that it is saved without pickle.

    The field names are the keys of saved files, and must not change.

    Attributes
    ----------
    users, items, coupling, weights, cuts : ndarray
        One row per draw: the user vectors, item vectors, interaction weights, context weights and cut points.
    levels : ndarray
        The rating of each level.
    centre, factor : ndarray
        The mean and the inverse standard deviation of each variable.
    owners, is_context : ndarray
        The type of each variable, and whether it has a context weight.
    user_counts, item_counts : ndarray
        The number of training ratings of each user and item.
    """

    users: np.ndarray
    items: np.ndarray
    coupling: np.ndarray
    weights: np.ndarray
    cuts: np.ndarray
    levels: np.ndarray
    centre: np.ndarray
    factor: np.ndarray
    owners: np.ndarray
    is_context: np.ndarray
    user_counts: np.ndarray
    item_counts: np.ndarray

    def compute_moment(
        self, user_indices: np.ndarray, item_indices: np.ndarray, variables: np.ndarray | None = None, power: int = 1
    ) -> np.ndarray:
        """Compute the expectation of `rating ** power` for each pair, over the draws and the noise."""
        standardized = None
        if variables is not None and len(self.centre):
            if variables.shape[1] != len(self.centre):
                raise InputError(f"The engine was fitted to {len(self.centre)} variables; got {variables.shape[1]}.")
            standardized = (variables - self.centre) * self.factor
        moments = np.empty(len(user_indices))
        for start in range(0, len(user_indices), PAIRS_PER_BLOCK):
            block = slice(start, start + PAIRS_PER_BLOCK)
            block_variables = None if standardized is None else standardized[block]
            utilities = self._compute_utilities(user_indices[block], item_indices[block], block_variables)
            moments[block] = self.compute_expectation(utilities, power)
        return moments

    def compute_expectation(self, utilities: np.ndarray, power: int = 1) -> np.ndarray:
        """Compute the expectation of `rating ** power` from utilities with one row for each of the first draws."""
        levels = self.levels**power
        exceedance_probabilities = special.ndtr(utilities[:, :, None] - self.cuts[: len(utilities), None, :])
        return levels[0] + exceedance_probabilities.mean(axis=0, dtype=np.float64) @ np.diff(levels)

    def _compute_utilities(
        self, user_indices: np.ndarray, item_indices: np.ndarray, standardized: np.ndarray | None
    ) -> np.ndarray:
        user_vectors, item_vectors = self.users[:, user_indices], self.items[:, item_indices]
        if standardized is None:
            return np.vecdot(user_vectors @ self.coupling, item_vectors)
        # A user or an item without ratings has no stored features, so they come from the variables of the query.
        for vectors, is_unrated, variable_type in (
            (user_vectors, self.user_counts[user_indices] == 0, USER),
            (item_vectors, self.item_counts[item_indices] == 0, ITEM),
        ):
            features = standardized[is_unrated][:, self.owners == variable_type]
            vectors[:, is_unrated, 1 : 1 + features.shape[1]] = features
        return np.vecdot(user_vectors @ self.coupling, item_vectors) + self.weights @ standardized[:, self.is_context].T
