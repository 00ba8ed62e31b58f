import numpy as np
import pytest

from recbook.algorithms.blend.session_features import compute_session_features, fit_session_tables
from recbook.data.columns import from_columns

# After item 2 comes item 3 if item 0 preceded it, and item 4 if item 1 did.
RATINGS = from_columns([1, 1, 1, 1, 2, 2, 2], [0, 2, 3, 5, 1, 2, 4], None, range(7))
FOLLOWING_BY_CONTEXT, PRECEDING, NEXT_UNSEEN = 1, 3, 6  # feature indices


def compute_votes(history, weights, candidates):
    tables = fit_session_tables(RATINGS, np.eye(6, dtype=np.float32), seed=0)
    features = compute_session_features(
        tables, RATINGS.build_history(history), np.array(weights), np.array([candidates])
    )
    return [feature[0].tolist() for feature in features]


def test_votes_favor_the_sequence_with_the_same_context():
    votes = compute_votes([0, 2], [1, 1], candidates=[3, 4, 1])
    assert votes[NEXT_UNSEEN] == pytest.approx([0.5, 0.5, 0])
    assert votes[FOLLOWING_BY_CONTEXT] == pytest.approx([1 / 1.7, 0, 0])  # Item 5 gets the other 0.7.
    assert votes[PRECEDING] == pytest.approx([0, 0, 1])


def test_votes_skip_seen_items_and_stay_within_a_history():
    assert compute_votes([3, 2], [1, 1], candidates=[5, 4])[NEXT_UNSEEN] == pytest.approx([0.9 / 1.9, 1 / 1.9])
    assert compute_votes([5], [1], candidates=[1, 2])[NEXT_UNSEEN] == [0, 0]


def test_disliked_item_is_not_an_anchor():
    assert compute_votes([0, 1], [1, -1], candidates=[2, 3, 4])[0] == pytest.approx(np.array([1, 0.7, 0]) / 2.19)
