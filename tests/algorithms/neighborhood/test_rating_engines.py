"""The `user` and `item` engines."""

import numpy as np
import pandas as pd
import pytest

import recbook as rb


def compute_similarities(rating_matrix, rated_mask, neighbor_count):
    """Return the cosines between mean-centered rows, and those rows."""
    centered = (rating_matrix - (rating_matrix.sum(axis=1) / rated_mask.sum(axis=1))[:, None]) * rated_mask
    normalized = centered / np.maximum(np.linalg.norm(centered, axis=1, keepdims=True), 1e-12)
    similarities = np.maximum(normalized @ normalized.T, 0) * (1 - np.eye(len(rating_matrix)))
    if neighbor_count:
        similarities *= similarities >= np.sort(similarities, axis=1)[:, [-neighbor_count]]
    return similarities, centered


@pytest.mark.parametrize("neighbor_count", [None, 7])
@pytest.mark.parametrize("divide_by", ["all", "raters"])
def test_user_preset_matches_formula(small_ratings, neighbor_count, divide_by):
    rating_matrix, rated_mask = small_ratings.stars.toarray().astype(float), small_ratings.seen.toarray()
    similarities, centered = compute_similarities(rating_matrix, rated_mask, neighbor_count)
    similarity_sums = similarities.sum(axis=1, keepdims=True) if divide_by == "all" else similarities @ rated_mask
    user_means = small_ratings.histories.compute_means(0)[:, None]
    expected = user_means + similarities @ centered / np.maximum(similarity_sums, 1e-12)
    engine = rb.engine("user", preset="recagent", neighbours=neighbor_count, divide_by=divide_by).fit(small_ratings)
    actual = engine.score_block(small_ratings.histories)
    assert np.isclose(actual, expected, atol=1e-4).mean() > 0.99  # Ties between neighbors may break differently.


@pytest.mark.parametrize("neighbor_count", [None, 7])
def test_item_preset_matches_formula(small_ratings, neighbor_count):
    rating_matrix, rated_mask = small_ratings.stars.toarray().astype(float), small_ratings.seen.toarray()
    similarities = compute_similarities(rating_matrix.T, rated_mask.T, neighbor_count)[0].T
    similarity_sums = rated_mask @ similarities
    weighted_means = rating_matrix @ similarities / np.maximum(similarity_sums, 1e-7)
    expected = np.where(similarity_sums > 1e-7, weighted_means, small_ratings.histories.compute_means(0)[:, None])
    engine = rb.engine("item", preset="recagent", neighbours=neighbor_count).fit(small_ratings)
    actual = engine.score_block(small_ratings.histories)
    assert np.isclose(actual, expected, atol=1e-3).mean() > 0.99


@pytest.mark.parametrize("feedback", ["ratings", "counts", "binary"])
def test_neighborhood_lists_outperform_popular(ml100k, convert_feedback, feedback):
    ratings = convert_feedback(ml100k, feedback)
    hit_rates = rb.compare(ratings, ["popular", "user", "item"], metrics="HR@10", seeds=[1]).table["HR@10"]
    assert hit_rates[["user", "item"]].min() > 1.4 * hit_rates["popular"]


def test_item_explanation_sums_to_score_for_dislikes(small_ratings):
    engine = rb.engine("item").fit(small_ratings).update(pd.DataFrame({"user": 999, "item": [1, 3], "rating": [1, 2]}))
    for item, expected in engine.recommend(999, n=200)[["item", "score"]].to_numpy()[[0, 50, -1]]:
        assert engine.explain(999, int(item))["contribution"].sum() == pytest.approx(expected)
