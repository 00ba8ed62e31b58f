from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import recbook as rb
from recbook.data import splits
from recbook.data.columns import from_columns
from study import published


class EmptyListEngine(rb.Engine):
    def learn(self, ratings):
        pass

    def score(self, histories):
        return np.full(histories.shape, -np.inf)


def make_published_engines(labels):
    engines = {"item-mean (0 if unrated)": rb.engine("item-mean", unrated=0)}
    engines |= {f"{kind} (RecAgent)": rb.engine(kind, preset="recagent") for kind in ("user", "item", "mf", "als")}
    return {label: engines.get(label, label) for label in labels}


def test_rating_results_match_recagent(ml100k):
    engines = make_published_engines(published.RECAGENT_RATING.index)
    comparison = published.compare_with_published(
        rb.compare(ml100k, engines, "rating", resamples=10).table, published.RECAGENT_RATING
    )
    assert comparison["largest gap"].drop("mf (RecAgent)").max() < 0.0002
    assert comparison.loc["mf (RecAgent)", "RMSE"] < comparison.loc["mf (RecAgent)", "RMSE published"]


@pytest.mark.parametrize(
    ("head_fraction", "expected"), [(0, published.RECAGENT_RANKING), (0.02, published.RECAGENT_LONG_TAIL)]
)
def test_ranking_results_match_recagent(ml100k, head_fraction, expected):
    expected = expected.drop(["mf (RecAgent)", "random"])
    engines = make_published_engines(expected.index)
    table = rb.compare(ml100k, engines, metrics=list(expected.columns), exclude_head=head_fraction, resamples=10).table
    gaps = published.compare_with_published(table, expected)["largest gap"]
    assert gaps.drop("als (RecAgent)").max() <= 0.0011
    assert gaps["als (RecAgent)"] <= 0.025


@pytest.mark.parametrize("protocol", ["loo", "last", "next-item", "time", "strong"])
def test_popular_beats_random_and_empty_list_scores_zero(small_ratings, protocol):
    result = rb.compare(small_ratings, ["random", "popular", EmptyListEngine()], protocol, metrics="ndcg")
    assert result.best() == "popular"
    assert result.table.loc["EmptyListEngine", "NDCG@10"] == 0


