"""`Recommender`, and `EngineRec`, which adapts any engine to it."""

from dataclasses import replace
from typing import override

import numpy as np

from recbook.aliases import EngineSpec
from recbook.core.engine import Engine
from recbook.core.registry import engine as make_engine
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.online.exploration import Greedy, ScoredSlates, ScoreTable, resolve_strategy, select_top_unrated
from recbook.online.observations import ObservationLog, append_ratings, has_revised_features
from recbook.online.views import Entities, RatingMapping, to_entity_view
from recbook.validation import check_integer

CONTEXT_VALUES_PER_BLOCK = 2_000_000


class Recommender:
    """RecLab's interface to an online recommender.

    A subclass defines `recommend` and `update`, and `reset` if it has state to clear.

    Attributes
    ----------
    predicts_ratings : bool, default=True
        Whether the predictions are ratings. If not, an experiment replaces them with NaN.
    """

    predicts_ratings = True

    @property
    def name(self) -> str:
        """The default label in the table of an experiment."""
        return type(self).__name__

    def reseed(self, trial: int) -> None:
        """Seed the random draws of one trial. An experiment calls this before `reset`.

        Parameters
        ----------
        trial : int
            The seed of the trial.
        """

    def reset(
        self, users: Entities | None = None, items: Entities | None = None, ratings: RatingMapping | None = None
    ) -> None:
        """Start from an environment's initial observation. By default, call `update`.

        Parameters
        ----------
        users, items, ratings : mapping, optional
            The result of the environment's `reset`.
        """
        self.update(users, items, ratings)

    def update(
        self, users: Entities | None = None, items: Entities | None = None, ratings: RatingMapping | None = None
    ) -> None:
        """Learn from the observation of one step.

        Parameters
        ----------
        users, items : mapping or list of ids, optional
            The new users and items.
        ratings : mapping, optional
            The new ratings, from (user, item) to (rating, context).
        """

    def recommend(self, user_contexts: Entities, num_recommendations: int = 1) -> tuple[np.ndarray, np.ndarray | None]:
        """Recommend a slate to each online user.

        Parameters
        ----------
        user_contexts : mapping or list of ids
            The environment's `online_users`.
        num_recommendations : int, default=1
            The number of items per slate.

        Returns
        -------
        item_ids : ndarray of shape (n_online, num_recommendations)
            The slates, best first.
        predictions : ndarray of the same shape, or None
            The predicted ratings.

        Raises
        ------
        NotImplementedError
            Unless a subclass overrides this method.
        """
        raise NotImplementedError(f"{self.name} must define recommend(self, user_contexts, num_recommendations).")


