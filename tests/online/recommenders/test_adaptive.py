import numpy as np
import pytest
from scipy import stats

from recbook.online import AdaptiveRec, BoredomRec, LatentFactorBehavior, Topics, TopPop
from recbook.online.recommenders.adaptive.expert import differentiate_likelihood


@pytest.mark.parametrize(("rating", "mean"), [(5.0, 4.2), (5.0, 6.0), (1.0, 2.0), (3.0, 2.0), (5.0, -30.0)])
def test_likelihood_derivatives_match_finite_differences(rating, mean):
    log_likelihood = {5.0: stats.norm.logsf, 1.0: stats.norm.logcdf, 3.0: stats.norm.logpdf}[rating]
    below, center, above = log_likelihood(rating, mean + np.array([-0.01, 0, 0.01]), 0.5)
    expected = (above - below) / 0.02, (2 * center - above - below) / 0.01**2
    assert differentiate_likelihood(rating, mean, 0.25, 1.0, 5.0) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("environment", "expected_expert", "baseline"),
    [
        (Topics(8, 150, 300, 0.5, 9000, 0.5, satiation_factor=3, satiation_decay=0.5), "groups", BoredomRec()),
        (LatentFactorBehavior(3, 150, 200, 0.5, 6000, 0.3), "factors", TopPop()),
        (LatentFactorBehavior(100, 400, 60, 1.0, 2000, 0.3, affinity_change=0.3), "transitions", TopPop()),
    ],
    ids=["satiation", "static", "drift"],
)
def test_selects_matching_expert_and_beats_baseline(environment, expected_expert, baseline, run_loop):
    recommender = AdaptiveRec()
    mean_rating = run_loop(environment, recommender, 25).mean()
    assert recommender.active_expert == expected_expert
    assert mean_rating > run_loop(environment, baseline, 25).mean() + 0.03


def test_learns_from_no_ratings_with_arrivals(run_loop):
    environment = Topics(4, 150, 100, 1.0, 0, 0.5, user_arrivals=0.5, item_arrivals=0.5)
    recommender = AdaptiveRec()
    assert recommender.active_expert is None
    assert run_loop(environment, recommender, 20).mean() > run_loop(environment, TopPop(), 20).mean() + 0.2


def test_arrivals_that_shift_indices_keep_learned_ratings():
    recommender = AdaptiveRec()
    item_ratings = {"m": 1.0, "n": 5.0, "o": 2.0}
    ratings = {(user, item): (rating, []) for user in range(10, 30) for item, rating in item_ratings.items()}
    recommender.reset(range(10, 31), list(item_ratings), ratings)
    recommender.update([0], ["a"], {(10, "a"): (1.0, [])})
    slates, predictions = recommender.recommend([0, 30, 11], 2)
    assert slates[:2, 0].tolist() == ["n", "n"] and (predictions[:2, 0] > 4).all()
    assert slates[2].tolist() == ["a", None]


@pytest.mark.parametrize("values", [[3.0], [3.0] * 4, [0.0, 1.0, 1.0, 0.0]])
def test_degenerate_ratings_give_predictions_within_scale(values):
    recommender = AdaptiveRec()
    recommender.reset(range(5), range(6), {(index, index): (value, []) for index, value in enumerate(values)})
    recommender.update(ratings={(0, 0): (values[0], []), (0, 1): (values[-1], [])})
    _, predictions = recommender.recommend(range(5), 2)
    assert ((min(values) <= predictions) & (predictions <= max(values))).all()
