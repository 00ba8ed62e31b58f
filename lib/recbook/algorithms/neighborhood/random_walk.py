"""RP3beta: a three-step random walk on the user-item graph, with a popularity penalty."""

from typing import ClassVar, override

import numpy as np

from recbook.algorithms.sparse_weights import SparseLinearEngine, compute_mean_degree
from recbook.core.state import declare_engine, declare_state
from recbook.data.ratings import Ratings
from recbook.numerics.sparse_linalg import transpose_csr
from recbook.numerics.sparse_top_n import select_top_of_product
from recbook.validation import check_integer, check_real


@declare_engine
class Rp3Beta(SparseLinearEngine):
    r"""Ranking by the probability of a walk from user to item to user to item: the kind `rp3beta`.

    Parameters
    ----------
    seed : int, default 0
        The random seed that breaks ties.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight.
    neighbours : int, default 200
        The number of rated items that can contribute to each item's score.
    alpha : float, default 0.5
        The exponent :math:`\alpha` of each transition probability, in [0, 4].
    beta : float, optional
        The exponent :math:`\beta` of the popularity penalty, in [0, 4]. The default is ln(d / 3) / 6 within
        [0.1, 0.6], where d is the geometric mean of the ratings per user and per item: dense data needs more.

    Attributes
    ----------
    similarities : scipy.sparse.csr_array, shape (n_items, n_items)
        The weight of each rated item (row) for each scored item (column).
    fitted_beta : float
        The value of `beta` that the fit used.

    Notes
    -----
    With :math:`U_i` the users who rated item :math:`i`, :math:`I_v` the items that user :math:`v` rated, and
    :math:`w_{uj}` the preference weight, which is negative for a dislike, the score is

    .. math:: s_{ui} = \sum_{j \in N_i} w_{uj} B_{ji}, \qquad
        B_{ji} = \frac{1}{|U_j|^\alpha |U_i|^\beta} \sum_{v \in U_i \cap U_j} \frac{1}{|I_v|^\alpha}

    where :math:`N_i` holds the items with the largest :math:`B_{ji}`. A history with only dislikes also gets a
    popularity prior.

    References
    ----------
    B. Paudel, F. Christoffel, C. Newell and A. Bernstein (2016). Updatable, accurate, diverse, and scalable
    recommendations for interactive applications. ACM Transactions on Interactive Intelligent Systems 7(1).

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("rp3beta", beta=0.4).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.recommend(1, n=3)["rank"].tolist()
    [1, 2, 3]
    """

    neighbours: int = 200
    alpha: float = 0.5
    beta: float | None = None

    fitted_beta: float = declare_state("fitted_beta")

    search: ClassVar = {"neighbours": (20, 1000), "alpha": (0.0, 1.2), "beta": (0.0, 0.8), "binary": [False, True]}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_integer("neighbours", self.neighbours)
        check_real("alpha", self.alpha, maximum=4)
        if self.beta is not None:
            check_real("beta", self.beta, maximum=4)

    @override
    def learn(self, ratings: Ratings) -> None:
        histories, item_counts = ratings.histories, ratings.item_counts.astype(float)
        user_weights = np.maximum(histories.counts, 1) ** -float(self.alpha)
        by_item = transpose_csr(histories.build_matrix(np.repeat(user_weights.astype(np.float32), histories.counts)))
        default_beta = np.clip(np.log(compute_mean_degree(ratings) / 3) / 6, 0.1, 0.6)
        self.fitted_beta = float(default_beta if self.beta is None else self.beta)
        neighbors = select_top_of_product(
            by_item,
            ratings.seen,
            self.neighbours,
            self.tie_break_ranks,
            row_norms=item_counts**self.fitted_beta,
            column_norms=item_counts**self.alpha,
        )
        self.similarities = transpose_csr(neighbors)
