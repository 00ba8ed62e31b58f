"""The training loop of the neural engines: Adam, weight averaging, early stopping and a final linear decay.

Every random draw comes from numpy, so the CPU and the GPU see the same batches and torch's global seed is unused.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from tqdm import tqdm

from recbook.algorithms.neural.base import Arrays, NeuralEngine, Tensors
from recbook.data.ratings import Ratings
from recbook.errors import FitError

WARMUP_STEPS = 20
AVERAGING_EXPONENT = 8  # The weights after step t count in proportion to t to this power.
MIN_VALIDATION_COUNT = 100  # Fewer ratings are too noisy to stop on, so the fit takes SMALL_DATA_EPOCHS.
SMALL_DATA_EPOCHS = 60
MIN_STEPS_PER_CHECK = 10
MAX_CHECK_COUNT = 300
MIN_RELATIVE_IMPROVEMENT = 5e-4
MIN_STALE_CHECKS = 3  # Training stops after this many checks without improvement, or a quarter of all checks if more.
COOLDOWN_FRACTION = 0.25  # The steps on all ratings, as a fraction of the steps to the best check.
UPDATE_RATE_FACTOR = 0.2


class Trainer:
    """Adam on a copy of `weights`, with a running average of its iterates."""

    def __init__(self, engine: NeuralEngine, weights: Arrays, ratings: Ratings) -> None:
        self.engine, self.step_count = engine, 0
        self.tensors = {
            name: torch.tensor(array, dtype=torch.float32, device=engine.device, requires_grad=True)
            for name, array in weights.items()
        }
        self.averages = copy_tensors(self.tensors)
        matrices = [tensor for tensor in self.tensors.values() if tensor.ndim > 1]
        vectors = [tensor for tensor in self.tensors.values() if tensor.ndim == 1]
        groups = [{"params": matrices, "weight_decay": engine.get_weight_decay(ratings)}, {"params": vectors}]
        self.optimizer = torch.optim.Adam(
            groups, betas=(0.9, 0.98), decoupled_weight_decay=engine.has_decoupled_decay, fused=True
        )
        # `disable=None` shows the bar only on a terminal.
        self.progress = tqdm(desc=f"Fitting {engine.kind}", unit=" batches", leave=False, disable=None, delay=1)

    def run_steps(self, losses: Iterator[torch.Tensor], rate_factors: np.ndarray) -> None:
        """Take one step for each multiple of the learning rate in `rate_factors`."""
        for rate_factor in rate_factors.tolist():
            self.step_count += 1
            rate_factor *= min(1, self.step_count / WARMUP_STEPS)
            for group in self.optimizer.param_groups:
                group["lr"] = self.engine.learning_rate * rate_factor
            self.optimizer.zero_grad()
            with torch.enable_grad():
                next(losses).backward()
            self.optimizer.step()
            fraction = (AVERAGING_EXPONENT + 1) / (AVERAGING_EXPONENT + self.step_count)
            for name, average in self.averages.items():
                average.lerp_(self.tensors[name].detach(), fraction)
            self.progress.update()

    def finish(self, ratings: Ratings, rng: np.random.Generator, rate_factors: np.ndarray) -> Tensors:
        """Take the last steps on all `ratings`, and return the averaged weights."""
        self.progress.total = self.progress.n + len(rate_factors)
        self.run_steps(self.engine.iter_losses(self.tensors, ratings, rng), rate_factors)
        if not all(average.isfinite().all() for average in self.averages.values()):
            raise FitError(f"The {self.engine.kind} fit diverged: its weights are not finite. Lower learning_rate.")
        return self.averages

    def run_to_best_check(self, train: Ratings, validation: Ratings, rng: np.random.Generator) -> None:
        """Train at a constant rate until the validation loss stops improving, then restore the best average."""
        losses = self.engine.iter_losses(self.tensors, train, rng)
        steps_per_check = max(self.engine.count_batches(train), MIN_STEPS_PER_CHECK)
        best_loss, best_check, best_averages = math.inf, 1, self.averages
        for check in range(1, MAX_CHECK_COUNT + 1):
            self.run_steps(losses, np.ones(steps_per_check))
            loss = self.engine.compute_validation_loss(self.averages, train, validation)
            self.progress.set_postfix(validation_loss=loss, refresh=False)
            if loss < best_loss * (1 - MIN_RELATIVE_IMPROVEMENT):
                best_loss, best_check, best_averages = loss, check, copy_tensors(self.averages)
            elif check - best_check >= max(MIN_STALE_CHECKS, check // 4):
                break
        self.averages, self.step_count = best_averages, best_check * steps_per_check
        for name, tensor in self.tensors.items():
            tensor.detach().copy_(best_averages[name])


def copy_tensors(tensors: Tensors) -> Tensors:
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}


def compute_decay_factors(step_count: int) -> np.ndarray:
    return np.linspace(1, 0, step_count, endpoint=False)


def fit_weights(engine: NeuralEngine, ratings: Ratings) -> tuple[Tensors, int]:
    """Train from scratch, and return the weights and the number of epochs in them.

    Early stopping holds ratings out only until it stops: the cooldown that follows trains on all of them.
    """
    rng, batch_count = np.random.default_rng(engine.seed), engine.count_batches(ratings)
    is_held_out = np.zeros(len(ratings), bool)
    if engine.epochs is None and len(positions := engine.select_validation(ratings, rng)) >= MIN_VALIDATION_COUNT:
        is_held_out[positions] = True
    train = ratings.take(~is_held_out) if is_held_out.any() else ratings
    trainer = Trainer(engine, engine.initialize_weights(train, rng), ratings)
    with trainer.progress:
        if is_held_out.any():
            trainer.run_to_best_check(train, ratings.take(is_held_out), rng)
            rate_factors = compute_decay_factors(max(int(COOLDOWN_FRACTION * trainer.step_count), 2 * batch_count))
        else:
            step_count = (engine.epochs or SMALL_DATA_EPOCHS) * batch_count
            rate_factors = np.minimum(2 * compute_decay_factors(step_count), 1)
        return trainer.finish(ratings, rng, rate_factors), round(trainer.step_count / batch_count)


def update_weights(engine: NeuralEngine, weights: Arrays, ratings: Ratings) -> Tensors:
    """Train `weights` for `update_epochs` more epochs, at a lower learning rate."""
    trainer, step_count = Trainer(engine, weights, ratings), engine.update_epochs * engine.count_batches(ratings)
    with trainer.progress:
        rng = np.random.default_rng([engine.seed, len(ratings)])
        return trainer.finish(ratings, rng, UPDATE_RATE_FACTOR * compute_decay_factors(step_count))
