"""Feedback types: whether a value column holds explicit ratings, interaction counts or binary interactions."""

import numpy as np

FEEDBACK_TYPES = ("ratings", "counts", "binary")

# Column names without case or punctuation.
RATING_NAME_PARTS = ("rating", "star", "score", "grade")
COUNT_NAME_SUFFIXES = (
    "count", "counts", "plays", "clicks", "views", "listens", "scrobbles", "visits", "purchases", "quantity", "qty",
    "frequency", "playtime", "watchtime",
)  # fmt: skip
RATING_SCALE_MAXIMA = (1, 5, 10, 20, 100)
SHORT_SCALE_MAXIMUM = 10
MAX_RATING_LEVELS = 12  # a half-star scale, zero, and one code for a missing value
MAX_UPPER_HALF_FRACTION = 1 / 6  # 0.55 of ml-100k's ratings are in the upper half of their range
MIN_TAIL_RATIO = 4  # 99th percentile over median: 2 for a uniform distribution, 6.6 for an exponential one


def infer_feedback(values: np.ndarray | None, column_name: str = "") -> str:
    """Infer the feedback type of `values`, before repeated pairs are resolved, from their name and distribution."""
    if values is None:
        return "binary"
    if column_name.endswith(COUNT_NAME_SUFFIXES):
        return "counts"
    minimum, maximum = values.min(), values.max()
    if minimum == maximum == 1:
        return "binary"
    has_rating_name = any(part in column_name for part in RATING_NAME_PARTS)
    if minimum < 0 or (has_rating_name and maximum in RATING_SCALE_MAXIMA):
        return "ratings"
    if maximum <= SHORT_SCALE_MAXIMUM:
        return "counts" if not has_rating_name and minimum == 1 and _is_decaying(values, maximum) else "ratings"
    if column_name == "weight":
        return "counts"
    median, tail = np.quantile(values[values > 0], [0.5, 0.99], method="nearest")
    is_unbounded = (not has_rating_name and maximum > 100) or len(np.unique(values)) > MAX_RATING_LEVELS
    is_skewed = tail >= MIN_TAIL_RATIO * median and is_unbounded
    return "counts" if is_skewed or _is_mostly_ones(values, maximum) else "ratings"


def _is_decaying(values: np.ndarray, maximum: float) -> bool:
    """Return whether `values` are integers with mode 1, of which few are in the upper half of 1 to `maximum`."""
    if (values % 1).any() or np.bincount(values.astype(int)).argmax() != 1:
        return False
    return bool(np.mean(values > (1 + maximum) / 2) < MAX_UPPER_HALF_FRACTION)


def _is_mostly_ones(values: np.ndarray, maximum: float) -> bool:
    """Return whether `values` look like aggregated clicks: integers, over half of them 1, and under 1% at `maximum`."""
    return bool(np.mean(values == 1) > 0.5 and np.mean(values == maximum) < 0.01 and not (values % 1).any())
