import numba
import numpy as np
import pytest

import recbook as rb
from recbook.algorithms.factorization import llorma
from recbook.data.columns import from_columns
from recbook.data.splits import split_k_fold


@pytest.fixture(scope="module")
def split():
    """Ratings of rank 2, with noise of standard deviation 0.3."""
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.choice(120 * 80, 4000, replace=False), 80)
    values = np.vecdot(rng.normal(size=(120, 2))[users], rng.normal(size=(80, 2))[items]) + rng.normal(0, 0.3, 4000)
    return split_k_fold(from_columns(users, items, values), first=1)[0]


def compute_rmse(predictions, test):
    return np.sqrt(np.mean((predictions - test.rating) ** 2))


@pytest.mark.parametrize("anchors", [1, 32])
def test_defaults_recover_low_rank_ratings(split, anchors):
    engine = rb.engine("llorma", anchors=anchors).fit(split.train)
    assert compute_rmse(engine.predict_by_index(split.test.user, split.test.item), split.test) < 0.4 * np.std(
        split.test.rating
    )


def test_score_is_kernel_weighted_mean_of_local_models(split):
    engine = rb.engine("llorma", anchors=3, factors=2).fit(split.train)
    (user_kernel, p, user_bias), (item_kernel, q, item_bias) = (
        [values[5] for values in axis] for axis in (engine.user_params, engine.item_params)
    )
    local_scores = (p * q).reshape(2, 3).sum(axis=0)
    expected = user_bias + item_bias + np.average(local_scores, weights=user_kernel * item_kernel)
    actual = engine.score_pairs(np.array([5]), np.array([5]))
    assert np.ptp(user_kernel * item_kernel) > 0.01
    np.testing.assert_allclose(actual, engine.target_mean + engine.target_std * expected, atol=1e-5)


def test_fold_in_predicts_user_outside_training(split):
    engine = rb.engine("llorma").fit(split.train.take(split.train.user != 0))
    history = split.train.to_frame().query("user == 0")
    test = split.test.take(split.test.user == 0)
    scores = engine.recommend_for(dict(zip(history["item"], history["rating"], strict=True)), n=80).set_index("item")
    assert compute_rmse(scores["score"][test.item], test) < 0.6 * compute_rmse(split.train.mean, test)


def test_scores_are_independent_of_thread_count(split, monkeypatch):
    def compute_scores(thread_count):
        monkeypatch.setattr(numba, "get_num_threads", lambda: thread_count)
        return rb.engine("llorma", epochs=3).fit(split.train).score_block(split.train.histories)

    monkeypatch.setattr(llorma, "RATINGS_PER_STRIPE", 500)
    np.testing.assert_array_equal(compute_scores(3), compute_scores(1))


def test_predictions_follow_rating_scale(split):
    frame = split.train.to_frame()
    expected = 100 * rb.engine("llorma").fit(frame).predict(1, [1, 2, 3]) - 7
    actual = rb.engine("llorma").fit(frame.assign(rating=100 * frame["rating"] - 7)).predict(1, [1, 2, 3])
    np.testing.assert_allclose(actual, expected, atol=0.1)


def test_divergence_names_learning_rate(split):
    with pytest.raises(rb.FitError, match="learning_rate=5"):
        rb.engine("llorma", learning_rate=5).fit(split.train)
