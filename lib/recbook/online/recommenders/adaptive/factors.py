"""An expert for static preferences: biases and latent factors, fitted by variational Bayes."""

from typing import NamedTuple, override

import numpy as np
from scipy import sparse

from recbook.numerics.jit import kernel
from recbook.online.recommenders.adaptive.expert import Design, Events, Expert, TopSelector, differentiate_likelihood

FIRST_ITERATIONS, LATER_ITERATIONS = 24, 2
# Lower bounds of the prior variance of each term, as fractions of the noise variance. The first iterations use the
# higher one, because a factor that shrinks before it has found a pattern does not recover.
INITIAL_VARIANCE, MIN_VARIANCE, WARMUP_ITERATIONS = 0.03, 0.002, 10
EXPLORATION = 0.5  # The bonus of an item, in posterior standard deviations of its bias.


class Posterior(NamedTuple):
    """The Gaussian posteriors of all users or all items. Column 0 is the bias, and the others are the factors."""

    means: np.ndarray
    covariances: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        return np.diagonal(self.covariances, axis1=1, axis2=2)


class FactorExpert(Expert):
    r"""The model :math:`b_u + b_i + p_u \cdot q_i`, with a learned Gaussian prior for each side (Lim and Teh 2007).

    `fit` continues from the previous fit. Between fits, the filter treats the product as linear in each side.
    """

    shape: tuple[int, int]
    refit_growth = 1.05

    def __init__(self, rng: np.random.Generator, rank: int = 10) -> None:
        self.rng, self.width = rng, rank + 1
        self._sides: list[Posterior] = []

    @override
    def fit(self, events: Events, ratings: np.ndarray, shape: tuple[int, int], scale: tuple[float, float]) -> None:
        self._fit_residuals(events, ratings, np.zeros(len(ratings)), shape, scale)

    @override
    def build_design(self, events: Events) -> Design:
        rows = np.column_stack([events.users, self.shape[0] + events.items])
        indices = rows[:, :, None] * self.width + np.arange(self.width)
        coefficients = self.means[indices[:, ::-1]]
        products = np.vecdot(coefficients[:, 0, 1:], coefficients[:, 1, 1:])
        coefficients[:, :, 0] = 1
        return Design(indices.reshape(len(rows), -1), coefficients.reshape(len(rows), -1), self.offset - products)

    @override
    def select_items(self, users: np.ndarray, recent_items: np.ndarray, n: int, select_top: TopSelector) -> np.ndarray:
        user_means, item_means = self._split(self.means)
        return select_top(user_means[users, 1:] @ item_means[:, 1:].T + self.compute_bias_bounds(), n)

    def compute_bias_bounds(self) -> np.ndarray:
        """Compute the upper confidence bound of each item's bias."""
        return self._split(self.means)[1][:, 0] + EXPLORATION * np.sqrt(self._split(self.variances)[1][:, 0])

    def _split(self, values: np.ndarray) -> list[np.ndarray]:
        """Return views of the users' and the items' rows of `means` or `variances`."""
        return np.split(values[: sum(self.shape) * self.width].reshape(-1, self.width), [self.shape[0]])

    def _fit_residuals(
        self,
        events: Events,
        ratings: np.ndarray,
        offsets: np.ndarray,
        shape: tuple[int, int],
        scale: tuple[float, float],
    ) -> None:
        """Fit the model to the ratings, given the `offsets` that other terms add to them."""
        is_first = not self._sides or shape != self.shape
        if is_first:
            self.shape, self.offset, self.noise_variance = shape, ratings.mean(), ratings.var() or 1.0
            self._priors = [(np.zeros(self.width), np.diag(self._compute_prior_variances(0.1))) for _ in shape]
            self._sides = [Posterior(np.zeros((n, self.width)), np.zeros((n, self.width, self.width))) for n in shape]
        # Without a perturbation, a factor that is zero stays zero when later ratings support it.
        perturbation = self.rng.standard_normal(self._sides[1].means.shape) * np.sqrt(self._priors[1][1].diagonal())
        self._sides[1].means[:, 1:] += (0.5 if is_first else 0.05) * perturbation[:, 1:]
        counts = sparse.csr_array((np.ones(len(ratings)), events[:2]), shape)
        for iteration in range(FIRST_ITERATIONS if is_first else LATER_ITERATIONS):
            user_side, item_side = self._sides
            targets, squared_error = _impute_ratings(
                *events[:2], ratings, offsets + self.offset, user_side.means, item_side.means,
                user_side.variances.copy(), item_side.variances.copy(), self.noise_variance, *scale,
            )  # fmt: skip
            if iteration or not is_first:
                self.noise_variance = (squared_error + (ratings.var() or 1.0)) / (len(ratings) + 1)
            sums = sparse.coo_array((targets, events[:2]), shape)
            min_variance = INITIAL_VARIANCE if is_first and iteration < WARMUP_ITERATIONS else MIN_VARIANCE
            self._update_side(0, counts, sums, min_variance)
            self._update_side(1, counts.T, sums.T, min_variance)
        self.means = np.concatenate([side.means for side in self._sides]).ravel()
        self.variances = np.concatenate([side.variances for side in self._sides]).ravel()

    def _compute_prior_variances(self, fraction: float) -> np.ndarray:
        """Compute the variance of each column at which its term has this `fraction` of the noise variance."""
        variance = fraction * self.noise_variance
        return np.r_[variance, np.full(self.width - 1, np.sqrt(variance))]

    def _update_side(self, side: int, counts: sparse.sparray, sums: sparse.sparray, min_variance: float) -> None:
        """Update the posteriors of the users (`side` 0) or the items (1), and then their prior."""
        other, (prior_mean, prior_covariance) = self._sides[1 - side], self._priors[side]
        moments = other.covariances + other.means[:, :, None] * other.means[:, None]
        features, bias_moments = other.means.copy(), moments[:, 0].copy()
        features[:, 0], bias_moments[:, 0] = 1, other.means[:, 0]  # The feature of this side's bias is the constant 1.
        moments[:, 0] = moments[:, :, 0] = features
        grams = (counts @ moments.reshape(len(moments), -1)).reshape(-1, self.width, self.width)
        prior_precision, products = np.linalg.inv(prior_covariance), sums @ features - counts @ bias_moments
        covariances = np.linalg.inv(grams / self.noise_variance + prior_precision)
        means = np.matvec(covariances, products / self.noise_variance + prior_precision @ prior_mean)
        self._sides[side], is_rated = Posterior(means, covariances), grams[:, 0, 0] > 0
        covariance = np.cov(means[is_rated], rowvar=False, bias=True) + covariances[is_rated].mean(axis=0)
        deficits = np.maximum(self._compute_prior_variances(min_variance) - covariance.diagonal(), 0)
        self._priors[side] = means[is_rated].mean(axis=0), covariance + np.diag(deficits)


