"""The `fm` engine: its parameters, its training schedule and its predictions."""

from functools import cached_property
from typing import Any, ClassVar, override

import numpy as np

from recbook.algorithms.fm import kernels, posterior
from recbook.algorithms.fm.features import (
    AXES,
    FEATURE_GROUPS,
    Design,
    build_effects,
    build_implicit_sets,
    compute_variable_scaling,
    estimate_memory_bytes,
    find_feature_groups,
    has_new_extra_values,
)
from recbook.algorithms.fm.gibbs import Chain
from recbook.algorithms.fm.imputation import impute_context
from recbook.algorithms.fm.likelihood import can_represent, compute_rating_means, compute_rating_stds, create_scale
from recbook.algorithms.fm.state import (
    AxisArrays,
    ChainState,
    EffectMoments,
    ImputedContext,
    SampleWindow,
    expand_state,
    find_levels,
    find_new_ratings,
    initialize_state,
)
from recbook.core.engine import Engine
from recbook.core.scorer import Context
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.errors import FitError, InputError, NotApplicable
from recbook.numerics.memory import check_available_memory
from recbook.numerics.parallel import limit_blas_threads
from recbook.validation import check_choice, check_integer, check_real

MIN_REGULARIZATION = 1e-3
DEFAULT_REGULARIZATION, DEFAULT_LEARNING_RATE = 15.0, 0.01
BURN_IN_FRACTION = 0.15
DETERMINISTIC_SWEEPS = 4  # Factors grow from their small initial values much faster without sampling noise.
MAX_LATENT_SCORE = 1e4  # Latent ratings have variance 1, so a larger score means divergence.


