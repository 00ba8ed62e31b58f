import pytest

import recbook as rb
from recbook.online import make


def test_make_isolates_and_validates_overrides():
    assert make("topics-static-v1", noise=2).noise == 2 and make("topics-static-v1").noise == 0.5
    for name, overrides, message in [
        ("nowhere", {}, "topics-static-v1"),
        ("topics-static-v1", {"nosie": 1}, "nosie"),
        ("topics-static-v1", {"rating_frequency": 2}, "rating_frequency"),
        ("latent-static-v1", {"num_users": 5}, "pairs"),
        ("latent-static-v1", {"num_users": 10**8}, "memory"),
    ]:
        with pytest.raises(rb.InputError, match=message):
            make(name, **overrides)


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("topics-static-v1-small", "boredom_penalty"),
        ("topics-static-v1-small", "satiation_factor"),
        ("topics-static-v1-small", "satiation_noise"),
        ("topics-static-v1-small", "shift_weight"),
        ("latent-static-v1", "boredom_penalty"),
    ],
)
def test_make_rejects_ineffective_parameter(name, parameter):
    with pytest.raises(rb.InputError, match=f"{parameter} has no effect"):
        make(name, **{parameter: 0.5})


def test_zero_prerequisite_removes_dependent_presets():
    assert make("topics-dynamic-v1", memory_length=0).boredom_penalty == 0
    assert make("topics-satiation-v1", satiation_factor=0).satiation_noise == 0
    assert not make("topics-sensitization-v1", satiation_factor=0).switch_probability


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("topics-sensitization-v1", {"satiation_decay": 0.5}, "satiation_decay must be a pair"),
        ("topics-sensitization-v1", {"switch_probability": (0.1, 2)}, "switch_probability must be between"),
        ("topics-satiation-v1", {"satiation_decay": (0.1, 0.5)}, "Without switch_probability"),
    ],
)
def test_sensitization_requires_two_pairs(name, overrides, message):
    with pytest.raises(rb.InputError, match=message):
        make(name, **overrides)


@pytest.mark.parametrize(
    ("name", "shape"), [("beta-rank-lowdata-v1", (1000, 1700)), ("beta-rank-small-v1", (100, 170))]
)
def test_low_data_environment_has_one_online_user(name, shape):
    environment = make(name)
    users, items, ratings = environment.reset()
    assert (len(users), len(items), len(ratings), len(environment.online_users)) == (*shape, 0, 1)
    assert (environment.dimension, environment.known_mean) == (19, 0.98)
