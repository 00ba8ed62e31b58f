import numpy as np
import pytest

import recbook as rb
from recbook.online import (
    Contextual,
    EngineRec,
    LibFM,
    TopPop,
    World,
    initial_ratings,
    make,
    offline_scores,
    run_experiment,
)


class FeatureEnvironment(World):
    """Only the features predict a rating: each user or item has about one."""

    def new_users(self, ids):
        return {"user_features": self.rng.choice([-1.0, 1.0], (len(ids), 1))}

    def new_items(self, ids):
        return {"item_features": self.rng.choice([-1.0, 1.0], (len(ids), 2))}

    def value(self, users, items):
        return 3 + 1.5 * self.user_features[users, 0] * self.item_features[items, 1]


class ContextEnvironment(World):
    """Only the context predicts a rating: its sign selects the even or the odd items."""

    def new_users(self, ids):
        return {"user_contexts": self.rng.choice([-1.0, 1.0], (len(ids), 1))}

    def value(self, users, items):
        return 3 + 1.5 * self.user_contexts[users, 0] * (-1) ** items

    def react(self, users, items):
        self.user_contexts[users] = self.new_users(users)["user_contexts"]


def create_fm(**params):
    return EngineRec(rb.engine("fm", factors=2, iterations=30, **params))


@pytest.mark.parametrize("environment", [FeatureEnvironment(400, 400, 0.1, 600), ContextEnvironment(200, 30, 0.2, 900)])
def test_recommenders_learn_from_features_or_contexts(environment, run_loop):
    for recommender in [*(LibFM(method=method) for method in ("sgd", "als", "mcmc")), create_fm()]:
        assert run_loop(environment, recommender, 3).mean() > 4.2
    assert run_loop(environment, create_fm(features=()), 3).mean() < 3.4


@pytest.mark.parametrize("exploration", ["epsilon-greedy", "softmax", "thompson"])
def test_exploration_uses_contexts(exploration, run_loop):
    recommender = LibFM(method="mcmc", num_iter=20, exploration=exploration)
    assert run_loop(ContextEnvironment(200, 30, 0.2, 900), recommender, 2).mean() > 4


@pytest.mark.parametrize("method", ["sgd", "als", "mcmc"])
def test_libfm_learns_contextual_bandit_from_no_ratings(method):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (80, 1))
    environment = Contextual(signs, np.hstack([signs > 0, signs < 0]))
    recommender = LibFM(method=method, num_iter=10, type="eps_greedy", eps=0.2)
    table = run_experiment(environment, recommender, steps=80, trials=1, metrics="rating")
    assert table["rating"][40:].mean() > 0.75


def test_libfm_without_features_equals_id_only_fm(small_ratings, run_loop):
    environment = make("ml-100k-v1", data=small_ratings, latent_dim=2, num_init_ratings=300)
    engine = rb.engine("fm", factors=8, iterations=10, update_iterations=1, likelihood="gaussian", features=())
    recommender = LibFM(method="mcmc", num_iter=10)
    actual = run_loop(environment, recommender, 3)
    assert "genres" in recommender.data.catalogue.attributes and recommender.data.variables is None
    np.testing.assert_array_equal(actual, run_loop(environment, EngineRec(engine), 3))


def test_custom_engine_gets_features_and_contexts():
    class SumEngine(rb.Engine):
        predicts_ratings = True

        def learn(self, ratings):
            self.contexts, self.item_values = ratings.variables, ratings.items["feature_1"].to_numpy()

        def score_pairs(self, user_indices, item_indices, timestamps=None, variables=None):
            return (
                self.item_values[item_indices] * variables[:, 0] + self.data.users["feature_0"].to_numpy()[user_indices]
            )

    recommender = EngineRec(SumEngine())
    items = {"a": [0, 1], "b": [0, -2], "c": [0, 0]}
    recommender.reset({1: [0.5], 2: [0], 3: [0]}, items, {(2, "c"): (-9, [7]), (3, "c"): (9, [8])})
    assert recommender.engine.contexts.tolist() == [[7], [8]]
    assert [result.tolist() for result in recommender.recommend({1: [1], 2: [-1]})] == [[["a"], ["b"]], [[1.5], [2]]]
    recommender.update(None, {"c": [0, 3]}, None)
    assert recommender.recommend({1: [1]})[1].tolist() == [[3.5]]
    recommender.update(None, {"d": [0, 4]}, {(2, "d"): (0, [6])})
    assert recommender.engine.item_values.tolist() == [1, -2, 3, 4] and len(recommender.engine.contexts) == 3


def test_rating_has_context_before_reaction():
    environment = ContextEnvironment(6, 8, 1.0, 20)
    initial = initial_ratings(environment)
    np.testing.assert_array_equal(initial.rating, 3 + 1.5 * initial.variables[:, 0] * (-1) ** initial.item)
    contexts = dict(environment.online_users)
    ratings = environment.step([0] * 6)[2]
    assert all(ratings[user, 0][1] == environment.ratings[user, 0][1] == contexts[user] for user in contexts)


def test_offline_scores_use_contexts():
    ratings = initial_ratings(ContextEnvironment(200, 30, 0.2, 900))
    assert offline_scores(create_fm().engine, ratings, first_folds=1)["RMSE"] < 0.5  # The standard deviation is 1.5.


def test_invalid_vectors_are_rejected():
    recommender = LibFM(num_iter=2)
    recommender.reset({0: [1], 1: [2]}, [0, 1], {(0, 0): (1, [1]), (1, 1): (2, [2])})
    for call, message in [
        (lambda: recommender.update({2: [1, 2]}), "user features must have length 1; got 2"),
        (lambda: recommender.update({2: [np.nan]}), "finite"),
        (lambda: recommender.update(ratings={(0, 1): (1, [])}), "context must have length 1"),
        (lambda: recommender.recommend({0: [1, 2]}), "context must have length 1"),
        (lambda: TopPop().reset({0: [1], 1: []}, [0]), "equal length"),
        (lambda: LibFM(num_item_features=1).reset(*FeatureEnvironment(3, 3, 1, 4).reset()), "num_item_features is 1"),
    ]:
        with pytest.raises(rb.InputError, match=message):
            call()
    assert recommender.data.shape == (2, 2) and len(recommender.data) == 2
