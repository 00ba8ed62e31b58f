"""Preference weights, and dislikes and counts in `user`, `item` and the factor engines."""

from dataclasses import replace

import numpy as np
import pytest

import recbook as rb
from recbook.algorithms.weighting import compute_preference_weights
from recbook.data.columns import from_columns

KINDS = ["user", "item", "mf", "als", "ials"]


def compute_weights(values, feedback):
    ratings = from_columns([1] * len(values), range(len(values)), values, feedback=feedback)
    return compute_preference_weights(ratings.histories, ratings)


@pytest.mark.parametrize(
    ("values", "expected_signs"),
    [
        ([1, 2, 3, 4, 5], [-1, -1, 1, 1, 1]),
        ([0.5, 2, 3, 5], [-1, -1, 1, 1]),
        ([1, 30, 60, 100], [-1, -1, 1, 1]),
        ([-10, -5, 5, 10], [-1, -1, 1, 1]),
        ([-1, 1], [-1, 1]),
        ([-1] * 19 + [1], [-1] * 19 + [1]),
        ([0, 1], [-1, 1]),
        ([4, 5], [1, 1]),
        ([1, 1], [1, 1]),
    ],
)
def test_low_ratings_have_negative_weights_on_any_scale(values, expected_signs):
    assert np.sign(compute_weights(values, "ratings")).tolist() == expected_signs


def test_count_weights_are_logarithmic():
    assert compute_weights([1, 3, 1023], "counts") == pytest.approx([0.1, 0.2, 1])


@pytest.mark.parametrize("kind", ["user", "item", "als", "ials", "knn", "ease", "sequence", "blend"])
def test_binary_rejects_non_boolean(kind):
    with pytest.raises(rb.InputError, match="True or False"):
        rb.engine(kind, binary="no")


@pytest.mark.parametrize("kind", ["user", "item", "als", "ials"])
def test_binary_lists_ignore_rating_values(small_ratings, convert_feedback, kind):
    expected = rb.engine(kind).fit(convert_feedback(small_ratings, "binary")).recommend([1, 2, 3])
    actual = rb.engine(kind, binary=True).fit(small_ratings).recommend([1, 2, 3])
    assert actual["item"].tolist() == expected["item"].tolist()


def test_zero_rating_counts_as_rated():
    ratings = from_columns([1, 1, 2], [1, 2, 1], [0.0, 4.0, -2.0])
    assert rb.engine("user-mean").fit(ratings).predict(1, 1) == [2]
    assert rb.engine("als").fit(ratings).recommend(1).empty


@pytest.mark.parametrize("feedback", ["ratings", "signs"])
@pytest.mark.parametrize("kind", KINDS)
def test_dislike_demotes_similar_items(ml100k, convert_feedback, kind, feedback):
    ratings = convert_feedback(ml100k, feedback)
    dislike, like = ratings.scale
    items = [1, 50, 127, 219, 901, 1500]  # from 583 ratings down to 2
    new_ratings = [(2000 + 2 * item + index, item, ratings.scale[index]) for item in items for index in (0, 1)]
    engine = rb.engine(kind).fit(ratings.merge(from_columns(*zip(*new_ratings, strict=True))))
    like_lists = set()
    for item in items:
        like_list, dislike_list = (set(engine.recommend_for({item: rating})["item"]) for rating in (like, dislike))
        assert len(like_list & dislike_list) <= 4
        assert engine.recommend([2000 + 2 * item, 2001 + 2 * item])["item"].duplicated().sum() <= 4
        like_lists.add(frozenset(like_list))
    assert len(like_lists) == len(items)
    for item in items[:4]:
        history = {183: like, 100: like}
        neighbors = sorted(set(engine.similar_items(item)["item"]) - set(history))
        rank_before, rank_after = (
            engine.recommend_for(rated_items, n=ratings.n_items).set_index("item")["rank"][neighbors].mean()
            for rated_items in (history, history | {item: dislike})
        )
        assert rank_after > rank_before


@pytest.mark.parametrize("kind", KINDS)
def test_inverted_history_changes_list(ml100k, kind):
    engine = rb.engine(kind).fit(ml100k)
    rng = np.random.default_rng(0)
    popular_items = ml100k.catalogue.ids[np.argsort(-ml100k.item_counts)[:400]]
    for like_count, dislike_count in [(10, 0), (30, 0), (10, 2), (5, 5)]:
        items = rng.choice(popular_items, like_count + dislike_count, replace=False).tolist()
        history = dict(zip(items, [5] * like_count + [1] * dislike_count, strict=True))
        inverted = {item: 6 - rating for item, rating in history.items()}
        assert len(set(engine.recommend_for(history)["item"]) & set(engine.recommend_for(inverted)["item"])) <= 4


@pytest.mark.parametrize("kind", ["user", "item", "ials"])
def test_signed_weights_keep_hit_rate_on_liked_targets(ml100k, kind):
    engines = {"signed": kind, "binary": rb.engine(kind, binary=True)}
    hit_rates = rb.compare(ml100k, engines, metrics="HR@10", seeds=[1], min_rating=4).table["HR@10"]
    assert hit_rates["signed"] > 0.98 * hit_rates["binary"]


@pytest.mark.parametrize("kind", KINDS)
def test_large_count_does_not_dominate(small_ratings, convert_feedback, kind):
    counts = convert_feedback(small_ratings, "counts")
    with_outlier = replace(counts, rating=np.r_[1e9, counts.rating[1:]])
    expected, actual = (rb.engine(kind).fit(data).score_block(data.histories) for data in (counts, with_outlier))
    assert np.corrcoef(expected.ravel(), actual.ravel())[0, 1] > 0.97


@pytest.mark.parametrize("kind", ["user", "item", "mf"])
def test_predictions_of_counts_are_counts(small_ratings, convert_feedback, kind):
    counts = convert_feedback(small_ratings, "counts")
    engine = rb.engine(kind).fit(counts)
    actual = engine.score_pairs(counts.user, counts.item)
    np.testing.assert_allclose(actual, engine.predict_block(counts.histories)[counts.user, counts.item])
    assert np.log10(actual).mean() == pytest.approx(small_ratings.mean, abs=0.1)
