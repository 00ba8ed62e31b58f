"""Conversion of `Engine`'s arguments to arrays of indices, in which -1 is an id that the training data lacks."""

import logging
import os
from functools import cache
from typing import TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from recbook.aliases import EntityId, FilePath, ItemIds, UserIds
from recbook.data.columns import convert_to_seconds
from recbook.data.id_map import IdMap, to_sequence
from recbook.data.ratings import Ratings
from recbook.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".json", ".jsonl", ".parquet", ".xlsx", ".gz", ".zip")

logger = logging.getLogger("recbook")


def lookup_ids(id_map: IdMap, ids: UserIds) -> np.ndarray:
    """Return the index of each id, or -1. Raise `InputError` if none is known, or if one has another type."""
    id_sequence = to_sequence(ids)
    indices = id_map.lookup(id_sequence)
    if unknown_ids := [id_sequence[position] for position in np.flatnonzero(indices < 0)]:
        accepts_numbers = id_map.ids.dtype != object or any(known_id.isdecimal() for known_id in id_map.ids)
        invalid_ids = [
            unknown_id
            for unknown_id in unknown_ids
            if id_map.canonicalize(unknown_id) is None or not (accepts_numbers or isinstance(unknown_id, str))
        ]
        if invalid_ids or len(unknown_ids) == len(indices):
            id_map.rows(invalid_ids or unknown_ids)  # Raises the error that names the first of them.
    return indices


def lookup_items(ratings: Ratings, items: ItemIds) -> np.ndarray:
    """Apply `lookup_ids` to ids, titles or a frame's `item` column. An ambiguous title raises `InputError`."""

    @cache
    def resolve_string(title_or_id: str) -> EntityId:
        try:
            return ratings.titles.resolve_id(title_or_id)
        except InputError:
            if ratings.catalogue.canonicalize(title_or_id) is None or ratings.titles.find_exact_matches(title_or_id):
                raise
            return title_or_id

    ids = to_sequence(items["item"] if isinstance(items, pd.DataFrame) and "item" in items else items)
    if ratings.has_titles and not (isinstance(ids, np.ndarray) and ids.dtype.kind in "iuf"):
        ids = [resolve_string(item) if isinstance(item, str) else item for item in ids]
    return lookup_ids(ratings.catalogue, ids)


def get_single_index(name: str, indices: np.ndarray) -> int:
    """Return the only element of `indices`, which the argument `name` was converted to."""
    if len(indices) != 1:
        raise InputError(f"{name} must be a single {name}; got {len(indices)}.")
    return int(indices[0])


def broadcast_pairs(
    user_indices: np.ndarray, item_indices: np.ndarray, timestamps: ArrayLike | None, variables: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Return the arguments with one row for each pair, and with `timestamps` in seconds."""
    columns = {"users": user_indices, "items": item_indices}
    if timestamps is not None:
        try:
            columns["timestamps"] = convert_to_seconds(np.asarray(to_sequence(timestamps)))
        except (ValueError, TypeError) as error:
            raise InputError(f"timestamps must be numbers or dates: {error}") from None
    lengths = [len(column) for column in columns.values()]
    if len(set(lengths) - {1}) > 1:
        raise InputError(f"{' and '.join(columns)} must have equal lengths, or length 1; got the lengths {lengths}.")
    user_indices, item_indices, *seconds = (column.copy() for column in np.broadcast_arrays(*columns.values()))
    variable_matrix = None if variables is None else _to_variable_matrix(variables, len(user_indices))
    return user_indices, item_indices, seconds[0] if seconds else None, variable_matrix


def _to_variable_matrix(variables: ArrayLike, pair_count: int) -> np.ndarray:
    try:
        matrix = np.asarray_chkfinite(variables, np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(f"variables must be an array of finite numbers: {error}.") from None
    if not pair_count or matrix.size % pair_count or (matrix.ndim > 1 and len(matrix) != pair_count):
        raise InputError(f"variables must have one row for each of the {pair_count} pairs; got shape {matrix.shape}.")
    return matrix.reshape(pair_count, -1)


def log_fallback(unknown_count: int, total_count: int, cause: str, fallback: str) -> None:
    """Log one warning for all the unknown ids of a call."""
    logger.warning("%s of %s %s, and get %s.", f"{unknown_count:,}", f"{total_count:,}", cause, fallback)


def is_history_file(data: Ratings, liked: object) -> TypeGuard[FilePath]:
    """Return whether `liked` is a path, or a string that is no item id and that ends like the name of a table file."""
    if isinstance(liked, str):
        return liked.lower().endswith(TABLE_SUFFIXES) and data.catalogue.get(liked) < 0
    return isinstance(liked, os.PathLike)
