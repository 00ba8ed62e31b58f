"""The join of an item table or a user table, from a file or a frame, with the ids of the ratings."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recbook.data.attributes import convert_column, find_missing, take_values
from recbook.data.columns import encode_ids
from recbook.data.id_map import IdMap
from recbook.data.locations import SourceLocations
from recbook.data.ratings import Ratings
from recbook.data.readers.item_metadata import parse_year, set_item_attributes
from recbook.data.readers.options import Options, ReaderOptionError

ID_MAP_FIELDS = {"item": "catalogue", "user": "people"}  # the fields of `Ratings`


class AttributeTable(NamedTuple):
    """A table's ids, its raw title, genres and year columns by role, and its other columns by name."""

    entity_type: str
    ids: list[Any]
    role_columns: dict[str, list[Any]]
    columns: dict[str, np.ndarray]
    locations: SourceLocations = SourceLocations()
    notes: tuple[str, ...] = ()


def build_attribute_table(
    role_columns: Mapping[str, Any], columns: Iterable[tuple[Any, Any]], roles: Mapping[str, Any], options: Options
) -> AttributeTable:
    """Build a table from Series by role and all (name, Series) pairs. `roles` has the column name of each role.

    A column that has a role is also kept under its own name, so `release_date` gives the year and remains a date.
    """
    entity_type, *attribute_roles = options.roles
    # The id, a role column that has no name of its own, and a column that an option such as year=False ignores.
    excluded = [name for role, name in roles.items() if role == entity_type or str(name).casefold() == role]
    excluded += [name for name in roles.values() if isinstance(name, int)]
    excluded += [role for role in attribute_roles if getattr(options, role) is False]
    arrays: dict[str, np.ndarray] = {}
    for index, (name, values) in enumerate(columns):
        if name in excluded:
            continue
        array, is_unnamed = convert_column(values), name == "" or str(name).startswith("Unnamed: ")
        is_row_index = array.dtype.kind == "i" and np.array_equal(array, np.arange(len(array)))
        if is_unnamed and (is_row_index or find_missing(array).all()):
            continue
        key = f"column_{index}" if is_unnamed or isinstance(name, int) else str(name)
        while key in arrays or key in attribute_roles:
            key += f"_{index}"
        arrays[key] = array
    lists = {role: column.to_list() for role, column in role_columns.items()}
    return AttributeTable(entity_type, lists.pop(entity_type), lists, arrays)


def add_unrated_items(data: Ratings, ids: list[Any]) -> Ratings:
    """Add those of `ids` that the catalog lacks."""
    data = replace(data, includes_unrated=True)
    new_ids = [raw_id for raw_id, index in zip(ids, _match_ids(data.catalogue, ids), strict=True) if index < 0]
    if not new_ids:
        return data
    catalog, new_indices, _ = data.catalogue.union(encode_ids("item", new_ids)[0])
    events = data.events
    result = replace(events, catalogue=catalog, item=new_indices.astype(np.int32)[events.item], notes=data.notes)
    return result if events is data else result.resolve_repeats()


def join_attribute_table(data: Ratings, table: AttributeTable, *, include_unrated: bool) -> Ratings:
    """Set the attributes of the items or of the users, and add a note for each kind of mismatch."""
    entity_type, ids = table.entity_type, table.ids
    id_map: IdMap = getattr(data, ID_MAP_FIELDS[entity_type])
    has_no_id = find_missing(ids) | np.array([isinstance(raw_id, str) and not raw_id.strip() for raw_id in ids], bool)
    indices = _match_ids(id_map, ids)
    if not (indices >= 0).any():
        raise ReaderOptionError(
            f"None of the {entity_type} table's ids, such as {ids[:3]}, is among the rated ids, such as "
            f"{id_map.ids[:3].tolist()}. If the ids are in another column, specify it with {entity_type}=."
        )
    notes = []
    if len(missing_ids := id_map.ids[np.setdiff1d(np.arange(len(id_map)), indices)]):
        summary = f"{len(missing_ids):,} of the {len(id_map):,} {'rated items' if entity_type == 'item' else 'users'}"
        notes.append(f"The {entity_type} table lacks {summary}, such as {missing_ids[:3].tolist()}.")
    if include_unrated:
        rated_map, data = id_map, add_unrated_items(data, take_values(ids, np.flatnonzero(~has_no_id)))
        id_map = data.catalogue
        indices = np.where(indices >= 0, id_map.lookup(rated_map.ids)[indices], id_map.lookup(ids))
    years = table.role_columns.get("year", ())
    mask_by_cause = {
        "have no id": has_no_id,
        "repeat an id, whose last row counts": pd.Index(indices).duplicated(keep="last") & (indices >= 0),
        "have no year": np.array([parse_year(year) is None and not pd.isna(year) for year in years], dtype=bool),
    }
    notes[:0] = [
        f"Rows of the {entity_type} table that {cause}: {mask.sum():,} ({table.locations.describe_rows(mask)})."
        for cause, mask in mask_by_cause.items()
        if mask.any()
    ]
    if entity_type == "item":
        data = set_item_attributes(data, indices, table.role_columns)
        id_map = data.catalogue
        if not data.has_titles:
            notes += [
                "Found no titles in the item table. If it has them, name their column with the item option title=."
            ]
    row_by_index = np.full(len(id_map), -1)
    np.maximum.at(row_by_index, indices[indices >= 0], np.flatnonzero(indices >= 0))
    attributes = {name: take_values(column, row_by_index) for name, column in table.columns.items()}
    id_map = replace(id_map, attributes={**id_map.attributes, **attributes})
    changes: dict[str, Any] = {ID_MAP_FIELDS[entity_type]: id_map}
    return replace(data, notes=(*data.notes, *table.notes, *notes), **changes)


def _match_ids(id_map: IdMap, ids: list[Any]) -> np.ndarray:
    """Return the index of each id, or -1. "007" matches the integer 7 only if `ids` has no "7"."""
    indices = id_map.lookup(ids)
    if id_map.ids.dtype != object:
        is_padded = np.array([isinstance(text, str) and text.startswith("0") and text != "0" for text in ids], bool)
        indices[is_padded & np.isin(indices, indices[~is_padded])] = -1
    return indices
