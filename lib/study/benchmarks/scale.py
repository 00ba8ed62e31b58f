"""Time and memory on a synthetic data set of ml-20m's size. Call a job in a subprocess to measure its memory."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import recbook as rb
from recbook.data.ratings import Ratings
from recbook.data.splits import leave_one_out
from recbook.data.synthetic import generate_ratings
from recbook.errors import import_extra
from recbook.numerics.parallel import get_thread_count, limit_blas_threads
from recbook.offline.significance import summarise
from recbook.offline.tasks import compute_ranking_metrics
from study.benchmarks.timing import Row, build_limit_row, build_speedup_row, get_peak_gigabytes, measure_seconds


def run_in_subprocess(function: Callable[..., Any], *arguments: object) -> Any:
    """Call `function` in a new process, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_loading(directory: Path, use_pandas: bool) -> tuple[float, float]:
    """Return the seconds and peak GB. Both index the ids; recbook also validates, deduplicates and reads titles."""

    def load_with_pandas() -> object:
        frame = pd.read_csv(directory / "ratings.csv")
        return pd.factorize(frame["userId"], sort=True), pd.factorize(frame["movieId"], sort=True)

    return measure_seconds(
        load_with_pandas if use_pandas else lambda: rb.load(directory), repeats=2
    ), get_peak_gigabytes()


def time_full_ease(directory: Path) -> list[Row]:
    """Time `ease` on the whole catalog: the fit, every user's list, and each library call."""
    data, engine = rb.load(directory), rb.engine("ease", most_items=None)
    fit_seconds, gigabytes = measure_seconds(lambda: engine.fit(data)), get_peak_gigabytes()
    recommend_seconds = measure_seconds(lambda: engine.recommend(data.people.ids))
    rows = [
        build_limit_row("ease: fit", fit_seconds, 240),
        build_limit_row("ease: peak memory of the fit", gigabytes, 4.5, "GB"),
    ]
    return [*rows, build_limit_row("ease: every user's top 10", recommend_seconds, 90), *time_library_calls(engine)]


def time_library_calls(engine: rb.Engine) -> list[Row]:
    """Measure the median latency of each call on a fitted engine, and time saving and loading it."""
    from recbook.agent import RecClient

    data, rng = engine.data, np.random.default_rng(7)
    users, items = rng.choice(data.people.ids, 1000), rng.choice(data.catalogue.ids, 1000)
    client = RecClient(data, engine=engine, llm=None, state=None)
    calls: dict[str, Callable[[int], object]] = {
        "recommend, one user": lambda index: engine.recommend(users[index]),
        "recommend, 100 users": lambda index: engine.recommend(users[index : index + 100]),
        "recommend_for, five items": lambda index: engine.recommend_for(items[index : index + 5]),
        "similar_items": lambda index: engine.similar_items(items[index]),
        "explain": lambda index: engine.explain(users[index], items[index]),
        "agent request": lambda index: client.recommend(int(users[index]), filters={"genre": "Drama"}, remember=False),
    }
    rows = []
    for job, call in calls.items():
        median = np.median([measure_seconds(partial(call, index)) for index in range(0, 900, 30)])
        rows.append(
            build_limit_row(f"{engine.kind}: {job}", 1000 * median, 50 if job == "agent request" else None, "ms")
        )
    with TemporaryDirectory() as directory:
        rows.append(
            build_limit_row(f"{engine.kind}: save", measure_seconds(lambda: engine.save(f"{directory}/engine")))
        )
        rows.append(
            build_limit_row(f"{engine.kind}: load", measure_seconds(lambda: rb.load_engine(f"{directory}/engine")))
        )
    return rows


def run_serving_benchmarks(data: Ratings) -> list[Row]:
    """Time the lists and leave-one-out metrics of every user. Each library gets the same 64 factors.

    With `binary=True` every score is a dot product, as in the baselines: no user gets the prior for only dislikes.
    """
    from implicit.cpu.als import AlternatingLeastSquares

    irspack, split = import_extra("irspack", "bench"), leave_one_out(data)
    engine: Any = rb.engine("ials", factors=64, iterations=3, binary=True).fit(split.train)
    train, test = sparse.csr_matrix(split.train.seen), sparse.csr_matrix(split.test.seen)
    with limit_blas_threads():
        model = AlternatingLeastSquares(factors=64, num_threads=get_thread_count())
    model.user_factors, model.item_factors = engine.user_factors, engine.item_factors

    def run_implicit() -> None:
        model.recommend(np.arange(data.n_users), train, N=10)

    def run_irspack() -> None:
        irspack.Evaluator(test, cutoff=10, n_threads=get_thread_count()).get_score(scorer)

    class FixedFactorRecommender(irspack.BaseRecommender):  # type: ignore[name-defined]
        def _learn(self) -> None:
            """Do nothing: the factors are already fitted."""

        def get_score(self, users: np.ndarray) -> np.ndarray:
            return engine.user_factors[users] @ engine.item_factors.T

        def get_score_block(self, begin: int, end: int) -> np.ndarray:
            return self.get_score(np.arange(begin, end))

    scorer, metrics = (
        FixedFactorRecommender(train),
        ["HR@10", "NDCG@10", "MRR@10", "Recall@10", "Precision@10", "Coverage@10"],
    )
    with limit_blas_threads():
        single_thread_blas_seconds = measure_seconds(
            run_implicit
        )  # as implicit advises; the faster of the two runs counts
    return [
        build_speedup_row(
            "Top 10 for every user",
            "implicit",
            min(single_thread_blas_seconds, measure_seconds(run_implicit)),
            measure_seconds(lambda: engine.recommend(data.people.ids), 2),
            3,
        ),
        build_speedup_row(
            "Leave-one-out metrics for every user",
            "irspack",
            measure_seconds(run_irspack),
            measure_seconds(lambda: compute_ranking_metrics(engine, split, metrics), 2),
            4,
        ),
    ]


def time_resampling(user_count: int) -> float:
    """Time a paired test of two engines on 2,000 resamples."""
    hits = np.random.default_rng(0).random(2 * user_count) < 0.2
    values = pd.DataFrame(
        {"engine": np.repeat(["a", "b"], user_count), "user": np.tile(np.arange(user_count), 2), "HR": hits}
    )
    return measure_seconds(lambda: summarise(values, ["HR"], "a", resamples=2000), repeats=2)


def time_study_steps(directory: Path) -> list[Row]:
    """Time each step of a study. The catalog is fixed, so the work is proportional to the rating count."""
    outputs: dict[str, Any] = {}
    steps: dict[str, Callable[[], object]] = {
        "load": lambda: rb.load(directory),
        "split": lambda: leave_one_out(outputs["load"]),
        "fit ials": lambda: rb.engine("ials", factors=64).fit(outputs["split"].train),
        "rank every user": lambda: compute_ranking_metrics(outputs["fit ials"], outputs["split"], ["HR@10", "NDCG@10"]),
    }
    rb.compare(generate_ratings(300, 120, 6000), ["ials"])  # loads the kernels
    rows = []
    for name, step in steps.items():
        start_time = time.perf_counter()
        outputs[name] = step()
        seconds = time.perf_counter() - start_time
        rows.append(
            {"step": name, "ratings": len(outputs["load"]), "seconds": seconds, "peak GB": get_peak_gigabytes()}
        )
    return rows
