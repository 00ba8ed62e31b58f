"""RecLab's mappings as read-only views of arrays, so that no step has to build a dict."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from recbook.aliases import EntityId
from recbook.errors import InputError

type Entities = Iterable[EntityId]
"""Users or items: a mapping from ids to features, or only the ids."""
type RatingMapping = Mapping[tuple[EntityId, EntityId], tuple[float, ArrayLike]]
"""A mapping from (user, item) to (rating, context)."""
type Attributes = Mapping[str, list[Any]]
"""A mapping from names such as "title" to one value per entity."""


def _copy_read_only(values: ArrayLike) -> np.ndarray:
    copy = np.array(values)
    copy.flags.writeable = False
    return copy


EMPTY_CONTEXT = _copy_read_only(np.empty(0))


def to_vector_matrix(name: str, vectors: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Convert features or contexts to a float matrix with one flattened vector per row. None is an empty vector."""
    try:
        if not isinstance(vectors, np.ndarray):
            vectors = [() if vector is None else vector for vector in vectors]
        matrix = np.array(vectors, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numeric arrays of equal length: {error}") from None
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} must be finite; got NaN or infinity.")
    return matrix.reshape(len(matrix), matrix.size // max(len(matrix), 1))


class EntityView(Mapping[Any, np.ndarray]):
    """A mapping from user or item ids to features, backed by the array `ids`."""

    def __init__(
        self, entity_type: str, ids: ArrayLike, features: ArrayLike | None = None, attributes: Attributes | None = None
    ) -> None:
        self.entity_type, self.ids, self.attributes = entity_type, _copy_read_only(ids), attributes or {}
        self._features = None if features is None else _copy_read_only(features)

    def get_features(self) -> np.ndarray:
        """Return the features or the contexts as a matrix with one row per id."""
        if self._features is None:
            return np.empty((len(self), 0))
        return to_vector_matrix(f"{self.entity_type} features", self._features)

    @cached_property
    def _index_by_id(self) -> dict[EntityId, int]:
        return {entity_id: index for index, entity_id in enumerate(self)}

    def __getitem__(self, entity_id: EntityId) -> np.ndarray:
        index = self._index_by_id[entity_id]
        return EMPTY_CONTEXT if self._features is None else self._features[index]

    def __iter__(self) -> Iterator[EntityId]:
        return iter(self.ids.tolist())

    def __len__(self) -> int:
        return len(self.ids)

    def __call__(self) -> Self:
        """Return the view: RecLab's documentation calls `online_users`, while its code reads it as a property."""
        return self

    def __repr__(self) -> str:
        return f"<{len(self):,} {self.entity_type}s>"


class RatingBatch(Mapping[tuple[Any, Any], tuple[float, np.ndarray]]):
    """A mapping from (user id, item id) to (rating, context), backed by `user`, `item`, `rating` and `context`."""

    def __init__(self, user: ArrayLike, item: ArrayLike, rating: ArrayLike, context: ArrayLike | None = None) -> None:
        self.user, self.item, self.rating = map(_copy_read_only, (user, item, rating))
        self.context = _copy_read_only(np.empty((len(self), 0)) if context is None else context)

    @cached_property
    def _index_by_pair(self) -> dict[tuple[EntityId, EntityId], int]:
        return {pair: index for index, pair in enumerate(self)}

    def __getitem__(self, pair: tuple[EntityId, EntityId]) -> tuple[float, np.ndarray]:
        index = self._index_by_pair[pair]
        return self.rating[index].item(), self.context[index]

    def __iter__(self) -> Iterator[tuple[EntityId, EntityId]]:
        return zip(self.user.tolist(), self.item.tolist(), strict=True)

    def __len__(self) -> int:
        return len(self.user)

    def __repr__(self) -> str:
        return f"<{len(self):,} ratings>"


def _to_id_array(entity_type: str, ids: list[Any]) -> np.ndarray:
    if all(isinstance(entity_id, int | np.integer) and abs(int(entity_id)) < 2**63 for entity_id in ids):
        return np.array(ids, np.int64)
    if all(isinstance(entity_id, str) for entity_id in ids):
        return np.array(ids, object)
    raise InputError(f"{entity_type} ids must be all 64-bit integers or all strings; the first are {ids[:3]!r}.")


def to_entity_view(entity_type: str, entities: Entities | None) -> EntityView:
    """Convert a view, a dict or a list of ids to a view."""
    if isinstance(entities, EntityView):
        if entities.entity_type != entity_type and len(entities):
            raise InputError(f"Expected {entity_type}s; got {entities!r}. The argument order is users, items, ratings.")
        return entities
    if not isinstance(entities, Iterable | None) or isinstance(entities, str):
        raise InputError(f"{entity_type}s must be a mapping or a list of ids; got {entities!r}.")
    ids = _to_id_array(entity_type, [] if entities is None else list(entities))
    if not isinstance(entities, Mapping):
        return EntityView(entity_type, ids)
    return EntityView(entity_type, ids, to_vector_matrix(f"{entity_type} features and contexts", [*entities.values()]))


def to_rating_batch(ratings: RatingMapping | None) -> RatingBatch:
    """Convert a batch or a dict in RecLab's format to a batch of finite ratings."""
    if not isinstance(ratings, RatingBatch):
        try:
            rows = [(user, item, float(value), context) for (user, item), (value, context) in (ratings or {}).items()]
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"ratings must map (user, item) to (rating, context): {error}.") from None
        user_ids, item_ids, values, contexts = ([row[column] for row in rows] for column in range(4))
        ids = _to_id_array("user", user_ids), _to_id_array("item", item_ids)
        ratings = RatingBatch(*ids, np.array(values, float), to_vector_matrix("The ratings' contexts", contexts))
    if not np.isfinite(ratings.rating).all():
        raise InputError("ratings must be finite; got NaN or infinity.")
    return ratings


def parse_slates(recommendations: ArrayLike, n_users: int) -> tuple[np.ndarray, np.ndarray]:
    """Convert one item or one slate per user to a matrix of ids and a mask of its non-empty positions."""
    try:
        slates = np.asarray(recommendations)
    except ValueError:
        raise InputError("The slates in recommendations must have equal lengths. Pad short slates with None.") from None
    if slates.ndim not in (1, 2) or len(slates) != n_users or (n_users and not slates.size):
        raise InputError(
            f"recommendations must have one row per online user: shape ({n_users},) or ({n_users}, n); "
            f"got {slates.shape}."
        )
    is_filled = ~np.ma.getmaskarray(recommendations) if np.ma.isMA(recommendations) else np.ones(slates.shape, bool)
    if slates.dtype == object:
        is_filled &= np.not_equal(slates, np.array(None))
    return (slates, is_filled) if slates.ndim == 2 else (slates[:, None], is_filled[:, None])


def parse_item_indices(recommendations: ArrayLike, n_users: int, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """Run `parse_slates` for item ids that count from 0. The result has integers, with 0 at the empty positions."""
    raw_slates, is_filled = parse_slates(recommendations, n_users)
    ids = raw_slates[is_filled]
    if ids.dtype.kind in "iuf":
        is_valid = (ids >= 0) & (ids < n_items) & (ids == np.floor(ids))
    else:
        is_valid = np.array([isinstance(item, Integral) and 0 <= int(item) < n_items for item in ids], bool)
    if not is_valid.all():
        raise InputError(f"Unknown item {ids[~is_valid].tolist()[0]!r}. Item ids are from 0 to {n_items - 1}.")
    slates = np.zeros(raw_slates.shape, np.int64)
    slates[is_filled] = ids
    return slates, is_filled
