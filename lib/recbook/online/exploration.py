"""Exploration strategies, which turn an engine's scores into slates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, override

import numpy as np

from recbook.core.engine import Engine
from recbook.data.histories import Histories
from recbook.errors import FitError, InputError
from recbook.numerics.top_n import select_top_unseen
from recbook.validation import check_choice, check_real

type ScoredSlates = tuple[np.ndarray, np.ndarray]
"""Item indices and their scores, one row per user, best first. The index -1 pads a short slate."""


def select_top_unrated(
    scores: np.ndarray, histories: Histories, n: int, tie_break_ranks: np.ndarray | None = None
) -> ScoredSlates:
    """Select each history's `n` unrated items with the highest `scores`. By default, ties go to the lower index."""
    slates = np.empty((len(scores), min(n, histories.n_items)), np.int32)
    top_scores, candidate_mask = np.empty(slates.shape), np.ones(histories.n_items, bool)
    if tie_break_ranks is None:
        tie_break_ranks = np.arange(histories.n_items, dtype=np.int32)
    scores, columns = np.ascontiguousarray(scores), np.arange(scores.shape[1])
    if not select_top_unseen(
        scores, columns, *histories.csr_index[:2], candidate_mask, tie_break_ranks, slates, top_scores
    ):
        raise FitError("Scores must be finite or -inf; got NaN or +inf.")
    return slates, top_scores


@dataclass(frozen=True)
class ScoreTable:
    """Scores that were computed for one block of histories, with the methods of an engine that the strategies call."""

    scores: np.ndarray
    tie_break_ranks: np.ndarray
    engine: Engine | None = None

    def score_block(self, histories: Histories) -> np.ndarray:
        return self.scores

    def select_top_items(self, histories: Histories, n: int) -> ScoredSlates:
        return select_top_unrated(self.scores, histories, n, self.tie_break_ranks)

    def draw_scores(self, histories: Histories, rng: np.random.Generator) -> np.ndarray:
        """Add the deviation of one posterior sample from the engine's mean, both without a context."""
        engine: Any = self.engine
        return self.scores + engine.draw_scores(histories, rng) - engine.score_block(histories)


type ScoreSource = Engine | ScoreTable


def _sort_by_score(slates: np.ndarray, scores: np.ndarray) -> ScoredSlates:
    slate_scores = np.where(slates >= 0, np.take_along_axis(scores, slates, axis=1), -np.inf)
    order = np.argsort(-slate_scores, axis=1, kind="stable")
    return np.take_along_axis(slates, order, axis=1), np.take_along_axis(slate_scores, order, axis=1)


def _sample_items(
    log_weights: np.ndarray, scores: np.ndarray, histories: Histories, n: int, rng: np.random.Generator
) -> ScoredSlates:
    # The largest values of log(weight) − log(Exp(1)) are a weighted sample (Efraimidis and Spirakis 2006).
    keys = log_weights - np.log(np.maximum(rng.standard_exponential(scores.shape, np.float32), 1e-30))
    keys[scores == -np.inf] = -np.inf
    return _sort_by_score(select_top_unrated(keys, histories, n)[0], scores)


@dataclass(frozen=True)
class Greedy:
    """Select the items with the highest scores, without exploration. The base class of all strategies."""

    def check_engine(self, engine: Engine) -> None:
        """Raise InputError if `engine` does not support this strategy."""

    def select_items(self, engine: ScoreSource, histories: Histories, n: int, rng: np.random.Generator) -> ScoredSlates:
        """Select `n` unrated items for each history."""
        return engine.select_top_items(histories, n)


@dataclass(frozen=True)
class EpsilonGreedy(Greedy):
    """Fill each position of a slate with a uniformly random unrated item with probability `epsilon`.

    Parameters
    ----------
    epsilon : float, default=0.1
        The exploration probability, in [0, 1].
    """

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        check_real("epsilon", self.epsilon, 0, 1)

    @override
    def select_items(self, engine: ScoreSource, histories: Histories, n: int, rng: np.random.Generator) -> ScoredSlates:
        scores = engine.score_block(histories)
        slates, _ = select_top_unrated(scores, histories, n, engine.tie_break_ranks)
        slate_size = slates.shape[1]
        random_counts = rng.binomial(slate_size, self.epsilon, len(slates))
        exploring = np.flatnonzero(random_counts)
        keys = np.where(scores[exploring] > -np.inf, rng.random((len(exploring), histories.n_items)), -np.inf)
        is_greedy = np.arange(slate_size) < slate_size - random_counts[exploring, None]
        rows, positions = np.nonzero(is_greedy & (slates[exploring] >= 0))
        keys[rows, slates[exploring[rows], positions]] = 2  # Above every random key, so the greedy items stay.
        slates[exploring] = select_top_unrated(keys, histories.take(exploring), n)[0]
        return _sort_by_score(slates, scores)


