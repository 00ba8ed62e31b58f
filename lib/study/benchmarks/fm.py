"""Benchmark `fm` against myFM and Surprise's SVD++, and on two threads against one.

The baselines' settings are the best that we found on a tenth of a training part of ml-100k.
"""

import io
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from functools import partial
from types import ModuleType
from typing import Any, override

import numba
import numpy as np
from scipy import sparse

import recbook as rb
from recbook.algorithms.fm.features import Design, build_effects, find_feature_groups
from recbook.algorithms.fm.state import find_levels
from recbook.core.engine import Engine
from recbook.core.state import declare_engine
from recbook.data.ratings import Ratings
from recbook.data.splits import Split
from recbook.errors import import_extra
from study.benchmarks.knn import to_surprise_sets
from study.benchmarks.timing import Row, build_speedup_row, measure_seconds

ITERATION_COUNTS = (2, 3, 5, 8, 12, 20, 30, 45, 70, 100, 150)
RMSE_TOLERANCE = 0.002  # A target this far above a baseline's best RMSE is at the start of its plateau.
MYFM_OMITTED_EFFECTS = ("user's second", "item's quarter")  # Without them myFM is more accurate, and a third faster.
SVDPP_PARAMS = {"n_factors": 20, "lr_all": 0.015, "reg_all": 0.02, "init_std_dev": 0.02}


def import_myfm() -> ModuleType:
    return import_extra("myfm", "bench")


