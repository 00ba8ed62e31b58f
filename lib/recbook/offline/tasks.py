"""The two tasks, rating prediction and ranking: how each computes metrics for a fitted engine on a split."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recbook.core.engine import Engine
from recbook.data.splits import Split
from recbook.errors import InputError, NotApplicable
from recbook.offline.external import ExternalLists, ExternalPredictions
from recbook.offline.metrics import METRICS, Metric, TaskName, call_metric_function, parse_metric
from recbook.offline.rankings import Rankings
from recbook.offline.significance import WEIGHT_COLUMN

MAX_STORED_ENTRIES = 20_000_000

type Model = Engine | ExternalLists | ExternalPredictions


class StoredLists(NamedTuple):
    """The lists of one engine on one split: a row of indices into `item_ids` for each user. -1 pads a short list."""

    user_ids: np.ndarray
    item_ids: np.ndarray
    lists: np.ndarray
    hits: np.ndarray


class SplitResult(NamedTuple):
    """The metrics of one engine on one split: a row per user, and the values that belong to no single user."""

    per_user: pd.DataFrame
    overall: dict[str, float]
    lists: StoredLists | None = None


@dataclass(frozen=True)
class Task:
    """What a protocol measures. `describe_scope` validates the splits, and returns sentences for the caption."""

    name: TaskName
    title: str
    compute_metrics: Callable[[Any, Split, list[str], Mapping[str, Metric]], SplitResult]
    describe_scope: Callable[[list[Split]], str]
    needs_predictions: bool


def compute_rating_metrics(
    model: Engine | ExternalPredictions, split: Split, metric_names: list[str], registry: Mapping[str, Metric]
) -> SplitResult:
    """Compute each user's test rating count and every metric in `registry`, since all share the predictions."""
    test = split.test
    if isinstance(model, ExternalPredictions):
        predictions = model.values
    else:
        predictions = model.predict_by_index(test.user, test.item, test.timestamp, test.variables)
    actual = np.asarray(test.rating)
    errors = predictions - actual
    rating_counts = np.bincount(test.user)
    user_indices = np.flatnonzero(rating_counts)
    per_user = {"user": test.people.ids[user_indices]}
    for name, metric in registry.items():
        if metric.function:
            groups = np.split(np.argsort(test.user, kind="stable"), np.cumsum(rating_counts[user_indices])[:-1])
            values = [call_metric_function(name, metric.function, actual[rows], predictions[rows]) for rows in groups]
            per_user[name] = np.array(values)
            continue
        totals = np.bincount(test.user, metric.compute(errors) ** metric.power)
        per_user[name] = (totals[user_indices] / rating_counts[user_indices]) ** (1 / metric.power)
    return SplitResult(pd.DataFrame(per_user | {WEIGHT_COLUMN: rating_counts[user_indices]}), {})


def _describe_rating_scope(splits: list[Split]) -> str:
    if not all(len(split.test) for split in splits):
        raise InputError("Every split must have at least one test rating; got an empty test part.")
    if any(split.test.rating is None for split in splits):
        raise NotApplicable("Rating prediction needs ratings in the test part; got implicit feedback.")
    return "Predictions are clipped to the scale."


def find_evaluated_users(split: Split) -> np.ndarray:
    """Return the indices of the users who have both a history and a test rating."""
    user_mask = (split.test.histories.counts > 0) & (split.history.histories.counts > 0)
    if not user_mask.any():
        raise NotApplicable(f"No user of {split.train.name} has both a history and a held-out rating in this split.")
    return np.flatnonzero(user_mask)


def compute_ranking_metrics(
    model: Engine | ExternalLists, split: Split, metric_names: list[str], registry: Mapping[str, Metric] = METRICS
) -> SplitResult:
    """Rank each user's candidates, less their history, and compute the metrics, one block of users at a time."""
    user_indices, item_count = find_evaluated_users(split), split.test.n_items
    metrics = {name: parse_metric(name, registry) for name in metric_names}
    length = max(cutoff or metric.list_length for metric, cutoff in metrics.values())
    per_user = {name: np.empty(len(user_indices)) for name, (metric, _) in metrics.items() if metric.is_per_user}
    item_counts = {name: np.zeros(item_count, int) for name in metrics if name not in per_user}
    shape = len(user_indices), max(min(length, item_count, MAX_STORED_ENTRIES // len(user_indices)), 1)
    user_ids = split.test.people.ids[user_indices]
    stored = StoredLists(user_ids, split.test.catalogue.ids, np.full(shape, -1, np.int32), np.zeros(shape, bool))
    rows = slice(0, 0)
    for block in Rankings(model, split, user_indices, length).iterate_blocks():
        rows, width = slice(rows.stop, rows.stop + len(block.user_indices)), min(shape[1], block.lists.shape[1])
        stored.lists[rows, :width], stored.hits[rows, :width] = block.lists[:, :width], block.hits[:, :width]
        for name, (metric, cutoff) in metrics.items():
            if metric.is_per_user:
                per_user[name][rows] = metric.compute(block, cutoff)
            else:
                item_counts[name] += np.bincount(block.lists[:, :cutoff].ravel() + 1, minlength=item_count + 1)[1:]
    overall = {name: float(metrics[name][0].compute(counts)) for name, counts in item_counts.items()}
    return SplitResult(pd.DataFrame({"user": user_ids} | per_user), overall, stored)


def format_range(counts: list[int]) -> str:
    """Format a count that may differ between splits, as in "943" or "548 to 560"."""
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))


def _describe_ranking_scope(splits: list[Split]) -> str:
    user_counts, skipped_counts, candidate_counts, miss_counts = [], [], [], []
    for split in splits:
        user_indices, candidate_mask = find_evaluated_users(split), split.candidate_mask
        population_size = split.train.n_users if split.fold_in is None else len(np.unique(split.fold_in.user))
        user_counts.append(len(user_indices))
        skipped_counts.append(population_size - len(user_indices))
        candidate_counts.append(int(candidate_mask.sum()))
        miss_counts.append(int((~candidate_mask[split.test.histories.take(user_indices).csr_index.indices]).sum()))
    text = f"{format_range(user_counts)} users are judged"
    if any(skipped_counts):
        text += f" ({format_range(skipped_counts)} have no history or nothing held out)"
    item_count = splits[0].train.n_items
    candidates = f"all {item_count:,} items"
    if splits[0].cold_mask is not None:
        candidates = f"the {format_range(candidate_counts)} held-out items of {item_count:,}"
    elif min(candidate_counts) < item_count:
        candidates = f"the {format_range(candidate_counts)} of {item_count:,} items that have a training rating"
    text += f". Candidates: {candidates}, less the user's history."
    if any(miss_counts):
        text += f" Targets among the other items ({format_range(miss_counts)}) count as misses."
    if splits[0].negatives is not None:
        text += (
            f" Each user's targets are ranked against only {splits[0].negatives:,} sampled negatives, drawn uniformly"
            " from those candidates. Sampled figures are not comparable with a full ranking or with other samples, and"
            " may order the engines differently (Krichene and Rendle 2020)."
        )
    return text


RATING_TASK = Task("rating", "Rating prediction", compute_rating_metrics, _describe_rating_scope, True)
RANKING_TASK = Task("ranking", "Ranking", compute_ranking_metrics, _describe_ranking_scope, False)
