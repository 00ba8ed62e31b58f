"""Items beyond `most_items`."""

import numpy as np
import pytest

import recbook as rb
from recbook.algorithms import head_truncation
from recbook.core.state import get_state
from recbook.data.columns import from_columns


@pytest.fixture(params=[0.0, 1.0], ids=["dense-head", "no-head"])
def head_fraction(request, monkeypatch):
    monkeypatch.setattr(head_truncation, "MIN_HEAD_FRACTION", request.param)


@pytest.mark.usefixtures("head_fraction")
@pytest.mark.parametrize(
    ("kind", "params"),
    [("ease", {}), ("sequence", {}), ("blend", {"trees": 10}), ("blend", {"trees": 10, "task": "next"})],
)
def test_tail_items_are_recommended_and_affect_lists(item_cycle, cycle_frame, kind, params):
    engine = rb.engine(kind, most_items=30, **params).fit(cycle_frame)
    history_length = cycle_frame.groupby("user").size().max()
    recommended_items = set()
    for position, item in enumerate(item_cycle.tolist()):
        actual = set(engine.recommend_for([item])["item"])
        co_rated_items = item_cycle.take(position + np.arange(1 - history_length, history_length), mode="wrap")
        assert len(actual & set(co_rated_items)) >= 7
        recommended_items |= actual
    assert recommended_items == set(item_cycle)


@pytest.mark.usefixtures("head_fraction")
@pytest.mark.parametrize("kind", ["ease", "sequence"])
def test_tail_contributions_sum_to_score(small_ratings, kind):
    engine = rb.engine(kind, most_items=30).fit(small_ratings)
    history = small_ratings.histories.take(np.array([0]))
    item_indices = np.setdiff1d(np.arange(small_ratings.n_items), history.csr_index.indices)
    actual = [engine.contributions(history, item_index).sum() for item_index in item_indices]
    np.testing.assert_allclose(actual, engine.score_block(history)[0, item_indices], atol=1e-5)


@pytest.mark.parametrize("name", ["sequence-most-items", "blend-most-items"])
def test_update_extends_format_1_engine_to_full_catalog(format_1_directory, name):
    engine = rb.load_engine(format_1_directory / f"{name}.recbook")
    tail_items = np.delete(engine.data.catalogue.ids, get_state(engine)["covered"]).tolist()

    def count_distinct_lists():
        return len({tuple(engine.recommend_for([item], n=4)["item"]) for item in tail_items})

    assert count_distinct_lists() == 1
    engine.update(from_columns([999], tail_items[:1], [5], [engine.data.timestamp.max() + 1]))
    assert engine.binary
    assert count_distinct_lists() > len(tail_items) / 2
