"""EASE: a linear map from the items that a user rated to all other items."""

from functools import cached_property
from typing import ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.head_truncation import TAIL_NEIGHBOR_COUNT, HeadEngine
from recbook.algorithms.linear.sparse_ease import (
    DEFAULT_NEIGHBOR_COUNT,
    compute_default_regularization,
    regress_on_neighbors,
)
from recbook.core.state import declare_engine, declare_state
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.numerics.dense_linalg import invert_in_place
from recbook.numerics.devices import DEVICES, invert_on_gpu
from recbook.numerics.gram_update import update_gram_inverse
from recbook.numerics.memory import check_available_memory
from recbook.numerics.sparse_linalg import compute_gram_matrix, multiply_dense
from recbook.validation import check_choice, check_real

MAX_WARM_UPDATE_COUNT = 100  # After this many, a full fit removes the accumulated rounding error.


@declare_engine
class Ease(HeadEngine):
    r"""A shallow linear autoencoder with a closed-form solution: the kind `ease`.

    Parameters
    ----------
    seed : int, default 0
        The random seed that breaks ties.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight.
    most_items : int or None, default 8000
        The maximum number of most-rated items in the dense matrix, or None for no limit. The solver of `sparse-ease`
        covers all other pairs, and every pair if those items have less than 90% of the ratings.
    regularization : float, optional
        The L2 penalty of every item. The default is 20 times the square root of the ratings per user, or of the ratings
        per item if that is less.
    per_rating : float, optional
        An additional penalty for each rating of the item, which is equivalent to dropout. The default is 1, or 0 if
        `regularization` is given, which is plain EASE. Only plain EASE has a warm-started `update`.
    dtype : {"float32", "float64"}, default "float32"
        The floating-point type of `precision`.
    device : {"cpu", "cuda"}, default "cpu"
        Where the matrix is inverted. "cuda" needs a GPU and the `neural` extra. Scoring always runs on the CPU.

    Attributes
    ----------
    precision : ndarray, shape (len(head_indices), len(head_indices))
        The matrix :math:`P`.
    head_indices : ndarray of int
        The sorted indices of the items in `precision`.
    fitted_regularization, fitted_per_rating : float
        The penalties in use.

    Notes
    -----
    :math:`X` is 1 for every rating, :math:`\Lambda` is the diagonal matrix of the penalties, and :math:`w_{uj}` is the
    preference weight, which is negative for a dislike. Then

    .. math:: P = (X^\top X + \Lambda)^{-1}, \qquad s_{ui} = -\sum_{j \ne i} w_{uj} \frac{P_{ji}}{P_{ii}}

    The dislikes' total is capped at 0, and a history with only dislikes also gets a popularity prior.

    References
    ----------
    H. Steck (2019). Embarrassingly shallow autoencoders for sparse data. WWW.

    H. Steck (2020). Autoencoders that don't overfit towards the identity. NeurIPS.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("ease", regularization=50).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.precision.shape
    (50, 50)
    >>> engine.recommend(1, n=3)["rank"].tolist()
    [1, 2, 3]
    """

    most_items: int | None = 8000
    regularization: float | None = None
    per_rating: float | None = None
    dtype: str = "float32"
    device: str = "cpu"

    precision: np.ndarray = declare_state("precision")
    warm_update_count: int = declare_state("warm_updates")

    search: ClassVar = {"regularization": (10.0, 2000.0), "per_rating": (0.0, 2.5), "binary": [False, True]}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_choice("dtype", self.dtype, ["float32", "float64"])
        check_choice("device", self.device, DEVICES)
        if self.regularization is not None:
            check_real("regularization", self.regularization, minimum=1e-9)
        if self.per_rating is not None:
            check_real("per_rating", self.per_rating)

    @property
    def fitted_regularization(self) -> float:
        return self.regularization or compute_default_regularization(self.data)

    @property
    def fitted_per_rating(self) -> float:
        return float(self.regularization is None) if self.per_rating is None else self.per_rating

    @override
    def learn_head(self, ratings: Ratings) -> None:
        if self.device == "cuda" and not ratings.n_items:
            raise InputError(
                f"device='cuda' applies to the dense matrix, and with most_items={self.most_items} this data has none. "
                "Pass most_items=None, or device='cpu'."
            )
        gram = compute_gram_matrix(ratings.seen, np.dtype(self.dtype).type)
        gram[np.diag_indices_from(gram)] += self._compute_penalties(self.data)[self.head_indices]
        invert = invert_on_gpu if self.device == "cuda" else invert_in_place
        self.precision, self.warm_update_count = invert(gram), 0

    @override
    def learn_tail(self, ratings: Ratings) -> sparse.csr_array | None:
        if len(self.head_indices) == ratings.n_items:
            return None
        if ratings.item_counts[self.head_indices].sum() == len(ratings):
            return sparse.csr_array((ratings.n_items, ratings.n_items), dtype=np.float32)
        neighbor_count = TAIL_NEIGHBOR_COUNT if len(self.head_indices) else DEFAULT_NEIGHBOR_COUNT
        weights = regress_on_neighbors(
            ratings.seen, self._compute_penalties(ratings), neighbor_count, self.tie_break_ranks
        )
        return self.remove_dense_pairs(weights, self.head_indices)

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        """Apply the Woodbury identity if few users changed: each adds a term of rank two to XᵀX."""
        if (
            self.tail_weights is not None
            or ratings.shape != earlier.shape
            or not np.array_equal(self._compute_penalties(ratings), self._compute_penalties(earlier))
        ):
            self.learn(ratings)
            return
        changed_users = np.flatnonzero(ratings.histories.counts != earlier.histories.counts)
        if 6 * len(changed_users) > ratings.n_items or self.warm_update_count >= MAX_WARM_UPDATE_COUNT:
            self.learn(ratings)
        elif len(changed_users):
            check_available_memory(self.precision.nbytes, "An update of ease", "Fit a new engine instead.")
            old_rows, new_rows = (data.histories.take(changed_users).seen for data in (earlier, ratings))
            self.precision = update_gram_inverse(self.precision, new_rows, new_rows - old_rows)[0]
            self.warm_update_count += 1

    @override
    def score_head(self, weights: sparse.csr_array) -> np.ndarray:
        scores = multiply_dense(weights, self.precision)
        scores *= self._column_scales
        row_indices = np.repeat(np.arange(len(scores)), np.diff(weights.indptr))
        scores[row_indices, weights.indices] += weights.data  # This cancels the diagonal, whose coefficient is -1.
        return scores

    @override
    def likeness(self, item: int) -> np.ndarray:
        unit_row = sparse.eye_array(1, self.data.n_items, k=item, dtype=np.float32, format="csr")
        return self.score_weighted(unit_row)[0]

    @override
    def get_head_coefficients(self, rows: np.ndarray, column: int) -> np.ndarray:
        return self.precision[column, rows].astype(np.float64) * self._column_scales[column] * (rows != column)

    @cached_property
    def _column_scales(self) -> np.ndarray:
        return -1 / np.diagonal(self.precision)

    def _compute_penalties(self, ratings: Ratings) -> np.ndarray:
        regularization = self.regularization or compute_default_regularization(ratings)
        return regularization + self.fitted_per_rating * ratings.item_counts
