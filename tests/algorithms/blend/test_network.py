import numpy as np

from recbook.algorithms.blend.network import compute_logits, fit_network, normalize_features


def test_network_learns_an_interaction_of_features_of_any_scale_and_does_not_extrapolate():
    values = np.random.default_rng(0).standard_normal((6000, 5, 3), np.float32)
    targets = (values[:, :, 1] * values[:, :, 2]).argmax(axis=1)
    features, labels = values * np.float32([1, 1e-6, 1e9]), np.eye(5, dtype=np.float32)[targets]
    network = fit_network([(features[:5000].copy(), labels[:5000])], seed=0)
    logits, _ = compute_logits(network["weights"], normalize_features(network, features[5000:]))
    assert np.mean(logits.argmax(axis=1) == targets[5000:]) > 0.7  # A linear model gets about 0.3.
    large, larger = (normalize_features(network, np.full((1, 1, 3), value, np.float32)) for value in (1e12, 1e15))
    np.testing.assert_array_equal(large, larger)
