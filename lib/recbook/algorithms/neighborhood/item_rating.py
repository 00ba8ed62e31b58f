"""Item-based nearest neighbors for rating prediction and ranking."""

from typing import ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.neighborhood.base import SIMILARITY_SHRINKAGE, NeighborhoodEngine
from recbook.algorithms.weighting import apply_popularity_prior, clip_dislikes
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.jit import kernel
from recbook.numerics.parallel import map_blocks
from recbook.numerics.sparse_linalg import (
    add_product_rows,
    center_and_normalize_rows,
    compute_gram_matrix,
    get_csr_arrays,
    multiply_dense,
    transpose_csr,
)
from recbook.numerics.sparse_top_n import select_top_of_product
from recbook.numerics.top_n import keep_top_per_row

MIN_SIMILARITY_SUM = 1e-7  # A smaller sum is rounding error.
PREDICTION_SHRINKAGE = 0.5
MIN_TARGET_COUNT = 20  # A rarely rated item is no other item's neighbor, so it also adds to its own nearest neighbors.


@declare_engine
class ItemNeighbors(NeighborhoodEngine):
    r"""Item-based collaborative filtering: the kind `item`.

    Parameters
    ----------
    seed : int, default 0
        The random seed that breaks ties.
    preset : {None, "recagent"}, default None
        "recagent" selects RecAgent's formula and defaults.
    neighbours : int, optional
        The number of nearest neighbors that each item keeps. The default is 100, or all items with the preset.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight. Not valid with the preset.

    Attributes
    ----------
    similarities : scipy.sparse.csr_array, shape (n_items, n_items)
        The similarity of each rated item (row) to each scored item (column). Not set with the preset.
    dense_similarities : ndarray, shape (n_items, n_items)
        The same, with the preset.
    item_baselines : ndarray, shape (n_items,)
        The global mean plus each item's bias. Not set with the preset.

    Notes
    -----
    The similarity :math:`c_{ij}` is the shrunk cosine between columns of the preference weights :math:`w`, in which a
    rating has a weight of at least 0.5. Lists rank by :math:`\sum_j c_{ij} w_{uj}`. With :math:`b` a baseline of user
    and item biases, and :math:`j` ranging over the user's items, the predicted rating is

    .. math:: \hat r_{ui} = b_{ui} + \frac{\sum_j c_{ij} (r_{uj} - b_{uj})}{\sum_j c_{ij} + 0.5}

    With the preset, :math:`c_{ij}` is the cosine between mean-centered columns, and both lists and predictions use
    :math:`\sum_j c_{ij} r_{uj} / \sum_j c_{ij}`, or the user's mean if no item of the history is similar.

    References
    ----------
    B. Sarwar, G. Karypis, J. Konstan and J. Riedl (2001). Item-based collaborative filtering recommendation
    algorithms. WWW.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("item", neighbours=20).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.predict(users=1, items=[1, 3]).shape
    (2,)
    """

    dense_similarities: np.ndarray = declare_state("weights")
    similarities: sparse.csr_array = declare_state("similarities")

    default_params: ClassVar = {"neighbours": 100}

    @override
    def _fit_model(self, ratings: Ratings) -> None:
        super()._fit_model(ratings)
        if self.preset:
            self.dense_similarities = self._compute_dense_similarities(ratings)
        else:
            self.similarities = self._compute_sparse_similarities(ratings)

    @override
    def score(self, histories: Histories) -> np.ndarray:
        if self.preset:
            return self._score_recagent(histories)
        weights = self.compute_weights(histories)
        scores = self._multiply_by_similarities(histories, weights)
        return apply_popularity_prior(scores, histories, weights, self.data.item_counts)

    @override
    def predict_block(self, histories: Histories) -> np.ndarray:
        if self.preset:
            return self.score_block(histories)
        user_biases, residuals = self._compute_residuals(histories)
        denominators = self._multiply_by_similarities(histories, histories.seen.data) + PREDICTION_SHRINKAGE
        return self._add_baselines(self._multiply_by_similarities(histories, residuals) / denominators, user_biases)

    @override
    def score_pairs(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: object = None, variables: object = None
    ) -> np.ndarray:
        if not self.preset:
            return super().score_pairs(user_indices, item_indices)
        # Sorted by item, each pair reads one row of the similarities. Without truncation the matrix is symmetric.
        order = np.argsort(item_indices, kind="stable")
        by_target = self.dense_similarities if self.neighbours is None else self.dense_similarities.T
        predictions = self.data.user_means[user_indices]
        arrays = user_indices, item_indices, *get_csr_arrays(self.data.stars), by_target, predictions
        map_blocks(lambda start, stop: _predict_pairs(order[start:stop], *arrays), len(order), 8192)
        return predictions

    @override
    def likeness(self, item: int) -> np.ndarray:
        if self.preset:
            return self.dense_similarities[:, item]
        return self.similarities[:, [item]].toarray()[:, 0]

    @override
    def contributions(self, history: Histories, item: int) -> np.ndarray:
        similarities = self.likeness(item)[history.csr_index.indices].astype(np.float64)
        if not self.preset:
            terms = self.compute_weights(history) * similarities
            # The remainder is the popularity prior of a history that has only dislikes.
            return terms + (self.score(history)[0, item] - terms.sum()) / max(len(terms), 1)
        if similarities.sum() <= MIN_SIMILARITY_SUM:
            similarities[:] = 1
        return similarities * history.stars.data / similarities.sum()

    def _compute_sparse_similarities(self, ratings: Ratings) -> sparse.csr_array:
        by_user = ratings.histories.build_matrix(clip_dislikes(self.compute_weights(ratings.histories), ratings))
        by_item, item_count = transpose_csr(by_user), ratings.n_items
        norms = np.sqrt(by_item.power(2).sum(axis=1))

        source_count = self.neighbours or item_count
        sources = select_top_of_product(
            by_item,
            by_user,
            source_count,
            self.tie_break_ranks,
            row_norms=norms,
            column_norms=norms,
            shrinkage=SIMILARITY_SHRINKAGE,
        )
        identity = sparse.eye_array(item_count, dtype=np.float32, format="csr")
        targets = select_top_of_product(identity, sources, MIN_TARGET_COUNT, self.tie_break_ranks)
        return transpose_csr(sources).maximum(targets)

    def _compute_dense_similarities(self, ratings: Ratings) -> np.ndarray:
        by_item, _ = center_and_normalize_rows(transpose_csr(ratings.stars))
        similarities = compute_gram_matrix(transpose_csr(by_item.astype(np.float32)))
        np.maximum(similarities, 0, out=similarities)
        np.fill_diagonal(similarities, 0)
        if self.neighbours is None:
            return similarities
        keep_top_per_row(similarities, self.neighbours, self.tie_break_ranks)
        return np.ascontiguousarray(similarities.T)

    def _multiply_by_similarities(self, histories: Histories, values: np.ndarray) -> np.ndarray:
        return add_product_rows(histories.build_matrix(values), self.similarities, 0, np.zeros(histories.shape))

    def _score_recagent(self, histories: Histories) -> np.ndarray:
        similarity_sums = multiply_dense(histories.seen, self.dense_similarities)
        weighted_sums = multiply_dense(histories.stars, self.dense_similarities)
        scores = weighted_sums / np.maximum(similarity_sums, MIN_SIMILARITY_SUM)
        user_means = histories.compute_means(self.data.mean).astype(np.float32)[:, None]
        return np.where(similarity_sums > MIN_SIMILARITY_SUM, scores, user_means)


@kernel
def _predict_pairs(
    pair_indices: np.ndarray,
    user_indices: np.ndarray,
    item_indices: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    ratings: np.ndarray,
    similarities_by_target: np.ndarray,
    predictions: np.ndarray,
) -> None:
    """Overwrite the prediction of each pair that has a similar item with the weighted mean of the user's ratings."""
    for pair in pair_indices:
        similarities = similarities_by_target[item_indices[pair]]
        weighted_sum = similarity_sum = 0.0
        for entry in range(np.uint64(indptr[user_indices[pair]]), np.uint64(indptr[user_indices[pair] + 1])):
            weighted_sum += similarities[np.uint32(indices[entry])] * ratings[entry]
            similarity_sum += similarities[np.uint32(indices[entry])]
        if similarity_sum > MIN_SIMILARITY_SUM:
            predictions[pair] = weighted_sum / similarity_sum
