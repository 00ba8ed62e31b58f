"""The base class of `autorec` and `cf-nade`, which encode an item's ratings and decode one rating for each user.

Only training needs torch. Predictions are products of the stored arrays.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.neural.base import Arrays, NeuralEngine, Tensors
from recbook.algorithms.weighting import compress_counts, expand_counts
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.parallel import map_blocks
from recbook.validation import check_integer, check_real

if TYPE_CHECKING:
    from torch import Tensor

VALIDATION_FRACTION = 0.05
DEFAULT_BATCH_COUNT = 8
DAMPING_COUNT = 100
INPUT_OFFSET = 1.0  # Without it, a rating at the mean would have the same input as no rating.
PRIOR_USER_COUNT = 256
NOISE_VARIANCE_FRACTION = 0.6  # the part of the ratings' variance that a cold-start user's posterior treats as noise
PAIRS_PER_BLOCK = 2048


@declare_engine
class ItemAutoencoder(NeuralEngine):
    """A network with one hidden layer, and with `slot_count` inputs and outputs for each user."""

    hidden_units: int = 128
    regularization: float | None = None
    batch_size: int | None = None
    dropout: float = 0.4

    item_codes: np.ndarray = declare_state("item_codes")

    predicts_ratings: ClassVar = True
    slot_count: ClassVar[int] = 1
    regularization_factor: ClassVar[float]
    search: ClassVar = {"regularization": (5.0, 200.0), "dropout": (0.1, 0.7)}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_integer("hidden_units", self.hidden_units)
        check_real("dropout", self.dropout, 0.0, 0.95)
        if self.regularization is not None:
            check_real("regularization", self.regularization)
        if self.batch_size is not None:
            check_integer("batch_size", self.batch_size)

    def encode_values(self, values: np.ndarray) -> np.ndarray:
        """Map ratings to inputs with the shape (len(values), slot_count)."""
        raise NotImplementedError

    def activate(self, preactivations: Tensor) -> Tensor:
        raise NotImplementedError

    def compute_batch_loss(
        self, tensors: Tensors, codes: Tensor, batch: sparse.csr_array, is_dropped: np.ndarray, rng: np.random.Generator
    ) -> Tensor:
        """Return the summed loss of `batch`, with a row for each item. `codes` omit the ratings in `is_dropped`."""
        raise NotImplementedError

    def decode_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """Map outputs, whose last axis has the length `slot_count`, to ratings."""
        raise NotImplementedError

    def compute_codes(self, tensors: Tensors, by_item: sparse.csr_array, input_scale: float = 1.0) -> Tensor:
        """Compute the hidden layer for each row of `by_item`."""
        from recbook.algorithms.neural.sparse_products import SparseProduct

        counts = np.diff(by_item.indptr)
        # Undamped, the sum over a popular item's ratings saturates the hidden units.
        scales = (input_scale / np.sqrt(1 + input_scale * counts / DAMPING_COUNT)).astype(np.float32)
        inputs = self._expand_slots(by_item, self.encode_values(by_item.data) * np.repeat(scales, counts)[:, None])
        return self.activate(SparseProduct.apply(inputs, tensors["encoder"]) + tensors["code_bias"])

    def compute_outputs(self, tensors: Tensors, codes: Tensor, by_item: sparse.csr_array) -> Tensor:
        """Compute the outputs for the entries of `by_item`, with the shape (by_item.nnz, slot_count)."""
        from recbook.algorithms.neural.sparse_products import SampledProduct, to_tensor

        pattern = self._expand_slots(by_item, np.ones((by_item.nnz, self.slot_count)))
        biases = tensors["output_bias"].view(-1, self.slot_count).index_select(0, to_tensor(by_item.indices, codes))
        return SampledProduct.apply(pattern, codes, tensors["decoder"]).view(-1, self.slot_count) + biases

    @override
    def learn(self, ratings: Ratings) -> None:
        self.check_predicts_ratings(ratings)
        super().learn(ratings)

    @override
    def count_weights(self, ratings: Ratings) -> int:
        return (2 * ratings.n_users * self.slot_count + ratings.n_items) * self.hidden_units

    @override
    def initialize_weights(self, ratings: Ratings, rng: np.random.Generator) -> Arrays:
        shape = ratings.n_users * self.slot_count, self.hidden_units
        weights = {name: 0.01 * rng.standard_normal(shape, np.float32) for name in ("encoder", "decoder")}
        return weights | {"code_bias": np.zeros(self.hidden_units), "output_bias": np.zeros(shape[0])}

    @override
    def extend_weights(self, ratings: Ratings, earlier: Ratings) -> Arrays:
        """A new user starts from the mean user's outputs, and does not yet affect the codes."""
        weights, user_indices = dict(self.weights), ratings.people.lookup(earlier.people.ids)
        for name, mean_factor in (("encoder", 0), ("decoder", 1), ("output_bias", 1)):
            by_user = weights[name].reshape(earlier.n_users, -1)
            extended = np.tile(mean_factor * by_user.mean(axis=0), (ratings.n_users, 1))
            extended[user_indices] = by_user
            weights[name] = extended.reshape(-1, *weights[name].shape[1:])
        return weights

    @override
    def get_weight_decay(self, ratings: Ratings) -> float:
        if self.regularization is not None:
            return self.regularization
        return self.regularization_factor * len(ratings) ** 0.25

    @override
    def count_batches(self, ratings: Ratings) -> int:
        if self.batch_size is None:
            return min(DEFAULT_BATCH_COUNT, math.ceil(len(ratings) / 10_000))
        return math.ceil(ratings.n_items / self.batch_size)

    @override
    def iter_losses(self, tensors: Tensors, ratings: Ratings, rng: np.random.Generator) -> Iterator[Tensor]:
        by_item, batch_count = self._build_item_matrix(ratings), self.count_batches(ratings)
        while True:
            # Batches take turns in a noisy order of popularity, so that each has about the same number of ratings.
            order = np.argsort(ratings.item_counts * rng.uniform(0.5, 1, ratings.n_items), kind="stable")
            for offset in rng.permutation(batch_count):
                batch = by_item[order[offset::batch_count]]
                is_dropped = rng.random(batch.nnz, np.float32) < self.dropout
                codes = self.compute_codes(tensors, select_entries(batch, ~is_dropped), 1 / (1 - self.dropout))
                yield batch_count * self.compute_batch_loss(tensors, codes, batch, is_dropped, rng)

    @override
    def select_validation(self, ratings: Ratings, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(len(ratings))[: int(VALIDATION_FRACTION * len(ratings))]

    @override
    def compute_validation_loss(self, tensors: Tensors, train: Ratings, validation: Ratings) -> float:
        targets = self._build_item_matrix(validation)
        outputs = self.compute_outputs(tensors, self.compute_codes(tensors, self._build_item_matrix(train)), targets)
        return float(np.mean((self.decode_outputs(outputs.cpu().numpy()) - targets.data) ** 2))

    @override
    def store_weights(self, tensors: Tensors, ratings: Ratings) -> None:
        super().store_weights(tensors, ratings)
        self.item_codes = self.compute_codes(tensors, self._build_item_matrix(ratings)).cpu().numpy()

    @override
    def score(self, histories: Histories) -> np.ndarray:
        scores = self._fold_in(histories) if histories.rows is None else self._decode_users(histories.rows)
        return expand_counts(scores, self.data)

    @override
    def score_pairs(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: object = None, variables: object = None
    ) -> np.ndarray:
        def decode_pairs(start: int, stop: int) -> np.ndarray:
            decoder, biases = self._get_decoder(user_indices[start:stop])
            return self.decode_outputs(np.matvec(decoder, self.item_codes[item_indices[start:stop]]) + biases)

        scores = np.concatenate([np.empty(0), *map_blocks(decode_pairs, len(user_indices), PAIRS_PER_BLOCK)])
        return expand_counts(scores, self.data)

    @cached_property
    def training_values(self) -> np.ndarray:
        """The training ratings, with counts on a logarithmic scale."""
        return compress_counts(self.data.stars.data, self.data).astype(np.float64)

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation of `training_values`."""
        return float(self.training_values.mean()), float(self.training_values.std()) or 1.0

    def standardize_values(self, values: np.ndarray) -> np.ndarray:
        return (values - self.moments[0]) / self.moments[1]

    def _build_item_matrix(self, ratings: Ratings) -> sparse.csr_array:
        return ratings.histories.build_matrix(compress_counts(ratings.stars.data, self.data)).T.tocsr()

    def _expand_slots(self, by_item: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
        """Replace each entry of `by_item` with a row of `values`, in `slot_count` adjacent columns."""
        columns = self.slot_count * by_item.indices[:, None] + np.arange(self.slot_count, dtype=by_item.indices.dtype)
        arrays = values.astype(np.float32).ravel(), columns.ravel(), self.slot_count * by_item.indptr
        return sparse.csr_array(arrays, (by_item.shape[0], self.slot_count * by_item.shape[1]))

    def _get_decoder(self, user_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self.slot_count * user_indices[:, None] + np.arange(self.slot_count)
        return self.weights["decoder"][rows], self.weights["output_bias"][rows]

    def _decode_users(self, user_indices: np.ndarray) -> np.ndarray:
        decoder, biases = self._get_decoder(user_indices)
        outputs = decoder.reshape(-1, self.item_codes.shape[1]) @ self.item_codes.T + biases.reshape(-1, 1)
        return self.decode_outputs(outputs.reshape(len(user_indices), self.slot_count, -1).mT)

    @cached_property
    def _prior(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The mean and a covariance factor of the predictions for a sample of the users, and the noise variance."""
        user_indices = np.random.default_rng(self.seed).permutation(np.flatnonzero(self.data.histories.counts))
        predictions = self._decode_users(user_indices[:PRIOR_USER_COUNT]).astype(np.float64)
        means = predictions.mean(axis=0)
        noise_variance = NOISE_VARIANCE_FRACTION * self.moments[1] ** 2
        return means, (predictions - means) / len(predictions) ** 0.5, noise_variance

    def _fold_in(self, histories: Histories) -> np.ndarray:
        """Return the posterior means under the Gaussian `_prior`, because a cold-start user has no decoder weights."""
        means, factor, noise_variance = self._prior
        indptr, item_indices = histories.csr_index[:2]
        residuals = compress_counts(histories.stars.data, self.data) - means[item_indices]
        coefficients = np.empty((len(histories), len(factor)))
        for row in range(len(histories)):
            entries = slice(indptr[row], indptr[row + 1])
            rated = factor[:, item_indices[entries]]
            precision = rated @ rated.T + noise_variance * np.eye(len(factor))
            coefficients[row] = np.linalg.solve(precision, rated @ residuals[entries])
        return means + coefficients @ factor


def select_entries(matrix: sparse.csr_array, entry_mask: np.ndarray) -> sparse.csr_array:
    """Return `matrix` with only the entries where `entry_mask` is True. Stored zeros stay."""
    indptr = np.append(0, np.cumsum(entry_mask)).astype(matrix.indptr.dtype)[matrix.indptr]
    return sparse.csr_array((matrix.data[entry_mask], matrix.indices[entry_mask], indptr), matrix.shape)
