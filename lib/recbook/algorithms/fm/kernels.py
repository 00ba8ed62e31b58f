"""The factorization machine's kernels, in float32. Random numbers are arguments, so threads cannot change a result."""

import numpy as np

from recbook.numerics.jit import kernel
from recbook.numerics.sparse_linalg import FAST_MATH

LANE_COUNT = 64
CHUNK_SIZE = 256
JITTER = np.float32(1 + 2e-5)  # Keeps a system positive definite despite float32 rounding.


@kernel(fastmath=FAST_MATH)
def draw_vectors(
    indptr: np.ndarray,
    indices: np.ndarray,
    targets: np.ndarray,
    inverse_stds: np.ndarray,
    fixed_vectors: np.ndarray,
    precision: np.ndarray,
    prior_means: np.ndarray,
    means: np.ndarray,
    draws: np.ndarray,
) -> None:
    """Write each row's posterior mean given `fixed_vectors`, and convert `draws` from standard normal to posterior.

    `inverse_stds` are the square roots of the ratings' precisions. BLAS builds each row's system, with the targets as a
    last column. One system is too small to vectorize, so `LANE_COUNT` of them are solved together, one in each lane.
    """
    size = fixed_vectors.shape[1]
    gathered, gram = np.empty((CHUNK_SIZE, size + 1), np.float32), np.empty((size + 1, size + 1), np.float32)
    systems, noise = np.empty((size + 1, size, LANE_COUNT), np.float32), np.zeros((size, LANE_COUNT), np.float32)
    for first_row in range(0, len(means), LANE_COUNT):
        active_count = min(LANE_COUNT, len(means) - first_row)
        systems[:] = 0
        for lane in range(active_count):
            row = first_row + lane
            for start in range(indptr[row], indptr[row + 1], CHUNK_SIZE):
                count = min(CHUNK_SIZE, indptr[row + 1] - start)
                for offset in range(count):
                    entry = np.uint64(start + offset)
                    index, inverse_std = np.uint32(indices[entry]), inverse_stds[entry]
                    for i in range(size):
                        gathered[offset, i] = inverse_std * fixed_vectors[index, i]
                    gathered[offset, 0], gathered[offset, size] = (
                        inverse_std,
                        inverse_std * (targets[entry] - fixed_vectors[index, 0]),
                    )
                np.dot(gathered[:count].T, gathered[:count], gram)
                for i in range(size + 1):
                    for j in range(min(i + 1, size)):
                        systems[i, j, lane] += gram[i, j]
            for i in range(size):
                systems[i, i, lane] = systems[i, i, lane] * JITTER + precision[i]
                systems[size, i, lane] += precision[i] * prior_means[row, i]
                noise[i, lane] = draws[row, i]
        _solve_lanes(systems, noise)
        for lane in range(active_count):
            for i in range(size):
                means[first_row + lane, i] = systems[size, i, lane]
                draws[first_row + lane, i] = systems[size, i, lane] + noise[i, lane]


@kernel(fastmath=FAST_MATH)
def _solve_lanes(systems: np.ndarray, noise: np.ndarray) -> None:
    """Compute the Cholesky factor L in place. The last row, b, becomes (LLᵀ)⁻¹b, and `noise` becomes L⁻ᵀ noise."""
    size, remainder = len(noise), np.empty(LANE_COUNT, np.float32)
    for i in range(size + 1):
        for j in range(min(i + 1, size)):
            for lane in range(LANE_COUNT):
                remainder[lane] = systems[i, j, lane]
            for k in range(j):
                for lane in range(LANE_COUNT):
                    remainder[lane] -= systems[i, k, lane] * systems[j, k, lane]
            for lane in range(LANE_COUNT):  # The diagonal is stored as its reciprocal.
                remainder[lane] = (
                    np.float32(1) / np.sqrt(remainder[lane]) if i == j else remainder[lane] * systems[j, j, lane]
                )
            for lane in range(LANE_COUNT):
                systems[i, j, lane] = remainder[lane]
    for x in (systems[size], noise):
        for i in range(size - 1, -1, -1):
            for lane in range(LANE_COUNT):
                remainder[lane] = x[i, lane]
            for k in range(i + 1, size):
                for lane in range(LANE_COUNT):
                    remainder[lane] -= systems[k, i, lane] * x[k, lane]
            for lane in range(LANE_COUNT):
                x[i, lane] = remainder[lane] * systems[i, i, lane]


