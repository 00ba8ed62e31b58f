"""Benchmark `knn`, `rp3beta`, `slim` and `bpr` against implicit and irspack: the time of a fit to equal accuracy.

Both libraries follow one procedure, on validation data. A *budget* is a number of iterations or of neighbors.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import recbook as rb
from recbook.data.columns import from_columns
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.top_n import select_top_per_row
from study.benchmarks import libraries
from study.benchmarks.libraries import ScoreFunction
from study.benchmarks.timing import Row, build_limit_row, build_speedup_row, get_peak_gigabytes, measure_seconds

TARGET_SPEEDUP = 2
TARGET_FRACTION = 0.98
REPEAT_COUNT = 3
EVALUATED_USER_COUNT = 2000
LIST_LENGTH = 10
NEIGHBOR_BUDGETS = (5, 10, 20, 50, 100, 200)

type Params = dict[str, Any]


class Parts(NamedTuple):
    train: Ratings
    validation: Ratings
    test: Ratings


class Library(NamedTuple):
    name: str
    fit: Callable[..., ScoreFunction]
    grid: list[Params]


class Benchmark(NamedTuple):
    budget_name: str
    budgets: tuple[int, ...]
    baseline: Library
    recbook_grid: list[Params]


@dataclass(frozen=True)
class Trial:
    params: Params
    seconds: float
    ndcg: float


def split_randomly(data: Ratings, seed: int = 0) -> Parts:
    """Split the interactions 80/10/10, without their values."""
    draws = np.random.default_rng(seed).choice(3, len(data), p=[0.8, 0.1, 0.1])
    return Parts(*(replace(data, rating=None).take(draws == part) for part in range(3)))


def define_benchmark(kind: str, train: Ratings) -> Benchmark:
    """Return the budgets and the two grids, which have equal sizes. Equal models get the same grid."""
    if kind == "knn":
        baseline = Library("implicit", libraries.fit_implicit_cosine, [{}])
        return Benchmark("neighbours", NEIGHBOR_BUDGETS, baseline, [{}])
    if kind == "rp3beta":
        grid = [{"alpha": alpha, "beta": beta} for alpha, beta in ((0.4, 0.15), (0.5, 0.3), (0.7, 0.1), (0.7, 0.5))]
        # irspack's alpha has no effect on binary data, so its grid varies normalize_weight instead.
        pairs = (0.01, False), (0.3, False), (0.1, True), (0.5, True)
        baseline_grid = [{"beta": beta, "normalize_weight": is_normalized} for beta, is_normalized in pairs]
        baseline = Library("irspack", libraries.fit_irspack_rp3beta, baseline_grid)
        return Benchmark("neighbours", NEIGHBOR_BUDGETS, baseline, grid)
    if kind == "slim":
        penalties = (0.3, 30), (1, 100), (1, 300), (3, 200)
        grid = [{"alpha": (l1 + l2) / train.n_users, "l1_ratio": l1 / (l1 + l2), "tol": 0.0} for l1, l2 in penalties]
        return Benchmark("max_iter", (1, 2, 3, 5), Library("irspack", libraries.fit_irspack_slim, grid), grid)
    # implicit's step size is constant, and ours decays to 0, so its best rates are lower.
    baseline_grid, grid = (
        [{"learning_rate": rate, "regularization": penalty} for rate in rates for penalty in (0.005, 0.03)]
        for rates in ((0.005, 0.02, 0.08), (0.03, 0.12, 0.48))
    )
    baseline = Library("implicit", libraries.fit_implicit_bpr, baseline_grid)
    plain_grid = [params | {"negatives": 1} for params in grid]
    return Benchmark("iterations", (2, 3, 5, 8, 12, 20, 30, 45, 70, 100), baseline, plain_grid)


def compute_ndcg(score: ScoreFunction, train: Ratings, test: Ratings) -> float:
    """Compute NDCG@10 on a fixed sample of users, in the same way for every library."""
    users = np.flatnonzero((test.histories.counts > 0) & (train.histories.counts > 0))
    users = np.random.default_rng(0).permutation(users)[:EVALUATED_USER_COUNT]
    tie_break_ranks = np.random.default_rng(0).permutation(train.n_items).astype(np.int32)
    discounts = 1 / np.log2(np.arange(LIST_LENGTH) + 2)

    def compute_block(histories: Histories) -> np.ndarray:
        scores = np.ascontiguousarray(score(histories), np.float32)
        scores[histories.row_indices, histories.csr_index.indices] = -np.inf
        lists = select_top_per_row(scores, LIST_LENGTH, tie_break_ranks)[0]
        hits = test.seen[np.repeat(np.asarray(histories.rows), LIST_LENGTH), lists.ravel()].reshape(lists.shape)
        ideal_lengths = np.minimum(test.histories.counts[histories.rows], LIST_LENGTH)
        return hits * (lists >= 0) @ discounts / discounts.cumsum()[ideal_lengths - 1]

    blocks = np.array_split(users, len(users) // 100 + 1)
    return float(np.concatenate([compute_block(train.histories.take(block)) for block in blocks]).mean())


class Search:
    """The validation trials of one library. Each setting runs at the largest budget, and the best at all budgets."""

    def __init__(self, library: Library, benchmark: Benchmark, parts: Parts) -> None:
        self.library, self.benchmark, self.parts = library, benchmark, parts
        self.trials: dict[tuple[int, int], Trial] = {}
        best_index = max(range(len(library.grid)), key=lambda index: self.run_trial(index, benchmark.budgets[-1]).ndcg)
        for budget in benchmark.budgets:
            self.run_trial(best_index, budget)
        self.best_ndcg = max(trial.ndcg for trial in self.trials.values())

    def run_trial(self, grid_index: int, budget: int) -> Trial:
        if (grid_index, budget) not in self.trials:
            params, scorers = self.library.grid[grid_index] | {self.benchmark.budget_name: budget}, []
            seconds = measure_seconds(lambda: scorers.append(self.library.fit(self.parts.train, **params)))
            ndcg = compute_ndcg(scorers[0], self.parts.train, self.parts.validation)
            self.trials[grid_index, budget] = Trial(params, seconds, ndcg)
        return self.trials[grid_index, budget]

    def find_fastest(self, target_ndcg: float) -> Trial:
        """Return the fastest trial that reaches `target_ndcg`. Each setting tries every budget that could be faster."""
        fastest = min((trial for trial in self.trials.values() if trial.ndcg >= target_ndcg), key=attrgetter("seconds"))
        for grid_index in range(len(self.library.grid)):
            for budget in self.benchmark.budgets:
                trial = self.run_trial(grid_index, budget)
                if trial.seconds >= fastest.seconds:
                    break
                if trial.ndcg >= target_ndcg:
                    fastest = trial
        return fastest


def run_benchmark(kind: str, parts: Parts, data_name: str) -> tuple[Row, list[Row]]:
    """Return the row of the speed-up, and a row for each library with its chosen parameters and its accuracy."""
    benchmark, train = define_benchmark(kind, parts.train), parts.train
    recbook = Library("recbook", partial(libraries.fit_recbook, kind), benchmark.recbook_grid)
    pair, budget_name = (benchmark.baseline, recbook), benchmark.budget_name
    for library in pair:
        library.fit(train.sample(users=100), **{budget_name: 1})  # imports it, and loads its kernels
    searches = [Search(library, benchmark, parts) for library in pair]
    target_ndcg = TARGET_FRACTION * min(search.best_ndcg for search in searches)
    chosen, durations, details = [], [], []
    for search in searches:
        library, trial = search.library, search.find_fastest(target_ndcg)
        fit = partial(library.fit, train, **trial.params)
        chosen.append(trial.params)
        durations.append(measure_seconds(fit, REPEAT_COUNT))
        details.append(
            {
                "job": f"{kind}, {data_name}",
                "library": library.name,
                "parameters": ", ".join(f"{name}={value:.3g}" for name, value in trial.params.items()),
                "best validation": search.best_ndcg,
                "validation": trial.ndcg,
                "test": compute_ndcg(fit(), train, parts.test),
            }
        )
    equal_budget_params = chosen[1] | {budget_name: chosen[0][budget_name]}
    equal_budget_seconds = measure_seconds(partial(recbook.fit, train, **equal_budget_params), REPEAT_COUNT)
    row = build_speedup_row(f"{kind}, {data_name}", benchmark.baseline.name, durations[0], durations[1], TARGET_SPEEDUP)
    return row | {"at equal budget": durations[0] / equal_budget_seconds}, details


def run_knn_benchmarks(data: Ratings, data_name: str, neighbours: int = 100) -> list[Row]:
    """Time the fit and every user's top 10, with the same number of neighbors in both libraries."""
    engine, model = rb.engine("knn", neighbours=neighbours), libraries.create_implicit_cosine(data, neighbours)
    engine.fit(data).recommend(data.people.ids)
    matrix, users = sparse.csr_matrix(data.seen, dtype=float), np.arange(data.n_users)
    jobs = {
        "fit": (lambda: libraries.create_implicit_cosine(data, neighbours), lambda: engine.fit(data)),
        "top 10 for every user": (lambda: model.recommend(users, matrix), lambda: engine.recommend(data.people.ids)),
    }
    return [
        build_speedup_row(
            f"knn {job}, {data_name}",
            "implicit",
            measure_seconds(run_baseline, REPEAT_COUNT),
            measure_seconds(run_recbook, REPEAT_COUNT),
            TARGET_SPEEDUP,
        )
        for job, (run_baseline, run_recbook) in jobs.items()
    ]


