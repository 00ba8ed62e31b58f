from dataclasses import replace

import numpy as np
import pytest

from recbook import InputError
from recbook.ai316 import Environment, OrdinalSampler
from recbook.ai316.sampler.variables import CONTEXT, ITEM, USER
from recbook.core.engine_checks import CHECKS
from recbook.data.synthetic import generate_ratings
from study.ai316.validation import compute_mse, load_real_history, split_history

FAST_PARAMETERS = {"warmup": 90, "draws": 60, "leaps": 20}


def compute_test_mse(engine, test):
    return compute_mse(engine.predict_by_index(test.user, test.item, None, test.variables), test)


@pytest.mark.parametrize(("rank", "noise", "cuts"), [(2, 0.5, [-1, 1.5, 2, 3, 6, 7]), (4, 1.0, None), (9, 1.0, None)])
def test_sampler_recovers_rank_noise_and_cut_points(rank, noise, cuts):
    environment = Environment(1, 7, rank=rank, noise=noise, cuts=cuts, history=12_000)
    train, _ = split_history(environment.reset(), 0)
    engine = OrdinalSampler(**FAST_PARAMETERS).fit(train)
    assert engine.rank == rank
    assert np.diff(engine.posterior.cuts.mean(axis=0)) == pytest.approx(
        np.diff(environment.settings.cuts) / noise, rel=0.2
    )


def test_sampler_detects_types_of_shuffled_rescaled_variables():
    train, test = (
        replace(part, variables=np.c_[100 * part.variables[:, [4, 2, 0, 3, 1]] + 7, np.ones(len(part))])
        for part in split_history(Environment(2, 7, history=3000).reset(), 0)
    )
    engine = OrdinalSampler(**FAST_PARAMETERS).fit(train)
    assert engine.posterior.owners.tolist() == [CONTEXT, ITEM, USER, ITEM, USER, CONTEXT]
    assert compute_test_mse(engine, test) < 0.1
    with pytest.raises(InputError, match="6 variables"):
        engine.predict(0, 0, variables=[1, 2])


def test_sampler_predicts_unrated_items_from_variables():
    train, _ = split_history(Environment(2, 7, history=3000).reset(), 0)
    engine, test = OrdinalSampler(**FAST_PARAMETERS).fit(train.take(train.item >= 30)), train.take(train.item < 30)
    assert compute_test_mse(engine, test) < 0.75 * compute_test_mse(engine, replace(test, variables=None))


def test_sampler_has_calibrated_std_and_learns_from_update():
    train, test = split_history(Environment(2, 7, history=3000).reset(), 0)
    engine, new_ratings = OrdinalSampler(**FAST_PARAMETERS).fit(train), test.take(np.arange(300))
    previous_mse = compute_test_mse(engine, new_ratings)
    assert np.mean(engine.predict_std(test.user, test.item, None, test.variables) ** 2) == pytest.approx(
        compute_test_mse(engine, test), rel=0.35
    )
    assert compute_test_mse(engine.update(new_ratings), new_ratings) < previous_mse / 3


@pytest.mark.parametrize("check", CHECKS)
def test_sampler_passes_engine_checks(check):
    data = generate_ratings(users=60, items=40, ratings=900)
    assert check(OrdinalSampler(warmup=9, draws=4, leaps=5).fit(data), data)


def test_real_history_has_rank_three_and_no_noise():
    if (history := load_real_history()) is None:
        pytest.skip("ai316/env1_reset_history.json is not under RECBOOK_DATA")
    train, test = split_history(history, 99)
    engine = OrdinalSampler().fit(train)
    assert engine.rank == 3 and engine.signal_to_noise > 40 and compute_test_mse(engine, test) < 0.055
