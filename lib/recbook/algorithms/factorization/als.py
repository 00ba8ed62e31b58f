"""Implicit-feedback alternating least squares, fitted by the implicit library."""

from typing import ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.factorization.confidence import ConfidenceEngine
from recbook.algorithms.presets import PresetEngine
from recbook.core.state import declare_engine
from recbook.data.ratings import Ratings
from recbook.errors import FitError, import_extra
from recbook.numerics.parallel import get_thread_count, limit_blas_threads


@declare_engine
class ImplicitAls(PresetEngine, ConfidenceEngine):
    r"""Implicit-feedback matrix factorization by implicit's `AlternatingLeastSquares`: the kind `als`.

    Parameters
    ----------
    seed : int, default 42
        The random seed of the initial factors, which also breaks ties.
    factors : int, optional
        The number of latent factors. The default is 64 to 512 (see Notes); it is 64 with the preset.
    iterations : int, default 20
        The number of alternating least squares iterations.
    alpha : float, optional
        The multiplier :math:`\alpha` of the confidence. The default grows with the sparsity; it is 1 with the preset.
    regularization : float, optional
        The L2 penalty :math:`\lambda`. The default grows with `alpha` and the degrees; it is 0.1 with the preset.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight.
    preset : {None, "recagent"}, default None
        "recagent" selects RecAgent's defaults, and uses the rating itself as the weight, so that every rating is
        positive feedback. A scale that reaches 0 is then shifted to start at 1.

    Attributes
    ----------
    user_factors, item_factors : ndarray, shape (n_users, factors) and (n_items, factors)
        The latent factors, in ascending id order.
    fitted_alpha, fitted_regularization : float
        The values of `alpha` and `regularization` that the fit used.

    Notes
    -----
    A rated pair has the target :math:`y_{ui} = 1` and the confidence :math:`c_{ui} = \alpha w_{ui}`, where :math:`w` is
    the preference weight. Any other pair has the target 0 and the confidence 1. The loss is

    .. math:: \sum_{u,i} c_{ui} (y_{ui} - p_u^\top q_i)^2 + \lambda (\sum_u \|p_u\|^2 + \sum_i \|q_i\|^2)

    The item factors are fitted with every rating as a positive target, and a weight of at least 0.5. The user factors
    are then solved with the target −1 for a dislike.

    The defaults depend on the number of ratings :math:`N`, and on the typical degrees :math:`d_U` and :math:`d_I`: the
    geometric means, over all ratings, of the rating count of their user and of their item. The data then resembles a
    matrix of :math:`N / d_U` users and :math:`N / d_I` items, with the density :math:`\rho = d_U d_I / N`.

    - `alpha` gives the mean confidence :math:`\bar c = 1 + 1 / \sqrt\rho`.
    - `regularization` is :math:`0.53\, \bar c^{3/4} (\sqrt{d_U} + \sqrt{d_I})`. The penalty thresholds singular values,
      and the last term estimates the largest singular value of noise on the rated pairs.
    - `factors` is a 32nd of that matrix's shorter side, rounded up to a power of two from 64 to 512. It is halved,
      down to 64, while the factors would exceed 512 MiB.

    References
    ----------
    Y. Hu, Y. Koren and C. Volinsky (2008). Collaborative filtering for implicit feedback datasets. ICDM.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("als", factors=8).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.item_factors.shape
    (50, 8)
    """

    seed: int = 42
    iterations: int = 20

    recagent_params: ClassVar = {"factors": 64, "alpha": 1.0, "regularization": 0.1}

    @override
    def learn(self, ratings: Ratings) -> None:
        model_class = import_extra("implicit.cpu.als", None).AlternatingLeastSquares
        fit_error_class = import_extra("implicit.recommender_base", None).ModelFitError

        factor_count = self._resolve_factor_count(ratings)
        self._check_memory(ratings, factor_count)
        self.has_raw_confidence = self.preset is not None
        weights, signed_weights = self._prepare_fit(ratings)
        with limit_blas_threads():
            model = model_class(
                factors=factor_count,
                regularization=self.fitted_regularization,
                alpha=self.fitted_alpha,
                iterations=self.iterations,
                random_state=self.seed,
                num_threads=get_thread_count(),
            )
            try:
                model.fit(sparse.csr_matrix(ratings.histories.build_matrix(weights)), show_progress=False)
            except fit_error_class as error:
                raise FitError(
                    f"The als fit diverged with alpha={self.fitted_alpha:g} and regularization="
                    f"{self.fitted_regularization:g}. Increase regularization or decrease alpha."
                ) from error
        self.user_factors, self.item_factors = model.user_factors, model.item_factors
        users_with_dislikes = np.unique(ratings.histories.row_indices[signed_weights < 0])
        self.user_factors[users_with_dislikes] = self.fold_in(ratings.histories.take(users_with_dislikes))
