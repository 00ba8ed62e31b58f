"""Nearest neighbors by the cosine of raw ratings and features, as RecLab defines them."""

from functools import cached_property
from typing import ClassVar, override

import numpy as np
from scipy import sparse

from recbook.core.engine import Engine
from recbook.core.state import declare_engine
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.jit import kernel
from recbook.numerics.parallel import map_blocks
from recbook.numerics.sparse_linalg import add_product_rows, get_csr_arrays, transpose_csr
from recbook.numerics.tiled_product import multiply_by_transposed
from recbook.online.observations import get_feature_matrix
from recbook.validation import check_boolean, check_integer, check_real

ROWS_PER_BLOCK = 128


@declare_engine
class CosineNeighbors(Engine):
    r"""The engine of `KNNRecommender`: a weighted mean of the ratings of the nearest users or items.

    Parameters
    ----------
    seed : int, default=0
        The random seed that breaks ties between scores. Between neighbors, the lower index wins.
    shrinkage : float, default=0.0
        The constant :math:`h` in the denominator of the cosine.
    neighborhood_size : int, default=40
        The maximum number of neighbors. Only positive similarities count.
    user_based : bool, default=True
        Whether the neighbors are users. Otherwise users and items swap roles in the formula.
    use_content : bool, default=True
        Whether the vectors :math:`x` end with the features: the columns `feature_0`, `feature_1` and so on.
    use_means : bool, default=True
        Whether :math:`\mu` is the mean rating, which is 0 without ratings. Otherwise :math:`\mu` is 0.

    Notes
    -----
    :math:`x_u` holds the ratings of user :math:`u`, with 0 for an unrated item. The sums are over the neighbors who
    rated item :math:`i`, and the fraction is 0 if there is none:

    .. math:: c_{uv} = \frac{x_u \cdot x_v}{\|x_u\| \|x_v\| + h}, \qquad
        \hat r_{ui} = \mu_u + \frac{\sum_v c_{uv} (r_{vi} - \mu_v)}{\sum_v c_{uv}}

    References
    ----------
    K. Krauth et al. (2020). Do offline metrics predict online performance in recommender systems? arXiv:2011.07931.
    """

    shrinkage: float = 0.0
    neighborhood_size: int = 40
    user_based: bool = True
    use_content: bool = True
    use_means: bool = True

    predicts_ratings = True
    search: ClassVar = {"neighborhood_size": (10, 1000), "user_based": [True, False]}

    @override
    def validate_params(self) -> None:
        check_real("shrinkage", self.shrinkage)
        check_integer("neighborhood_size", self.neighborhood_size)
        for name in ("user_based", "use_content", "use_means"):
            check_boolean(name, getattr(self, name))

    @override
    def learn(self, ratings: Ratings) -> None:
        self.check_predicts_ratings(ratings)

    @override
    def score(self, histories: Histories) -> np.ndarray:
        matrix, (means, _), scores = self._matrix, self._statistics, np.zeros(histories.shape, np.float32)
        if not self.user_based:
            residuals = histories.build_matrix(histories.stars.data - means[histories.csr_index.indices])
            totals = add_product_rows(histories.seen, self._item_similarities, 0, np.zeros_like(scores))
            add_product_rows(residuals, self._item_similarities, 0, scores)
            return means + scores / np.maximum(totals, 1e-30)
        user_means = histories.compute_means(0).astype(np.float32) * self.use_means

        def score_users(start: int, stop: int) -> None:
            rows = None if histories.rows is None else histories.rows[start:stop]
            neighbors = self._find_neighbors(histories.stars[start:stop], rows)
            _average_neighbors(*neighbors, *get_csr_arrays(matrix), means, user_means[start:stop], scores[start:stop])

        map_blocks(score_users, len(histories), ROWS_PER_BLOCK)
        return scores

    def _find_neighbors(self, queries: sparse.csr_array, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and similarities of each query's neighbors. `rows` are the queries' own indices."""
        similarities = multiply_by_transposed(queries.toarray(), self._matrix)
        features, norms = self._features, self._statistics[1]
        squared_norms = _compute_row_statistics(queries.indptr, queries.data)[1]
        if rows is not None and features.size:
            similarities += features[rows] @ features.T
            squared_norms += np.square(features[rows]).sum(axis=1)
        similarities /= np.sqrt(squared_norms)[:, None] * norms + max(float(self.shrinkage), 1e-30)
        if rows is not None:
            similarities[np.arange(len(rows)), rows] = 0
        count = min(self.neighborhood_size, len(norms))
        return _select_largest(similarities, np.partition(similarities, -count, axis=1)[:, -count].copy(), count)

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        return self.data.stars if self.user_based else transpose_csr(self.data.stars)

    @cached_property
    def _features(self) -> np.ndarray:
        features = get_feature_matrix(self.data.people if self.user_based else self.data.catalogue)
        return np.nan_to_num(features if self.use_content else features[:, :0]).astype(np.float32)

    @cached_property
    def _statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean rating and the norm of each training vector."""
        means, squared_norms = _compute_row_statistics(self._matrix.indptr, self._matrix.data)
        return means * self.use_means, np.sqrt(squared_norms + np.square(self._features).sum(axis=1))

    @cached_property
    def _item_similarities(self) -> sparse.csr_array:
        """The matrix with a column for each item, and entries in the rows of its neighbors."""
        matrix, n_items = self._matrix, self.data.n_items
        blocks = map_blocks(
            lambda start, stop: self._find_neighbors(matrix[start:stop], np.arange(start, stop)),
            n_items,
            ROWS_PER_BLOCK,
        )
        indices, values = map(np.vstack, zip(*blocks, strict=True))
        indptr = np.arange(n_items + 1) * indices.shape[1]
        return transpose_csr(sparse.csr_array((values.ravel(), indices.ravel(), indptr), shape=(n_items, n_items)))


@kernel(fastmath={"reassoc"})
def _compute_row_statistics(indptr: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the sum of squares of each row's entries."""
    means, squared_norms = np.empty(len(indptr) - 1, np.float32), np.empty(len(indptr) - 1, np.float32)
    for row in range(len(means)):
        total = squared_norm = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += values[entry]
            squared_norm += values[entry] * values[entry]
        means[row], squared_norms[row] = total / max(indptr[row + 1] - indptr[row], 1), squared_norm
    return means, squared_norms


@kernel
def _select_largest(similarities: np.ndarray, thresholds: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and values, floored at 0, of each row's `count` largest. `thresholds` has their minima."""
    columns, values = np.empty((len(thresholds), count), np.int32), np.empty((len(thresholds), count), np.float32)
    for row in range(len(thresholds)):
        size, threshold, row_values = 0, thresholds[row], similarities[row]
        for column in range(len(row_values)):  # Without a branch: the next candidate overwrites a rejected one.
            columns[row, size] = column
            size += row_values[column] > threshold
        for column in range(len(row_values)):
            if size < count and row_values[column] == threshold:
                columns[row, size] = column
                size += 1
        for position in range(count):
            values[row, position] = max(row_values[columns[row, position]], 0)
    return columns, values


@kernel
def _average_neighbors(
    neighbors: np.ndarray,
    similarities: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    neighbor_means: np.ndarray,
    user_means: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill the zeros of `scores` with each user's mean plus the weighted mean of the neighbors' residuals."""
    totals = np.empty(scores.shape[1], np.float32)
    for user in range(len(scores)):
        row, user_mean = scores[user], user_means[user]
        totals[:] = 0
        for position in range(neighbors.shape[1]):
            neighbor, similarity = neighbors[user, position], similarities[user, position]
            mean = neighbor_means[neighbor]
            for entry in range(np.uint64(indptr[neighbor]), np.uint64(indptr[neighbor + 1])):
                item = np.uint32(indices[entry])
                row[item] += similarity * (values[entry] - mean)
                totals[item] += similarity
        for column in range(len(row)):
            row[column] = user_mean + row[column] / max(totals[column], np.float32(1e-30))
