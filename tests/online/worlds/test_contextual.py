import numpy as np
import pytest
from scipy import sparse

import recbook as rb
from recbook.online import Contextual, PerfectRec, run_experiment

FEATURES, REWARDS = np.array([[1.0, 0], [0, 2], [3, 4]]), np.array([[0.0, 1], [1, 0], [0, 7]])


@pytest.mark.parametrize("convert", [np.ndarray.tolist, sparse.csr_matrix])
def test_each_step_shows_one_row_to_one_new_user(convert):
    environment = Contextual(convert(FEATURES), convert(REWARDS))
    users, items, ratings = environment.reset()
    assert (list(items), len(ratings), environment.scale) == ([0, 1], 0, (0, 7))
    for row in range(3):
        assert list(users) == list(environment.online_users) == [row]
        np.testing.assert_array_equal(environment.online_users[row], FEATURES[row])
        np.testing.assert_array_equal(environment.dense_ratings, REWARDS[: row + 1])
        users, items, ratings, _ = environment.step([[1]])
        assert list(ratings) == [(row, 1)] and ratings[row, 1][0] == REWARDS[row, 1] and not items
        np.testing.assert_array_equal(ratings[row, 1][1], FEATURES[row])
    with pytest.raises(rb.InputError, match="all are used"):
        environment.step([0])


def test_shuffle_permutes_rows_by_trial():
    table = run_experiment(Contextual(FEATURES, REWARDS, shuffle=True), PerfectRec(), steps=3, trials=6)
    orders = set(table.groupby("trial")["rating"].agg(tuple))
    assert len(orders) > 1 and all(sorted(order) == [1, 1, 7] for order in orders) and not table["regret"].any()


def test_invalid_input_is_rejected(start_environment):
    environment = start_environment(Contextual(FEATURES, REWARDS))
    for call, message in [
        (lambda: environment.step([[0, 1]]), "one item per step"),
        (lambda: environment.step([2]), "Unknown item 2"),
        (lambda: Contextual(FEATURES, REWARDS).online_users, "reset"),
        (lambda: Contextual(FEATURES, REWARDS[:2]), "equal row counts"),
        (lambda: Contextual(FEATURES[0], REWARDS), "features must be a non-empty matrix"),
        (lambda: Contextual("wiki10-31k", REWARDS), "matrix of numbers"),
        (lambda: Contextual(FEATURES, REWARDS * np.nan), "finite"),
    ]:
        with pytest.raises(rb.InputError, match=message):
            call()
    assert environment.steps == 0 and not environment.step([None])[2]
