"""CF-NADE: an autoregressive model of each item's ratings."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, override

import numpy as np
from scipy import sparse, special

from recbook.algorithms.neural.autoencoder import INPUT_OFFSET, ItemAutoencoder, select_entries
from recbook.algorithms.neural.base import Arrays, Tensors
from recbook.core.state import declare_engine
from recbook.data.ratings import Ratings
from recbook.validation import check_real

if TYPE_CHECKING:
    from torch import Tensor

LEVEL_COUNT = 5
# Slot 0 of a user has the weights that all levels share, and slot k those of level k alone. The small scales of the
# latter amount to a stronger penalty on them.
INPUT_SCALE, LEVEL_INPUT_SCALE, LEVEL_OUTPUT_SCALE = 0.4, 0.15, 0.2
LOGITS_BY_SLOT = np.c_[np.arange(LEVEL_COUNT), LEVEL_OUTPUT_SCALE * np.tri(LEVEL_COUNT)[:, 1:]].astype(np.float32)
MIN_LOG_PROBABILITY = -60  # This keeps the ordinal cost's sums of probabilities above 0.


@declare_engine
class CfNade(ItemAutoencoder):
    r"""A network that predicts each rating of an item from its other ratings: the kind `cf-nade`.

    Fitting needs the `neural` extra.

    Parameters
    ----------
    seed : int, default 0
        The random seed of the initial weights, the batches and the validation ratings.
    epochs : int, optional
        The number of passes over the ratings. The default is early stopping.
    update_epochs : int, default 2
        The number of passes in a warm-started `update`.
    learning_rate : float, default 0.003
        Adam's highest learning rate.
    device : {"cpu", "cuda"}, default "cpu"
        Where PyTorch runs. "cuda" needs a GPU.
    hidden_units : int, default 128
        The size of an item's code :math:`h`.
    regularization : float, optional
        The L2 penalty :math:`\lambda`. The default is proportional to the fourth root of the rating count.
    batch_size : int, optional
        The number of items in a batch. The default gives up to 8 batches an epoch.
    dropout : float, default 0.3
        The fraction of an item's ratings that a batch predicts from the others. It must be above 0.
    ordinal_weight : float, default 0.0
        The weight of the ordinal cost, in [0, 1]. The cross-entropy has the remaining weight.

    Attributes
    ----------
    weights : dict of ndarray
        The network's weights, by name.
    epoch_count : int
        The number of epochs in the last fit from scratch.

    Notes
    -----
    The rating scale has five evenly spaced levels :math:`k`. Training draws a random subset :math:`G` of an item's
    ratings, and predicts the others from it:

    .. math:: h_i = \tanh\Big(c + \sum_{u \in G} \sum_{k \le r_{ui}} W_{uk}\Big), \qquad
        p(r_{ui} = k) \propto \exp \sum_{j \le k} (b_{uj} + V_{uj} \cdot h_i)

    A prediction is the mean of :math:`p`, given all the item's ratings. The ordinal cost is the negative log-likelihood
    that the levels on each side of the rating rank in order of their distance from it.

    Unlike in the paper, :math:`W_{uk}` and :math:`V_{uk}` are a vector that all levels share plus a small one for the
    level, :math:`G` is a fixed fraction of the ratings, and the inputs are centered and damped as in `autorec`.

    References
    ----------
    Y. Zheng, B. Tang, W. Ding and H. Zhou (2016). A neural autoregressive approach to collaborative filtering. ICML.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("cf-nade", epochs=5).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.predict(1, [1, 3]).shape
    (2,)
    """

    learning_rate: float = 0.003
    dropout: float = 0.3
    ordinal_weight: float = 0.0

    slot_count: ClassVar = LEVEL_COUNT
    regularization_factor: ClassVar = 1.8

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_real("dropout", self.dropout, 0.01, 0.95)
        check_real("ordinal_weight", self.ordinal_weight, 0, 1)

    @override
    def initialize_weights(self, ratings: Ratings, rng: np.random.Generator) -> Arrays:
        log_counts = np.log1p(self._level_counts)
        biases = np.diff(log_counts, prepend=log_counts[0]) / LEVEL_OUTPUT_SCALE
        return super().initialize_weights(ratings, rng) | {"output_bias": np.tile(biases, ratings.n_users)}

    @override
    def encode_values(self, values: np.ndarray) -> np.ndarray:
        is_reached = np.clip(self._locate_values(values)[:, None] + 1 - np.arange(LEVEL_COUNT, dtype=np.float32), 0, 1)
        reached_fractions = self._level_counts[::-1].cumsum()[::-1] / self._level_counts.sum()
        inputs = LEVEL_INPUT_SCALE * (is_reached - reached_fractions.astype(np.float32))
        inputs[:, 0] = self.standardize_values(values) + INPUT_OFFSET
        return INPUT_SCALE * inputs

    @override
    def activate(self, preactivations: Tensor) -> Tensor:
        return preactivations.tanh()

    @override
    def compute_batch_loss(
        self, tensors: Tensors, codes: Tensor, batch: sparse.csr_array, is_dropped: np.ndarray, rng: np.random.Generator
    ) -> Tensor:
        targets = select_entries(batch, is_dropped)
        # The levels are the first axis, so that each operation is vectorized over the targets.
        logits = (codes.new_tensor(LOGITS_BY_SLOT) @ self.compute_outputs(tensors, codes, targets).T).log_softmax(0)
        # Random rounding keeps the mean of a rating that lies between two levels.
        levels = np.minimum(self._locate_values(targets.data) + rng.random(targets.nnz), LEVEL_COUNT - 1).astype(int)
        offsets = codes.new_tensor(np.arange(LEVEL_COUNT)[:, None] - levels)
        costs = -logits * (offsets == 0)
        if self.ordinal_weight:
            logits = logits.clamp(min=MIN_LOG_PROBABILITY)
            lower, upper = logits.exp().cumsum(0).log(), logits.exp().flip(0).cumsum(0).flip(0).log()
            costs = costs.lerp(
                (offsets <= 0) * (lower - logits) + (offsets >= 0) * (upper - logits), self.ordinal_weight
            )
        return costs.sum() / self.dropout

    @override
    def decode_outputs(self, outputs: np.ndarray) -> np.ndarray:
        return special.softmax(outputs @ LOGITS_BY_SLOT.T, axis=-1) @ self._levels

    @cached_property
    def _levels(self) -> np.ndarray:
        return np.linspace(self.training_values.min(), self.training_values.max(), LEVEL_COUNT, dtype=np.float32)

    @cached_property
    def _level_counts(self) -> np.ndarray:
        return np.bincount(np.rint(self._locate_values(self.training_values)).astype(int), minlength=LEVEL_COUNT)

    def _locate_values(self, values: np.ndarray) -> np.ndarray:
        """Return the fractional index of each value among the levels."""
        return (values - self._levels[0]) / (self._levels[-1] - self._levels[0] or 1) * (LEVEL_COUNT - 1)
