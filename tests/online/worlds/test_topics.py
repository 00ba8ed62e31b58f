import numpy as np

from recbook.online import Topics, make


def test_boredom_applies_above_threshold_and_expires(start_environment, show_slate):
    environment = start_environment(
        Topics(2, 4, 20, num_init_ratings=60, memory_length=3, boredom_threshold=1, boredom_penalty=1)
    )
    item_a, item_b = (int(np.argmax(environment.item_topics == topic)) for topic in (0, 1))
    penalties = []
    for item in (item_a, item_a, item_a, item_b, item_b, item_a):
        penalties.append((environment.preferences[:, 0] - environment.dense_ratings[:, item_a]).mean())
        show_slate(environment, item)
    np.testing.assert_allclose(penalties, [0, 0, 1, 1, 1, 0], atol=1e-12)


def test_drift_stops_above_five_and_applies_to_initial_ratings(start_environment, show_slate):
    environment = start_environment(Topics(3, 50, 9, topic_change=0.2))
    previous, topic = environment.preferences.copy(), environment.item_topics[0]
    show_slate(environment, 0)
    expected = np.where(np.arange(3) == topic, 0.2, -0.1) * (previous[:, [topic]] <= 5)
    np.testing.assert_allclose(environment.preferences - previous, expected, atol=1e-12)
    single_topic = Topics(1, 50, 3, num_init_ratings=150, topic_change=0.01, memory_length=2)
    initial_preferences = start_environment(Topics(1, 50, 3)).preferences
    np.testing.assert_allclose(
        (start_environment(single_topic).preferences - initial_preferences)[initial_preferences < 4.9], 0.03
    )
    assert (single_topic.memory == -1).all()


def test_satiation_lowers_only_raters_ratings(start_environment):
    environment = start_environment(Topics(1, 2, 3, satiation_factor=3, satiation_decay=0.5))
    previous = environment.dense_ratings
    environment.step([0 if user == 0 else None for user in environment.online_users])
    np.testing.assert_allclose((environment.dense_ratings - previous)[:, 1], [-1.5, 0])


def test_shift_changes_fraction_of_users_on_schedule(start_environment, show_slate):
    environment = start_environment(
        Topics(2, 20, 5, shift_steps=2, shift_frequency=0.25, shift_weight=0.5, user_bias_type="normal")
    )
    previous, shifted_counts = environment.dense_ratings, []
    for _ in range(2):
        show_slate(environment, 0)
        shifted_counts.append((environment.dense_ratings != previous).any(axis=1).sum())
    assert shifted_counts == [0, 5]


def test_sensitization_chain_selects_decay(start_environment):
    sizes = {"num_users": 4000, "num_items": 6, "num_topics": 2, "num_init_ratings": 0, "rating_frequency": 1.0}
    environment = start_environment(make("topics-sensitization-v1", satiation_noise=0, **sizes))
    topic, transition_counts = environment.item_topics[0], np.zeros((2, 2))
    for _ in range(12):
        previous_states, previous_satiation = environment.sensitization[:, topic].copy(), environment.satiation.copy()
        environment.step(np.zeros(4000, int))
        states = environment.sensitization[:, topic]
        np.add.at(transition_counts, (previous_states, states), 1)
        expected = np.where(states, 0.5, 0.1)[:, None] * (previous_satiation + np.eye(2)[topic])
        np.testing.assert_allclose(environment.satiation, expected)
    switch_rates = transition_counts[[0, 1], [1, 0]] / transition_counts.sum(axis=1)
    np.testing.assert_allclose(switch_rates, [0.05, 0.2], rtol=0.1)
    assert not environment.sensitization[:, 1 - topic].any()
    expected_ratings = environment.preferences[:, topic] - 3 * environment.satiation[:, topic]
    np.testing.assert_allclose(environment.dense_ratings[:, 0], expected_ratings)
