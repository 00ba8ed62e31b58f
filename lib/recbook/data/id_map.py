"""`IdMap`: the mapping between the ids of users or items and their indices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from recbook.aliases import UserIds
from recbook.data.attributes import AttributeColumn, concatenate_columns, find_missing, take_values
from recbook.errors import InputError

type Id = int | str
"""An id in canonical form."""
type AttributesById = Mapping[str, Mapping[Any, Any]]
"""For each attribute name, its values by id."""


def to_sequence(values: Any) -> Any:
    """Return a scalar or an iterable as a list or a one-dimensional array."""
    if isinstance(values, np.ndarray | pd.Series | pd.Index):
        return np.asarray(values).ravel()
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


@dataclass(frozen=True, eq=False)
class IdMap:
    """The users or the items of a data set. An id's index is its position in `ids`.

    Parameters
    ----------
    entity_type : {"user", "item"}
        What the ids identify.
    ids : ndarray
        Distinct ids in ascending order: int64, or Python strings.
    attributes : mapping of str to ndarray or list, optional
        For each attribute, one value per id. A missing value is NaN, NaT or None.
    """

    entity_type: str
    ids: np.ndarray
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _index_by_string(self) -> dict[str, int]:
        return {string: index for index, string in enumerate(self.ids.tolist())}

    def canonicalize(self, raw_id: Any) -> Id | None:
        """Convert `raw_id` to this map's id type, so that 196, 196.0 and "196" are equal; None if it is invalid."""
        is_integer = isinstance(raw_id, Real) and not isinstance(raw_id, bool) and raw_id % 1 == 0
        if self.ids.dtype == object:
            return str(int(raw_id)) if is_integer else raw_id.strip() if isinstance(raw_id, str) else None
        if isinstance(raw_id, str):
            digits = raw_id.strip().removeprefix("-")
            is_integer = digits.isdecimal() and len(digits) < 20
        return int(raw_id) if is_integer and abs(int(raw_id)) < 2**63 else None

    def get(self, raw_id: object) -> int:
        """Return the index of one id, or -1 if it is unknown."""
        canonical_id = self.canonicalize(raw_id)
        if canonical_id is None:
            return -1
        if isinstance(canonical_id, str):
            return self._index_by_string.get(canonical_id, -1)
        index = int(self.ids.searchsorted(canonical_id))
        return index if index < len(self) and self.ids[index] == canonical_id else -1

    def lookup(self, ids: UserIds) -> np.ndarray:
        """Return the indices of ids that may be unknown.

        Parameters
        ----------
        ids : id or iterable of ids
            The ids to look up.

        Returns
        -------
        ndarray of int64
            The index of each id, or -1 if it is unknown.
        """
        values = to_sequence(ids)
        if isinstance(values, list) and all(type(value) is int for value in values):
            values = np.array(values)
        if isinstance(values, np.ndarray) and values.dtype.kind == self.ids.dtype.kind == "i":
            indices = np.minimum(self.ids.searchsorted(values), len(self) - 1)
            return np.where(self.ids[indices] == values, indices, -1)
        return np.array([self.get(value) for value in values], dtype=np.int64)

    def rows(self, ids: UserIds) -> np.ndarray:
        """Return the indices of known ids.

        Parameters
        ----------
        ids : id or iterable of ids
            The ids to look up.

        Returns
        -------
        ndarray of int64
            The index of each id.

        Raises
        ------
        InputError
            If an id is unknown.
        """
        values = to_sequence(ids)
        indices = self.lookup(values)
        unknown_positions = np.flatnonzero(indices < 0)
        if len(unknown_positions):
            unknown_id = values[unknown_positions[0]]
            unknown_id = unknown_id.item() if isinstance(unknown_id, np.generic) else unknown_id
            suffix = f" (and {len(unknown_positions) - 1:,} more)" if len(unknown_positions) > 1 else ""
            raise InputError(
                f"Unknown {self.entity_type} {unknown_id!r}{suffix}. The data has {len(self):,} {self.entity_type}s, "
                f"such as {', '.join(map(repr, self.ids[:3].tolist()))}."
            )
        return indices

    def take(self, indices: np.ndarray) -> IdMap:
        """Return the map of the ids at `indices`, which must be ascending."""
        attributes = {name: take_values(values, indices) for name, values in self.attributes.items()}
        return IdMap(self.entity_type, self.ids[indices], attributes)

    def replace_attributes(self, attributes: AttributesById) -> IdMap:
        """Return a copy that has `attributes`, as Python values. Ids that are not in the map are ignored."""
        columns = {}
        for name, value_by_id in attributes.items():
            if not set(map(type, value_by_id)) <= {int} or self.ids.dtype == object:
                value_by_id = {self.canonicalize(raw_id): value for raw_id, value in value_by_id.items()}
            columns[name] = [_to_python_value(value_by_id.get(key)) for key in self.ids.tolist()]
        return replace(self, attributes=columns)

    def union(self, other: IdMap) -> tuple[IdMap, np.ndarray, np.ndarray]:
        """Return a map of the ids of both, and the new index of each one's ids. It is `self` if nothing is new.

        Integer ids become strings, which sort differently, if `other` has an id such as "14X" or "007". The attributes
        of `other` fill in those that are missing.
        """
        if other is self:
            return self, np.arange(len(self)), np.arange(len(self))
        self_ids, other_ids = self.ids, other.ids
        if other_ids.dtype == object != self_ids.dtype:
            if all(str(self.canonicalize(text)) == text != "None" for text in other_ids.tolist()):
                other_ids = other_ids.astype(np.int64)
            else:
                self_ids = self_ids.astype(str).astype(object)
        elif self_ids.dtype == object != other_ids.dtype:
            other_ids = other_ids.astype(str).astype(object)
        if self_ids is self.ids:
            other_indices = self.lookup(other_ids)
            if other_indices.min(initial=0) >= 0 and not self._lacks_attributes(other, other_indices):
                return self, np.arange(len(self)), other_indices
        ids = np.union1d(self_ids, other_ids)
        self_indices, other_indices = ids.searchsorted(self_ids), ids.searchsorted(other_ids)
        attributes = {}
        for name in {**other.attributes, **self.attributes}:
            column: AttributeColumn | None = None
            positions = np.full(len(ids), -1)
            for id_map, indices in ((other, other_indices), (self, self_indices)):
                if (values := id_map.attributes.get(name)) is not None:
                    present = np.flatnonzero(~find_missing(values))
                    positions[indices[present]] = np.arange(len(present)) + (0 if column is None else len(column))
                    values = take_values(values, present)
                    if column is None or not len(column):
                        column = values
                    elif len(values):
                        column = concatenate_columns(column, values)
            attributes[name] = take_values([] if column is None else column, positions)
        return IdMap(self.entity_type, ids, attributes), self_indices, other_indices

    def _lacks_attributes(self, other: IdMap, indices: np.ndarray) -> bool:
        """Return whether `other`, whose ids are at `indices`, has a value that is missing in this map."""
        return other.attributes is not self.attributes and any(
            name not in self.attributes
            or (find_missing(take_values(self.attributes[name], indices)) & ~find_missing(values)).any()
            for name, values in other.attributes.items()
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the attributes, indexed by id."""
        return pd.DataFrame(dict(self.attributes), index=pd.Index(self.ids, name=self.entity_type))


def _to_python_value(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if value is pd.NA or (isinstance(value, float) and np.isnan(value)) else value
