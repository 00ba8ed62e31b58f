"""An engine that clusters the items by their ratings, and predicts each user's mean rating per group."""

import warnings
from typing import NamedTuple, override

import numpy as np
from scipy.cluster.vq import kmeans2

from recbook.algorithms.factorization.base import copy_previous_rows
from recbook.core.engine import Engine
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.parallel import limit_blas_threads

EMBEDDING_RANK, MAX_GROUPS, ITEMS_PER_INITIAL_GROUP = 32, 64, 4
ITERATIONS, FIRST_MERGE_ITERATION = 12, 4
MAX_MERGE_F_RATIO = 1.5  # The F ratio of the difference between two groups is near 1 if they have the same topic.
RECLUSTER_GROWTH = 1.5


class GroupTotals(NamedTuple):
    """The number and the sum of the ratings, as matrices of shape (n_users, group_count)."""

    counts: np.ndarray
    sums: np.ndarray

    @property
    def means(self) -> np.ndarray:
        return self.sums / np.maximum(self.counts, 1)


@declare_engine
class GroupMeans(Engine):
    r"""Cluster the items into groups, and predict the user's shrunk mean rating in the item's group.

    The kind is "GroupMeans". It is not in `recbook.engines`, so create it from this class.

    Parameters
    ----------
    seed : int, default=0
        The seed of the initial clustering and of tie-breaking.

    Attributes
    ----------
    groups : ndarray of shape (n_items,)
        The group index of each item.
    group_count : int
        The number of groups, including a last one that is reserved for new items.
    item_biases : ndarray of shape (n_items,)
        The shrunk mean residual of each item.
    noise_variance : float
        The variance of one user's ratings within one group.

    Notes
    -----
    If user :math:`u` has :math:`n_{ug}` ratings in the group :math:`g` of item :math:`i`, and their residuals from
    :math:`\mu + b_j` sum to :math:`s_{ug}`, then

    .. math:: \hat r_{ui} = \mu + b_i + \frac{s_{ug} + \lambda (b_u + b_g)}{n_{ug} + \lambda},

    where :math:`\lambda` is the ratio of the noise variance to the variance of the true group means around
    :math:`b_u + b_g`.

    The initial groups come from k-means on the leading singular vectors. Each item then moves to the group that
    predicts its ratings best, and groups that users rate alike are merged, so the number of groups is learned. An
    update clusters the items again only when the number of ratings has grown by half.

    References
    ----------
    M. O'Connor and J. Herlocker (1999). Clustering items for collaborative filtering. ACM SIGIR Workshop on
    Recommender Systems.

    Efron, B. and Morris, C. (1975). Data analysis using Stein's estimator and its generalizations. Journal of the
    American Statistical Association 70(350).

    Examples
    --------
    >>> from recbook.data.synthetic import generate_ratings
    >>> from recbook.online import GroupMeans
    >>> engine = GroupMeans().fit(generate_ratings(users=60, items=40, ratings=900))
    >>> engine.groups.shape
    (40,)
    >>> engine.recommend(1, n=3)["rank"].tolist()
    [1, 2, 3]
    """

    global_mean: float = declare_state("centre")
    clustered_rating_count: int = declare_state("grouped_size")
    groups: np.ndarray = declare_state("groups")
    group_biases: np.ndarray = declare_state("levels")
    group_count: int = declare_state("n_groups")
    item_biases: np.ndarray = declare_state("offsets")
    prior_weight: float = declare_state("prior_weight")
    noise_variance: float = declare_state("variance")

    predicts_ratings = True

    @override
    def learn(self, ratings: Ratings) -> None:
        histories = ratings.histories
        centered = histories.stars.data - ratings.mean
        user_centered = centered - histories.compute_means(0)[histories.row_indices] + ratings.mean
        with limit_blas_threads():
            totals = self._fit_groups(histories, self._initialize_groups(histories, user_centered), centered)
            for iteration in range(ITERATIONS):
                is_merging = iteration >= FIRST_MERGE_ITERATION and iteration % 2 == 0
                groups = self._merge_groups(totals) if is_merging else self._reassign_items(histories, totals, centered)
                totals = self._fit_groups(histories, groups, centered)
        item_indices = histories.csr_index.indices
        residuals = centered - self._compute_shrunk_means(totals)[histories.row_indices, self.groups[item_indices]]
        counts, sums = ratings.item_counts, np.bincount(item_indices, residuals, ratings.n_items)
        bias_variance = max((sums**2 - counts * self.noise_variance).sum() / (counts**2).sum(), 1e-9)
        self.item_biases = sums / (counts + self.noise_variance / bias_variance)
        self.global_mean, self.clustered_rating_count = ratings.mean, len(ratings)

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        if len(ratings) >= RECLUSTER_GROWTH * self.clustered_rating_count:
            self.learn(ratings)
        elif ratings.n_items != earlier.n_items:
            item_maps = earlier.catalogue, ratings.catalogue
            self.groups = copy_previous_rows(self.groups, *item_maps, np.full(ratings.n_items, self.group_count - 1))
            self.item_biases = copy_previous_rows(self.item_biases, *item_maps, np.zeros(ratings.n_items))

    @override
    def score(self, histories: Histories) -> np.ndarray:
        return self.expand_to_items(self.score_groups(histories))

    def score_groups(self, histories: Histories) -> np.ndarray:
        """Predict each user's rating in each group, without the item biases."""
        residuals = histories.stars.data - self.global_mean - self.item_biases[histories.csr_index.indices]
        return self.global_mean + self._compute_shrunk_means(self._sum_by_group(histories, residuals))

    def expand_to_items(self, group_scores: np.ndarray) -> np.ndarray:
        """Convert one column per group to one column per item, and add the item biases."""
        return group_scores.take(self.groups, axis=1) + self.item_biases

    def _sum_by_group(self, histories: Histories, values: np.ndarray) -> GroupTotals:
        cells = histories.row_indices * self.group_count + self.groups[histories.csr_index.indices]
        shape = len(histories), self.group_count
        counts, sums = (np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape) for weights in (None, values))
        return GroupTotals(counts, sums)

    def _initialize_groups(self, histories: Histories, user_centered: np.ndarray) -> np.ndarray:
        rng, matrix = np.random.default_rng(self.seed), histories.build_matrix(user_centered)
        vectors = rng.standard_normal((histories.n_items, EMBEDDING_RANK))
        for _ in range(8):  # Subspace iteration.
            vectors = matrix.T @ np.linalg.qr(matrix @ vectors).Q
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        group_count = int(np.clip(histories.n_items // ITEMS_PER_INITIAL_GROUP, 1, MAX_GROUPS))
        with warnings.catch_warnings(action="ignore"):  # An empty cluster only reduces the number of groups.
            return kmeans2(vectors, vectors[rng.choice(len(vectors), group_count, replace=False)], minit="matrix")[1]

    def _fit_groups(self, histories: Histories, groups: np.ndarray, centered: np.ndarray) -> GroupTotals:
        """Set `groups`, and estimate the group biases, the noise variance and the prior weight."""
        self.groups = np.unique(groups, return_inverse=True)[1]
        self.group_count = int(self.groups.max()) + 2  # The last group is reserved for new items.
        totals = self._sum_by_group(histories, centered)
        total_variance = np.mean(centered**2) + 1e-6
        degrees_of_freedom = len(centered) - np.count_nonzero(totals.counts)
        squared_error = max((centered**2).sum() - (totals.sums * totals.means).sum(), 0)
        self.noise_variance = (squared_error + total_variance) / (degrees_of_freedom + 1)
        self.group_biases = totals.sums.sum(axis=0) / (totals.counts.sum(axis=0) + 5)
        priors = self._compute_prior_means(totals)[histories.row_indices, self.groups[histories.csr_index.indices]]
        prior_variance = max(np.mean((centered - priors) ** 2) - self.noise_variance, 0.001 * total_variance)
        self.prior_weight = self.noise_variance / prior_variance
        return totals

    def _compute_prior_means(self, totals: GroupTotals) -> np.ndarray:
        user_biases = (totals.sums - totals.counts * self.group_biases).sum(axis=1) / (totals.counts.sum(axis=1) + 5)
        return user_biases[:, None] + self.group_biases

    def _compute_shrunk_means(self, totals: GroupTotals) -> np.ndarray:
        prior_sums = self.prior_weight * self._compute_prior_means(totals)
        return (totals.sums + prior_sums) / (totals.counts + self.prior_weight)

    def _reassign_items(self, histories: Histories, totals: GroupTotals, centered: np.ndarray) -> np.ndarray:
        """Return the group with the least squared error for each item, using leave-one-out means in its own group."""
        means, item_indices = self._compute_shrunk_means(totals), histories.csr_index.indices
        errors = histories.seen.T @ means**2 - 2 * (histories.build_matrix(centered).T @ means)
        cells = histories.row_indices, self.groups[item_indices]
        weights = totals.counts[cells] + self.prior_weight
        leave_one_out_means = (means[cells] * weights - centered) / (weights - 1)
        rating_errors = leave_one_out_means * (leave_one_out_means - 2 * centered)
        errors[np.arange(len(errors)), self.groups] = np.bincount(item_indices, rating_errors, len(errors))
        return errors[:, :-1].argmin(axis=1)

    def _merge_groups(self, totals: GroupTotals) -> np.ndarray:
        """Merge the two most similar groups while noise explains their difference. Modifies `totals`."""
        groups, f_ratios = self.groups.copy(), np.empty((self.group_count, self.group_count))

        def update_f_ratios(group: int) -> None:
            counts, means = totals.counts, totals.means
            weights = counts * counts[:, [group]] / np.maximum(counts + counts[:, [group]], 1)
            common_user_counts = np.count_nonzero(weights, axis=0)
            mean_squares = (weights * (means - means[:, [group]]) ** 2).sum(axis=0) / np.maximum(common_user_counts, 1)
            ratios = np.where(common_user_counts > 0, mean_squares / self.noise_variance, np.inf)
            f_ratios[group] = f_ratios[:, group] = ratios
            f_ratios[group, group] = np.inf

        for group in range(self.group_count):
            update_f_ratios(group)
        while f_ratios.min() < MAX_MERGE_F_RATIO:
            target, source = divmod(int(f_ratios.argmin()), self.group_count)
            groups[groups == source] = target
            for matrix in totals:
                matrix[:, target], matrix[:, source] = matrix[:, target] + matrix[:, source], 0
            update_f_ratios(target)
            update_f_ratios(source)
        return groups
