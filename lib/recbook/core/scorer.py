"""`Scorer`: the part of an engine that works on indices. It fits, and converts scores to lists, ranks and ratings."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from recbook.core.cloning import copy_for_fit, copy_unfitted
from recbook.core.registry import check_param_names, find_kind
from recbook.core.state import DECLARED_CLASSES, declare_engine, get_param_names
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.errors import FitError, InputError, NotApplicable
from recbook.numerics.parallel import map_blocks
from recbook.numerics.top_n import count_ranks, select_top_unseen
from recbook.validation import check_integer

SCORES_PER_BLOCK = 3_000_000
MAX_USERS_PER_BLOCK = 256
PRIOR_RATING_COUNT = 5  # The fallback for an unknown id shrinks a mean by this many ratings at the global mean.

type Context = np.ndarray | None
"""The timestamps (in seconds) or the variables of some pairs, with one row for each pair; None if not passed."""


@declare_engine
class Scorer:
    """The base class of `Engine`, which evaluation code calls. An index is an id's position in ascending id order."""

    seed: int = 0

    predicts_ratings: ClassVar[bool] = False
    search: ClassVar[dict[str, Any]] = {}

    def __post_init__(self) -> None:
        check_integer("seed", self.seed, minimum=0)
        self.validate_params()

    # Hooks: a subclass defines `learn` and `score`, and may override the others.

    def learn(self, ratings: Ratings) -> None:
        """Set the fitted attributes that `score` needs. Every engine defines this hook, which `fit` calls.

        Parameters
        ----------
        ratings : Ratings
            The training data, with the sparse matrices `stars` (ratings) and `seen` (indicators). A user-defined engine
            gets a copy, which it may modify.

        Raises
        ------
        NotImplementedError
            Unless a subclass overrides this method.
        """
        raise NotImplementedError(f"{type(self).__name__} must define learn(self, ratings).")

    def score(self, histories: Histories) -> np.ndarray:
        """Score every item for a block of users. Every engine defines this hook.

        Parameters
        ----------
        histories : Histories
            The users' ratings. `histories.rows` holds their indices in the training data, or None for cold-start users.

        Returns
        -------
        ndarray, shape (len(histories), n_items)
            Dense scores. Higher is better, and negative infinity excludes an item. The caller masks rated items.

        Raises
        ------
        NotImplementedError
            Unless a subclass overrides this method.
        """
        raise NotImplementedError(f"{type(self).__name__} must define score(self, histories).")

    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        """Fit again after `update`. The default calls `learn`; override this hook for a warm start.

        Replace arrays instead of modifying them in place, so that a failed update leaves the engine unchanged.

        Parameters
        ----------
        ratings : Ratings
            All the training data, including the new ratings. New ids may shift the indices of existing ones.
        earlier : Ratings
            The training data before the update.
        """
        self.learn(ratings)

    def validate_params(self) -> None:
        """Raise `InputError` if a parameter is invalid."""

    def predict_block(self, histories: Histories) -> np.ndarray:
        """Predict unclipped ratings for a block of histories. Override it unless `has_rating_scores`."""
        return self.score_block(histories)

    def score_pairs(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: Context = None, variables: Context = None
    ) -> np.ndarray:
        """Predict the unclipped rating of each pair. Override it if pairs cost less than rows, or to use context."""
        order = np.argsort(user_indices, kind="stable")
        distinct_users, offsets = np.unique(user_indices[order], return_index=True)
        offsets = np.append(offsets, len(user_indices))
        scores = np.empty(len(user_indices))

        def gather_scores(block: Histories, rows: slice) -> bool:
            positions = order[offsets[rows.start] : offsets[rows.stop]]
            block_rows = distinct_users[rows].searchsorted(user_indices[positions])
            scores[positions] = self.predict_block(block)[block_rows, item_indices[positions]]
            return True

        self._map_history_blocks(gather_scores, self.data.histories.take(distinct_users))
        return scores

    def score_unknown_pairs(self, user_indices: np.ndarray, item_indices: np.ndarray) -> np.ndarray:
        """Predict the ratings of pairs with an unknown user or item. `predict` and `recommend` call this hook.

        The default is the mean rating of the known user or item, shrunk toward the global mean by 5 ratings.

        Parameters
        ----------
        user_indices, item_indices : ndarray of int, shape (pair_count,)
            The pairs. An unknown id has the index -1, and each pair has at least one.

        Returns
        -------
        ndarray, shape (pair_count,)
            The unclipped ratings.
        """
        data, is_known_user = self.data, user_indices >= 0
        user_means = data.user_means[user_indices]
        means = np.where(is_known_user, user_means, data.item_means[item_indices])
        item_counts = data.item_counts[item_indices] * (item_indices >= 0)
        counts = np.where(is_known_user, data.histories.counts[user_indices], item_counts)
        return (counts * means + PRIOR_RATING_COUNT * data.mean) / (counts + PRIOR_RATING_COUNT)

    def predict_std(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: Context = None, variables: Context = None
    ) -> np.ndarray:
        """Predict the standard deviation of each pair's rating."""
        raise InputError(f"The {self.kind} engine does not predict a standard deviation. Omit return_std, or use fm.")

    def build_search_space(self, ratings: Ratings) -> dict[str, Any]:
        """Return the part of `search` that is worth trying on `ratings`."""
        return self.search

    def get_context_arguments(self) -> tuple[str, ...]:
        """Return which of `timestamps` and `variables` the engine uses. A user-defined `score_pairs` gets both."""
        return () if self.is_built_in or type(self).score_pairs is Scorer.score_pairs else ("timestamps", "variables")

    def clip_to_scale(self, predictions: np.ndarray) -> np.ndarray:
        """Clip `predictions` to the range of the training ratings."""
        return np.clip(predictions, *self.data.scale)

    @property
    def has_rating_scores(self) -> bool:
        """Whether `score` returns the predicted ratings. Otherwise it only orders the items."""
        return self.predicts_ratings

    @cached_property
    def tie_break_ranks(self) -> np.ndarray:
        """Each item's position among equal scores: a seeded permutation, so that ties favor no id."""
        return self._draw_tie_break_ranks()

    def _draw_tie_break_ranks(self) -> np.ndarray:
        return np.random.default_rng([self.seed, 1]).permutation(self.data.n_items).astype(np.int32)

    # Parameters, state and fitting.

    @property
    def kind(self) -> str:
        """The name that `recbook.engine` takes, or the class name of a user-defined engine."""
        return find_kind(type(self)) or type(self).__name__

    @property
    def is_built_in(self) -> bool:
        """Whether the class is in the registry. A subclass of a built-in engine is not."""
        return find_kind(type(self)) is not None

    @property
    def is_fitted(self) -> bool:
        return "_ratings" in vars(self)

    @property
    def data(self) -> Ratings:
        """The training data, including all updates. Before `fit`, reading it raises `InputError`."""
        if not self.is_fitted:
            raise InputError(f"The {self.kind} engine is not fitted. Call engine.fit(data) first.")
        return vars(self)["_ratings"]

    @data.setter
    def data(self, value: object) -> None:
        # `self.data = ratings` in a subclass's `learn` is accepted, and has no effect.
        if not (self.is_fitted and isinstance(value, Ratings) and value.fingerprint == self.data.fingerprint):
            raise InputError("Engine.data is reserved for the training data. Give your attribute another name.")

    def get_params(self) -> dict[str, Any]:
        """Get the engine's parameters (hyperparameters).

        Returns
        -------
        dict
            The value of each dataclass field that is not fitted state, by name.
        """
        return {name: getattr(self, name) for name in get_param_names(type(self)) if hasattr(self, name)}

    def clone_unfitted(self, **params: object) -> Self:
        """Return an unfitted copy with `params` replaced. For a user-defined engine, they may name any attribute."""
        if self.is_built_in:
            check_param_names(self.kind, params)
        clone = copy_unfitted(self, params)
        Scorer.__post_init__(clone)
        return clone

    def _fit_atomically(self, ratings: Ratings, previous_ratings: Ratings | None) -> Self:
        """Fit a copy and then adopt its attributes, so that a failure leaves this engine unchanged."""
        if not len(ratings):
            raise InputError("data must contain at least one rating; got no ratings.")
        fitted = copy_for_fit(self)
        vars(fitted)["_ratings"] = ratings
        if type(self) not in DECLARED_CLASSES:  # Its `learn` may modify the ratings.
            ratings = ratings.take(np.arange(len(ratings)))
        if previous_ratings is None:
            fitted.learn(ratings)
        else:
            fitted.relearn(ratings, previous_ratings)
        if self.is_built_in:
            for name, value in vars(fitted).items():
                if not _is_finite(value):
                    raise FitError(f"The {self.kind} fit diverged: {name} is not finite. Increase regularization.")
        self.__dict__ = vars(fitted)
        return self

    # Validated results of the hooks.

    def score_block(self, histories: Histories) -> np.ndarray:
        """Call `score`, validate the result, and return it as a contiguous float array."""
        scores = np.asarray(self.score(histories))
        if scores.shape != histories.shape or scores.dtype.kind not in "fiub":
            raise InputError(
                f"{self.kind}.score must return a dense array of numbers with shape {histories.shape}; "
                f"got {scores.dtype} with shape {scores.shape}. Call .toarray() on a sparse matrix."
            )
        return np.ascontiguousarray(scores, np.float32 if scores.dtype == np.float32 else np.float64)

    def select_top_items(
        self, histories: Histories, n: int, candidate_mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and scores of each history's top `n` unseen candidates. -1 pads a short list."""
        return self._select_top_among(np.arange(histories.n_items), self.score_block, histories, n, candidate_mask)

    def _select_top_among(
        self,
        item_indices: np.ndarray,
        score_items: Callable[[Histories], np.ndarray],
        histories: Histories,
        n: int,
        candidate_mask: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run `select_top_items` with `score_items`, which returns one column for each of `item_indices`."""
        mask = np.ones(histories.n_items, bool) if candidate_mask is None else candidate_mask
        top_items = np.empty((len(histories), min(n, histories.n_items)), np.int32)
        top_scores = np.empty(top_items.shape)

        def select_block(block: Histories, rows: slice) -> bool:
            scores, seen = score_items(block), block.csr_index[:2]
            outputs = top_items[rows], top_scores[rows]
            return select_top_unseen(scores, item_indices, *seen, mask, self.tie_break_ranks, *outputs)

        self._map_history_blocks(select_block, histories)
        return top_items, top_scores

    def compute_target_ranks(
        self, histories: Histories, targets: Histories, candidate_mask: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the rank, from 1, of each history's best-ranked target among its unseen candidates."""
        ranks = np.empty(len(histories))

        def rank_block(block: Histories, rows: slice) -> bool:
            block_targets = targets.csr_index.indptr[rows.start : rows.stop + 1], targets.csr_index.indices
            scores = self.score_block(block)
            if candidate_mask is not None:
                scores = np.where(candidate_mask, scores, -np.inf)
            return count_ranks(scores, *block.csr_index[:2], *block_targets, self.tie_break_ranks, ranks[rows])

        self._map_history_blocks(rank_block, histories)
        return ranks

    def _map_history_blocks(self, process: Callable[[Histories, slice], bool], histories: Histories) -> None:
        """Call `process(block, rows)` on each block of `histories`. It returns whether the scores were valid."""

        def process_block(start: int, stop: int) -> None:
            block = histories if stop - start == len(histories) else histories.take(np.arange(start, stop))
            if not process(block, slice(start, stop)):
                raise FitError(f"The {self.kind} engine returned scores that are NaN or infinite.")

        block_size = int(np.clip(SCORES_PER_BLOCK // histories.n_items, 1, MAX_USERS_PER_BLOCK))
        # A user-defined `score` may not be thread-safe.
        map_blocks(process_block, len(histories), block_size, thread_count=None if self.is_built_in else 1)

    def predict_by_index(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: Context = None, variables: Context = None
    ) -> np.ndarray:
        """Call `score_pairs`, validate the result, and clip it to the data's scale."""
        self.check_predicts_ratings(self.data)
        predictions = self.score_pairs(user_indices, item_indices, timestamps, variables)
        if np.shape(predictions) != np.shape(user_indices):
            raise InputError(
                f"{self.kind}.score_pairs must return one rating for each pair, with shape {np.shape(user_indices)}; "
                f"got {type(predictions).__name__} with shape {np.shape(predictions)}."
            )
        if not np.isfinite(predictions).all():
            raise FitError(f"The {self.kind} engine predicted ratings that are NaN or infinite.")
        return self.clip_to_scale(predictions)

    def check_predicts_ratings(self, ratings: Ratings) -> None:
        """Raise `InputError` unless this engine can predict the values in `ratings`."""
        if not self.predicts_ratings:
            remedy = "" if self.is_built_in else " If its scores are ratings, set predicts_ratings = True on its class."
            raise InputError(f"The {self.kind} engine only ranks, and does not predict ratings.{remedy}")
        if ratings.feedback == "binary":
            raise NotApplicable(f"{ratings.name} has binary feedback (clicks), so there are no ratings to predict.")


def _is_finite(value: object) -> bool:
    """Test the float arrays of a fitted attribute by their sums, which allocates no mask."""
    if isinstance(value, tuple):
        return all(map(_is_finite, value))
    if not (isinstance(value, np.ndarray | sparse.csr_array) and value.dtype.kind == "f"):
        return True
    with np.errstate(invalid="ignore", over="ignore"):
        return bool(np.isfinite((value if isinstance(value, np.ndarray) else value.data).sum()))
