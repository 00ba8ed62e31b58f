"""The registry of RecLab's named environments."""

from recbook.online.worlds.base import ParameterValue, World
from recbook.online.worlds.beta_rank import BetaRank
from recbook.online.worlds.dataset_latent import DatasetLatentFactor
from recbook.online.worlds.latent import LatentFactorBehavior, Schmit
from recbook.online.worlds.topics import Topics
from recbook.validation import check_choice

_FREQUENCY = {"rating_frequency": 0.2, "num_init_ratings": 100_000}
_SIZE = _FREQUENCY | {"num_users": 1000, "num_items": 1700}
_TOPICS = _SIZE | {"num_topics": 19, "noise": 0.5}
_FACTORS = _FREQUENCY | {"latent_dim": 100, "noise": 0.5}
_LATENT = _FACTORS | {"num_users": 943, "num_items": 1682}
_SATIATION = _TOPICS | {"satiation_factor": 3, "satiation_decay": 0.5, "satiation_noise": 0.1}
_LOW_DATA = {"dimension": 19, "num_init_ratings": 0}

WORLDS: dict[str, tuple[type[World], dict[str, ParameterValue]]] = {
    "topics-static-v1": (Topics, _TOPICS),
    "topics-static-v1-small": (Topics, _TOPICS | {"num_users": 100, "num_items": 170, "num_init_ratings": 5000}),
    "topics-dynamic-v1": (
        Topics,
        _TOPICS | {"topic_change": 0.1, "memory_length": 5, "boredom_threshold": 2, "boredom_penalty": 1},
    ),
    "topics-satiation-v1": (Topics, _SATIATION),
    "topics-sensitization-v1": (
        Topics,
        _SATIATION | {"satiation_decay": (0.1, 0.5), "switch_probability": (0.05, 0.2)},
    ),
    "latent-static-v1": (LatentFactorBehavior, _LATENT),
    "latent-dynamic-v1": (
        LatentFactorBehavior,
        _LATENT | {"affinity_change": 0.2, "memory_length": 5, "boredom_threshold": 0, "boredom_penalty": 2},
    ),
    "ml-100k-v1": (DatasetLatentFactor, _FACTORS | {"data": "ml-100k"}),
    "latent-score-v1": (Schmit, _SIZE),
    "beta-rank-v1": (BetaRank, _SIZE | {"dimension": 19}),
    "beta-rank-lowdata-v1": (BetaRank, _SIZE | _LOW_DATA | {"rating_frequency": 0.001}),
    "beta-rank-small-v1": (BetaRank, _LOW_DATA | {"num_users": 100, "num_items": 170, "rating_frequency": 0.01}),
}


def make(name: str, **overrides: ParameterValue) -> World:
    """Create one of RecLab's named environments.

    Parameters
    ----------
    name : str
        A key of `WORLDS`, such as "topics-static-v1".
    **overrides
        Parameters of the environment's class. Setting a prerequisite such as `memory_length` to 0 also removes the
        preset values that depend on it, such as `boredom_penalty`.

    Returns
    -------
    World
        The environment. Call `reset` to start it.

    Raises
    ------
    InputError
        If `name` is unknown, or a parameter is unknown, out of range or without effect.
    """
    check_choice("environment", name, WORLDS)
    environment_class, presets = WORLDS[name]
    prerequisites = environment_class.parameter_prerequisites
    enabled_presets = {key: value for key, value in presets.items() if overrides.get(prerequisites.get(key, "")) != 0}
    return environment_class(**enabled_presets | overrides)
