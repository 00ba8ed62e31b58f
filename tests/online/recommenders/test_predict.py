import numpy as np
import pytest

import recbook as rb
from recbook.online import EpsilonGreedy, PredictRecommender, TopPop, make, run_experiment


class MeanRecommender(PredictRecommender):
    """A subclass in RecLab's style, which uses only the protected attributes of RecLab's class."""

    def __init__(self, prior=0.0, **kwargs):
        super().__init__(**kwargs)
        self._hyperparameters["prior"] = prior

    @property
    def name(self):
        return "mean"

    def update(self, users=None, items=None, ratings=None):
        super().update(users, items, ratings)
        matrix = self._ratings.toarray()
        self._means = matrix.sum(axis=0) / np.maximum((matrix != 0).sum(axis=0), 1)

    def _predict(self, user_item):
        return np.array([self._means[item] + sum(self._items[item]) * sum(context) for _, item, context in user_item])


def create_started_recommender(**strategy):
    recommender = MeanRecommender(**strategy)
    recommender.reset(range(3000, -1, -1), {"z": [0], "y": [1], "x": [0]}, {(0, "z"): (1, [5]), (0, "x"): (2, [6])})
    return recommender


def test_subclass_gets_inner_ids_in_arrival_order():
    recommender = create_started_recommender()
    recommender.update({-1: []}, {"a": [0]}, {(-1, "a"): (4, [7])})
    assert recommender._inner_to_outer_iid == ["z", "y", "x", "a"] and recommender._outer_to_inner_uid[-1] == 3001
    assert recommender._ratings[3001, 3] == 4 and recommender._rating_contexts[3000, 2] == [6]
    assert recommender.dense_predictions[0].tolist() == [1, 0, 2, 4]
    assert recommender.predict([(5, "y", [3]), (5, "a", [3])]).tolist() == [3, 4]
    slates, predictions = recommender.recommend({5: [9], 0: [0]}, 3)
    assert slates.tolist() == [["y", "a", "x"], ["a", "y", None]] and predictions[0].tolist() == [9, 4, 2]
    recommender.update(ratings={(5, "y"): (3, [0])})
    assert recommender.dense_predictions[0, 1] == 3
    assert recommender.hyperparameters == {"type": "greedy", "prior": 0.0}


@pytest.mark.parametrize(
    ("strategy", "weights"),
    [
        ({"type": "greedy"}, [1, 0, 0]),
        ({"type": "eps_greedy", "eps": 0.3}, [0.8, 0.1, 0.1]),
        ({"type": "thompson", "power": 2}, [4, 0, 1]),
        ({"type": "thompson", "temperature": 2}, np.exp([1, 0, 0.5])),
    ],
)
def test_strategy_has_expected_probabilities(strategy, weights):
    slates, _ = create_started_recommender(**strategy).recommend(range(1, 3001))
    actual = [(slates == item).mean() for item in "xyz"]
    np.testing.assert_allclose(actual, np.divide(weights, sum(weights)), atol=0.03)


@pytest.mark.parametrize("recommender", [MeanRecommender(), TopPop(), TopPop(type="eps_greedy", eps=1)])
def test_excluded_items_are_never_recommended(recommender):
    recommender.exclude({1: [0, 1, 99]})
    for ratings in ({}, {(0, 0): (5, [])}):
        recommender.reset(range(3), range(3), ratings)
        slates = recommender.recommend([1, 2], 3)[0].tolist()
        assert slates[0] == [2, None, None] and sorted(slates[1]) == [0, 1, 2]
        assert recommender.recommend([1])[0].tolist() == [[2]] and not np.ma.is_masked(recommender.recommend([2], 3)[0])


def test_subclass_runs_in_experiment():
    table = run_experiment(make("topics-static-v1-small"), [MeanRecommender(), TopPop()], steps=3, trials=1)
    predictions = table.groupby("recommender")["RMSE"].mean()
    assert predictions["mean"] == pytest.approx(predictions["TopPop"], rel=1e-4)


def test_named_model_uses_overridden_predictions():
    class InvertedTopPop(TopPop):
        def _predict(self, user_item):
            return -super()._predict(user_item)

    recommender = InvertedTopPop()
    recommender.reset(range(2), range(3), {(0, item): (rating, []) for item, rating in enumerate([2, 1, 3])})
    assert recommender.recommend([1], 3)[0].tolist() == [[1, 0, 2]]


def test_invalid_input_is_rejected():
    recommender = create_started_recommender(type="eps_greedy", eps=0.5)
    for call, message in [
        (lambda: recommender.update_strategy({"type": "greedy", "eps": 0.1}), "Unknown parameter or strategy"),
        (lambda: recommender.update_strategy({"type": "thompson", "temperature": 0}), "temperature"),
        (lambda: recommender.update_strategy("greedy"), "must be a dict"),
        (lambda: recommender.predict([(0, "z")]), "triples"),
        (lambda: recommender.predict([(0, "q", [])]), "Unknown item"),
        (lambda: TopPop("power", type="greedy"), "either exploration or a strategy"),
    ]:
        with pytest.raises(rb.InputError, match=message):
            call()
    assert recommender.exploration == EpsilonGreedy(0.5)
