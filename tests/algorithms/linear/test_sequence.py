from dataclasses import replace

import numpy as np
import pytest

import recbook as rb
from recbook.algorithms.linear.sequence import BACKWARD_WEIGHT
from recbook.data.columns import from_columns


@pytest.mark.parametrize("most_items", [4, 1], ids=["dense", "sparse"])
def test_sequence_matches_ridge_regression(most_items):
    ratings = from_columns([1] * 4 + [2] * 3, [0, 2, 1, 3, 3, 0, 2], None, range(7))
    prefixes, targets = [], []
    for history in ([0, 2, 1, 3], [3, 0, 2]):
        for length in range(1, len(history)):
            prefixes.append(np.bincount(history[:length], 0.7 ** np.arange(length)[::-1], 4))
            targets.append(np.eye(4)[history[length]])
    design = np.array(prefixes)
    gram, transitions = design.T @ design + 2 * np.eye(4), design.T @ targets
    engine = rb.engine("sequence", decay=0.7, lookahead=0, regularization=2, most_items=most_items).fit(ratings)
    if most_items == 4:
        assert np.allclose(engine.head_weights, np.linalg.solve(gram, transitions), atol=1e-6)
        return
    for item_index, moments in enumerate((transitions + BACKWARD_WEIGHT * transitions.T).T):
        neighbors = np.flatnonzero(moments)
        expected = np.linalg.solve(gram[np.ix_(neighbors, neighbors)], moments[neighbors])
        assert np.allclose(engine.tail_weights.toarray()[neighbors, item_index], expected, atol=5e-3)


def test_sequence_requires_timestamps(small_ratings):
    with pytest.raises(rb.NotApplicable, match="no timestamps"):
        rb.engine("sequence").fit(replace(small_ratings, timestamp=None))
