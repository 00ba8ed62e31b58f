"""Next-item prediction by linear regression on the time-ordered history."""

from typing import ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.head_truncation import TAIL_NEIGHBOR_COUNT, HeadEngine
from recbook.algorithms.recency import apply_recency_decay, argsort_by_time
from recbook.algorithms.subsets import filter_histories
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.dense_linalg import ROWS_PER_BLOCK, invert_in_place
from recbook.numerics.jit import kernel
from recbook.numerics.memory import check_available_memory
from recbook.numerics.parallel import map_blocks
from recbook.numerics.sparse_linalg import multiply_dense, transpose_csr
from recbook.numerics.sparse_ridge import select_moments, solve_sparse_ridge
from recbook.validation import check_real

MIN_DECAY_FACTOR = 0.01
ORDERING_BUDGET = 1_000_000  # in ratings. Small data is ordered several times, to average over the random tie-breaks.
BACKWARD_WEIGHT = 0.3  # In the sparse model, the weight of an item's predecessors relative to its successors.


@declare_engine
class Sequence(HeadEngine):
    r"""Ridge regression from the recency-weighted history to the following items: the kind `sequence`.

    It needs timestamps, or data loaded with `chronological=True`.

    Parameters
    ----------
    seed : int, default 0
        The random seed that orders ratings with equal timestamps, and breaks ties between scores.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight.
    most_items : int or None, default 4000
        The maximum number of most-rated items in the dense matrix, or None for no limit. A regression on each
        item's neighbors covers all other pairs, and every pair if those items have less than 90% of the ratings.
    decay : float, default 0.8
        The factor :math:`\delta`, in [0.01, 0.99], by which an item's weight decreases with each later rating.
    lookahead : float, default 0.3
        The factor :math:`\gamma`, in [0, 0.99], by which a target's weight decreases with each step after the next.
    regularization : float, default 100.0
        The L2 penalty :math:`\lambda`.

    Attributes
    ----------
    head_weights : ndarray, shape (len(head_indices), len(head_indices))
        The matrix :math:`B`.
    head_indices : ndarray of int
        The sorted indices of the items in `head_weights`.

    Notes
    -----
    :math:`H` and :math:`Y` have a row for each proper prefix of each history. In :math:`H`, an item with :math:`a`
    later ratings in the prefix has the value :math:`\delta^a`. In :math:`Y`, the item :math:`k` steps after the next
    one has the value :math:`(1 - \gamma) \gamma^k`. Then

    .. math:: B = (H^\top H + \lambda I)^{-1} H^\top Y, \qquad s_{ui} = \sum_j w_{uj} \delta^{a_{uj}} B_{ji}

    where :math:`w_{uj}` is the preference weight, which is negative for a dislike.

    The dislikes' total is capped at 0, and a history with only dislikes also gets a popularity prior.

    References
    ----------
    M. Choi, J. Kim, J. Lee, H. Shim and J. Lee (2021). Session-aware linear item-item models for session-based
    recommendation. WWW.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("sequence", decay=0.7).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.recommend_for([1, 3, 5], n=3)["rank"].tolist()
    [1, 2, 3]
    """

    decay: float = 0.8
    lookahead: float = 0.3
    regularization: float = 100.0
    most_items: int | None = 4000

    head_weights: np.ndarray = declare_state("weights")

    search: ClassVar = {
        "decay": (0.5, 0.95),
        "lookahead": (0.1, 0.9),
        "regularization": (10.0, 2000.0),
        "binary": [False, True],
    }

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_real("decay", self.decay, 0.01, 0.99)
        check_real("lookahead", self.lookahead, 0, 0.99)
        check_real("regularization", self.regularization, minimum=1e-9)

    @property
    def _window(self) -> int:
        return int(np.log(MIN_DECAY_FACTOR) / np.log(max(self.decay, self.lookahead))) + 1

    @override
    def learn_head(self, ratings: Ratings) -> None:
        self.data.get_time_order("the sequence engine")
        if not ratings.n_items:
            self.head_weights = np.empty((0, 0), np.float32)
            return
        item_count, indptr = ratings.n_items, ratings.csr_index.indptr
        check_available_memory(16 * item_count**2, f"A sequence model of {item_count:,} items", "Lower most_items.")
        gram, transitions = (np.zeros((item_count, item_count), np.float32) for _ in range(2))
        rng = np.random.default_rng(self.seed)
        ordering_count = int(np.clip(ORDERING_BUDGET // len(ratings), 1, 3))
        for _ in range(ordering_count):
            ordered_items = ratings.csr_index.indices[argsort_by_time(ratings.histories, rng)]
            _add_moments(indptr, ordered_items, self.decay, self.lookahead, self._window, gram, transitions)
        gram = gram + gram.T
        gram[np.diag_indices(item_count)] += self.regularization * ordering_count
        inverse = invert_in_place(gram)
        blocks = map_blocks(lambda start, stop: inverse[start:stop] @ transitions, item_count, ROWS_PER_BLOCK)
        self.head_weights = np.vstack(blocks)

    @override
    def learn_tail(self, ratings: Ratings) -> sparse.csr_array | None:
        """Regress each item on its neighbors in time, with its successors as weaker evidence than its predecessors.

        A head item that only ends histories has a row of zeros in the dense model, so it gets a sparse row too.
        """
        dense_indices = self.head_indices[self.head_weights.any(axis=1)]
        is_dense, histories = np.isin(np.arange(ratings.n_items), dense_indices), ratings.histories
        if len(self.head_indices) == ratings.n_items:
            histories = histories.take(np.unique(ratings.user[~is_dense[ratings.item]]))
            if not len(histories):
                return None
        gram, transitions = self._compute_sparse_moments(histories, is_dense)
        identity = sparse.eye_array(ratings.n_items, dtype=np.float32, format="csr")
        by_target = transpose_csr(transitions) + BACKWARD_WEIGHT * transitions
        moments = select_moments(by_target, identity, gram.diagonal(), TAIL_NEIGHBOR_COUNT, self.tie_break_ranks)
        weights = solve_sparse_ridge(gram, identity, np.full(ratings.n_items, self.regularization), moments)
        return self.remove_dense_pairs(weights, dense_indices)

    def _compute_sparse_moments(
        self, histories: Histories, is_dense: np.ndarray
    ) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Compute HᵀH and HᵀY without the pairs of two dense items, which are most pairs if there are any.

        Such an entry of HᵀH moves to the diagonal, which keeps the matrix positive semidefinite.
        """
        shape = histories.n_items, histories.n_items
        items = histories.csr_index.indices[argsort_by_time(histories, np.random.default_rng(self.seed))]
        later_counts = histories.csr_index.indptr[1:][histories.row_indices] - 1 - np.arange(len(items))
        # For each rating, the sum of its squares in H.
        squares = ((1 - self.decay ** (2 * later_counts)) / (1 - self.decay**2)).astype(np.float32)
        diagonal = np.bincount(items, squares, histories.n_items)
        gram = transitions = sparse.csr_array(shape, dtype=np.float32)
        gap_weight = 0.0
        for gap in range(1, self._window + 1):
            gap_weight = gap_weight * self.lookahead + (1 - self.lookahead) * self.decay ** (gap - 1)
            factor = np.float32(self.decay**gap)
            starts = np.flatnonzero(_mark_sparse_pairs(items, later_counts, squares, is_dense, gap, factor, diagonal))
            coordinates = items[starts], items[starts + gap]
            gram = gram + sparse.csr_array((factor * squares[starts + gap], coordinates), shape)
            transitions = transitions + sparse.csr_array((np.full(len(starts), gap_weight, "f"), coordinates), shape)
        return gram + transpose_csr(gram) + sparse.diags_array(diagonal.astype(np.float32)), transitions

    @override
    def compute_weights(self, histories: Histories) -> np.ndarray:
        weights = super().compute_weights(histories)
        if not self.has_unmodeled_items:
            return apply_recency_decay(histories, weights, self.decay, self._window)
        is_head, decayed_weights = np.isin(histories.csr_index.indices, self.head_indices), np.zeros_like(weights)
        head_histories = filter_histories(histories, is_head)
        decayed_weights[is_head] = apply_recency_decay(head_histories, weights[is_head], self.decay, self._window)
        return decayed_weights

    @override
    def score_head(self, weights: sparse.csr_array) -> np.ndarray:
        return multiply_dense(weights, self.head_weights)

    @override
    def get_head_coefficients(self, rows: np.ndarray, column: int) -> np.ndarray:
        return self.head_weights[rows, column]


@kernel
def _mark_sparse_pairs(
    items: np.ndarray,
    later_counts: np.ndarray,
    squares: np.ndarray,
    is_dense: np.ndarray,
    gap: int,
    factor: np.float32,
    diagonal: np.ndarray,
) -> np.ndarray:
    """Mark the first rating of each pair at the distance `gap`. Add a pair of dense items to `diagonal` instead."""
    is_marked = later_counts >= gap
    for start in range(len(items)):
        if is_marked[start] and is_dense[items[start]] and is_dense[items[start + gap]]:
            diagonal[items[start]] += factor * squares[start + gap]
            diagonal[items[start + gap]] += factor * squares[start + gap]
            is_marked[start] = False
    return is_marked


@kernel
def _add_moments(
    indptr: np.ndarray,
    ordered_items: np.ndarray,
    decay: float,
    lookahead: float,
    window: int,
    half_gram: np.ndarray,
    transitions: np.ndarray,
) -> None:
    """Add half of HᵀH to `half_gram` and HᵀY to `transitions`. Both are geometric sums over pairs of items."""
    powers, gap_weights = decay ** np.arange(window + 1), np.zeros(window + 1)
    for gap in range(1, window + 1):
        gap_weights[gap] = gap_weights[gap - 1] * lookahead + powers[gap - 1]
    for user in range(len(indptr) - 1):
        items = ordered_items[indptr[user] : indptr[user + 1]]
        for i in range(len(items)):
            for gap in range(min(window + 1, len(items) - i)):
                prefix_count = len(items) - 1 - i - gap  # the rows of H that contain both items
                truncation = 1 - powers[prefix_count] ** 2 if prefix_count <= window else 1.0
                half_gram[items[i], items[i + gap]] += powers[gap] * truncation / (1 - decay**2) / (1 if gap else 2)
                transitions[items[i], items[i + gap]] += gap_weights[gap] * (1 - lookahead)
