"""Local low-rank matrix approximation (LLORMA) of explicit ratings."""

from functools import cached_property
from itertools import product
from typing import ClassVar, override

import numpy as np

from recbook.algorithms.weighting import compress_counts, expand_counts
from recbook.core.engine import Engine
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.errors import FitError
from recbook.numerics.jit import kernel
from recbook.numerics.memory import check_available_memory
from recbook.numerics.parallel import map_blocks
from recbook.numerics.sparse_linalg import FAST_MATH
from recbook.validation import check_integer, check_real

BANDWIDTH = 1.5 * np.pi  # Of the kernel, as an angle. Narrower kernels raise the validation error on MovieLens.
INITIAL_STD = 0.1
NOISE_FRACTION = 0.27  # The default penalty, as a fraction of the largest singular value of degree-normalized noise.
BIAS_REGULARIZATION = 0.02
PREFIT_EPOCHS, PREFIT_LEARNING_RATE = 15, 0.02
RATINGS_PER_STRIPE, MAX_STRIPES = 20_000, 8

type Axis = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The users' or the items' kernel values (n, anchors), vectors (n, factors × anchors) and biases (n,)."""

type Entries = tuple[np.ndarray, ...]
"""The user indices, the item indices and the standardized values of some ratings."""


@declare_engine
class Llorma(Engine):
    r"""A kernel-weighted mixture of local matrix factorizations, trained jointly: the kind `llorma`.

    Parameters
    ----------
    seed : int, default 0
        The random seed of the anchors, the initial factors and the order of the ratings, which also breaks ties.
    anchors : int, default 32
        The number of local models.
    factors : int, default 8
        The rank of each local model.
    prefit_factors : int, default 5
        The rank of the preliminary factorization, whose vectors define the distances.
    epochs : int, default 30
        The number of passes of stochastic gradient descent.
    learning_rate : float, default 0.01
        The mean step size, with ratings at variance 1. The step size decreases linearly toward 0.
    regularization : float, optional
        The L2 penalty :math:`\lambda` for each rating. The default decreases with the ratings per user and per item.

    Attributes
    ----------
    fitted_regularization : float
        The penalty that the fit used.

    Notes
    -----
    Each anchor :math:`(u_t, i_t)` is a random rated pair. With the Epanechnikov kernel :math:`K` of the angle between
    preliminary vectors, the standardized rating, or logarithm of a count, is predicted as

    .. math:: b_u + b_i + \sum_t w_{uit}\, {p_u^t}^\top q_i^t, \qquad w_{uit} \propto K(u, u_t) K(i, i_t)

    The weights sum to 1. A rating's loss is its squared error plus
    :math:`\lambda \sum_t w_{uit} (\|p_u^t\|^2 + \|q_i^t\|^2)`. Its step is divided by :math:`\sum_t w_{uit}^2`, so that
    `learning_rate` does not depend on `anchors`. That division and the biases are additions to the paper's model.
    `update` fits again from the start.

    References
    ----------
    J. Lee, S. Kim, G. Lebanon, Y. Singer and S. Bengio (2016). LLORMA: local low-rank matrix approximation. JMLR 17.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("llorma", anchors=4).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.predict(users=1, items=[1, 3]).shape
    (2,)
    """

    anchors: int = 32
    factors: int = 8
    prefit_factors: int = 5
    epochs: int = 30
    learning_rate: float = 0.01
    regularization: float | None = None

    fitted_regularization: float = declare_state("fitted_regularization")
    target_mean: float = declare_state("target_mean")
    target_std: float = declare_state("target_std")
    prefit_items: Axis = declare_state("prefit_items")
    anchor_user_vectors: np.ndarray = declare_state("anchor_user_vectors")
    user_params: Axis = declare_state("user_params")
    item_params: Axis = declare_state("item_params")

    predicts_ratings = True
    search: ClassVar = {"regularization": (0.01, 0.3), "epochs": (10, 80)}

    @override
    def validate_params(self) -> None:
        for name in ("anchors", "factors", "prefit_factors", "epochs"):
            check_integer(name, getattr(self, name))
        check_real("learning_rate", self.learning_rate, minimum=1e-9)
        if self.regularization is not None:
            check_real("regularization", self.regularization)

    @override
    def learn(self, ratings: Ratings) -> None:
        self.check_predicts_ratings(ratings)
        byte_count = 8 * sum(ratings.shape) * (self.anchors * (self.factors + 4) + self.prefit_factors)
        check_available_memory(byte_count, f"A fit with {self.anchors:,} anchors", "Use fewer anchors or factors.")
        values = compress_counts(ratings.stars.data.astype(np.float64), ratings)
        self.target_mean, self.target_std = float(values.mean()), float(values.std()) or 1.0
        default = _estimate_regularization(ratings)
        self.fitted_regularization = default if self.regularization is None else float(self.regularization)
        rng = np.random.default_rng(self.seed)
        entries = self._build_entries(ratings.histories)
        strata = _stratify_entries(entries, rng)

        def fit_axes(
            kernels: list[np.ndarray], factors: int, epochs: int, learning_rate: float, penalty: float
        ) -> list[Axis]:
            axes = [_create_axis(values, factors) for values in kernels]
            for _, vectors, _ in axes:
                vectors[:] = INITIAL_STD * rng.standard_normal(vectors.shape, np.float32)
            for rate, cells in product(_schedule_rates(learning_rate, epochs), strata):
                _run_stratum(cells, *axes, rate, penalty, True)
            if not all(np.isfinite(vectors.sum()) for _, vectors, _ in axes):
                raise FitError(f"The llorma fit diverged with learning_rate={self.learning_rate:g}. Lower it.")
            for (_, vectors, _), counts in zip(axes, (ratings.histories.counts, ratings.item_counts), strict=True):
                vectors[counts == 0] = 0
            return axes

        ones = [np.ones((size, 1), np.float32) for size in ratings.shape]
        prefit = fit_axes(ones, self.prefit_factors, PREFIT_EPOCHS, PREFIT_LEARNING_RATE, default)
        positions = rng.integers(len(ratings), size=self.anchors)
        anchors = [axis[1][indices[positions]] for axis, indices in zip(prefit, entries, strict=False)]
        self.prefit_items, self.anchor_user_vectors = prefit[1], anchors[0]
        kernels = [_compute_kernel(axis[1], vectors) for axis, vectors in zip(prefit, anchors, strict=True)]
        self.user_params, self.item_params = fit_axes(
            kernels, self.factors, self.epochs, self.learning_rate, self.fitted_regularization
        )

    @override
    def score(self, histories: Histories) -> np.ndarray:
        rows, (item_kernels, _, item_biases) = histories.rows, self.item_params
        kernels, vectors, biases = self._fold_in(histories) if rows is None else (a[rows] for a in self.user_params)
        scores = (vectors * np.tile(kernels, self.factors)) @ self._weighted_items / (kernels @ item_kernels.T)
        return self._convert_to_ratings(scores + biases[:, None] + item_biases)

    @override
    def score_pairs(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: object = None, variables: object = None
    ) -> np.ndarray:
        pairs = user_indices.astype(np.int32), item_indices.astype(np.int32)
        return self._convert_to_ratings(_score_pairs(*pairs, self.user_params, self.item_params))

    @cached_property
    def _weighted_items(self) -> np.ndarray:
        kernels, vectors, _ = self.item_params
        return (vectors * np.tile(kernels, self.factors)).T

    def _fold_in(self, histories: Histories) -> Axis:
        """Repeat both fits for cold-start users, with the items fixed."""
        entries = self._build_entries(histories)

        def fit_users(kernels: np.ndarray, items: Axis, epochs: int, learning_rate: float, penalty: float) -> Axis:
            users = _create_axis(kernels, items[1].shape[1] // kernels.shape[1])
            for rate in _schedule_rates(learning_rate, epochs):
                _run_sgd_pass(entries, users, items, rate, penalty, False)
            return users

        ones, default = np.ones((len(histories), 1), np.float32), _estimate_regularization(self.data)
        prefit = fit_users(ones, self.prefit_items, PREFIT_EPOCHS, PREFIT_LEARNING_RATE, default)
        kernels = _compute_kernel(prefit[1], self.anchor_user_vectors)
        return fit_users(kernels, self.item_params, self.epochs, self.learning_rate, self.fitted_regularization)

    def _build_entries(self, histories: Histories) -> Entries:
        values = compress_counts(histories.stars.data.astype(np.float64), self.data)
        targets = ((values - self.target_mean) / self.target_std).astype(np.float32)
        return histories.row_indices, histories.csr_index.indices.astype(np.int32), targets

    def _convert_to_ratings(self, scores: np.ndarray) -> np.ndarray:
        return expand_counts(self.target_mean + self.target_std * scores.astype(np.float64), self.data)


def _estimate_regularization(ratings: Ratings) -> float:
    rated_item_count = np.count_nonzero(ratings.item_counts)
    return float(NOISE_FRACTION * (ratings.mean_history_length**-0.5 + (rated_item_count / len(ratings)) ** 0.5))


def _schedule_rates(learning_rate: float, epochs: int) -> np.ndarray:
    """Return each epoch's step size. They decrease linearly, and their mean is `learning_rate`."""
    return 2 * learning_rate * np.arange(epochs, 0, -1) / (epochs + 1)


