"""The network of `transformer` and its loss, as functions of a dict of tensors."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recbook.algorithms.neural.base import Tensors
from recbook.algorithms.neural.sparse_products import to_tensor
from recbook.algorithms.neural.tokens import FEATURE_COUNT, Tokens, concatenate_ranges

MASKED_LOGIT = -1e4
MASK_OFFSET_COUNT = 2**18
LAG_BIAS_SCALE = 4  # This multiplies the learning rate of the lag biases, which are far larger than other weights.

type Dropout = Callable[[Tensor], Tensor]


def create_dropout(rate: float, size: int, like: Tensor, rng: np.random.Generator) -> Dropout:
    """Create a dropout for tensors of `size` values. Its masks are slices of one pool: new ones are slow on a CPU."""
    pool = to_tensor((rng.random(size + MASK_OFFSET_COUNT, np.float32) >= rate) / np.float32(1 - rate), like)

    def apply_dropout(values: Tensor) -> Tensor:
        start = rng.integers(MASK_OFFSET_COUNT)
        return values * pool[start : start + size].view_as(values) if rate else values

    return apply_dropout


def encode_rows(tensors: Tensors, tokens: Tokens, rows: np.ndarray, dropout: Dropout = lambda values: values) -> Tensor:
    """Return the state after each token of `rows`, a matrix of token indices. Attention stays within a history."""
    embeddings, (row_count, length) = tensors["items"], rows.shape
    factor_count, knot_count = embeddings.shape[1], len(tensors["features"]) // FEATURE_COUNT
    items, positions, features = (
        to_tensor(array[rows], embeddings) for array in (tokens.items, tokens.positions, tokens.features)
    )
    # A feature's embedding is interpolated linearly between those of evenly spaced knots.
    distances = features[..., None] * (knot_count - 1) - torch.arange(knot_count, device=items.device)
    feature_embeddings = (1 - distances.abs()).relu().flatten(2) @ tensors["features"]
    states = dropout(functional.embedding(items, embeddings) * factor_count**0.5 + feature_embeddings)

    steps = torch.arange(length, device=items.device)
    lags = steps[:, None] - steps
    mask = torch.where((lags >= 0) & (lags <= positions[:, None, :, None]), 0.0, MASKED_LOGIT)
    for layer, lag_biases in enumerate(tensors["lag_biases"]):
        projections = functional.layer_norm(states, [factor_count]) @ tensors["query_key_value"][layer]
        queries, keys, values = projections.view(row_count, length, 3, lag_biases.shape[1], -1).permute(2, 0, 3, 1, 4)
        biases = LAG_BIAS_SCALE * functional.embedding(lags.clamp(min=0), lag_biases).permute(2, 0, 1)
        logits = (queries * queries.shape[-1] ** -0.5) @ keys.mT + biases + mask
        attended = (logits.softmax(-1) @ values).transpose(1, 2).flatten(2)
        states = states + dropout(attended @ tensors["attention_output"][layer])
        gates, hidden = (functional.layer_norm(states, [factor_count]) @ tensors["expansion"][layer]).chunk(2, -1)
        states = states + dropout((functional.silu(gates) * hidden) @ tensors["contraction"][layer])
    return functional.layer_norm(states, [factor_count], tensors["output_scales"])


def predict_next(tensors: Tensors, orders: list[Tokens], max_length: int) -> np.ndarray:
    """Return each item's log-probability of being next, averaged over `orders` of the same non-empty histories."""
    rows, embeddings = orders[0].select_latest(max_length), tensors["items"]
    seen = to_tensor(orders[0].users.astype(np.int64), embeddings), to_tensor(orders[0].items, embeddings)
    total = embeddings.new_full((len(rows), len(embeddings)), -np.inf)
    for tokens in orders:
        logits = functional.linear(encode_rows(tensors, tokens, rows)[:, -1], embeddings, tensors["item_biases"])
        logits[seen] = MASKED_LOGIT
        total = total.logaddexp(logits.log_softmax(1))
    return (total - np.log(len(orders))).cpu().numpy()


def compute_loss(
    tensors: Tensors,
    states: Tensor,
    tokens: Tokens,
    indices: np.ndarray,
    target_weights: np.ndarray,
    negatives: np.ndarray,
    probabilities: np.ndarray,
) -> Tensor:
    """Return the mean cross-entropy of the items after the tokens at `indices`, among the items not yet seen.

    The k-th next item has the weight `target_weights[k]`. The softmax has those items and `negatives`, each divided by
    its probability of being sampled, which keeps the estimate of the denominator unbiased.
    """
    embeddings, biases, target_count = tensors["items"], tensors["item_biases"], len(target_weights)
    target_indices = indices[:, None] + 1 + np.arange(target_count)
    last_indices = tokens.indptr[tokens.users[indices] + 1, None] - 1
    is_target = target_indices <= last_indices
    targets = to_tensor(tokens.items[np.minimum(target_indices, last_indices)], states)
    target_logits = (functional.embedding(targets, embeddings) * states[:, None]).sum(-1)
    target_logits = target_logits + functional.embedding(targets, biases[:, None])[..., 0]

    columns = to_tensor(negatives, states)
    negative_biases = biases.index_select(0, columns) - to_tensor(np.log(probabilities[negatives]), states)
    negative_logits = functional.linear(states, embeddings.index_select(0, columns), negative_biases)
    is_seen = _find_seen(tokens, indices, target_count, negatives, embeddings)
    # A masked logit has a probability of 0, and so no gradient: autograd need not record the masks.
    negative_logits.detach().masked_fill_(is_seen, MASKED_LOGIT)
    target_logits.detach().masked_fill_(to_tensor(~is_target, states), MASKED_LOGIT)
    log_probabilities = torch.cat([target_logits, negative_logits], 1).log_softmax(1)[:, :target_count]
    weights = (is_target * target_weights).astype(np.float32)
    return -(log_probabilities * to_tensor(weights / weights.sum(), states)).sum()


def _find_seen(tokens: Tokens, indices: np.ndarray, lead: int, items: np.ndarray, embeddings: Tensor) -> Tensor:
    """Return whether each of `items` is in the history of each token at `indices`, up to `lead` positions after it."""
    users, user_rows = np.unique(tokens.users[indices], return_inverse=True)
    counts, item_columns = tokens.indptr[users + 1] - tokens.indptr[users], np.full(len(embeddings), -1)
    item_columns[items] = np.arange(len(items))
    entries = concatenate_ranges(tokens.indptr[users], counts)
    rows, columns = np.repeat(np.arange(len(users)), counts), item_columns[tokens.items[entries]]
    is_listed = columns >= 0
    cells = to_tensor(rows[is_listed], embeddings), to_tensor(columns[is_listed], embeddings)
    positions = embeddings.new_full((len(users), len(items)), np.inf)
    positions[cells] = to_tensor(tokens.positions[entries[is_listed]].astype(np.float32), embeddings)
    limits = to_tensor((tokens.positions[indices, None] + lead).astype(np.float32), embeddings)
    return positions.index_select(0, to_tensor(user_rows, embeddings)) <= limits
