"""How often users are active, and the sampling of active users."""

from collections.abc import Callable

import numpy as np

# RecLab's activity of a user as a function of a uniform draw from (0, 1): a log-normal and a beta density.
ACTIVITY_DENSITIES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "uniform": np.ones_like,
    "lognormal": lambda x: np.exp(-0.5 * np.log(7 * x) ** 2) / x,
    "powerlaw": lambda x: x**-0.29616 * (1 - x) ** 0.83271,
}


def floor_product(fraction: float, total: int) -> int:
    """Round `fraction * total` down, with a tolerance, so that 0.29 of 100 is 29."""
    return int(fraction * total + 1e-9)


def sample_by_activity(rng: np.random.Generator, weights: np.ndarray, count: int, repeats: int = 1) -> np.ndarray:
    """Sample `count` distinct indices into a list that repeats each user `repeats` times."""
    if (weights == 1).all():
        return rng.choice(len(weights) * repeats, count, replace=False)
    probabilities = np.repeat(weights / (weights.sum() * repeats), repeats)
    return rng.choice(len(probabilities), count, replace=False, p=probabilities)
