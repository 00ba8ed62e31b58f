"""Conversion of an environment's observations to the `Ratings` that engines learn from.

Features become the columns `feature_0`, `feature_1` and so on of an id map, and contexts become `Ratings.variables`.
"""

from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np

from recbook.data.attributes import take_values
from recbook.data.id_map import IdMap
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.online.views import Entities, EntityView, RatingMapping, to_entity_view, to_rating_batch

FEATURE_NAME = "feature_{}"


def get_feature_matrix(id_map: IdMap) -> np.ndarray:
    """Return the features, with one row per id. An id that was observed without features has NaN."""
    names = takewhile(id_map.attributes.__contains__, map(FEATURE_NAME.format, count()))
    return np.array([id_map.attributes[name] for name in names], float).reshape(-1, len(id_map)).T


def get_contexts(ratings: Ratings) -> np.ndarray:
    """Return the contexts, with one row per rating."""
    return np.empty((len(ratings), 0)) if ratings.variables is None else ratings.variables


def has_revised_features(id_map: IdMap, previous_map: IdMap) -> bool:
    """Return whether an id of `previous_map` has other features in `id_map`."""
    if id_map is previous_map:
        return False
    features = get_feature_matrix(id_map)[id_map.lookup(previous_map.ids)]
    return not np.array_equal(features, get_feature_matrix(previous_map), equal_nan=True)


def append_ratings(previous: Ratings, new: Ratings) -> Ratings:
    """Merge two results of one `ObservationLog`. Before the first rating, the length of a context is unknown."""
    return previous.merge(new) if len(previous) else new


def _extend_id_map(id_map: IdMap | None, entities: EntityView) -> IdMap | None:
    if not len(entities):
        return id_map
    ids, indices = np.unique(entities.ids, return_index=True)
    attributes = {name: take_values(column, indices) for name, column in entities.attributes.items()}
    features = entities.get_features()[indices]
    attributes |= {FEATURE_NAME.format(index): column for index, column in enumerate(features.T)}
    new_id_map = IdMap(entities.entity_type, ids, attributes)
    if id_map is None:
        return new_id_map
    if not features.size:
        return id_map.union(new_id_map)[0]
    expected_length = get_feature_matrix(id_map).shape[1]
    if expected_length not in (0, features.shape[1]):
        raise InputError(
            f"{entities.entity_type} features must have length {expected_length}; got {features.shape[1]}."
        )
    return new_id_map.union(id_map)[0]  # In this order, new features replace the previous ones.


@dataclass(frozen=True)
class ObservationLog:
    """The users and items observed so far, and the number of ratings, which serves as the next timestamp."""

    user_map: IdMap | None = None
    item_map: IdMap | None = None
    rating_count: int = 0
    context_length: int = 0

    def check_contexts(self, contexts: np.ndarray) -> None:
        """Raise InputError unless each row of `contexts` has the length of the previous ratings' contexts."""
        if self.rating_count and len(contexts) and contexts.shape[1] != self.context_length:
            raise InputError(
                f"Each context must have length {self.context_length}, as in the previous ratings; "
                f"got {contexts.shape[1]}."
            )

    def add_observation(
        self, users: Entities | None, items: Entities | None, ratings: RatingMapping | None
    ) -> tuple[ObservationLog, Ratings]:
        """Return the extended log and the new ratings, which share their id maps until a user or an item arrives."""
        user_map = _extend_id_map(self.user_map, to_entity_view("user", users))
        item_map = _extend_id_map(self.item_map, to_entity_view("item", items))
        if user_map is None or item_map is None:
            raise InputError("No users or no items have been observed. Call recommender.reset(*environment.reset()).")
        batch = to_rating_batch(ratings)
        self.check_contexts(batch.context)
        contexts = batch.context if len(batch) else np.empty((0, self.context_length))
        indices = user_map.rows(batch.user).astype(np.int32), item_map.rows(batch.item).astype(np.int32)
        timestamps, variables = self.rating_count + np.arange(len(batch)), contexts if contexts.shape[1] else None
        new_ratings = Ratings(
            user_map, item_map, *indices, batch.rating.astype(float), timestamps, variables, name="simulated ratings"
        )
        return ObservationLog(user_map, item_map, self.rating_count + len(batch), contexts.shape[1]), new_ratings
