"""The sampler's Markov chain: its state, and the updates that learn the noise level, the prior and the rank."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from recbook.ai316.sampler.hmc import OUTER_CUT_POINT, UNROLL_WIDTH, Observations, run_leapfrog

STEP_SIZE = 0.5
EXTRA_CURVATURE = 2.0  # Each mass allows for this many more ratings at a cut point than the average predicts.
MAX_SIGNAL_TO_NOISE = 100.0  # A steeper likelihood needs shorter steps, and does not improve the predictions.
SCALE_LEARNING_RATE = 1.5
MAX_LOG_SCALE_STEP = 0.15
MIN_CUT_POINT_GAP = 0.02
PRIOR_COUNT = 2.0
MIN_FACTOR_INFORMATION = 1.0


@dataclass
class Embedding:
    """The vectors of the users or the items: `fixed_count` features, of which the first is 1, then N(0, 1) factors."""

    vectors: np.ndarray
    fixed_count: int
    rating_counts: np.ndarray

    @property
    def rank(self) -> int:
        return self.vectors.shape[1] - self.fixed_count

    def compute_second_moments(self) -> np.ndarray:
        """Compute the mean outer product of the vectors over the ratings."""
        return (self.vectors.T * self.rating_counts) @ self.vectors / self.rating_counts.sum()

    def whiten_factors(self, interaction_weights: np.ndarray, other_moments: np.ndarray) -> np.ndarray:
        """Change the basis so that the factors match their prior, in descending order of effect.

        This fits the prior's mean and covariance in one step, where gradient steps would converge slowly. Returns
        the interaction weights in the new basis, so that no utility changes.
        """
        fixed, is_rated = self.fixed_count, self.rating_counts > 0
        vectors = self.vectors[is_rated]
        gram = vectors.T @ vectors + PRIOR_COUNT * np.eye(vectors.shape[1])
        # One Cholesky factor gives both the regression on the features and the whitening of the residuals.
        cholesky = np.linalg.cholesky(gram).T
        basis = np.eye(len(gram))
        basis[:fixed, fixed:] = np.linalg.solve(cholesky[:fixed, :fixed], cholesky[:fixed, fixed:])
        covariance_root = cholesky[fixed:, fixed:] / np.sqrt(max(len(vectors) - fixed, 0) + PRIOR_COUNT)
        effects = covariance_root @ interaction_weights[fixed:]
        basis[fixed:, fixed:] = np.linalg.eigh(effects @ other_moments @ effects.T)[1][:, ::-1].T @ covariance_root
        self.vectors[is_rated, fixed:] = (vectors @ np.linalg.inv(basis))[:, fixed:]
        return basis @ interaction_weights


class Chain:
    """The state of the sampler. The initial state explains all ratings as noise.

    The utility of a pair is `user @ interaction_weights @ item + context_weights @ context`. The level of its rating
    is the number of `cut_points` below the utility plus N(0, 1) noise.
    """

    def __init__(self, data: Observations, users: Embedding, items: Embedding, rng: np.random.Generator) -> None:
        self.data, self.users, self.items, self.rng = data, users, items, rng
        self.interaction_weights: np.ndarray = np.zeros((users.vectors.shape[1], items.vectors.shape[1]))
        self.context_weights: np.ndarray = np.zeros(len(data.context))
        self.cut_points = special.ndtri(np.cumsum(np.bincount(data.levels))[:-1] / len(data.levels))
        self.curvature = 1.0

    @property
    def signal_to_noise(self) -> float:
        """The standard deviation of the utilities, in units of the noise."""
        user_moments, item_moments = self.users.compute_second_moments(), self.items.compute_second_moments()
        mean_square = np.sum((user_moments @ self.interaction_weights) * (self.interaction_weights @ item_moments))
        mean = user_moments[0] @ self.interaction_weights @ item_moments[0]
        return float(np.sqrt(max(mean_square - mean**2, 0) + self.context_weights @ self.context_weights))

    def get_parameters(self) -> tuple[np.ndarray, ...]:
        """Return the sampled arrays, in the order of the flat parameter vector."""
        return self.users.vectors, self.items.vectors, self.interaction_weights, self.context_weights, self.cut_points

    def add_factors(self, rank: int) -> None:
        """Add weakly interacting factors until both embeddings have `rank` factors."""
        added_counts = [max(rank - embedding.rank, 0) for embedding in (self.users, self.items)]
        for embedding, count in zip((self.users, self.items), added_counts, strict=True):
            embedding.vectors = np.hstack([embedding.vectors, self.rng.normal(size=(len(embedding.vectors), count))])
        self.interaction_weights = np.pad(self.interaction_weights, [(0, count) for count in added_counts])
        new_indices = -np.arange(1, min(added_counts) + 1)
        self.interaction_weights[new_indices, new_indices] = 0.2

    def prune_factors(self) -> None:
        """Remove the factors about which the ratings carry less information than the prior."""
        self._whiten_factors()
        for embedding, effects in zip((self.users, self.items), self._compute_squared_effects(), strict=True):
            counts, fixed = embedding.rating_counts, embedding.fixed_count
            information = counts[counts > 0].mean() * self.curvature * effects[fixed:]
            embedding.vectors = embedding.vectors[:, : fixed + int((information > MIN_FACTOR_INFORMATION).sum())]
        user_width, item_width = self.users.vectors.shape[1], self.items.vectors.shape[1]
        self.interaction_weights = self.interaction_weights[:user_width, :item_width]

    def run_trajectory(self, leapfrog_steps: int, adaptation_rate: float = 1.0) -> None:
        """Run one trajectory from new momenta, then move the noise level toward its maximum-likelihood value.

        There is no Metropolis rejection, so the draws have a small bias that depends on the step size.
        """
        self._whiten_factors()
        (n_users, user_width), (n_items, item_width) = self.users.vectors.shape, self.items.vectors.shape
        padded_width = item_width + -item_width % UNROLL_WIDTH
        shapes = [(n_users, user_width), (n_items, padded_width), (user_width, padded_width)]
        sizes = [rows * columns for rows, columns in shapes] + [len(self.context_weights), len(self.cut_points) + 2]
        # The three rows are the position, the step size and the prior precision of each parameter.
        packed = np.zeros((3, sum(sizes)), np.float32)
        *matrices, context_weights, cut_points = np.split(packed, np.cumsum(sizes)[:-1], axis=1)
        users, items, weights = (matrix.reshape(3, *shape) for matrix, shape in zip(matrices, shapes, strict=True))
        views = users, items[..., :item_width], weights[..., :item_width], context_weights, cut_points[:, 1:-1]
        weight_precision = 1 / (1 + self.signal_to_noise**2)
        precisions = 1, 1, weight_precision, weight_precision, 0
        step_size = STEP_SIZE * self.rng.uniform(0.7, 1)  # A fixed trajectory length would cause resonance.
        masses = self._compute_masses()
        for view, values, mass, precision in zip(views, self.get_parameters(), masses, precisions, strict=True):
            view[0], view[1], view[2] = values, step_size / np.sqrt(mass + precision), precision
        cut_points[0, [0, -1]] = -OUTER_CUT_POINT, OUTER_CUT_POINT
        velocity = self.rng.standard_normal(packed.shape[1], np.float32)
        dimensions = n_users, user_width, n_items, padded_width, len(self.context_weights)
        position, step_sizes, prior_precision = packed
        scale_gradient, information, curvature = run_leapfrog(
            self.data, dimensions, position, velocity, step_sizes, prior_precision, leapfrog_steps
        )
        parameters = (view[0].astype(float) for view in views)
        self.users.vectors, self.items.vectors, self.interaction_weights, self.context_weights, cut_points = parameters
        gaps = MIN_CUT_POINT_GAP * np.arange(len(cut_points))
        self.cut_points = np.maximum.accumulate(cut_points - gaps) + gaps
        self.curvature = min(curvature / len(self.data.levels), 1.0)
        self._rescale_utilities(adaptation_rate * SCALE_LEARNING_RATE * scale_gradient / (information + 10))

    def _rescale_utilities(self, log_scale_step: float) -> None:
        """Scale the utilities and the cut points, which is equivalent to changing the noise level."""
        scale_factor = np.exp(np.clip(log_scale_step, -MAX_LOG_SCALE_STEP, MAX_LOG_SCALE_STEP))
        scale_factor = min(scale_factor, MAX_SIGNAL_TO_NOISE / max(self.signal_to_noise, 1))
        self.interaction_weights *= scale_factor
        self.context_weights *= scale_factor
        self.cut_points *= scale_factor

    def _whiten_factors(self) -> None:
        weights = self.users.whiten_factors(self.interaction_weights, self.items.compute_second_moments())
        self.interaction_weights = self.items.whiten_factors(weights.T, self.users.compute_second_moments()).T

    def _compute_squared_effects(self) -> tuple[np.ndarray, np.ndarray]:
        """Compute the mean squared effect on the utility of each element of a user vector, and of an item vector."""
        weights = self.interaction_weights
        user_effects = np.vecdot(weights @ self.items.compute_second_moments(), weights)
        return user_effects, np.vecdot(weights.T @ self.users.compute_second_moments(), weights.T)

    def _compute_masses(self) -> list[np.ndarray]:
        """Estimate the curvature of the likelihood along each parameter. Fixed features have infinite mass."""
        masses: list[np.ndarray] = []
        for embedding, effects in zip((self.users, self.items), self._compute_squared_effects(), strict=True):
            counts = embedding.rating_counts
            masses.append(np.outer(counts * self.curvature + EXTRA_CURVATURE * (counts > 0), effects))
            masses[-1][:, : embedding.fixed_count] = np.inf
        global_mass = 2 * (len(self.data.levels) * self.curvature + EXTRA_CURVATURE)
        mean_squares = (np.diag(embedding.compute_second_moments()) for embedding in (self.users, self.items))
        masses += [global_mass * np.outer(*mean_squares), np.full(len(self.context_weights), global_mass)]
        # The likelihood of a narrow level is about log(width), whose curvature is 1 / width².
        widths = np.diff([-OUTER_CUT_POINT, *self.cut_points, OUTER_CUT_POINT])
        level_curvatures = np.bincount(self.data.levels) / widths**2
        cut_point_curvatures = 2 * (level_curvatures[:-1] + level_curvatures[1:])
        return [*masses, global_mass / max(len(self.cut_points), 1) + cut_point_curvatures + EXTRA_CURVATURE]
