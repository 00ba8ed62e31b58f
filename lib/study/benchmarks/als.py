"""Benchmark `ials` against implicit and irspack, on one loss function and with one stopping rule."""

import time
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import recbook as rb
from recbook.data.ratings import Ratings
from recbook.errors import import_extra
from recbook.numerics.parallel import get_thread_count, limit_blas_threads, map_blocks
from study.benchmarks.timing import Row, build_speedup_row, measure_seconds

TARGET_ITERATIONS, MAX_ITERATIONS = 10, 20
MIN_TIMED_ITERATIONS = 5

type Settings = dict[str, Any]
type Trace = Iterator[tuple[float, np.ndarray, np.ndarray]]
"""For 1, 2, ... iterations: the seconds of the whole fit, set-up included, and the user and item factors."""


class Problem(NamedTuple):
    """A loss function: every rating of `data` has the confidence `alpha`."""

    data: Ratings
    factors: int
    alpha: float = 3.0
    regularization: float = 25.0

    def compute_loss(self, user_factors: np.ndarray, item_factors: np.ndarray) -> float:
        """Compute Σ confidence·(preference − score)² over all pairs, plus the penalty, per rating."""
        data = self.data

        def sum_observed_loss(start: int, stop: int) -> float:
            scores = np.vecdot(user_factors[data.user[start:stop]], item_factors[data.item[start:stop]]).astype(float)
            return float((self.alpha * (1 - scores) ** 2 - scores**2).sum())

        with limit_blas_threads():  # Idle BLAS threads would spin during the next timed iteration.
            user_gram, item_gram = (
                array.T @ array for array in (user_factors.astype(float), item_factors.astype(float))
            )
        penalty = self.regularization * np.trace(user_gram + item_gram)
        observed_loss = sum(map_blocks(sum_observed_loss, len(data), 4096))
        return float(observed_loss + (user_gram * item_gram).sum() + penalty) / len(data)


def _trace_ials(problem: Problem, settings: Settings) -> Trace:
    """Fit from scratch for each count, because the last iteration of a fit differs from the others."""
    params = {"factors": problem.factors, "alpha": problem.alpha, "regularization": problem.regularization}
    rb.engine("ials", iterations=1, **params).fit(problem.data.take(np.arange(100)))  # loads the kernel
    for iterations in count(1):
        engine: Any = rb.engine("ials", binary=True, iterations=iterations, **params, **settings)
        start_time = time.perf_counter()
        engine.fit(problem.data)
        yield time.perf_counter() - start_time, engine.user_factors, engine.item_factors


def _trace_implicit(problem: Problem, settings: Settings) -> Trace:
    """Continue the fit by one iteration at a time. Only the first call's set-up is counted."""
    with limit_blas_threads():
        model = import_extra("implicit.cpu.als", None).AlternatingLeastSquares(
            problem.factors,
            problem.regularization,
            problem.alpha,
            iterations=1,
            num_threads=get_thread_count(),
            random_state=42,
        )
    vars(model).update(settings)  # `cg_steps` is an attribute, and not an argument.
    matrix, durations = sparse.csr_matrix(problem.data.seen), []

    def run_iteration() -> None:
        with limit_blas_threads():
            model.fit(matrix, show_progress=False, callback=lambda _index, seconds, _loss: durations.append(seconds))

    first_seconds = measure_seconds(run_iteration)
    while True:
        yield first_seconds + sum(durations[1:]), model.user_factors, model.item_factors
        run_iteration()


def _trace_irspack(problem: Problem, settings: Settings) -> Trace:
    # irspack adds alpha0 to a rated pair's weight, so this is the same loss divided by alpha - 1.
    scale = problem.alpha - 1
    params = {"alpha0": 1 / scale, "reg": problem.regularization / scale, "nu": 0, "loss_type": "ORIGINAL", **settings}
    model = import_extra("irspack", "bench").IALSRecommender(
        sparse.csr_matrix(problem.data.seen), n_components=problem.factors, n_threads=get_thread_count(), **params
    )
    seconds = measure_seconds(model.start_learning)
    while True:
        with limit_blas_threads():
            seconds += measure_seconds(model.run_epoch)
        yield seconds, model.get_user_embedding(), model.get_item_embedding()


class Library(NamedTuple):
    """A library's solver settings, by label. The first is its default."""

    trace_fit: Callable[[Problem, Settings], Trace]
    solvers: dict[str, Settings]

    @property
    def default_solver(self) -> str:
        return next(iter(self.solvers))


