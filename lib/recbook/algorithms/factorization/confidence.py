"""The confidence-weighted model of implicit feedback that `als` and `ials` share."""

from functools import cached_property
from typing import Any, ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.factorization.base import MIN_REGULARIZATION, WeightedFactorEngine
from recbook.algorithms.presets import UNSET
from recbook.algorithms.weighting import clip_dislikes, find_dislike_only_rows
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.sparse_linalg import solve_ridge_rows
from recbook.validation import check_real

# The defaults' constants. The `als` docstring has the rules, and the notebook 27_defaults measures them.
REGULARIZATION_SCALE, REGULARIZATION_EXPONENT = 0.53, 0.75
ROWS_PER_FACTOR = 32
MIN_DEFAULT_FACTORS, MAX_DEFAULT_FACTORS = 64, 512
MAX_DEFAULT_FACTOR_BYTES = 2**29
MIN_ROWS_PER_SEARCHED_FACTOR = 7  # Wider models make tuning slow, and were the best on none of the data sets.


@declare_engine
class ConfidenceEngine(WeightedFactorEngine):
    """An engine in which a rated pair has the confidence `alpha` × its weight, and any other pair the confidence 1."""

    factors: int = UNSET
    alpha: float | None = None
    regularization: float | None = None
    binary: bool = False

    fitted_alpha: float = declare_state("fitted_alpha")
    fitted_regularization: float = declare_state("fitted_regularization")
    has_raw_confidence: bool = declare_state("has_raw_confidence", default=False)
    """Whether the weight is the rating itself, on a scale that is shifted to start at 1 if it is not positive."""

    search: ClassVar[dict[str, Any]] = {
        "factors": [16, 32, 64, 128, 256, 512, 1024],
        "regularization": (3.0, 500.0),
        "alpha": (1.0, 150.0),
        "binary": [True, False],
    }

    @override
    def build_search_space(self, ratings: Ratings) -> dict[str, Any]:
        if self.search.get("factors") != ConfidenceEngine.search["factors"]:
            return self.search
        limit = max(MIN_DEFAULT_FACTORS, min(ratings.shape) // MIN_ROWS_PER_SEARCHED_FACTOR)
        return self.search | {"factors": [count for count in self.search["factors"] if count <= limit]}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        if self.alpha is not None:
            check_real("alpha", self.alpha, minimum=1e-6)
        if self.regularization is not None:
            check_real("regularization", self.regularization)

    @override
    def compute_weights(self, histories: Histories) -> np.ndarray:
        if self.binary or not self.has_raw_confidence:
            return super().compute_weights(histories)
        min_rating = self.data.scale[0]
        return histories.stars.data + np.float32(0 if min_rating > 0 else 1 - min_rating)

    @override
    def fold_in(self, histories: Histories) -> np.ndarray:
        confidence = self._build_confidence(histories, self.compute_weights(histories))
        penalties = self._compute_penalties(confidence)
        factor_count = self.item_factors.shape[1]
        user_factors = np.empty((len(histories), factor_count))
        for penalty in np.unique(penalties):
            rows = confidence[penalties == penalty]
            gram = self._item_gram + max(penalty, MIN_REGULARIZATION) * np.eye(factor_count)
            user_factors[penalties == penalty] = solve_ridge_rows(rows, np.abs(rows.data) - 1, self.item_factors, gram)
        return user_factors

    @cached_property
    def _item_gram(self) -> np.ndarray:
        item_factors = self.item_factors.astype(np.float64)
        return item_factors.T @ item_factors

    def _resolve_factor_count(self, ratings: Ratings) -> int:
        """Return `factors`, or else a power of two, so that few solvers are compiled."""
        if self.factors is not None:
            return self.factors
        effective_row_count = len(ratings) / max(compute_typical_degrees(ratings))
        affordable_count = MAX_DEFAULT_FACTOR_BYTES / (4 * sum(ratings.shape))
        exponent = min(np.ceil(np.log2(effective_row_count / ROWS_PER_FACTOR)), np.floor(np.log2(affordable_count)))
        return int(np.clip(2**exponent, MIN_DEFAULT_FACTORS, MAX_DEFAULT_FACTORS))

    def _prepare_fit(self, ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
        """Resolve `alpha` and `regularization`. Return the weights for the item factors, and the signed weights."""
        signed_weights = self.compute_weights(ratings.histories)
        weights = signed_weights if self.has_raw_confidence else clip_dislikes(signed_weights, ratings)
        user_degree, item_degree = compute_typical_degrees(ratings)
        effective_density, mean_weight = user_degree * item_degree / len(ratings), float(weights.mean())
        self.fitted_alpha = self.alpha or (1 + effective_density**-0.5) / mean_weight
        noise_singular_value = user_degree**0.5 + item_degree**0.5
        confidence_scale = (self.fitted_alpha * mean_weight) ** REGULARIZATION_EXPONENT
        default_regularization = REGULARIZATION_SCALE * confidence_scale * noise_singular_value
        self.fitted_regularization = default_regularization if self.regularization is None else self.regularization
        self.dislike_only_users = find_dislike_only_rows(ratings.histories, signed_weights)
        return weights, signed_weights

    def _build_confidence(self, histories: Histories, weights: np.ndarray) -> sparse.csr_array:
        """Build the confidence matrix. A negative entry stands for its absolute value with the target −1."""
        return histories.build_matrix(weights * np.float32(self.fitted_alpha))

    def _compute_penalties(self, confidence: sparse.csr_array) -> np.ndarray:
        return np.full(confidence.shape[0], max(self.fitted_regularization, MIN_REGULARIZATION), np.float32)


def compute_typical_degrees(ratings: Ratings) -> tuple[float, float]:
    """Compute the geometric means, over all ratings, of the rating count of their user and of their item.

    Unlike a mean over ids, it is insensitive to a long tail of ids with one rating, and to one id with very many.
    """
    user_degree, item_degree = (
        float(np.exp((counts * np.log(np.maximum(counts, 1))).sum() / len(ratings)))
        for counts in (ratings.histories.counts, ratings.item_counts)
    )
    return user_degree, item_degree
