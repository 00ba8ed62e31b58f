"""Benchmark the evaluation of a frame of lists against RecTools, which has its own environment for pandas 2."""

import tempfile
import time

import pandas as pd

import recbook as rb
from recbook.data.loading import locate_source
from recbook.data.ratings import Ratings
from study.benchmarks import rectools_baseline
from study.benchmarks.environments import run_in_environment
from study.benchmarks.timing import Row, build_limit_row, build_speedup_row, measure_seconds

CUTOFF, REPEATS = 20, 3
TIMED_METRICS = ["HR", "NDCG", "MRR", "MAP", "Recall", "Precision"]


def load_gowalla_split() -> tuple[Ratings, Ratings]:
    """Load LightGCN's training and test files."""
    directory = locate_source("gowalla")[0]
    return rb.load(directory / "train.txt", format="adjacency"), rb.load(directory / "test.txt", format="adjacency")


def run_benchmarks(split: tuple[Ratings, Ratings] | None = None) -> list[Row]:
    """Time six metrics of `popular`'s lists, on Gowalla by default. Raise NotApplicable without RecTools.

    Both libraries start from data in memory. recbook's times include aligning and checking the split and the lists.
    RecTools computes no interval, so the speed-up is that of the means; the limit includes the default bootstrap.
    """
    train, test = split or load_gowalla_split()
    lists = rb.engine("popular").fit(train).recommend(test.people.ids, CUTOFF)[["user", "item", "rank"]]

    def evaluate_lists(metrics: list[str] = TIMED_METRICS, resamples: int | None = 1) -> pd.Series:
        result = rb.compare(train, lists, split=(train, test), metrics=metrics, k=CUTOFF, resamples=resamples)
        return result.table.iloc[0]

    with tempfile.TemporaryDirectory() as directory:
        for name, frame in {"lists": lists, "train": train.to_frame(), "test": test.to_frame()}.items():
            frame.to_csv(f"{directory}/{name}.csv", index=False)
        arguments = [directory, CUTOFF, REPEATS]
        baseline = run_in_environment("rectools", [["rectools==0.19.0"]], rectools_baseline.__file__, arguments)
    means = evaluate_lists(list(baseline["values"]))
    largest_gap = max(abs(means[f"{name}@{CUTOFF}"] - value) for name, value in baseline["values"].items())
    start_cpu_time = time.process_time()
    seconds = measure_seconds(evaluate_lists, REPEATS)
    cpu_seconds = (time.process_time() - start_cpu_time) / REPEATS
    job, peer = f"Six metrics of {test.n_users:,} lists of {CUTOFF}", "RecTools 0.19.0"
    return [
        build_speedup_row(job, peer, baseline["seconds"], seconds, 2),
        build_speedup_row(f"{job}, in CPU time (our mean, its best)", peer, baseline["cpu_seconds"], cpu_seconds),
        build_limit_row(f"{job}, with intervals", measure_seconds(lambda: evaluate_lists(resamples=None), REPEATS), 1),
        build_limit_row(
            f"Largest difference from RecTools in {len(baseline['values'])} metrics", largest_gap, 1e-9, ""
        ),
    ]
