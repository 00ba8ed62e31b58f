"""An environment with topic preferences, preference drift, boredom, satiation and preference shifts."""

from typing import ClassVar, override

import numpy as np

from recbook.data.id_map import to_sequence
from recbook.errors import InputError
from recbook.online.worlds.activity import floor_product
from recbook.online.worlds.base import ParameterValue, State, World
from recbook.validation import check_choice, check_integer, check_real

BIAS_SAMPLERS = {
    "none": lambda rng, size: np.zeros(size),
    "normal": lambda rng, size: rng.normal(0, 0.5, size),
    "power": lambda rng, size: 1 - rng.power(5, size),
}


def _check_pair(name: str, values: object) -> tuple[float, ...]:
    if len(to_sequence(values)) != 2:
        raise InputError(f"{name} must be a pair of numbers; got {values!r}.")
    return tuple(check_real(name, value, 0, 1) for value in to_sequence(values))


class Topics(World):
    r"""An environment where each item has one topic, and each user a preference per topic (Krauth et al. 2020).

    Parameters
    ----------
    num_topics : int
        The number of topics.
    num_users, num_items : int
        The initial numbers of users and items.
    rating_frequency : float, default=1.0
        The fraction of the users who are online in each step.
    num_init_ratings : int, default=0
        The number of initial ratings.
    noise : float, default=0.0
        The standard deviation of the rating noise.
    topic_change : float, default=0.0
        After a rating, a preference of at most 5 for its topic increases by this amount. The other preferences
        decrease by the same amount in total.
    memory_length : int, default=0
        The number of recent items that cause boredom.
    boredom_threshold : float, default=0
        The number :math:`\tau` of recent items of one topic above which a user is bored. Requires `memory_length`.
    boredom_penalty : float, default=0.0
        The penalty :math:`\beta` for boredom. Requires `memory_length`.
    satiation_factor : float, default=0.0
        The weight :math:`\alpha` of satiation. Requires `satiation_decay` or `satiation_noise`.
    satiation_decay : float or pair of floats, default=0.0
        The fraction :math:`\gamma` of the satiation that remains after each rating. Requires `satiation_factor`. A pair
        has one value for each sensitization state, and requires `switch_probability`.
    satiation_noise : float, default=0.0
        The standard deviation of the noise :math:`\epsilon` in the satiation. Requires `satiation_factor`.
    shift_steps : int, default=1
        The number of steps between preference shifts. Requires `shift_frequency`.
    shift_frequency : float, default=0.0
        The fraction of the users whose preferences and bias are redrawn in a shift.
    shift_weight : float, default=0.0
        The weight of the previous values in a shift. Requires `shift_frequency`.
    user_bias_type, item_bias_type : {"none", "normal", "power"}, default="none"
        The distributions of the biases.
    switch_probability : pair of floats, optional
        The probabilities that sensitization state 0 becomes 1, and that 1 becomes 0. Requires two satiation decays.
    **kwargs
        The other parameters of `World`.

    Notes
    -----
    The preferences :math:`P_{uk}` are uniform on [0.5, 5.5]. If item :math:`i` has topic :math:`k`, as do
    :math:`c_{uk}` of the user's recent items, the true rating is

    .. math:: P_{uk} + b_u + b_i - \alpha S_{uk} - \beta \, [c_{uk} > \tau].

    After a rating, the satiation becomes :math:`S_u \leftarrow \gamma (S_u + e_k) + \epsilon`, where :math:`e_k` is
    the one-hot vector of the topic. With sensitization, each user has a state for each topic, initially 0. A rating
    first advances the state of its topic, which then selects :math:`\gamma`.
    """

    parameter_prerequisites: ClassVar[dict[str, str]] = {
        "boredom_penalty": "memory_length",
        "boredom_threshold": "memory_length",
        "satiation_decay": "satiation_factor",
        "satiation_noise": "satiation_factor",
        "switch_probability": "satiation_factor",
        "shift_steps": "shift_frequency",
        "shift_weight": "shift_frequency",
    }

    preferences: np.ndarray
    satiation: np.ndarray
    sensitization: np.ndarray
    user_biases: np.ndarray
    item_topics: np.ndarray
    item_biases: np.ndarray

    def __init__(
        self,
        num_topics: int,
        num_users: int,
        num_items: int,
        rating_frequency: float = 1.0,
        num_init_ratings: int = 0,
        noise: float = 0.0,
        topic_change: float = 0.0,
        memory_length: int = 0,
        boredom_threshold: float = 0,
        boredom_penalty: float = 0.0,
        satiation_factor: float = 0.0,
        satiation_decay: float | tuple[float, float] = 0.0,
        satiation_noise: float = 0.0,
        shift_steps: int = 1,
        shift_frequency: float = 0.0,
        shift_weight: float = 0.0,
        user_bias_type: str = "none",
        item_bias_type: str = "none",
        *,
        switch_probability: tuple[float, float] | None = None,
        **kwargs: ParameterValue,
    ) -> None:
        super().__init__(num_users, num_items, rating_frequency, num_init_ratings, noise, memory_length, **kwargs)
        self.num_topics = check_integer("num_topics", num_topics)
        self.topic_change = check_real("topic_change", topic_change)
        self.boredom_threshold = check_real("boredom_threshold", boredom_threshold)
        self.boredom_penalty = check_real("boredom_penalty", boredom_penalty)
        self.satiation_factor = check_real("satiation_factor", satiation_factor)
        self.satiation_decay: float | tuple[float, ...]
        if switch_probability is not None:
            self.switch_probability = _check_pair("switch_probability", switch_probability)
            self.satiation_decay = _check_pair("With switch_probability, satiation_decay", satiation_decay)
        else:
            self.switch_probability = ()
            self.satiation_decay = check_real("Without switch_probability, satiation_decay", satiation_decay, 0, 1)
        self.satiation_noise = check_real("satiation_noise", satiation_noise)
        self.shift_steps = check_integer("shift_steps", shift_steps)
        self.shift_frequency = check_real("shift_frequency", shift_frequency, 0, 1)
        self.shift_weight = check_real("shift_weight", shift_weight, 0, 1)
        check_choice("user_bias_type", user_bias_type, BIAS_SAMPLERS)
        check_choice("item_bias_type", item_bias_type, BIAS_SAMPLERS)
        self.user_bias_type, self.item_bias_type = user_bias_type, item_bias_type
        self._check_parameter_prerequisites(shift_steps=1, switch_probability=())
        if satiation_factor and not (satiation_decay or satiation_noise):
            raise InputError("satiation_factor has no effect while satiation_decay is 0. Set satiation_decay.")

    @override
    def new_users(self, ids: np.ndarray) -> State:
        return {
            "preferences": self.rng.uniform(0.5, 5.5, (len(ids), self.num_topics)),
            "satiation": np.zeros((len(ids), self.num_topics)),
            "sensitization": np.zeros((len(ids), self.num_topics), int),
            "user_biases": BIAS_SAMPLERS[self.user_bias_type](self.rng, len(ids)),
        }

    @override
    def new_items(self, ids: np.ndarray) -> State:
        topics = self.rng.integers(self.num_topics, size=len(ids))
        return {"item_topics": topics, "item_biases": BIAS_SAMPLERS[self.item_bias_type](self.rng, len(ids))}

    @override
    def value(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        user_ids, offsets = users[:, 0], self.num_topics * np.arange(len(users))[:, None]
        topic_values = self.preferences[user_ids] - self.satiation_factor * self.satiation[user_ids]
        topic_values += self.user_biases[users]
        if self.boredom_penalty:
            memory = self.memory[user_ids]
            counts = np.bincount((offsets + self.item_topics[memory])[memory >= 0], minlength=topic_values.size)
            topic_values -= self.boredom_penalty * (counts.reshape(topic_values.shape) > self.boredom_threshold)
        return topic_values.take(offsets + self.item_topics[items]) + self.item_biases[items]

    @override
    def react(self, users: np.ndarray, items: np.ndarray) -> None:
        topics = self.item_topics[items]
        one_hot = topics[:, None] == np.arange(self.num_topics)
        if self.satiation_factor:
            noise = self.rng.normal(0, self.satiation_noise, one_hot.shape)
            decay = self._advance_sensitization(users, topics) if self.switch_probability else self.satiation_decay
            self.satiation[users] = np.reshape(decay, (-1, 1)) * (self.satiation[users] + one_hot) + noise
        if self.topic_change:
            change = self.topic_change * np.where(one_hot, 1, -1 / max(self.num_topics - 1, 1))
            self.preferences[users] += change * (self.preferences[users, topics] <= 5)[:, None]

    @override
    def evolve(self) -> None:
        if self.shift_frequency and self.steps % self.shift_steps == 0:
            n_users = len(self.preferences)
            user_ids = self.rng.choice(n_users, floor_product(self.shift_frequency, n_users), replace=False)
            new_state = self.new_users(user_ids)
            for name in ("preferences", "user_biases"):
                state = getattr(self, name)
                state[user_ids] = self.shift_weight * state[user_ids] + (1 - self.shift_weight) * new_state[name]

    def _advance_sensitization(self, users: np.ndarray, topics: np.ndarray) -> np.ndarray:
        """Run one transition of each (user, topic) chain, and return the decays of the new states."""
        states = self.sensitization[users, topics]
        states ^= self.rng.random(len(users)) < np.take(self.switch_probability, states)
        self.sensitization[users, topics] = states
        return np.take(self.satiation_decay, states)
