import numpy as np
import pytest

from recbook.online import EpsilonGreedy, LibFM, PowerSampling, make


@pytest.mark.parametrize("exploration", ["greedy", "epsilon-greedy", "power", "thompson"])
def test_slates_are_sorted_distinct_and_unrated(exploration):
    environment, recommender = (
        make("topics-static-v1-small"),
        LibFM(method="mcmc", num_iter=10, exploration=exploration),
    )
    recommender.reset(*environment.reset())
    slates, predictions = recommender.recommend(environment.users, 30)
    assert slates.shape == predictions.shape == (100, 30) and (np.diff(predictions) <= 0).all()
    assert (np.diff(np.sort(slates)) > 0).all()
    assert not np.take_along_axis(recommender.data.seen.toarray(), slates, 1).any()
    assert (recommender.recommend(environment.users, 30)[0] == slates).all() == (exploration == "greedy")


def test_strategies_sample_with_expected_probabilities(make_fitted_top_pop):
    def compute_frequencies(exploration):
        return np.bincount(make_fitted_top_pop([1, 2, 3], exploration).recommend(range(2000))[0][:, 0]) / 2000

    np.testing.assert_allclose(compute_frequencies(EpsilonGreedy(0.3)), [0.1, 0.1, 0.8], atol=0.03)
    np.testing.assert_allclose(compute_frequencies(PowerSampling(2)), np.array([1, 4, 9]) / 14, atol=0.03)
