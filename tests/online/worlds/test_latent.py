import numpy as np

from recbook.online import LatentFactorBehavior, Schmit


def test_latent_values_include_drift_and_boredom(start_environment, show_slate):
    environment = start_environment(
        LatentFactorBehavior(4, 1, 6, 1.0, memory_length=2, affinity_change=0.25, boredom_penalty=2)
    )
    p, q = environment.user_factors[0].copy(), environment.item_factors
    show_slate(environment, 3)
    cosines = q @ q[3] / np.linalg.norm(q, axis=1) / np.linalg.norm(q[3])
    expected = (
        3 + environment.user_biases[0] + environment.item_biases + q @ (0.75 * p + 0.25 * q[3]) - np.maximum(cosines, 0)
    )
    np.testing.assert_allclose(environment.dense_ratings[0], expected)


def test_schmit_adds_scores_to_private_values(start_environment):
    environment = start_environment(Schmit(50, 4, 1.0, rank=3))
    slates, private_values = (
        np.tile(np.arange(4), (50, 1)),
        environment.user_factors[:, 3:] @ environment.item_factors[:, 3:].T,
    )
    ratings = environment.step(slates, np.zeros((50, 4)))[2]
    assert (ratings.item == private_values.argmax(axis=1)[ratings.user]).all()
    assert (environment.step(slates, 100 * (slates == 2))[2].item == 2).all()
