import numpy as np
import pytest
from scipy import stats

from recbook.algorithms.fm.likelihood import (
    OUTER_CUT_POINT,
    compute_rating_means,
    compute_rating_stds,
    create_scale,
    draw_latent,
    refine_cut_points,
)


@pytest.mark.parametrize(("score", "tolerance"), [(0.3, 1e-3), (-1.5, 0.01), (40, 0.01), (-40, 0.01)])
def test_draw_latent_inverts_truncated_normal(score, tolerance):
    uniforms, actual = np.linspace(0.05, 0.95, 19, dtype=np.float32), np.empty(19, np.float32)
    scores, inverse_stds = np.full(19, score, np.float32), np.full(19, 2, np.float32)
    draw_latent(
        np.ones(19, np.int64),
        scores,
        inverse_stds,
        np.array([-OUTER_CUT_POINT, 0, 1, OUTER_CUT_POINT]),
        uniforms,
        actual,
    )
    expected = stats.truncnorm.ppf(uniforms, -2 * score, 2 * (1 - score), score, 0.5)
    assert np.abs(actual - expected).mean() < tolerance


def test_ordinal_moments_match_discrete_distribution():
    scale, mean, variance = (
        {"levels": np.array([1.0, 2, 5]), "cuts": np.array([-OUTER_CUT_POINT, -1, 0.5, OUTER_CUT_POINT])},
        0.2,
        0.64,
    )
    rating = stats.rv_discrete(values=([1, 2, 5], np.diff(stats.norm.cdf(scale["cuts"], mean, variance**0.5))))
    latent = np.array([mean]), np.array([variance])
    assert np.allclose(
        [compute_rating_means(scale, *latent), compute_rating_stds(scale, *latent)], [[rating.mean()], [rating.std()]]
    )


def test_cut_points_converge_to_true_values():
    scores, cut_points = 2 * np.random.default_rng(0).standard_normal(20_000, np.float32), [-2, 0, 0.3]
    classes = np.searchsorted(cut_points, scores + np.random.default_rng(1).standard_normal(20_000, np.float32))
    scale = create_scale(classes.astype(float), "auto")
    for _ in range(10):
        scale["cuts"] = refine_cut_points(scale["cuts"], classes, scores, np.ones_like(scores))
    assert np.allclose(scale["cuts"][1:-1], cut_points, atol=0.05)
