"""Sparse EASE: a ridge regression of each item on its neighbors."""

from functools import cached_property
from typing import ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.sparse_weights import SparseLinearEngine
from recbook.algorithms.spectral import compute_item_embedding
from recbook.core.scorer import Scorer
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.numerics.sparse_linalg import multiply_dense, transpose_csr
from recbook.numerics.sparse_ridge import select_moments, solve_sparse_ridge
from recbook.validation import check_integer, check_real

DEFAULT_NEIGHBOR_COUNT = 300
DEFAULT_FACTOR_WEIGHT = 0.2


@declare_engine
class SparseEase(SparseLinearEngine):
    r"""EASE restricted to each item's neighbors, for a catalog of any size: the kind `sparse-ease`.

    Parameters
    ----------
    seed : int, default 0
        The random seed that breaks ties, and initializes the factors.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight.
    neighbours : int, default 300
        The number of items on which each item is regressed. Time and memory are proportional to it.
    regularization : float, optional
        The L2 penalty :math:`\lambda` of every item. The default is that of `ease`.
    per_rating : float, default 2.0
        The additional penalty :math:`\rho` for each rating of the item, which is equivalent to dropout.
    user_exponent : float, default 0.3
        The exponent :math:`\beta`, in [0, 1], that lowers the weight of long histories in the regression.
    popularity_exponent : float, default 0.0
        The exponent :math:`\alpha`, in [-1, 1]. A positive value favors popular items.
    factors : int, default 0
        The rank of the low-rank term, which connects items that have no common user. It makes scoring dense.
    factor_weight : float, optional
        The weight :math:`\mu` of the low-rank term. The default is 0.2. It requires `factors`.

    Attributes
    ----------
    similarities : scipy.sparse.csr_array, shape (n_items, n_items)
        The sparse term's coefficient of each rated item (row) for each scored item (column).
    embedding : ndarray, shape (n_items, rank), or None
        The matrix :math:`V`, if `factors` is positive.
    fitted_regularization : float
        The value of :math:`\lambda` in use.

    Notes
    -----
    :math:`X` is 1 for every rating, and :math:`G = X^\top W X`, where a user's weight in :math:`W` is proportional to
    the history length to the power :math:`-\beta`. The neighbors :math:`N` of item :math:`i` are the other items
    :math:`j` with the largest :math:`G_{ji} / \sqrt{G_{jj} + 5}`. Coordinate descent on the columns of :math:`X` solves

    .. math:: (G_{NN} + \lambda I + \rho \operatorname{diag} G_{NN}) B_{Ni} = G_{Ni}

    until a sweep adds less than 0.1% to the decrease of the loss. Only the most-rated items' rows of :math:`G` are
    formed. With the rating counts :math:`d`, their mean :math:`\bar d`, the preference weights :math:`w_{uj}`, and the
    leading right singular vectors :math:`V` of the degree-normalized :math:`X`,

    .. math:: s_{ui} = \sum_j w_{uj} \left( (d_i / \bar d)^\alpha B_{ji} + \mu \sqrt{d_i / d_j} (V V^\top)_{ji} \right)

    The dislikes' total is capped at 0, and a history with only dislikes also gets a popularity prior.

    References
    ----------
    H. Steck (2019). Markov random fields for collaborative filtering. NeurIPS.

    Y. Shen et al. (2021). How powerful is graph convolution for recommendation? CIKM.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("sparse-ease", neighbours=20).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.recommend(1, n=3)["rank"].tolist()
    [1, 2, 3]
    """

    neighbours: int = DEFAULT_NEIGHBOR_COUNT
    regularization: float | None = None
    per_rating: float = 2.0
    user_exponent: float = 0.3
    popularity_exponent: float = 0.0
    factors: int = 0
    factor_weight: float | None = None

    embedding: np.ndarray | None = declare_state("embedding")

    search: ClassVar = {
        "regularization": (5.0, 2000.0),
        "per_rating": (0.0, 4.0),
        "user_exponent": (0.0, 0.7),
        "popularity_exponent": [-0.2, -0.1, 0.0, 0.1],
        "binary": [False, True],
    }

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_integer("neighbours", self.neighbours)
        if self.regularization is not None:
            check_real("regularization", self.regularization, minimum=1e-9)
        check_real("per_rating", self.per_rating)
        check_real("user_exponent", self.user_exponent, 0, 1)
        check_real("popularity_exponent", self.popularity_exponent, -1, 1)
        check_integer("factors", self.factors, minimum=0)
        if self.factor_weight is not None:
            check_real("factor_weight", self.factor_weight)
            if not self.factors:
                raise InputError(f"factor_weight={self.factor_weight} requires factors > 0; got factors=0.")

    @property
    def fitted_regularization(self) -> float:
        return self.regularization or compute_default_regularization(self.data)

    @override
    def learn(self, ratings: Ratings) -> None:
        histories = ratings.histories
        user_weights = histories.counts[histories.row_indices] ** -float(self.user_exponent)
        design = histories.build_matrix(np.sqrt(user_weights / user_weights.mean()).astype(np.float32))
        penalties = self.fitted_regularization + self.per_rating * design.power(2).sum(axis=0)
        self.similarities = regress_on_neighbors(design, penalties, self.neighbours, self.tie_break_ranks)
        if self.popularity_exponent:
            degrees = np.maximum(ratings.item_counts, 1) * np.count_nonzero(ratings.item_counts) / len(ratings)
            self.similarities.data *= (degrees**self.popularity_exponent).astype(np.float32)[self.similarities.indices]
        self.embedding = compute_item_embedding(ratings, self.factors, self.seed) if self.factors else None

    @override
    def score_weighted(self, weights: sparse.csr_array) -> np.ndarray:
        scores = super().score_weighted(weights)
        if self.embedding is not None:
            source_factors, target_factors = self._factors
            scores += multiply_dense(weights, source_factors) @ target_factors.T
        return scores

    @override
    def get_coefficients(self, source_indices: np.ndarray, item_index: int) -> np.ndarray:
        coefficients = super().get_coefficients(source_indices, item_index)
        if self.embedding is not None:
            source_factors, target_factors = self._factors
            coefficients += source_factors[source_indices] @ target_factors[item_index]
        return coefficients

    @override
    def select_top_items(
        self, histories: Histories, n: int, candidate_mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.embedding is None:
            return super().select_top_items(histories, n, candidate_mask)
        return Scorer.select_top_items(self, histories, n, candidate_mask)

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        """The factors of the rated items and of the scored items, whose product is the low-rank term."""
        scales = np.sqrt(np.maximum(self.data.item_counts, 1), dtype=np.float32)[:, None]
        weight = DEFAULT_FACTOR_WEIGHT if self.factor_weight is None else self.factor_weight
        return self.embedding / scales, self.embedding * (scales * np.float32(weight))


def compute_default_regularization(ratings: Ratings) -> float:
    """Compute 20 times the square root of the ratings per user, or of the ratings per rated item if that is less."""
    return 20 * float(min(ratings.mean_history_length, len(ratings) / np.count_nonzero(ratings.item_counts))) ** 0.5


def regress_on_neighbors(
    design: sparse.csr_array, penalties: np.ndarray, neighbor_count: int, tie_break_ranks: np.ndarray
) -> sparse.csr_array:
    """Regress each column of `design` on its nearest other columns. The coefficients are the result's columns."""
    by_item = transpose_csr(design)
    moments = select_moments(by_item, design, by_item.power(2).sum(axis=1), neighbor_count, tie_break_ranks)
    return solve_sparse_ridge(by_item, by_item, penalties, moments)
