"""Bayesian personalized ranking, by stochastic gradient descent on blocks that share no user and no item."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar, override

import numpy as np

from recbook.algorithms.factorization.base import MAX_WARM_START_GROWTH, WeightedFactorEngine, copy_previous_rows
from recbook.algorithms.factorization.bpr_kernel import compile_sgd_kernel
from recbook.algorithms.weighting import find_dislike_only_rows
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.memory import allocate_factors, check_available_memory
from recbook.numerics.parallel import map_blocks
from recbook.validation import check_integer, check_real

INITIAL_NORM = 0.3
MAX_DEFAULT_NEGATIVES = 16
# More groups allow more threads, but each user is visited once for each group.
GROUP_DOUBLING_RATING_COUNTS = (50_000, 1_000_000, 4_000_000, 16_000_000)
WARM_START_RATE_SCALE = 0.25


@declare_engine
class Bpr(WeightedFactorEngine):
    r"""Matrix factorization that ranks each rated item above a sampled unrated one: the kind `bpr`.

    Parameters
    ----------
    seed : int, default 0
        The random seed of the initial factors and of the samples, which also breaks ties.
    factors : int, default 64
        The number of latent factors. The kernel is compiled once for each value.
    iterations : int, default 40
        The number of epochs. Each takes one step for every rating.
    learning_rate : float, default 0.3
        The step size of the first epoch. It decays linearly to 0, and is capped for users with large factors.
    regularization : float, default 0.04
        The L2 penalty :math:`\lambda` of each step.
    negatives : int, optional
        The number of items sampled in each step, of which the one with the highest score is used. 1 is plain BPR.
        The default is a sixth of the square root of the number of rated items, and at most 16.
    update_iterations : int, default 5
        The number of epochs of a warm-started `update`.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight.

    Attributes
    ----------
    user_factors, item_factors : ndarray, shape (n_users, factors) and (n_items, factors)
        The latent factors, in ascending id order. They are 0 for a user or an item with no rating.
    fitted_negatives : int
        The value of `negatives` that the fit used.

    Notes
    -----
    For a rating with the preference weight :math:`w_{ui}`, and an item :math:`j` that the user did not rate, a step
    descends

    .. math:: -|w_{ui}| \log \sigma(\operatorname{sgn}(w_{ui})\, p_u^\top (q_i - q_j))
        + \frac{\lambda}{2} (\|p_u\|^2 + \|q_i\|^2 + \|q_j\|^2)

    so a dislike is ranked below the sampled item. A cold-start user takes the same steps, with the items fixed.

    Each epoch divides the users and the items into random groups, whose number depends only on the data. Threads work
    on pairs of groups that do not overlap, so the result is the same at any thread count.

    References
    ----------
    S. Rendle, C. Freudenthaler, Z. Gantner and L. Schmidt-Thieme (2009). BPR: Bayesian personalized ranking from
    implicit feedback. UAI.

    R. Gemulla, E. Nijkamp, P. Haas and Y. Sismanis (2011). Large-scale matrix factorization with distributed stochastic
    gradient descent. KDD.

    W. Zhang, T. Chen, J. Wang and Y. Yu (2013). Optimizing top-n collaborative filtering via dynamic negative item
    sampling. SIGIR.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("bpr").fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.user_factors.shape
    (100, 64)
    """

    iterations: int = 40
    learning_rate: float = 0.3
    regularization: float = 0.04
    negatives: int | None = None
    update_iterations: int = 5
    binary: bool = False

    fitted_negatives: int = declare_state("fitted_negatives")

    search: ClassVar = {
        "learning_rate": (0.05, 0.5),
        "regularization": (0.002, 0.1),
        "negatives": (1, 16),
        "binary": [False, True],
    }

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_integer("factors", self.factors)
        check_real("learning_rate", self.learning_rate, minimum=1e-9)
        check_real("regularization", self.regularization)
        check_integer("update_iterations", self.update_iterations)
        if self.negatives is not None:
            check_integer("negatives", self.negatives)

    @override
    def learn(self, ratings: Ratings) -> None:
        self._check_memory(ratings)
        self.user_factors, self.item_factors = self._initialize_factors(ratings)
        self._run_epochs(ratings, self.iterations, self.learning_rate)

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        if len(ratings) > MAX_WARM_START_GROWTH * len(earlier):
            self.learn(ratings)
            return
        users, items = self._initialize_factors(ratings)
        copy_previous_rows(self.user_factors, earlier.people, ratings.people, users)
        self.item_factors = copy_previous_rows(self.item_factors, earlier.catalogue, ratings.catalogue, items)
        # A few short epochs would leave a new user near 0, so users with new ratings are folded in first.
        counts = ratings.histories.counts
        previous_counts = copy_previous_rows(earlier.histories.counts, earlier.people, ratings.people, 0 * counts)
        changed_users = np.flatnonzero(counts != previous_counts)
        users[changed_users] = self.fold_in(ratings.histories.take(changed_users))
        self.user_factors = users
        self._run_epochs(ratings, self.update_iterations, WARM_START_RATE_SCALE * self.learning_rate)

    @override
    def fold_in(self, histories: Histories) -> np.ndarray:
        user_factors = np.zeros((len(histories), self.factors), np.float32)
        arrays = *histories.csr_index[:2], self.compute_weights(histories), user_factors, self.item_factors
        users, groups = np.arange(len(histories)), np.zeros(histories.n_items, np.int8)
        rated_items = np.flatnonzero(self.data.item_counts).astype(np.int32)
        for params in self._iter_epochs(self.iterations, self.learning_rate):
            compile_sgd_kernel(self.factors)(*arrays, users, groups, 0, rated_items, *params, False)
        return user_factors

    def _initialize_factors(self, ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
        item_factors = allocate_factors(ratings.n_items, self.factors)
        np.random.default_rng(self.seed).standard_normal(dtype=np.float32, out=item_factors)
        item_factors *= INITIAL_NORM / self.factors**0.5 * (ratings.item_counts[:, None] > 0)
        return allocate_factors(ratings.n_users, self.factors), item_factors

    def _iter_epochs(self, epoch_count: int, learning_rate: float) -> Iterator[tuple]:
        """Yield each epoch's seed, step size, penalty and sample count."""
        seeds = np.random.default_rng([self.seed, len(self.data)]).integers(2**63, size=epoch_count, dtype=np.uint64)
        for epoch, seed in enumerate(seeds):
            step_size = np.float32(learning_rate * (1 - epoch / epoch_count))
            yield seed, step_size, np.float32(self.regularization), self.fitted_negatives

    def _run_epochs(self, ratings: Ratings, epoch_count: int, learning_rate: float) -> None:
        """Update `user_factors` and `item_factors` in place."""
        weights, run_sgd = self.compute_weights(ratings.histories), compile_sgd_kernel(self.factors)
        self.dislike_only_users = find_dislike_only_rows(ratings.histories, weights)
        rated_items = np.flatnonzero(ratings.item_counts).astype(np.int32)
        self.fitted_negatives = int(self.negatives or min(np.ceil(len(rated_items) ** 0.5 / 6), MAX_DEFAULT_NEGATIVES))
        sample_bytes = 4 * int(ratings.histories.counts.max()) * self.fitted_negatives
        check_available_memory(sample_bytes, f"A fit with negatives={self.fitted_negatives:,}", "Use fewer negatives.")
        arrays = *ratings.csr_index[:2], weights, self.user_factors, self.item_factors
        group_count = 2 ** int(np.searchsorted(GROUP_DOUBLING_RATING_COUNTS, len(ratings)))
        groups = np.zeros(ratings.n_items, np.int8)

        def run_block(users: list, items: list, offset: int, params: tuple, start: int, stop: int) -> None:
            group = (start + offset) % group_count
            run_sgd(*arrays, users[start], groups, group, items[group], *params, True)

        for params in self._iter_epochs(epoch_count, learning_rate):
            rng = np.random.default_rng(params[0])
            user_groups = rng.integers(group_count, size=ratings.n_users)
            users = [np.flatnonzero(user_groups == group) for group in range(group_count)]  # sorted, for the cache
            items = np.array_split(rng.permutation(rated_items), group_count)
            for group, item_indices in enumerate(items):
                groups[item_indices] = group
            for offset in range(group_count):
                map_blocks(partial(run_block, users, items, offset, params), group_count, 1)
