"""User-based nearest neighbors for rating prediction and ranking."""

from functools import cached_property
from typing import ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.item_weights import build_weight_matrix
from recbook.algorithms.neighborhood.base import SIMILARITY_SHRINKAGE, NeighborhoodEngine
from recbook.algorithms.presets import UNSET
from recbook.algorithms.weighting import apply_popularity_prior, find_dislike_only_rows
from recbook.core.state import declare_engine
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.numerics.sparse_linalg import add_product_rows, center_and_normalize_rows, multiply_dense, transpose_csr
from recbook.numerics.top_n import keep_top_per_row
from recbook.validation import check_choice

PREDICTION_SHRINKAGE = 2.0


@declare_engine
class UserNeighbors(NeighborhoodEngine):
    r"""User-based collaborative filtering: the kind `user`.

    Parameters
    ----------
    seed : int, default 0
        The random seed that breaks ties.
    preset : {None, "recagent"}, default None
        "recagent" selects RecAgent's formula and defaults.
    neighbours : int, optional
        The number of nearest neighbors. The default is 60, or all other users with the preset.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight. Not valid with the preset.
    divide_by : {"raters", "all"}, optional
        Whether the denominator of a prediction sums over the neighbors who rated the item, or over all neighbors.
        The default is "raters", or "all" with the preset.

    Attributes
    ----------
    item_baselines : ndarray, shape (n_items,)
        The global mean plus each item's bias. Not set with the preset.

    Notes
    -----
    The similarity :math:`c_{uv}` is the shrunk cosine between rows of the preference weights :math:`w`, floored at 0.
    Lists rank by :math:`\sum_v c_{uv} w_{vi}`, minus that sum over the users who most like what :math:`u` dislikes.
    With :math:`b` a baseline of user and item biases, the predicted rating is

    .. math:: \hat r_{ui} = b_{ui} + \frac{\sum_v c_{uv} (r_{vi} - b_{vi})}{\sum_v c_{uv} + 2}

    With the preset, :math:`c_{uv}` is the cosine between mean-centered rows, and both lists and predictions use
    :math:`\mu_u + \sum_v c_{uv} (r_{vi} - \mu_v) / \sum_v c_{uv}`, where :math:`\mu` is a user's mean rating.

    References
    ----------
    P. Resnick, N. Iacovou, M. Suchak, P. Bergstrom and J. Riedl (1994). GroupLens: an open architecture for
    collaborative filtering of netnews. CSCW.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("user", neighbours=20).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.predict(users=1, items=[1, 3]).shape
    (2,)
    """

    divide_by: str = UNSET

    default_params: ClassVar = {"neighbours": 60, "divide_by": "raters"}
    recagent_params: ClassVar = {"divide_by": "all"}
    recagent_search: ClassVar = {"neighbours": (10, 1000), "divide_by": ["all", "raters"]}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_choice("divide_by", self.divide_by, ["all", "raters"])

    @override
    def learn(self, ratings: Ratings) -> None:
        if not self.preset and self.divide_by == "all" and ratings.rating is None:
            raise InputError(f"divide_by='all' applies only to predicted ratings, and {ratings.name} has no ratings.")
        super().learn(ratings)

    @override
    def score(self, histories: Histories) -> np.ndarray:
        if self.preset:
            return self._score_recagent(histories)
        weights = self.compute_weights(histories)
        is_dislike_only = np.isin(histories.row_indices, find_dislike_only_rows(histories, weights))
        similarities = self._find_neighbors(histories, weights, np.where(is_dislike_only, 0, weights))
        if (weights < 0).any():
            similarities = similarities - self._find_neighbors(histories, weights, np.maximum(-weights, 0))
        scores = add_product_rows(similarities, self._preference_matrices[0], 0, np.zeros(histories.shape, np.float32))
        return apply_popularity_prior(scores, histories, weights, self.data.item_counts)

    @override
    def predict_block(self, histories: Histories) -> np.ndarray:
        if self.preset:
            return self.score_block(histories)
        weights = self.compute_weights(histories)
        similarities = self._find_neighbors(histories, weights, weights)
        weighted_sums = add_product_rows(similarities, self._residual_matrix, 0, np.zeros(histories.shape))
        if self.divide_by == "all":
            similarity_sums = similarities.sum(axis=1)[:, None]
        else:
            similarity_sums = add_product_rows(similarities, self.data.seen, 0, np.zeros(histories.shape))
        user_biases, _ = self._compute_residuals(histories)
        return self._add_baselines(weighted_sums / (similarity_sums + PREDICTION_SHRINKAGE), user_biases)

    def _find_neighbors(self, histories: Histories, weights: np.ndarray, query_weights: np.ndarray) -> sparse.csr_array:
        """Return the similarity of `query_weights` to the nearest training users, with the norms of `weights`."""
        _, by_item, training_norms = self._preference_matrices
        norms = np.sqrt(np.bincount(histories.row_indices, weights**2, len(histories)))
        similarities = np.zeros((len(histories), self.data.n_users))
        add_product_rows(build_weight_matrix(histories, query_weights), by_item, 0, similarities)
        similarities /= norms[:, None] * training_norms + SIMILARITY_SHRINKAGE
        self._keep_nearest(similarities, histories)
        return sparse.csr_array(similarities)

    def _keep_nearest(self, similarities: np.ndarray, histories: Histories) -> None:
        """Zero, in place, negative similarities, self-similarities, and all but the `neighbours` largest of a row."""
        np.maximum(similarities, 0, out=similarities)
        if histories.rows is not None:
            similarities[np.arange(len(histories)), histories.rows] = 0
        if self.neighbours is None or self.neighbours >= self.data.n_users:
            return
        # A partition is many times faster than `keep_top_per_row`, which is needed only for the rows with ties.
        similarities *= similarities >= np.partition(similarities, -self.neighbours, axis=1)[:, [-self.neighbours]]
        has_ties = np.count_nonzero(similarities, axis=1) > self.neighbours
        tied_rows = similarities[has_ties]
        keep_top_per_row(tied_rows, self.neighbours, self._user_tie_break_ranks)
        similarities[has_ties] = tied_rows

    @cached_property
    def _preference_matrices(self) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray]:
        """The training weights as users × items and as items × users, and each user's norm."""
        by_user = self.data.histories.build_matrix(self.compute_weights(self.data.histories))
        return by_user, transpose_csr(by_user), np.sqrt(by_user.power(2).sum(axis=1))

    @cached_property
    def _residual_matrix(self) -> sparse.csr_array:
        return self.data.histories.build_matrix(self._compute_residuals(self.data.histories)[1])

    @cached_property
    def _user_tie_break_ranks(self) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(self.data.n_users).astype(np.int32)

    @cached_property
    def _normalized_ratings(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The centered, normalized ratings as items × users, and each user's norm before normalization."""
        by_user, norms = center_and_normalize_rows(self.data.stars)
        return transpose_csr(by_user), norms

    def _score_recagent(self, histories: Histories) -> np.ndarray:
        by_item, norms = self._normalized_ratings
        similarities = np.zeros((len(histories), self.data.n_users))
        add_product_rows(center_and_normalize_rows(histories.stars)[0], by_item, 0, similarities)
        self._keep_nearest(similarities, histories)
        by_neighbor = np.ascontiguousarray(similarities.T)
        if self.divide_by == "all":
            similarity_sums = similarities.sum(axis=1)
        else:
            raters = sparse.csr_array((np.ones(by_item.nnz), by_item.indices, by_item.indptr), shape=by_item.shape)
            similarity_sums = multiply_dense(raters, by_neighbor)
        by_neighbor *= norms[:, None]
        deviations = multiply_dense(by_item, by_neighbor) / np.maximum(similarity_sums, 1e-12)
        return (histories.compute_means(self.data.mean) + deviations).T
