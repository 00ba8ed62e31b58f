"""The metric registry. To add a metric, add one `Metric` record to `METRICS`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy import sparse

from recbook.data.ratings import Ratings
from recbook.errors import InputError

if TYPE_CHECKING:
    from recbook.offline.rankings import Rankings

type MetricFunction = Callable[..., float]
type TaskName = Literal["ranking", "rating"]

DIVERSITY_ENTRIES_PER_BLOCK = 5_000_000
CUTOFF_SUFFIX = re.compile(r"@([1-9]\d*)$")


@dataclass(frozen=True)
class Metric:
    """The definition of one metric.

    Attributes
    ----------
    name, definition : str
        The column name, without a cutoff, and the definition that captions show.
    compute : callable
        For ranking, `compute(rankings, k)` returns one value per user of a block. Unless `is_per_user`,
        `compute(counts)` returns a single value from the number of top-k lists that each item is in.
        For rating prediction, `compute(errors)` returns one value per test rating.
    task : {"ranking", "rating"}
        Every protocol with this task accepts the metric.
    has_cutoff : bool
        Whether the name takes a cutoff, as in "HR@5". It is always False for a rating metric.
    is_per_user : bool
        Only a per-user metric gets a confidence interval and a significance test.
    is_loss : bool
        Whether lower values are better. It is a required keyword, because `best` and tuning depend on it.
    is_tuning_objective : bool
        Whether tuning prefers this metric to the first requested one.
    power : float
        The exponent of the power mean that aggregates the values: 2 gives the root mean square.
    digits : int
        The number of decimal places in formatted tables.
    function : callable, optional
        The caller's function of one user, if the record was built from one.
    list_length : int
        The length of the lists that `function` receives.
    """

    name: str
    definition: str
    compute: Callable[..., np.ndarray | float]
    task: TaskName = "ranking"
    has_cutoff: bool = True
    is_per_user: bool = True
    is_loss: bool = field(kw_only=True)
    is_tuning_objective: bool = False
    power: float = 1.0
    digits: int = 4
    function: MetricFunction | None = None
    list_length: int = 1

    def __post_init__(self) -> None:
        if self.task == "rating":
            object.__setattr__(self, "has_cutoff", False)


def compute_coverage(lists: np.ndarray, n_items: int) -> float:
    """Compute the fraction of the catalog that occurs in at least one list."""
    return np.count_nonzero(np.bincount(lists[lists >= 0])) / n_items


def compute_novelty(lists: np.ndarray, train: Ratings, user_count: int | None = None) -> np.ndarray:
    """Compute each list's mean self-information among `user_count` users. An unrated item counts as rated once."""
    bits = np.append(-np.log2(np.maximum(train.item_counts, 1) / (user_count or train.n_users)), 0)
    return bits[lists].sum(axis=1) / np.maximum((lists >= 0).sum(axis=1), 1)


def _compute_hit_rate(rankings: Rankings, k: int) -> np.ndarray:
    return rankings.hits[:, :k].any(axis=1).astype(float)


def _compute_ndcg(rankings: Rankings, k: int) -> np.ndarray:
    hits, ideal_lengths = rankings.hits[:, :k], np.minimum(rankings.targets.counts, k)
    discounts = 1 / np.log2(np.arange(max(hits.shape[1], ideal_lengths.max())) + 2)
    return np.minimum(hits @ discounts[: hits.shape[1]] / np.cumsum(discounts)[ideal_lengths - 1], 1)


def _compute_mrr(rankings: Rankings, k: int) -> np.ndarray:
    hits = rankings.hits[:, :k]
    return hits.any(axis=1) / (hits.argmax(axis=1) + 1)


def _compute_full_mrr(rankings: Rankings, k: None) -> np.ndarray:
    return 1 / rankings.compute_first_hit_ranks()


def _compute_recall(rankings: Rankings, k: int) -> np.ndarray:
    return rankings.hits[:, :k].sum(axis=1) / rankings.targets.counts


