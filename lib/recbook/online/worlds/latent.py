"""Environments whose users and items are random latent vectors."""

from typing import ClassVar, override

import numpy as np

from recbook.errors import InputError
from recbook.online.worlds.base import ParameterValue, State, World
from recbook.validation import check_integer, check_real


def compute_dot_products(user_vectors: np.ndarray, item_vectors: np.ndarray) -> np.ndarray:
    """Compute the (m, n) dot products of vectors of shape (m, 1, d) with vectors of shape (m, n, d) or (1, n, d)."""
    return user_vectors[:, 0] @ item_vectors[0].T if len(item_vectors) == 1 else np.vecdot(user_vectors, item_vectors)


def _normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class LatentFactorBehavior(World):
    r"""An environment with latent factors, preference drift and boredom (Krauth et al. 2020).

    Parameters
    ----------
    latent_dim : int
        The number of latent factors.
    num_users, num_items : int
        The initial numbers of users and items.
    rating_frequency : float, default=0.02
        The fraction of the users who are online in each step.
    num_init_ratings : int, default=0
        The number of initial ratings.
    noise : float, default=0.0
        The standard deviation of the rating noise.
    memory_length : int, default=0
        The number :math:`L` of recent items that cause boredom.
    affinity_change : float, default=0.0
        After a rating, :math:`p_u` moves by this fraction of its distance toward :math:`q_i`.
    boredom_threshold : float, default=0.0
        The cosine similarity :math:`\tau` above which a recent item causes boredom. Requires `memory_length`.
    boredom_penalty : float, default=0.0
        The weight :math:`\beta` of boredom. Requires `memory_length`.
    **kwargs
        The other parameters of `World`.

    Notes
    -----
    With :math:`M_u` the user's recent items, the true rating is

    .. math:: 3 + b_u + b_i + p_u \cdot q_i - \frac{\beta}{L} \sum_{j \in M_u} \max(0, \cos(q_i, q_j) - \tau).
    """

    offset = 3.0
    user_bias_std = item_bias_std = 0.5
    parameter_prerequisites: ClassVar[dict[str, str]] = {
        "boredom_penalty": "memory_length",
        "boredom_threshold": "memory_length",
    }

    user_factors: np.ndarray
    user_biases: np.ndarray
    item_factors: np.ndarray
    item_biases: np.ndarray

    def __init__(
        self,
        latent_dim: int,
        num_users: int,
        num_items: int,
        rating_frequency: float = 0.02,
        num_init_ratings: int = 0,
        noise: float = 0.0,
        memory_length: int = 0,
        affinity_change: float = 0.0,
        boredom_threshold: float = 0.0,
        boredom_penalty: float = 0.0,
        **kwargs: ParameterValue,
    ) -> None:
        super().__init__(num_users, num_items, rating_frequency, num_init_ratings, noise, memory_length, **kwargs)
        self.latent_dim = check_integer("latent_dim", latent_dim)
        self.factor_std = (0.5 / latent_dim) ** 0.25
        self.affinity_change = check_real("affinity_change", affinity_change, 0, 1)
        self.boredom_threshold = check_real("boredom_threshold", boredom_threshold, -1, 1)
        self.boredom_penalty = check_real("boredom_penalty", boredom_penalty)
        self._check_parameter_prerequisites()

    @override
    def new_users(self, ids: np.ndarray) -> State:
        factors = self.rng.normal(0, self.factor_std, (len(ids), self.latent_dim))
        return {"user_factors": factors, "user_biases": self.rng.normal(0, self.user_bias_std, len(ids))}

    @override
    def new_items(self, ids: np.ndarray) -> State:
        factors = self.rng.normal(0, self.factor_std, (len(ids), self.latent_dim))
        return {"item_factors": factors, "item_biases": self.rng.normal(0, self.item_bias_std, len(ids))}

    @override
    def value(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        factors = self.item_factors[items]
        values = compute_dot_products(self.user_factors[users], factors)
        values += self.offset + self.user_biases[users]
        values += self.item_biases[items]
        if self.boredom_penalty and (self.memory[users] >= 0).any():
            directions = _normalize_vectors(factors)
            for recent_items in np.moveaxis(self.memory[users], 2, 0):
                cosines = compute_dot_products(_normalize_vectors(self.item_factors[recent_items]), directions)
                excess = np.maximum(cosines - self.boredom_threshold, 0)
                values -= (recent_items >= 0) * self.boredom_penalty / self.memory_length * excess
        return values

    @override
    def react(self, users: np.ndarray, items: np.ndarray) -> None:
        if self.affinity_change:
            self.user_factors[users] += self.affinity_change * (self.item_factors[items] - self.user_factors[users])


class Schmit(LatentFactorBehavior):
    """The users of Schmit and Riquelme (2018), for whom half of the latent factors are private information.

    From a slate, a user selects the item with the largest sum of the private part and the predicted rating. If `step`
    gets no prediction for an item, the user uses its true rating instead of that sum.

    Parameters
    ----------
    num_users, num_items : int
        The initial numbers of users and items.
    rating_frequency : float, default=0.2
        The fraction of the users who are online in each step.
    num_init_ratings : int, default=0
        The number of initial ratings.
    rank : int, default=10
        The number of public factors, which is also the number of private factors.
    sigma : float, optional
        RecLab's name for `noise`, which is 0.2 by default.
    **kwargs
        The other parameters of `LatentFactorBehavior`.
    """

    user_bias_std, item_bias_std = 1 / 3, 1 / 1.5

    def __init__(
        self,
        num_users: int,
        num_items: int,
        rating_frequency: float = 0.2,
        num_init_ratings: int = 0,
        rank: int = 10,
        sigma: float | None = None,
        **kwargs: ParameterValue,
    ) -> None:
        self.rank = check_integer("rank", rank)
        if sigma is not None and "noise" in kwargs:
            raise InputError(f"sigma and noise are aliases; got {sigma!r} and {kwargs['noise']!r}. Pass only one.")
        kwargs = {"noise": 0.2 if sigma is None else check_real("sigma", sigma)} | kwargs
        super().__init__(2 * rank, num_users, num_items, rating_frequency, num_init_ratings, **kwargs)
        self.factor_std = rank**-0.5

    @override
    def appeal(self, users: np.ndarray, slates: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
        values = self.value(users, slates)
        if scores is None:
            return values
        private_values = compute_dot_products(
            self.user_factors[users, self.rank :], self.item_factors[slates, self.rank :]
        )
        return np.where(np.isfinite(scores), private_values + scores, values)
