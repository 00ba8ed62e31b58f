"""The protocol registry. To add a protocol, add one `Protocol` record to `PROTOCOLS`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from recbook.data import splits
from recbook.data.ratings import Ratings
from recbook.data.splits import Split, Time
from recbook.errors import InputError
from recbook.offline.metrics import CAPPED_RECALL, METRICS, Metric
from recbook.offline.tasks import RANKING_TASK, RATING_TASK, Task

DEFAULT_SEED = 42
DEFAULT_FOLD_COUNT = 5
DEFAULT_TEST_FRACTION = 0.2
DEFAULT_CUT_COUNT, DEFAULT_ROLLING_FRACTION = 5, 0.5
MIN_VALIDATION_USERS = 2500
SPLIT_OPTIONS = frozenset({"seeds", "folds", "first_folds", "cutoff", "test_fraction", "cuts"})
RANKING_OPTIONS = frozenset({"k", "min_rating", "negatives"})


@dataclass(frozen=True)
class SplitOptions:
    """The arguments of one call of a splitter."""

    seed: int
    folds: int = DEFAULT_FOLD_COUNT
    first_folds: int | None = None
    test_fraction: float | None = None
    cutoffs: tuple[Time, ...] = ()
    cuts: int | None = None


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The definition of one offline protocol.

    Attributes
    ----------
    split_data : callable
        `split_data(data, options)` returns the splits for one seed. Tuning also applies it to each training part.
    describe_splits : callable
        `describe_splits(splits, options)` returns the beginning of the caption.
    split_validation : callable, optional
        Replaces `split_data` in tuning.
    filter_data : callable, optional
        Applied to the data once, before it is split.
    task : Task
        `RANKING_TASK` or `RATING_TASK`.
    options : frozenset of str
        The protocol-specific arguments of `compare` that apply. The others raise an error.
    default_seed : int
        The seed if the caller passes none.
    default_metrics, extra_command_metrics : tuple of str
        The metrics if the caller requests none, and those that `recbook eval` adds to them.
    metric_overrides : tuple of Metric
        Variants that replace the records of the same name in `METRICS`.
    has_cold_candidates : bool
        Whether the candidates of a caller's split are its test items that have no training rating.
    max_validation_splits : int
        The maximum number of validation splits that tuning averages to reach `MIN_VALIDATION_USERS` users.
    """

    split_data: Callable[[Ratings, SplitOptions], list[Split]]
    describe_splits: Callable[[list[Split], SplitOptions], str]
    split_validation: Callable[[Ratings, SplitOptions], list[Split]] | None = None
    filter_data: Callable[[Ratings], Ratings] | None = None
    task: Task = RANKING_TASK
    options: frozenset[str] = RANKING_OPTIONS | {"seeds"}
    default_seed: int = DEFAULT_SEED
    default_metrics: tuple[str, ...] = ("HR@10", "NDCG@10", "MRR@10", "Coverage@10", "Novelty@10")
    extra_command_metrics: tuple[str, ...] = ()
    metric_overrides: tuple[Metric, ...] = ()
    has_cold_candidates: bool = False
    max_validation_splits: int = 1

    @property
    def metrics(self) -> dict[str, Metric]:
        """The metrics that can be requested, by name."""
        records = (*METRICS.values(), *self.metric_overrides)
        return {metric.name: metric for metric in records if metric.task == self.task.name}

    def make_validation_splits(self, split: Split, split_index: int, test_fraction: float | None) -> list[Split]:
        """Apply the splitter to the training part of `split`, whose index is `split_index`."""
        if split.validation is not None:
            return [Split(split.train, split.validation, negatives=split.negatives, seed=split.seed)]
        train, split_data = split.train, self.split_validation or self.split_data
        split_count = int(np.clip(np.ceil(MIN_VALIDATION_USERS / train.n_users), 1, self.max_validation_splits))
        seeds = [1000 * (split_index + 1) + offset for offset in range(split_count)]
        options = [SplitOptions(seed, first_folds=1, test_fraction=test_fraction) for seed in seeds]
        return [replace(split_data(train, each)[0], negatives=split.negatives, seed=each.seed) for each in options]


def _split_at_one_time(data: Ratings, options: SplitOptions) -> list[Split]:
    if len(options.cutoffs) > 1:
        raise InputError(f"cutoff must be one time; got {len(options.cutoffs)}. The rolling protocol takes several.")
    if options.cutoffs:
        return splits.split_at_cutoffs(data, options.cutoffs)
    return [splits.split_at_time(data, options.test_fraction or DEFAULT_TEST_FRACTION)]


def _split_at_several_times(data: Ratings, options: SplitOptions) -> list[Split]:
    if options.cutoffs:
        return splits.split_at_cutoffs(data, options.cutoffs)
    cut_count = DEFAULT_CUT_COUNT if options.cuts is None else options.cuts
    return splits.split_rolling(data, cut_count, options.test_fraction or DEFAULT_ROLLING_FRACTION)


