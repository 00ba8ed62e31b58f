"""Signed preference weights: how much each rating of a history counts for or against similar items."""

from typing import override

import numpy as np

from recbook.core.engine import Engine
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.validation import check_boolean

# A rating's position on its scale, from 0 to 1, and its weight. Positions in between are interpolated.
SCALE_POSITIONS = (0.0, 0.4, 0.5, 0.75, 1.0)
POSITION_WEIGHTS = (-0.1, -0.02, 0.8, 1.0, 1.0)
# In a long history a dislike also shows what the user chooses to rate, so its weight is small. With n likes it is
# multiplied by 1 + SHORT_HISTORY_BOOST / n: next to a single like, the lowest rating has the weight -1.
SHORT_HISTORY_BOOST = 9
MIN_COUNT_WEIGHT = 0.01
MIN_RATING_WEIGHT = np.float32(0.5)
POPULARITY_PRIOR_WEIGHT = 0.5


class WeightedEngine(Engine):
    """A mixin for engines that multiply each item of a history by its preference weight, or by 1 if `binary`."""

    binary: bool  # Each subclass declares the field, which sets its position in the repr.

    @override
    def validate_params(self) -> None:
        check_boolean("binary", self.binary)

    def compute_weights(self, histories: Histories) -> np.ndarray:
        """Compute the signed weight of each entry, in the order of `histories.seen.data`."""
        return histories.seen.data if self.binary else compute_preference_weights(histories, self.data)


def compute_preference_weights(histories: Histories, ratings: Ratings) -> np.ndarray:
    """Compute a signed weight for each entry of `histories`.

    Parameters
    ----------
    histories : Histories
        The histories to weight. They need not be part of `ratings`.
    ratings : Ratings
        The training ratings, which give the feedback type and the scale.

    Returns
    -------
    ndarray of float32, in the order of `histories.seen.data`
        1 for `ratings.positive_rating` and for binary feedback. A rating in the lowest 40% of the scale is a dislike,
        and has a negative weight. A count has a positive weight that is proportional to log(1 + count).
    """
    if histories.rating is None or ratings.feedback == "binary":
        return histories.seen.data
    values, positive_rating = histories.stars.data, ratings.positive_rating
    if ratings.feedback == "counts":
        weights = compress_counts(values, ratings) / np.log1p(positive_rating if positive_rating > 0 else 1)
        return np.maximum(weights, MIN_COUNT_WEIGHT).astype(np.float32)
    # A scale starts at 1 or lower, so 4 is not a dislike in data that has only ratings of 4 and 5.
    scale_start = min(ratings.scale[0], 1 if positive_rating > 1 else 0)
    if positive_rating <= scale_start:
        return histories.seen.data
    positions = (values - scale_start) / (positive_rating - scale_start)
    weights = np.interp(positions, SCALE_POSITIONS, POSITION_WEIGHTS).astype(np.float32)
    is_dislike = weights < 0
    dislike_rows = histories.row_indices[is_dislike]
    like_counts = histories.counts - np.bincount(dislike_rows, minlength=len(histories))
    weights[is_dislike] *= 1 + SHORT_HISTORY_BOOST / np.maximum(like_counts[dislike_rows], 1)
    return weights


def clip_dislikes(weights: np.ndarray, ratings: Ratings) -> np.ndarray:
    """Raise rating weights to `MIN_RATING_WEIGHT`: a dislike is still evidence that two items have common users."""
    return np.maximum(weights, MIN_RATING_WEIGHT) if ratings.feedback == "ratings" else weights


def compress_counts(values: np.ndarray, ratings: Ratings) -> np.ndarray:
    """Return log(1 + `values`) if the feedback type of `ratings` is counts, and `values` otherwise."""
    return np.log1p(np.maximum(values, 0)) if ratings.feedback == "counts" else values


def expand_counts(values: np.ndarray, ratings: Ratings) -> np.ndarray:
    """Invert `compress_counts`."""
    return np.expm1(values) if ratings.feedback == "counts" else values


def find_dislike_only_rows(histories: Histories, weights: np.ndarray) -> np.ndarray:
    """Return the indices of the non-empty histories that have no positive weight."""
    if (weights > 0).all():
        return np.empty(0, np.intp)
    like_counts = np.bincount(histories.row_indices[weights > 0], minlength=len(histories))
    return np.flatnonzero((like_counts == 0) & (histories.counts > 0))


def apply_popularity_prior(
    scores: np.ndarray, histories: Histories, weights: np.ndarray, item_counts: np.ndarray
) -> np.ndarray:
    """Rank by popularity, minus similarity to the dislikes, in the rows of `scores` whose history has only dislikes.

    Without the prior, the highest scores of such a row belong to items with almost no ratings. `scores` must be
    linear in the signed `weights`. It is modified in place and returned.
    """
    for row in find_dislike_only_rows(histories, weights):
        penalties = np.minimum(scores[row], 0)
        penalties[histories.csr_index.indices[histories.row_indices == row]] = 0
        prior_scale = POPULARITY_PRIOR_WEIGHT * (-penalties.min() or 1)
        scores[row] = penalties + prior_scale * (item_counts / max(item_counts.max(), 1) - 1)
    return scores
