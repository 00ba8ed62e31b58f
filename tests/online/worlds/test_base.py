import copy

import numpy as np
import pytest

import recbook as rb
from recbook.online import (
    Topics,
    World,
)


def test_step_handles_slates_and_arrivals(make_small_environment):
    environment = make_small_environment(user_arrivals=0.5, item_arrivals=2)
    users, items, ratings = environment.reset()
    assert (len(users), len(items), len(dict(ratings))) == (30, 40, 200)
    for _ in range(4):
        online = list(environment.online_users)
        slate = np.arange(len(environment.items))[-3:]
        users, items, ratings, info = environment.step(np.tile(slate, (len(online), 1)))
        assert {user for user, _ in ratings} <= set(online) and len(set(ratings.user)) == len(ratings) > 0
        assert (ratings.item == slate[info["places"]]).all()
        assert environment.scale[0] <= ratings.rating.min() and ratings.rating.max() <= environment.scale[1]
    assert (list(users), list(items), environment.dense_ratings.shape) == ([31], [46, 47], (32, 48))


def test_seed_determines_all_draws_after_reset(make_small_environment, show_slate):
    def run_steps(environment):
        initial = environment.reset()[2]
        return initial.rating.tolist(), [show_slate(environment, [step, 20]).tolist() for step in range(5)]

    environment = make_small_environment(seed=3, user_dist_choice="lognormal")
    expected = run_steps(environment)
    assert run_steps(environment) == expected
    environment.seed((3, 4))
    assert run_steps(environment)[0] == expected[0] and run_steps(environment)[1] != expected[1]
    environment.seed(4)
    assert run_steps(environment)[0] != expected[0]


def test_dense_ratings_equal_rated_values(make_small_environment, start_environment):
    environment = start_environment(make_small_environment(rating_frequency=1.0))
    for item in (1, 2, 3, 4, 5):
        dense = environment.dense_ratings
        _, _, ratings, info = environment.step(np.full(30, item))
        np.testing.assert_allclose(info["values"], dense[ratings.user, ratings.item])


@pytest.mark.parametrize(
    "recommendations",
    [[0, 1], [0, 1, -1], [0, 1, 9], [0, 1, 1.5], [0, 1, np.nan], ["a"] * 3, [[0], [1, 2], [3]], [[]] * 3, 1, None],
)
def test_invalid_step_preserves_state(recommendations, start_environment, show_slate):
    environment = start_environment(Topics(2, 3, 9, noise=1, topic_change=0.3, memory_length=2))
    reference = copy.deepcopy(environment)
    with pytest.raises(rb.InputError):
        environment.step(recommendations)
    assert len(environment.ratings) == 0
    assert (show_slate(environment, [[1, 2]]) == show_slate(reference, [[1, 2]])).all() and (
        environment.dense_ratings == reference.dense_ratings
    ).all()


def test_environment_requires_reset():
    environment = Topics(2, 3, 9)
    for call in (
        lambda: environment.step([0, 1, 2]),
        lambda: environment.online_users,
        lambda: environment.dense_ratings,
    ):
        with pytest.raises(rb.InputError, match="reset"):
            call()


def test_returned_arrays_do_not_alias_state(start_environment):
    environment = start_environment(Topics(2, 3, 9))
    dense, online = environment.dense_ratings, environment.online_users
    previous = dense.copy()
    _, _, ratings, info = environment.step([0, 1, None])
    dense[:], info["values"][:] = 0, 0
    assert (environment.dense_ratings == previous).all() and len(ratings) == 2
    assert not online.ids.flags.writeable and not ratings.rating.flags.writeable


def test_users_select_best_item_without_noise(start_environment, show_slate):
    environment = start_environment(Topics(5, 20, 30))
    np.testing.assert_allclose(
        show_slate(environment, np.arange(8)), environment.dense_ratings[:, :8].max(axis=1).clip(1, 5)
    )


def test_online_users_and_noise_ignore_recommendations(start_environment):
    first_environment, second_environment = (
        start_environment(Topics(3, 40, 9, 0.29, noise=0.1, user_dist_choice="powerlaw")) for _ in range(2)
    )
    first_environment.scale = second_environment.scale = (-9, 9)
    for _ in range(3):
        assert (
            list(first_environment.online_users) == list(second_environment.online_users())
            and len(first_environment.online_users) == 11
        )
        first, second = first_environment.step([0] * 11), second_environment.step([[None, None]] + [[1, 2]] * 10)
        np.testing.assert_allclose((first[2].rating - first[3]["values"])[1:], second[2].rating - second[3]["values"])


def test_nonuniform_activity_skews_rating_counts():
    def compute_count_std(distribution):
        return np.bincount(
            Topics(2, 100, 200, num_init_ratings=3000, user_dist_choice=distribution).reset()[2].user
        ).std()

    assert min(compute_count_std("lognormal"), compute_count_std("powerlaw")) > 3 * compute_count_std("uniform")


def test_reset_exposes_only_features():
    class FeatureEnvironment(World):
        def new_items(self, ids):
            return {"item_features": ids[:, None] * [1.0, 2.0], "hidden_state": ids}

    users, items, _ = FeatureEnvironment(2, 3).reset()
    assert items[2].tolist() == [2, 4] and users[1].size == 0 and 3 not in items