@kernel
def _impute_ratings(
    users: np.ndarray,
    items: np.ndarray,
    ratings: np.ndarray,
    offsets: np.ndarray,
    user_means: np.ndarray,
    item_means: np.ndarray,
    user_variances: np.ndarray,
    item_variances: np.ndarray,
    noise_variance: float,
    low: float,
    high: float,
) -> tuple[np.ndarray, float]:
    """Return the expected ratings before clipping minus `offsets`, and the sum of their expected squared errors."""
    targets, squared_error = np.empty(len(ratings)), 0.0
    for row in range(len(ratings)):
        user, item = users[row], items[row]
        mean, variance = user_means[user, 0] + item_means[item, 0], user_variances[user, 0] + item_variances[item, 0]
        for column in range(1, user_means.shape[1]):
            mean += user_means[user, column] * item_means[item, column]
            variance += user_means[user, column] ** 2 * item_variances[item, column]
            variance += user_variances[user, column] * (item_means[item, column] ** 2 + item_variances[item, column])
        gradient, curvature = differentiate_likelihood(ratings[row], offsets[row] + mean, noise_variance, low, high)
        error = noise_variance * gradient
        targets[row] = mean + error
        squared_error += error**2 + variance + noise_variance * (1 - noise_variance * curvature)
    return targets, squared_error
