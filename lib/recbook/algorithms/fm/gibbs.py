"""The Gibbs sampler of the factorization machine. Without sampling noise, a sweep is an iteration of ALS.

A user's vector is the sum of the vectors of the user's features. The chain stores that sum, and treats the id's term as
Gaussian noise around the other terms. So a whole vector is drawn at once, and other features never read the ratings.

Steps that are conditionally independent run concurrently. One task at a time uses the generator, in a fixed order.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from recbook.algorithms.fm import kernels, likelihood
from recbook.algorithms.fm.features import AXES, Design
from recbook.algorithms.fm.scheduling import RATINGS_PER_BLOCK, partition_rows
from recbook.algorithms.fm.state import ChainState
from recbook.numerics.parallel import get_thread_count, map_blocks, run_tasks
from recbook.numerics.sparse_linalg import get_csr_arrays

VECTORS_PER_BLOCK = 512
# Every precision has a gamma prior, equivalent to one observation with this variance.
VECTOR_VARIANCE, FEATURE_VARIANCE, EFFECT_VARIANCE, NOISE_VARIANCE = 0.1, 0.01, 0.01, 0.1
# The gamma shape of a user's precision scale. Learning it gives low-noise users too much weight, which raises RMSE.
PRECISION_SCALE_SHAPE = 25.0


def solve_vectors(
    indptr: np.ndarray,
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
    fixed_vectors: np.ndarray,
    prior: tuple[np.ndarray, np.ndarray],
    draws: np.ndarray,
) -> np.ndarray:
    """Run `draw_vectors` in parallel, and return the posterior means.

    `entries` is (indices, targets, inverse_stds), and `prior` is (precision, means).
    """
    means = np.empty_like(draws)

    def solve_block(start: int, stop: int) -> None:
        rows = slice(start, stop)
        kernels.draw_vectors(
            indptr[start:], *entries, fixed_vectors, prior[0], prior[1][rows], means[rows], draws[rows]
        )

    map_blocks(solve_block, len(means), VECTORS_PER_BLOCK)
    return means


class AxisNoise(NamedTuple):
    """The random numbers of one axis in one sweep."""

    vectors: np.ndarray  # Standard normal. `draw_vectors` converts them to the new vectors in place.
    weights: list[np.ndarray]  # Standard normal, for each feature set.
    chi_squares: np.ndarray | None  # For the vectors' precision.


class Chain:
    """A Markov chain on a copy of `state`. Unless `is_sampling`, it takes conditional means and keeps its priors."""

    def __init__(self, design: Design, state: ChainState, rng: np.random.Generator, is_sampling: bool = True) -> None:
        self.design, self.state, self.rng, self.is_sampling = design, copy.deepcopy(state), rng, is_sampling
        self.vectors = self.state["vectors"]
        self.conditional_means = [vectors.copy() for vectors in self.vectors]
        self.prior_means = [self._compute_prior_means(axis) for axis in AXES]
        self.effect_moments: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        scale = state["scale"]
        self.latent_ratings = likelihood.to_latent(scale, design.ratings)
        self.classes = scale["levels"].searchsorted(design.ratings) if "levels" in scale else None
        self.effect_sums = np.zeros(len(design.ratings), np.float32)
        for effect in design.effects:
            self.effect_sums += state["effects"][effect.name]["weights"][design.levels[effect.name]] * effect.values
        self.scores = np.empty_like(self.effect_sums)
        self._row_blocks = [partition_rows(entities.indptr) for entities in design.axes]
        self._thread_count = get_thread_count() if len(design.ratings) > RATINGS_PER_BLOCK else 1
        self.run_tasks(*(partial(self._update_scores, rows) for rows in self._row_blocks[0]))

    def run_tasks(self, *tasks: Callable[[], Any]) -> list[Any]:
        """Run independent `tasks`, in parallel unless the data is small, and return their results."""
        return run_tasks(tasks, self._thread_count)

    def run_sweep(
        self,
        learning_rate: float | None = None,
        update_cut_points: bool = False,
        concurrent_tasks: Sequence[Callable[[], None]] = (),
    ) -> None:
        """Update every parameter once. With a `learning_rate`, the vectors get an epoch of gradient descent.

        `concurrent_tasks` run beside the effects, which are serial. They may read all of the previous sample
        but its effects.
        """
        user_inverse_stds = np.sqrt(self.state["noise"] * self.state["steadiness"])
        inverse_stds = np.repeat(user_inverse_stds, self.design.axes[0].rating_counts)
        latent_tasks = [] if self.classes is None else self._plan_latent_draws(inverse_stds, update_cut_points)
        effect_noise = self.run_tasks(
            lambda: [self._draw_normal(effect.keys.shape) for effect in self.design.effects], *latent_tasks
        )[0]
        if update_cut_points and self.classes is not None:
            self.state["scale"]["middles"] = np.bincount(self.classes, self.latent_ratings) / np.bincount(self.classes)
        targets, noise, *_ = self.run_tasks(
            partial(self._draw_effects, inverse_stds, effect_noise),
            lambda: [*map(self._draw_axis_noise, AXES)],
            *concurrent_tasks,
        )
        draw_features = [partial(self._draw_features, axis, noise[axis]) for axis in AXES]
        if learning_rate is None:
            self.run_tasks(*self._plan_vector_draws(0, targets, inverse_stds, noise[0].vectors))
            self.run_tasks(draw_features[0], *self._plan_vector_draws(1, targets, inverse_stds, noise[1].vectors))
        else:
            self._run_sgd_epoch(targets, learning_rate)
            draw_features[0]()
        _, *square_sums = self.run_tasks(
            draw_features[1], *(partial(self._update_scores, rows, targets) for rows in self._row_blocks[0])
        )
        if self.is_sampling:
            self._draw_noise_precision(np.concatenate(square_sums))

    def _draw_normal(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.rng.standard_normal(shape, np.float32) if self.is_sampling else np.zeros(shape, np.float32)

    def _draw_axis_noise(self, axis: int) -> AxisNoise:
        row_count, size = self.vectors[axis].shape
        return AxisNoise(
            self._draw_normal((row_count, size)),
            [self._draw_normal((matrix.shape[0], size)) for matrix in self.design.axes[axis].features.values()],
            self.rng.chisquare(1 + row_count, size) if self.is_sampling else None,
        )

    def _update_scores(self, rows: slice, targets: np.ndarray | None = None) -> np.ndarray:
        """Score the ratings of the users in `rows`. Return each user's sum of squared errors against `targets`."""
        indptr = self.design.axes[0].indptr[rows.start : rows.stop + 1]
        entries, has_ratings = slice(indptr[0], indptr[-1]), indptr[1:] > indptr[:-1]
        self.scores[entries] = kernels.score_pairs(*(indices[entries] for indices in self.design.pairs), *self.vectors)
        square_sums = np.zeros(len(has_ratings))
        if targets is not None:
            square_errors = (targets[entries] - self.scores[entries]) ** 2
            square_sums[has_ratings] = np.add.reduceat(square_errors, indptr[:-1][has_ratings] - indptr[0])
        return square_sums

    def _compute_prior_means(self, axis: int) -> np.ndarray:
        features = self.design.axes[axis].features
        return np.sum([matrix.T @ self.state["weights"][axis][name] for name, matrix in features.items()], axis=0)

    def _plan_latent_draws(self, inverse_stds: np.ndarray, update_cut_points: bool) -> list[Callable[[], None]]:
        """Return the tasks that draw the latent ratings of an ordinal scale."""
        scale, classes = self.state["scale"], np.asarray(self.classes)
        uniforms = self.rng.random(len(classes), np.float32)
        if update_cut_points:
            scores = self.scores + self.effect_sums
            scale["cuts"] = likelihood.refine_cut_points(scale["cuts"], classes, scores, inverse_stds)

        def draw_block(start: int) -> None:
            rows = slice(start, start + RATINGS_PER_BLOCK)
            scores = self.scores[rows] + self.effect_sums[rows]
            likelihood.draw_latent(
                classes[rows], scores, inverse_stds[rows], scale["cuts"], uniforms[rows], self.latent_ratings[rows]
            )

        return [partial(draw_block, start) for start in range(0, len(classes), RATINGS_PER_BLOCK)]

    def _draw_effects(self, inverse_stds: np.ndarray, effect_noise: list[np.ndarray]) -> np.ndarray:
        """Draw the weights of each effect in turn, and return the latent ratings less all effects."""
        if self.design.effects:
            errors = self.latent_ratings - self.scores
            residuals, precisions = errors - self.effect_sums, inverse_stds**2
            for effect, noise in zip(self.design.effects, effect_noise, strict=True):
                state, levels = self.state["effects"][effect.name], self.design.levels[effect.name]
                means, variances = self.effect_moments[effect.name] = kernels.draw_effect(
                    levels, effect.values, precisions, state["precision"], noise, state["weights"], residuals
                )
                if self.is_sampling:
                    effective_count = max(len(means) - state["precision"] * float(variances.sum()), 0)
                    state["precision"] = _estimate_precision(effective_count, float(means @ means), EFFECT_VARIANCE)
            self.effect_sums = errors - residuals
        return self.latent_ratings - self.effect_sums

    def _plan_vector_draws(
        self, axis: int, targets: np.ndarray, inverse_stds: np.ndarray, draws: np.ndarray
    ) -> list[Callable[[], None]]:
        """Make the standard normal `draws` the vectors of `axis`, and return the tasks that convert them."""
        entities, means = self.design.axes[axis], np.empty_like(draws)
        self.conditional_means[axis], self.vectors[axis] = means, draws

        def draw_block(rows: slice) -> None:
            indptr = entities.indptr[rows.start : rows.stop + 1]
            entries = slice(indptr[0], indptr[-1])
            positions = (
                entries if isinstance(entities.positions, slice) else entities.positions[entries].astype(np.intp)
            )
            ratings = indptr - indptr[0], entities.indices[entries], targets[positions], inverse_stds[positions]
            prior = self.state["precision"][axis], self.prior_means[axis][rows]
            kernels.draw_vectors(*ratings, self.vectors[1 - axis], *prior, means[rows], draws[rows])

        return [partial(draw_block, rows) for rows in self._row_blocks[axis]]

    def _run_sgd_epoch(self, targets: np.ndarray, learning_rate: float) -> None:
        rating_counts = [entities.rating_counts for entities in self.design.axes]
        penalty = learning_rate * float(self.state["precision"][0][0])
        decays = tuple((penalty / (penalty + counts)).astype(np.float32) for counts in rating_counts)
        order, step_size = self.rng.permutation(len(targets)), np.float32(learning_rate)
        kernels.run_sgd_epoch(
            order, self.design.pairs, targets, step_size, decays, tuple(self.prior_means), tuple(self.vectors)
        )
        for vectors, prior_means, counts in zip(self.vectors, self.prior_means, rating_counts, strict=True):
            vectors[counts == 0] = prior_means[counts == 0]
        self.conditional_means = self.vectors

    def _draw_features(self, axis: int, axis_noise: AxisNoise) -> None:
        residuals, precision = self.vectors[axis] - self.prior_means[axis], self.state["precision"][axis]
        for (name, matrix), noise in zip(self.design.axes[axis].features.items(), axis_noise.weights, strict=True):
            weights, feature_precision = self.state["weights"][axis][name], self.state["tightness"][axis][name]
            effective_counts, square_sums = kernels.draw_weights(
                *get_csr_arrays(matrix), precision, feature_precision, noise, weights, residuals
            )
            if self.is_sampling:
                feature_precision[:] = _estimate_precision(effective_counts, square_sums, FEATURE_VARIANCE)
        self.prior_means[axis] = self.vectors[axis] - residuals
        if axis_noise.chi_squares is not None:
            square_sums = VECTOR_VARIANCE + np.einsum("ij,ij->j", residuals, residuals)
            precision[:] = axis_noise.chi_squares / square_sums

    def _draw_noise_precision(self, square_sums: np.ndarray) -> None:
        """Draw the shared noise precision, and each user's precision scale: a gamma variable with prior mean 1."""
        state, counts = self.state, self.design.axes[0].rating_counts
        weighted_square_sum = NOISE_VARIANCE + square_sums @ state["steadiness"]
        state["noise"] = float(self.rng.chisquare(1 + len(self.scores)) / weighted_square_sum)
        rates = PRECISION_SCALE_SHAPE + state["noise"] * square_sums / 2
        state["steadiness"] = (self.rng.standard_gamma(PRECISION_SCALE_SHAPE + counts / 2) / rates).astype(np.float32)


def _estimate_precision(effective_count: float, square_sum: float, prior_variance: float) -> float:
    """Apply MacKay's (1992) update. Drawing the precision of many weakly determined weights would mix very slowly."""
    return (effective_count + 1) / (square_sum + prior_variance)