def test_caption_counts_skipped_users():
    assert (
        "(1 have no history or nothing held out)" in rb.compare(from_columns([1, 1, 2], [1, 2, 2]), "popular").caption
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engines": ["mf", "mf"]}, "unique labels"),
        ({"engines": [EmptyListEngine]}, "or Engine instances"),
        ({"protocol": "rating"}, "only ranks"),
        ({"protocol": "last"}, "timestamps"),
        ({"metrics": ["auc"]}, "Unknown metric"),
        ({"baseline": "als"}, "Unknown baseline"),
        ({"folds": 5}, "folds= does not apply to the loo protocol"),
        ({"protocol": "strong", "first_folds": 1}, "first_folds= does not apply to the strong protocol"),
        ({"protocol": "time", "seeds": 42}, "seeds= does not apply to the time protocol"),
        ({"protocol": "rating", "k": 10}, "k= does not apply to the rating protocol"),
        ({"protocol": "rating", "min_rating": 4}, "min_rating= does not apply to the rating protocol"),
        ({"protocol": "rating", "engines": ["item-mean"], "first_folds": 6}, "first_folds must be"),
        ({"protocol": "rating", "split": ("a", "b"), "folds": 3}, "folds= does not apply with split="),
        ({"split": ("a", "b"), "seeds": 1}, "seeds= does not apply with split="),
        ({"k": 5, "metrics": ["HR@10", "MRR@all"]}, "k=5 does not apply"),
        ({"k": []}, "at least one cutoff"),
        ({"min_rating": 6}, "reaches min_rating=6"),
        ({"min_rating": "4"}, "min_rating must be a finite number"),
        ({"resamples": 0}, "resamples must be"),
        ({"tune": 2}, "none of popular has a `search`"),
    ],
)
def test_compare_rejects_invalid_arguments(small_ratings, options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.compare(replace(small_ratings, timestamp=None), **{"engines": ["popular"]} | options)


def test_exclude_head_matches_items_by_id():
    """Item 0 is disliked, so the strong protocol's catalog lacks it. It is the only head item, so all targets stay."""
    rows = [(user, 1 + (user + step) % 8, 5) for user in range(100) for step in range(5)]
    data = from_columns(*zip(*rows, *((user, 0, 1) for user in range(100)), strict=True))
    expected, actual = (
        rb.compare(data, ["popular"], "strong", exclude_head=fraction, seeds=[1, 2, 3]) for fraction in (0, 0.1)
    )
    pd.testing.assert_frame_equal(actual.per_split, expected.per_split)


@pytest.mark.parametrize("tune", [{"neighbours": [5, 10]}, {"knn": {"neighbours": 5}}, {"knn": [{"neighbors": 5}]}])
def test_tune_rejects_params_without_effect(small_ratings, tune):
    with pytest.raises(rb.InputError, match="tune="):
        rb.compare(small_ratings, ["knn"], tune=tune)


def test_rating_protocol_rejects_implicit_test_part(small_ratings):
    frame = small_ratings.to_frame()
    with pytest.raises(rb.InputError, match="test part; got implicit feedback"):
        rb.compare(small_ratings, ["item-mean"], "rating", split=(frame[100:], frame[:100][["user", "item"]]))


def test_k_sets_the_cutoffs_of_strong(small_ratings):
    assert rb.compare(small_ratings, "popular", "strong", k=5).metrics == ["Recall@5", "NDCG@5"]
    assert rb.compare(small_ratings, "popular", "strong").metrics == ["Recall@20", "Recall@50", "NDCG@100"]


def test_min_rating_keeps_liked_targets_and_all_training_ratings(small_ratings):
    split = splits.leave_one_out(small_ratings)
    expected = rb.compare(small_ratings, "popular", split=(split.train, split.test.take(split.test.rating >= 4)))
    actual = rb.compare(small_ratings, "popular", min_rating=4)
    assert 0 < len(actual.per_user) < small_ratings.n_users
    pd.testing.assert_frame_equal(actual.per_user, expected.per_user)
    assert "ratings of 4 or more" in actual.caption


@pytest.mark.parametrize("options", [{"min_rating": 2}, {"protocol": "rating"}])
def test_counts_are_not_treated_as_ratings(small_ratings, options):
    events = small_ratings.to_frame()[["user", "item"]]
    with pytest.raises(rb.NotApplicable):
        rb.compare(pd.concat([events, events[:100]]), "item-mean", **options)


class UnratedItemEngine(rb.Engine):
    def learn(self, ratings):
        self.scores = ratings.item_counts == 0

    def score(self, histories):
        return np.tile(self.scores, (len(histories), 1))


@pytest.mark.parametrize("protocol", ["loo", "last", "time", "split"])
def test_items_without_training_ratings_give_no_advantage(protocol):
    """Each of 20 users rates 4 items that nobody else rates, so the unrated items are exactly the held-out ones."""
    data = from_columns(np.arange(80) % 20, np.arange(80), None, np.arange(80))
    frame = data.to_frame()
    options = {"split": (frame[:60], frame[60:])} if protocol == "split" else {"protocol": protocol}
    result = rb.compare(data, UnratedItemEngine(), metrics=["HR@20", "MRR@all"], **options)
    assert result.table[["HR@20", "MRR@all"]].to_numpy().tolist() == [[0, 0]]
    assert "of 80 items that have a training rating" in result.caption
    assert "count as misses" in result.caption


def test_time_caption_has_actual_test_fraction(small_ratings):
    data = replace(small_ratings, timestamp=np.repeat([1, 2, 3], [600, 5100, 300]))
    assert "the latest 5% of the ratings" in rb.compare(data, "popular", "time").caption


def test_last_caption_has_the_tied_fraction():
    data = from_columns(np.arange(12) // 3, np.arange(12) % 5, None, [1, 2, 2] + [1, 1, 2] * 3)
    assert "25.0% of the targets are tied" in rb.compare(data, "popular", "last").caption


@pytest.mark.parametrize("protocol", ["last", "time"])
def test_repeated_pairs_are_not_targets(protocol):
    """User 1 repeats item 1 at the end, and user 2 rates the new item 2."""
    users, items = [1, 1, 1, 2, 2, 3, 4, 5, 1, 2], [1, 2, 3, 1, 3, 1, 2, 3, 1, 2]
    result = rb.compare(from_columns(users, items, None, np.arange(10)), "popular", protocol)
    assert result.per_user[["user", "HR@10"]].to_numpy().tolist() == [[2, 1]]
    assert "repeat a training pair (1)" in result.caption
