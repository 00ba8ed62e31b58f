import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from recbook.numerics.top_n import count_ranks, select_top_unseen


@given(st.integers(0, 10**6), st.integers(1, 200), st.integers(1, 30), st.sampled_from([np.float32, np.float64]))
def test_top_n_and_ranks_match_full_sort(seed, n_items, n, dtype):
    rng = np.random.default_rng(seed)
    scores = rng.choice([-np.inf, -1e30, 0, 1, 2, 3.5], (1, n_items)).astype(dtype)
    is_seen, candidate_mask = rng.random(n_items) < 0.3, rng.random(n_items) < 0.7
    tie_break_ranks = rng.permutation(n_items).astype(np.int32)
    history = np.array([0, is_seen.sum()], np.int32), np.flatnonzero(is_seen).astype(np.int32)
    expected_order = [
        item for item in np.lexsort((tie_break_ranks, -scores[0])) if not is_seen[item] and scores[0, item] > -np.inf
    ]
    items, values = np.empty((1, n), np.int32), np.empty((1, n))
    assert select_top_unseen(scores, np.arange(n_items), *history, candidate_mask, tie_break_ranks, items, values)
    assert items[0].tolist() == ([item for item in expected_order if candidate_mask[item]] + [-1] * n)[:n]
    if expected_order:
        position, ranks = rng.integers(len(expected_order)), np.empty(1)
        count_ranks(
            scores,
            *history,
            np.array([0, 1], np.int32),
            np.array([expected_order[position]], np.int32),
            tie_break_ranks,
            ranks,
        )
        assert ranks[0] == position + 1
