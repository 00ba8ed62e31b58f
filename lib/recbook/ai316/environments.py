"""The course's three environments, in process. Each response is the JSON object that the HTTP server sends."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import special

from recbook.errors import InputError
from recbook.validation import check_choice, check_integer, check_real

type Response = dict[str, Any]
"""The JSON object that `reset` or `predict` returns, with the course's field names."""
type SettingValue = float | Sequence[float] | None
"""The value of a keyword argument of `Environment`."""

COURSE_USER_COUNT = 100
COURSE_SIZES = {1: (300, 10_000), 2: (300, 2_000), 3: (30, 200)}  # (item count, history length) by environment
VISIBLE_FACTOR_COUNT = 2  # The entries of each latent vector that the variables reveal.
MAX_PRICE = 1000
MAX_ID_COUNT = 100_000
MAX_RANK = 100
MAX_HISTORY_ROWS = 2_000_000
ESTIMATED_STEPS = 100_000
QUADRATURE_NODES, QUADRATURE_WEIGHTS = special.roots_hermitenorm(15)


class OutOfTurnError(InputError):
    """A `predict` call before any reset, or after the end of the episode."""

    status_code = 409


@dataclass(frozen=True)
class Settings:
    users: int
    items: int
    history: int
    rank: int
    noise: float
    cuts: np.ndarray


def check_setting_names(names: Iterable[str]) -> None:
    for name in names:
        check_choice("setting", name, [field.name for field in fields(Settings)])


