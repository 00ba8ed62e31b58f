"""Hamiltonian trajectories for the ordered-probit bilinear model, in float32.

One flat vector holds all parameters: the user vectors, the item vectors, the interaction weights, the context weights,
and the cut points with -OUTER_CUT_POINT and OUTER_CUT_POINT at the ends.
"""

from typing import NamedTuple

import numpy as np

from recbook.numerics.jit import kernel
from recbook.numerics.sparse_linalg import FAST_MATH

UNROLL_WIDTH = 4  # The loops over factors are unrolled, so item vectors are padded to a multiple of this.
OUTER_CUT_POINT = 1e6
MAX_VELOCITY = 6.0  # In standard deviations. It is not reached at equilibrium, but stops early divergence.
f32 = np.float32

type Dimensions = tuple[int, int, int, int, int]
"""The shape of the user vectors, the shape of the padded item_indices vectors, and the number of context variables."""


class Observations(NamedTuple):
    """The ratings in CSR order. `context` has one row per variable."""

    indptr: np.ndarray
    item_indices: np.ndarray
    levels: np.ndarray
    context: np.ndarray


@kernel(inline="always", fastmath=FAST_MATH)
def _approximate_exp(x: np.float32) -> np.float32:
    """Approximate exp(x) for abs(x) ≤ 18 by squaring a Taylor series. Unlike `np.exp`, it can be vectorized."""
    x = x * f32(1 / 64)
    y = f32(1) + x * (f32(1) + x * (f32(1 / 2) + x * (f32(1 / 6) + x * (f32(1 / 24) + x * f32(1 / 120)))))
    for _ in range(6):
        y = y * y
    return y


@kernel(inline="always", fastmath=FAST_MATH)
def _approximate_mills_ratio(x: np.float32) -> np.float32:
    """Approximate Φ(−x) / φ(x) for x ≥ 0 with a rational function, to within 1%."""
    denominator = f32(10.192467) + x * (f32(12.580772) + x * (f32(5.739655) + x))
    return (f32(12.774363) + x * (f32(5.575193) + x)) / denominator


@kernel(fastmath=FAST_MATH)
def compute_probit_gradients(upper: np.ndarray, lower: np.ndarray) -> tuple[np.float32, np.float32]:
    """Overwrite `upper` and `lower` with the gradients of log(Φ(upper) − Φ(lower)) with respect to them.

    Returns the gradient with respect to the logarithm of a common scale factor, and its Fisher information.
    """
    scale_gradient, information = f32(0), f32(0)
    for index in range(len(upper)):
        high, low = upper[index], lower[index]
        is_mirrored = high + low > 0
        near, far = (-low if is_mirrored else high), (-high if is_mirrored else low)
        # The upper limit of 0 applies when cut points have crossed.
        ratio = _approximate_exp(min(max(f32(0.5) * (near - far) * (near + far), f32(-18)), f32(0)))
        ratio = ratio if ratio > f32(1e-7) else f32(0)
        tail = _approximate_mills_ratio(abs(near))
        complement = f32(2.5066283) * _approximate_exp(min(f32(0.5) * near * near, f32(18))) - tail
        slope = f32(1) / max((tail if near < 0 else complement) - ratio * _approximate_mills_ratio(abs(far)), f32(0.01))
        slope = slope if near < f32(6) else f32(0)
        upper[index], lower[index] = (
            (slope * ratio if is_mirrored else slope),
            -(slope if is_mirrored else slope * ratio),
        )
        scale_slope = slope * (near - ratio * far)
        scale_gradient += scale_slope
        information += scale_slope * scale_slope
    return scale_gradient, information


@kernel(inline="always")
def _unpack_parameters(flat: np.ndarray, dimensions: Dimensions) -> tuple[np.ndarray, ...]:
    n_users, user_width, n_items, item_width, context_count = dimensions
    users_end = n_users * user_width
    items_end = users_end + n_items * item_width
    weights_end = items_end + user_width * item_width
    users, items = flat[:users_end].reshape(n_users, user_width), flat[users_end:items_end].reshape(n_items, item_width)
    return (
        users,
        items,
        flat[items_end:weights_end].reshape(user_width, item_width),
        flat[weights_end : weights_end + context_count],
        flat[weights_end + context_count :],
    )


