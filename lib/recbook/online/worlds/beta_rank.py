"""An environment whose users prefer the first positions of a slate."""

from typing import override

import numpy as np

from recbook.online.worlds.base import ParameterValue, State, World
from recbook.online.worlds.latent import compute_dot_products
from recbook.validation import check_integer, check_real

BETA_STD = 1e-5
POSITION_EXPONENT = -0.8


class BetaRank(World):
    r"""The users of Chaney, Stewart and Engelhardt (2018), with RecLab's constants.

    Users never rate an item twice. The scale is from 1 to 21.

    Parameters
    ----------
    dimension : int
        The length of the user and item vectors.
    num_users, num_items : int
        The initial numbers of users and items.
    rating_frequency : float, default=0.2
        The fraction of the users who are online in each step.
    num_init_ratings : int, default=0
        The number of initial ratings.
    known_mean : float, default=0.98
        The mean fraction of an item's utility that a user knows before selecting it.
    **kwargs
        The other parameters of `World`.

    Notes
    -----
    The vectors :math:`p_u` and :math:`q_i` are Dirichlet distributed. The utility :math:`v` is beta distributed with
    mean :math:`p_u \cdot q_i`, and its known fraction :math:`h` with mean `known_mean`. From a slate, a user selects
    the unrated item that maximizes

    .. math:: \mathrm{rank}^{-0.8} \, h \, v,

    and rates it :math:`\mathrm{round}(20 v + 1)`.
    """

    scale = (1.0, 21.0)
    rates_again = False

    user_factors: np.ndarray
    item_factors: np.ndarray

    def __init__(
        self,
        dimension: int,
        num_users: int,
        num_items: int,
        rating_frequency: float = 0.2,
        num_init_ratings: int = 0,
        known_mean: float = 0.98,
        **kwargs: ParameterValue,
    ) -> None:
        super().__init__(num_users, num_items, rating_frequency, num_init_ratings, **kwargs)
        self.dimension = check_integer("dimension", dimension)
        self.known_mean = check_real("known_mean", known_mean, 0, 1)

    @override
    def new_world(self) -> None:
        self._user_concentration = 100 * self.rng.dirichlet(np.ones(self.dimension))
        self._item_concentration = 0.1 * self.rng.dirichlet(np.full(self.dimension, 100))

    @override
    def new_users(self, ids: np.ndarray) -> State:
        return {"user_factors": self.rng.dirichlet(self._user_concentration, len(ids))}

    @override
    def new_items(self, ids: np.ndarray) -> State:
        return {"item_factors": self.rng.dirichlet(self._item_concentration, len(ids))}

    @override
    def value(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return 20 * compute_dot_products(self.user_factors[users], self.item_factors[items]) + 1

    @override
    def appeal(self, users: np.ndarray, slates: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
        known_fractions = self._sample_beta(np.full(slates.shape, self.known_mean))
        known_utilities = known_fractions * self._sample_utilities(self.value(users, slates))
        return np.arange(1, slates.shape[1] + 1) ** POSITION_EXPONENT * known_utilities

    @override
    def respond(self, values: np.ndarray) -> np.ndarray:
        return np.round(super().respond(20 * self._sample_utilities(values) + 1))

    def _sample_utilities(self, values: np.ndarray) -> np.ndarray:
        return self._sample_beta((values - 1) / 20)

    def _sample_beta(self, means: np.ndarray) -> np.ndarray:
        means = np.clip(means, 1e-9, 1 - 1e-9)  # Closer to 0 or 1, no beta distribution has BETA_STD.
        concentration = means * (1 - means) / BETA_STD**2 - 1
        return self.rng.beta(concentration * means, concentration * (1 - means))
