import numpy as np
import pytest
from scipy import sparse

from recbook.algorithms.fm.gibbs import solve_vectors
from recbook.algorithms.fm.kernels import draw_effect, draw_weights
from recbook.numerics.sparse_linalg import get_csr_arrays


def draw_normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.mark.parametrize("count", [0, 2, 700])
def test_draw_vectors_matches_exact_posterior(count):
    """Four rows with the same ratings, and unit vectors for noise: their deviations multiply to the covariance."""
    fixed_vectors, targets, inverse_stds = (
        draw_normal(count + 1, 4),
        draw_normal(count, seed=1),
        np.abs(draw_normal(count, seed=2)),
    )
    precision, prior, draws = np.float32([1, 2, 3, 4]), draw_normal(4, seed=3), np.eye(4, dtype=np.float32)
    entries = tuple(np.tile(array, 4) for array in (np.arange(count, dtype=np.int32), targets, inverse_stds))
    means = solve_vectors(
        count * np.arange(5, dtype=np.int32), entries, fixed_vectors, (precision, np.tile(prior, (4, 1))), draws
    )
    x = np.c_[np.ones(count), fixed_vectors[:count, 1:]]
    covariance = np.linalg.inv(np.diag(precision) + (x.T * inverse_stds**2) @ x)
    assert np.allclose(
        means,
        covariance @ (precision * prior + x.T @ (inverse_stds**2 * (targets - fixed_vectors[:count, 0]))),
        atol=1e-3,
    )
    assert np.allclose((draws - means).T @ (draws - means), covariance, atol=1e-4)


def test_draw_weights_without_noise_converges_to_ridge_solution():
    features, vectors = draw_normal(5, 30) * (draw_normal(5, 30, seed=1) > 0), draw_normal(30, 2, seed=2)
    weights, residuals, ones = np.zeros((5, 2), np.float32), vectors.copy(), np.ones(2, np.float32)
    for _ in range(50):
        draw_weights(
            *get_csr_arrays(sparse.csr_array(features)), ones, 3 * ones, np.zeros_like(weights), weights, residuals
        )
    assert np.allclose(weights, np.linalg.solve(features @ features.T + 3 * np.eye(5), features @ vectors), atol=1e-4)
    assert np.allclose(residuals, vectors - features.T @ weights, atol=1e-4)


def test_draw_effect_matches_closed_form():
    ones, residuals, weights = np.ones(3, np.float32), np.float32([1, 2, 4]), np.zeros(2, np.float32)
    means, variances = draw_effect(np.int32([0, 0, 1]), ones, ones, 2.0, np.float32([1, 0]), weights, residuals)
    assert np.allclose([means, variances, weights], [[3 / 4, 4 / 3], [1 / 4, 1 / 3], [5 / 4, 4 / 3]])
    assert np.allclose(residuals, [-1 / 4, 3 / 4, 8 / 3])