def _run_stratum(cells: list[Entries], *arguments: object) -> None:
    map_blocks(lambda index, _: _run_sgd_pass(cells[index], *arguments), len(cells), 1)


def _create_axis(kernels: np.ndarray, factors: int) -> Axis:
    row_count, anchor_count = kernels.shape
    return kernels, np.zeros((row_count, factors * anchor_count), np.float32), np.zeros(row_count, np.float32)


def _compute_kernel(vectors: np.ndarray, anchor_vectors: np.ndarray) -> np.ndarray:
    """Compute the Epanechnikov kernel of the angle between each preliminary vector and each anchor's."""
    left, right = (rows / (np.linalg.norm(rows, axis=1)[:, None] + 1e-12) for rows in (vectors, anchor_vectors))
    angles = np.arccos(np.clip(left @ right.T, -1, 1))
    return 1 - (angles / BANDWIDTH) ** 2


def _stratify_entries(entries: Entries, rng: np.random.Generator) -> list[list[Entries]]:
    """Shuffle `entries` into a grid of cells, and return the cells of each diagonal (stratum).

    The cells of a stratum share no user and no item, so threads can process them in any order (Gemulla et al. 2011).
    """
    size = min(MAX_STRIPES, 2 * (len(entries[0]) // (2 * RATINGS_PER_STRIPE)) or 1)
    # Contiguous stripes with equal rating counts balance the threads, and keep them off each other's cache lines.
    row, column = (((np.bincount(indices).cumsum() - 1) * size // len(indices))[indices] for indices in entries[:2])
    cell_indices = (column - row) % size * size + row
    positions = (rng.permutation(np.flatnonzero(cell_indices == index)) for index in range(size * size))
    cells = [tuple(values[cell_positions] for values in entries) for cell_positions in positions]
    return [cells[start : start + size] for start in range(0, len(cells), size)]


@kernel(fastmath=FAST_MATH, inline="always")
def _score_pair(user: int, item: int, users: Axis, items: Axis, weights: np.ndarray) -> tuple[np.float32, np.float32]:
    """Write each column's unnormalized weight to `weights`. Return the pair's score, and the scale of its step."""
    anchor_count, total, square_sum = users[0].shape[1], np.float32(0), np.float32(0)
    for anchor in range(anchor_count):
        weights[anchor] = users[0][user, anchor] * items[0][item, anchor]
        total += weights[anchor]
        square_sum += weights[anchor] * weights[anchor]
    for start in range(anchor_count, len(weights), anchor_count):
        for anchor in range(anchor_count):
            weights[np.uint64(start + anchor)] = users[0][user, anchor] * items[0][item, anchor]
    dot_product = np.float32(0)
    for i in range(len(weights)):
        dot_product += weights[i] * users[1][user, i] * items[1][item, i]
    return dot_product / total + users[2][user] + items[2][item], total / square_sum


@kernel(fastmath=FAST_MATH)
def _score_pairs(user_indices: np.ndarray, item_indices: np.ndarray, users: Axis, items: Axis) -> np.ndarray:
    scores, weights = np.empty(len(user_indices), np.float32), np.empty(users[1].shape[1], np.float32)
    for position in range(len(scores)):
        scores[position] = _score_pair(user_indices[position], item_indices[position], users, items, weights)[0]
    return scores


@kernel(fastmath=FAST_MATH)
def _run_sgd_pass(
    entries: Entries, users: Axis, items: Axis, learning_rate: float, regularization: float, is_item_trainable: bool
) -> None:
    """Take one gradient step for each of `entries`, in order."""
    (_, p, user_biases), (_, q, item_biases), (user_indices, item_indices, targets) = users, items, entries
    weights, penalty = np.empty(p.shape[1], np.float32), np.float32(regularization)
    for position in range(len(targets)):
        user, item = np.uint32(user_indices[position]), np.uint32(item_indices[position])
        score, scale = _score_pair(user, item, users, items, weights)
        error, step = targets[position] - score, np.float32(learning_rate) * scale
        user_biases[user] += learning_rate * (error - BIAS_REGULARIZATION * user_biases[user])
        if is_item_trainable:
            item_biases[item] += learning_rate * (error - BIAS_REGULARIZATION * item_biases[item])
        for i in range(len(weights)):
            p_value, q_value = p[user, i], q[item, i]
            p[user, i] = p_value + step * weights[i] * (error * q_value - penalty * p_value)
            if is_item_trainable:
                q[item, i] = q_value + step * weights[i] * (error * p_value - penalty * q_value)
