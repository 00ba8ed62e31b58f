"""The design matrix of the factorization machine: the features of each rating besides its ids.

A feature of a user or an item is stored once for that user or item, not once for each rating (Rendle 2013).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, compress

import numpy as np
from scipy import sparse

from recbook.algorithms.attributes import encode_columns, select_columns, select_extra_columns
from recbook.core.scorer import Context
from recbook.data.histories import Histories
from recbook.data.id_map import IdMap
from recbook.data.ratings import Ratings
from recbook.numerics.sparse_linalg import transpose_csr

AXES = (0, 1)
FEATURE_GROUPS = ("implicit", "attributes", "time", "sittings", "variables")  # A sitting is a session.
SECONDS_PER_DAY = 86_400
# For each stored name: the feature group, the axis (None for a global effect) and the seconds in one level.
TIME_EFFECTS = {
    "day": ("time", None, SECONDS_PER_DAY),
    "item's quarter": ("time", 1, 91 * SECONDS_PER_DAY),
    "user's day": ("sittings", 0, SECONDS_PER_DAY),
    "user's ten minutes": ("sittings", 0, 600),
    "user's minute": ("sittings", 0, 60),
    "user's second": ("sittings", 0, 1),
}
ENTITY_SHIFT = 36  # A level's key holds the user or item index above these bits, and the time bin within them.
MAX_PAIRED_VARIABLES = 16


@dataclass(frozen=True)
class Entities:
    """The users or the items, with their ratings in CSR form and their features."""

    indptr: np.ndarray
    indices: np.ndarray  # Each entry's index on the other axis.
    positions: np.ndarray | slice  # Each entry's position in `Design.ratings`.
    features: dict[str, sparse.csr_array]  # A features × entities matrix for each feature set, which has one prior.

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def rating_counts(self) -> np.ndarray:
        return np.diff(self.indptr)


@dataclass(frozen=True)
class Effect:
    """A linear term with one weight for each level, such as a user's day. It multiplies each rating's value."""

    name: str
    axis: int | None  # The axis whose entities have separate levels; None for a global effect.
    keys: np.ndarray  # The key of each rating's level; in a `Design`, the distinct keys in ascending order.
    values: np.ndarray
    variables: tuple[int, ...] = ()  # The indices of the variables whose product is the value.

    @property
    def source(self) -> str:
        return "variables" if self.variables else "times"


class Design:
    """The training ratings in user order, with their features. `levels` has each rating's index in an effect's keys."""

    def __init__(self, ratings: Ratings, groups: tuple[str, ...], variable_scaling: np.ndarray | None) -> None:
        histories, order = ratings.histories, ratings.csr_index.positions
        self.pairs = histories.row_indices, ratings.csr_index.indices.astype(np.int32, copy=False)
        self.ratings = np.asarray(ratings.rating)[order]
        user_features = _build_attribute_features(ratings.people, groups)
        item_features = _build_attribute_features(ratings.catalogue, groups)
        if "implicit" in groups:
            rater_weights = (1 / np.sqrt(ratings.item_counts[self.pairs[1]])).astype(np.float32)
            user_features["implicit"] = transpose_csr(build_implicit_sets(histories))
            item_features["implicit"] = histories.build_matrix(rater_weights)
            user_features["activity"] = _build_activity_feature(histories.counts)
            item_features["activity"] = _build_activity_feature(ratings.item_counts)
        by_item = transpose_csr(histories.build_matrix(np.arange(len(order), dtype=np.int32)))
        self.axes = (
            Entities(ratings.csr_index.indptr.astype(np.int32, copy=False), self.pairs[1], slice(None), user_features),
            Entities(by_item.indptr.astype(np.int32), by_item.indices.astype(np.int32), by_item.data, item_features),
        )
        variables = None if ratings.variables is None else ratings.variables[order]
        self.effects: list[Effect] = []
        self.levels: dict[str, np.ndarray] = {}
        for effect in build_effects(groups, variable_scaling, self.pairs, histories.times, variables):
            keys, level_indices = np.unique(effect.keys, return_inverse=True)
            self.effects.append(replace(effect, keys=keys))
            self.levels[effect.name] = level_indices.astype(np.int32)


def find_feature_groups(ratings: Ratings, requested: tuple[str, ...] | None) -> tuple[str, ...]:
    """Return the `requested` feature groups that the data has. None requests all of them."""
    has_attributes = bool(select_columns(ratings.people) or select_columns(ratings.catalogue))
    has_timestamps = ratings.timestamp is not None
    availability = (True, has_attributes, has_timestamps, has_timestamps, ratings.variables is not None)
    available_groups = compress(FEATURE_GROUPS, availability)
    return tuple(group for group in available_groups if requested is None or group in requested)


def has_new_extra_values(ratings: Ratings, previous_ratings: Ratings) -> bool:
    """Return whether an update added a value to an extra column of the user or the item table."""

    def count_values(id_map: IdMap) -> int:
        return sum(cell not in (None, ()) for column in select_extra_columns(id_map).values() for cell in column)

    pairs = (ratings.people, previous_ratings.people), (ratings.catalogue, previous_ratings.catalogue)
    return any(id_map is not previous and count_values(id_map) != count_values(previous) for id_map, previous in pairs)


def estimate_memory_bytes(ratings: Ratings, groups: tuple[str, ...], factors: int) -> int:
    """Estimate the peak memory of a fit."""
    variable_count = ratings.variables.shape[1] if ratings.variables is not None and "variables" in groups else 0
    time_effect_count = sum(group in groups for group, _, _ in TIME_EFFECTS.values())
    array_count = 2 * time_effect_count + 3 * variable_count + min(variable_count, MAX_PAIRED_VARIABLES) ** 2 // 2
    return len(ratings) * (80 + 12 * array_count) + 4 * (factors + 2) * (40 * sum(ratings.shape) + 200 * factors)


def compute_variable_scaling(variables: np.ndarray) -> np.ndarray:
    """Return two rows: the variables' means, and their inverse standard deviations (0 for a constant)."""
    stds = np.where(np.ptp(variables, axis=0) > 0, variables.std(axis=0), np.inf)
    return np.array([variables.mean(axis=0), 1 / stds])


