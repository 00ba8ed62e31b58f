"""`Step`, the record of one step of a trial, and the built-in metrics that are computed from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recbook.data.ratings import Ratings
from recbook.offline import metrics as offline
from recbook.online.environment import StepInfo
from recbook.online.exploration import select_top_unrated


@dataclass(frozen=True, eq=False)
class Step:
    """One step of a trial, which is the argument of a metric.

    Users and items are indices in ascending order of id. In a `World`, indices equal ids.

    Parameters
    ----------
    number : int
        The step number, from 1.
    users : ndarray of shape (n_online,)
        The indices of the online users.
    lists : ndarray of shape (n_online, slate)
        The recommended item indices. An empty position is -1.
    predictions : ndarray of shape (n_online, slate)
        The predicted ratings, or NaN if the recommender only ranks.
    new : Ratings
        The ratings of this step.
    earlier : Ratings
        All ratings before this step.
    truth : ndarray of shape (n_online, n_items) or None
        The true ratings at the time of the recommendation, clipped to the scale. None unless regret is measured.
    info : mapping or None
        The diagnostic information from the environment's `step`.
    """

    number: int
    users: np.ndarray
    lists: np.ndarray
    predictions: np.ndarray
    new: Ratings
    earlier: Ratings
    truth: np.ndarray | None
    info: StepInfo

    @cached_property
    def rated_recommendations(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row and the position in `lists`, and the rating, of each recommended item that was rated."""
        user_indices = self.earlier.people.lookup(self.new.people.ids[self.new.user])
        item_indices = self.earlier.catalogue.lookup(self.new.catalogue.ids[self.new.item])
        row_by_user = np.full(self.earlier.n_users + 1, -1)  # The extra element maps an unknown user, -1, to -1.
        row_by_user[self.users] = np.arange(len(self.users))
        rating_indices = np.flatnonzero((row_by_user[user_indices] >= 0) & (item_indices >= 0))
        rows = row_by_user[user_indices[rating_indices]]
        matches, positions = np.nonzero(self.lists[rows] == item_indices[rating_indices, None])
        return rows[matches], positions, np.asarray(self.new.rating)[rating_indices[matches]]


def _compute_mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def compute_mean_rating(step: Step) -> float:
    return _compute_mean(np.asarray(step.new.rating))


def compute_regret(step: Step) -> float:
    """Compute the mean true rating of the best unrated item minus that of the selected item."""
    if step.truth is None:
        return np.nan
    rows, positions, _ = step.rated_recommendations
    best_ratings = select_top_unrated(step.truth, step.earlier.histories.take(step.users), 1)[1][rows, 0]
    return _compute_mean(np.maximum(best_ratings - step.truth[rows, step.lists[rows, positions]], 0))


def compute_coverage(step: Step) -> float:
    """Compute the fraction of the catalog that is in at least one slate."""
    return offline.compute_coverage(step.lists, step.earlier.n_items)


def compute_novelty(step: Step) -> float:
    """Compute the mean self-information of the recommended items, in bits."""
    return _compute_mean(offline.compute_novelty(step.lists[(step.lists >= 0).any(axis=1)], step.earlier))


def compute_rmse(step: Step) -> float:
    """Compute the root mean squared error of the predictions for the selected items."""
    rows, positions, ratings = step.rated_recommendations
    return _compute_mean((step.predictions[rows, positions] - ratings) ** 2) ** 0.5


type Metric = Callable[[Step], float]
METRICS: dict[str, Metric] = {
    "rating": compute_mean_rating,
    "regret": compute_regret,
    "coverage": compute_coverage,
    "novelty": compute_novelty,
    "RMSE": compute_rmse,
}
