from dataclasses import replace

import numba
import numpy as np
import pytest

import recbook as rb
from recbook.data.columns import from_columns
from recbook.data.splits import split_by_positions, split_k_fold


def create_fm(**params):
    return rb.engine("fm", **{"factors": 4, "iterations": 40} | params)


def compute_rmse(engine, test, has_context=True):
    context_arguments = (test.timestamp, test.variables) if has_context else ()
    predicted = engine.predict(test.people.ids[test.user], test.catalogue.ids[test.item], *context_arguments)
    return np.sqrt(np.mean((predicted - test.rating) ** 2))


def generate_data(*, session_std=0.0, noise_std=0.3, rating_count=5000, seed=0):
    """Continuous ratings of rank 2, each on one of three days, with a random bias for each user's day."""
    rng = np.random.default_rng(seed)
    users, items = np.divmod(rng.choice(120 * 100, rating_count, replace=False), 100)
    user_factors, item_factors = rng.normal(size=(120, 2)), rng.normal(size=(100, 2))
    days = rng.integers(3, size=rating_count)
    values = np.vecdot(user_factors[users], item_factors[items]) + rng.normal(0, session_std, (120, 3))[users, days]
    values += rng.normal(0, noise_std, rating_count)
    return from_columns(users, items, values, days * 86_400 if session_std else None), user_factors, item_factors


def split_ratings(data):
    return split_by_positions(data, np.arange(1000))


@pytest.mark.parametrize(
    "params", [{}, {"likelihood": "gaussian", "features": ()}, {"method": "als"}, {"method": "sgd"}], ids=str
)
def test_fm_passes_engine_checks(params):
    assert rb.check_engine(create_fm(iterations=12, **params))


@pytest.mark.parametrize("params", [{}, {"method": "als"}, {"method": "sgd", "learning_rate": 0.03}], ids=str)
def test_each_method_approaches_noise_level(params):
    split = split_ratings(generate_data()[0])
    regularization = 0.5 if "method" in params else None
    assert 0.28 < compute_rmse(create_fm(regularization=regularization, **params).fit(split.train), split.test) < 0.37


def test_ml100k_rmse_on_unreported_fold(ml100k):
    fold = split_k_fold(ml100k, seed=7, first=1)[0]
    engine = rb.engine("fm", iterations=100).fit(fold.train)
    assert engine.groups == ("implicit", "attributes", "time", "sittings")
    assert compute_rmse(engine, fold.test) < 0.855
    assert compute_rmse(engine, fold.test, has_context=False) < 0.872


def test_users_without_ratings_beat_item_means(ml100k):
    split = split_by_positions(ml100k, np.flatnonzero(ml100k.user % 4 == 0))
    errors = [
        compute_rmse(engine.fit(split.train), split.test, False) for engine in (create_fm(), rb.engine("item-mean"))
    ]
    assert errors[0] < errors[1]


def test_session_features_lower_rmse_and_are_optional():
    split = split_ratings(generate_data(session_std=0.7)[0])
    with_sessions, without_sessions = (create_fm(features=groups).fit(split.train) for groups in (("sittings",), ()))
    assert compute_rmse(with_sessions, split.test) < 0.65 * compute_rmse(
        without_sessions, split.test, has_context=False
    )
    assert compute_rmse(with_sessions, split.test, has_context=False) < 1.02 * compute_rmse(
        without_sessions, split.test, has_context=False
    )
    assert (
        with_sessions.predict(0, 0, timestamps=10**9, return_std=True)[1]
        > with_sessions.predict(0, 0, 0, return_std=True)[1]
    )


def test_variables_have_linear_and_pairwise_effects():
    data = generate_data()[0]
    x = np.random.default_rng(1).normal(size=(len(data), 2))
    variables = np.c_[50 + 10 * x, np.ones(len(data))]
    split = split_ratings(replace(data, rating=data.rating + x[:, 0] + x[:, 0] * x[:, 1], variables=variables))
    engine = create_fm().fit(split.train)
    assert compute_rmse(engine, split.test) < 0.4
    with pytest.raises(rb.InputError, match="3 values for each pair"):
        engine.predict(0, 0, variables=[1.0])


def test_user_and_item_variables_are_imputed():
    data, user_factors, item_factors = generate_data()
    split = split_ratings(replace(data, variables=np.c_[user_factors[data.user], item_factors[data.item]]))
    engine = create_fm().fit(split.train)
    assert compute_rmse(engine, split.test, has_context=False) < 0.35
    lists = engine.recommend([0, 1])
    assert np.allclose(engine.predict(lists["user"], lists["item"]), lists["score"].clip(*engine.data.scale), atol=1e-3)


def test_attributes_predict_unrated_item():
    data = generate_data(noise_std=0.1)[0]
    attributes = {"quality": ["high" if item % 2 else "low" for item in range(100)]}
    data = replace(
        data, rating=data.rating + 3 * (data.item % 2), catalogue=replace(data.catalogue, attributes=attributes)
    )
    engine = create_fm().fit(data.take(data.item > 1))
    assert engine.predict(range(120), 1).mean() - engine.predict(range(120), 0).mean() == pytest.approx(3, abs=0.5)


