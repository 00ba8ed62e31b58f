"""`EnginePredictRecommender`: an engine with the interface of `PredictRecommender`."""

from collections.abc import Mapping
from typing import Any, override

import numpy as np

from recbook.aliases import EngineSpec
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.online.exploration import Greedy, ScoredSlates, ScoreTable
from recbook.online.recommenders.base import EngineRec
from recbook.online.recommenders.predict import PredictRecommender, Triple
from recbook.online.views import to_vector_matrix
from recbook.validation import check_integer


class EnginePredictRecommender(EngineRec, PredictRecommender):
    """The base class of RecLab's named models.

    `arguments` are the `locals()` of the subclass's constructor, whose `kwargs` are `exploration` or a strategy.
    `limit_names` are the two arguments that limit the numbers of users and items.
    """

    def __init__(
        self, engine: EngineSpec, seed: int, arguments: Mapping[str, Any], limit_names: tuple[str, ...] = ()
    ) -> None:
        strategy = dict(arguments.get("kwargs", {}))
        exploration: str | Greedy = strategy.pop("exploration", arguments.get("exploration", "greedy"))
        if strategy and "type" not in strategy:
            raise InputError(f"{type(self).__name__} has no parameter {next(iter(strategy))!r}.")
        if strategy and exploration != "greedy":
            raise InputError(f"Pass either exploration or a strategy; got {exploration!r} and {strategy}.")
        PredictRecommender.__init__(self, **strategy)
        EngineRec.__init__(self, engine, self.exploration if strategy else exploration, seed)
        if exploration != "greedy":
            self._strategy_dict = {"exploration": exploration}
        parameter_names = arguments.keys() - {"self", "kwargs", "exploration", "__class__"}
        self._hyperparameters = {name: value for name, value in arguments.items() if name in parameter_names}
        self._limits = {name: arguments[name] for name in limit_names}

    @override
    def initialize_model(self, ratings: Ratings) -> None:
        self.check_ratings(ratings)
        super().initialize_model(ratings)

    @override
    def observe_ratings(self, new_ratings: Ratings) -> Ratings:
        self.check_ratings(new_ratings)
        return super().observe_ratings(new_ratings)

    def check_ratings(self, ratings: Ratings) -> None:
        """Raise InputError if `ratings` conflict with the constructor's arguments."""
        for (name, limit), count in zip(self._limits.items(), ratings.shape, strict=False):
            if limit is not None and count > check_integer(name, limit):
                raise InputError(f"{name} is {limit:,}, but the environment has {count:,}. Increase it, or omit it.")

    @override
    def select_in_contexts(self, histories: Histories, contexts: np.ndarray, n: int) -> ScoredSlates:
        if self._has_custom_predictions:
            return PredictRecommender.select_in_contexts(self, histories, contexts, n)
        if not self._excluded_items:
            return super().select_in_contexts(histories, contexts, n)
        slates, scores = PredictRecommender.select_in_contexts(self, histories, contexts, n)
        return slates, self.engine.clip_to_scale(scores) if self.engine.is_fitted else np.full(scores.shape, np.nan)

    @property
    def _has_custom_predictions(self) -> bool:
        return self.engine.is_fitted and type(self)._predict is not EnginePredictRecommender._predict

    @override
    def _build_score_table(self, histories: Histories, contexts: np.ndarray) -> ScoreTable:
        if not self.engine.is_fitted:
            return ScoreTable(self.rng.random(histories.shape), np.arange(histories.n_items, dtype=np.int32))
        if self._has_custom_predictions:
            scores = super()._build_score_table(histories, contexts).scores
        else:
            scores = self.score_in_contexts(histories, contexts).copy()  # The caller masks the excluded items.
        return ScoreTable(scores, self.engine.tie_break_ranks, self.engine)

    @override
    def _predict(self, user_item: list[Triple]) -> np.ndarray:
        if not self.engine.is_fitted:
            raise InputError(f"{self.name} has not observed any ratings, so it has no predictions.")
        user_ids, item_ids, contexts = ([triple[column] for triple in user_item] for column in range(3))
        (user_indices, item_indices), variables = self._get_indices(), None
        if "variables" in self.engine.get_context_arguments():
            matrix = to_vector_matrix("The contexts", contexts)
            variables = matrix if self.uses_contexts(matrix) else None
        scores = self.engine.score_pairs(user_indices[user_ids], item_indices[item_ids], None, variables)
        return self.engine.clip_to_scale(scores) if self.predicts_ratings else scores


def check_unsupported(arguments: Mapping[str, Any], reason: str, **supported_values: object) -> None:
    """Raise InputError for an argument that is neither None nor the only value that the engine supports."""
    for name, supported in supported_values.items():
        if arguments[name] is not None and arguments[name] != supported:
            remedy = "Omit it." if supported is None else f"Omit it, or pass {supported!r}."
            raise InputError(f"{name}={arguments[name]!r} is not supported: {reason}. {remedy}")
