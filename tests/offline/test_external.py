"""Frames of another library's lists or predictions, and given splits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import recbook as rb

TRAIN = pd.DataFrame({"user": [1, 1, 2, 2, 3], "item": [1, 2, 2, 3, 4], "rating": [5.0, 3, 4, 2, 1]})
TEST = pd.DataFrame({"user": [1, 2, 3, 4, 3], "item": [3, 1, 1, 1, 5], "rating": [4.0, 5, 2, 3, 3]})
LISTS = pd.DataFrame({"user": [1, 1, 2, 2, 9], "item": [2, 3, 77, 1, 1], "rank": [1, 2, 1, 2, 1]})


def compare_frame(frame, protocol="loo", **options):
    return rb.compare(pd.concat([TRAIN, TEST]), {"other": frame}, protocol, **{"split": (TRAIN, TEST)} | options)


def test_ranking_metrics_equal_pytrec_eval(small_ratings):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    (split,) = rb.make_splits(small_ratings, "user-time")
    rng, item_ids = np.random.default_rng(0), small_ratings.catalogue.ids
    run = {
        str(user): {
            str(item): float(score) for score, item in enumerate(rng.permutation(item_ids)[: rng.integers(1, 60)])
        }
        for user in small_ratings.people.ids
    }
    rows = [(user, item, score) for user, scores in run.items() for item, score in scores.items()]
    frame = pd.DataFrame(rows, columns=["user", "item", "score"]).sample(frac=1, random_state=0)
    relevant = {
        str(user): dict.fromkeys(map(str, items), 1) for user, items in split.test.to_frame().groupby("user")["item"]
    }
    measures = {"HR": "success", "NDCG": "ndcg_cut", "MAP": "map_cut", "Recall": "recall", "Precision": "P"}
    names = {f"{name}@{k}": f"{measure}_{k}" for name, measure in measures.items() for k in (1, 5, 20)}
    evaluator = pytrec_eval.RelevanceEvaluator(
        relevant, {"recip_rank", *(f"{name}.1,5,20" for name in measures.values())}
    )
    expected = pd.DataFrame(evaluator.evaluate(run)).T
    top_five = {user: dict(list(scores.items())[-5:]) for user, scores in run.items()}
    expected["recip_rank_5"] = pd.DataFrame(evaluator.evaluate(top_five)).T["recip_rank"]
    names |= {"MRR@all": "recip_rank", "MRR@5": "recip_rank_5"}
    actual = rb.compare(small_ratings, frame, "user-time", metrics=list(names)).per_user
    assert len(actual) == len(expected)
    assert (actual[list(names)].sum() > 0).all()
    np.testing.assert_allclose(
        actual[list(names)], expected.loc[actual["user"].astype(str), list(names.values())], 0, 1e-9
    )


@pytest.mark.parametrize("options", [{}, {"negatives": 20}, {"protocol": "rolling"}, {"protocol": "cold-item"}])
@pytest.mark.parametrize("column", ["rank", "score"])
def test_frame_of_an_engine_equals_the_engine(small_ratings, options, column):
    frames = [
        rb.engine("item-mean").fit(split.train).recommend(small_ratings.people.ids, 120)[["user", "item", column]]
        for split in rb.make_splits(small_ratings, options.get("protocol", "loo"))
    ]
    result = rb.compare(small_ratings, {"engine": "item-mean", "frame": frames}, resamples=10, **options)
    assert result.table.loc["engine", "NDCG@10"] == result.table.loc["frame", "NDCG@10"] > 0


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda frame: frame.astype(str)])
def test_caption_counts_missing_users_training_items_and_cold_ids(convert):
    result = compare_frame(convert(LISTS), metrics="MRR@2")
    assert result.per_user["MRR@2"].tolist() == [0.5, 0.5, 0]
    assert "lacks 1 of the 3 users, who score 0, and recommends 1 training items" in result.caption
    assert "1 unknown users, and 1 rows of unknown items" in result.caption
    assert "1 cold users and 1 cold items" in result.caption


def test_predictions_are_clipped_and_missing_pairs_get_the_mean():
    result = compare_frame(pd.DataFrame({"uid": [2, 1], "iid": [1, 3], "est": [9, 3.5]}), "rating")
    assert result.table.loc["other", "MAE"] == pytest.approx((0.5 + 0 + 1 + 0 + 0) / 5)
    assert "lacks 2 users and 3 of the 5 test pairs" in result.caption


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (LISTS.drop(columns="rank"), {}, "column named rank or score"),
        (pd.concat([LISTS, LISTS[:1]]), {}, "got 1 repeats"),
        (LISTS.assign(rank=np.nan), {}, "must hold numbers"),
        (LISTS.assign(item=LISTS["item"] + 100), {}, "must hold ids of the data"),
        (LISTS[:0], {}, "must hold ids of the data"),
        (LISTS, {"split": [(TRAIN, TEST)] * 2}, "one frame for each of the 2 splits"),
        (LISTS.assign(split=1), {}, "must hold 0 to 0"),
        (LISTS, {"negatives": 5}, "Score every item"),
        (LISTS, {"protocol": "rating"}, "column named prediction"),
        (LISTS, {"tune": 2}, "tune= does not apply"),
        (LISTS, {"split": []}, "got 0 values"),
    ],
)
def test_invalid_frame_is_refused(frame, options, message):
    with pytest.raises(rb.InputError, match=message):
        compare_frame(frame, **options)


@pytest.mark.parametrize(("protocol", "options"), [("rating", {"folds": 3}), ("loo", {"seeds": [1, 2]})])
def test_list_of_pairs_equals_the_protocol(small_ratings, protocol, options):
    pairs = [
        (split.train.to_frame(), split.test.to_frame()) for split in rb.make_splits(small_ratings, protocol, **options)
    ]
    expected, actual = (
        rb.compare(small_ratings, "item-mean", protocol, **each) for each in (options, {"split": pairs})
    )
    pd.testing.assert_frame_equal(actual.per_split, expected.per_split)


def test_test_ratings_are_not_read_as_predictions():
    result = compare_frame(TEST.assign(predicted_rating=3.0), "rating")
    assert result.table.loc["other", "RMSE"] == pytest.approx(np.sqrt(6 / 5))
    for frame in (TEST.assign(svd=3.0), TEST.assign(svd=3.0).astype(str)):
        with pytest.raises(rb.InputError, match=r"test ratings themselves.*'svd'"):
            compare_frame(frame, "rating")
    assert compare_frame(TEST, "rating").table.loc["other", "RMSE"] == 0


@pytest.mark.parametrize("options", [{}, {"min_rating": 4}])
def test_predictions_of_test_pairs_are_not_ranked(options):
    with pytest.raises(rb.InputError, match=r"test pairs only.*protocol='rating'"):
        compare_frame(TEST.assign(prediction=3.0), **options)


@pytest.mark.parametrize("options", [{"users": [1]}, {"min_rating": 4}])
def test_split_without_targets_is_omitted(options):
    pairs = [(TRAIN, TEST[TEST["user"] == 3]), (TRAIN, TEST[TEST["user"] == 1])]
    result = compare_frame([LISTS, LISTS], split=pairs, metrics="MRR@10", **options)
    assert result.per_split[["split", "user", "MRR@10"]].to_numpy().tolist() == [[1, 1, 0.5]]
    assert "no user to evaluate (1 of 2)" in result.caption


def test_users_may_occur_in_a_later_split_only():
    pairs = [(TRAIN, TEST[TEST["user"] == 1]), (TRAIN, TEST)]
    result = rb.compare(TRAIN, "global-mean", "rating", split=pairs, users=[4])
    assert result.per_split[["split", "user"]].to_numpy().tolist() == [[1, 4]]
