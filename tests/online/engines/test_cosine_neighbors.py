import numpy as np
import pytest

import recbook as rb
from recbook.online import CosineNeighbors, KNNRecommender


def compute_expected_predictions(matrix, features, size, shrinkage, use_means):
    vectors = np.hstack([matrix, features])
    norms = np.linalg.norm(vectors, axis=1)
    similarities = vectors @ vectors.T / (np.outer(norms, norms) + shrinkage) * (1 - np.eye(len(matrix)))
    means = matrix.sum(axis=1) / (matrix > 0).sum(axis=1) * use_means
    expected = np.empty(matrix.shape)
    for row, column in np.ndindex(matrix.shape):
        neighbors = np.argsort(-similarities[row])[:size]
        raters = neighbors[(matrix[neighbors, column] > 0) & (similarities[row, neighbors] > 0)]
        residuals = matrix[raters, column] - means[raters]
        expected[row, column] = means[row] + (
            np.average(residuals, weights=similarities[row, raters]) if len(raters) else 0
        )
    return expected


@pytest.mark.parametrize("user_based", [True, False])
@pytest.mark.parametrize(
    ("shrinkage", "size", "use_content", "use_means"), [(0, 4, True, True), (30, 4, False, True), (0, 99, True, False)]
)
def test_scores_equal_formula(user_based, shrinkage, size, use_content, use_means):
    rng = np.random.default_rng(0)
    matrix = rng.uniform(1, 5, (14, 19)) * (rng.random((14, 19)) < 0.4)
    features = [rng.normal(0, 3, (count, 2)) for count in matrix.shape]
    recommender = KNNRecommender(shrinkage, size, user_based, use_content, use_means)
    ratings = {(user, item): (matrix[user, item], []) for user, item in np.argwhere(matrix).tolist()}
    recommender.reset(*(dict(enumerate(rows)) for rows in features), ratings)
    actual = recommender.engine.score_block(recommender.data.histories)
    arguments = (matrix, features[0] * use_content) if user_based else (matrix.T, features[1] * use_content)
    expected = compute_expected_predictions(*arguments, size, shrinkage, use_means)
    np.testing.assert_allclose(actual, expected if user_based else expected.T, atol=1e-4)


@pytest.mark.parametrize("user_based", [True, False])
def test_cosine_neighbors_passes_engine_checks(user_based):
    assert len(rb.check_engine(CosineNeighbors(user_based=user_based))) == 10
