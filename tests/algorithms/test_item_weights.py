"""Dislikes and counts in the linear engines, and in `blend`, which combines them."""

from dataclasses import replace

import numpy as np
import pytest

import recbook as rb

LINEAR_KINDS = ["knn", "slim", "rp3beta", "ease", "sequence"]
RANKERS = [(kind, {}) for kind in LINEAR_KINDS] + [("blend", {"trees": 10, "task": task}) for task in ("any", "next")]
RESCALERS = {
    "one-to-five": lambda values: values,
    "signs": lambda values: np.where(values > 3, 1.0, -1.0),
    "zero-one": lambda values: np.where(values > 3, 1.0, 0.0),
    "percent": lambda values: values * 20,
}


def count_shared_items(engine, first_history, second_history):
    first, second = (set(engine.recommend_for(history)["item"]) for history in (first_history, second_history))
    assert len(first) == len(second) == 10
    return len(first & second)


def get_popular_ids(ratings, item_count):
    return ratings.catalogue.ids[np.argsort(-ratings.item_counts)[:item_count]].tolist()


@pytest.mark.parametrize(
    ("kind", "params", "scale"),
    [(kind, {}, scale) for kind in LINEAR_KINDS for scale in RESCALERS] + [("blend", {"trees": 10}, "signs")],
)
def test_dislike_and_like_lists_differ_on_any_scale(small_ratings, kind, params, scale):
    ratings = replace(small_ratings, rating=RESCALERS[scale](small_ratings.rating))
    engine = rb.engine(kind, **params).fit(ratings)
    min_rating, max_rating = ratings.scale
    for item in get_popular_ids(ratings, 10):
        assert count_shared_items(engine, {item: min_rating}, {item: max_rating}) <= 4


@pytest.mark.parametrize("kind", LINEAR_KINDS)
def test_dislike_and_like_lists_differ_on_ml100k(ml100k, kind):
    engine = rb.engine(kind).fit(ml100k)
    for title in ("Toy Story", "Star Wars", "Fargo", "Scream"):
        assert count_shared_items(engine, {title: 1}, {title: 5}) <= 4


@pytest.mark.parametrize(("kind", "params"), RANKERS)
def test_dislike_with_like_demotes_neighbors(small_ratings, kind, params):
    engine = rb.engine(kind, **params).fit(small_ratings)
    item_ids = get_popular_ids(small_ratings, 20)
    rank_changes = []
    for disliked, liked in zip(item_ids[::2], item_ids[1::2], strict=True):
        neighbors = engine.recommend_for([disliked], n=5, exclude=[liked])["item"]
        rank_before, rank_after = (
            engine.recommend_for(history, n=small_ratings.n_items, exclude=[disliked])
            .set_index("item")["rank"][neighbors]
            .mean()
            for history in ({liked: 5}, {liked: 5, disliked: 1})
        )
        rank_changes.append(rank_after - rank_before)
    assert np.median(rank_changes) > 5


@pytest.mark.parametrize("kind", LINEAR_KINDS)
def test_binary_scores_ignore_rating_values(small_ratings, kind):
    binary_feedback = replace(small_ratings, rating=None)
    actual = rb.engine(kind, binary=True).fit(small_ratings).score_block(small_ratings.histories)
    expected = rb.engine(kind).fit(binary_feedback).score_block(binary_feedback.histories)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("kind", LINEAR_KINDS)
def test_contributions_of_dislikes_sum_to_score(small_ratings, kind):
    engine = rb.engine(kind).fit(small_ratings)
    first, second, third = get_popular_ids(small_ratings, 3)
    for rated_items in ({first: 1, second: 2}, {first: 1, second: 5, third: 3}):
        history = small_ratings.build_history(rated_items)
        item_indices = np.setdiff1d(np.arange(small_ratings.n_items), history.csr_index.indices)
        actual = [engine.contributions(history, item_index).sum() for item_index in item_indices]
        np.testing.assert_allclose(actual, engine.score_block(history)[0, item_indices], atol=1e-5)


@pytest.mark.parametrize("kind", LINEAR_KINDS)
def test_scores_are_logarithmic_in_counts(small_ratings, kind):
    engine = rb.engine(kind).fit(replace(small_ratings, rating=4**small_ratings.rating, feedback="counts"))
    item = get_popular_ids(small_ratings, 1)[0]
    low_scores, high_scores = (engine.recommend_for({item: count})["score"] for count in (1, 1023))
    assert low_scores.min() > 0
    np.testing.assert_allclose(high_scores, 10 * low_scores, rtol=1e-4)