def _compute_capped_recall(rankings: Rankings, k: int) -> np.ndarray:
    return rankings.hits[:, :k].sum(axis=1) / np.minimum(rankings.targets.counts, k)


def _compute_precision(rankings: Rankings, k: int) -> np.ndarray:
    return rankings.hits[:, :k].sum(axis=1) / k


def _compute_average_precision(rankings: Rankings, k: int) -> np.ndarray:
    hits = rankings.hits[:, :k]
    return (hits * hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)).sum(axis=1) / rankings.targets.counts


def _compute_gini(counts: np.ndarray) -> float:
    weights = 2 * np.arange(1, len(counts) + 1) - len(counts) - 1.0
    return float(weights @ np.sort(counts) / max(len(counts) * counts.sum(), 1))


def _compute_popularity(rankings: Rankings, k: int) -> np.ndarray:
    lists = rankings.lists[:, :k]
    return np.append(rankings.split.train.item_counts, 0)[lists].sum(axis=1) / np.maximum((lists >= 0).sum(axis=1), 1)


def _build_item_vectors(train: Ratings) -> sparse.csr_array:
    """Build a unit vector for each item from its genres or, if no item has any, from its training users."""
    genres = train.items["genres"].reset_index(drop=True).explode().dropna()
    rows, columns = (genres.index, genres.factorize()[0]) if len(genres) else (train.item, train.user)
    indicators = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (train.n_items, columns.max() + 1))
    return sparse.diags_array(np.maximum(np.diff(indicators.indptr), 1) ** -0.5) @ indicators


