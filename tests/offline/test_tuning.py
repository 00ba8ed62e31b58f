import json
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import recbook as rb
from recbook.data.splits import leave_one_out
from recbook.offline import tuning


@dataclass(kw_only=True)
class SpyEngine(rb.Engine):
    sign: int = -1
    search = {"sign": [-1, 1]}
    training_sets = []

    def learn(self, ratings):
        SpyEngine.training_sets.append(ratings)

    def score(self, histories):
        return np.tile(self.sign * self.data.item_counts, (len(histories), 1))


def test_tuning_finds_best_params_without_test_ratings(small_ratings):
    result = rb.compare(small_ratings, [SpyEngine(), "popular"], tune=6)
    assert result.tuned == {"SpyEngine": [{"sign": 1}], "popular": [{}]}
    test = leave_one_out(small_ratings).test
    assert len(SpyEngine.training_sets) == 6 * 3 + 1
    assert not any(ratings.seen.multiply(test.seen).nnz for ratings in SpyEngine.training_sets)
    pd.testing.assert_frame_equal(
        rb.compare(small_ratings, [SpyEngine(), "popular"], tune=result.tuned).table, result.table
    )


def test_tuning_lowers_rmse(small_ratings):
    options = {"engines": [rb.engine("mf", factors=30, regularization=0.01)], "protocol": "rating", "first_folds": 1}
    assert (
        rb.compare(small_ratings, tune=4, **options).table.loc["mf", "RMSE"]
        < rb.compare(small_ratings, **options).table.loc["mf", "RMSE"]
    )


def test_trial_count_must_be_an_integer(small_ratings):
    with pytest.raises(rb.InputError, match="tune must be"):
        rb.compare(small_ratings, ["ease"], tune="lots")


@pytest.fixture(scope="module")
def tuned_result(small_ratings):
    return rb.compare(small_ratings, [SpyEngine()], seeds=[1, 2], tune=2)


@pytest.fixture(params=["direct", "json", "pickle"])
def stored_tuning(request, tuned_result):
    return {
        "direct": tuned_result.tuned,
        "json": json.loads(json.dumps(tuned_result.export_tuned())),
        "pickle": pickle.loads(pickle.dumps(tuned_result)).tuned,
    }[request.param]


def test_reuse_selects_the_entry_of_the_same_split(small_ratings, tuned_result, stored_tuning):
    actual = rb.compare(small_ratings, [SpyEngine()], seeds=2, min_rating=4, tune=stored_tuning).export_tuned()
    assert actual == {"SpyEngine": tuned_result.export_tuned()["SpyEngine"][1:]}


@pytest.mark.parametrize("options", [{"seeds": 3}, {"seeds": [1, 3]}, {"seeds": 1, "protocol": "last"}])
def test_reuse_on_other_splits_is_rejected(small_ratings, stored_tuning, options):
    with pytest.raises(tuning.TuningMismatchError, match="tuned on other splits"):
        rb.compare(small_ratings, [SpyEngine()], tune=stored_tuning, **options)


def test_reuse_without_a_fingerprint_is_rejected(small_ratings, tuned_result):
    with pytest.raises(tuning.TuningMismatchError, match="export_tuned"):
        rb.compare(small_ratings, [SpyEngine()], seeds=[1, 2], tune=json.loads(json.dumps(tuned_result.tuned)))


@pytest.fixture
def validation_calls(monkeypatch):
    """Record the (engine, split) of every evaluation during tuning."""
    calls, evaluate_split = [], tuning.evaluate_split

    def record_call(engine, split, *arguments):
        calls.append((engine, split))
        return evaluate_split(engine, split, *arguments)

    monkeypatch.setattr(tuning, "evaluate_split", record_call)
    return calls


def test_validation_uses_min_rating(small_ratings, validation_calls):
    rb.compare(small_ratings, [SpyEngine()], min_rating=4, tune=1)
    assert {(split.train.rating.min(), split.test.rating.min()) for _, split in validation_calls} == {(1, 4)}


def test_validation_under_time_splits_before_resolving_repeats(small_ratings, validation_calls):
    frame = small_ratings.to_frame().sort_values("timestamp").assign(timestamp=np.arange(len(small_ratings)))
    repeats = frame[:100].assign(timestamp=4500)  # After the validation cut, and before the test cut.
    rb.compare(pd.concat([frame, repeats]), [SpyEngine()], "time", tune=1)
    ((_, validation),) = validation_calls
    assert validation.train.timestamp.min() == 0
    assert validation.test.timestamp.min() < 4500 < validation.test.timestamp.max()


def test_tuning_keeps_the_preset(small_ratings, validation_calls):
    engine = rb.engine("mf", preset="recagent")
    rb.compare(small_ratings, [engine], "rating", first_folds=1, tune=2)
    fixed_names = engine.get_params().keys() - engine.search.keys()
    assert "preset" in fixed_names
    assert len(validation_calls) == 2
    for trial_engine, _ in validation_calls:
        assert all(trial_engine.get_params()[name] == engine.get_params()[name] for name in fixed_names)