def measure_knn_scaling(data: Ratings, copy_count: int) -> Row:
    """Time `knn` on disjoint copies of `data`, which multiply the users, the items and the co-occurrences alike."""
    offsets = np.arange(copy_count)[:, None]
    copies = from_columns((data.user + offsets * data.n_users).ravel(), (data.item + offsets * data.n_items).ravel())
    engine = rb.engine("knn").fit(copies)
    return {
        "copies": copy_count,
        "items": copies.n_items,
        "co-occurrences": int(np.square(copies.histories.counts, dtype=np.int64).sum()),
        "fit (s)": measure_seconds(lambda: engine.fit(copies), REPEAT_COUNT),
        "all lists (s)": measure_seconds(lambda: engine.recommend(copies.people.ids), REPEAT_COUNT),
    }


def time_sparse_ease(user_count: int | None = None) -> tuple[float, list[Row]]:
    """Return the default `sparse-ease`'s Recall@20 on Gowalla, and its time and memory. Call it in a new process.

    `user_count` restricts the data to the first users, for a quick run.
    """
    train, test = (rb.load(f"gowalla/{part}") for part in ("train", "test"))
    if user_count:
        train, test = (part.take(part.user < user_count).compact() for part in (train, test))
    rb.engine("sparse-ease").fit(train.sample(users=100)).recommend(train.sample(users=100).people.ids)
    engine = rb.engine("sparse-ease")
    fit_seconds = measure_seconds(lambda: engine.fit(train))
    lists = []
    list_seconds = measure_seconds(lambda: lists.append(engine.recommend(train.people.ids, n=20)))
    rows = [
        build_limit_row("sparse-ease: fit", fit_seconds),
        build_limit_row("sparse-ease: fit and every user's top 20", fit_seconds + list_seconds, 20),
        build_limit_row("sparse-ease: peak memory", get_peak_gigabytes(), 2, "GB"),
    ]
    targets = test.to_frame()
    hit_counts = lists[0].merge(targets, on=["user", "item"])["user"].value_counts()
    return float((hit_counts / targets["user"].value_counts()).fillna(0).mean()), rows
