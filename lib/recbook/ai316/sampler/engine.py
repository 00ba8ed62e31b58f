"""An engine for ratings with little or no noise, on which Gibbs sampling mixes slowly."""

from functools import cached_property
from typing import override

import numpy as np

from recbook.ai316.sampler.chain import Chain, Embedding
from recbook.ai316.sampler.hmc import Observations
from recbook.ai316.sampler.posterior import Posterior
from recbook.ai316.sampler.variables import (
    ITEM,
    USER,
    compute_group_means,
    compute_standardization,
    detect_variable_types,
)
from recbook.core.engine import Engine
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.memory import check_available_memory
from recbook.numerics.parallel import limit_blas_threads
from recbook.numerics.sparse_linalg import solve_ridge_rows
from recbook.validation import check_integer

MAX_LEVELS = 20
INITIAL_RANK = 7
MAX_FULL_BUDGET_SIZE = 100_000  # The number of ratings, plus 4 for each user and item.
RESTART_GROWTH = 1.25
FOLD_IN_DRAWS = 8
DRAW_KEYS = "users", "items", "coupling", "weights", "cuts"  # The fields of `Posterior` for `Chain.get_parameters`.


@declare_engine
class OrdinalSampler(Engine):
    r"""A Bayesian ordered-probit bilinear model, sampled by annealed Hamiltonian Monte Carlo.

    It learns the rank, the noise level, the cut points, and which variables describe users or items. The kind is
    "OrdinalSampler". It is not in `recbook.engines`, so create it from this class.

    Parameters
    ----------
    seed : int, default=0
        The seed of the Markov chain and of tie-breaking.
    factors : int, default=15
        The maximum number of latent factors.
    warmup : int, default=150
        The number of trajectories before the first draw. Two thirds of them are repeated when the rank grows.
    draws : int, default=300
        The number of posterior draws that `fit` stores, one per trajectory.
    update_draws : int, default=100
        The number of posterior draws that `update` stores.
    leaps : int, default=30
        The number of leapfrog steps per trajectory.

    Attributes
    ----------
    rank : int
        The learned number of latent factors.
    signal_to_noise : float
        The standard deviation of the utilities, in units of the noise.
    posterior : Posterior
        The posterior draws.

    Notes
    -----
    Let :math:`x_u` and :math:`y_i` be the variables that describe the user and the item, :math:`c` the context
    variables, and :math:`p_u` and :math:`q_i` the latent factors. With cut points :math:`\theta_k`,

    .. math:: P(r_{ui} > r_k) = \Phi\left([1, x_u, p_u]^\top W [1, y_i, q_i] + w^\top c - \theta_k\right).

    A prediction is the posterior mean rating. More than 20 distinct ratings are binned by quantile. Above about
    100,000 ratings, `warmup`, `draws` and `update_draws` are reduced in proportion. No trajectory is rejected, so the
    draws have a small discretization bias.

    References
    ----------
    R. M. Neal (2011). MCMC using Hamiltonian dynamics. Handbook of Markov Chain Monte Carlo.

    Paquet, U., Thomson, B. and Winther, O. (2012). A hierarchical model for ordinal matrix factorization. Statistics
    and Computing 22(4).

    Examples
    --------
    >>> from recbook.ai316 import OrdinalSampler
    >>> from recbook.data.synthetic import generate_ratings
    >>> ratings = generate_ratings(users=60, items=40, ratings=900)
    >>> engine = OrdinalSampler(warmup=9, draws=4, leaps=5).fit(ratings)
    >>> means, stds = engine.predict([1, 2], [1, 3], return_std=True)
    >>> means.shape, stds.shape
    ((2,), (2,))
    """

    factors: int = 15
    warmup: int = 150
    draws: int = 300
    update_draws: int = 100
    leaps: int = 30

    warmup_rating_count: int = declare_state("annealed_on")
    arrays: dict[str, np.ndarray] = declare_state("arrays")  # The fields of `Posterior`.
    curvature: float = declare_state("curvature")
    signal_to_noise: float = declare_state("sharpness")

    predicts_ratings = True

    @override
    def validate_params(self) -> None:
        for name in ("factors", "warmup", "draws", "update_draws", "leaps"):
            check_integer(name, getattr(self, name))

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(**self.arrays)

    @property
    def rank(self) -> int:
        """The smaller of the numbers of user factors and item factors."""
        fixed_counts = [1 + int((self.posterior.owners == variable_type).sum()) for variable_type in (USER, ITEM)]
        return int(min(np.subtract(self.posterior.coupling.shape[1:], fixed_counts)))

    @override
    def learn(self, ratings: Ratings) -> None:
        self.check_predicts_ratings(ratings)
        byte_count = 8 * (self.factors + 1) * sum(ratings.shape) * (20 + _scale_budget(self.draws, ratings, 1))
        check_available_memory(byte_count, "Storing the posterior draws", "Reduce draws or factors.")
        variables = _get_variables(ratings)
        means, inverse_stds = compute_standardization(variables)
        variable_types, is_context = detect_variable_types(
            (variables - means) * inverse_stds, ratings.user, ratings.item
        )
        self.arrays = {"centre": means, "factor": inverse_stds, "owners": variable_types, "is_context": is_context}
        self.warmup_rating_count = len(ratings)
        chain, rank = self._create_chain(ratings), min(INITIAL_RANK, self.factors)
        warmup_count = _scale_budget(self.warmup, ratings, 30)
        with limit_blas_threads():
            while True:
                chain.add_factors(rank)
                self._run_chain(chain, warmup_count * 2 // 3)
                chain.prune_factors()
                if rank == self.factors or min(chain.users.rank, chain.items.rank) < rank:
                    break
                rank = min(2 * rank + 1, self.factors)
            self._run_chain(chain, warmup_count // 3)
            chain.prune_factors()
            self._store_draws(chain, _scale_budget(self.draws, ratings, 20))

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        """Continue from the last draw, unless there are new ids or levels, or enough ratings to reveal new factors."""
        previous = Posterior(**self.arrays)  # `self.posterior` would cache these draws.
        has_grown = ratings.shape != earlier.shape or len(ratings) > RESTART_GROWTH * self.warmup_rating_count
        if has_grown or len(_assign_levels(ratings)[0]) != len(previous.levels):
            self.learn(ratings)
            return
        chain = self._create_chain(ratings)
        chain.interaction_weights = previous.coupling[-1].astype(float)
        chain.context_weights = previous.weights[-1].astype(float)
        chain.cut_points, chain.curvature = previous.cuts[-1].astype(float), self.curvature
        for embedding, vectors in ((chain.users, previous.users[-1]), (chain.items, previous.items[-1])):
            embedding.vectors = np.hstack([embedding.vectors, vectors[:, embedding.fixed_count :]])
        with limit_blas_threads():
            # A new rating may start on the wrong side of a cut point, which must not increase the noise level.
            self._run_chain(chain, 6, adaptation_rate=0)
            self._store_draws(chain, _scale_budget(self.update_draws, ratings, 10))

    @override
    def score_pairs(
        self,
        user_indices: np.ndarray,
        item_indices: np.ndarray,
        timestamps: np.ndarray | None = None,
        variables: np.ndarray | None = None,
    ) -> np.ndarray:
        return self.posterior.compute_moment(user_indices, item_indices, variables)

    @override
    def predict_std(
        self,
        user_indices: np.ndarray,
        item_indices: np.ndarray,
        timestamps: np.ndarray | None = None,
        variables: np.ndarray | None = None,
    ) -> np.ndarray:
        mean, mean_square = (
            self.posterior.compute_moment(user_indices, item_indices, variables, power) for power in (1, 2)
        )
        return np.sqrt(np.maximum(mean_square - mean**2, 0))

    @override
    def score(self, histories: Histories) -> np.ndarray:
        if histories.rows is None:
            draw_count = min(FOLD_IN_DRAWS, len(self.posterior.cuts))
            utilities = [self._fold_in(histories, draw) for draw in range(draw_count)]
            return self.posterior.compute_expectation(np.reshape(utilities, (draw_count, -1))).reshape(histories.shape)
        user_indices, item_indices = np.meshgrid(histories.rows, np.arange(histories.n_items), indexing="ij")
        return self.score_pairs(user_indices.ravel(), item_indices.ravel()).reshape(histories.shape)

    def _fold_in(self, histories: Histories, draw: int) -> np.ndarray:
        """Estimate the utilities of new users under one draw, by ridge regression on the midpoints of the levels."""
        posterior = self.posterior
        effects, cut_points = (posterior.items[draw] @ posterior.coupling[draw].T).astype(float), posterior.cuts[draw]
        intercepts, features = effects[:, 0], np.ascontiguousarray(effects[:, 1:])
        width = max(self.signal_to_noise, 1.0)
        edges = [cut_points.min(initial=0) - width, *cut_points, cut_points.max(initial=0) + width]
        midpoints = np.convolve(edges, [0.5, 0.5], "valid")
        targets = np.interp(histories.stars.data, posterior.levels, midpoints) - intercepts[histories.csr_index.indices]
        regularization = (1 + width**2 / 12) * np.eye(features.shape[1])
        vectors = solve_ridge_rows(histories.build_matrix(targets), np.ones(len(targets)), features, regularization)
        return intercepts + vectors @ features.T

    def _create_chain(self, ratings: Ratings) -> Chain:
        """Create a chain without latent factors, and store the levels and rating counts in `arrays`."""
        level_values, levels = _assign_levels(ratings)
        standardized = (_get_variables(ratings) - self.arrays["centre"]) * self.arrays["factor"]

        def create_embedding(variable_type: int, indices: np.ndarray, size: int) -> Embedding:
            features = compute_group_means(standardized[:, self.arrays["owners"] == variable_type], indices, size)
            return Embedding(
                np.c_[np.ones(size), features], 1 + features.shape[1], np.bincount(indices, minlength=size)
            )

        users = create_embedding(USER, ratings.user, ratings.n_users)
        items = create_embedding(ITEM, ratings.item, ratings.n_items)
        counts = {"user_counts": users.rating_counts, "item_counts": items.rating_counts}
        self.arrays = self.arrays | {"levels": level_values} | counts
        order = ratings.csr_index.positions
        context = np.ascontiguousarray(standardized[order][:, self.arrays["is_context"]].T, np.float32)
        indptr, item_indices = ratings.csr_index.indptr.astype(np.uint64), ratings.csr_index.indices.astype(np.uint32)
        data = Observations(indptr, item_indices, levels[order].astype(np.uint8), context)
        return Chain(data, users, items, np.random.default_rng([self.seed, len(ratings)]))

    def _run_chain(self, chain: Chain, trajectory_count: int, adaptation_rate: float = 1.0) -> None:
        for _ in range(trajectory_count):
            chain.run_trajectory(self.leaps, adaptation_rate)

    def _store_draws(self, chain: Chain, draw_count: int) -> None:
        draws, signal_to_noise_ratios = [], []
        for _ in range(draw_count):
            chain.run_trajectory(self.leaps)
            draws.append([array.astype(np.float32) for array in chain.get_parameters()])
            signal_to_noise_ratios.append(chain.signal_to_noise)
        self.arrays = self.arrays | dict(zip(DRAW_KEYS, map(np.stack, zip(*draws, strict=True)), strict=True))
        self.curvature, self.signal_to_noise = chain.curvature, float(np.median(signal_to_noise_ratios))


def _scale_budget(trajectory_count: int, ratings: Ratings, minimum: int) -> int:
    """Reduce `trajectory_count` in proportion to the size of large data, but not below `minimum`."""
    size = len(ratings) + 4 * sum(ratings.shape)
    return min(trajectory_count, max(minimum, trajectory_count * MAX_FULL_BUDGET_SIZE // size))


def _get_variables(ratings: Ratings) -> np.ndarray:
    return np.empty((len(ratings), 0)) if ratings.variables is None else ratings.variables


def _assign_levels(ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean rating of each level, and the level of each rating. Above MAX_LEVELS, bin by quantile."""
    values = np.asarray(ratings.rating)
    edges = np.unique(values)
    if len(edges) > MAX_LEVELS:
        edges = np.unique(np.quantile(values, np.arange(1, MAX_LEVELS + 1) / MAX_LEVELS, method="lower"))
    levels = edges.searchsorted(values)
    return np.bincount(levels, values) / np.bincount(levels), levels
