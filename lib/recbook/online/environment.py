"""`Environment`: the interface between simulated users and the trial loop."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from recbook.data.id_map import to_sequence
from recbook.errors import InputError, NotApplicable
from recbook.online.views import Entities, RatingMapping
from recbook.validation import check_integer

type Seed = int | tuple[int, int] | None
"""One seed, the pair (environment seed, dynamics seed), or None for a random seed."""
type StepInfo = Mapping[str, object] | None
"""Diagnostic information about one step."""


def parse_seed(seed: Seed) -> tuple[int, int]:
    """Return the environment seed and the dynamics seed."""
    seeds = to_sequence(np.random.SeedSequence().entropy if seed is None else seed)
    if len(seeds) not in (1, 2):
        raise InputError(f"seed must be an integer or the pair (environment seed, dynamics seed); got {seed!r}.")
    return check_integer("seed", seeds[0], minimum=0), check_integer("seed", seeds[-1], minimum=0)


class Environment:
    """RecLab's interface to simulated users.

    Subclass `World` instead, unless you need full control: it leaves only the users' behavior to define. Users and
    items are mappings from an id to an array of features. Ratings map (user, item) to (rating, context).

    Attributes
    ----------
    scale : tuple of float
        The minimum and the maximum rating.
    """

    scale: tuple[float, float] = (-np.inf, np.inf)

    @property
    def name(self) -> str:
        """The default label in the table of an experiment."""
        return type(self).__name__

    def seed(self, seed: Seed = None) -> None:
        """Seed all random draws. An experiment calls this before each trial.

        Parameters
        ----------
        seed : int, tuple of int or None
            One seed, or the pair (environment seed, dynamics seed).
        """

    def reset(self) -> tuple[Entities, Entities, RatingMapping]:
        """Restore the initial state.

        Returns
        -------
        users, items, ratings : mapping
            The initial observation.

        Raises
        ------
        NotImplementedError
            Unless a subclass overrides this method.
        """
        raise NotImplementedError(f"{self.name} must define reset(self).")

    @property
    def online_users(self) -> Entities:
        """The users who need a recommendation in this step, as a mapping from id to context."""
        raise NotImplementedError(f"{self.name} must define online_users.")

    def step(self, recommendations: ArrayLike) -> tuple[Entities, Entities, RatingMapping, StepInfo]:
        """Show the recommendations to the online users, and advance by one step.

        Parameters
        ----------
        recommendations : array-like of shape (n_online,) or (n_online, n)
            One item id or one slate of ids per online user.

        Returns
        -------
        users, items, ratings : mapping
            The new users, items and ratings.
        info : mapping or None
            Diagnostic information.

        Raises
        ------
        NotImplementedError
            Unless a subclass overrides this method.
        """
        raise NotImplementedError(f"{self.name} must define step(self, recommendations).")

    def close(self) -> None:
        """Release any resources. An experiment calls this after each trial. The built-in environments hold none."""

    @property
    def dense_ratings(self) -> np.ndarray:
        """The current true ratings, before noise and clipping, indexed by user id and item id."""
        raise NotApplicable(f"{self.name} does not define dense_ratings, so its true ratings are unknown.")

    def true_ratings(self, users: np.ndarray) -> np.ndarray:
        """Return some rows of `dense_ratings`.

        Parameters
        ----------
        users : ndarray of int
            User ids.

        Returns
        -------
        ndarray of shape (len(users), n_items)
            The true ratings of these users.
        """
        return np.asarray(self.dense_ratings, float)[users]


type TrueRatingSource = Environment | Callable[[], np.ndarray]
"""An environment, or a function that returns its `dense_ratings`."""


def get_true_ratings(source: TrueRatingSource, user_ids: np.ndarray, item_ids: np.ndarray) -> np.ndarray:
    """Return the matrix of true ratings for `user_ids` and the ascending `item_ids`."""
    try:
        rows = (
            source.true_ratings(user_ids) if isinstance(source, Environment) else np.asarray(source(), float)[user_ids]
        )
        return rows if rows.shape[1] == len(item_ids) == item_ids[-1] + 1 else rows[:, item_ids]
    except IndexError as error:
        raise InputError(f"The true ratings must have a row per user id and a column per item id: {error}") from None
