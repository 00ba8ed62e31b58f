import pytest

from recbook.ai316 import Environment
from recbook.ai316.messages import ResponseParser


@pytest.mark.parametrize("removed_field", ["reward_history", "rewards_history"])
def test_parser_accepts_both_reward_field_names(removed_field):
    response = Environment(3, 0).reset()
    rewards = response.pop(removed_field)
    assert ResponseParser(response).outcomes.tolist() == rewards
