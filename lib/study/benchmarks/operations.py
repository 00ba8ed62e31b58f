"""The duration of each public operation of every built-in engine."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import recbook as rb
from recbook.data.synthetic import generate_ratings
from study.benchmarks.timing import Row, measure_seconds

BATCH_SIZE = 500
NEW_RATING_COUNT = 10
HISTORY_LENGTH = 10
OPERATIONS = ["fit", "update", "recommend, batch", "recommend, one user", "recommend_for", "save", "load_engine"]
# The iterative engines whose default fit would take minutes in total.
REDUCED_PARAMS: dict[str, dict[str, Any]] = {
    "fm": {"iterations": 10},
    "llorma": {"epochs": 2},
    "als": {"iterations": 2},
    "slim": {"max_iter": 2},
    "bpr": {"iterations": 5, "update_iterations": 1},
    "transformer": {"epochs": 1, "update_epochs": 1},
    "autorec": {"epochs": 1, "update_epochs": 1},
    "cf-nade": {"epochs": 1, "update_epochs": 1},
}
REFUSALS = rb.InputError, rb.NotApplicable, rb.FitError


def time_engine(kind: str, data: rb.Ratings) -> Row:
    """Return the milliseconds of each of `OPERATIONS`, or the reason why `kind` refuses `data`."""
    engine = rb.engine(kind, **REDUCED_PARAMS.get(kind, {}))
    try:
        _time_operations(engine.clone_unfitted(), generate_ratings(users=60, items=40, ratings=900))  # Loads kernels.
        return {"engine": kind} | _time_operations(engine, data)
    except REFUSALS as error:
        return {"engine": kind, "refusal": str(error)}


def _time_operations(engine: rb.Engine, data: rb.Ratings) -> Row:
    rng = np.random.default_rng(0)
    is_new = np.isin(np.arange(len(data)), rng.choice(len(data), NEW_RATING_COUNT, replace=False))
    training, new_ratings = data.take(~is_new), data.take(is_new)
    users = rng.permutation(data.people.ids)[:BATCH_SIZE]
    liked = data.catalogue.ids[np.argsort(-data.item_counts)[:HISTORY_LENGTH]].tolist()
    with TemporaryDirectory() as directory:
        path = Path(directory, "engine")
        seconds = {
            "fit": measure_seconds(lambda: engine.fit(training)),
            "recommend, one user": measure_seconds(lambda: engine.recommend(users[0]), repeats=3),
            "recommend_for": measure_seconds(lambda: engine.recommend_for(liked), repeats=3),
            "recommend, batch": measure_seconds(lambda: engine.recommend(users)),
            "save": measure_seconds(lambda: engine.save(path)),
            "load_engine": measure_seconds(lambda: rb.load_engine(path)),
            "update": measure_seconds(lambda: engine.update(new_ratings)),
        }
    return {operation: 1000 * seconds[operation] for operation in OPERATIONS}
