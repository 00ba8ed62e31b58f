"""The likelihoods, which link ratings to the latent scale, where the noise is Gaussian.

The Gaussian likelihood standardizes the ratings. The ordinal one is an ordered probit (Albert and Chib 1993).
"""

import numpy as np
from scipy import special

from recbook.algorithms.fm.state import Scale
from recbook.errors import InputError
from recbook.numerics.jit import kernel
from recbook.numerics.sparse_linalg import FAST_MATH

MAX_AUTO_ORDINAL_LEVELS = 12
MAX_ORDINAL_LEVELS = 101
OUTER_CUT_POINT = 1e4  # A finite substitute for infinity.


def create_scale(ratings: np.ndarray, likelihood: str, is_count: bool = False) -> Scale:
    """Create a scale on which `ratings` have mean 0 and variance 1."""
    if is_count and likelihood != "ordinal":
        return create_scale(np.log1p(ratings), "gaussian") | {"is_log": True}
    levels, counts = np.unique(ratings, return_counts=True)
    if likelihood == "ordinal" and len(levels) > MAX_ORDINAL_LEVELS:
        raise InputError(
            f"likelihood='ordinal' supports at most {MAX_ORDINAL_LEVELS} distinct ratings; got {len(levels):,}. "
            "Use likelihood='gaussian'."
        )
    if likelihood == "gaussian" or len(levels) == 1 or (likelihood == "auto" and len(levels) > MAX_AUTO_ORDINAL_LEVELS):
        return {"centre": float(ratings.mean()), "width": float(ratings.std()) if len(levels) > 1 else 1.0}
    cdf = np.cumsum(counts) / len(ratings)
    cut_points = np.r_[-OUTER_CUT_POINT, special.ndtri(cdf[:-1]), OUTER_CUT_POINT]
    return {"levels": levels, "cuts": cut_points, "middles": special.ndtri(cdf - counts / len(ratings) / 2)}


def can_represent(scale: Scale, ratings: np.ndarray) -> bool:
    """Return whether `scale` is Gaussian, or has a level for each of `ratings`."""
    return "levels" not in scale or bool(np.isin(ratings, scale["levels"]).all())


def to_latent(scale: Scale, ratings: np.ndarray) -> np.ndarray:
    """Convert `ratings` to the latent scale."""
    if "levels" in scale:
        return np.interp(ratings, scale["levels"], scale["middles"]).astype(np.float32)
    values = np.log1p(ratings) if scale.get("is_log") else ratings
    return ((values - scale["centre"]) / scale["width"]).astype(np.float32)


def compute_rating_means(scale: Scale, means: np.ndarray, variances: np.ndarray, power: int = 1) -> np.ndarray:
    """Compute the mean rating, or the median count, from latent moments. An ordinal scale applies `power` first."""
    if "levels" not in scale:
        values = scale["centre"] + scale["width"] * means.astype(np.float64)
        return np.expm1(values) if scale.get("is_log") else values
    flat_moments = (np.ascontiguousarray(moments, np.float32).ravel() for moments in (means, variances))
    return _compute_mean_levels(*flat_moments, scale["cuts"], scale["levels"] ** power).reshape(means.shape)


