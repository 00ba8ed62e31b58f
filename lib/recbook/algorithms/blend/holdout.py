"""The training queries of `blend`'s ranker: ratings that the base engines are not fitted to, with their histories."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recbook.algorithms.recency import argsort_by_time
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings

MIN_USER_COUNT = 50
MAX_HOLDOUT_PER_USER = 10
MAX_SEQUENTIAL_QUERY_COUNT = 32_000
MAX_RANDOM_QUERY_COUNT = 16_000
MIN_RANDOM_QUERY_COUNT = 3000  # With fewer users, several holdouts are drawn.


class Holdout(NamedTuple):
    """The ratings that are not held out, and pairs of input histories and their held-out targets."""

    train: Ratings
    queries: list[tuple[Histories, Histories]]


def generate_holdouts(ratings: Ratings, is_sequential: bool, max_holdout_count: int, seed: int) -> Iterator[Holdout]:
    """Hold out each user's latest ratings, with a query for each, or else random ones, with one query for all."""
    rng, histories = np.random.default_rng(seed), ratings.histories
    max_query_count = MAX_SEQUENTIAL_QUERY_COUNT if is_sequential else MAX_RANDOM_QUERY_COUNT
    user_indices = rng.permutation(np.flatnonzero(histories.counts > 1))[:max_query_count]
    if len(user_indices) < MIN_USER_COUNT:
        return
    if is_sequential:
        holdout_count, fraction, max_size = 1, 1 / 3, min(max_query_count // len(user_indices), MAX_HOLDOUT_PER_USER)
    else:
        holdout_count, fraction, max_size = MIN_RANDOM_QUERY_COUNT // len(user_indices), 1 / 8, MAX_HOLDOUT_PER_USER
    sizes = np.zeros(ratings.n_users, int)
    sizes[user_indices] = np.clip(histories.counts[user_indices] * fraction, 1, max_size)
    indptr, _, positions = ratings.csr_index

    def select_histories(mask: np.ndarray, min_size: int) -> Histories:
        return ratings.take(mask).histories.take(user_indices[sizes[user_indices] >= min_size])

    for _ in range(np.clip(holdout_count, 1, max_holdout_count)):
        order = argsort_by_time(histories, rng, shuffle=not is_sequential)
        ages = np.empty(len(ratings), int)  # the number of later ratings of the same user
        ages[positions[order]] = indptr[1:][histories.row_indices] - np.arange(len(order)) - 1
        is_held_out = ages < sizes[ratings.user]
        if is_sequential:
            queries = [
                (select_histories(ages > age, age + 1), select_histories(ages == age, age + 1))
                for age in range(sizes.max())
            ]
        else:
            queries = [(select_histories(~is_held_out, 1), select_histories(is_held_out, 1))]
        yield Holdout(ratings.take(~is_held_out), queries)
