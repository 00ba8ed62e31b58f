"""Benchmark the online loop against RecLab, which has its own virtual environment because it needs numpy 1.23."""

import time
from typing import Any

import numpy as np

from recbook.online import EASE, KNNRecommender, LibFM, PredictRecommender, RandomRec, Recommender, TopPop, make
from study.benchmarks import reclab_baseline
from study.benchmarks.environments import run_in_environment
from study.benchmarks.timing import Row

WORLD, WARM_UP_WORLD = "topics-static-v1", "topics-static-v1-small"
NEIGHBOR_COUNT = 40  # RecLab's default, with which it is several times faster than with the 250 of its paper
REGULARIZATION, FACTORS = 5000, 20  # as in Krauth et al. (2020)
RECLAB_REQUIREMENTS = ["numpy==1.23.5", "scipy==1.10.1", "pandas==1.5.3", "scikit-learn==1.2.2"]
TIE_TOLERANCE = 1e-5

type Run = dict[str, Any]
"""One recommender's entry in the output of `reclab_baseline.print_runs`."""


def create_recommenders() -> dict[str, PredictRecommender]:
    """Create our counterparts of the recommenders in `reclab_baseline`."""
    return {
        "Random": RandomRec(),
        "TopPop": TopPop(),
        "EASE": EASE(lam=REGULARIZATION),
        "user kNN": KNNRecommender(neighborhood_size=NEIGHBOR_COUNT),
    }


def run_reclab(steps: int, world: str = WORLD) -> dict[str, Run]:
    """Run RecLab's recommenders. Raise NotApplicable if RecLab cannot be installed."""
    installs = [["--only-binary", ":all:", *RECLAB_REQUIREMENTS], ["--no-deps", "reclab==0.1.2"]]
    arguments = [world, steps, NEIGHBOR_COUNT, REGULARIZATION]
    return run_in_environment("reclab", installs, reclab_baseline.__file__, arguments)


def time_steps(recommender: Recommender, steps: int, world: str = WORLD) -> tuple[np.ndarray, float]:
    """Return the wall time of each step (recommend, step, update), and the mean rating."""
    environment = make(world)
    recommender.reset(*environment.reset())
    seconds, batches = zip(*(reclab_baseline.time_step(environment, recommender) for _ in range(steps)), strict=True)
    return np.array(seconds), float(np.concatenate([batch.rating for batch in batches]).mean())


def compare_slates(recommender: PredictRecommender, run: Run) -> Row:
    """Replay RecLab's ratings, and count its recommendations that equal ours, that tie with ours, and that differ."""

    def to_mapping(rows: list[Any]) -> dict[Any, Any]:
        return {(user, item): (rating, None) for user, item, rating in rows}

    n_users, n_items = run["shape"]
    recommender.reset(range(n_users), range(n_items), to_mapping(run["initial_ratings"]))
    counts = {"same item": 0, "tied item": 0, "other item": 0}
    for rows in run["ratings"]:
        users, reclab_items, _ = map(np.array, zip(*rows, strict=True))
        our_items = recommender.recommend(users.tolist())[0][:, 0]
        engine = vars(recommender)["engine"]  # Its scores are not clipped, which would create ties.
        score_gaps = engine.score_pairs(users, our_items) - engine.score_pairs(users, reclab_items)
        is_same, is_tied = our_items == reclab_items, np.abs(score_gaps) <= TIE_TOLERANCE
        for name, mask in zip(counts, (is_same, is_tied & ~is_same, ~is_tied), strict=True):
            counts[name] += int(mask.sum())
        recommender.update(ratings=to_mapping(rows))
    return counts


def time_bayesian_run(steps: int = 500, world: str = WORLD) -> dict[str, float]:
    """Return the seconds and the mean rating of a run of `fm` with mcmc, including the environment's creation."""
    recommender = LibFM(method="mcmc", num_two_way_factors=FACTORS)
    time_steps(recommender, 3, WARM_UP_WORLD)
    start_time = time.perf_counter()
    _, mean_rating = time_steps(recommender, steps, world)
    return {"steps": steps, "seconds": time.perf_counter() - start_time, "mean rating": mean_rating}
