"""The next-item features of `blend`'s ranker that come from other users' sequences.

Each occurrence of one of the latest liked items (an anchor) in a training sequence votes for the unseen items around
it. As in session-based nearest neighbors (Ludewig and Jannach 2018), a vote counts more if its context is similar.
"""

from typing import TypedDict

import numpy as np

from recbook.algorithms.recency import apply_recency_decay, argsort_by_time
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.jit import kernel

MAX_OCCURRENCE_COUNT = 2000  # for each item; with the next limit, it bounds the cost of a query
MAX_ANCHOR_COUNT = 8
CONTEXT_RADIUS = 8
MAX_VOTE_COUNT = 6  # for each occurrence and direction
PADDING = -1


class SessionTables(TypedDict):
    """The training sequences and their index. The keys are part of the file format."""

    sequence: np.ndarray  # all histories, oldest first, each between runs of `CONTEXT_RADIUS` times `PADDING`
    indptr: np.ndarray  # the range of each item's occurrences in the next two arrays
    positions: np.ndarray  # in `sequence`
    users: np.ndarray
    item_weights: np.ndarray  # the inverse square root of the rating count
    user_scales: np.ndarray  # the inverse norm of each history, with `item_weights`
    stages: np.ndarray  # for each item, statistics of its position within the histories
    directions: np.ndarray  # item factors of unit norm


def fit_session_tables(ratings: Ratings, item_factors: np.ndarray, seed: int) -> SessionTables:
    """Order the histories, with ties drawn by `seed`, and index a sample of each item's occurrences."""
    rng, histories, counts = np.random.default_rng(seed), ratings.histories, ratings.item_counts
    items, users = histories.csr_index.indices[argsort_by_time(histories, rng)], histories.row_indices
    positions = np.arange(len(items)) + CONTEXT_RADIUS * (users.astype(np.int64) + 1)
    sequence = np.full(positions[-1] + 1 + CONTEXT_RADIUS, PADDING, np.int32)
    sequence[positions] = items
    entries = np.flatnonzero(rng.random(len(items)) * counts[items] < MAX_OCCURRENCE_COUNT)
    entries = entries[np.argsort(items[entries], kind="stable")]
    item_weights = np.maximum(counts, 1).astype(np.float32) ** -0.5
    lengths, offsets = histories.counts[users], np.arange(len(items)) - histories.csr_index.indptr[users]
    statistics = np.log1p(offsets), np.log(lengths - offsets), np.log(lengths), (offsets + 0.5) / lengths
    stages = [np.bincount(items, values - values.mean(), len(counts)) / (counts + 3) for values in statistics]
    return SessionTables(
        sequence=sequence,
        indptr=items[entries].searchsorted(np.arange(len(counts) + 1)),
        positions=positions[entries],
        users=users[entries],
        item_weights=item_weights,
        user_scales=np.maximum(histories.seen @ item_weights, 1e-3) ** -0.5,
        stages=np.column_stack(stages).astype(np.float32),
        directions=item_factors / (np.linalg.norm(item_factors, axis=1, keepdims=True) + 1e-9),
    )


def compute_session_features(
    tables: SessionTables, histories: Histories, weights: np.ndarray, candidates: np.ndarray
) -> list[np.ndarray]:
    """Compute features that broadcast to `candidates.shape`. A disliked item is neither an anchor nor context."""
    likes = (weights > 0).astype(np.float32)
    anchors, context, profile = (
        apply_recency_decay(histories, likes, decay, window) for decay, window in ((0.6, 3), (0.8, 20), (0.93, 30))
    )
    index = tables["sequence"], tables["indptr"], tables["positions"], tables["users"]
    scales = tables["item_weights"], tables["user_scales"]
    votes = _count_votes(*index, *scales, *histories.csr_index[:2], anchors, context, profile, candidates)
    votes = np.moveaxis(votes.reshape(*votes.shape[:2], -1), 2, 0)
    features = [*(votes[:, :, :-1] / (votes[:, :, -1:] + 1e-12)), *np.sqrt(votes[:3, :, -1:])]
    stages, directions = tables["stages"], tables["directions"][candidates]
    for recency_weights in (apply_recency_decay(histories, likes, 0.1, 1), anchors, context):
        matrix = histories.build_matrix(recency_weights)
        totals = np.maximum(matrix.sum(axis=1), 1e-9)[:, None]
        features.append(np.einsum("ucf,uf->uc", directions, matrix @ tables["directions"] / totals))
    stage_differences = stages[candidates] - (matrix @ stages / totals)[:, None]
    return [*features, *np.moveaxis(stages[candidates], 2, 0), *np.moveaxis(stage_differences, 2, 0)]


