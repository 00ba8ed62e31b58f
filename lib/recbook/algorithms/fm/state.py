"""The stored state of the factorization machine, and its initialization for a fit or an update.

The keys of the typed dicts below are part of the saved file format, so they cannot be renamed. A list has one element
for each axis.
"""

from typing import NotRequired, TypedDict

import numpy as np

from recbook.algorithms.fm.features import AXES, ENTITY_SHIFT, Design, Effect
from recbook.data.ratings import Ratings

INITIAL_NOISE_PRECISION = 2.0
INITIAL_PRECISION = 10.0
FEATURE_PRECISION_FACTOR = 10.0  # Features are collinear with the ids and each other, so they need a stronger prior.

type AxisArrays = tuple[np.ndarray, np.ndarray]
type IndexMaps = AxisArrays
"""For each axis, the index after an update of each previous user or item."""


class Scale(TypedDict, total=False):
    """The link between ratings and the latent scale. It has either the Gaussian keys or the ordinal ones."""

    centre: float  # Gaussian: the mean of the ratings.
    width: float  # Gaussian: their standard deviation.
    is_log: bool  # Gaussian: whether both apply to log(1 + count).
    levels: np.ndarray  # Ordinal: the distinct ratings, ascending.
    cuts: np.ndarray  # Ordinal: the cut points around the levels.
    middles: np.ndarray  # Ordinal: the mean latent value of each level.


class EffectState(TypedDict):
    """The current sample of one `Effect`."""

    keys: np.ndarray  # The key of each level, ascending.
    weights: np.ndarray  # The weight of each level.
    precision: float  # The precision of the weights' prior.


class ChainState(TypedDict):
    """The current sample of all parameters, from which a chain can resume."""

    scale: Scale
    vectors: list[np.ndarray]  # The vector of each user or item.
    precision: list[np.ndarray]  # The precision of the vectors around the sum of their features' vectors.
    weights: list[dict[str, np.ndarray]]  # For each feature set, the vector of each feature.
    tightness: list[dict[str, np.ndarray]]  # For each feature set, the precision of those vectors' prior.
    effects: dict[str, EffectState]
    noise: float  # The noise precision that all ratings share.
    steadiness: np.ndarray  # Each user's precision scale, which multiplies the noise precision.


class SampleWindow(TypedDict):
    """The average of the posterior over consecutive sweeps."""

    vectors: list[np.ndarray]  # The mean vector of each user or item.
    variances: list[np.ndarray]  # The variance that each adds to a prediction. A user's includes the noise.
    precision: list[np.ndarray]  # As in `ChainState`, at the last sweep.
    implicit: NotRequired[np.ndarray]  # The mean vector that each rated item adds to a user's.


type EffectMoments = dict[str, dict[str, np.ndarray]]
"""For each effect, the posterior "means" and "variances" of its levels' weights."""

type ImputedContext = dict[str, tuple[np.ndarray, np.ndarray, float]]
"""For "times" and "variables": user and item vectors whose score is the imputed effect, and the residual variance."""


def initialize_state(
    design: Design, scale: Scale, vectors: list[np.ndarray], regularization: float | None
) -> ChainState:
    """Create the first state of a chain. `regularization` is the ids' fixed prior precision, or None to learn it."""
    vector_size = vectors[0].shape[1]
    precision = INITIAL_PRECISION if regularization is None else regularization
    feature_precision = precision * FEATURE_PRECISION_FACTOR
    return {
        "scale": scale,
        "vectors": vectors,
        "precision": [np.full(vector_size, precision, np.float32) for _ in AXES],
        "weights": [
            {name: np.zeros((matrix.shape[0], vector_size), np.float32) for name, matrix in entities.features.items()}
            for entities in design.axes
        ],
        "tightness": [
            {name: np.full(vector_size, feature_precision, np.float32) for name in entities.features}
            for entities in design.axes
        ],
        "effects": {
            effect.name: EffectState(
                keys=effect.keys, weights=np.zeros(len(effect.keys), np.float32), precision=feature_precision
            )
            for effect in design.effects
        },
        "noise": INITIAL_NOISE_PRECISION if regularization is None else 1.0,
        "steadiness": np.ones(len(vectors[0]), np.float32),
    }


def expand_state(
    design: Design, previous: ChainState, index_maps: IndexMaps, regularization: float | None
) -> ChainState:
    """Copy the `previous` state into one that also has the new users, items and levels of `design`."""
    vectors = [expand_rows(previous["vectors"][axis], index_maps[axis], len(design.axes[axis])) for axis in AXES]
    state = initialize_state(design, previous["scale"], vectors, regularization)
    state["precision"], state["noise"] = previous["precision"], previous["noise"]
    state["steadiness"][index_maps[0]] = previous["steadiness"]
    for axis in AXES:
        for name, weights in state["weights"][axis].items():
            previous_weights = previous["weights"][axis].get(name)
            if name == "implicit":
                weights[index_maps[1 - axis]] = previous_weights
            elif previous_weights is not None and previous_weights.shape == weights.shape:
                weights[:] = previous_weights
            else:  # An attribute with new values keeps its initial state.
                continue
            state["tightness"][axis][name] = previous["tightness"][axis][name]
    for effect in design.effects:
        source, target = previous["effects"][effect.name], state["effects"][effect.name]
        is_retained, level_indices = find_previous_levels(source["keys"], effect, index_maps)
        target["weights"][level_indices], target["precision"] = source["weights"][is_retained], source["precision"]
    return state


def expand_rows(values: np.ndarray, row_indices: np.ndarray, row_count: int) -> np.ndarray:
    """Return `row_count` rows, with `values` at `row_indices` and their mean elsewhere."""
    if len(values) == row_count:
        return values.copy()
    expanded = np.repeat(values.mean(axis=0, keepdims=True), row_count, axis=0)
    expanded[row_indices] = values
    return expanded


def find_levels(sorted_keys: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the `keys` that are in `sorted_keys`, and the index of each of those."""
    indices = np.minimum(sorted_keys.searchsorted(keys), len(sorted_keys) - 1)
    is_known = sorted_keys[indices] == keys
    return is_known, indices[is_known]


def find_previous_levels(keys: np.ndarray, effect: Effect, index_maps: IndexMaps) -> tuple[np.ndarray, np.ndarray]:
    """Apply `find_levels` to the `keys` that `effect` had before an update."""
    if effect.axis is not None:
        entity_indices = keys >> ENTITY_SHIFT
        keys = keys + ((index_maps[effect.axis][entity_indices] - entity_indices) << ENTITY_SHIFT)
    return find_levels(effect.keys, keys)


def find_new_ratings(design: Design, previous_ratings: Ratings, index_maps: IndexMaps) -> np.ndarray:
    """Return a mask of the ratings of `design` that an update added or changed."""
    histories, item_count = previous_ratings.histories, len(design.axes[1])
    previous_pairs = index_maps[0][histories.row_indices] * item_count + index_maps[1][histories.csr_index.indices]
    is_known, indices = find_levels(previous_pairs, design.pairs[0].astype(np.int64) * item_count + design.pairs[1])
    previous_values = np.asarray(previous_ratings.rating)[histories.csr_index.positions[indices]]
    is_new = ~is_known
    is_new[is_known] = previous_values != design.ratings[is_known]
    return is_new