LIBRARIES = {
    "ials": Library(_trace_ials, {f"CG {steps}": {"steps": steps} for steps in (2, 1, 3)}),
    "implicit": Library(
        _trace_implicit, {f"CG {steps}": {"cg_steps": steps} for steps in (3, 2, 1)} | {"Cholesky": {"use_cg": False}}
    ),
    "irspack": Library(
        _trace_irspack,
        {f"CG {steps}": {"max_cg_steps": steps} for steps in (3, 2, 1)}
        | {"iALS++ 32": {"solver_type": "IALSPP", "ialspp_subspace_dimension": 32}}
        | {"Cholesky": {"solver_type": "CHOLESKY"}},
    ),
}


def _start_trace(problem: Problem, library: str, solver: str) -> Trace:
    return LIBRARIES[library].trace_fit(problem, LIBRARIES[library].solvers[solver])


def compute_target_loss(problem: Problem) -> float:
    """Compute the loss of implicit's default solver after `TARGET_ITERATIONS`, rounded up for its rounding error."""
    trace = _start_trace(problem, "implicit", LIBRARIES["implicit"].default_solver)
    _, *factors = next(islice(trace, TARGET_ITERATIONS - 1, None))
    return problem.compute_loss(*factors) * (1 + 1e-7)


def run_to_target(problem: Problem, trace: Trace, target_loss: float, timeout: float = np.inf) -> tuple[float, int]:
    """Return the seconds and iterations of the first fit with a loss of at most `target_loss`. The loss is not timed.

    The seconds are infinite if that needs more than `MAX_ITERATIONS`, or if an earlier fit exceeds `timeout`.
    """
    for iterations, (seconds, *factors) in enumerate(islice(trace, MAX_ITERATIONS), start=1):
        if problem.compute_loss(*factors) <= target_loss:
            return seconds, iterations
        if seconds > timeout:
            break
    return np.inf, iterations


def _time_solver(problem: Problem, library: str, solver: str, iterations: int, repeats: int) -> tuple[float, float]:
    """Return the seconds of a fit with `iterations`, and of one iteration without the set-up."""
    length = max(iterations, MIN_TIMED_ITERATIONS)
    runs = [[entry[0] for entry in islice(_start_trace(problem, library, solver), length)] for _ in range(repeats)]
    seconds = np.min(runs, axis=0)
    return float(seconds[iterations - 1]), float(seconds[-1] - seconds[0]) / (length - 1)


def time_library(problem: Problem, library: str, target_loss: float, repeats: int) -> Row:
    """Find the library's fastest solver to `target_loss` and time it again. Also time iterations of two others."""
    best_seconds, best_iterations, best_solver = np.inf, MAX_ITERATIONS, LIBRARIES[library].default_solver
    for solver in LIBRARIES[library].solvers:
        seconds, iterations = run_to_target(problem, _start_trace(problem, library, solver), target_loss, best_seconds)
        if seconds < best_seconds:
            best_seconds, best_iterations, best_solver = seconds, iterations, solver
    iterations_by_solver = {LIBRARIES[library].default_solver: 1, "CG 3": 1, best_solver: best_iterations}
    timings = {
        solver: _time_solver(problem, library, solver, iterations, repeats)
        for solver, iterations in iterations_by_solver.items()
    }
    return {
        "library": library,
        "solver": best_solver,
        "iterations": best_iterations,
        "reached": bool(np.isfinite(best_seconds)),
        "to target (s)": timings[best_solver][0],
        "iteration (s)": timings[best_solver][1],
        "default iteration (s)": timings[LIBRARIES[library].default_solver][1],
        "CG 3 iteration (s)": timings["CG 3"][1],
    }


def run_benchmarks(data: Ratings, factor_counts: tuple[int, ...] = (64, 128)) -> list[Row]:
    """Time each library's default solver to the target loss, once, at each of `factor_counts`."""
    rows = []
    for factors in factor_counts:
        problem = Problem(data, factors)
        target_loss = compute_target_loss(problem)
        results = {
            name: run_to_target(problem, _start_trace(problem, name, library.default_solver), target_loss)
            for name, library in LIBRARIES.items()
        }
        ials_seconds, ials_iterations = results.pop("ials")
        job = f"ials, {factors} factors, to implicit's loss ({ials_iterations} iterations)"
        for (name, (seconds, iterations)), target in zip(results.items(), (4, 2.5), strict=True):
            rows.append(build_speedup_row(job, f"{name} ({iterations} iterations)", seconds, ials_seconds, target))
    return rows