def _describe_folds(_: list[Split], options: SplitOptions) -> str:
    subset = "" if options.first_folds in (None, options.folds) else f"the first {options.first_folds} of "
    return f"Rating prediction on {subset}{options.folds} random folds"


def _describe_last_item_splits(last_item_splits: list[Split], _: SplitOptions) -> str:
    test_count = sum(len(split.test) for split in last_item_splits)
    tied_fraction = sum(split.tied_count for split in last_item_splits) / max(test_count, 1)
    return (
        "Leave-one-out, the latest rating of each user held out"
        f" ({tied_fraction:.1%} of the targets are tied in time with another rating, and drawn by seed)"
    )


def _describe_temporal_split(temporal_splits: list[Split], options: SplitOptions) -> str:
    train_count, test_count = len(temporal_splits[0].train.events), len(temporal_splits[0].test.events)
    test_fraction = test_count / (train_count + test_count)
    cutoff = "".join(f" at {cutoff}" for cutoff in options.cutoffs)
    return f"One cut in time for everybody{cutoff}, the latest {100 * test_fraction:.3g}% of the ratings held out"


def _describe_rolling_splits(windows: list[Split], options: SplitOptions) -> str:
    test_count = sum(len(split.test.events) for split in windows)
    user_count = len(
        np.unique(
            np.concatenate([split.test.user[split.train.histories.counts[split.test.user] > 0] for split in windows])
        )
    )
    return (
        f"Rolling split at {len(windows)} cuts in time, each trained on all earlier ratings and tested up to the next"
        f" cut ({test_count:,} ratings in all), pooled over the {user_count:,} users who return after a cut"
    )


def _format_test_fraction(options: SplitOptions) -> str:
    return f"{100 * (options.test_fraction or DEFAULT_TEST_FRACTION):.3g}%"


SHORT_LIST_METRICS = ("HR@1", "HR@3", "HR@5")
PROTOCOLS = {
    "rating": Protocol(
        split_data=lambda data, options: splits.split_k_fold(data, options.folds, options.seed, options.first_folds),
        describe_splits=_describe_folds,
        task=RATING_TASK,
        options=frozenset({"seeds", "folds", "first_folds"}),
        default_metrics=("RMSE", "MAE"),
    ),
    "loo": Protocol(
        split_data=lambda data, options: [splits.leave_one_out(data, options.seed)],
        describe_splits=lambda *_: "Leave-one-out, one random rating of each user held out",
        extra_command_metrics=SHORT_LIST_METRICS,
        max_validation_splits=3,
    ),
    "last": Protocol(
        split_data=lambda data, options: [splits.leave_last_out(data, options.seed)],
        describe_splits=_describe_last_item_splits,
        extra_command_metrics=SHORT_LIST_METRICS,
    ),
    "next-item": Protocol(
        split_data=lambda data, options: [splits.leave_last_two_out(data, options.seed)],
        describe_splits=lambda *arguments: (
            f"{_describe_last_item_splits(*arguments)}, with the rating before it as an input that is not trained on"
        ),
        extra_command_metrics=SHORT_LIST_METRICS,
    ),
    "time": Protocol(
        split_data=_split_at_one_time,
        describe_splits=_describe_temporal_split,
        options=RANKING_OPTIONS | {"cutoff", "test_fraction"},
        extra_command_metrics=SHORT_LIST_METRICS,
    ),
    "rolling": Protocol(
        split_data=_split_at_several_times,
        describe_splits=_describe_rolling_splits,
        split_validation=lambda train, _: [splits.split_at_time(train)],
        options=RANKING_OPTIONS | {"cutoff", "test_fraction", "cuts"},
    ),
    "user-time": Protocol(
        split_data=lambda data, options: [
            splits.split_by_user_time(data, options.test_fraction or DEFAULT_TEST_FRACTION, options.seed)
        ],
        describe_splits=lambda _, options: (
            f"The latest {_format_test_fraction(options)} of each user's ratings held out, with ties drawn by seed"
        ),
        options=RANKING_OPTIONS | {"seeds", "test_fraction"},
    ),
    "cold-item": Protocol(
        split_data=lambda data, options: [
            splits.split_by_items(data, options.test_fraction or DEFAULT_TEST_FRACTION, options.seed)
        ],
        describe_splits=lambda _, options: (
            f"Cold items, a random {_format_test_fraction(options)} of the items held out with all their ratings"
        ),
        options=RANKING_OPTIONS | {"seeds", "test_fraction"},
        default_metrics=("HR@10", "NDCG@10", "Recall@10", "Coverage@10"),
        has_cold_candidates=True,
    ),
    "strong": Protocol(
        split_data=lambda data, options: [splits.split_by_users(data, options.seed)],
        describe_splits=lambda *_: (
            "Strong generalisation (Liang et al. 2018), a fifth of the liked items of unseen users held out"
        ),
        filter_data=lambda data: splits.filter_positive_ratings(data).compact(items=not data.includes_unrated),
        default_seed=splits.LIANG_SEED,
        default_metrics=("Recall@20", "Recall@50", "NDCG@100"),
        metric_overrides=(CAPPED_RECALL,),
        max_validation_splits=3,
    ),
}
