"""Implicit-feedback alternating least squares with a preconditioned conjugate gradient solver in numba."""

from typing import ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.factorization.base import MAX_WARM_START_GROWTH, copy_previous_rows
from recbook.algorithms.factorization.confidence import ConfidenceEngine
from recbook.algorithms.factorization.conjugate_gradient import update_factors
from recbook.core.state import declare_engine
from recbook.data.ratings import Ratings
from recbook.numerics.memory import allocate_factors
from recbook.numerics.parallel import limit_blas_threads
from recbook.numerics.sparse_linalg import transpose_csr
from recbook.validation import check_integer, check_real

RELAXATION_FACTOR = 1.5


@declare_engine
class FastImplicitAls(ConfidenceEngine):
    r"""Implicit-feedback matrix factorization with the model of `als` and a faster solver: the kind `ials`.

    Parameters
    ----------
    seed : int, default 0
        The random seed of the initial factors, which also breaks ties.
    factors : int, optional
        The number of latent factors. The default is 64 to 512, as in `als`. The solver is compiled once for each value.
    iterations : int, default 10
        The number of alternating least squares iterations.
    alpha : float, optional
        The multiplier :math:`\alpha` of the confidence. The default grows with the sparsity, as in `als`.
    regularization : float, optional
        The L2 penalty. The default grows with `alpha` and the data's degrees, as in `als`.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight.
    frequency_scaling : float, default 0.0
        The exponent :math:`\nu`, in [0, 2]. The penalty :math:`\lambda` of a user or an item is `regularization` times
        its mean confidence to the power :math:`\nu`.
    steps : int, default 2
        The number of conjugate gradient steps in each solve.
    update_iterations : int, default 2
        The number of iterations of a warm-started `update`.

    Attributes
    ----------
    user_factors, item_factors : ndarray, shape (n_users, factors) and (n_items, factors)
        The latent factors, in ascending id order.
    fitted_alpha, fitted_regularization : float
        The values of `alpha` and `regularization` that the fit used.

    Notes
    -----
    With the targets :math:`y` and the confidences :math:`c` of `als`, the loss is

    .. math:: \sum_{u,i} c_{ui} (y_{ui} - p_u^\top q_i)^2 + \sum_u \lambda_u \|p_u\|^2 + \sum_i \lambda_i \|q_i\|^2

    Each half-iteration is solved in the eigenbasis of the fixed factors' Gram matrix. There the term of the unrated
    pairs is diagonal, so it is cheap to apply and serves as the preconditioner. All iterations but the first and the
    last use successive over-relaxation, which speeds up convergence.

    References
    ----------
    Y. Hu, Y. Koren and C. Volinsky (2008). Collaborative filtering for implicit feedback datasets. ICDM.

    S. Rendle, W. Krichene, L. Zhang and Y. Koren (2022). Revisiting the performance of iALS on item recommendation
    benchmarks. RecSys.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("ials").fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.user_factors.shape
    (100, 64)
    """

    iterations: int = 10
    frequency_scaling: float = 0.0
    steps: int = 2
    update_iterations: int = 2

    search: ClassVar = ConfidenceEngine.search | {"frequency_scaling": [0.0, 0.5, 1.0]}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_real("frequency_scaling", self.frequency_scaling, maximum=2)
        check_integer("steps", self.steps)
        check_integer("update_iterations", self.update_iterations)

    @override
    def learn(self, ratings: Ratings) -> None:
        self.has_raw_confidence = False
        self.user_factors, self.item_factors = self._initialize_factors(ratings, self._resolve_factor_count(ratings))
        self._run_iterations(ratings, self.iterations)

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        factor_count = self.item_factors.shape[1]
        if len(ratings) > MAX_WARM_START_GROWTH * len(earlier) or self._resolve_factor_count(ratings) > factor_count:
            self.learn(ratings)
            return
        users, items = self._initialize_factors(ratings, factor_count)
        self.user_factors = copy_previous_rows(self.user_factors, earlier.people, ratings.people, users)
        self.item_factors = copy_previous_rows(self.item_factors, earlier.catalogue, ratings.catalogue, items)
        self._run_iterations(ratings, self.update_iterations)

    @override
    def _compute_penalties(self, confidence: sparse.csr_array) -> np.ndarray:
        penalties = super()._compute_penalties(confidence)
        if self.frequency_scaling:
            excess_confidence = abs(confidence).sum(axis=1) - np.diff(confidence.indptr)
            penalties *= (1 + excess_confidence / confidence.shape[1]) ** self.frequency_scaling
        return penalties

    def _initialize_factors(self, ratings: Ratings, factor_count: int) -> tuple[np.ndarray, np.ndarray]:
        self._check_memory(ratings, factor_count)
        item_factors = allocate_factors(ratings.n_items, factor_count)
        np.random.default_rng(self.seed).standard_normal(dtype=np.float32, out=item_factors)
        item_factors *= 0.1 * (ratings.item_counts[:, None] / ratings.item_counts.max()) ** 0.25
        return allocate_factors(ratings.n_users, factor_count), item_factors

    def _run_iterations(self, ratings: Ratings, iteration_count: int) -> None:
        """Update `user_factors` and `item_factors` in place."""
        weights, signed_weights = self._prepare_fit(ratings)
        by_user = self._build_confidence(ratings.histories, weights)
        by_item = transpose_csr(by_user)
        user_penalties, item_penalties = self._compute_penalties(by_user), self._compute_penalties(by_item)
        with limit_blas_threads(), np.errstate(over="ignore", invalid="ignore"):
            for iteration in range(iteration_count):
                relaxation = RELAXATION_FACTOR if 0 < iteration < iteration_count - 1 else 1.0
                update_factors(self.user_factors, self.item_factors, by_user, user_penalties, self.steps, relaxation)
                update_factors(self.item_factors, self.user_factors, by_item, item_penalties, self.steps, relaxation)
            if signed_weights.min() < 0:
                signed_by_user = self._build_confidence(ratings.histories, signed_weights)
                penalties = self._compute_penalties(signed_by_user)
                update_factors(self.user_factors, self.item_factors, signed_by_user, penalties, self.steps + 1, 1.0)
