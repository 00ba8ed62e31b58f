"""Time order within histories: sorting, recency weights and segments. Equal timestamps are treated symmetrically."""

from itertools import pairwise

import numpy as np

from recbook.algorithms.subsets import filter_histories
from recbook.data.histories import Histories
from recbook.numerics.jit import kernel


def argsort_by_time(histories: Histories, rng: np.random.Generator, shuffle: bool = False) -> np.ndarray:
    """Return the entry indices of `histories.seen`, by user and then oldest first.

    `rng` breaks ties, so that neither ids nor file order do. With `shuffle`, all of a user's entries count as tied.
    """
    indptr, indices, _ = histories.csr_index
    keys = np.zeros(len(indices), np.int64) if shuffle or histories.time_order is None else histories.time_order
    return _argsort_rows(indptr, keys, rng.random(len(indices)))


@kernel
def _argsort_rows(indptr: np.ndarray, keys: np.ndarray, tie_breakers: np.ndarray) -> np.ndarray:
    order = np.empty(len(keys), np.int32)
    for row in range(len(indptr) - 1):
        entries = indptr[row] + np.argsort(tie_breakers[indptr[row] : indptr[row + 1]], kind="mergesort")
        order[indptr[row] : indptr[row + 1]] = entries[np.argsort(keys[entries], kind="mergesort")]
    return order


def apply_recency_decay(histories: Histories, weights: np.ndarray, decay: float, window: int) -> np.ndarray:
    """Multiply signed `weights` by decay^age, and by 0 from the age `window`.

    A rating's age is the number of later ratings; for a like, of later likes only. Ties get the mean of their factors.
    """
    factors = _compute_decay_factors(histories.csr_index.indptr, histories.time_order, decay, window)
    is_like = weights > 0
    if not is_like.all():
        likes = filter_histories(histories, is_like)
        factors[is_like] = _compute_decay_factors(likes.csr_index.indptr, likes.time_order, decay, window)
    return weights * factors


@kernel
def _compute_decay_factors(indptr: np.ndarray, times: np.ndarray, decay: float, window: int) -> np.ndarray:
    factors = np.zeros(len(times), np.float32)
    for user in range(len(indptr) - 1):
        user_times, user_factors = times[indptr[user] : indptr[user + 1]], factors[indptr[user] : indptr[user + 1]]
        later_count, upper_bound = 0, np.iinfo(np.int64).max
        while later_count < min(window, len(user_times)):
            latest_time = np.iinfo(np.int64).min
            for time in user_times:
                latest_time = max(latest_time, time) if time < upper_bound else latest_time
            tie_count, total = 0, 0.0
            for time in user_times:
                tie_count += time == latest_time
            for age in range(later_count, later_count + tie_count):
                total += decay**age
            for position in range(len(user_times)):
                if user_times[position] == latest_time:
                    user_factors[position] = total / tie_count
            later_count, upper_bound = later_count + tie_count, latest_time
    return factors


def split_into_segments(histories: Histories, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Split each history into at least one segment of about `length` consecutive ratings, never between ties.

    Return the segment index of each entry, and the index pointers of the users' segments.
    """
    times = np.asarray(histories.time_order)
    segment_counts = np.maximum(np.round(histories.counts / length), 1).astype(np.int32)
    segment_indptr = np.append(0, np.cumsum(segment_counts))
    segments = np.empty(len(times), np.int32)
    for user, (start, stop) in enumerate(pairwise(histories.csr_index.indptr.tolist())):
        earlier_counts = np.sort(times[start:stop]).searchsorted(times[start:stop])
        segments[start:stop] = segment_indptr[user] + earlier_counts * segment_counts[user] // max(stop - start, 1)
    return segments, segment_indptr
