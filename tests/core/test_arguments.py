"""Unknown ids, and arguments that an engine cannot apply."""

import numpy as np
import pytest

import recbook as rb
from recbook.data.columns import from_columns

PARAMS_BY_KIND = {"fm": {"factors": 2, "iterations": 5}, "blend": {"trees": 3}}


class ItemMeanScorer(rb.Engine):
    predicts_ratings = True

    def learn(self, ratings):
        self.item_means = ratings.item_means

    def score(self, histories):
        return np.tile(self.item_means, (len(histories), 1))


def create_engine(kind):
    return ItemMeanScorer() if kind == "custom" else rb.engine(kind, **PARAMS_BY_KIND.get(kind, {}))


@pytest.fixture(scope="module")
def tiny_ratings():
    """The global mean is 3. User 1 has 2 ratings with the mean 4.5, and item 10 has 2 with the mean 4."""
    return from_columns([1, 1, 2, 2, 3], [10, 20, 10, 30, 30], [5, 4, 3, 1, 2], [1, 2, 3, 4, 5])


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        *((kind, [24 / 7, 23 / 7, 3]) for kind in ("user", "item", "mf", "fm", "custom")),
        ("global-mean", [3, 3, 3]),
        ("user-mean", [4.5, 3, 3]),
        ("item-mean", [3, 4, 3]),
    ],
)
def test_predict_unknown_ids_fall_back_to_means_with_one_warning(tiny_ratings, kind, expected, caplog):
    engine = create_engine(kind).fit(tiny_ratings)
    predictions = engine.predict([1, 9, 9, 2], [99, 10, 99, 20])
    np.testing.assert_allclose(predictions, [*expected, *engine.predict(2, 20)], rtol=1e-6)
    assert [message[:12] for message in caplog.messages] == ["3 of 4 pairs"]
    np.testing.assert_allclose(engine.predict([1, 9], [99, 10]), expected[:2])


def test_predict_unknown_pair_has_std_of_all_ratings(tiny_ratings):
    _, stds = create_engine("fm").fit(tiny_ratings).predict([1, 9], [99, 10], timestamps=5, return_std=True)
    np.testing.assert_allclose(stds, np.sqrt(2))
    with pytest.raises(rb.InputError, match="standard deviation"):
        create_engine("item-mean").fit(tiny_ratings).predict([1, 9], [99, 10], return_std=True)


@pytest.mark.parametrize(
    ("users", "items"),
    [(9, 10), ([1, 2], [98, 99]), ([1, "ann"], 10), ([1, None], 10), ([1, 1.5], 10), (1, [10, np.nan])],
)
def test_predict_rejects_wrong_id_type_or_all_unknown(tiny_ratings, users, items):
    with pytest.raises(rb.InputError, match="Unknown"):
        create_engine("item-mean").fit(tiny_ratings).predict(users, items)


def test_predict_unknown_string_is_id_only_with_string_ids(small_ratings):
    engine = create_engine("item-mean").fit(from_columns(["a", "b"], ["x", "y"], [2, 4]))
    assert engine.predict(["a", "new"], ["new", "y"]).tolist() == [3, 4]
    assert engine.recommend(["new", "a"], n=1)["user"].tolist() == ["new", "a"]
    with pytest.raises(rb.InputError, match="Unknown user 7"):
        engine.predict(["a", 7], "x")
    engine = create_engine("item-mean").fit(small_ratings)
    assert engine.predict(1, ["3", "99999"])[1] == small_ratings.mean
    with pytest.raises(rb.InputError, match="Zzyzx"):
        engine.predict(1, [3, "Zzyzx"])


@pytest.mark.parametrize("kind", ["ease", "item", "blend"])
def test_recommend_unknown_user_gets_most_popular_candidates(small_ratings, kind, caplog):
    engine = create_engine(kind).fit(small_ratings)
    by_popularity = small_ratings.catalogue.ids[np.argsort(-small_ratings.item_counts)].tolist()
    lists = engine.recommend([2, "9999", 1], n=2, exclude=by_popularity[:1])
    assert lists["user"].tolist() == [2, 2, 9999, 9999, 1, 1]
    known_items = engine.recommend([2, 1], n=2, exclude=by_popularity[:1])["item"].tolist()
    assert lists["item"].tolist() == [*known_items[:2], *by_popularity[1:3], *known_items[2:]]
    assert [message[:12] for message in caplog.messages] == ["1 of 3 users"]
    for users in (9999, [1, "ann"]):
        with pytest.raises(rb.InputError, match="Unknown user"):
            engine.recommend(users)


@pytest.mark.parametrize("kind", ["fm", "custom"])
def test_recommend_unknown_user_gets_predicted_ratings_from_rating_engine(tiny_ratings, kind):
    lists = create_engine(kind).fit(tiny_ratings).recommend([9, 3], n=5, among=[10, 30]).query("user == 9")
    assert lists["item"].tolist() == [10, 30]
    np.testing.assert_allclose(lists["score"], [23 / 7, 18 / 7])


def test_clone_rejects_unknown_parameter():
    with pytest.raises(rb.InputError, match="no parameter 'factors'"):
        create_engine("ease").clone_unfitted(factors=8)


@pytest.mark.parametrize("kind", ["item-mean", "user", "mf", "custom"])
@pytest.mark.parametrize("argument", ["timestamps", "variables"])
def test_predict_rejects_unused_context(tiny_ratings, kind, argument):
    with pytest.raises(rb.InputError, match=f"Omit {argument}="):
        create_engine(kind).fit(tiny_ratings).predict(1, 30, **{argument: [5]})


def test_custom_score_pairs_receives_context(tiny_ratings):
    class TimeScorer(ItemMeanScorer):
        def score_pairs(self, user_indices, item_indices, timestamps=None, variables=None):
            return timestamps + variables[:, 0]

    assert TimeScorer().fit(tiny_ratings).predict(1, 30, timestamps=2, variables=[0.5]).tolist() == [2.5]


def test_update_rejects_variables_missing_from_training_data(tiny_ratings):
    with pytest.raises(rb.InputError, match="no variables"):
        create_engine("item-mean").fit(tiny_ratings).update(from_columns([1], [30], [5], [6], [[0.5]]))


@pytest.mark.parametrize("liked", [{10: -1}, {10: 5, 20: 1}])
def test_recommend_for_rejects_dislikes_with_binary_feedback(liked):
    engine = create_engine("knn").fit(from_columns([1, 1, 2, 2], [10, 20, 10, 30]))
    with pytest.raises(rb.InputError, match="binary feedback"):
        engine.recommend_for(liked)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"timestamps": [1, 2, 3]}, r"must have equal lengths.*\[2, 1, 3\]"),
        ({"timestamps": "never"}, "timestamps must be numbers or dates"),
        ({"variables": [1, np.nan]}, "variables must be an array of finite numbers"),
        ({"variables": [1, 2, 3]}, "one row for each of the 2 pairs"),
        ({"variables": np.ones((3, 2))}, r"one row for each of the 2 pairs; got shape \(3, 2\)"),
    ],
)
def test_predict_rejects_malformed_context(tiny_ratings, arguments, message):
    class ContextScorer(ItemMeanScorer):
        def score_pairs(self, user_indices, item_indices, timestamps=None, variables=None):
            return self.item_means[item_indices]

    with pytest.raises(rb.InputError, match=message):
        ContextScorer().fit(tiny_ratings).predict([1, 2], 30, **arguments)
