"""What the neural engines share: early stopping, updates, devices and torch's global state."""

import sys

import numpy as np
import pytest

import recbook as rb
from recbook.data.columns import from_columns

SMALL_PARAMS = {
    "transformer": {"factors": 8, "layers": 1},
    "autorec": {"hidden_units": 8},
    "cf-nade": {"hidden_units": 8},
}
each_kind = pytest.mark.parametrize("kind", SMALL_PARAMS)


def create_engine(kind, **params):
    return rb.engine(kind, **SMALL_PARAMS.get(kind, {}) | params)


@pytest.fixture(scope="module")
def ratings(small_ratings):
    return small_ratings.sample(users=80)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs torch, from the 'neural' extra")


@pytest.mark.parametrize("kind", [*SMALL_PARAMS, "ease"])
def test_fit_without_torch_names_extra(kind, ratings, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(rb.InputError, match=r"needs torch.*\[neural\]"):
        create_engine(kind, device="cuda").fit(ratings)


@pytest.mark.parametrize("kind", [*SMALL_PARAMS, "ease"])
def test_cuda_without_gpu_is_rejected(kind, ratings, torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(rb.InputError, match="device='cuda' needs an NVIDIA GPU"):
        create_engine(kind, device="cuda").fit(ratings)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("ease", "device", "gpu"),
        ("transformer", "device", "gpu"),
        ("transformer", "heads", 3),
        ("transformer", "negatives", 0),
        ("transformer", "dropout", 1),
        ("autorec", "epochs", 0),
        ("autorec", "regularization", -1),
        ("cf-nade", "ordinal_weight", 2),
    ],
)
def test_invalid_parameter_is_named(kind, name, value):
    with pytest.raises(rb.InputError, match=name):
        rb.engine(kind, **{name: value})


@each_kind
def test_fit_leaves_torch_state_and_prints_nothing(kind, ratings, torch, capfd):
    expected_state, expected_thread_count = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        create_engine(kind, epochs=2).fit(ratings).recommend_for([3, 5])
    assert torch.equal(torch.get_rng_state(), expected_state)
    assert torch.get_num_threads() == expected_thread_count
    assert capfd.readouterr() == ("", "")


@each_kind
def test_early_stopping_returns_to_best_check_then_trains_on_all_ratings(kind, small_ratings, torch, monkeypatch):
    engine_class, losses, rating_counts = type(rb.engine(kind)), iter([3, 2, 2.5, 2.5, 2.5]), []
    iter_losses = engine_class.iter_losses

    def record_rating_count(self, tensors, train, rng):
        rating_counts.append(len(train))
        return iter_losses(self, tensors, train, rng)

    monkeypatch.setattr(engine_class, "iter_losses", record_rating_count)
    monkeypatch.setattr(engine_class, "compute_validation_loss", lambda *arguments: next(losses))
    engine = create_engine(kind, batch_size=10_000).fit(small_ratings)
    assert rating_counts[0] < rating_counts[1] == len(small_ratings)
    assert engine.epoch_count == 25  # two checks of 10 steps, and a quarter as many steps of cooldown


@each_kind
def test_update_is_warm_when_new_ids_shift_indices(kind, ratings):
    engine = create_engine(kind, epochs=30).fit(ratings)
    previous = engine.score_block(ratings.histories)
    engine.epochs = 1  # A fit from scratch would now give other scores.
    engine.update(from_columns([0, 0], [0, ratings.catalogue.ids[0]], [5.0, 4.0]))
    actual = engine.score_block(engine.data.histories)[1:, 1:]
    is_unseen = ratings.seen.toarray() == 0
    assert engine.epoch_count == 30
    assert 0.95 < np.corrcoef(actual[is_unseen], previous[is_unseen])[0, 1] < 1


@each_kind
def test_updates_fit_from_scratch_after_cumulative_growth(kind, ratings):
    parts = np.split(np.arange(len(ratings)), [1000, 1150, 1300])
    engine = create_engine(kind, epochs=1).fit(ratings.take(parts[0]))
    assert engine.update(ratings.take(parts[1])).full_fit_rating_count == 1000
    assert engine.update(ratings.take(parts[2])).full_fit_rating_count == 1300


@each_kind
def test_cuda_engine_loads_and_scores_without_gpu(kind, ratings, torch, tmp_path, monkeypatch):
    engine = create_engine(kind, epochs=2, device="cuda" if torch.cuda.is_available() else "cpu").fit(ratings)
    expected, engine.device = engine.score_block(ratings.histories), "cuda"
    engine.save(tmp_path / "engine")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    actual = rb.load_engine(tmp_path / "engine").score_block(ratings.histories)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("kind", [*SMALL_PARAMS, "ease"])
def test_cuda_agrees_with_cpu(kind, small_ratings, torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    params = {} if kind == "ease" else {"epochs": 10}
    expected, actual = (
        rb.engine(kind, device=device, **params).fit(small_ratings).score_block(small_ratings.histories)
        for device in ("cpu", "cuda")
    )
    is_unseen = small_ratings.seen.toarray() == 0
    np.testing.assert_allclose(actual[is_unseen], expected[is_unseen], atol=1e-5 if kind == "ease" else 1e-2)