@kernel
def _count_votes(
    sequence: np.ndarray,
    indptr: np.ndarray,
    positions: np.ndarray,
    users: np.ndarray,
    item_weights: np.ndarray,
    user_scales: np.ndarray,
    history_indptr: np.ndarray,
    history_items: np.ndarray,
    anchors: np.ndarray,
    context: np.ndarray,
    profile: np.ndarray,
    candidates: np.ndarray,
) -> np.ndarray:
    """Return the votes for each query's candidates, followed by the total for all unseen items.

    The last three axes are the anchor (the latest or an earlier one), the voted items (the following ones, the
    preceding ones, or only the next unseen one), and the weight (1, the similarity of the contexts, or of the users).
    """
    query_count, total_slot = candidates.shape
    other_slot, seen_slot = total_slot + 1, -1
    votes = np.zeros((query_count, total_slot + 2, 2, 3, 3), np.float32)
    # These two are indexed by item + 1, so that `PADDING` has an entry.
    slots, item_context = np.full(len(indptr), other_slot, np.int32), np.zeros(len(indptr), np.float32)
    slots[0] = seen_slot
    similarities = np.zeros(len(user_scales), np.float32)
    decays = (0.75 ** np.arange(CONTEXT_RADIUS)).astype(np.float32)
    for query in range(query_count):
        start, stop = history_indptr[query], history_indptr[query + 1]
        items, query_votes = history_items[start:stop], votes[query]
        slots[candidates[query] + 1] = np.arange(total_slot)
        slots[items + 1], item_context[items + 1], similarities[:] = seen_slot, context[start:stop], 0
        norm = np.sqrt(np.sum(profile[start:stop] ** 2 * item_weights[items]))
        for entry in start + np.flatnonzero(profile[start:stop]):
            item = history_items[entry]
            increment = np.float32(profile[entry] * item_weights[item] / norm)
            for user in users[indptr[item] : indptr[item + 1]]:
                similarities[np.uint32(user)] += increment
        entries = start + np.argsort(-anchors[start:stop] * item_weights[items], kind="mergesort")[:MAX_ANCHOR_COUNT]
        for entry in entries[anchors[entries] > 0]:
            item, group = history_items[entry], int(anchors[entry] < anchors[start:stop].max())
            for occurrence in range(indptr[item], indptr[item + 1]):
                position, user, overlap = positions[occurrence], users[occurrence], np.float32(0)
                for distance in range(CONTEXT_RADIUS):
                    preceding = item_context[np.uint32(sequence[np.uint64(position - distance - 1)] + 1)]
                    following = item_context[np.uint32(sequence[np.uint64(position + distance + 1)] + 1)]
                    overlap += decays[distance] * (preceding + np.float32(0.6) * following)
                similarity = similarities[user] * user_scales[user]
                factors = np.float32(1), overlap * overlap, similarity * similarity * similarity * similarity
                for direction in range(2):
                    weight, total, vote_count = np.float32(anchors[entry] * item_weights[item]), np.float32(0), 0
                    for distance in range(1, CONTEXT_RADIUS + 1):
                        slot = slots[np.uint32(sequence[np.uint64(position + distance * (1 - 2 * direction))] + 1)]
                        if slot == seen_slot:
                            weight *= np.float32(0.9)
                            continue
                        for index in range(3):
                            query_votes[np.uint32(slot), group, direction, index] += weight * factors[index]
                        if vote_count == 0 and direction == 0:
                            for index in range(3):
                                query_votes[np.uint32(slot), group, 2, index] += weight * factors[index]
                                query_votes[total_slot, group, 2, index] += weight * factors[index]
                        total, weight, vote_count = total + weight, weight * np.float32(0.7), vote_count + 1
                        if vote_count == MAX_VOTE_COUNT:
                            break
                    for index in range(3):
                        query_votes[total_slot, group, direction, index] += total * factors[index]
        slots[candidates[query] + 1], slots[items + 1], item_context[items + 1] = other_slot, other_slot, 0
    return votes[:, :other_slot]
