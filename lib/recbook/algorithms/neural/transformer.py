"""SASRec: next-item prediction by causal self-attention."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, override

import numpy as np

from recbook.algorithms.neural.base import Arrays, NeuralEngine, Tensors
from recbook.algorithms.neural.tokens import FEATURE_COUNT, Tokens, build_tokens, embed_cooccurrences
from recbook.algorithms.recency import apply_recency_decay, argsort_by_time
from recbook.algorithms.subsets import filter_histories
from recbook.algorithms.weighting import WeightedEngine, apply_popularity_prior
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.errors import InputError, import_extra
from recbook.validation import check_integer, check_real

if TYPE_CHECKING:
    from torch import Tensor

KNOT_COUNT = 16
TARGET_COUNT = 4
TIE_ORDER_COUNT = 8
MAX_FULL_SOFTMAX_SIZE, DEFAULT_NEGATIVE_COUNT = 2048, 1024
# The defaults at these numbers of ratings per item. Others are interpolated.
DENSITIES, DROPOUTS, LOOKAHEADS = (12, 60, 300), (0.5, 0.35, 0.15), (0.5, 0.4, 0.0)
MAX_VALIDATION_USERS = 3000
USERS_PER_BLOCK = 256
DISLIKE_SCALE, DISLIKE_DECAY, DISLIKE_WINDOW = 8.0, 0.8, 20


@declare_engine
class Transformer(NeuralEngine, WeightedEngine):
    r"""Causal self-attention over the time-ordered history (SASRec): the kind `transformer`.

    It needs the `neural` extra, and timestamps or data loaded with `chronological=True`.

    Parameters
    ----------
    seed : int, default 0
        The random seed of the initial weights, the batches and the validation ratings.
    epochs : int, optional
        The number of passes over the ratings. The default is early stopping.
    update_epochs : int, default 2
        The number of passes in a warm-started `update`.
    learning_rate : float, default 0.008
        Adam's highest learning rate.
    device : {"cpu", "cuda"}, default "cpu"
        Where PyTorch runs. "cuda" needs a GPU.
    binary : bool, default False
        Whether a dislike is part of the sequence, like any rating. By default it only lowers similar items' scores.
    factors : int, default 64
        The width of the embeddings and of the layers.
    layers, heads : int, default 2
        The number of attention layers, and of heads in each. `heads` must divide `factors`.
    max_length : int, default 64
        The number of latest items that the network reads.
    dropout : float, optional
        The dropout rate. The default is higher for data with few ratings per item.
    lookahead : float, optional
        The factor :math:`\gamma`, in [0, 0.95], by which a target's weight decreases with each step after the next.
    negatives : int, optional
        The approximate number of items in a batch's softmax, sampled by popularity. The catalog's size gives the full
        softmax, which is the default for up to 2,048 items. Otherwise the default is 1,024.
    batch_size : int, default 4096
        The number of positions in a batch.
    regularization : float, default 0.1
        The weight decay of AdamW.

    Attributes
    ----------
    weights : dict of ndarray
        The network's weights, by name.
    epoch_count : int
        The number of epochs in the last fit from scratch.

    Notes
    -----
    A token is the sum of the item's embedding :math:`e_i` and of embeddings of the rating, the position, the time since
    the previous rating, and the timestamp. The layers map the tokens up to position :math:`t` to a state :math:`h_t`.
    With :math:`S_t` as the items up to :math:`t`, the score is the logarithm of

    .. math:: p_t(i) = \frac{\exp(h_t \cdot e_i + b_i)}{\sum_{j \notin S_t} \exp(h_t \cdot e_j + b_j)}, \qquad
        L = -\sum_t \sum_{k=0}^{3} \gamma^k \log p_t(i_{t+1+k})

    Ratings with equal times are reshuffled in each epoch, and a score averages :math:`p` over 8 orders of them.

    References
    ----------
    W.-C. Kang and J. McAuley (2018). Self-attentive sequential recommendation. ICDM.

    A. Klenitskiy and A. Vasilev (2023). Turning dross into gold loss: is BERT4Rec really better than SASRec? RecSys.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("transformer", epochs=5).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.recommend_for([1, 3, 5], n=3)["rank"].tolist()
    [1, 2, 3]
    """

    binary: bool = False
    factors: int = 64
    layers: int = 2
    heads: int = 2
    max_length: int = 64
    dropout: float | None = None
    lookahead: float | None = None
    negatives: int | None = None
    batch_size: int = 4096
    regularization: float = 0.1

    feature_bounds: np.ndarray = declare_state("feature_bounds")

    has_decoupled_decay: ClassVar = True
    search: ClassVar = {"dropout": (0.0, 0.7), "lookahead": (0.0, 0.8), "binary": [False, True]}

    @override
    def validate_params(self) -> None:
        NeuralEngine.validate_params(self)
        WeightedEngine.validate_params(self)
        for name in ("factors", "layers", "heads", "max_length", "batch_size"):
            check_integer(name, getattr(self, name))
        if self.factors % self.heads:
            raise InputError(f"heads must divide factors; got heads={self.heads} and factors={self.factors}.")
        if self.negatives is not None:
            check_integer("negatives", self.negatives)
        for name in ("dropout", "lookahead"):
            if getattr(self, name) is not None:
                check_real(name, getattr(self, name), 0, 0.95)
        check_real("regularization", self.regularization)

    @override
    def count_weights(self, ratings: Ratings) -> int:
        """Include a batch's attention weights, which dominate for a large `max_length`."""
        attention_count = self.heads * self.max_length * max(min(self.batch_size, len(ratings)), self.max_length)
        return self.factors * ratings.n_items + self.layers * (7 * self.factors**2 + attention_count)

    @override
    def learn(self, ratings: Ratings) -> None:
        ratings.get_time_order("the transformer engine")
        features = build_tokens(ratings.histories, ratings).features
        self.feature_bounds = np.stack([features.min(axis=0), features.max(axis=0)])
        super().learn(ratings)

    @override
    def initialize_weights(self, ratings: Ratings, rng: np.random.Generator) -> Arrays:
        from recbook.algorithms.neural.attention import LAG_BIAS_SCALE

        size = self.factors
        shapes = {"query_key_value": (size, 3 * size), "attention_output": (size, size)}
        shapes |= {"expansion": (size, 2 * size), "contraction": (size, size)}
        weights = {name: rng.normal(0, 0.5 / size**0.5, (self.layers, *shape)) for name, shape in shapes.items()}
        # Attention starts as a power law of the lag, with another exponent for each head.
        lag_biases = -np.outer(np.log1p(np.arange(self.max_length)), np.linspace(1.5, 0.5, self.heads))
        random_vectors = rng.normal(0, size**-0.5, (ratings.n_items, size))
        return weights | {
            "items": 0.4 * embed_cooccurrences(self._build_tokens(ratings.histories), random_vectors),
            "item_biases": 0.7 * np.log1p(ratings.item_counts),
            "features": np.zeros((FEATURE_COUNT * KNOT_COUNT, size)),
            "lag_biases": np.tile(lag_biases / LAG_BIAS_SCALE, (self.layers, 1, 1)),
            "output_scales": np.ones(size),
        }

    @override
    def get_weight_decay(self, ratings: Ratings) -> float:
        return self.regularization

    @override
    def count_batches(self, ratings: Ratings) -> int:
        return max(1, math.ceil(_count_targets(ratings) / self.batch_size))

    @override
    def iter_losses(self, tensors: Tensors, ratings: Ratings, rng: np.random.Generator) -> Iterator[Tensor]:
        from recbook.algorithms.neural.attention import compute_loss, create_dropout, encode_rows

        tokens, batch_count = self._build_tokens(ratings.histories), self.count_batches(ratings)
        rows_per_batch = math.ceil(_count_targets(ratings) / batch_count / self.max_length)
        while not rows_per_batch:  # No history has two items, so the scores stay near the initial popularity.
            yield 0 * tensors["item_biases"].sum()
        rate, lookahead, negative_count = self._resolve_params(ratings)
        dropout = create_dropout(rate, rows_per_batch * self.max_length * self.factors, tensors["items"], rng)
        target_weights = lookahead ** np.arange(TARGET_COUNT if lookahead else 1)
        popularity = np.sqrt(ratings.item_counts + 1, dtype=np.float32)
        probabilities = np.minimum(popularity * (negative_count / popularity.sum()), 1)
        while True:
            if tokens.has_ties:
                tokens = tokens.reorder_ties(rng.random(len(tokens.items)))
            for rows in np.split(tokens.pack_rows(batch_count * rows_per_batch, self.max_length, rng), batch_count):
                states = encode_rows(tensors, tokens, rows, dropout).flatten(0, 1)
                negatives = np.flatnonzero(rng.random(ratings.n_items) < probabilities)
                yield compute_loss(tensors, states, tokens, rows.ravel(), target_weights, negatives, probabilities)

    @override
    def extend_weights(self, ratings: Ratings, earlier: Ratings) -> Arrays:
        """A new item starts with the mean embedding and the lowest bias."""
        weights, item_indices = dict(self.weights), ratings.catalogue.lookup(earlier.catalogue.ids)
        for name, default in (("items", weights["items"].mean(axis=0)), ("item_biases", weights["item_biases"].min())):
            weights[name] = np.repeat([default], ratings.n_items, axis=0)
            weights[name][item_indices] = self.weights[name]
        return weights

    @override
    def select_validation(self, ratings: Ratings, rng: np.random.Generator) -> np.ndarray:
        """Select the latest rating of up to half of the users. A random draw breaks ties."""
        histories = ratings.histories
        user_indices = rng.permutation(np.flatnonzero(histories.counts > 2))
        user_indices = user_indices[: min(len(user_indices) // 2, MAX_VALIDATION_USERS)]
        latest_entries = argsort_by_time(histories, rng)[histories.csr_index.indptr[user_indices + 1] - 1]
        return histories.csr_index.positions[latest_entries]

    @override
    def compute_validation_loss(self, tensors: Tensors, train: Ratings, validation: Ratings) -> float:
        """Return a smooth version of 1 / HR@10."""
        gains = []
        for start in range(0, len(validation), USERS_PER_BLOCK):
            rows = slice(start, start + USERS_PER_BLOCK)
            histories = train.histories.take(validation.user[rows])
            scores = self._compute_log_probabilities(tensors, histories, 1)
            target_scores = np.take_along_axis(scores, validation.item[rows, None], axis=1)
            gains.append(10 / (10 + (scores >= target_scores).sum(axis=1)))
        return float(1 / np.concatenate(gains).mean())

    @override
    def score(self, histories: Histories) -> np.ndarray:
        weights = self.compute_weights(histories)
        likes = filter_histories(histories, weights > 0)
        scores = self._compute_log_probabilities(self._tensors, likes, TIE_ORDER_COUNT)
        if (weights < 0).any():
            dislikes = apply_recency_decay(histories, np.minimum(weights, 0), DISLIKE_DECAY, DISLIKE_WINDOW)
            penalties = np.minimum(histories.build_matrix(dislikes) @ self._directions @ self._directions.T, 0)
            scores[likes.counts == 0] = 0
            scores += DISLIKE_SCALE * apply_popularity_prior(penalties, histories, weights, self.data.item_counts)
        return scores

    @override
    def likeness(self, item: int) -> np.ndarray:
        return self._directions @ self._directions[item]

    @cached_property
    def _directions(self) -> np.ndarray:
        centered = self.weights["items"] - self.weights["items"].mean(axis=0)
        return centered / np.maximum(np.linalg.norm(centered, axis=1, keepdims=True), 1e-12)

    @cached_property
    def _tensors(self) -> Tensors:
        torch = import_extra("torch", "neural")
        device = self.device if self.device == "cuda" and torch.cuda.is_available() else "cpu"
        return {name: torch.tensor(array, device=device) for name, array in self.weights.items()}

    def _compute_log_probabilities(self, tensors: Tensors, histories: Histories, order_count: int) -> np.ndarray:
        """Average the next item's distribution over orders of the ties. An empty history gets the popularity."""
        from recbook.algorithms.neural.attention import predict_next

        counts = self.data.item_counts + 1
        scores = np.tile(np.log(counts / counts.sum(), dtype=np.float32), (len(histories), 1))
        if len(rows := np.flatnonzero(histories.counts)):
            tokens = self._build_tokens(histories.take(rows))
            # The keys depend only on the item, so that a user's scores do not depend on the block.
            keys = np.random.default_rng(self.seed).random((order_count if tokens.has_ties else 1, histories.n_items))
            scores[rows] = predict_next(
                tensors, [tokens.reorder_ties(row[tokens.items]) for row in keys], self.max_length
            )
        return scores

    def _resolve_params(self, ratings: Ratings) -> tuple[float, float, float]:
        """Return `dropout`, `lookahead` and `negatives`. Few ratings for each item need more regularization."""
        log_density = math.log(len(ratings) / np.count_nonzero(ratings.item_counts))
        dropout, lookahead = (np.interp(log_density, np.log(DENSITIES), values) for values in (DROPOUTS, LOOKAHEADS))
        default_negative_count = ratings.n_items if ratings.n_items <= MAX_FULL_SOFTMAX_SIZE else DEFAULT_NEGATIVE_COUNT
        negative_count = self.negatives or default_negative_count
        return (
            float(dropout) if self.dropout is None else self.dropout,
            float(lookahead) if self.lookahead is None else self.lookahead,
            math.inf if negative_count >= ratings.n_items else negative_count,
        )

    def _build_tokens(self, histories: Histories) -> Tokens:
        return build_tokens(histories, self.data).normalize(self.feature_bounds)


def _count_targets(ratings: Ratings) -> int:
    return len(ratings) - int(np.count_nonzero(ratings.histories.counts))
