"""SLIM: a sparse linear map from the items that a user rated to all other items."""

from typing import ClassVar, override

import numpy as np

from recbook.algorithms.sparse_weights import SparseLinearEngine, compute_mean_degree
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.numerics.elastic_net import ElasticNetParams, solve_elastic_nets
from recbook.validation import check_boolean, check_integer, check_real

PENALTY_SCALE = 3.0
MAX_RAW_RATING = 1e12  # The sums of squares are float32.


@declare_engine
class Slim(SparseLinearEngine):
    r"""An elastic net regression of each item on all other items: the kind `slim`.

    Parameters
    ----------
    seed : int, default 0
        The random seed that breaks ties.
    binary : bool, default False
        Whether every rating of a history has the weight 1, instead of its signed preference weight.
    alpha : float, optional
        The total penalty :math:`\alpha`, as in scikit-learn's `ElasticNet`. By default, :math:`n \alpha` is 3 times the
        geometric mean of the ratings per user and per item, times the mean squared rating if `raw_ratings`.
    l1_ratio : float, default 0.005
        The fraction :math:`\rho` of the penalty that is L1, in [0, 1]. A higher value gives fewer coefficients.
    positive : bool, default True
        Whether the coefficients are constrained to be non-negative.
    max_iter : int, default 100
        The maximum number of iterations for each item. Each evaluates every coefficient, and updates a working set.
    tol : float, default 1e-4
        The iterations stop when no coefficient would change by more than `tol` times the largest one.
    raw_ratings : bool, default False
        Whether :math:`X` and the histories hold the ratings themselves, as with RecLab's `binarize=False`.

    Attributes
    ----------
    similarities : scipy.sparse.csr_array, shape (n_items, n_items)
        The matrix :math:`B`, with a row for each rated item and a column for each scored item.
    fitted_alpha : float
        The value of `alpha` that the fit used.

    Notes
    -----
    :math:`X` is 1 for every rating, and has a row for each of the :math:`n` users. With :math:`B_{ii} = 0`, column
    :math:`b_i` minimizes

    .. math:: \frac{1}{2n} \|x_i - X b_i\|^2 + \alpha \rho \|b_i\|_1 + \frac{\alpha (1 - \rho)}{2} \|b_i\|^2

    With the preference weights :math:`w_{uj}`, the score is :math:`s_{ui} = \sum_j w_{uj} B_{ji}`. The dislikes' total
    is capped at 0, and a history with only dislikes also gets a popularity prior.

    References
    ----------
    X. Ning and G. Karypis (2011). SLIM: Sparse linear methods for top-N recommender systems. ICDM.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("slim", alpha=0.1, l1_ratio=0.05).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.recommend(1, n=3)["rank"].tolist()
    [1, 2, 3]
    """

    alpha: float | None = None
    l1_ratio: float = 0.005
    positive: bool = True
    max_iter: int = 100
    tol: float = 1e-4
    raw_ratings: bool = False

    fitted_alpha: float = declare_state("fitted_alpha")

    search: ClassVar = {"alpha": (1e-4, 2.0), "l1_ratio": (1e-4, 0.3), "binary": [False, True]}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        if self.alpha is not None:
            check_real("alpha", self.alpha)
        check_real("l1_ratio", self.l1_ratio, maximum=1)
        check_boolean("positive", self.positive)
        check_integer("max_iter", self.max_iter)
        check_real("tol", self.tol)
        if check_boolean("raw_ratings", self.raw_ratings) and self.binary:
            raise InputError("binary and raw_ratings cannot both be True: each sets the weights of a history.")
        if self.raw_ratings:  # Tuning must not propose binary=True.
            vars(self)["search"] = {name: space for name, space in self.search.items() if name != "binary"}

    @override
    def compute_weights(self, histories: Histories) -> np.ndarray:
        return histories.stars.data if self.raw_ratings else super().compute_weights(histories)

    @override
    def learn(self, ratings: Ratings) -> None:
        matrix = ratings.stars if self.raw_ratings else ratings.seen
        if (max_magnitude := float(np.abs(matrix.data).max())) > MAX_RAW_RATING:
            raise InputError(
                f"raw_ratings=True requires values of at most {MAX_RAW_RATING:g}; got {max_magnitude:g}. Omit it."
            )
        default_penalty = PENALTY_SCALE * compute_mean_degree(ratings) * float(np.mean(matrix.data**2))
        self.fitted_alpha = default_penalty / ratings.n_users if self.alpha is None else float(self.alpha)
        penalty = self.fitted_alpha * ratings.n_users
        l1 = penalty * float(self.l1_ratio)
        params = ElasticNetParams(l1, penalty - l1, bool(self.positive), int(self.max_iter), float(self.tol))
        self.similarities = solve_elastic_nets(matrix, params)
