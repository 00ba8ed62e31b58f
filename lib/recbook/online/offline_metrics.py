"""Offline metrics on an environment's initial ratings, as defined by Krauth et al. (2020)."""

import numpy as np
import pandas as pd

from recbook.aliases import EngineSpec
from recbook.core.engine import Engine
from recbook.core.registry import engine as make_engine
from recbook.data.ratings import Ratings
from recbook.data.splits import split_k_fold
from recbook.online.environment import Environment
from recbook.online.observations import ObservationLog


def initial_ratings(world: Environment) -> Ratings:
    """Reset an environment, and return its initial ratings.

    Parameters
    ----------
    world : Environment
        The environment to reset.

    Returns
    -------
    Ratings
        The ratings, for any offline function. Their timestamps give their order.
    """
    return ObservationLog().add_observation(*world.reset())[1]


def compute_test_ndcg(test: Ratings, scores: np.ndarray, k: int = 20) -> float:
    """Compute the mean nDCG@k over users, with ratings as gains and each user's test items as the only candidates."""
    ratings = np.asarray(test.rating)
    tie_break_keys = np.random.default_rng(0).random(len(test))

    def compute_dcg(sort_keys: np.ndarray) -> np.ndarray:
        order = np.lexsort((tie_break_keys, -sort_keys, test.user))
        user_indices = test.user[order]
        positions = np.arange(len(order)) - user_indices.searchsorted(user_indices)
        return np.bincount(user_indices, ratings[order] * (positions < k) / np.log2(positions + 2))

    ideal_dcg = compute_dcg(ratings)
    return float(np.mean(compute_dcg(scores)[ideal_dcg > 0] / ideal_dcg[ideal_dcg > 0]))


def offline_scores(
    engine: EngineSpec, ratings: Ratings, folds: int = 5, first_folds: int | None = None
) -> dict[str, float]:
    """Cross-validate an engine with the offline metrics of Krauth et al. (2020).

    Parameters
    ----------
    engine : Engine or str
        An engine, which is cloned for each fold, or the name of a kind.
    ratings : Ratings
        The ratings, usually from `initial_ratings`.
    folds : int, default=5
        The number of folds.
    first_folds : int, optional
        Evaluate only this many of the folds.

    Returns
    -------
    dict of str to float
        The means of "RMSE" and "nDCG@20" over the folds. The nDCG ranks only each user's test items. The RMSE is NaN
        for an engine that only ranks.

    Raises
    ------
    InputError
        If the kind is unknown, or a fold count is out of range.
    """
    engine = engine if isinstance(engine, Engine) else make_engine(engine)
    rows = []
    for split in split_k_fold(ratings, folds, first=first_folds):
        fitted, test = engine.clone_unfitted().fit(split.train), split.test
        variables = test.variables if "variables" in fitted.get_context_arguments() else None
        scores = fitted.score_pairs(test.user, test.item, None, variables)
        rmse = np.mean((fitted.clip_to_scale(scores) - test.rating) ** 2) ** 0.5 if engine.predicts_ratings else np.nan
        rows.append({"RMSE": rmse, "nDCG@20": compute_test_ndcg(test, scores)})
    return pd.DataFrame(rows).mean().to_dict()
