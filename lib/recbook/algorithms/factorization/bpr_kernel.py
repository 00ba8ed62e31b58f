"""The stochastic gradient kernel of `bpr`."""

from collections.abc import Callable
from functools import cache

import numpy as np

from recbook.numerics.jit import kernel, prefetch, splitmix64
from recbook.numerics.memory import CACHE_LINE_BYTES
from recbook.numerics.sparse_linalg import FAST_MATH

PREFETCH_DISTANCE = 3  # in steps
# The loss's curvature in the two items is at most ‖p‖²/2, so a step above 4/‖p‖² could diverge.
STABLE_STEP = np.float32(4)


@cache
def compile_sgd_kernel(factor_count: int) -> Callable[..., None]:
    """Return the kernel of one block. A constant `factor_count` lets the compiler unroll the inner loops."""

    def run_sgd(
        indptr: np.ndarray,
        indices: np.ndarray,
        weights: np.ndarray,
        user_factors: np.ndarray,
        item_factors: np.ndarray,
        users: np.ndarray,
        item_groups: np.ndarray,
        group: int,
        group_items: np.ndarray,
        seed: np.uint64,
        step_size: np.float32,
        regularization: np.float32,
        negative_count: int,
        is_training: bool,
    ) -> None:
        """Take a step for each rating by `users` of an item in `group`. Items change only if `is_training`."""
        zero, unit, decay = np.float32(0), np.float32(1), np.float32(1) - step_size * regularization
        max_length, row_bytes = 0, 4 * factor_count
        for user in users:
            max_length = max(max_length, indptr[user + 1] - indptr[user])
        entries = np.empty(max_length, np.uint32)
        samples = np.empty((max_length, negative_count + 1), np.uint32)  # Column 0 is the rated item.
        last_rater, p = np.full(len(item_groups), -1, np.int32), np.empty(factor_count, np.float32)
        for user in users:
            step_count = 0
            for entry in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
                item = np.uint32(indices[entry])
                last_rater[item], entries[step_count] = user, entry
                step_count += item_groups[item] == group
            # A cold-start user's samples must not depend on the position in the batch.
            counter = splitmix64(seed + np.uint64(user * 256 + group if is_training else 0))
            for step in range(-PREFETCH_DISTANCE, step_count):
                next_step = step + PREFETCH_DISTANCE
                if next_step < step_count:
                    for column in range(negative_count + 1):
                        counter += np.uint64(1)
                        bits = splitmix64(counter) >> np.uint64(32)
                        if column == 0:  # One step of a Fisher-Yates shuffle.
                            other = next_step + np.int64(bits * np.uint64(step_count - next_step) >> np.uint64(32))
                            entries[next_step], entries[other] = entries[other], entries[next_step]
                            item = np.uint32(indices[entries[next_step]])
                        else:
                            item = np.uint32(group_items[bits * np.uint64(len(group_items)) >> np.uint64(32)])
                        samples[next_step, column] = item
                        for offset in range(0, row_bytes, CACHE_LINE_BYTES):
                            prefetch(item_factors.ctypes.data + np.uint64(np.int64(item) * row_bytes + offset))
                if step < 0:
                    continue
                i = j = samples[step, 0]
                squared_norm, rated_score, negative_score = zero, zero, np.float32(-np.inf)
                for f in range(factor_count):
                    p[f] = user_factors[user, f]
                    squared_norm += p[f] * p[f]
                    rated_score += p[f] * item_factors[i, f]
                for column in range(1, negative_count + 1):
                    item, score = samples[step, column], zero
                    for f in range(factor_count):
                        score += p[f] * item_factors[item, f]
                    if (score > negative_score) & (last_rater[item] != user):
                        j, negative_score = item, score
                if i == j:  # The user rated every sample.
                    continue
                weight, margin = weights[entries[step]], rated_score - negative_score
                gradient = weight / (unit + np.exp(margin if weight > 0 else -margin))
                scale = min(step_size, STABLE_STEP / squared_norm) * gradient
                for f in range(factor_count):
                    user_factors[user, f] = decay * p[f] + scale * (item_factors[i, f] - item_factors[j, f])
                if is_training:
                    for f in range(factor_count):
                        item_factors[i, f] = decay * item_factors[i, f] + scale * p[f]
                    for f in range(factor_count):
                        item_factors[j, f] = decay * item_factors[j, f] - scale * p[f]

    return kernel(run_sgd, fastmath=FAST_MATH)
