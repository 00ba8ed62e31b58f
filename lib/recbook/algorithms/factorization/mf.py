"""Matrix factorization of explicit ratings."""

from typing import ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.factorization.base import (
    MAX_WARM_START_GROWTH,
    MIN_REGULARIZATION,
    FactorEngine,
    copy_previous_rows,
    estimate_noise_singular_value,
)
from recbook.algorithms.presets import UNSET, PresetEngine
from recbook.algorithms.weighting import compress_counts, expand_counts
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.sparse_linalg import solve_ridge_rows, transpose_csr
from recbook.validation import check_integer, check_real

MAX_BIAS_REGULARIZATION = 3.0
REGULARIZATION_PATH = 1.6 * 0.75 ** np.arange(16)  # in multiples of the singular value of unit noise
PATH_ITERATIONS = 3
VALIDATION_FRACTION = 0.1
MIN_VALIDATION_COUNT = 50
MIN_CONTRAST_COUNT = 10  # A history is ranked by predicted rating if it has this many likes and this many dislikes.
INTERACTION_GAIN = 2.0


@declare_engine
class MatrixFactorization(PresetEngine, FactorEngine):
    r"""Biased matrix factorization of ratings by alternating least squares: the kind `mf`.

    Parameters
    ----------
    seed : int, default 0
        The random seed of the initial factors and the validation split, which also breaks ties.
    factors : int, optional
        The number of latent factors. The default is 16, or 6 with the preset.
    iterations : int, optional
        The number of alternating least squares iterations. The default is 10, or 15 with the preset.
    preset : {None, "recagent"}, default None
        "recagent" selects RecAgent's formula and defaults.
    regularization : float, optional
        The L2 penalty :math:`\lambda`. By default it is selected on a tenth of the training ratings; it is 1 with the
        preset.
    update_iterations : int, default 2
        The number of iterations of a warm-started `update`.

    Attributes
    ----------
    user_factors, item_factors : ndarray, shape (n_users, factors + 2) and (n_items, factors + 2)
        The latent factors, in ascending id order. The last two columns hold the biases, so that the product is the
        rating. With the preset they are absent.
    fitted_regularization : float
        The penalty that the fit used. Not set with the preset.

    Notes
    -----
    With :math:`z` the rating, or the logarithm of a count, standardized to mean 0 and variance 1, the loss is

    .. math:: \sum_{(u,i)} (z_{ui} - b_u - b_i - p_u^\top q_i)^2 + \lambda (\sum_u \|p_u\|^2 + \sum_i \|q_i\|^2)

    plus a penalty of :math:`\min(\lambda, 3)` on the squared biases.

    Lists rank by the predicted rating if the user has 10 ratings on each side of the global mean. With fewer, the
    penalty and :math:`b_u` shrink :math:`p_u` to nearly 0, which gives every user the same list. Such a history, and
    any history of counts, is ranked with :math:`p_u = \sum_i z_{ui} q_i`, scaled so that :math:`p_u^\top q_i` has twice
    the standard deviation of :math:`b_i`.

    With the preset, :math:`z` is the rating itself, there are no biases, and a user or an item with no ratings gets
    the mean vector.

    References
    ----------
    Y. Koren, R. Bell and C. Volinsky (2009). Matrix factorization techniques for recommender systems. Computer 42(8).

    Y. Zhou, D. Wilkinson, R. Schreiber and R. Pan (2008). Large-scale parallel collaborative filtering for the Netflix
    Prize. AAIM. The penalty here is not weighted by rating counts, as it is there.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("mf", factors=4).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.item_factors.shape
    (50, 6)
    >>> engine.predict(users=1, items=[1, 3]).shape
    (2,)
    """

    factors: int = UNSET
    iterations: int = UNSET
    regularization: float | None = None
    update_iterations: int = 2

    fitted_regularization: float = declare_state("fitted_regularization")
    selection_rating_count: int = declare_state("selection_size")
    target_mean: float = declare_state("target_mean")
    target_std: float = declare_state("target_std")

    predicts_ratings = True
    default_params: ClassVar = {"factors": 16, "iterations": 10}
    recagent_params: ClassVar = {"factors": 6, "iterations": 15, "regularization": 1.0}
    search: ClassVar = {"factors": (2, 32), "regularization": (0.1, 30.0)}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        if self.regularization is not None:
            check_real("regularization", self.regularization)
        check_integer("update_iterations", self.update_iterations)

    @override
    def learn(self, ratings: Ratings) -> None:
        self.check_has_values(ratings, "Use ials or ease.")
        self._check_memory(ratings)
        item_params = self._initialize_item_params(ratings)
        if self.preset:
            self._fit_recagent(ratings, item_params, self.iterations)
            return
        self.selection_rating_count = len(ratings)
        self._fit_standardization(ratings)
        if self.regularization is None:
            self.fitted_regularization, item_params = self._select_regularization(ratings, item_params)
        else:
            self.fitted_regularization = self.regularization
        self._fit_biased(ratings, item_params, self.iterations)

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        initial_params = self._initialize_item_params(ratings)
        id_maps = earlier.catalogue, ratings.catalogue
        if self.preset:
            item_params = copy_previous_rows(self.item_factors, *id_maps, initial_params)
            self._fit_recagent(ratings, item_params, self.update_iterations)
        elif self.regularization is None and len(ratings) > MAX_WARM_START_GROWTH * self.selection_rating_count:
            self.learn(ratings)
        else:
            item_params = copy_previous_rows(self.item_factors[:, :-1], *id_maps, initial_params.copy())
            self._fit_standardization(ratings)
            # A factor that the penalty has driven to 0 is a fixed point of the solver, so perturb it.
            self._fit_biased(ratings, item_params + 0.1 * initial_params, self.update_iterations)

    @override
    def fold_in(self, histories: Histories) -> np.ndarray:
        if self.preset:
            return self._solve_recagent(histories.stars, self.item_factors)
        user_params = _solve_biased(
            self._standardize_ratings(histories), self.item_factors[:, :-1], self.fitted_regularization
        )
        return self._build_user_factors(user_params)

    @override
    def score(self, histories: Histories) -> np.ndarray:
        scores = super().score(histories)
        if self.preset:
            return scores
        # Every count is a like, and a rating is a like or a dislike by its side of the global mean.
        values = compress_counts(histories.stars.data, self.data)
        values = values if self.data.feedback == "counts" else values - self.target_mean
        like_counts = np.bincount(histories.row_indices[values > 0], minlength=len(histories))
        rows = np.flatnonzero(np.minimum(like_counts, histories.counts - like_counts) < MIN_CONTRAST_COUNT)
        vectors, item_biases = self.item_factors[:, : self.factors], self.item_factors[:, self.factors]
        interactions = histories.build_matrix(values)[rows] @ vectors @ vectors.T
        gains = INTERACTION_GAIN * max(item_biases.std(), 0.1) / np.maximum(interactions.std(axis=1), 1e-100)
        scores[rows] = self.target_mean + self.target_std * (item_biases + gains[:, None] * interactions)
        return scores

    @override
    def predict_block(self, histories: Histories) -> np.ndarray:
        return self._convert_to_ratings(super().score(histories))

    @override
    def score_pairs(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: object = None, variables: object = None
    ) -> np.ndarray:
        return self._convert_to_ratings(super().score_pairs(user_indices, item_indices))

    @override
    def _can_prune(self, histories: Histories) -> bool:
        return self.preset is not None and super()._can_prune(histories)

    def _convert_to_ratings(self, products: np.ndarray) -> np.ndarray:
        return products if self.preset else expand_counts(products, self.data)

    def _initialize_item_params(self, ratings: Ratings) -> np.ndarray:
        """Draw (vector, bias) rows. The preset has no bias, and starts its first factor at the item's mean."""
        column_count = self.factors if self.preset else self.factors + 1
        item_params = np.random.default_rng(self.seed).normal(0, 0.1, (ratings.n_items, column_count))
        if self.preset:
            item_params[:, 0] = ratings.item_means
        return item_params

    def _build_user_factors(self, user_params: np.ndarray) -> np.ndarray:
        """Convert standardized (vector, bias) rows to rows whose product with `item_factors` is on the data's scale."""
        factors = self.target_std * np.insert(user_params, -1, 1, axis=1)
        factors[:, -1] += self.target_mean
        return factors

    def _fit_standardization(self, ratings: Ratings) -> None:
        targets = compress_counts(ratings.stars.data.astype(np.float64), ratings)
        self.target_mean, self.target_std = float(targets.mean()), float(targets.std()) or 1.0

    def _standardize_ratings(self, histories: Histories) -> sparse.csr_array:
        targets = compress_counts(histories.stars.data.astype(np.float64), self.data)
        return histories.build_matrix((targets - self.target_mean) / self.target_std)

    def _fit_biased(self, ratings: Ratings, item_params: np.ndarray, iteration_count: int) -> None:
        targets = self._standardize_ratings(ratings.histories)
        user_params, item_params = _run_biased_als(targets, item_params, self.fitted_regularization, iteration_count)
        self.user_factors = self._build_user_factors(user_params)
        self.item_factors = np.column_stack([item_params, np.ones(len(item_params))])

    def _select_regularization(self, ratings: Ratings, initial_params: np.ndarray) -> tuple[float, np.ndarray]:
        """Lower the penalty until the validation error rises. Return the best penalty and its item parameters."""
        path = REGULARIZATION_PATH * estimate_noise_singular_value(ratings)
        is_validation = np.random.default_rng([self.seed, 2]).random(len(ratings)) < VALIDATION_FRACTION
        if is_validation.sum() < MIN_VALIDATION_COUNT:
            return float(path[3]), initial_params
        training = self._standardize_ratings(ratings.take(~is_validation).histories)
        validation = self._standardize_ratings(ratings.take(is_validation).histories).tocoo()
        best_error, best_regularization = np.inf, path[0]
        best_params = item_params = initial_params
        for regularization in path:
            user_params, item_params = _run_biased_als(training, item_params, regularization, PATH_ITERATIONS)
            users, items = user_params[validation.row], item_params[validation.col]
            predictions = np.vecdot(users[:, :-1], items[:, :-1]) + users[:, -1] + items[:, -1]
            error = np.mean((predictions - validation.data) ** 2)
            if error > 1.002 * best_error:  # The error is constant while the penalty keeps every factor at 0.
                break
            item_params = item_params + 0.3 * initial_params
            if error < best_error:
                best_error, best_regularization, best_params = error, regularization, item_params
        return float(best_regularization), best_params

    def _fit_recagent(self, ratings: Ratings, item_factors: np.ndarray, iteration_count: int) -> None:
        by_item = transpose_csr(ratings.stars)
        for _ in range(iteration_count):
            item_factors = self._solve_recagent(by_item, self._solve_recagent(ratings.stars, item_factors))
        self.user_factors, self.item_factors = self._solve_recagent(ratings.stars, item_factors), item_factors

    def _solve_recagent(self, targets: sparse.csr_array, fixed: np.ndarray) -> np.ndarray:
        penalty = max(self.regularization or 0, MIN_REGULARIZATION) * np.eye(self.factors)
        vectors = solve_ridge_rows(targets, np.ones(targets.nnz), fixed, penalty)
        has_ratings = np.diff(targets.indptr) > 0
        if has_ratings.any():
            vectors[~has_ratings] = vectors[has_ratings].mean(axis=0)
        return vectors


def _run_biased_als(
    targets: sparse.csr_array, item_params: np.ndarray, regularization: float, iteration_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the users' and the items' (vector, bias) rows, starting from `item_params`."""
    by_item = transpose_csr(targets)
    user_params = _solve_biased(targets, item_params, regularization)
    for _ in range(iteration_count):
        item_params = _solve_biased(by_item, user_params, regularization)
        user_params = _solve_biased(targets, item_params, regularization)
    return user_params, item_params


def _solve_biased(targets: sparse.csr_array, fixed: np.ndarray, regularization: float) -> np.ndarray:
    """Solve for the (vector, bias) of each row of `targets`, given the `fixed` (vector, bias) of each column."""
    penalties = np.full(fixed.shape[1], max(regularization, MIN_REGULARIZATION), np.float64)
    penalties[-1] = min(penalties[-1], MAX_BIAS_REGULARIZATION)
    residuals = targets.data - fixed[:, -1][targets.indices]
    residual_matrix = sparse.csr_array((residuals, targets.indices, targets.indptr), shape=targets.shape)
    design = np.column_stack([fixed[:, :-1], np.ones(len(fixed))])
    return solve_ridge_rows(residual_matrix, np.ones(targets.nnz), design, np.diag(penalties))
