"""Time order in `sequence` and `blend`."""

import numpy as np
import pytest

import recbook as rb
from recbook.algorithms.recency import apply_recency_decay
from recbook.data.columns import from_columns

SEQUENTIAL_ENGINES = [("sequence", {}), ("blend", {"trees": 10, "task": "next"})]


def test_recency_decay_averages_equal_timestamps():
    ratings = from_columns([1, 1, 1], [1, 2, 3], None, [9, 5, 9])
    actual = apply_recency_decay(ratings.histories, np.ones(3), decay=0.5, window=10)
    expected = [0.75, 0.25, 0.75]  # The two ratings at timestamp 9 each get the mean of 1 and 0.5.
    assert actual.tolist() == expected


@pytest.mark.parametrize(("kind", "params"), SEQUENTIAL_ENGINES)
def test_sequential_engine_outperforms_ease_on_next_item(kind, params):
    rng = np.random.default_rng(0)
    item_cycle = rng.permutation(100)
    users, steps = np.divmod(np.arange(200 * 12), 12)
    start_positions = rng.integers(100, size=200)
    ratings = from_columns(users, item_cycle.take(start_positions[users] + steps, mode="wrap"), None, steps)
    hit_rates = rb.compare(ratings, [rb.engine(kind, **params), "ease"], "last", metrics="HR@1").table["HR@1"]
    assert hit_rates[kind] > 0.9 > hit_rates["ease"]


@pytest.mark.parametrize("order_source", ["milliseconds", "rows"])
@pytest.mark.parametrize(("kind", "params"), SEQUENTIAL_ENGINES)
def test_sequential_engine_learns_order_without_distinct_seconds(item_cycle, cycle_frame, kind, params, order_source):
    if order_source == "rows":
        ratings = rb.load(cycle_frame[["user", "item"]], chronological=True)
    else:
        ratings = rb.load(cycle_frame.sample(frac=1, random_state=0))
    engine = rb.engine(kind, **params).fit(ratings)
    users = np.arange(ratings.n_users)
    expected = item_cycle.take(users + ratings.histories.counts, mode="wrap")
    assert np.mean(engine.recommend(users, n=1)["item"] == expected) > 0.9
    assert engine.recommend_for(item_cycle[:5].tolist(), n=1)["item"].tolist() == [item_cycle[5]]
