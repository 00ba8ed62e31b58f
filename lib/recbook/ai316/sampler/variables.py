"""Detection of what each variable describes: the user, the item, or only the context of one rating."""

import numpy as np

CONTEXT, USER, ITEM = 0, 1, 2  # Saved models store these codes.
MAX_RESIDUAL_VARIANCE = 0.5
VARIANCE_TOLERANCE = 1e-6


def compute_group_means(values: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    """Compute the mean of each column in each group, or 0 in an empty group."""
    sums = np.zeros((group_count, values.shape[1]))
    np.add.at(sums, groups, values)
    return sums / np.maximum(np.bincount(groups, minlength=group_count), 1)[:, None]


def compute_standardization(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute each column's mean and inverse standard deviation. The latter is 0 for a constant column."""
    return values.mean(axis=0), 1 / np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)


def detect_variable_types(
    standardized: np.ndarray, user_indices: np.ndarray, item_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's type (CONTEXT, USER or ITEM), and whether it has variance that no user or item explains."""
    residual_variances = np.full((3, standardized.shape[1]), np.inf)
    residual_variances[CONTEXT] = MAX_RESIDUAL_VARIANCE
    for variable_type, groups in ((USER, user_indices), (ITEM, item_indices)):
        if degrees_of_freedom := len(groups) - len(np.unique(groups)):
            residuals = standardized - compute_group_means(standardized, groups, groups.max() + 1)[groups]
            residual_variances[variable_type] = (residuals**2).sum(axis=0) / degrees_of_freedom
    is_varying = standardized.any(axis=0)
    is_context = is_varying & (residual_variances.min(axis=0) > VARIANCE_TOLERANCE)
    return np.where(is_varying, residual_variances.argmin(axis=0), CONTEXT), is_context