class ArrayRecommender(Recommender):
    """A recommender that collects its observations in `data`, so that its hooks work on indices instead of ids.

    If a user has fewer than n unrated items, the ids are a masked array, and the missing predictions are NaN.
    Unless `predicts_ratings`, all predictions are NaN, so that no environment can use ranking scores as ratings.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed, self._trial_seed = check_integer("seed", seed, minimum=0), 0
        self._log = ObservationLog()
        self._data: Ratings | None = None

    @property
    def data(self) -> Ratings:
        """All ratings observed since `reset`."""
        if self._data is None:
            raise InputError(f"{self.name} has not observed any users. Call recommender.reset(*environment.reset()).")
        return self._data

    def initialize_model(self, ratings: Ratings) -> None:
        """Discard all state, and learn from the initial ratings, which may be empty."""

    def observe_ratings(self, new_ratings: Ratings) -> Ratings:
        """Learn from the ratings of one step, and return all ratings so far."""
        return append_ratings(self.data, new_ratings)

    def select_items(self, histories: Histories, n: int) -> ScoredSlates:
        """Select `n` unrated items for each history, with their predicted ratings."""
        raise NotImplementedError

    def select_in_contexts(self, histories: Histories, contexts: np.ndarray, n: int) -> ScoredSlates:
        """Select items for users with one row of `contexts` each. By default, call `select_items`."""
        return self.select_items(histories, n)

    @override
    def reseed(self, trial: int) -> None:
        self._trial_seed = check_integer("trial", trial, minimum=0)

    @override
    def reset(
        self, users: Entities | None = None, items: Entities | None = None, ratings: RatingMapping | None = None
    ) -> None:
        self._observe_initial(users, items, ratings)

    def _observe_initial(self, users: Entities | None, items: Entities | None, ratings: RatingMapping | None) -> None:
        log, initial_ratings = ObservationLog().add_observation(users, items, ratings)
        self.rng = np.random.default_rng([self.seed, 5, self._trial_seed])
        self.initialize_model(initial_ratings)
        self._log, self._data = log, initial_ratings

    @override
    def update(
        self, users: Entities | None = None, items: Entities | None = None, ratings: RatingMapping | None = None
    ) -> None:
        if self._data is None:
            self._observe_initial(users, items, ratings)
            return
        log, new_ratings = self._log.add_observation(users, items, ratings)
        id_maps = new_ratings.people, new_ratings.catalogue
        if any(map(has_revised_features, id_maps, (self.data.people, self.data.catalogue), strict=True)):
            # `merge` keeps the previous attributes, and a warm start assumes that they are constant.
            all_ratings = replace(append_ratings(self.data, new_ratings), people=id_maps[0], catalogue=id_maps[1])
            self.initialize_model(all_ratings)
            self._log, self._data = log, all_ratings
        elif len(new_ratings) or new_ratings.shape != self.data.shape:
            self._log, self._data = log, self.observe_ratings(new_ratings)

    @override
    def recommend(self, user_contexts: Entities, num_recommendations: int = 1) -> tuple[np.ndarray, np.ndarray]:
        data, n = self.data, check_integer("num_recommendations", num_recommendations)
        online_users = to_entity_view("user", user_contexts)
        user_indices, contexts = data.people.rows(online_users.ids), online_users.get_features()
        slates, predictions = np.full((len(user_indices), n), -1), np.empty((len(user_indices), n))
        if len(user_indices):
            histories, width = data.histories.take(user_indices), min(n, data.n_items)
            slates[:, :width], predictions[:, :width] = self.select_in_contexts(histories, contexts, width)
        if not self.predicts_ratings:
            predictions[:] = np.nan
        item_ids, is_missing = data.catalogue.ids[slates], slates < 0
        if is_missing.any():
            item_ids[is_missing], predictions[is_missing] = -1, np.nan
            return np.ma.masked_array(item_ids, is_missing), predictions
        return item_ids, predictions


class EngineRec(ArrayRecommender):
    """An online recommender that fits an engine at `reset`, and updates it after each step.

    Until the first rating, the slates are random. If a user has too few unrated items, `recommend` returns a masked
    array. Its predictions are NaN if the engine only ranks.

    The engine gets features as the columns `feature_0`, `feature_1` and so on of `data.users` and `data.items`. It gets
    the ratings' contexts as `data.variables`, and the online users' contexts as the `variables` of `score_pairs`.

    Parameters
    ----------
    engine : Engine or str
        An engine, which is cloned, or the name of a kind.
    exploration : {"greedy", "epsilon-greedy", "power", "softmax", "thompson"} or Greedy, default="greedy"
        The exploration strategy, by name or as an object such as `EpsilonGreedy(0.2)`.
    seed : int, default=0
        The seed of the exploration. It is also added to the engine's seed.

    Attributes
    ----------
    engine : Engine
        The clone, which is fitted once there is a rating.
    data : Ratings
        All ratings observed since `reset`.

    Raises
    ------
    InputError
        If `engine` or `exploration` is unknown, or the engine does not support the strategy.
    """

    def __init__(self, engine: EngineSpec, exploration: str | Greedy = "greedy", seed: int = 0) -> None:
        ArrayRecommender.__init__(self, seed)  # In a subclass, `super()` may be `PredictRecommender`.
        engine = make_engine(engine) if isinstance(engine, str) else engine
        if not isinstance(engine, Engine):
            raise InputError(f"engine must be a kind, such as 'mf', or an Engine instance; got {engine!r}.")
        self._unfitted_engine = self.engine = engine.clone_unfitted()
        self.predicts_ratings = engine.predicts_ratings
        self.exploration = resolve_strategy(exploration)
        self.exploration.check_engine(engine)

    @property
    @override
    def name(self) -> str:
        return self.engine.kind if type(self) is EngineRec else super().name

    @override
    def initialize_model(self, ratings: Ratings) -> None:
        engine = self._unfitted_engine.clone_unfitted(seed=self._unfitted_engine.seed + self.seed + self._trial_seed)
        self.engine = engine.fit(ratings) if len(ratings) else engine

    @override
    def observe_ratings(self, new_ratings: Ratings) -> Ratings:
        if self.engine.is_fitted:
            return self.engine.update(new_ratings).data
        all_ratings = super().observe_ratings(new_ratings)
        self.initialize_model(all_ratings)
        return all_ratings

    @override
    def select_items(self, histories: Histories, n: int) -> ScoredSlates:
        if not self.engine.is_fitted:
            slates, _ = select_top_unrated(self.rng.random(histories.shape), histories, n)
            return slates, np.full(slates.shape, np.nan)
        slates, scores = self.exploration.select_items(self.engine, histories, n, self.rng)
        if self.predicts_ratings and not self.engine.has_rating_scores:
            user_indices = np.repeat(np.asarray(histories.rows), slates.shape[1])
            scores = self.engine.score_pairs(user_indices, np.maximum(slates, 0).ravel()).reshape(slates.shape)
        return slates, self.engine.clip_to_scale(scores)

    @override
    def select_in_contexts(self, histories: Histories, contexts: np.ndarray, n: int) -> ScoredSlates:
        if not self.uses_contexts(contexts):
            return self.select_items(histories, n)
        table = ScoreTable(self.score_in_contexts(histories, contexts), self.engine.tie_break_ranks, self.engine)
        slates, scores = self.exploration.select_items(table, histories, n, self.rng)
        return slates, self.engine.clip_to_scale(scores)

    def score_in_contexts(self, histories: Histories, contexts: np.ndarray) -> np.ndarray:
        """Score every item for users with one row of `contexts` each."""
        if not self.uses_contexts(contexts):
            return self.engine.score_block(histories)
        user_indices, item_indices = np.asarray(histories.rows), np.arange(histories.n_items)
        scores = np.empty(histories.shape)
        block_size = max(CONTEXT_VALUES_PER_BLOCK // (histories.n_items * contexts.shape[1]), 1)
        for start in range(0, len(histories), block_size):
            block = slice(start, start + block_size)
            users, variables = (values[block].repeat(histories.n_items, axis=0) for values in (user_indices, contexts))
            scores[block].flat = self.engine.score_pairs(users, np.resize(item_indices, len(users)), None, variables)
        return scores

    def uses_contexts(self, contexts: np.ndarray) -> bool:
        """Return whether the engine scores with `contexts`. Raise InputError if it does and their length is wrong."""
        if not (contexts.size and self.engine.is_fitted and "variables" in self.engine.get_context_arguments()):
            return False
        self._log.check_contexts(contexts)
        return True
