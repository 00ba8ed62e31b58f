"""AutoRec: an autoencoder of each item's ratings."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.neural.autoencoder import INPUT_OFFSET, ItemAutoencoder
from recbook.algorithms.neural.base import Tensors
from recbook.core.state import declare_engine

if TYPE_CHECKING:
    from torch import Tensor


@declare_engine
class AutoRec(ItemAutoencoder):
    r"""An autoencoder that reconstructs each item's ratings: the kind `autorec`. Fitting needs the `neural` extra.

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
    hidden_units : int, default 128
        The size of an item's code :math:`h`.
    regularization : float, optional
        The L2 penalty :math:`\lambda`. The default is proportional to the fourth root of the rating count.
    batch_size : int, optional
        The number of items in a batch. The default gives up to 8 batches an epoch.
    dropout : float, default 0.4
        The fraction of the input ratings that each batch omits.

    Attributes
    ----------
    weights : dict of ndarray
        The network's weights, by name.
    epoch_count : int
        The number of epochs in the last fit from scratch.

    Notes
    -----
    :math:`z_{ui}` is a standardized rating, :math:`n_i` the item's rating count, and :math:`\sigma` the logistic
    function. Both sums are over ratings:

    .. math:: h_i = \sigma\Big(c + (1 + n_i / 100)^{-1/2} \sum_u (z_{ui} + 1) V_u\Big) - \tfrac12, \qquad
        L = \sum_{u,i} (z_{ui} - b_u - W_u \cdot h_i)^2 + \tfrac{\lambda}{2} (\|V\|^2 + \|W\|^2)

    The paper lacks the standardization, the damping by :math:`n_i` and the centered codes, which speed up training.

    References
    ----------
    S. Sedhain, A. K. Menon, S. Sanner and L. Xie (2015). AutoRec: autoencoders meet collaborative filtering. WWW.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("autorec", epochs=5).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.predict(1, [1, 3]).shape
    (2,)
    """

    regularization_factor: ClassVar = 2.6

    @override
    def encode_values(self, values: np.ndarray) -> np.ndarray:
        return self.standardize_values(values)[:, None] + INPUT_OFFSET

    @override
    def activate(self, preactivations: Tensor) -> Tensor:
        return preactivations.sigmoid() - 0.5

    @override
    def compute_batch_loss(
        self, tensors: Tensors, codes: Tensor, batch: sparse.csr_array, is_dropped: np.ndarray, rng: np.random.Generator
    ) -> Tensor:
        targets = codes.new_tensor(self.standardize_values(batch.data))
        return (self.compute_outputs(tensors, codes, batch)[:, 0] - targets).square().sum()

    @override
    def decode_outputs(self, outputs: np.ndarray) -> np.ndarray:
        mean, std = self.moments
        return mean + std * outputs[..., 0]
