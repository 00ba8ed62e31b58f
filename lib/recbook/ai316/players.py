"""The base class of players, and the adapter that lets any rating engine play."""

from collections import defaultdict
from typing import override

import numpy as np

from recbook.ai316.messages import PairBatch, ResponseParser, concatenate_batches
from recbook.core.engine import Engine
from recbook.data.id_map import IdMap
from recbook.data.ratings import Ratings
from recbook.validation import check_integer

DEFAULT_RATING = 3.0
MAX_BATCH_SIZE = 100
MIN_PROBABILITY = 1e-12


class Player:
    """A policy that sees only the environment's responses. A subclass overrides `learn` and `answer`.

    A `PairBatch` has the arrays `user` and `item`, of shape (n,), and `variables`, of shape (n, variable count). In
    environment 3, variable 0 is the price.

    Parameters
    ----------
    every : int, optional
        The number of steps in each batch passed to `learn`. By default 1% of the observations so far, and at most 100.

    Raises
    ------
    InputError
        If `every` is not a positive integer.
    """

    def __init__(self, every: int | None = None) -> None:
        self.every = every if every is None else check_integer("every", every)

    def begin(self, wire: ResponseParser) -> None:
        """Start a run, and pass the history to `learn`.

        Parameters
        ----------
        wire : ResponseParser
            The parsed response to the reset, which is kept as `self.wire`. It has `env`, `n_users`, `n_items`, the
            variable count `width`, the first query `first`, and the history's pairs `rows` and their `outcomes`.
        """
        self.wire, self._observation_count = wire, len(wire.outcomes)
        self._pending: list[tuple[PairBatch, float]] = []
        if self._observation_count:
            self.learn(wire.rows, wire.outcomes)

    def observe(self, row: PairBatch, outcome: float) -> None:
        """Buffer one step's outcome, and call `learn` when the batch is full.

        Parameters
        ----------
        row : PairBatch
            The pair that was rated or recommended.
        outcome : float
            Its rating or reward.
        """
        self._pending.append((row, outcome))
        if len(self._pending) >= (self.every or min(self._observation_count // 100, MAX_BATCH_SIZE)):
            rows, outcomes = zip(*self._pending, strict=True)
            self._observation_count += len(rows)
            self._pending = []
            self.learn(concatenate_batches(rows), np.array(outcomes))

    def learn(self, rows: PairBatch, outcomes: np.ndarray) -> None:
        """Update the player with new observations. The default does nothing.

        Parameters
        ----------
        rows : PairBatch
            The observed pairs.
        outcomes : ndarray of shape (n,)
            Their ratings or rewards.
        """

    def answer(self, question: PairBatch) -> float:
        """Answer one query.

        Parameters
        ----------
        question : PairBatch
            The pair to rate, or in environment 3 the candidates.

        Returns
        -------
        float or int
            The predicted rating, or in environment 3 the position of the recommended candidate.

        Raises
        ------
        NotImplementedError
            Unless a subclass overrides this method.
        """
        raise NotImplementedError(f"{type(self).__name__} must define answer(self, question).")


class EnginePlayer(Player):
    """A player that calls an engine's `fit` on the history, and `update` on each batch.

    In environment 3 a pair's rating is the fraction of its offers that were bought, and variable 0 is the price. The
    player offers the item with the highest predicted rating × price.

    Parameters
    ----------
    engine : Engine
        An engine that predicts ratings. Each run uses an unfitted clone.
    every : int, optional
        The number of steps between updates. By default 1% of the observations so far, and at most 100.
    """

    def __init__(self, engine: Engine, every: int | None = None) -> None:
        super().__init__(every)
        self.template = engine

    @override
    def begin(self, wire: ResponseParser) -> None:
        self.engine = self.template.clone_unfitted()
        self.id_maps = IdMap("user", np.arange(wire.n_users)), IdMap("item", np.arange(wire.n_items))
        self._purchase_histories: defaultdict[tuple[int, int], list[bool]] = defaultdict(list)
        super().begin(wire)

    @override
    def learn(self, rows: PairBatch, outcomes: np.ndarray) -> None:
        if self.wire.env == 3:
            outcomes = np.array(list(map(self._update_purchase_rate, rows.user, rows.item, outcomes, strict=True)))
        variables = rows.variables if rows.variables.size else None
        ratings = Ratings(*self.id_maps, rows.user, rows.item, outcomes, None, variables).resolve_repeats()
        self.engine.check_predicts_ratings(ratings)
        (self.engine.update if self.engine.is_fitted else self.engine.fit)(ratings)

    @override
    def answer(self, question: PairBatch) -> float:
        predictions = np.full(len(question.item), DEFAULT_RATING)
        if self.engine.is_fitted:
            variables = question.variables if question.variables.size else None
            predictions = self.engine.predict_by_index(question.user, question.item, None, variables)
        return maximize_expected_reward(question, predictions) if self.wire.env == 3 else float(predictions[0])

    def _update_purchase_rate(self, user: int, item: int, reward: float) -> float:
        """Return the fraction of a pair's offers that were bought. An engine keeps only one rating for each pair."""
        history = self._purchase_histories[user, item]
        history.append(reward > 0)
        return sum(history) / len(history)


def maximize_expected_reward(candidates: PairBatch, probabilities: np.ndarray | float) -> int:
    """Return the position of the candidate with the highest purchase probability × price, or if all are 0, price."""
    return int((np.maximum(probabilities, MIN_PROBABILITY) * candidates.variables[:, 0]).argmax())
