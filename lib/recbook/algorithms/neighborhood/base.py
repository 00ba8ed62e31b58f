"""The parameters and the baseline predictor that `user` and `item` share."""

from typing import Any, ClassVar, override

import numpy as np

from recbook.algorithms.presets import PresetEngine
from recbook.algorithms.weighting import WeightedEngine, compress_counts, expand_counts
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.validation import check_integer

BIAS_REGULARIZATION = 4.0
BIAS_ITERATIONS = 4
SIMILARITY_SHRINKAGE = 2.0  # Added to the denominator of a cosine, to discount a similarity based on few ratings.


@declare_engine
class NeighborhoodEngine(PresetEngine, WeightedEngine):
    """An engine that ranks by a sum of similarities, and predicts a baseline plus a weighted mean of its residuals."""

    neighbours: int | None = None
    binary: bool = False

    item_baselines: np.ndarray = declare_state("item_baselines")

    predicts_ratings = True
    recagent_search: ClassVar[dict[str, Any]] = {"neighbours": (10, 1000)}

    @property
    @override
    def search(self) -> dict[str, Any]:  # type: ignore[override]
        return self.recagent_search if self.preset else {"neighbours": (10, 1000), "binary": [True, False]}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        if self.binary and self.preset:
            raise InputError(f"binary=True does not apply with preset={self.preset!r}, which uses rating values.")
        if self.neighbours is not None:
            check_integer("neighbours", self.neighbours)

    @override
    def learn(self, ratings: Ratings) -> None:
        if self.preset:
            self.check_has_values(ratings, "Omit preset.")
        self._fit_model(ratings)

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        """Fit from scratch. The feedback type is not checked, because a format-1 file may have binary feedback."""
        self._fit_model(ratings)

    def _fit_model(self, ratings: Ratings) -> None:
        """Fit `item_baselines`, the global mean plus each item's bias."""
        if self.preset:
            return
        values = compress_counts(ratings.stars.data, ratings)
        item_indices, mean = ratings.csr_index.indices, values.mean(dtype=np.float64)
        self.item_baselines = np.full(ratings.n_items, mean)
        residuals = values - mean
        for _ in range(BIAS_ITERATIONS):
            totals = np.bincount(item_indices, residuals + self.item_baselines[item_indices] - mean, ratings.n_items)
            self.item_baselines = mean + totals / (ratings.item_counts + BIAS_REGULARIZATION)
            _, residuals = self._compute_residuals(ratings.histories)

    def _compute_residuals(self, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        """Return each user's bias, and each rating minus its baseline."""
        deviations = compress_counts(histories.stars.data, self.data) - self.item_baselines[histories.csr_index.indices]
        totals = np.bincount(histories.row_indices, deviations, len(histories))
        user_biases = totals / (histories.counts + BIAS_REGULARIZATION)
        return user_biases, deviations - user_biases[histories.row_indices]

    def _add_baselines(self, residuals: np.ndarray, user_biases: np.ndarray) -> np.ndarray:
        """Convert a users × items block of predicted residuals to ratings."""
        return expand_counts(residuals + user_biases[:, None] + self.item_baselines, self.data)
