import numpy as np
import pytest

import recbook as rb
from recbook import online
from recbook.online import EASE, SLIM, Autorec, Cfnade, KNNRecommender, LibFM, Llorma, PerfectRec, Topics, make

SMALL_ENVIRONMENT = "topics-static-v1-small"


def test_reclab_documentation_example_runs():
    num_users, num_items, len_trial = 100, 170, 20
    env = Topics(num_topics=10, num_users=num_users, num_items=num_items, rating_frequency=0.2, num_init_ratings=1000)
    recommender = LibFM(max_num_users=num_users, max_num_items=num_items, method="sgd", learning_rate=0.01)
    items, users, ratings = env.reset()
    recommender.reset(items, users, ratings)
    for _ in range(len_trial):
        online_users = env.online_users()
        recommendations, predictions = recommender.recommend(online_users, num_recommendations=1)
        recommendations = recommendations.flatten()
        items, users, ratings, info = env.step(recommendations)
        recommender.update(users, items, ratings)
    assert len(env.ratings) == len(recommender.data) == 1400
    assert predictions.shape == (20, 1) and info["step"] == 20


def test_reclab_readme_loop_runs():
    env = online.make("topics-dynamic-v1", num_users=100, num_items=170, num_init_ratings=0)
    items, _, _ = env.reset()  # RecLab's README also takes the first result for the items.
    rng = np.random.default_rng(0)
    for _ in range(5):
        ratings = env.step(rng.choice(list(items), size=(len(env.online_users), 10)))[2]
    env.close()
    assert len(ratings) == 20


@pytest.mark.parametrize(
    ("recommender", "expected_params"),
    [
        (KNNRecommender(2, 5, False), {"shrinkage": 2, "neighborhood_size": 5, "user_based": False}),
        (EASE(True, 50), {"binarize": True, "regularization": 50}),
        (SLIM(), {"raw_ratings": True, "binary": False, "alpha": 1, "l1_ratio": 0.1}),
        (SLIM(True, 0.1, 0.2, False), {"binary": True, "alpha": 0.1, "l1_ratio": 0.2, "positive": False}),
        (
            Autorec(20, 30, 4, 9, 2, 16, "Adam", base_lr=0.02, dropout=0),
            {
                "hidden_units": 4,
                "regularization": 9,
                "epochs": 2,
                "batch_size": 16,
                "learning_rate": 0.02,
                "dropout": 0,
            },
        ),
        (Cfnade(20, 30, 16, 2, 5, 4, 0.02), {"batch_size": 16, "epochs": 2, "hidden_units": 4, "learning_rate": 0.02}),
        (
            Llorma(20, 30, 3, 2, rank=4, lambda_val=0.1, train_steps=5),
            {"anchors": 3, "prefit_factors": 2, "factors": 4, "regularization": 0.1, "epochs": 5},
        ),
        (LibFM(20, 30, "als", bias_reg=2, one_way_reg=2, reg=2, num_iter=3), {"regularization": 2, "iterations": 3}),
    ],
)
def test_named_model_wraps_engine(recommender, expected_params, run_loop):
    assert recommender.engine.get_params().items() >= expected_params.items()
    environment = Topics(3, 20, 30, 0.2, 200, noise=0.5)
    assert len(run_loop(environment, recommender, 2, n=2)) == 8
    slates, _ = recommender.recommend([7])
    unrated_predictions = np.where(recommender.data.seen.toarray(), -np.inf, recommender.dense_predictions)[7]
    assert recommender.predict([(7, slates[0, 0], [])])[0] == pytest.approx(unrated_predictions.max(), abs=1e-4)


@pytest.mark.parametrize("method", ["sgd", "als", "mcmc"])
def test_libfm_learns_with_defaults(method, run_loop):
    assert run_loop(make("topics-static-v1-small"), LibFM(method=method), 5).mean() > 3.5


def test_perfect_rec_accepts_function_or_environment(run_loop):
    environment = make("latent-dynamic-v1", num_users=20, num_items=30, num_init_ratings=100)
    for oracle in (PerfectRec(environment), PerfectRec(lambda: environment.dense_ratings)):
        run_loop(environment, oracle, 3)
        unrated = np.where(oracle.data.seen.toarray(), -np.inf, environment.dense_ratings)
        assert (oracle.recommend(environment.users)[0][:, 0] == unrated.argmax(axis=1)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LibFM(method="mcmc", reg=3), "regularization does not apply"),
        (lambda: LibFM(method="als", learning_rate=0.1), "learning_rate does not apply"),
        (lambda: LibFM(max_num_users=99).reset(*make(SMALL_ENVIRONMENT).reset()), "max_num_users is 99"),
        (lambda: LibFM(use_one_way=False), "use_one_way=False is not supported"),
        (lambda: LibFM(two_way_reg=1), "must be equal"),
        (lambda: Autorec(optimizer_method="RMSProp"), "pass 'Adam'"),
        (lambda: Autorec(lr_decay=0.01), "lr_decay=0.01 is not supported"),
        (lambda: Cfnade(rating_bucket=10), "rating_bucket=10"),
        (lambda: Llorma(pre_train_steps=10), "pre_train_steps=10"),
        (lambda: Llorma(5, 170).reset(*make(SMALL_ENVIRONMENT).reset()), "max_user is 5"),
        (lambda: EASE(lam=0), "lam must be"),
        (lambda: SLIM(l2=1), "SLIM has no parameter 'l2'"),
        (lambda: make("latent-score-v1", sigma=1, noise=0), "sigma and noise"),
        (lambda: make("ml-100k-v1", num_users=5, max_num_users=9), "overrides max_num_users"),
    ],
)
def test_inapplicable_parameter_is_rejected(call, message):
    with pytest.raises(rb.InputError, match=message):
        call()
