"""`autorec`, `cf-nade` and their sparse products."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import recbook as rb

KINDS = ["autorec", "cf-nade"]


@pytest.fixture(scope="module")
def split(small_ratings):
    return rb.make_splits(small_ratings, "rating")[0]


def compute_rmse(engine, test):
    return np.sqrt(np.mean((engine.predict_by_index(test.user, test.item) - test.rating) ** 2))


def test_sparse_products_match_dense_gradients():
    torch = pytest.importorskip("torch", reason="needs torch, from the 'neural' extra")
    from recbook.algorithms.neural.sparse_products import SampledProduct, SparseProduct

    rng = np.random.default_rng(0)
    dense = rng.normal(size=(5, 7)) * (rng.random((5, 7)) < 0.4)
    dense[-1], dense[:, -1] = 0, 0
    matrix = sparse.csr_array(dense)
    left, right = (torch.tensor(rng.normal(size=(count, 3)), requires_grad=True) for count in (5, 7))
    torch.testing.assert_close(SparseProduct.apply(matrix, right), torch.tensor(dense) @ right)
    torch.testing.assert_close(SampledProduct.apply(matrix, left, right), (left @ right.T)[dense != 0])
    assert torch.autograd.gradcheck(lambda right: SparseProduct.apply(matrix, right), right)
    assert torch.autograd.gradcheck(lambda *factors: SampledProduct.apply(matrix, *factors), (left, right))


@pytest.mark.parametrize("kind", KINDS)
def test_defaults_beat_mean_baselines(kind, ml100k):
    split = rb.make_splits(ml100k.sample(users=150).sample(items=400), "rating")[0]
    actual = compute_rmse(rb.engine(kind, hidden_units=32).fit(split.train), split.test)
    assert actual < 0.97 * min(
        compute_rmse(rb.engine(name).fit(split.train), split.test) for name in ("user-mean", "item-mean")
    )


@pytest.mark.parametrize("kind", KINDS)
def test_predictions_follow_rating_scale(kind, split):
    rescaled = replace(split.train, rating=20 * split.train.rating - 60)  # from -40 to 40, with ratings of 0
    expected, actual = (
        rb.engine(kind, hidden_units=8, epochs=10).fit(data).predict_by_index(split.test.user, split.test.item)
        for data in (split.train, rescaled)
    )
    np.testing.assert_allclose(actual, 20 * expected - 60, atol=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_cold_start_scores_approximate_fitted_scores(kind, small_ratings):
    engine = rb.engine(kind, hidden_units=16, epochs=60).fit(small_ratings)
    expected = engine.score_block(small_ratings.histories)
    actual = engine.score_block(replace(small_ratings.histories, rows=None))
    assert np.mean((actual - expected) ** 2) < 0.4 * np.mean((expected.mean(axis=0) - expected) ** 2)


@pytest.mark.parametrize("kind", KINDS)
def test_loaded_engine_predicts_without_torch(kind, split, tmp_path, monkeypatch):
    engine = rb.engine(kind, hidden_units=8, epochs=2).fit(split.train)
    engine.save(tmp_path / "engine")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert rb.load_engine(tmp_path / "engine").predict(1, 3) == engine.predict(1, 3)