def compute_rating_stds(scale: Scale, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Compute the standard deviation of each rating from its latent moments."""
    rating_means = compute_rating_means(scale, means, variances)
    if scale.get("is_log"):  # 1 + count is log-normal.
        exp_variances = np.exp(scale["width"] ** 2 * variances.astype(np.float64))
        return (1 + rating_means) * np.sqrt(exp_variances * (exp_variances - 1))
    if "levels" not in scale:
        return scale["width"] * np.sqrt(variances, dtype=np.float64)
    return np.sqrt(np.maximum(compute_rating_means(scale, means, variances, power=2) - rating_means**2, 1e-12))


def refine_cut_points(
    cut_points: np.ndarray, classes: np.ndarray, scores: np.ndarray, inverse_stds: np.ndarray
) -> np.ndarray:
    """Take one Fisher scoring step, with the latent ratings integrated out: conditioning on them would mix slowly."""
    gradient, information = _compute_cut_derivatives(classes, scores, inverse_stds, cut_points)
    step = np.linalg.solve(information[1:-1, 1:-1] + np.eye(len(cut_points) - 2), gradient[1:-1])
    max_steps = np.minimum(0.4 * np.diff(cut_points), 0.5)  # The cut points must stay in order.
    return cut_points + np.r_[0, np.clip(step, -max_steps[:-1], max_steps[1:]), 0]


@kernel(inline="always")
def _compute_normal_cdf(x: float) -> float:
    """Approximate the CDF to 2e-7 (Abramowitz and Stegun, 26.2.19). It has no calls, so loops over it vectorize."""
    a = min(abs(x), 30.0)
    base = 1 + a * (
        0.049867347 + a * (0.0211410061 + a * (0.0032776263 + a * (3.80036e-5 + a * (4.88906e-5 + a * 5.383e-6))))
    )
    base *= base
    base *= base
    base *= base
    tail = 0.5 / (base * base)
    return tail if x < 0 else 1 - tail


@kernel(fastmath=FAST_MATH)
def draw_latent(
    classes: np.ndarray,
    scores: np.ndarray,
    inverse_stds: np.ndarray,
    cut_points: np.ndarray,
    uniforms: np.ndarray,
    out: np.ndarray,
) -> None:
    """Draw a normal around each score, truncated to its class, by inversion (Abramowitz and Stegun, 26.2.23)."""
    low, high, cdf = np.empty(len(out)), np.empty(len(out)), np.empty(len(out))
    for i in range(len(out)):
        level = np.uint32(classes[i])
        low[i], high[i] = (
            (cut_points[level] - scores[i]) * inverse_stds[i],
            (cut_points[level + 1] - scores[i]) * inverse_stds[i],
        )
    for i in range(len(out)):
        low_cdf = _compute_normal_cdf(low[i])
        cdf[i] = low_cdf + (uniforms[i] + 2.0**-25) * (_compute_normal_cdf(high[i]) - low_cdf)
    for i in range(len(out)):
        out[i] = np.log(np.float32(max(min(cdf[i], 1 - cdf[i]), 1e-15)))
    for i in range(len(out)):
        t = np.sqrt(-2.0 * out[i])
        abs_z = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
        out[i] = scores[i] + min(max(abs_z if cdf[i] > 0.5 else -abs_z, low[i]), high[i]) / inverse_stds[i]


@kernel(fastmath=FAST_MATH)
def _compute_cut_derivatives(
    classes: np.ndarray, scores: np.ndarray, inverse_stds: np.ndarray, cut_points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    gradient, information = np.zeros(len(cut_points)), np.zeros((len(cut_points), len(cut_points)))
    for i in range(len(classes)):
        level = classes[i]
        low, high = (
            (cut_points[level] - scores[i]) * inverse_stds[i],
            (cut_points[level + 1] - scores[i]) * inverse_stds[i],
        )
        factor = inverse_stds[i] / (np.sqrt(2 * np.pi) * (_compute_normal_cdf(high) - _compute_normal_cdf(low) + 1e-7))
        low_slope, high_slope = (
            -factor * np.exp(-0.5 * min(low * low, 99.0)),
            factor * np.exp(-0.5 * min(high * high, 99.0)),
        )
        gradient[level] += low_slope
        gradient[level + 1] += high_slope
        information[level, level] += low_slope * low_slope
        information[level + 1, level + 1] += high_slope * high_slope
        information[level, level + 1] += low_slope * high_slope
        information[level + 1, level] += low_slope * high_slope
    return gradient, information


@kernel(fastmath=FAST_MATH)
def _compute_mean_levels(
    means: np.ndarray, variances: np.ndarray, cut_points: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    out = np.full(len(means), levels[0])
    for level in range(1, len(levels)):
        cut_point, increment = cut_points[level], levels[level] - levels[level - 1]
        for i in range(len(means)):
            out[i] += increment * _compute_normal_cdf((means[i] - cut_point) / np.sqrt(variances[i]))
    return out
