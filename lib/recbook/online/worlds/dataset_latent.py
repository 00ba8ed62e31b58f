"""An environment whose latent factors are fitted to a data set."""

from typing import NamedTuple, override

import numpy as np

from recbook.aliases import DataSource
from recbook.core.registry import engine as make_engine
from recbook.data.loading import load
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.numerics.memory import check_available_memory
from recbook.numerics.parallel import limit_blas_threads
from recbook.online.views import Attributes
from recbook.online.worlds.base import ParameterValue, State
from recbook.online.worlds.latent import LatentFactorBehavior
from recbook.validation import check_integer


class Factorization(NamedTuple):
    offset: float
    user_state: State
    item_state: State


_factorization_cache: dict[tuple[str, int], Factorization] = {}


def _factorize_ratings(ratings: Ratings, rank: int) -> Factorization:
    """Fit `fm` by SGD, and decompose its scores into an offset, centered biases and balanced principal factors.

    The latest result is cached by the content of `ratings`.
    """
    key = ratings.fingerprint, rank
    if factorization := _factorization_cache.get(key):
        return factorization
    byte_count = 40 * ratings.n_users * ratings.n_items
    check_available_memory(byte_count, f"An environment fitted to {ratings.name}", "Use data.sample(...).")
    engine = make_engine("fm", method="sgd", factors=rank, iterations=60, regularization=10, features=()).fit(ratings)
    with limit_blas_threads():
        scores = engine.score_block(ratings.histories).astype(float)
        offset = scores.mean()
        user_biases, item_biases = scores.mean(axis=1) - offset, scores.mean(axis=0) - offset
        svd = np.linalg.svd(scores - offset - user_biases[:, None] - item_biases, full_matrices=False)
    scales = np.sqrt(svd.S[:rank])
    user_state = {"user_factors": svd.U[:, :rank] * scales, "user_biases": user_biases}
    item_state = {"item_factors": svd.Vh[:rank].T * scales, "item_biases": item_biases}
    _factorization_cache.clear()
    return _factorization_cache.setdefault(key, Factorization(float(offset), user_state, item_state))


class DatasetLatentFactor(LatentFactorBehavior):
    """A `LatentFactorBehavior` with the users, items, rating scale, titles and genres of a data set.

    Ids count from 0. `source_ids("user")` and `source_ids("item")` return the corresponding ids in the data set.

    Parameters
    ----------
    data : Ratings, str, path or DataFrame
        Anything that `recbook.load` accepts.
    latent_dim : int, default=100
        The number of latent factors to fit.
    max_num_users, max_num_items : int, optional
        Start with a seeded sample of this size. Arrivals are first the omitted users or items, and then copies.
    **kwargs
        The other parameters of `LatentFactorBehavior`.

    Raises
    ------
    InputError
        If a size is given together with its maximum, or the fit would exceed the available memory.
    """

    def __init__(
        self,
        data: DataSource,
        latent_dim: int = 100,
        max_num_users: int | None = None,
        max_num_items: int | None = None,
        **kwargs: ParameterValue,
    ) -> None:
        limits = {"num_users": max_num_users, "num_items": max_num_items}
        for name, limit in limits.items():
            if limit is not None and name in kwargs:
                raise InputError(f"{name} overrides max_{name}; got {kwargs[name]!r} and {limit!r}. Pass only one.")
        ratings = load(data)
        for (name, limit), size in zip(limits.items(), ratings.shape, strict=True):
            kwargs.setdefault(name, size if limit is None else min(size, check_integer(f"max_{name}", limit)))
        super().__init__(latent_dim, **kwargs)
        self.offset, self._source_user_state, self._source_item_state = _factorize_ratings(ratings, latent_dim)
        self._source_id_maps = {"user": ratings.people, "item": ratings.catalogue}
        self.scale = ratings.scale

    def source_ids(self, noun: str) -> np.ndarray:
        """Return the id in the data set of each user or each item. `noun` is "user" or "item"."""
        entities = {"user": self.users, "item": self.items}[noun]
        return self._source_id_maps[noun].ids[self._get_source_indices(noun, entities.ids)]

    @override
    def new_world(self) -> None:
        self._source_orders = {}
        for entity_type, size in (("user", self.num_users), ("item", self.num_items)):
            self._source_orders[entity_type] = self.rng.permutation(len(self._source_id_maps[entity_type]))
            self._source_orders[entity_type][:size].sort()

    @override
    def new_users(self, ids: np.ndarray) -> State:
        return {name: rows[self._get_source_indices("user", ids)] for name, rows in self._source_user_state.items()}

    @override
    def new_items(self, ids: np.ndarray) -> State:
        return {name: rows[self._get_source_indices("item", ids)] for name, rows in self._source_item_state.items()}

    @override
    def item_attributes(self, ids: np.ndarray) -> Attributes:
        return dict(self._source_id_maps["item"].take(self._get_source_indices("item", ids)).attributes)

    def _get_source_indices(self, entity_type: str, ids: np.ndarray) -> np.ndarray:
        return self._source_orders[entity_type].take(ids, mode="wrap")