@declare_engine
class MyFm(Engine):
    """myFM's ordered probit, on those of `fm`'s features that help it, in relation blocks, with a prior for each group.

    Its samples would take gigabytes, so the chain runs once the test pairs are known, and keeps only predictions.
    """

    factors: int = 10
    iterations: int = 300

    predicts_ratings = True

    @override
    def learn(self, ratings: Ratings) -> None:
        self.groups = find_feature_groups(ratings, ("implicit", "attributes", "time", "sittings"))

    @override
    def score_pairs(self, users: np.ndarray, items: np.ndarray, times: Any = None, variables: Any = None) -> np.ndarray:
        return _average_sweeps(self.run_chain((users, items), times)[0], self.iterations)

    def run_chain(self, pairs: tuple[np.ndarray, np.ndarray], times: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return each sweep's predictions, and the cumulative seconds of fitting at its end."""
        myfm, design = import_myfm(), Design(self.data, self.groups, None)
        train, test = [sparse.csr_array((len(design.ratings), 0))], [sparse.csr_array((len(pairs[0]), 0))]
        test_effects = build_effects(self.groups, None, pairs, times, None)
        is_known = np.ones(len(design.ratings), bool)
        for train_effect, test_effect in zip(design.effects, test_effects, strict=True):
            if train_effect.name in MYFM_OMITTED_EFFECTS:
                continue
            train.append(_encode_one_hot(is_known, design.levels[train_effect.name], len(train_effect.keys)))
            test.append(_encode_one_hot(*find_levels(train_effect.keys, test_effect.keys), len(train_effect.keys)))
        side_blocks = [
            [sparse.eye_array(len(side)), *(matrix.T for name, matrix in side.features.items() if name != "constant")]
            for side in design.axes
        ]
        train_blocks, test_blocks = (
            [
                myfm.RelationBlock(indices, _stack_columns(side))
                for indices, side in zip(index_pair, side_blocks, strict=True)
            ]
            for index_pair in (design.pairs, pairs)
        )
        levels, classes = np.unique(design.ratings, return_inverse=True)
        test_features, start_time = _stack_columns(test), time.perf_counter()
        predictions: list[np.ndarray] = []
        durations: list[float] = []

        def record_sweep(sweep: int, sample: Any, *_: object) -> tuple[bool, None]:
            nonlocal start_time
            durations.append(time.perf_counter() - start_time)
            predictions.append(sample.oprobit_predict_proba(test_features, test_blocks, 0) @ levels)
            start_time = time.perf_counter()
            return False, None

        group_sizes = [block.shape[1] for block in (*train[1:], *side_blocks[0], *side_blocks[1])]
        model = myfm.MyFMOrderedProbit(self.factors, random_seed=self.seed)
        with redirect_stderr(io.StringIO()):  # hides myFM's progress bar
            options = {
                "n_iter": self.iterations,
                "n_kept_samples": 1,
                "group_shapes": group_sizes,
                "callback": record_sweep,
            }
            model.fit(_stack_columns(train), classes, train_blocks, **options)
        return np.array(predictions), np.cumsum(durations)


def _encode_one_hot(is_known: np.ndarray, column_indices: np.ndarray, column_count: int) -> sparse.csr_array:
    coordinates = np.flatnonzero(is_known), column_indices
    return sparse.csr_array((np.ones(len(column_indices)), coordinates), shape=(len(is_known), column_count))


def _stack_columns(columns: list[Any]) -> sparse.csr_matrix:
    return sparse.csr_matrix(sparse.hstack(columns), dtype=np.float64)


def _average_sweeps(predictions: np.ndarray, sweep_count: int) -> np.ndarray:
    """Average the first `sweep_count` sweeps after myFM's default burn-in of five, which beats a longer one."""
    return predictions[min(5, sweep_count // 2) : sweep_count].mean(axis=0)


def _compute_rmse(predictions: np.ndarray, test: Ratings) -> float:
    return float(np.sqrt(np.mean((predictions - test.rating) ** 2)))


@contextmanager
def _limit_threads(thread_count: int) -> Iterator[None]:
    previous_count = numba.get_num_threads()
    numba.set_num_threads(thread_count)
    try:
        yield
    finally:
        numba.set_num_threads(previous_count)


def _build_point(iterations: int, seconds: float, predictions: np.ndarray, test: Ratings) -> Row:
    return {"iterations": iterations, "seconds": seconds, "RMSE": _compute_rmse(predictions, test)}


def measure_myfm_curve(split: Split, iteration_counts: Sequence[int]) -> list[Row]:
    """Measure myFM's RMSE and seconds after each count. The seconds exclude building its features."""
    test, engine = split.test, MyFm(iterations=max(iteration_counts)).fit(split.train)
    predictions, seconds = engine.run_chain((test.user, test.item), test.timestamp)
    return [
        _build_point(count, seconds[count - 1], _average_sweeps(predictions, count), test) for count in iteration_counts
    ]


def measure_svdpp_curve(split: Split, iteration_counts: Sequence[int]) -> list[Row]:
    """Measure the RMSE and the seconds of one SVD++ fit for each count."""
    curve, (train, test) = [], to_surprise_sets(split.train, split.test)
    for count in iteration_counts:
        model = import_extra("surprise", "bench").SVDpp(
            n_epochs=count, cache_ratings=True, random_state=0, **SVDPP_PARAMS
        )
        seconds = measure_seconds(partial(model.fit, train))
        curve.append(_build_point(count, seconds, np.array([result.est for result in model.test(test)]), split.test))
    return curve


def measure_fm_curve(split: Split, iteration_counts: Sequence[int], **params: Any) -> list[Row]:
    """Measure the RMSE and the seconds of one `fm` fit on one thread for each count. Features are included."""
    rb.engine("fm", iterations=20, **params).fit(split.train)  # loads the kernels
    curve, test = [], split.test
    for count in iteration_counts:
        engine = rb.engine("fm", iterations=count, **params)
        with _limit_threads(1):
            seconds = measure_seconds(partial(engine.fit, split.train))
        curve.append(_build_point(count, seconds, engine.predict_by_index(test.user, test.item, test.timestamp), test))
    return curve


def compare_curves(baseline: str, baseline_curve: list[Row], fm_curve: list[Row], target: float) -> list[Row]:
    """Compare the times to the first point within `RMSE_TOLERANCE` of the baseline's best, and those of one sweep."""
    rmse = min(point["RMSE"] for point in baseline_curve) + RMSE_TOLERANCE

    def find_seconds(curve: list[Row]) -> float:
        return next((point["seconds"] for point in curve if point["RMSE"] <= rmse), math.inf)

    def compute_slope(curve: list[Row]) -> float:
        return (curve[-1]["seconds"] - curve[0]["seconds"]) / (curve[-1]["iterations"] - curve[0]["iterations"])

    job = f"fm, to equal RMSE ({rmse:.4f})"
    return [
        build_speedup_row(job, baseline, find_seconds(baseline_curve), find_seconds(fm_curve), target),
        build_speedup_row("fm, one sweep", baseline, compute_slope(baseline_curve), compute_slope(fm_curve)),
    ]


def compare_thread_counts(data: Ratings, iterations: int) -> Row:
    """Time a whole fit on one thread and on two, once each. Load the kernels first."""
    if numba.get_num_threads() < 2:
        raise rb.NotApplicable("numba has only one thread.")

    rb.engine("fm", iterations=1).fit(data)  # fills the caches of `data`

    def time_fit(thread_count: int) -> float:
        with _limit_threads(thread_count):
            return measure_seconds(lambda: rb.engine("fm", iterations=iterations).fit(data))

    return build_speedup_row(f"fm, {iterations} sweeps of {data.name}", "one thread", time_fit(1), time_fit(2), 1.6)