@declare_engine
class FactorizationMachine(Engine):
    r"""Bayesian factorization machine for rating prediction: the kind `fm`.

    It uses implicit feedback, the columns of the user and item tables, timestamps and context variables, predicts
    standard deviations, and has a warm start for `update`. Counts are modeled as log(1 + count).

    Parameters
    ----------
    seed : int, default 0
        The seed of the initial vectors, the sampler and the order of equal scores.
    method : {"mcmc", "als", "sgd"}, default "mcmc"
        Gibbs sampling, which learns the priors, or a point estimate by alternating least squares or stochastic gradient
        descent.
    factors : int, default 16
        The number of latent factors.
    iterations : int, default 300
        The number of sweeps over the data. The sampler discards the first 15% as burn-in.
    update_iterations : int, default 3
        The number of sweeps in one `update`.
    likelihood : {"auto", "ordinal", "gaussian"}, default "auto"
        "ordinal" is an ordered probit, and needs "mcmc". "auto" selects it for up to 12 distinct ratings.
    features : tuple of str, optional
        The feature groups, from "implicit", "attributes", "time", "sittings" (sessions) and "variables". The default is
        all that the data has; `()` uses only the ids.
    regularization : float, optional
        The L2 penalty, for "als" and "sgd" only. The default is 15.
    learning_rate : float, optional
        The step size, for "sgd" only. The default is 0.01.
    init_stdev : float, default 0.1
        The standard deviation of the initial vectors.

    Attributes
    ----------
    groups : tuple of str
        The feature groups that the fit used.

    Notes
    -----
    The latent rating of user :math:`u` for item :math:`i` is

    .. math:: z_{ui} = b_u + b_i + p_u^\top q_i + \sum_e w_{e,l(e,u,i)} x_{eui} + \epsilon_{ui}

    Each bias :math:`b` and factor vector :math:`p` or :math:`q` is a sum over the id, the implicit set and the
    attributes. Each effect :math:`e` of a timestamp or a variable has the value :math:`x` and one weight :math:`w` for
    each level :math:`l`. The noise :math:`\epsilon` is Gaussian, with a precision for each user. The likelihood maps
    :math:`z` to a rating.

    References
    ----------
    S. Rendle (2012). Factorization machines with libFM. ACM TIST 3(3).

    S. Rendle, L. Zhang and Y. Koren. On the difficulty of evaluating baselines: a study on recommender systems.
    arXiv:1905.01395, 2019.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("fm", factors=2, iterations=10).fit(generate_ratings(users=60, items=40, ratings=900))
    >>> engine.groups
    ('implicit', 'attributes', 'time', 'sittings')
    >>> predictions, stds = engine.predict(1, [1, 3], return_std=True)
    >>> predictions.shape, stds.shape
    ((2,), (2,))
    """

    method: str = "mcmc"
    factors: int = 16
    iterations: int = 300
    update_iterations: int = 3
    likelihood: str = "auto"
    features: tuple[str, ...] | None = None
    regularization: float | None = None
    learning_rate: float | None = None
    init_stdev: float = 0.1

    groups: tuple[str, ...] = declare_state("groups")
    initial_rating_count: int = declare_state("cold_size")  # At the last fit without a warm start.
    update_count: int = declare_state("updates")  # Since that fit.
    variable_scaling: np.ndarray | None = declare_state("standard")
    sample_windows: list[SampleWindow] = declare_state("stretches")
    effect_moments: EffectMoments = declare_state("effects")
    chain_state: ChainState = declare_state("state")
    imputed_context: ImputedContext = declare_state("usual")

    predicts_ratings = True
    search: ClassVar[dict[str, Any]] = {"factors": (4, 48)}

    @override
    def validate_params(self) -> None:
        check_choice("method", self.method, ("mcmc", "als", "sgd"))
        check_choice("likelihood", self.likelihood, ("auto", "ordinal", "gaussian"))
        for name in ("factors", "iterations", "update_iterations"):
            check_integer(name, getattr(self, name))
        check_real("init_stdev", self.init_stdev, minimum=1e-9)
        if self.regularization is not None:
            check_real("regularization", self.regularization)
            self._check_method("regularization", "als", "sgd")
        if self.learning_rate is not None:
            check_real("learning_rate", self.learning_rate, minimum=1e-9)
            self._check_method("learning_rate", "sgd")
        if self.likelihood == "ordinal":
            self._check_method("likelihood='ordinal'", "mcmc")
        if not isinstance(self.features, tuple | list | None):
            raise InputError(f"features must be None or a tuple such as ('implicit',); got {self.features!r}.")
        for group in self.features or ():
            check_choice("feature group", group, FEATURE_GROUPS)

    @override
    def get_context_arguments(self) -> tuple[str, ...]:
        groups_by_argument = {"timestamps": {"time", "sittings"}, "variables": {"variables"}}
        return tuple(name for name, groups in groups_by_argument.items() if groups.intersection(self.groups))

    @override
    def learn(self, ratings: Ratings) -> None:
        self.check_predicts_ratings(ratings)
        self.groups = find_feature_groups(ratings, self.features)
        if self.features and not self.groups:
            raise NotApplicable(f"{ratings.name} has none of features={self.features!r}. Use features=() for ids only.")
        self.initial_rating_count, self.update_count = len(ratings), 0
        self.variable_scaling = None if ratings.variables is None else compute_variable_scaling(ratings.variables)
        design, rng, is_mcmc = self._design, np.random.default_rng(self.seed), self.method == "mcmc"
        scale = create_scale(design.ratings, self.likelihood if is_mcmc else "gaussian", ratings.feedback == "counts")
        vectors = [
            rng.normal(0, self.init_stdev, (size, self.factors + 1)).astype(np.float32) for size in ratings.shape
        ]
        chain = Chain(design, initialize_state(design, scale, vectors, self._fixed_precision), rng, is_mcmc)
        burn_in = int(self.iterations * BURN_IN_FRACTION + 0.5) if is_mcmc else self.iterations - 1
        retained_sweeps = range(burn_in, self.iterations)
        self.sample_windows = []
        with limit_blas_threads(), np.errstate(all="ignore"):
            for sweep in range(burn_in):
                chain.is_sampling = is_mcmc and sweep >= min(DETERMINISTIC_SWEEPS, burn_in - 1)
                chain.run_sweep(self._step_size, update_cut_points=sweep % 3 == 2)
                self._check_divergence(chain)
            for sweeps in np.array_split(retained_sweeps, min(posterior.MAX_WINDOWS, len(retained_sweeps))):
                window, moments = posterior.sample_window(chain, len(sweeps), self._step_size)
                self.sample_windows.append(window)
                if len(self.sample_windows) > 1:
                    moments = posterior.average_moments(self.effect_moments, moments, 1 / len(self.sample_windows))
                self.effect_moments = moments
        self._store_chain(chain)

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        """Resume the chain, unless the data has more than doubled, or has a new ordinal level or new extra values."""
        has_doubled = len(ratings) > 2 * self.initial_rating_count
        # The stored windows have no weights of attributes, so they cannot give a new user or item its prior mean.
        uses_attributes = self.features is None or "attributes" in self.features
        needs_refit = has_doubled or (uses_attributes and has_new_extra_values(ratings, earlier))
        if needs_refit or not can_represent(self.chain_state["scale"], np.asarray(ratings.rating)):
            self.learn(ratings)
            return
        self.update_count += 1
        index_maps = (
            ratings.people.lookup(earlier.people.ids),
            ratings.catalogue.lookup(earlier.catalogue.ids),
        )
        design, is_mcmc = self._design, self.method == "mcmc"
        state = expand_state(design, self.chain_state, index_maps, self._fixed_precision)
        chain = Chain(design, state, np.random.default_rng([self.seed, 2, self.update_count]), is_mcmc)
        retained_count = self.update_iterations if is_mcmc else 1
        windows = self.sample_windows[1 - posterior.MAX_WINDOWS :] if is_mcmc else []
        with limit_blas_threads(), np.errstate(all="ignore"):
            for _ in range(self.update_iterations - retained_count):
                chain.run_sweep(self._step_size)
            window, moments = posterior.sample_window(chain, retained_count, self._step_size)
            if windows:
                is_new = find_new_ratings(design, earlier, index_maps)
                windows = posterior.update_windows(windows, window, chain, index_maps, is_new)
        self.sample_windows = [*windows, window]
        previous_moments = posterior.expand_moments(self.effect_moments, self.chain_state, moments, design, index_maps)
        self.effect_moments = posterior.average_moments(previous_moments, moments, 1 / len(self.sample_windows))
        self._store_chain(chain)

    @override
    def score(self, histories: Histories) -> np.ndarray:
        if histories.rows is None:
            arguments = self.chain_state, histories, self._mean_implicit_set
            window_vectors = [posterior.fold_in_users(window, *arguments) for window in self.sample_windows]
            user_vectors = posterior.concatenate_vectors(window_vectors)
            user_variances = np.full(len(histories), self._variances[0].mean())
        else:
            user_vectors, user_variances = self._vectors[0][histories.rows], self._variances[0][histories.rows]
        vectors, variances = (user_vectors, self._vectors[1]), (user_variances, self._variances[1])
        return self._compute_expected_ratings(histories, vectors, variances, self.imputed_context)

    def draw_scores(self, histories: Histories, rng: np.random.Generator) -> np.ndarray:
        """Score every item under one posterior sample, for Thompson sampling. The engine is unchanged.

        Each call runs one sweep over all ratings from the end of the chain, so pass all users in one call.

        Parameters
        ----------
        histories : Histories
            The users to score.
        rng : numpy.random.Generator
            The source of the sample's randomness.

        Returns
        -------
        ndarray, shape (len(histories), n_items)
            The expected ratings under the sample.

        Raises
        ------
        InputError
            If `method` is not "mcmc".
        """
        self._check_method("draw_scores", "mcmc")
        chain = Chain(self._design, self.chain_state, rng)
        with limit_blas_threads():
            chain.run_sweep()
        state, user_weights = chain.state, chain.state["weights"][0]
        noise_variances = np.full(len(histories), 1 / state["noise"])
        if histories.rows is None:
            sample = SampleWindow(vectors=chain.vectors, variances=[], precision=state["precision"])
            if "implicit" in self.groups:
                sample["implicit"] = user_weights["implicit"]
            user_vectors = posterior.fold_in_users(sample, state, histories, self._mean_implicit_set, rng)
        else:
            if "implicit" in self.groups:
                posterior.impute_implicit_sets(chain.design, chain.vectors[0], user_weights["implicit"])
            user_vectors = chain.vectors[0][histories.rows]
            noise_variances /= state["steadiness"][histories.rows]
        moments = {
            name: {"means": effect["weights"], "variances": np.zeros_like(effect["weights"])}
            for name, effect in state["effects"].items()
        }
        vectors, variances = (user_vectors, chain.vectors[1]), (noise_variances, np.zeros(histories.n_items))
        return self._compute_expected_ratings(histories, vectors, variances, impute_context(chain.design, moments))

    @override
    def score_pairs(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: Context = None, variables: Context = None
    ) -> np.ndarray:
        moments = self._compute_latent_moments((user_indices, item_indices), timestamps, variables)
        return compute_rating_means(self.chain_state["scale"], *moments)

    @override
    def predict_std(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: Context = None, variables: Context = None
    ) -> np.ndarray:
        self._check_method("return_std", "mcmc")
        moments = self._compute_latent_moments((user_indices, item_indices), timestamps, variables)
        return compute_rating_stds(self.chain_state["scale"], *moments)

    @override
    def likeness(self, item: int) -> np.ndarray:
        """Compute the cosine similarity of the centered item factors."""
        factors = self._vectors[1][:, 1:] - self._vectors[1][:, 1:].mean(axis=0)
        norms = np.maximum(np.linalg.norm(factors, axis=1), 1e-12)
        return factors @ factors[item] / (norms * norms[item])

    def _compute_latent_moments(
        self, pairs: tuple[np.ndarray, np.ndarray], timestamps: Context, variables: Context
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the mean and the variance of each pair's latent rating."""
        scaling = self.variable_scaling
        if variables is not None and scaling is not None and variables.shape[1] != scaling.shape[1]:
            raise InputError(f"variables must have {scaling.shape[1]} values for each pair; got {variables.shape[1]}.")
        users, items = (indices.astype(np.int32) for indices in pairs)
        means = kernels.score_pairs(users, items, *self._vectors)
        variances = self._variances[0][users] + self._variances[1][items]
        for source, (user_vectors, item_vectors, variance) in self.imputed_context.items():
            if (timestamps if source == "times" else variables) is None:
                means += kernels.score_pairs(users, items, user_vectors, item_vectors)
                variances += variance
        for effect in build_effects(self.groups, scaling, pairs, timestamps, variables):
            state, moments = self.chain_state["effects"][effect.name], self.effect_moments[effect.name]
            is_known, level_indices = find_levels(state["keys"], effect.keys)
            weight_variances = np.full(len(users), 1 / state["precision"], np.float32)  # An unseen level has its prior.
            weight_variances[is_known] = moments["variances"][level_indices]
            means[is_known] += moments["means"][level_indices] * effect.values[is_known]
            variances += weight_variances * effect.values**2
        return means, variances

    def _compute_expected_ratings(
        self, histories: Histories, vectors: AxisArrays, variances: AxisArrays, imputed_context: ImputedContext
    ) -> np.ndarray:
        """Compute the users × items expected ratings, with imputed timestamps and variables."""
        means, context_variance = _score_all_pairs(*vectors), 0.0
        for user_vectors, item_vectors, variance in imputed_context.values():
            rows = histories.rows
            block_vectors = user_vectors.mean(axis=0, keepdims=True) if rows is None else user_vectors[rows]
            means += _score_all_pairs(block_vectors, item_vectors)
            context_variance += variance
        total_variances = np.add.outer(variances[0] + context_variance, variances[1], dtype=np.float32)
        return compute_rating_means(self.chain_state["scale"], means, total_variances)

    def _store_chain(self, chain: Chain) -> None:
        self._check_divergence(chain)
        self.chain_state, self.imputed_context = chain.state, impute_context(chain.design, self.effect_moments)

    def _check_divergence(self, chain: Chain) -> None:
        if not np.abs(chain.scores).max() < MAX_LATENT_SCORE:  # The negation also catches NaN.
            remedies = {"sgd": "Lower learning_rate", "als": "Increase regularization", "mcmc": "Lower init_stdev"}
            raise FitError(f"The fm fit diverged. {remedies[self.method]}.")

    def _check_method(self, name: str, *methods: str) -> None:
        if self.method not in methods:
            choices = " or ".join(map(repr, methods))
            raise InputError(f"{name} does not apply to method={self.method!r}. Omit it, or use method={choices}.")

    @property
    def _fixed_precision(self) -> float | None:
        """The prior precision of the ids' vectors, or None if it is learned."""
        regularization = DEFAULT_REGULARIZATION if self.regularization is None else self.regularization
        return None if self.method == "mcmc" else max(float(regularization), MIN_REGULARIZATION)

    @property
    def _step_size(self) -> float | None:
        return (self.learning_rate or DEFAULT_LEARNING_RATE) if self.method == "sgd" else None

    @cached_property
    def _design(self) -> Design:
        size = estimate_memory_bytes(self.data, self.groups, self.factors)
        check_available_memory(size, f"An fm fit with {self.factors:,} factors", "Use fewer factors or features.")
        return Design(self.data, self.groups, self.variable_scaling)

    @cached_property
    def _vectors(self) -> list[np.ndarray]:
        windows = self.sample_windows
        return [posterior.concatenate_vectors([window["vectors"][axis] for window in windows]) for axis in AXES]

    @cached_property
    def _variances(self) -> list[np.ndarray]:
        return [np.mean([window["variances"][axis] for window in self.sample_windows], axis=0) for axis in AXES]

    @cached_property
    def _mean_implicit_set(self) -> np.ndarray:
        return build_implicit_sets(self.data.histories).mean(axis=0)


def _score_all_pairs(user_vectors: np.ndarray, item_vectors: np.ndarray) -> np.ndarray:
    return user_vectors[:, 1:] @ item_vectors[:, 1:].T + user_vectors[:, :1] + item_vectors[:, 0]
