"""RecLab's baselines and its oracle."""

from typing import override

import numpy as np

from recbook.data.histories import Histories
from recbook.errors import InputError
from recbook.online.environment import Environment, TrueRatingSource, get_true_ratings
from recbook.online.exploration import Greedy, ScoredSlates, select_top_unrated
from recbook.online.recommenders.adapter import EnginePredictRecommender
from recbook.online.recommenders.base import ArrayRecommender


class RandomRec(EnginePredictRecommender):
    """Recommend unrated items uniformly at random.

    Parameters
    ----------
    seed : int, default=0
        The random seed.
    """

    def __init__(self, seed: int = 0) -> None:
        super().__init__("random", seed, locals())


class TopPop(EnginePredictRecommender):
    """Recommend the items with the highest mean rating, as in RecLab. For the most rated, use `EngineRec("popular")`.

    Parameters
    ----------
    exploration : str or Greedy, default="greedy"
        The exploration strategy, as in `EngineRec`.
    seed : int, default=0
        The seed of the exploration and of tie-breaking.
    **kwargs
        A strategy, as in `PredictRecommender`.
    """

    def __init__(self, exploration: str | Greedy = "greedy", seed: int = 0, **kwargs: object) -> None:
        super().__init__("item-mean", seed, locals())


class PerfectRec(ArrayRecommender):
    """The greedy oracle: recommend the unrated items with the highest current true ratings.

    Parameters
    ----------
    truth : Environment or callable, optional
        An environment, or a function that returns its `dense_ratings`. An experiment replaces it with the
        environment of each trial.
    seed : int, default=0
        The seed of tie-breaking.

    Raises
    ------
    InputError
        If `truth` has another type, or `recommend` is called without it.
    """

    def __init__(self, truth: TrueRatingSource | None = None, seed: int = 0) -> None:
        super().__init__(seed)
        if not (truth is None or isinstance(truth, Environment) or callable(truth)):
            raise InputError(f"truth must be an Environment or a function that returns ratings; got {truth!r:.60}.")
        self.truth = truth

    @override
    def select_items(self, histories: Histories, n: int) -> ScoredSlates:
        if self.truth is None:
            raise InputError("truth is required outside an experiment; got None. Use PerfectRec(environment).")
        true_ratings = get_true_ratings(self.truth, self.data.people.ids[histories.rows], self.data.catalogue.ids)
        return select_top_unrated(true_ratings, histories, n, self.rng.permutation(histories.n_items).astype(np.int32))