@kernel(fastmath=FAST_MATH)
def draw_weights(
    indptr: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    precision: np.ndarray,
    feature_precision: np.ndarray,
    noise: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    """Regress the rows' vectors on one feature set, a feature at a time and all factors at once.

    This visits each user's or item's features once, not once for each of its ratings. Return, for each factor, the
    effective number of weights and the sum of their squared means.
    """
    size = len(precision)
    evidence, step = np.zeros((2, size), np.float32), np.empty(size, np.float32)
    for feature in range(len(weights)):
        entries = range(np.uint64(indptr[feature]), np.uint64(indptr[feature + 1]))
        step[:] = 0
        squared_norm = np.float32(0)
        for entry in entries:
            row, value = np.uint32(rows[entry]), values[entry]
            squared_norm += value * value
            for i in range(size):
                step[i] += value * residuals[row, i]
        for i in range(size):
            posterior_precision = feature_precision[i] + precision[i] * squared_norm
            mean = precision[i] * (step[i] + squared_norm * weights[feature, i]) / posterior_precision
            evidence[0, i] += precision[i] * squared_norm / posterior_precision
            evidence[1, i] += mean * mean
            step[i] = mean + noise[feature, i] / np.sqrt(posterior_precision) - weights[feature, i]
            weights[feature, i] += step[i]
        for entry in entries:
            row, value = np.uint32(rows[entry]), values[entry]
            for i in range(size):
                residuals[row, i] -= value * step[i]
    return evidence


@kernel(fastmath=FAST_MATH)
def draw_effect(
    levels: np.ndarray,
    values: np.ndarray,
    precisions: np.ndarray,
    prior_precision: float,
    noise: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the weights of one effect in place, update `residuals`, and return the weights' means and variances."""
    means, variances = np.zeros(len(weights), np.float32), np.zeros(len(weights), np.float32)
    steps = np.empty(len(weights), np.float32)
    for position in range(len(levels)):
        level_index, weighted = np.uint32(levels[position]), precisions[position] * values[position]
        means[level_index] += weighted * residuals[position]
        variances[level_index] += weighted * values[position]
    for level in range(len(weights)):
        variance = np.float32(1) / (variances[level] + np.float32(prior_precision))
        means[level] = (means[level] + variances[level] * weights[level]) * variance
        variances[level] = variance
        steps[level] = means[level] + noise[level] * np.sqrt(variance) - weights[level]
        weights[level] += steps[level]
    for position in range(len(levels)):
        residuals[position] -= values[position] * steps[np.uint32(levels[position])]
    return means, variances


@kernel(fastmath=FAST_MATH)
def score_pairs(
    user_indices: np.ndarray, item_indices: np.ndarray, user_vectors: np.ndarray, item_vectors: np.ndarray
) -> np.ndarray:
    """Compute the sum of both biases and the dot product of the factors, for each pair."""
    scores = np.empty(len(user_indices), np.float32)
    for position in range(len(user_indices)):
        user, item = np.uint32(user_indices[position]), np.uint32(item_indices[position])
        dot_product = np.float32(0)
        for i in range(user_vectors.shape[1]):
            dot_product += user_vectors[user, i] * item_vectors[item, i]
        user_bias, item_bias = user_vectors[user, 0], item_vectors[item, 0]
        scores[position] = dot_product - user_bias * item_bias + user_bias + item_bias
    return scores


@kernel(fastmath=FAST_MATH)
def run_sgd_epoch(
    order: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
    targets: np.ndarray,
    learning_rate: np.float32,
    decays: tuple[np.ndarray, np.ndarray],
    prior_means: tuple[np.ndarray, np.ndarray],
    vectors: tuple[np.ndarray, np.ndarray],
) -> None:
    """Run one epoch of stochastic gradient descent. Each step also decays both vectors toward their prior means."""
    for position in order:
        user, item = pairs[0][position], pairs[1][position]
        p, q, p_prior, q_prior = vectors[0][user], vectors[1][item], prior_means[0][user], prior_means[1][item]
        error = targets[position] - p[0] - q[0] + p[0] * q[0]
        for i in range(len(p)):
            error -= p[i] * q[i]
        step, p_decay, q_decay, p_bias, q_bias = learning_rate * error, decays[0][user], decays[1][item], p[0], q[0]
        for i in range(len(p)):
            p_new, q_new = p[i] + step * q[i], q[i] + step * p[i]
            p[i], q[i] = p_new + p_decay * (p_prior[i] - p_new), q_new + q_decay * (q_prior[i] - q_new)
        p[0] = p_bias + step + p_decay * (p_prior[0] - p_bias - step)
        q[0] = q_bias + step + q_decay * (q_prior[0] - q_bias - step)
