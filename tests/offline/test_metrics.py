from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

import recbook as rb
from recbook.data.splits import leave_one_out, split_at_time, split_k_fold
from recbook.offline.metrics import METRICS, compute_coverage

ACCURACY_METRICS = ["HR", "NDCG", "MRR", "Recall", "Precision"]


def compute_metric(name, k, hits, relevant_count):
    rankings = SimpleNamespace(hits=np.array([hits]), targets=SimpleNamespace(counts=np.array([relevant_count])))
    return METRICS[name].compute(rankings, k)[0]


@given(
    st.lists(st.booleans(), min_size=1, max_size=30),
    st.integers(0, 5),
    st.integers(1, 40),
    st.sampled_from(ACCURACY_METRICS),
)
def test_metric_is_a_fraction_and_zero_without_hits(hits, miss_count, k, name):
    value = compute_metric(name, k, hits, max(sum(hits) + miss_count, 1))
    assert 0 <= value <= 1
    assert (value > 0) == any(hits[:k])


def test_metrics_match_reference_values():
    actual = [compute_metric(name, 3, [False, True, False, True], 5) for name in ACCURACY_METRICS]
    assert actual == pytest.approx([1, 0.6309 / 2.1309, 1 / 2, 1 / 5, 1 / 3], abs=1e-4)
    assert compute_coverage(np.array([[0, 3], [3, -1]]), 8) == 0.25


def test_short_list_keeps_its_denominators():
    actual = [compute_metric(name, 4, [True], 2) for name in ("Precision", "NDCG")]
    assert actual == pytest.approx([1 / 4, 1 / 1.6309], abs=1e-4)


def test_recall_is_capped_only_under_strong(small_ratings):
    options = {"split": split_at_time(small_ratings), "metrics": ["Recall@1", "HR@1"]}
    uncapped, capped = (rb.compare(small_ratings, "popular", protocol, **options) for protocol in ("time", "strong"))
    relevant_counts = options["split"].test.histories.counts[small_ratings.people.rows(uncapped.per_user["user"])]
    assert (relevant_counts[uncapped.per_user["HR@1"] > 0] > 1).any()
    np.testing.assert_allclose(uncapped.per_user["Recall@1"], uncapped.per_user["HR@1"] / relevant_counts)
    np.testing.assert_allclose(capped.per_user["Recall@1"], capped.per_user["HR@1"])
    assert "capped recall" in capped.caption
    assert "capped" not in uncapped.caption


def test_novelty_counts_only_users_with_training_ratings():
    train = pd.DataFrame({"user": [1, 2], "item": [1, 2]})
    test = pd.DataFrame({"user": [1, 3, 4], "item": [2, 1, 1]})
    result = rb.compare(pd.concat([train, test]), "popular", split=(train, test), metrics="Novelty@1")
    assert result.per_user["Novelty@1"].tolist() == [1]  # One of the two training users rated item 2.


@pytest.mark.parametrize("split_data", [leave_one_out, split_at_time])
def test_ranking_metrics_match_scikit_learn(small_ratings, split_data):
    split = split_data(small_ratings)
    result = rb.compare(small_ratings, ["mf"], split=split, metrics=["NDCG@10", "MRR@all"])
    user_indices = small_ratings.people.rows(result.per_user["user"])
    scores = rb.engine("mf").fit(split.train).score_block(split.train.histories)
    scores = (scores - 1e6 * split.train.seen.toarray())[user_indices]
    relevance = split.test.seen.toarray()[user_indices]
    assert result.table.loc["mf", "NDCG@10"] == pytest.approx(sklearn_metrics.ndcg_score(relevance, scores, k=10))
    if split_data is leave_one_out:
        assert result.table.loc["mf", "MRR@all"] == pytest.approx(
            sklearn_metrics.label_ranking_average_precision_score(relevance, scores)
        )


def test_rating_metrics_match_scikit_learn(small_ratings):
    split = split_k_fold(small_ratings)[0]
    test = split.test.to_frame()
    predicted = rb.engine("item").fit(split.train).predict(test["user"], test["item"])
    row = rb.compare(small_ratings, ["item"], "rating", split=(split.train.to_frame(), test)).table.loc["item"]
    assert row["RMSE"] == pytest.approx(sklearn_metrics.root_mean_squared_error(test["rating"], predicted))
    assert row["MAE"] == pytest.approx(sklearn_metrics.mean_absolute_error(test["rating"], predicted))


@pytest.mark.parametrize("has_genres", [True, False])
def test_diversity_gini_and_popularity_match_their_definitions(small_ratings, has_genres):
    data = small_ratings if has_genres else rb.load(small_ratings.to_frame())
    result = rb.compare(data, "knn", metrics=["diversity", "gini", "popularity"], k=5)
    train, lists = leave_one_out(data).train, data.catalogue.rows(result.lists["item"]).reshape(-1, 5)
    vectors = data.items["genres"].str.join("|").str.get_dummies() if has_genres else train.seen.T.toarray()
    distances = sklearn_metrics.pairwise.cosine_distances(np.asarray(vectors, float))
    counts = np.bincount(lists.ravel(), minlength=data.n_items)
    expected = {
        "Diversity@5": np.mean([distances[np.ix_(row, row)].sum() / 20 for row in lists]),
        "Gini@5": np.abs(counts[:, None] - counts).mean() / (2 * counts.mean()),
        "Popularity@5": train.item_counts[lists].mean(),
    }
    assert result.table.loc["knn", list(expected)].to_dict() == pytest.approx(expected, abs=1e-9)


def test_function_is_a_ranking_metric_and_a_tuning_objective(small_ratings):
    def miss_rate(recommended, relevant):
        return relevant.isdisjoint(recommended)

    miss_rate.is_loss = True
    engines = ["random", rb.engine("knn", neighbours=1)]
    result = rb.compare(small_ratings, engines, metrics=[miss_rate, "HR@5"], tune=3)
    np.testing.assert_array_equal(result.per_user["miss_rate"], 1 - result.per_user["HR@5"])
    assert result.best() == "knn"
    assert r"miss\_rate" in result.to_latex()
    assert result.trials["trial"].tolist() == [0, 1, 2]
    best_trial = result.trials.loc[result.trials["miss_rate"].idxmin()]
    assert best_trial["is_best"]
    assert best_trial["neighbours"] == result.tuned["knn"][0]["neighbours"]


def test_function_is_a_rating_metric(small_ratings):
    def mae(actual, predicted):
        return np.abs(actual - predicted).mean()

    result = rb.compare(small_ratings, ["global-mean", "item-mean"], "rating", metrics=[mae, "MAE"])
    np.testing.assert_allclose(result.table["mae"], result.table["MAE"])
    assert result.best("mae") == result.best("MAE")
