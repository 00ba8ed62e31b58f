"""External validation: the course's real history, and a comparison with myFM in other environments."""

import contextlib
import io
import json
from collections.abc import Callable
from types import ModuleType
from typing import Any

import httpx
import numpy as np
from scipy import sparse

from recbook.ai316.environments import Environment, Response
from recbook.ai316.sampler.engine import OrdinalSampler
from recbook.data.columns import from_columns
from recbook.data.downloads import get_data_directory
from recbook.data.ratings import Ratings

REAL_HISTORY_PATH = "ai316/env1_reset_history.json"
TEST_SIZE = 1000
THINNING = 5  # myFM predicts with every fifth sample.


def load_real_history() -> Response | None:
    """Load one reset of the course's 2019 server from RECBOOK_DATA, if present. It has no license to redistribute."""
    path = get_data_directory() / REAL_HISTORY_PATH
    return json.loads(path.read_bytes()) if path.is_file() else None


def split_history(history: Response, seed: int) -> tuple[Ratings, Ratings]:
    """Split a history into a training set and `TEST_SIZE` random test ratings."""
    users, items, values = (history[f"{name}_history"] for name in ("user", "item", "rating"))
    ratings = from_columns(users, items, values, variables=history.get("variables_history"), feedback="ratings")
    order = np.random.default_rng(seed).permutation(len(ratings))
    return ratings.take(order[TEST_SIZE:]), ratings.take(order[:TEST_SIZE])


def request_api_predictions(client: httpx.Client, train: Ratings, test: Ratings) -> np.ndarray:
    """Post `train` to /train, then query /predict for each pair of `test`."""
    body = {f"{name}_history": column.tolist() for name, column in train.to_frame().items()}
    client.post("train", json=body).raise_for_status()
    pairs = test.to_frame()[["user", "item"]].to_dict("records")
    return np.array([client.get("predict", params=pair).raise_for_status().json()["rating"] for pair in pairs])


def evaluate_myfm(
    import_myfm: Callable[[], ModuleType], train: Ratings, test: Ratings, rank: int, sweeps: int
) -> dict[str, float]:
    """Return the MSE of myFM's ordered probit after a twelfth, a third and all of `sweeps`. A third is burn-in.

    Its settings were chosen on validation ratings. The chain's length matters most, because it mixes slowly where there
    is little noise. With a long chain the true `rank` beats larger ones, and linear terms help only with variables.
    """

    def build_design_matrix(ratings: Ratings) -> sparse.csr_matrix:
        ids = (ratings.user, ratings.n_users), (ratings.item, ratings.n_items)
        blocks = [sparse.eye_array(size, format="csr")[indices] for indices, size in ids]
        return sparse.csr_matrix(sparse.hstack(blocks + ([] if ratings.variables is None else [ratings.variables])))

    levels, level_indices = np.unique(np.asarray(train.rating), return_inverse=True)
    groups = [*train.shape] + ([] if train.variables is None else [train.variables.shape[1]])
    options = {"init_stdev": 0.3, "fit_linear": False} if train.variables is None else {}
    test_matrix, predictions = build_design_matrix(test), []

    def record_sweep(sweep: int, sample: Any, *_: object) -> tuple[bool, None]:
        if sweep % THINNING == 0:
            predictions.append(sample.oprobit_predict_proba(test_matrix, [], 0) @ levels)
        return False, None

    with contextlib.redirect_stderr(io.StringIO()):  # Its progress bar cannot be disabled.
        import_myfm().MyFMOrderedProbit(rank, **options).fit(
            build_design_matrix(train),
            level_indices,
            n_iter=sweeps,
            n_kept_samples=1,
            group_shapes=groups,
            callback=record_sweep,
        )
    return {
        f"myFM, {count:,} sweeps": compute_mse(
            np.mean(predictions[count // THINNING // 3 : count // THINNING], axis=0), test
        )
        for count in (sweeps // 12, sweeps // 3, sweeps)
    }


def compare_with_myfm(
    import_myfm: Callable[[], ModuleType], env: int, seed: int, settings: dict[str, Any], sweeps: int
) -> dict[str, float]:
    """Return the test MSE of the sampler, which is given no setting of the environment, and of myFM."""
    environment = Environment(env, seed, **settings)
    train, test = split_history(environment.reset(), seed)
    predictions = OrdinalSampler().fit(train).predict_by_index(test.user, test.item, None, test.variables)
    myfm_mse = evaluate_myfm(import_myfm, train, test, environment.settings.rank, sweeps)
    return {"recbook": compute_mse(predictions, test)} | myfm_mse


def compute_mse(predictions: np.ndarray, test: Ratings) -> float:
    return float(np.mean((predictions - test.rating) ** 2))
