"""The `preset` parameter, and the accuracy of the defaults that it replaces."""

import numpy as np
import pytest

import recbook as rb
from recbook.data.splits import split_k_fold


def compute_rmse(engine, split):
    predictions = engine.fit(split.train).predict_by_index(split.test.user, split.test.item)
    return np.sqrt(np.mean((predictions - split.test.rating) ** 2))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("user", {"neighbours": None, "divide_by": "all"}),
        ("item", {"neighbours": None}),
        ("mf", {"factors": 6, "regularization": 1.0, "iterations": 15}),
        ("als", {"factors": 64, "regularization": 0.1, "alpha": 1.0, "iterations": 20, "seed": 42}),
    ],
)
def test_preset_sets_recagent_params(kind, expected):
    engine = rb.engine(kind, preset="recagent")
    assert engine.get_params().items() >= expected.items()
    name = next(iter(expected))
    assert rb.engine(kind, preset="recagent", **{name: 3}).get_params()[name] == 3
    rb.check_engine(engine)


@pytest.mark.parametrize(
    ("kind", "params", "message"),
    [
        ("mf", {"preset": "default"}, "preset.*'default'"),
        ("item", {"preset": "recagent", "binary": True}, "does not apply"),
        ("user", {"divide_by": "all"}, "applies only to predicted ratings"),
    ],
)
def test_inapplicable_params_raise(small_ratings, convert_feedback, kind, params, message):
    with pytest.raises(rb.InputError, match=message):
        rb.engine(kind, **params).fit(convert_feedback(small_ratings, "binary"))


@pytest.mark.parametrize(
    ("kind", "preset"), [("mf", None), ("mf", "recagent"), ("user", "recagent"), ("item", "recagent")]
)
def test_rating_formulas_reject_binary_feedback(small_ratings, convert_feedback, kind, preset):
    with pytest.raises(rb.NotApplicable, match="binary feedback"):
        rb.engine(kind, preset=preset).fit(convert_feedback(small_ratings, "binary"))


def test_default_rmse_is_near_tuned_rmse(ml100k):
    split = split_k_fold(ml100k, first=1)[0]
    tuned_rmse = min(compute_rmse(rb.engine("mf", regularization=penalty), split) for penalty in (8, 12, 18))
    assert compute_rmse(rb.engine("mf"), split) < 1.01 * tuned_rmse
    for kind in ("user", "item"):
        assert compute_rmse(rb.engine(kind), split) < 1.03 * tuned_rmse
