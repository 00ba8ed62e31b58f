import inspect
import pydoc
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import recbook as rb
from recbook.data.columns import from_columns


class ConstantScoreEngine(rb.Engine):
    def __init__(self, value):
        self.value = value

    def learn(self, ratings):
        if len(ratings) > 6000:
            self.value = 7
            raise RuntimeError("more than 6,000 ratings")

    def score(self, histories):
        return np.broadcast_to(self.value, histories.shape)


def test_string_id_equals_integer_id(small_ratings):
    engine = rb.engine("mf").fit(small_ratings)
    pd.testing.assert_frame_equal(engine.recommend("196"), engine.recommend(196))
    assert engine.predict("196", "5") == engine.predict(196, 5)


def test_recommend_filters_shorten_lists_independently():
    engine = rb.engine("popular").fit(from_columns(list("aabbc"), [1, 2, 1, 3, 4]))
    lists = engine.recommend(["a", "c"], n=5, among=[1, 2, 3], exclude=[3])
    assert lists[["user", "rank", "item"]].to_numpy().tolist() == [["c", 1, 1], ["c", 2, 2]]
    assert engine.recommend("a", among=[]).empty


def test_ties_do_not_favor_low_ids():
    rng = np.random.default_rng(0)
    items = np.concatenate([rng.integers(10, size=600), np.arange(10, 1000)])  # The lowest ids are popular.
    data = from_columns(np.concatenate([np.arange(600) // 2, np.full(990, 999)]), items)
    assert rb.compare(data, [ConstantScoreEngine(1.0)]).table.loc["ConstantScoreEngine", "HR@10"] < 0.15


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_scores_raise_fit_error(small_ratings, value):
    with pytest.raises(rb.FitError):
        ConstantScoreEngine(value).fit(small_ratings).recommend(1)


def test_failed_update_leaves_engine_unchanged(small_ratings):
    engine = ConstantScoreEngine(1).fit(small_ratings)
    with pytest.raises(RuntimeError):
        engine.update(from_columns([999], [1], [3.0]))
    assert (engine.value, len(engine.data)) == (1, len(small_ratings))


def test_update_replaces_repeated_rating():
    engine = rb.engine("item-mean").fit(from_columns([1, 2], [7, 8], [1.0, 5.0]))
    assert engine.update(pd.DataFrame({"user": [1], "item": [7], "rating": [4]})).predict(2, 7) == [4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: rb.engine("svd"), "Choose from"),
        (lambda data: rb.engine("mf", rank=3), "no parameter 'rank'"),
        (lambda data: rb.engine("mf", factors=0), "factors must be"),
        (lambda data: rb.engine("mf", factors=10**7).fit(data), "GB of memory"),
        (lambda data: rb.engine("mf").recommend(1), "not fitted"),
        (lambda data: rb.engine("popular").fit(data).predict(1, 1), "only ranks"),
        (lambda data: rb.engine("popular").fit(data).recommend(1, n=0), "n must be"),
        (lambda data: rb.engine("popular").fit(data).explain(1, 1), "does not support explain"),
        (lambda data: rb.engine("mf").fit(data).predict([1, 2], [1, 3, 5]), "must have equal lengths"),
        (lambda data: rb.engine("mf").fit(data).recommend_for({1: 9}), "between 1 and 5"),
        (lambda data: rb.engine("mf").fit(data).recommend_for([]), "at least one"),
        (lambda data: rb.engine("mf").fit(data).recommend_for(pd.Series({21: 5, 9: 3})), "to_dict"),
        (lambda data: data.sample(users=-1), "users must be"),
        (lambda data: rb.compare(data, "popular", workers=0), "workers must be"),
    ],
)
def test_invalid_input_error_names_cause(small_ratings, call, message):
    with pytest.raises(rb.InputError, match=message):
        call(small_ratings)


@pytest.mark.parametrize("kind", rb.engines())
def test_lists_are_independent_of_thread_count(small_ratings, kind, create_quick_engine):
    thread_count = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        expected = create_quick_engine(kind).fit(small_ratings).recommend(small_ratings.people.ids)
    finally:
        numba.set_num_threads(thread_count)
    actual = create_quick_engine(kind).fit(small_ratings).recommend(small_ratings.people.ids)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_recommend_is_thread_safe(small_ratings):
    engine = rb.engine("item").fit(small_ratings)
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(lambda _: engine.recommend(small_ratings.people.ids), range(16)))
    assert all(result.equals(results[0]) for result in results)


def test_subclass_can_use_common_attribute_names(small_ratings):
    class ItemCountEngine(rb.Engine):
        def learn(self, ratings):
            self.data = self.ratings = ratings
            self.scores = self.top = self.ranks = self.weights = self.counts = ratings.item_counts

        def score(self, histories):
            return np.tile(self.scores, (len(histories), 1))

    assert (
        rb.compare(small_ratings, [ItemCountEngine()], metrics=["hr", "MRR@all"]).table.loc["ItemCountEngine", "HR@10"]
        > 0.1
    )


def test_public_callables_support_signature_and_help():
    methods = [value for name, value in inspect.getmembers(rb.Engine, inspect.isfunction) if name[0] != "_"]
    classes = [type(rb.engine(kind)) for kind in rb.engines()]
    for target in (rb.engine, rb.engines, rb.check_engine, rb.load_engine, rb.Engine, *methods, *classes):
        assert inspect.signature(target) is not None
        assert inspect.getdoc(target).splitlines()[0] in pydoc.render_doc(target)


@pytest.mark.parametrize("convert_frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_recommend_for_reads_ratings_from_any_frame(small_ratings, convert_frame):
    engine = rb.engine("knn").fit(small_ratings)
    actual = engine.recommend_for(convert_frame({"item": [1, 3], "rating": [5, 1]}))
    assert actual.equals(engine.recommend_for({1: 5, 3: 1}))


@pytest.mark.parametrize("container", [sparse.csr_array, lambda array: (array,)], ids=["sparse", "tuple"])
def test_divergence_is_detected_in_any_container(small_ratings, monkeypatch, container):
    engine = rb.engine("knn")
    monkeypatch.setattr(
        type(engine), "learn", lambda self, _: vars(self).update(similarities=container(np.array([[np.nan]])))
    )
    with pytest.raises(rb.FitError, match="similarities is not finite"):
        engine.fit(small_ratings)