def _compute_diversity(rankings: Rankings, k: int) -> np.ndarray:
    """The cosines of a list's ordered pairs sum to the squared norm of its vectors' sum, less their squared norms."""
    lists, vectors = rankings.lists[:, :k], _build_item_vectors(rankings.split.train)
    lengths = (lists >= 0).sum(axis=1)
    structure = lists[lists >= 0], np.append(0, np.cumsum(lengths))
    members = sparse.csr_array((np.ones(lengths.sum()), *structure), (len(lists), vectors.shape[0]))
    step = max(DIVERSITY_ENTRIES_PER_BLOCK // vectors.shape[1], 1)
    norms = [(members[start : start + step] @ vectors).power(2).sum(axis=1) for start in range(0, len(lists), step)]
    cosine_sums = np.concatenate(norms) - members @ vectors.power(2).sum(axis=1)
    return np.clip(1 - cosine_sums / np.maximum(lengths * (lengths - 1), 1), 0, 1) * (lengths > 1)


def _compute_novelty(rankings: Rankings, k: int) -> np.ndarray:
    train = rankings.split.train
    return compute_novelty(rankings.lists[:, :k], train, int(np.count_nonzero(train.histories.counts)))


METRICS = {
    metric.name: metric
    for metric in (
        Metric("HR", "share of users with a relevant item in their top k", _compute_hit_rate, is_loss=False),
        Metric(
            "NDCG",
            "Σ 1/log2(1 + rank) over the hits in the top k, divided by its best possible value",
            _compute_ndcg,
            is_loss=False,
            is_tuning_objective=True,  # It has the least variance of the ranking metrics.
        ),
        Metric("MRR", "1/rank of the first hit, and 0 beyond the cut-off", _compute_mrr, is_loss=False),
        Metric(
            "MRR@all", "1/rank of the first hit, with no cut-off", _compute_full_mrr, is_loss=False, has_cutoff=False
        ),
        Metric("Recall", "hits in the top k, divided by the number of relevant items", _compute_recall, is_loss=False),
        Metric("Precision", "hits in the top k, divided by k", _compute_precision, is_loss=False),
        Metric(
            "MAP",
            "Σ precision at each hit in the top k, divided by the number of relevant items",
            _compute_average_precision,
            is_loss=False,
        ),
        Metric(
            "Coverage",
            "share of the catalogue that is in someone's top k",
            lambda counts: np.count_nonzero(counts) / len(counts),
            is_loss=False,
            is_per_user=False,
        ),
        Metric(
            "Gini",
            "Gini index of how often each item of the catalogue is in a top k, which is 0 if all are equally often",
            _compute_gini,
            is_per_user=False,
            is_loss=True,
        ),
        Metric(
            "Diversity",
            "mean cosine distance between two items of the top k, by genres, or by training users if no item has any",
            _compute_diversity,
            is_loss=False,
        ),
        Metric(
            "Popularity",
            "mean number of training users of the items in the top k",
            _compute_popularity,
            is_loss=True,
            digits=1,
        ),
        Metric(
            "Novelty",
            "mean −log2(share of training users who rated the item) over the top k, in bits",
            _compute_novelty,
            is_loss=False,
            digits=2,
        ),
        Metric(
            "RMSE",
            "root mean squared error over all held-out ratings",
            np.abs,
            task="rating",
            is_loss=True,
            power=2.0,
        ),
        Metric("MAE", "mean absolute error", np.abs, task="rating", is_loss=True),
    )
}
CAPPED_RECALL = replace(
    METRICS["Recall"],
    definition="Liang et al.'s capped recall, hits in the top k divided by min(k, relevant items)",
    compute=_compute_capped_recall,
)


def call_metric_function(metric_name: str, function: MetricFunction, *arguments: object) -> float:
    """Call a caller's function for one user, and validate its result."""
    value = function(*arguments)
    if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
        raise InputError(f"The metric {metric_name} must return a finite number for each user; got {value!r}.")
    return float(value)


def _apply_to_lists(name: str, function: MetricFunction, length: int, rankings: Rankings, _: None) -> np.ndarray:
    ids, index = rankings.split.test.catalogue.ids, rankings.targets.csr_index
    pairs = zip(rankings.lists[:, :length], np.split(ids[index.indices], index.indptr[1:-1]), strict=True)
    ids_or_none = np.array([*ids.tolist(), None], object)
    lists = ((ids_or_none[np.trim_zeros(row + 1, "b") - 1].tolist(), set(targets.tolist())) for row, targets in pairs)
    return np.array([call_metric_function(name, function, *arguments) for arguments in lists])


def build_function_metric(function: MetricFunction, task: TaskName, list_length: int) -> Metric:
    """Build the record of `function(recommended, relevant)` or, for ratings, of `function(actual, predicted)`."""
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__).strip("<>")
    if name in (*METRICS, "user", "engine", "split", "ratings"):
        raise InputError(f"A function in metrics= must not have the name of a built-in column; got {name!r}.")
    parameters = "actual, predicted" if task == "rating" else "recommended, relevant"
    try:
        inspect.signature(function).bind(None, None)
    except TypeError as error:
        raise InputError(f"The metric {name} must take the two arguments ({parameters}): {error}.") from error
    subject = "held-out and predicted ratings" if task == "rating" else f"top {list_length} and relevant items"
    return Metric(
        name,
        f"a custom function of each user's {subject}",
        partial(_apply_to_lists, name, function, list_length),
        task,
        has_cutoff=False,
        is_loss=getattr(function, "is_loss", task == "rating"),
        function=function,
        list_length=list_length,
    )


def parse_metric(name: str, registry: Mapping[str, Metric] = METRICS) -> tuple[Metric, int | None]:
    """Return the record and the cutoff, if any, of a case-insensitive name such as "ndcg" or "HR@5"."""
    if isinstance(name, str) and name in registry:
        return registry[name], None
    base_name, *suffix = CUTOFF_SUFFIX.split(str(name).strip().lower())
    for metric in registry.values():
        if base_name == metric.name.lower() and not metric.function and (metric.has_cutoff or not suffix):
            return metric, int(suffix[0]) if suffix else None
    raise InputError(f"Unknown metric {name!r} for this protocol. Choose from: {', '.join(registry)}.")


def get_power(column: str) -> float:
    """Return the `power` of the metric that a column is named after, or 1 for any other column."""
    metric = METRICS.get(CUTOFF_SUFFIX.sub("", str(column)))
    return metric.power if metric else 1.0