@kernel(fastmath=FAST_MATH)
def _accumulate_gradient(
    data: Observations, dimensions: Dimensions, position: np.ndarray, gradient: np.ndarray, workspace: np.ndarray
) -> tuple[np.float32, np.float32, np.float32]:
    """Add the gradient of the log likelihood to `gradient`, which must be zero.

    Returns the result of `compute_probit_gradients`, and the sum of the curvatures.
    """
    indptr, item_indices, levels, context = data
    users, items, interactions, context_weights, cut_points = _unpack_parameters(position, dimensions)
    user_grad, item_grad, interaction_grad, context_grad, cut_grad = _unpack_parameters(gradient, dimensions)
    # z holds the utilities, and later the gradient with respect to them.
    z, upper, lower = workspace[0], workspace[1], workspace[2]
    projected = np.dot(users, interactions)
    for index in range(len(z)):
        z[index] = 0
    for k in range(len(context_weights)):
        for index in range(len(z)):
            z[index] += context_weights[k] * context[k, index]
    for block in range(items.shape[1] // UNROLL_WIDTH):
        k0, k1, k2, k3 = (
            np.uint64(4 * block),
            np.uint64(4 * block + 1),
            np.uint64(4 * block + 2),
            np.uint64(4 * block + 3),
        )
        for user in range(len(users)):
            t0, t1, t2, t3 = projected[user, k0], projected[user, k1], projected[user, k2], projected[user, k3]
            for index in range(indptr[user], indptr[user + 1]):
                i = item_indices[index]
                z[index] += t0 * items[i, k0] + t1 * items[i, k1] + t2 * items[i, k2] + t3 * items[i, k3]
    upper_cut_points, upper_cut_grad = cut_points[1:], cut_grad[1:]
    for index in range(len(z)):
        upper[index], lower[index] = upper_cut_points[levels[index]] - z[index], cut_points[levels[index]] - z[index]
    scale_gradient, information = compute_probit_gradients(upper, lower)
    for index in range(len(z)):
        upper_cut_grad[levels[index]] += upper[index]
        cut_grad[levels[index]] += lower[index]
    curvature = f32(0)
    for index in range(len(z)):
        z[index] = -upper[index] - lower[index]
        curvature += z[index] * z[index]
    for k in range(len(context_weights)):
        total = f32(0)
        for index in range(len(z)):
            total += z[index] * context[k, index]
        context_grad[k] += total
    for block in range(items.shape[1] // UNROLL_WIDTH):
        k0, k1, k2, k3 = (
            np.uint64(4 * block),
            np.uint64(4 * block + 1),
            np.uint64(4 * block + 2),
            np.uint64(4 * block + 3),
        )
        for user in range(len(users)):
            t0, t1, t2, t3 = projected[user, k0], projected[user, k1], projected[user, k2], projected[user, k3]
            s0 = s1 = s2 = s3 = f32(0)
            for index in range(indptr[user], indptr[user + 1]):
                i, g = item_indices[index], z[index]
                s0, s1, s2, s3 = (
                    s0 + g * items[i, k0],
                    s1 + g * items[i, k1],
                    s2 + g * items[i, k2],
                    s3 + g * items[i, k3],
                )
                item_grad[i, k0] += g * t0
                item_grad[i, k1] += g * t1
                item_grad[i, k2] += g * t2
                item_grad[i, k3] += g * t3
            projected[user, k0], projected[user, k1], projected[user, k2], projected[user, k3] = s0, s1, s2, s3
    np.dot(projected, interactions.T, user_grad)
    np.dot(users.T, projected, interaction_grad)
    return scale_gradient, information, curvature


@kernel(fastmath=FAST_MATH)
def run_leapfrog(
    data: Observations,
    dimensions: Dimensions,
    position: np.ndarray,
    velocity: np.ndarray,
    step_sizes: np.ndarray,
    precision: np.ndarray,
    step_count: int,
) -> tuple[float, float, float]:
    """Move `position` along one leapfrog trajectory, and return the mean result of `_accumulate_gradient` on it.

    `velocity` is initially standard normal, `step_sizes` is the step size divided by the square root of the mass, and
    `precision` is that of the prior.
    """
    gradient, workspace = np.empty_like(position), np.empty((3, len(data.item_indices)), f32)
    scale_gradient = information = curvature = 0.0
    for step in range(step_count):
        for index in range(len(gradient)):
            gradient[index] = 0
        a, b, c = _accumulate_gradient(data, dimensions, position, gradient, workspace)
        scale_gradient, information, curvature = scale_gradient + float(a), information + float(b), curvature + float(c)
        kick = f32(1 if step else 0.5)  # The first velocity update is a half step.
        for index in range(len(gradient)):
            updated = velocity[index] + kick * step_sizes[index] * (
                gradient[index] - precision[index] * position[index]
            )
            velocity[index] = min(max(updated, f32(-MAX_VELOCITY)), f32(MAX_VELOCITY))
            position[index] += step_sizes[index] * velocity[index]
    return scale_gradient / step_count, information / step_count, curvature / step_count
