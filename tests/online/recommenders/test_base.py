import numpy as np
import pytest

import recbook as rb
from recbook.online import (
    AgentRec,
    BoredomRec,
    EngineRec,
    EpsilonGreedy,
    GroupMeans,
    LibFM,
    PerfectRec,
    RandomRec,
    Topics,
    TopPop,
    make,
    run_experiment,
)

SMALL_ENVIRONMENT = "topics-static-v1-small"


@pytest.mark.parametrize(
    "kind", [*(kind for kind in rb.engines() if kind not in ("blend", "content")), GroupMeans()], ids=str
)
def test_engine_rec_handles_empty_start_and_arrivals(kind, run_loop):
    environment = Topics(3, 12, 20, 0.5, noise=0.3, user_arrivals=0.5, item_arrivals=0.5)
    recommender = EngineRec(rb.engine("fm", iterations=5) if kind == "fm" else kind)
    ratings = run_loop(environment, recommender, 5, n=2)
    assert len(ratings) == len(environment.ratings) == len(recommender.engine.data) == 31
    assert recommender.engine.data.shape == (14, 22)


@pytest.mark.parametrize(
    "recommender",
    [RandomRec(), TopPop(EpsilonGreedy(0.5)), TopPop("power"), PerfectRec(), BoredomRec(), AgentRec()],
    ids=lambda recommender: recommender.name,
)
def test_recommend_shortens_slates_when_items_run_out(recommender):
    table = run_experiment(Topics(2, 4, 3, noise=0.2), recommender, steps=5, trials=1, slate=4)
    assert table["ratings"].tolist() == [4, 4, 4, 0, 0]


def test_recommend_masks_only_short_slates(make_fitted_top_pop):
    slates, predictions = make_fitted_top_pop([1, 3, 2]).recommend([-1, 0], 2)
    assert slates.tolist() == [[None, None], [1, 2]] and np.isnan(predictions[0]).all()


def test_update_accepts_dicts_string_ids_zeros_and_repeats():
    recommender = TopPop()
    ratings = {("ann", "x"): (0, []), ("ann", "y"): (5, []), ("bob", "y"): (4, []), ("bob", "z"): (3, [])}
    recommender.reset({"ann": [], "bob": []}, dict.fromkeys("xyz", ()), ratings)
    assert recommender.recommend({"ann": []}, 2)[0].tolist() == [["z", None]]
    recommender.update({"abe": []}, {}, {("ann", "y"): (1, [])})
    slates, predictions = recommender.recommend(["abe"], 3)
    assert slates.tolist() == [["z", "y", "x"]] and predictions.tolist() == [[3, 2.5, 0]]


def test_invalid_input_raises_and_preserves_state(make_fitted_top_pop):
    recommender = make_fitted_top_pop([1, 3, 2])
    users, items, ratings = Topics(2, 3, 4).reset()
    for call, message in [
        (lambda: recommender.update([5000], None, {(0, 7): (1, [])}), "Unknown item 7"),
        (lambda: recommender.update(None, None, {(0, 1): (np.nan, [])}), "finite"),
        (lambda: recommender.update(None, None, {(0, 1): 3}), "rating, context"),
        (lambda: recommender.update(items, users, ratings), "order"),
        (lambda: recommender.recommend([5000]), "Unknown user 5000"),
        (lambda: recommender.recommend([0], 0), "num_recommendations"),
        (lambda: TopPop().recommend([0]), "reset"),
        (lambda: TopPop("thompson"), "posterior"),
        (lambda: LibFM(exploration="thompson"), "posterior"),
        (lambda: EpsilonGreedy(2), "epsilon"),
        (lambda: EngineRec(GroupMeans), "instance"),
    ]:
        with pytest.raises(rb.InputError, match=message):
            call()
    assert recommender.data.shape == (2001, 3) and len(recommender.data) == 3


@pytest.mark.parametrize("kind", ["user", "item", "mf", "item-mean"])
def test_engine_rec_returns_engine_predictions(kind):
    environment, recommender = make(SMALL_ENVIRONMENT), EngineRec(kind)
    recommender.reset(*environment.reset())
    slates, predictions = recommender.recommend(environment.online_users, 2)
    expected = recommender.engine.predict(np.repeat(environment.online_users.ids, 2), slates)
    np.testing.assert_allclose(predictions.ravel(), expected, rtol=1e-5)
