"""Top-n selection and rank counting over a block of scores.

Equal scores are ordered by `tie_break_ranks`, lowest first. A score of -inf marks an item that is not a candidate; NaN
and +inf make a kernel return False. The kernels do not modify the scores.
"""

import numpy as np

from recbook.numerics.jit import kernel

CHUNK_SIZE = 64


@kernel(inline="always")
def _is_worse(score: float, tie_rank: int, other_score: float, other_tie_rank: int) -> bool:
    return score < other_score or (score == other_score and tie_rank > other_tie_rank)


@kernel
def _sift_down(
    items: np.ndarray, values: np.ndarray, tie_ranks: np.ndarray, size: int, item: int, value: float
) -> None:
    """Replace the root of a min-heap of `size` entries with `item`, and restore the heap order."""
    node = 0
    while 2 * node + 1 < size:
        child, right = 2 * node + 1, 2 * node + 2
        if right < size and _is_worse(values[right], tie_ranks[items[right]], values[child], tie_ranks[items[child]]):
            child = right
        if not _is_worse(values[child], tie_ranks[items[child]], value, tie_ranks[item]):
            break
        items[node], values[node] = items[child], values[child]
        node = child
    items[node], values[node] = item, value


@kernel(inline="always")
def _is_chunk_below(scores: np.ndarray, start: int, threshold: float) -> bool:
    """Return whether all `CHUNK_SIZE` scores from `start` are less than `threshold`."""
    below_count = np.int32(0)
    for offset in range(CHUNK_SIZE):
        below_count = np.int32(below_count + (scores[np.uint64(start + offset)] < threshold))
    return below_count == CHUNK_SIZE


@kernel
def select_top_unseen(
    scores: np.ndarray,
    columns: np.ndarray,
    seen_indptr: np.ndarray,
    seen_items: np.ndarray,
    candidate_mask: np.ndarray,
    tie_break_ranks: np.ndarray,
    top_items: np.ndarray,
    top_scores: np.ndarray,
) -> bool:
    """Fill each row of `top_items` with its best unseen candidates, in descending order. -1 pads a short list.

    `columns` holds the item index of each column of `scores`.
    """
    n, n_items = top_items.shape[1], scores.shape[1]
    is_candidate = candidate_mask.copy()
    values = np.empty(n, scores.dtype)
    for user in range(len(scores)):
        row, items = scores[user], top_items[user]
        items[:], values[:] = -1, -np.inf
        for entry in range(seen_indptr[user], seen_indptr[user + 1]):
            is_candidate[seen_items[entry]] = False
        for start in range(0, n_items, CHUNK_SIZE):
            # Once the heap is full, this test skips nearly every chunk. It compiles to a few vector instructions.
            if start + CHUNK_SIZE <= n_items and _is_chunk_below(row, start, values[0]):
                continue
            for column in range(start, min(start + CHUNK_SIZE, n_items)):
                value = row[column]
                if value < values[0]:
                    continue
                if not value < np.inf:
                    return False
                item = columns[column]
                if (
                    is_candidate[item]
                    and value > -np.inf
                    and (value > values[0] or tie_break_ranks[item] < tie_break_ranks[items[0]])
                ):
                    _sift_down(items, values, tie_break_ranks, n, item, value)
        for last in range(n - 1, -1, -1):
            worst_item, worst_value = items[0], values[0]
            _sift_down(items, values, tie_break_ranks, last, items[last], values[last])
            items[last], top_scores[user, last] = worst_item, worst_value
        for entry in range(seen_indptr[user], seen_indptr[user + 1]):
            is_candidate[seen_items[entry]] = candidate_mask[seen_items[entry]]
    return True


@kernel
def count_ranks(
    scores: np.ndarray,
    seen_indptr: np.ndarray,
    seen_items: np.ndarray,
    target_indptr: np.ndarray,
    targets: np.ndarray,
    tie_break_ranks: np.ndarray,
    ranks: np.ndarray,
) -> bool:
    """Fill `ranks` with the rank of each user's best target among their unseen items, or inf if not a candidate."""
    for user in range(len(scores)):
        row = scores[user]
        best_score, best_tie_rank = -np.inf, 0
        for target in targets[target_indptr[user] : target_indptr[user + 1]]:
            if _is_worse(best_score, best_tie_rank, row[target], tie_break_ranks[target]):
                best_score, best_tie_rank = row[target], tie_break_ranks[target]
        better_count = valid_count = 0
        for item in range(len(row)):
            better_count += (row[item] > best_score) | (
                (row[item] == best_score) & (tie_break_ranks[item] < best_tie_rank)
            )
            valid_count += row[item] < np.inf
        if valid_count < len(row):
            return False
        for item in seen_items[seen_indptr[user] : seen_indptr[user + 1]]:
            better_count -= _is_worse(best_score, best_tie_rank, row[item], tie_break_ranks[item])
        ranks[user] = better_count + 1 if best_score > -np.inf else np.inf
    return True


def select_top_per_row(scores: np.ndarray, n: int, tie_break_ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and values of each row's `n` highest scores, with nothing masked."""
    columns = np.empty((len(scores), min(n, scores.shape[1])), np.int32)
    values = np.empty(columns.shape)
    empty_indptr = np.zeros(len(scores) + 1, np.int32)
    indices = np.arange(scores.shape[1])
    select_top_unseen(scores, indices, empty_indptr, empty_indptr, indices >= 0, tie_break_ranks, columns, values)
    return columns, values


def keep_top_per_row(scores: np.ndarray, n: int, tie_break_ranks: np.ndarray) -> None:
    """Set all but each row's `n` highest scores to 0, in place."""
    columns, values = select_top_per_row(scores, n, tie_break_ranks)
    scores[:] = 0
    np.put_along_axis(scores, columns, values, axis=1)
