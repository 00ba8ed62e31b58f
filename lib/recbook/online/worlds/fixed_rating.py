"""A deterministic environment for debugging recommenders."""

from typing import override

import numpy as np

from recbook.online.worlds.base import ParameterValue, World


class FixedRating(World):
    """An environment whose users rate 1 for the item ids below `num_items // 2`, and 5 for all others.

    From a slate, a user selects the largest id that they have not rated.

    Parameters
    ----------
    num_users, num_items : int
        The initial numbers of users and items.
    rating_frequency : float, default=0.2
        The fraction of the users who are online in each step.
    num_init_ratings : int, default=0
        The number of initial ratings.
    **kwargs
        The other parameters of `World`.
    """

    rates_again = False

    def __init__(
        self,
        num_users: int,
        num_items: int,
        rating_frequency: float = 0.2,
        num_init_ratings: int = 0,
        **kwargs: ParameterValue,
    ) -> None:
        super().__init__(num_users, num_items, rating_frequency, num_init_ratings, **kwargs)

    @override
    def value(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.where(items < self.num_items // 2, 1.0, 5.0) + np.zeros(users.shape)

    @override
    def appeal(self, users: np.ndarray, slates: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
        return slates