def build_implicit_sets(histories: Histories) -> sparse.csr_array:
    """Build the users × items indicators of rated items, with rows of unit norm."""
    return histories.build_matrix((1 / np.sqrt(histories.counts[histories.row_indices])).astype(np.float32))


def build_effects(
    groups: tuple[str, ...],
    variable_scaling: np.ndarray | None,
    pairs: tuple[np.ndarray, np.ndarray],
    timestamps: Context,
    variables: Context,
) -> Iterator[Effect]:
    """Yield the effects of `groups` for `pairs`, except those whose context is None."""
    ones = np.ones(len(pairs[0]), np.float32)

    def build_keys(axis: int | None) -> np.ndarray:
        return np.zeros(len(ones), np.int64) if axis is None else pairs[axis].astype(np.int64) << ENTITY_SHIFT

    for name, (group, axis, seconds) in TIME_EFFECTS.items():
        if group in groups and timestamps is not None:
            yield Effect(name, axis, build_keys(axis) + timestamps // seconds % (1 << ENTITY_SHIFT), ones)
    if "variables" in groups and variables is not None and variable_scaling is not None:
        columns = np.ascontiguousarray(((variables - variable_scaling[0]) * variable_scaling[1]).T, np.float32)
        for index, column in enumerate(columns):
            for prefix, axis in (("", None), ("user's ", 0), ("item's ", 1)):
                yield Effect(f"{prefix}variable {index}", axis, build_keys(axis), column, (index,))
        for i, j in combinations(range(min(len(columns), MAX_PAIRED_VARIABLES)), 2):
            yield Effect(f"variables {i} and {j}", None, build_keys(None), columns[i] * columns[j], (i, j))


def _build_activity_feature(rating_counts: np.ndarray) -> sparse.csr_array:
    # A count of 0 is raised to the lowest positive count, so that the slope is not extrapolated.
    activity = np.log1p(np.maximum(rating_counts, rating_counts[rating_counts > 0].min()), dtype=np.float32)
    return sparse.csr_array((activity - activity.mean())[None])


def _build_attribute_features(id_map: IdMap, groups: tuple[str, ...]) -> dict[str, sparse.csr_array]:
    features = {"constant": sparse.csr_array(np.ones((1, len(id_map)), np.float32))}
    if "attributes" in groups:
        features |= {f"attribute {name}": matrix for name, matrix in encode_columns(select_columns(id_map)).items()}
    return features
