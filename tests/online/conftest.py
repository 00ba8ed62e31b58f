import numpy as np
import pytest

from recbook.online import WORLDS, TopPop, make


@pytest.fixture(params=WORLDS)
def make_small_environment(request, small_ratings):
    """A factory for a small version of each named environment."""
    sizes = {"num_users": 30, "num_items": 40, "num_init_ratings": 200, "rating_frequency": 0.2}
    data = {"data": small_ratings} if "ml" in request.param else {}
    return lambda **overrides: make(request.param, **sizes | data | overrides)


@pytest.fixture
def start_environment():
    def start(environment):
        environment.reset()
        return environment

    return start


@pytest.fixture
def show_slate():
    """A function that shows one slate to all online users, and returns their ratings in order of user id."""

    def show(environment, slate):
        batch = environment.step(np.tile(slate, (len(environment.online_users), 1)))[2]
        return batch.rating[np.argsort(batch.user)]

    return show


@pytest.fixture
def run_loop():
    """A function that runs the online loop, and returns all new ratings."""

    def run(environment, recommender, step_count, n=1):
        recommender.reset(*environment.reset())
        values = []
        for _ in range(step_count):
            slates, _ = recommender.recommend(environment.online_users, n)
            first_pairs = zip(environment.online_users, slates[:2, 0].tolist(), strict=False)
            assert not any(pair in environment.ratings for pair in first_pairs)
            users, items, ratings, _ = environment.step(slates)
            recommender.update(users, items, ratings)
            values += ratings.rating.tolist()
        return np.array(values)

    return run


@pytest.fixture
def make_fitted_top_pop():
    """A factory for a `TopPop` whose users 0 to 1,999 have no ratings, and whose user -1 has rated every item."""

    def make_recommender(item_ratings, exploration="greedy"):
        recommender = TopPop(exploration)
        ratings = {(-1, item): (rating, []) for item, rating in enumerate(item_ratings)}
        recommender.reset(range(-1, 2000), range(len(item_ratings)), ratings)
        return recommender

    return make_recommender
