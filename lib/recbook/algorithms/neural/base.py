"""The base class of the neural engines: parameters, fitted weights and the hooks that `training` calls."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, override

import numpy as np

from recbook.core.engine import Engine
from recbook.core.state import declare_engine, declare_state
from recbook.data.ratings import Ratings
from recbook.numerics.devices import DEVICES, use_device
from recbook.numerics.memory import check_available_memory
from recbook.validation import check_choice, check_integer, check_real

if TYPE_CHECKING:
    from torch import Tensor

type Arrays = dict[str, np.ndarray]
type Tensors = dict[str, Tensor]

MAX_WARM_START_GROWTH = 1.25  # An update fits from scratch if the rating count has grown by more since the last fit.
WEIGHT_COPY_COUNT = 7  # the initial, current, averaged and best weights, the gradients and Adam's two moments


@declare_engine
class NeuralEngine(Engine):
    """An engine whose `weights` are trained by gradient descent on `device`, and stored as numpy arrays."""

    epochs: int | None = None
    update_epochs: int = 2
    learning_rate: float = 0.008
    device: str = "cpu"

    weights: Arrays = declare_state("weights")
    epoch_count: int = declare_state("epoch_count")
    full_fit_rating_count: int = declare_state("full_fit_rating_count")

    has_decoupled_decay: ClassVar[bool] = False

    @override
    def validate_params(self) -> None:
        if self.epochs is not None:
            check_integer("epochs", self.epochs)
        check_integer("update_epochs", self.update_epochs)
        check_real("learning_rate", self.learning_rate, 1e-9, 1)
        check_choice("device", self.device, DEVICES)

    def count_weights(self, ratings: Ratings) -> int:
        """Return the approximate number of weights, for the memory check."""
        raise NotImplementedError

    def initialize_weights(self, ratings: Ratings, rng: np.random.Generator) -> Arrays:
        """Return the initial weights."""
        raise NotImplementedError

    def extend_weights(self, ratings: Ratings, earlier: Ratings) -> Arrays:
        """Return the fitted weights, with rows for the users or items that `earlier` lacks."""
        raise NotImplementedError

    def get_weight_decay(self, ratings: Ratings) -> float:
        """Return the optimizer's weight decay, which applies to all weights but vectors."""
        raise NotImplementedError

    def count_batches(self, ratings: Ratings) -> int:
        """Return the number of batches in an epoch."""
        raise NotImplementedError

    def iter_losses(self, tensors: Tensors, ratings: Ratings, rng: np.random.Generator) -> Iterator[Tensor]:
        """Yield the training loss of each batch, for any number of epochs."""
        raise NotImplementedError

    def select_validation(self, ratings: Ratings, rng: np.random.Generator) -> np.ndarray:
        """Return the positions of the ratings that early stopping holds out."""
        raise NotImplementedError

    def compute_validation_loss(self, tensors: Tensors, train: Ratings, validation: Ratings) -> float:
        """Return the non-negative loss that early stopping minimizes."""
        raise NotImplementedError

    def store_weights(self, tensors: Tensors, ratings: Ratings) -> None:
        """Set the fitted attributes from the trained `tensors`."""
        self.weights = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    @override
    def learn(self, ratings: Ratings) -> None:
        with use_device(self.device):
            from recbook.algorithms.neural.training import fit_weights

            self._check_memory(ratings)
            tensors, self.epoch_count = fit_weights(self, ratings)
            self.store_weights(tensors, ratings)
        self.full_fit_rating_count = len(ratings)

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        if len(ratings) > MAX_WARM_START_GROWTH * self.full_fit_rating_count or ratings.feedback != earlier.feedback:
            self.learn(ratings)
            return
        with use_device(self.device):
            from recbook.algorithms.neural.training import update_weights

            self._check_memory(ratings)
            self.store_weights(update_weights(self, self.extend_weights(ratings, earlier), ratings), ratings)

    def _check_memory(self, ratings: Ratings) -> None:
        byte_count = 4 * WEIGHT_COPY_COUNT * self.count_weights(ratings)
        check_available_memory(byte_count, f"The {self.kind} fit", "Use a smaller network, or data.sample(...).")
