"""EASE on the rating values, as RecLab defines it."""

from functools import cached_property
from typing import ClassVar, override

import numpy as np
from scipy import sparse

from recbook.core.engine import Engine
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.dense_linalg import invert_in_place
from recbook.numerics.gram_update import update_gram_inverse
from recbook.numerics.parallel import limit_blas_threads
from recbook.numerics.sparse_linalg import compute_gram_matrix, multiply_dense, transpose_csr
from recbook.numerics.tiled_product import multiply_by_transposed
from recbook.validation import check_boolean, check_real

MAX_FLOAT32_CONDITION_NUMBER = 1000
MAX_WARM_UPDATE_COUNT = 100  # After this many, a full fit removes the accumulated rounding error.
MAX_WARM_START_GROWTH = 1.25  # The condition number grows with the rating count, so `learn` selects the dtype again.


@declare_engine
class RatingEase(Engine):
    r"""The engine of `EASE`: a linear autoencoder of the rating values. For ranking, the kind `ease` is more accurate.

    Parameters
    ----------
    seed : int, default=0
        The random seed that breaks ties.
    regularization : float, default=1.0
        The L2 penalty :math:`\lambda`.
    binarize : bool, default=False
        Whether :math:`X` is 1 for every rating. A history is weighted by its ratings in either case.

    Notes
    -----
    .. math:: P = (X^\top X + \lambda I)^{-1}, \qquad s_{ui} = -\sum_{j \ne i} r_{uj} \frac{P_{ji}}{P_{ii}}

    With fewer users than items, the engine stores :math:`M = (X X^\top + \lambda I)^{-1}` instead, because
    :math:`X P = M X` and :math:`\lambda P = I - X^\top M X`. An update has rank two for each changed item,
    or for each changed user if the engine stores :math:`P`.

    References
    ----------
    H. Steck (2019). Embarrassingly shallow autoencoders for sparse data. WWW.
    """

    regularization: float = 1.0
    binarize: bool = False

    inverse: np.ndarray = declare_state("inverse")  # M or P
    diagonal: np.ndarray = declare_state("diagonal")  # of P
    warm_update_count: int = declare_state("warm_update_count")
    full_fit_rating_count: int = declare_state("full_fit_rating_count")

    search: ClassVar = {"regularization": (10.0, 100_000.0), "binarize": [False, True]}

    @override
    def validate_params(self) -> None:
        check_real("regularization", self.regularization, minimum=1e-9)
        check_boolean("binarize", self.binarize)

    @override
    def learn(self, ratings: Ratings) -> None:
        magnitudes = abs(self._get_matrix(ratings))
        max_eigenvalue_bound = float(magnitudes.sum(axis=0).max()) * float(magnitudes.sum(axis=1).max())
        dtype = np.float32 if max_eigenvalue_bound < MAX_FLOAT32_CONDITION_NUMBER * self.regularization else np.float64
        gram = compute_gram_matrix((self._by_item if self._is_dual else self._get_matrix(ratings)).astype(dtype), dtype)
        gram[np.diag_indices_from(gram)] += self.regularization
        self.inverse, self.warm_update_count, self.full_fit_rating_count = invert_in_place(gram), 0, len(ratings)
        if self._is_dual:
            self.diagonal = (1 - self._compute_bilinear_forms(self._by_item, self._by_item)) / self.regularization
        else:
            self.diagonal = self.inverse.diagonal().copy()

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        has_grown = ratings.shape != earlier.shape or len(ratings) > MAX_WARM_START_GROWTH * self.full_fit_rating_count
        if has_grown or self.warm_update_count >= MAX_WARM_UPDATE_COUNT:
            self.learn(ratings)
            return
        matrix, dtype = self._get_matrix(ratings), self.inverse.dtype
        change = matrix.astype(dtype, copy=False) - self._get_matrix(earlier).astype(dtype, copy=False)
        change, vectors = (transpose_csr(change), self._by_item) if self._is_dual else (change, matrix)
        indices = np.flatnonzero(np.diff(change.indptr))
        if 3 * len(indices) > len(self.inverse):
            self.learn(ratings)
        elif len(indices):
            new_vectors, change = vectors[indices], change[indices]
            inverse, terms = update_gram_inverse(self.inverse, new_vectors, change)
            if self._is_dual:  # Each xᵀMx changes with M, and for a changed item also with x.
                decreases, increases = np.split(np.square(multiply_by_transposed(terms, vectors)), 2)
                differences = (increases - decreases).sum(axis=0)
                differences[indices] += self._compute_bilinear_forms(change, 2 * new_vectors - change)
                self.diagonal = self.diagonal - differences / self.regularization
            else:
                self.diagonal = inverse.diagonal().copy()
            self.inverse, self.warm_update_count = inverse, self.warm_update_count + 1

    @override
    def score(self, histories: Histories) -> np.ndarray:
        weights = histories.stars.astype(self.inverse.dtype, copy=False)
        if not self._is_dual:
            scores = multiply_dense(weights, self.inverse)
        elif self._has_training_rows(histories):
            scores = multiply_by_transposed(self.inverse[histories.rows], self._by_item)
        else:
            with limit_blas_threads():
                coefficients = (weights @ self._by_item).toarray() @ self.inverse
            scores = (weights.toarray() - multiply_by_transposed(coefficients, self._by_item)) / self.regularization
        scores *= (-1 / self.diagonal).astype(scores.dtype)
        scores[histories.row_indices, weights.indices] += weights.data  # This cancels the diagonal's coefficient, -1.
        return scores

    def _compute_bilinear_forms(self, left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
        """Compute the diagonal of `left @ inverse @ right.T`."""
        return (multiply_dense(left, self.inverse) * right.toarray()).sum(axis=1, dtype=np.float64)

    def _has_training_rows(self, histories: Histories) -> bool:
        """Return whether the ratings of `histories` are rows of X."""
        if self.binarize or histories.rows is None or histories.rating is not self.data.rating:
            return False
        return np.array_equal(histories.counts, self.data.histories.counts[histories.rows])

    def _get_matrix(self, ratings: Ratings) -> sparse.csr_array:
        return ratings.seen if self.binarize else ratings.stars

    @property
    def _is_dual(self) -> bool:
        return self.data.n_users < self.data.n_items

    @cached_property
    def _by_item(self) -> sparse.csr_array:
        return transpose_csr(self._get_matrix(self.data))
