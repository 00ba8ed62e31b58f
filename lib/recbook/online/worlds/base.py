"""`World`: an array-based environment that implements seeding, user sampling, slates, noise, memory and arrivals."""

from typing import Any, ClassVar, override

import numpy as np
from numpy.typing import ArrayLike

from recbook.errors import InputError
from recbook.numerics.memory import check_available_memory
from recbook.online.environment import Environment, Seed, parse_seed
from recbook.online.views import Attributes, EntityView, RatingBatch, parse_item_indices, to_vector_matrix
from recbook.online.worlds.activity import ACTIVITY_DENSITIES, floor_product, sample_by_activity
from recbook.validation import check_choice, check_integer, check_real

type State = dict[str, np.ndarray]
"""A mapping from attribute names to arrays with one row per user or item."""
type ParameterValue = Any
"""An argument that is forwarded to another function, which validates it."""


class World(Environment):
    """The base class of simulated environments.

    A subclass defines `new_users`, `new_items` and `value`, and `react` if ratings change the users. Ids count from
    0. Hooks draw random numbers from `rng`. Each step has its own generators, so the online users and the rating
    noise never depend on the recommendations.

    Parameters
    ----------
    num_users, num_items : int
        The initial numbers of users and items.
    rating_frequency : float, default=0.2
        The fraction of the users who are online in each step.
    num_init_ratings : int, default=0
        The number of initial ratings, of distinct random pairs.
    noise : float, default=0.0
        The standard deviation of the rating noise, and the scale of the Gumbel noise in `appeal`.
    memory_length : int, default=0
        The number of recent items per user in `memory`.
    user_dist_choice : {"uniform", "lognormal", "powerlaw"}, default="uniform"
        The distribution of activity over the users.
    user_arrivals, item_arrivals : float, default=0.0
        The numbers of new users and items per step. 0.1 is one in ten steps.
    seed : int, tuple of int or None, default=0
        The argument of `seed`.
    **unknown
        Must be empty. It turns a misspelled parameter into an InputError.

    Attributes
    ----------
    scale : tuple of float, default=(1.0, 5.0)
        The minimum and the maximum rating.
    rates_again : bool, default=True
        Whether a user may select an item that they have rated. The latest rating then replaces the previous one.
    parameter_prerequisites : dict of str to str
        Maps a parameter to the parameter that must be non-zero for it to have an effect.
    memory : ndarray of shape (n_users, memory_length)
        Each user's recent items, newest first, padded with -1.
    rng : numpy.random.Generator
        The generator for the hooks.
    steps : int
        The number of steps since `reset`.

    Raises
    ------
    InputError
        If a parameter is unknown or out of range, or the dense rating matrix would not fit in memory.
    """

    scale = (1.0, 5.0)
    rates_again = True
    parameter_prerequisites: ClassVar[dict[str, str]] = {}

    memory: np.ndarray
    _activity_weights: np.ndarray
    _online_user_ids: np.ndarray

    def __init__(
        self,
        num_users: int,
        num_items: int,
        rating_frequency: float = 0.2,
        num_init_ratings: int = 0,
        noise: float = 0.0,
        memory_length: int = 0,
        *,
        user_dist_choice: str = "uniform",
        user_arrivals: float = 0.0,
        item_arrivals: float = 0.0,
        seed: Seed = 0,
        **unknown: object,
    ) -> None:
        if unknown:
            raise InputError(f"{self.name} has no parameter {next(iter(unknown))!r}.")
        self.num_users, self.num_items = check_integer("num_users", num_users), check_integer("num_items", num_items)
        self.rating_frequency = check_real("rating_frequency", rating_frequency, 0, 1)
        self.num_init_ratings = check_integer("num_init_ratings", num_init_ratings, minimum=0)
        pair_count = self.num_users * self.num_items
        if self.num_init_ratings > pair_count:
            raise InputError(f"num_init_ratings must not exceed the {pair_count:,} pairs; got {num_init_ratings:,}.")
        description = f"An environment with num_users={num_users:,} and num_items={num_items:,}"
        check_available_memory(24 * pair_count, description, "Reduce either of them.")
        self.noise = check_real("noise", noise)
        self.memory_length = check_integer("memory_length", memory_length, minimum=0)
        check_choice("user_dist_choice", user_dist_choice, ACTIVITY_DENSITIES)
        self.user_dist_choice = user_dist_choice
        self.user_arrivals = check_real("user_arrivals", user_arrivals)
        self.item_arrivals = check_real("item_arrivals", item_arrivals)
        self._latest_rating_matrix: np.ndarray | None = None
        self.seed(seed)

    def new_world(self) -> None:
        """Draw the state that all users or all items share. `reset` calls this before it creates any of them."""

    def new_users(self, ids: np.ndarray) -> State:
        """Draw the state of new users.

        Parameters
        ----------
        ids : ndarray of int
            The ids of the new users.

        Returns
        -------
        dict of str to ndarray
            Arrays with one row per user, which are appended to the attributes of these names. Recommenders see only
            "user_features", when the user arrives, and "user_contexts", whenever the user is online or rates.
        """
        return {}

    def new_items(self, ids: np.ndarray) -> State:
        """Draw the state of new items.

        Parameters
        ----------
        ids : ndarray of int
            The ids of the new items.

        Returns
        -------
        dict of str to ndarray
            Arrays with one row per item, which are appended to the attributes of these names. Recommenders see only
            "item_features".
        """
        return {}

    def item_attributes(self, ids: np.ndarray) -> Attributes:
        """Return the metadata of items.

        Parameters
        ----------
        ids : ndarray of int
            Item ids.

        Returns
        -------
        dict of str to list
            Columns such as "title", with one value per item. Empty by default.
        """
        return {}

    def value(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Compute the current true ratings, without noise.

        Parameters
        ----------
        users : ndarray of shape (m, 1)
            User ids.
        items : ndarray of shape (m, n) or (1, n)
            Item ids, in one row per user or in one row for all users.

        Returns
        -------
        ndarray of shape (m, n)
            The true ratings.

        Raises
        ------
        NotImplementedError
            Unless a subclass overrides this method.
        """
        raise NotImplementedError(f"{self.name} must define value(self, users, items).")

    def react(self, users: np.ndarray, items: np.ndarray) -> None:
        """Update the state of the users who have just rated an item.

        Parameters
        ----------
        users, items : ndarray of shape (m,)
            Distinct user ids, and the id of the item that each has rated.
        """

    def evolve(self) -> None:
        """Update the state of the environment at the end of step number `steps`."""

    def appeal(self, users: np.ndarray, slates: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
        """Compute the utilities that users maximize when they select an item from a slate.

        Parameters
        ----------
        users : ndarray of shape (m, 1)
            User ids.
        slates : ndarray of shape (m, n)
            Item ids.
        scores : ndarray of shape (m, n) or None
            The predicted ratings that were passed to `step`.

        Returns
        -------
        ndarray of shape (m, n)
            By default, `value` plus Gumbel noise, which is a logit choice model.
        """
        return self.value(users, slates) + self.noise * self.rng.gumbel(size=slates.shape)

    def respond(self, values: np.ndarray) -> np.ndarray:
        """Convert true ratings to observed ratings.

        Parameters
        ----------
        values : ndarray of shape (m,)
            The true ratings.

        Returns
        -------
        ndarray of shape (m,)
            By default, `values` plus Gaussian noise, clipped to `scale`.
        """
        return np.clip(values + self.noise * self.rng.standard_normal(len(values)), *self.scale)

    @override
    def seed(self, seed: Seed = None) -> None:
        """Set the seeds. The environment seed fixes the initial state and the arrivals; the dynamics seed, the steps.

        Parameters
        ----------
        seed : int, tuple of int or None
            One seed for both, the pair (environment seed, dynamics seed), or None for a random seed.

        Raises
        ------
        InputError
            If `seed` is not one or two non-negative integers.
        """
        self._environment_seed, self._dynamics_seed = parse_seed(seed)

    def get_seeds(self) -> tuple[int, int]:
        """Return the seeds that `seed` set.

        Returns
        -------
        tuple of int
            The environment seed and the dynamics seed.
        """
        return self._environment_seed, self._dynamics_seed

    @override
    def reset(self) -> tuple[EntityView, EntityView, RatingBatch]:
        """Restore the initial state, which depends only on the environment seed.

        Returns
        -------
        users, items : mapping
            From id to features, with the array `ids`.
        ratings : mapping
            From (user, item) to (rating, context), with the arrays `user`, `item` and `rating`.
        """
        self.steps, self._latest_rating_matrix = 0, np.empty((0, 0))
        self.rng = np.random.default_rng([self._environment_seed, 0])
        self.new_world()
        users, items = self._add_entities(self.num_users, self.num_items)
        pair_indices = sample_by_activity(self.rng, self._activity_weights, self.num_init_ratings, self.num_items)
        user_ids, item_ids = np.divmod(pair_indices, self.num_items)
        # `react` requires distinct users, so batch k holds the kth rating of each user.
        user_order = np.argsort(user_ids, kind="stable")
        batch_numbers = np.arange(len(user_ids)) - user_ids[user_order].searchsorted(user_ids[user_order])
        batch_order, matrix = user_order[np.argsort(batch_numbers, kind="stable")], self._get_rating_matrix()
        contexts = self._get_contexts(user_ids)
        for batch in np.split(batch_order, np.cumsum(np.bincount(batch_numbers)))[:-1]:
            values = self.value(user_ids[batch, None], item_ids[batch, None])[:, 0]
            matrix[user_ids[batch], item_ids[batch]] = self.respond(values)
            contexts[batch] = self._get_contexts(user_ids[batch])
            self.react(user_ids[batch], item_ids[batch])
        self._sample_online_users()
        ratings = RatingBatch(user_ids, item_ids, matrix[user_ids, item_ids], contexts)
        self._context_by_pair = dict(zip(ratings, ratings.context, strict=True)) if contexts.size else {}
        return users, items, ratings

    @override
    def step(
        self, recommendations: ArrayLike, scores: ArrayLike | None = None
    ) -> tuple[EntityView, EntityView, RatingBatch, dict[str, Any]]:
        """Let each online user select and rate one item, and advance by one step.

        Parameters
        ----------
        recommendations : array-like of shape (n_online,) or (n_online, n)
            One item id or one slate per online user, best first. None or a mask marks an empty position.
        scores : array-like of the same shape, optional
            The predicted ratings or NaN, for environments whose users see them.

        Returns
        -------
        users, items, ratings : mapping
            The new users, items and ratings, as in `reset`.
        info : dict
            The "step" number and, for each rating, the position in the slate ("places") and the true rating ("values").

        Raises
        ------
        InputError
            If a shape is wrong, an item is unknown, or `reset` was not called. The environment is then unchanged.
        """
        matrix = self._get_rating_matrix()
        slates, is_available, scores = self._validate_step_arguments(recommendations, scores)
        user_ids, rows = self._online_user_ids, np.arange(len(slates))
        if not self.rates_again:
            is_available = is_available & np.isnan(matrix[user_ids[:, None], slates])
        positions = np.zeros(len(user_ids), int)
        if slates.shape[1] > 1:
            positions = np.where(is_available, self.appeal(user_ids[:, None], slates, scores), -np.inf).argmax(axis=1)
        item_ids, is_rated = slates[rows, positions], is_available[rows, positions]
        values = self.value(user_ids[:, None], item_ids[:, None])[:, 0]
        self.rng = np.random.default_rng([self._dynamics_seed, 2, self.steps])
        columns = user_ids, item_ids, self.respond(values), self._get_contexts(user_ids)
        batch = RatingBatch(*(column[is_rated] for column in columns))
        matrix[batch.user, batch.item] = batch.rating
        if batch.context.size:
            self._context_by_pair.update(zip(batch, batch.context, strict=True))
        self.react(batch.user, batch.item)
        self.memory[batch.user] = np.column_stack([batch.item, self.memory[batch.user]])[:, :-1]
        self.steps += 1
        self.rng = np.random.default_rng([self._dynamics_seed, 4, self.steps])
        self.evolve()
        arrivals = self._add_arrivals()
        self._sample_online_users()
        return *arrivals, batch, {"step": self.steps, "places": positions[is_rated], "values": values[is_rated]}

    @property
    @override
    def online_users(self) -> EntityView:
        """The users who need a recommendation in this step. It can also be called, as in RecLab's documentation."""
        user_ids = np.arange(len(self._get_rating_matrix()))[self._online_user_ids]
        return EntityView("user", user_ids, self._get_contexts(user_ids))

    @property
    def users(self) -> EntityView:
        """All users, as a mapping from id to features."""
        return self._build_entity_view("user", np.arange(self._get_rating_matrix().shape[0]))

    @property
    def items(self) -> EntityView:
        """All items, as a mapping from id to features."""
        return self._build_entity_view("item", np.arange(self._get_rating_matrix().shape[1]))

    @property
    def ratings(self) -> RatingBatch:
        """The latest rating of each rated pair, with its context."""
        matrix = self._get_rating_matrix()
        user_ids, item_ids = np.nonzero(~np.isnan(matrix))
        contexts = [
            self._context_by_pair[pair] for pair in zip(user_ids, item_ids, strict=True) if self._context_by_pair
        ]
        return RatingBatch(user_ids, item_ids, matrix[user_ids, item_ids], contexts or None)

    @property
    @override
    def dense_ratings(self) -> np.ndarray:
        """The current true ratings, before noise and clipping, indexed by user id and item id."""
        return self.true_ratings(self.users.ids)

    @override
    def true_ratings(self, users: np.ndarray) -> np.ndarray:
        """Compute some rows of `dense_ratings`.

        Parameters
        ----------
        users : ndarray of int
            User ids.

        Returns
        -------
        ndarray of shape (len(users), n_items)
            The result of `value` for these users and all items.
        """
        return self.value(users[:, None], np.arange(self._get_rating_matrix().shape[1])[None])

    def _check_parameter_prerequisites(self, **defaults: object) -> None:
        """Raise InputError for a parameter that has no effect, but differs from its default (0 unless given)."""
        for name, prerequisite in self.parameter_prerequisites.items():
            if getattr(self, name) != defaults.get(name, 0) and not getattr(self, prerequisite):
                raise InputError(f"{name} has no effect while {prerequisite} is 0. Set {prerequisite}, or omit {name}.")

    def _get_rating_matrix(self) -> np.ndarray:
        """Return the latest rating of each (user, item) pair, with NaN for an unrated pair."""
        if self._latest_rating_matrix is None:
            raise InputError(f"The {self.name} environment has not started. Call reset() first.")
        return self._latest_rating_matrix

    def _get_contexts(self, user_ids: np.ndarray) -> np.ndarray:
        contexts = getattr(self, "user_contexts", None)
        return (
            np.empty((len(user_ids), 0)) if contexts is None else to_vector_matrix("user_contexts", contexts[user_ids])
        )

    def _validate_step_arguments(
        self, recommendations: ArrayLike, scores: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the slates as integers, the mask of their non-empty positions, and the scores as floats."""
        shape = len(self._online_user_ids), self._get_rating_matrix().shape[1]
        slates, is_filled = parse_item_indices(recommendations, *shape)
        try:
            return slates, is_filled, None if scores is None else np.asarray(scores, float).reshape(slates.shape)
        except (TypeError, ValueError) as error:
            raise InputError(f"scores must be numbers in the shape of the slates, {slates.shape}: {error}") from None

    def _sample_online_users(self) -> None:
        self.rng = np.random.default_rng([self._dynamics_seed, 1, self.steps])
        online_count = floor_product(self.rating_frequency, len(self._activity_weights))
        self._online_user_ids = sample_by_activity(self.rng, self._activity_weights, online_count)

    def _add_arrivals(self) -> tuple[EntityView, EntityView]:
        rates = self.user_arrivals, self.item_arrivals
        counts = [floor_product(rate, self.steps) - floor_product(rate, self.steps - 1) for rate in rates]
        if not any(counts):
            return EntityView("user", np.arange(0)), EntityView("item", np.arange(0))
        self.rng = np.random.default_rng([self._environment_seed, 3, self.steps])
        return self._add_entities(*counts)

    def _add_entities(self, user_count: int, item_count: int) -> tuple[EntityView, EntityView]:
        matrix = self._get_rating_matrix()
        user_ids, item_ids = matrix.shape[0] + np.arange(user_count), matrix.shape[1] + np.arange(item_count)
        state = self.new_items(item_ids) | self.new_users(user_ids)
        state["memory"] = np.full((user_count, self.memory_length), -1)
        activity_draws = self.rng.uniform(0.001, 0.999, user_count)
        state["_activity_weights"] = ACTIVITY_DENSITIES[self.user_dist_choice](activity_draws)
        for name, rows in state.items():
            setattr(self, name, np.concatenate([getattr(self, name), rows]) if len(matrix) else rows)
        self._latest_rating_matrix = np.pad(matrix, ((0, user_count), (0, item_count)), constant_values=np.nan)
        return self._build_entity_view("user", user_ids), self._build_entity_view("item", item_ids)

    def _build_entity_view(self, entity_type: str, ids: np.ndarray) -> EntityView:
        features = getattr(self, f"{entity_type}_features", None)
        attributes = self.item_attributes(ids) if entity_type == "item" else None
        return EntityView(entity_type, ids, None if features is None else features[ids], attributes)