class Environment:
    """A simulated AI316 environment. Each `reset` starts an episode with new users and items.

    The affinity of a pair is the dot product of two latent vectors of N(1, 1) entries, plus Gaussian noise.

    Parameters
    ----------
    env : {1, 2, 3}, default 1
        1 for ratings, 2 for ratings with variables, 3 for purchases.
    seed : int or sequence of int, optional
        The seed of the sequence of episodes.
    users : int, default 100
        The number of users.
    items : int, optional
        The number of items; by default the course's 300, or 30 in environment 3.
    history : int, optional
        The length of the initial history; by default the same fraction of the pairs as in the course.
    rank : int, default 3
        The length of the latent vectors.
    noise : float, default 0.0
        The standard deviation of the noise.
    cuts : sequence of float, optional
        The cut points that map an affinity to a rating, in environments 1 and 2. By default they give five about
        equally frequent ratings.

    Attributes
    ----------
    settings : Settings
        The validated keyword arguments, with the defaults filled in.

    Raises
    ------
    InputError
        If an argument is out of range.
    """

    def __init__(
        self,
        env: int = 1,
        seed: int | Sequence[int] | None = None,
        *,
        users: int = COURSE_USER_COUNT,
        items: int | None = None,
        history: int | None = None,
        rank: int = 3,
        noise: float = 0.0,
        cuts: Sequence[float] | None = None,
    ) -> None:
        if check_integer("env", env) not in COURSE_SIZES:
            raise InputError(f"env must be 1, 2 or 3; got {env}.")
        course_item_count, course_history_length = COURSE_SIZES[env]
        items = course_item_count if items is None else items
        check_real("users", check_integer("users", users), 1, MAX_ID_COUNT)
        check_real("items", check_integer("items", items), 1, MAX_ID_COUNT)
        check_real("rank", check_integer("rank", rank), 1, MAX_RANK)
        if history is None:
            history = course_history_length * users * items // (COURSE_USER_COUNT * course_item_count)
        max_history = min(users * items - 1, MAX_HISTORY_ROWS // (items if env == 3 else 1))
        if check_integer("history", history, minimum=0) > max_history:
            raise InputError(f"history must be at most {max_history:,} for these users and items; got {history:,}.")
        if cuts is not None and env == 3:
            raise InputError("cuts applies to env 1 and 2, not to env 3, which has no ratings.")
        if cuts is None:
            cuts = list(rank + np.sqrt(3 * rank) * special.ndtri(np.arange(1, 5) / 5))
        cut_points = np.sort([check_real("Each entry of cuts", cut, minimum=-np.inf) for cut in cuts])
        if seed is not None:
            for entry in seed if isinstance(seed, Sequence) else [seed]:
                check_integer("seed", entry, minimum=0)
        self.env, self._seed_sequence = env, np.random.SeedSequence(seed)
        self.settings = Settings(users, items, history, rank, check_real("noise", noise), cut_points)
        self.episode: RatingEpisode | PurchaseEpisode | None = None

    def reset(self) -> Response:
        """Start a new episode.

        Returns
        -------
        dict
            `nb_users`, `nb_items`, the history and the first query.
        """
        rng, settings = np.random.default_rng(self._seed_sequence.spawn(1)[0]), self.settings
        self.episode = PurchaseEpisode(settings, rng) if self.env == 3 else RatingEpisode(settings, rng, self.env == 2)
        return {"nb_users": settings.users, "nb_items": settings.items} | self.episode.generate_history()

    def predict(self, answer: float) -> Response:
        """Answer the pending query, and advance one step.

        Parameters
        ----------
        answer : float or int
            The predicted rating, or in environment 3 the position of the recommended item in the last state.

        Returns
        -------
        dict
            The true rating or the reward, and the next query.

        Raises
        ------
        InputError
            If `answer` is invalid, or no episode is running. The episode does not advance.
        """
        if self.episode is None:
            raise OutOfTurnError("No episode has started. Call reset before predict.")
        if self.episode.is_finished:
            raise OutOfTurnError("The episode has no queries left. Call reset to start a new one.")
        return self.episode.step(answer)

    def estimate_bytes(self) -> int:
        """Estimate the memory that the environment holds after a run of `ESTIMATED_STEPS` steps."""
        user_count, item_count = self.settings.users, self.settings.items
        pair_count = min(user_count * item_count, self.settings.history + ESTIMATED_STEPS)
        return 8 * ((user_count + item_count) * (self.settings.rank + VISIBLE_FACTOR_COUNT) + pair_count)


class Episode:
    """The latent vectors and random streams from one reset to the next."""

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        self.settings, self.is_finished = settings, False
        # Separate streams give every player of one seed the same queries and the same noise.
        self.query_rng, self.outcome_rng, self.variable_rng = rng.spawn(3)
        vector_length = max(settings.rank, VISIBLE_FACTOR_COUNT)
        self.user_vectors = rng.normal(1, 1, (settings.users, vector_length))
        self.item_vectors = rng.normal(1, 1, (settings.items, vector_length))

    def compute_affinities(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        rank = self.settings.rank
        return np.vecdot(self.user_vectors[users, :rank], self.item_vectors[items, :rank])

    def draw_variables(self, users: np.ndarray, items: np.ndarray) -> list[list[float]]:
        factors = self.user_vectors[users, :VISIBLE_FACTOR_COUNT], self.item_vectors[items, :VISIBLE_FACTOR_COUNT]
        return np.column_stack([*factors, self.variable_rng.normal(1, 1, len(users))]).tolist()


class RatingEpisode(Episode):
    """An episode that queries each pair at most once. After the last pair, the query's fields are None."""

    def __init__(self, settings: Settings, rng: np.random.Generator, has_variables: bool) -> None:
        super().__init__(settings, rng)
        self.has_variables, self.pair_count = has_variables, settings.users * settings.items

    def generate_history(self) -> Response:
        pairs = self.query_rng.choice(self.pair_count, self.settings.history, replace=False)
        self.used_pairs = array("q", np.sort(pairs).tolist())  # Sorted: 8 bytes per pair, where a set takes about 90.
        users, items = np.divmod(pairs, self.settings.items)
        response = {"user_history": users.tolist(), "item_history": items.tolist()}
        response["rating_history"] = self._draw_ratings(users, items)
        if self.has_variables:
            response["variables_history"] = self.draw_variables(users, items)
        return response | self._draw_query()

    def step(self, score: object) -> Response:
        check_real("predicted_score", score, minimum=-np.inf)
        return {"rating": self._draw_ratings(*self.pending_pair)[0]} | self._draw_query()

    def _draw_ratings(self, users: np.ndarray, items: np.ndarray) -> list[int]:
        affinities = self.compute_affinities(users, items) + self.outcome_rng.normal(0, self.settings.noise, len(users))
        return (1 + self.settings.cuts.searchsorted(affinities)).tolist()

    def _draw_unused_pair(self) -> int:
        while True:
            pair = int(self.query_rng.integers(self.pair_count))
            index = bisect_left(self.used_pairs, pair)
            if index == len(self.used_pairs) or self.used_pairs[index] != pair:
                self.used_pairs.insert(index, pair)
                return pair

    def _draw_query(self) -> Response:
        self.is_finished = len(self.used_pairs) == self.pair_count
        user = item = variables = None
        if not self.is_finished:
            user, item = divmod(self._draw_unused_pair(), self.settings.items)
            self.pending_pair = np.array([user]), np.array([item])
            variables = self.draw_variables(*self.pending_pair)[0]
        return {"next_user": user, "next_item": item} | ({"next_variables": variables} if self.has_variables else {})


class PurchaseEpisode(Episode):
    """An episode in which each user buys each item at most once. After the last purchase, the state is empty.

    The course never published its purchase rule. This one is calibrated to the rewards that students reported: the
    probability is sigmoid(standardized affinity − 1), independent of the price.
    """

    def __init__(self, settings: Settings, rng: np.random.Generator) -> None:
        super().__init__(settings, rng)
        self.prices = rng.uniform(0, MAX_PRICE, settings.items)
        self.active_users = list(range(settings.users))
        self.purchases_by_user: dict[int, list[int]] = {}

    def generate_history(self) -> Response:
        states, actions, rewards, state = [], [], [], self._draw_state()
        for _ in range(self.settings.history):
            states.append(state)
            actions.append(int(self.query_rng.random() * len(state)))
            response = self.step(actions[-1])
            rewards.append(response["reward"])
            state = response["state"]
        # The course's server sent the first spelling, and the course's page documents the second.
        reward_fields = {"rewards_history": rewards, "reward_history": list(rewards)}
        return {"state_history": states, "action_history": actions, **reward_fields, "next_state": state}

    def compute_purchase_probabilities(self) -> np.ndarray:
        """Compute the current user's true purchase probability for each candidate, integrating over the noise."""
        affinities = self.compute_affinities(np.array([self.user]), self.candidates)
        noisy_affinities, rank = affinities[:, None] + self.settings.noise * QUADRATURE_NODES, self.settings.rank
        probabilities = special.expit((noisy_affinities - rank) / np.sqrt(3 * rank) - 1)
        return probabilities @ QUADRATURE_WEIGHTS / QUADRATURE_WEIGHTS.sum()

    def step(self, answer: object) -> Response:
        position, count = check_integer("recommended_item", answer, minimum=0), len(self.candidates)
        if position >= count:
            raise InputError(f"recommended_item must be a position in the last state, 0 to {count - 1}; got {answer}.")
        item, reward = int(self.candidates[position]), 0.0
        if self.outcome_rng.random() < self.compute_purchase_probabilities()[position]:
            reward = float(self.prices[item])
            self.purchases_by_user.setdefault(self.user, []).append(item)
            if count == 1:
                self.active_users.remove(self.user)
        return {"reward": reward, "state": self._draw_state()}

    def _draw_state(self) -> list[list[float]]:
        self.is_finished = not self.active_users
        if self.is_finished:
            return []
        self.user = self.active_users[int(self.query_rng.random() * len(self.active_users))]
        self.candidates = np.delete(np.arange(self.settings.items), self.purchases_by_user.get(self.user, []))
        variables = self.draw_variables(np.full(len(self.candidates), self.user), self.candidates)
        rows = zip(self.candidates.tolist(), self.prices[self.candidates].tolist(), variables, strict=True)
        return [[self.user, item, price, *values] for item, price, values in rows]
