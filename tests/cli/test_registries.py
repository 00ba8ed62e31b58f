"""One record in `METRICS` or `PROTOCOLS` is enough for `compare`, tuning and `recbook eval`."""

import numpy as np
import pytest

import recbook as rb
from recbook.data.splits import split_by_positions, split_k_fold
from recbook.offline.metrics import METRICS, Metric
from recbook.offline.protocols import PROTOCOLS, Protocol


def compute_miss_rate(rankings, k):
    return 1.0 - rankings.hits[:, :k].any(axis=1)


def split_holdout(data, options):
    return [split_by_positions(data, np.random.default_rng(options.seed).permutation(len(data))[: len(data) // 10])]


@pytest.fixture(autouse=True)
def register_records(monkeypatch):
    miss_rate = Metric("Miss", "fraction of users with no hit", compute_miss_rate, is_loss=True, digits=1)
    cubic_error = Metric("L3", "cubic mean error", np.abs, task="rating", has_cutoff=False, is_loss=True, power=3.0)
    holdout = Protocol(split_data=split_holdout, describe_splits=lambda *_: "A random tenth held out", default_seed=7)
    monkeypatch.setitem(METRICS, "Miss", miss_rate)
    monkeypatch.setitem(METRICS, "L3", cubic_error)
    monkeypatch.setitem(PROTOCOLS, "holdout", holdout)


@pytest.mark.parametrize("protocol", ["loo", "strong", "holdout"])
def test_new_ranking_metric_works_in_compare(small_ratings, protocol):
    result = rb.compare(small_ratings, ["random", "popular"], protocol, metrics=["miss", "hr"], k=5)
    np.testing.assert_allclose(result.table["Miss@5"], 1 - result.table["HR@5"])
    assert result.best("Miss@5") == "popular"
    assert result.verdict("popular").startswith("lower by")
    assert "Miss: fraction of users with no hit." in result.caption
    assert rf"\textbf{{{result.table.loc['popular', 'Miss@5']:.1f}}}" in result.to_latex()


def test_new_rating_metric_is_aggregated_at_its_power(small_ratings, get_json):
    errors = np.concatenate([split.test.rating - split.train.rating.mean() for split in split_k_fold(small_ratings)])
    expected = pytest.approx(np.mean(np.abs(errors) ** 3) ** (1 / 3), rel=1e-5)
    result = rb.compare(small_ratings, "global-mean", "rating", metrics="l3")
    report = get_json("eval", "--cf", "global-mean", "--protocol", "rating", "--metric", "l3")
    assert result.table.loc["global-mean", "L3"] == expected
    assert np.average(result.per_user["L3"] ** 3, weights=result.per_user["ratings"]) ** (1 / 3) == expected
    assert report["rating"]["engines"]["global-mean"]["L3"] == expected


def test_new_protocol_works_in_compare(small_ratings):
    actual = rb.compare(small_ratings, "popular", "holdout")
    test_positions = np.random.default_rng(7).permutation(len(small_ratings))[:600]
    expected = rb.compare(small_ratings, "popular", split=split_by_positions(small_ratings, test_positions))
    assert actual.table.equals(expected.table)
    assert actual.caption.startswith(f"A random tenth held out, on {small_ratings.name} (split seed 7).")
    with pytest.raises(rb.InputError, match="folds= does not apply to the holdout protocol"):
        rb.compare(small_ratings, "popular", "holdout", folds=3)


def test_new_records_work_in_tuning(small_ratings):
    engine = rb.engine("knn", neighbours=1)
    loss_result, hit_rate_result = (
        rb.compare(small_ratings, engine, "holdout", metrics=name, tune=4) for name in ("miss", "hr")
    )
    assert loss_result.tuned == hit_rate_result.tuned != {"knn": [{}]}


@pytest.mark.parametrize("protocol", ["holdout", "all"])
def test_new_records_work_in_eval_command(small_ratings, get_json, protocol):
    report = get_json("eval", "--cf", "popular", "--protocol", protocol, "--metric", "miss", "-k", 3, "--seed", 1)
    expected = rb.compare(small_ratings, "popular", "holdout", metrics="Miss@3", seeds=1).table.loc["popular", "Miss@3"]
    assert report["holdout"]["engines"]["popular"]["Miss@3"] == pytest.approx(expected)
