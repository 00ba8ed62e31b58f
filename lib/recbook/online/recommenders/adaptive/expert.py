"""`Expert`: a rating model with independent Gaussian parameters, which a Kalman filter updates after each rating."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recbook.numerics.jit import kernel

LAG_COUNT = 14

type TopSelector = Callable[[np.ndarray, int], np.ndarray]
"""A function from scores of shape (m, n_items) and n to each user's top n unrated items, padded with -1."""


class Events(NamedTuple):
    """Pairs of a user and an item, with the user's previous `LAG_COUNT` items, newest first and padded with -1."""

    users: np.ndarray
    items: np.ndarray
    recent_items: np.ndarray


class Design(NamedTuple):
    """A linear model of some events: prediction = offsets + sum(coefficients * means[indices], axis=1)."""

    indices: np.ndarray
    coefficients: np.ndarray
    offsets: np.ndarray


class Expert:
    """The base class of the models of `AdaptiveRec`.

    A rating at either end of `scale` is censored: it only bounds the value before clipping (Tobin 1958).

    Attributes
    ----------
    means, variances : ndarray
        The posterior of the parameters.
    noise_variance : float
        The variance of a rating, given the parameters.
    refit_growth : float
        The factor by which the number of ratings grows between calls of `fit`.
    """

    means: np.ndarray
    variances: np.ndarray
    noise_variance: float
    refit_growth: float

    def fit(self, events: Events, ratings: np.ndarray, shape: tuple[int, int], scale: tuple[float, float]) -> None:
        """Estimate the priors and the parameters from all ratings. `shape` bounds the user and item indices."""
        raise NotImplementedError

    def build_design(self, events: Events) -> Design:
        """Linearize the model at the current `means`."""
        raise NotImplementedError

    def select_items(self, users: np.ndarray, recent_items: np.ndarray, n: int, select_top: TopSelector) -> np.ndarray:
        """Select a slate of `n` items for each user."""
        raise NotImplementedError

    def predict_ratings(self, events: Events) -> np.ndarray:
        """Predict the ratings before clipping."""
        indices, coefficients, offsets = self.build_design(events)
        return offsets + np.vecdot(coefficients, self.means[indices])

    def update(self, events: Events, ratings: np.ndarray, scale: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        """Learn from new ratings. Return the gradient and the curvature of each log-likelihood in its prediction."""
        return _filter_ratings(
            self.means, self.variances, *self.build_design(events), ratings, self.noise_variance, *scale
        )


@kernel
def differentiate_likelihood(
    rating: float, mean: float, variance: float, low: float, high: float
) -> tuple[float, float]:
    """Return the first and the negated second derivative in `mean` of the log-likelihood of a clipped Gaussian."""
    if low < rating < high or low == high:
        return (rating - mean) / variance, 1 / variance
    sign, std = 1.0 if rating >= high else -1.0, math.sqrt(variance)
    z = sign * (mean - rating) / std
    # The inverse Mills ratio. Below z = -20, its asymptote avoids an underflow.
    ratio = -z - 1 / z if z < -20 else math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / math.erfc(-z / math.sqrt(2))
    return sign * ratio / std, min(ratio * (ratio + z), 1.0) / variance


@kernel
def _filter_ratings(
    means: np.ndarray,
    variances: np.ndarray,
    indices: np.ndarray,
    coefficients: np.ndarray,
    offsets: np.ndarray,
    ratings: np.ndarray,
    noise_variance: float,
    low: float,
    high: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Update `means` and `variances` in place, one rating at a time, by assumed density filtering."""
    gradients, curvatures = np.empty(len(ratings)), np.empty(len(ratings))
    for row in range(len(ratings)):
        mean, variance = offsets[row], noise_variance
        for column, index in enumerate(indices[row]):
            mean += coefficients[row, column] * means[index]
            variance += coefficients[row, column] ** 2 * variances[index]
        gradients[row], curvatures[row] = differentiate_likelihood(ratings[row], mean, variance, low, high)
        for column, index in enumerate(indices[row]):
            covariance = coefficients[row, column] * variances[index]
            means[index] += covariance * gradients[row]
            variances[index] -= covariance**2 * curvatures[row]
    return gradients, curvatures