@dataclass(frozen=True)
class PowerSampling(Greedy):
    """Sample items without replacement in proportion to a power of their scores. RecLab calls this "thompson".

    An item whose score is not positive is sampled only when no other item is left.

    Parameters
    ----------
    power : float, default=20.0
        The non-negative exponent. A larger value explores less.
    """

    power: float = 20.0

    def __post_init__(self) -> None:
        check_real("power", self.power)

    @override
    def select_items(self, engine: ScoreSource, histories: Histories, n: int, rng: np.random.Generator) -> ScoredSlates:
        scores = engine.score_block(histories)
        return _sample_items(self.power * np.log(np.maximum(scores, 1e-30)), scores, histories, n, rng)


@dataclass(frozen=True)
class SoftmaxSampling(Greedy):
    """Sample items without replacement in proportion to exp(score / `temperature`).

    Parameters
    ----------
    temperature : float, default=0.1
        A positive number. A larger value explores more.
    """

    temperature: float = 0.1

    def __post_init__(self) -> None:
        check_real("temperature", self.temperature, minimum=1e-9)

    @override
    def select_items(self, engine: ScoreSource, histories: Histories, n: int, rng: np.random.Generator) -> ScoredSlates:
        scores = engine.score_block(histories)
        return _sample_items(scores / self.temperature, scores, histories, n, rng)


@dataclass(frozen=True)
class Thompson(Greedy):
    """Select the best items under one sample from the engine's posterior (Thompson 1933).

    The predictions are the posterior means. The engine must be `fm` with `method="mcmc"`, or define `draw_scores`.
    """

    @override
    def check_engine(self, engine: Engine) -> None:
        if not hasattr(engine, "draw_scores") or getattr(engine, "method", "mcmc") != "mcmc":
            raise InputError(
                f"exploration='thompson' requires an engine with a posterior; got {engine!r}. "
                "Use fm with method='mcmc', or define draw_scores(histories, rng)."
            )

    @override
    def select_items(self, engine: ScoreSource, histories: Histories, n: int, rng: np.random.Generator) -> ScoredSlates:
        sampled_scores = engine.draw_scores(histories, rng)  # type: ignore[union-attr]
        slates, _ = select_top_unrated(sampled_scores, histories, n, engine.tie_break_ranks)
        return _sort_by_score(slates, engine.score_block(histories))


STRATEGIES = {
    "greedy": Greedy,
    "epsilon-greedy": EpsilonGreedy,
    "power": PowerSampling,
    "softmax": SoftmaxSampling,
    "thompson": Thompson,
}
# RecLab's strategies, by their type and their parameter names.
RECLAB_STRATEGIES = {
    ("greedy",): Greedy,
    ("eps_greedy", "eps"): EpsilonGreedy,
    ("thompson", "power"): PowerSampling,
    ("thompson", "temperature"): SoftmaxSampling,
}


def parse_strategy(strategy: Mapping[str, Any]) -> Greedy:
    """Convert one of RecLab's strategy dicts."""
    params = {name: value for name, value in strategy.items() if name != "type"}
    strategy_class = RECLAB_STRATEGIES.get((str(strategy.get("type")), *params))
    if strategy_class is None:
        raise InputError(
            f"Unknown parameter or strategy in {dict(strategy)}. A strategy is type='greedy', type='eps_greedy' with "
            "eps, or type='thompson' with power or temperature."
        )
    return strategy_class(*params.values())


def resolve_strategy(exploration: str | Greedy) -> Greedy:
    """Return the strategy that `exploration` is or names."""
    if isinstance(exploration, Greedy):
        return exploration
    check_choice("exploration", exploration, STRATEGIES)
    return STRATEGIES[exploration]()
