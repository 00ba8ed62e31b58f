import numpy as np
import pytest

from recbook import InputError
from recbook.ai316 import Environment


def test_rating_belongs_to_previous_query():
    environment = Environment(2, 0)
    response, episode = environment.reset(), environment.episode
    for _ in range(50):
        user, item = episode.user_vectors[response["next_user"]], episode.item_vectors[response["next_item"]]
        assert response["next_variables"][:4] == [*user[:2], *item[:2]]
        response = environment.predict(3)
        assert response["rating"] == 1 + sum(user @ item > cut for cut in (0.4751, 2.24, 3.76, 5.5249))


def test_episode_queries_each_pair_once():
    environment = Environment(1, 0, users=3, items=4, history=5)
    response = environment.reset()
    pairs = list(zip(response["user_history"], response["item_history"], strict=True))
    while response["next_user"] is not None:
        pairs.append((response["next_user"], response["next_item"]))
        response = environment.predict(3)
    assert len(pairs) == len(set(pairs)) == 12
    with pytest.raises(InputError, match="no queries left"):
        environment.predict(3)


def test_user_buys_each_item_once_at_its_price():
    environment = Environment(3, 0, users=2, items=3, history=0)
    state, purchases = environment.reset()["next_state"], []
    while state:
        response = environment.predict(0)
        assert len(state[0]) == 8 and response["reward"] in (0, state[0][2])
        purchases += [tuple(state[0][:2])] * (response["reward"] > 0)
        state = response["state"]
    assert sorted(purchases) == [(user, item) for user in range(2) for item in range(3)]


def test_random_policy_conversion_rate_matches_reports():
    environment = Environment(3, 0)
    actual = np.mean([np.array(environment.reset()["rewards_history"]) > 0 for _ in range(12)])
    assert actual == pytest.approx(0.28, abs=0.04)


@pytest.mark.parametrize(
    "settings",
    [{"env": 4}, {"users": 0}, {"items": 10**9}, {"history": 30_000}, {"noise": -1}, {"rank": 0}, {"seed": -1}],
)
def test_environment_error_names_invalid_setting(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Environment(**settings)
