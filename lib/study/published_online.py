"""Reference values from RecLab: mean online ratings over 500 top-1 steps, unless stated otherwise."""

RECLAB_MEANS = {
    "topics-static-v1": {"Random": (2.995, 0.018), "TopPop": (2.988, 0.018), "Perfect": (4.861, 0.004)},
    "topics-dynamic-v1": {"Random": (3.014, 0.018), "TopPop": (3.444, 0.076), "Perfect": (4.816, 0.001)},
    "latent-static-v1": {"Random": (2.987, 0.033), "TopPop": (3.886, 0.019), "Perfect": (4.502, 0.023)},
}
"""Measured by running RecLab 0.1.2: the mean, and its standard deviation over environment seeds."""

KRAUTH_TOPICS_DYNAMIC = {
    "Perfect": 4.816,
    "Bayesian MF": 4.631,
    "LLORMA": 4.587,
    "SGD MF": 4.519,
    "AutoRec": 4.357,
    "user kNN": 3.997,
    "TopPop": 3.581,
    "EASE": 3.210,
    "Random": 2.996,
}
"""From the notebooks of Krauth et al. (2020), which predate their paper."""

KRAUTH_CORRELATIONS = {"nDCG@20": 0.80, "RMSE": -0.80}
"""The correlation of each offline metric with the online rating, from the same notebooks."""
