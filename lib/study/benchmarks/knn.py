"""Benchmark the neighborhood engines against Surprise's."""

from typing import Any

import recbook as rb
from recbook.data.ratings import Ratings
from recbook.data.splits import split_k_fold
from recbook.errors import import_extra
from study.benchmarks.timing import Row, build_speedup_row, measure_seconds
from study.rankers import build_recagent_engines


def to_surprise_sets(train: Ratings, test: Ratings) -> tuple[Any, list[Any]]:
    """Convert a split to Surprise's training set and test set."""
    surprise, columns = import_extra("surprise", "bench"), ["user", "item", "rating"]
    dataset = surprise.Dataset.load_from_df(train.to_frame()[columns], surprise.Reader(rating_scale=train.scale))
    return dataset.build_full_trainset(), list(test.to_frame()[columns].itertuples(index=False, name=None))


def run_benchmarks(data: Ratings) -> list[Row]:
    """Time fitting and predicting the first of five folds. Only recbook's time includes the split and the bootstrap.

    Like KNNWithMeans, the preset averages the neighbors' ratings and fits no baseline of biases.
    """
    surprise = import_extra("surprise", "bench")
    fold = split_k_fold(data, first=1)[0]
    train, test = to_surprise_sets(fold.train, fold.test)

    def run_surprise() -> None:
        for user_based in (True, False):
            surprise.KNNWithMeans(sim_options={"user_based": user_based}, verbose=False).fit(train).test(test)

    engines = build_recagent_engines("user", "item")

    def run_recbook() -> object:
        return rb.compare(data, engines, "rating", first_folds=1).table

    run_recbook()  # loads the kernels
    recbook_seconds = measure_seconds(run_recbook)
    return [
        build_speedup_row(
            "One fold of user and item (RecAgent's)",
            "Surprise KNNWithMeans",
            measure_seconds(run_surprise),
            recbook_seconds,
            10,
        )
    ]
