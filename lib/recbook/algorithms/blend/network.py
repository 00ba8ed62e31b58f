"""The first stage of `blend`'s ranker: a network with one hidden layer, trained by a softmax over the candidates."""

from typing import TypedDict

import numpy as np

from recbook.numerics.parallel import limit_blas_threads

HIDDEN_UNIT_COUNT = 32
EPOCH_COUNT = 8
MAX_QUERIES_PER_BATCH = 64
MIN_BATCH_COUNT = 16
LEARNING_RATE = 0.005
WARMUP_STEP_COUNT = 20
PRIOR_QUERY_COUNT = 5000  # The weight decay is this divided by the number of queries.
SAMPLE_QUERY_COUNT = 2000

type Examples = tuple[np.ndarray, np.ndarray]  # features and labels, with one row for each query


class Network(TypedDict):
    """The transformation of each feature, and the weights. The keys are part of the file format."""

    scales: np.ndarray
    bounds: np.ndarray  # the range of the transformed features in training, so that the network never extrapolates
    means: np.ndarray
    stds: np.ndarray
    weights: list[np.ndarray]  # hidden weights, hidden biases, output weights, and the weights of a linear term


def fit_network(blocks: list[Examples], seed: int) -> Network:
    """Minimize the cross-entropy of the labels by AdamW. The features in `blocks` are normalized in place."""
    rng, query_count = np.random.default_rng(seed), sum(len(labels) for _, labels in blocks)
    sample = np.concatenate([features[:: query_count // SAMPLE_QUERY_COUNT + 1] for features, _ in blocks])
    sample = sample.reshape(-1, sample.shape[2])
    scales = (2 / np.maximum(np.abs(sample).mean(axis=0, dtype=np.float64), 1e-12)).astype(np.float32)
    sample = _compress_features(sample, scales)
    feature_count, bounds = len(scales), np.stack([sample.min(axis=0), sample.max(axis=0)])
    weights = [
        rng.standard_normal((feature_count, HIDDEN_UNIT_COUNT), np.float32) / (2 * feature_count**0.5),
        np.zeros(HIDDEN_UNIT_COUNT, np.float32),
        rng.standard_normal(HIDDEN_UNIT_COUNT, np.float32) / 10,
        np.eye(1, feature_count, dtype=np.float32)[0],  # Training starts from feature 0, the initial score.
    ]
    means, stds = (statistic(sample, 0, np.float64).astype(np.float32) for statistic in (np.mean, np.std))
    network = Network(scales=scales, bounds=bounds, means=means, stds=stds + 1e-3, weights=weights)
    for features, _ in blocks:
        features[:] = normalize_features(network, features)
    batch_size = min(MAX_QUERIES_PER_BATCH, query_count // MIN_BATCH_COUNT)
    batches = [
        batch
        for block in blocks
        for batch in zip(*(np.array_split(part, -(-len(part) // batch_size)) for part in block), strict=True)
    ]
    order = np.concatenate([rng.permutation(len(batches)) for _ in range(EPOCH_COUNT)])
    moments = [np.zeros((2, *weight.shape), np.float32) for weight in weights]
    weight_decay = min(PRIOR_QUERY_COUNT / query_count, 5)
    with limit_blas_threads():
        for step, batch_index in enumerate(order.tolist()):
            rate = LEARNING_RATE * min((step + 1) / WARMUP_STEP_COUNT, 1) * (1 - step / len(order))
            gradients = _compute_gradients(weights, *batches[batch_index])
            for weight, (mean, square), gradient in zip(weights, moments, gradients, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                weight -= rate * (mean / (np.sqrt(square / (1 - 0.99 ** (step + 1))) + 1e-6) + weight_decay * weight)
    return network


def normalize_features(network: Network, features: np.ndarray) -> np.ndarray:
    """Map heavy-tailed features of any scale to values with mean 0 and variance 1 in training."""
    values = _compress_features(features, network["scales"])
    np.clip(values, *network["bounds"], out=values)
    values -= network["means"]
    values /= network["stds"]
    return values


def compute_logits(weights: list[np.ndarray], features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the logit of each candidate, and the hidden activations, for normalized `features`."""
    hidden_weights, biases, output_weights, linear_weights = weights
    rows = features.reshape(-1, features.shape[2])
    activations = np.maximum(rows @ hidden_weights + biases, 0)
    return (activations @ output_weights + rows @ linear_weights).reshape(features.shape[:2]), activations


def _compress_features(features: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.copysign(np.log(1 + np.abs(features) * scales), features)


def _compute_gradients(weights: list[np.ndarray], features: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    logits, activations = compute_logits(weights, features)
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    errors = (exponentials * (labels.sum(axis=1) / exponentials.sum(axis=1))[:, None] - labels).ravel()
    rows, hidden_errors = features.reshape(-1, features.shape[2]), (activations > 0) * errors[:, None]
    hidden_gradients = rows.T @ hidden_errors * weights[2], hidden_errors.sum(axis=0) * weights[2]
    return [*hidden_gradients, errors @ activations, errors @ rows]