def test_implicit_sets_reveal_user_bias():
    """Even users have a high bias, and mostly rate even items. Four noisy ratings hardly reveal that bias."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(1000), 4)
    probabilities = np.array([np.tile([0.09, 0.01], 10), np.tile([0.01, 0.09], 10)])
    items = np.concatenate([rng.choice(20, 4, replace=False, p=probabilities[user % 2]) for user in range(1000)])
    data = from_columns(users, items, rng.normal(1 - 2 * (users % 2), 2))
    ids_only, implicit = (
        create_fm(features=groups).fit(data).predict(range(1000), 0) for groups in ((), ("implicit",))
    )
    assert implicit[::2].mean() - implicit[1::2].mean() > 1.5 * (ids_only[::2].mean() - ids_only[1::2].mean()) > 0


def test_ordinal_likelihood_wins_on_uneven_scale():
    data = generate_data(noise_std=0.1)[0]
    split = split_ratings(replace(data, rating=np.array([1.0, 2, 9, 10])[np.searchsorted([-1, 0, 0.5], data.rating)]))
    errors = {
        name: compute_rmse(create_fm(likelihood=name).fit(split.train), split.test)
        for name in ("auto", "ordinal", "gaussian")
    }
    assert errors["auto"] == errors["ordinal"] < 0.95 * errors["gaussian"]


@pytest.mark.parametrize("is_rounded", [False, True])
def test_predicted_std_is_calibrated(is_rounded):
    data = generate_data(noise_std=0.5)[0]
    split = split_ratings(replace(data, rating=data.rating.round().clip(-2, 2)) if is_rounded else data)
    predictions, stds = (
        create_fm(iterations=100).fit(split.train).predict(split.test.user, split.test.item, return_std=True)
    )
    assert np.sqrt(np.mean((predictions - split.test.rating) ** 2) / np.mean(stds**2)) == pytest.approx(1, abs=0.1)


def test_draws_center_on_scores_and_vary_most_for_unrated_item():
    data = generate_data()[0]
    engine = create_fm().fit(data.take(data.item > 0))
    histories, scores = engine.data.histories, engine.score_block(engine.data.histories)
    draws = np.array([engine.draw_scores(histories, np.random.default_rng(seed)) for seed in range(20)])
    assert np.abs(draws.mean(axis=0) - scores)[:, 1:].mean() < 0.1
    assert draws[:, :, 0].std(axis=0).mean() > 4 * draws[:, :, 1:].std(axis=0).mean() > 0.1
    assert np.array_equal(draws[0], engine.draw_scores(histories, np.random.default_rng(0)))
    assert engine.draw_scores(data.build_history({1: 2.0}), np.random.default_rng(0)).shape == (1, 100)


def test_cold_start_user_matches_known_user_with_same_ratings():
    data = generate_data()[0]
    engine = create_fm().fit(data)
    histories = data.histories.take(np.arange(10))
    assert np.abs(engine.score_block(replace(histories, rows=None)) - engine.score_block(histories)).mean() < 0.05


@pytest.mark.parametrize("params", [{}, {"method": "als", "regularization": 0.5}], ids=str)
def test_updates_with_new_users_and_items_match_refit(params):
    split = split_ratings(generate_data(session_std=0.5)[0])
    is_late = (split.train.user % 10 == 0) | (split.train.item % 10 == 0)
    engine = create_fm(**params).fit(split.train.take(~is_late).compact())
    for batch in np.array_split(np.flatnonzero(is_late), 4):
        engine.update(split.train.take(batch).compact())
    assert engine.update_count == 4
    assert compute_rmse(engine, split.test) < 1.1 * compute_rmse(create_fm(**params).fit(split.train), split.test)


def test_single_update_learns_new_user_and_changed_ratings():
    data, _, item_factors = generate_data()
    engine, values = create_fm().fit(data), item_factors @ [1.5, -1.0]
    engine.update(from_columns([-1] * 30, range(30), values[:30]))
    assert np.abs(engine.predict(-1, range(30, 100)) - values[30:]).mean() < 0.25
    engine.update(from_columns([-1] * 30, range(30), -values[:30]))
    assert np.abs(engine.predict(-1, range(30, 100)) + values[30:]).mean() < 0.4


def test_update_with_new_ordinal_level_refits(small_ratings):
    engine = create_fm(iterations=5).fit(small_ratings).update(from_columns([1], [1], [2.5]))
    assert 2.5 in engine.chain_state["scale"]["levels"]


def test_loaded_engine_updates_like_original(small_ratings, tmp_path):
    engine = create_fm(iterations=15, features=("implicit", "sittings")).fit(small_ratings)
    new_ratings = from_columns([1, 999], [1, 3], [5, 1])
    engine.save(tmp_path / "fm")
    loaded = rb.load_engine(tmp_path / "fm")
    assert loaded.update(new_ratings).recommend([1, 999]).equals(engine.update(new_ratings).recommend([1, 999]))


def test_scores_are_independent_of_thread_count(ml100k, monkeypatch):
    def compute_scores(thread_count):
        monkeypatch.setattr(numba, "get_num_threads", lambda: thread_count)
        return create_fm(iterations=4).fit(ml100k).score_block(ml100k.histories)

    assert np.array_equal(compute_scores(1), compute_scores(3))


def test_divergence_raises_and_leaves_engine_unfitted(small_ratings):
    engine = create_fm(method="sgd", learning_rate=5.0, regularization=0)
    with pytest.raises(rb.FitError, match="learning_rate"):
        engine.fit(small_ratings)
    assert not engine.is_fitted


def test_unsupported_data_and_calls_are_rejected(small_ratings):
    with pytest.raises(rb.NotApplicable, match="clicks"):
        create_fm().fit(replace(small_ratings, rating=None))
    with pytest.raises(rb.FitError, match="memory"):
        create_fm(factors=10**6).fit(small_ratings)
    with pytest.raises(rb.InputError, match="distinct ratings"):
        create_fm(likelihood="ordinal").fit(generate_data()[0])
    als_engine = create_fm(method="als", iterations=2).fit(small_ratings)
    with pytest.raises(rb.InputError, match="mcmc"):
        als_engine.predict(1, 1, return_std=True)
    with pytest.raises(rb.InputError, match="mcmc"):
        als_engine.draw_scores(small_ratings.histories, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"method": "adam"}, "method"),
        ({"features": "time"}, "tuple"),
        ({"features": ("genres",)}, "feature group"),
        ({"method": "als", "likelihood": "ordinal"}, "mcmc"),
        ({"update_iterations": 0}, "update_iterations"),
        ({"learning_rate": 0}, "learning_rate"),
    ],
)
def test_invalid_parameter_error_names_cause(params, cause):
    with pytest.raises(rb.InputError, match=cause):
        create_fm(**params)


def test_predict_parses_timestamps_like_load(small_ratings):
    frame = small_ratings.to_frame().assign(timestamp=lambda rows: (rows["timestamp"] % 10**6 + 1_700_000_000) * 1000)
    engine, rows = create_fm(iterations=5).fit(frame), frame[:20]
    milliseconds, pairs = rows["timestamp"], (rows["user"], rows["item"])
    dates = milliseconds.astype("datetime64[ms]")
    for timestamps in (
        milliseconds,
        list(milliseconds),
        dates,
        list(dates),
        dates.dt.tz_localize("UTC"),
        dates.astype(str),
    ):
        assert np.array_equal(engine.predict(*pairs, timestamps), engine.predict(*pairs, milliseconds // 1000))
    assert len(engine.predict([], [], [])) == 0


@pytest.mark.parametrize(
    "params", [{"regularization": 15.0}, {"learning_rate": 0.01}, {"method": "als", "learning_rate": 0.01}]
)
def test_parameter_unused_by_method_is_rejected(params):
    with pytest.raises(rb.InputError, match="does not apply to method"):
        create_fm(**params)


def test_unavailable_features_are_rejected(small_ratings):
    with pytest.raises(rb.NotApplicable, match="none of features"):
        create_fm(features=("variables",)).fit(small_ratings)


def test_dislike_lowers_similar_items_relative_to_like(small_ratings):
    engine, item = create_fm().fit(small_ratings), small_ratings.catalogue.ids[small_ratings.item_counts.argmax()]
    disliked, liked = (
        engine.recommend_for({item: rating}, n=small_ratings.n_items).set_index("item") for rating in (1, 5)
    )
    order = engine.similar_items(item, n=small_ratings.n_items)["item"].to_numpy()
    rank_change = disliked["rank"] - liked["rank"]
    assert rank_change[order[:10]].mean() > 0 > rank_change[order[-10:]].mean()


@pytest.mark.parametrize(("factor", "offset"), [(20, 0), (0.5, -1.5)])
def test_predictions_follow_affine_rescaling(small_ratings, factor, offset):
    rescaled = replace(small_ratings, rating=factor * small_ratings.rating + offset)
    expected = factor * create_fm().fit(small_ratings).predict([1, 2], [3, 5]) + offset
    np.testing.assert_allclose(create_fm().fit(rescaled).predict([1, 2], [3, 5]), expected, atol=1e-3)


def test_counts_are_modeled_on_log_scale(small_ratings):
    counts = replace(small_ratings, rating=np.expm1(2 * small_ratings.rating), feedback="counts")
    predictions, stds = create_fm().fit(counts).predict([1, 2], [3, 5], return_std=True)
    expected = create_fm(likelihood="gaussian").fit(small_ratings).predict([1, 2], [3, 5])
    np.testing.assert_allclose(np.log1p(predictions) / 2, expected, atol=1e-2)
    assert (stds > 0).all()
