"""The trial loop: one recommender in one environment."""

import copy
from collections.abc import Mapping
from contextlib import closing, suppress

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from recbook.data.id_map import IdMap
from recbook.errors import InputError, NotApplicable
from recbook.numerics.parallel import limit_blas_threads
from recbook.offline.significance import WEIGHT_COLUMN
from recbook.online.environment import Environment, get_true_ratings
from recbook.online.metrics import Metric, Step
from recbook.online.observations import ObservationLog, append_ratings
from recbook.online.recommenders.base import Recommender
from recbook.online.recommenders.baselines import PerfectRec
from recbook.online.views import parse_slates, to_entity_view
from recbook.online.worlds.base import World


@limit_blas_threads()  # As in a worker process, so that the results do not depend on the number of workers.
def run_trial(
    environment: Environment,
    recommender: Recommender,
    seeds: tuple[int, int],
    step_count: int,
    slate_size: int,
    metrics: Mapping[str, Metric],
) -> pd.DataFrame:
    """Run copies of `environment` and `recommender`, and return one row of metrics per step.

    `seeds` is (environment seed, dynamics seed). It is added to the seeds that a `World` already has.
    """
    environment = copy.deepcopy(environment)
    if isinstance(environment, World):
        environment_seed, dynamics_seed = environment.get_seeds()
        seeds = seeds[0] + environment_seed, seeds[1] + dynamics_seed
    if isinstance(recommender, PerfectRec):
        recommender = copy.copy(recommender)
        recommender.truth = environment
    else:
        recommender = copy.deepcopy(recommender)
    environment.seed(seeds)
    recommender.reseed(seeds[1] % 2**30)  # `seed(None)` draws 128 bits, and some libraries accept only 31.
    with closing(environment):
        return _run_steps(environment, recommender, step_count, slate_size, metrics)


def _run_steps(
    environment: Environment, recommender: Recommender, step_count: int, slate_size: int, metrics: Mapping[str, Metric]
) -> pd.DataFrame:
    initial_observation = environment.reset()
    recommender.reset(*initial_observation)
    log, previous_ratings = ObservationLog().add_observation(*initial_observation)
    rows = []
    for step_number in range(1, step_count + 1):
        online_users = environment.online_users() if callable(environment.online_users) else environment.online_users
        user_ids, item_map = to_entity_view("user", online_users).ids, previous_ratings.catalogue
        true_ratings = None
        if "regret" in metrics:
            with suppress(NotApplicable):
                true_ratings = np.clip(get_true_ratings(environment, user_ids, item_map.ids), *environment.scale)
        result = recommender.recommend(online_users, slate_size)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError(f"{recommender.name}.recommend must return (item ids, predictions); got {result!r:.60}.")
        slates, predictions = _index_recommendations(*result, len(user_ids), item_map)
        if not recommender.predicts_ratings:
            predictions = np.full(slates.shape, np.nan)
        arguments = (result[0], predictions) if isinstance(environment, World) else (result[0],)
        users, items, ratings, info = environment.step(*arguments)
        recommender.update(users, items, ratings)
        log, new_ratings = log.add_observation(users, items, ratings)
        user_indices, predictions = previous_ratings.people.rows(user_ids), np.clip(predictions, *environment.scale)
        step = Step(step_number, user_indices, slates, predictions, new_ratings, previous_ratings, true_ratings, info)
        values = {name: _evaluate_metric(name, metric, step) for name, metric in metrics.items()}
        rows.append({"step": step_number, WEIGHT_COLUMN: len(new_ratings)} | values)
        previous_ratings = append_ratings(previous_ratings, new_ratings)
    return pd.DataFrame(rows)


def _evaluate_metric(name: str, metric: Metric, step: Step) -> float:
    value = metric(step)
    try:
        return float(value)
    except TypeError, ValueError:
        raise InputError(f"The metric {name!r} must return one number; got {value!r:.60}.") from None


def _index_recommendations(
    recommendations: ArrayLike, predictions: ArrayLike | None, n_users: int, item_map: IdMap
) -> tuple[np.ndarray, np.ndarray]:
    """Convert the result of `recommend` to matrices of item indices and predictions."""
    item_ids, is_filled = parse_slates(recommendations, n_users)
    slates = np.full(item_ids.shape, -1)
    slates[is_filled] = item_map.rows(item_ids[is_filled])
    if predictions is None:
        return slates, np.full(slates.shape, np.nan)
    if np.size(predictions) != slates.size:
        raise InputError(
            f"predictions must have the shape of the item ids, {slates.shape}; got {np.shape(predictions)}."
        )
    return slates, np.asarray(predictions, float).reshape(slates.shape)
