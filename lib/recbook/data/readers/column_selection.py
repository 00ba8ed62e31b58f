"""Assignment of roles (user, item, rating, title and so on) to the columns of a table or a data frame."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from recbook.data.id_map import to_sequence
from recbook.data.readers.column_names import (
    ATTRIBUTE_NAMES,
    ITEM_NAMES,
    RATING_NAMES,
    NameGroups,
    is_specified,
    normalize_name,
)
from recbook.data.readers.options import Options, ReaderOptionError

IGNORED_NAME = re.compile(r"unnamed0|index|year|(row|event|session|order|transaction|review|category)?id|")
ID_NAME = re.compile(r"[\W_](?i:id)(:token)?$|[a-z](Id|ID)$")
NUMBER = re.compile(r"[-+]?[\d.,]+|true|false", re.IGNORECASE)


class ColumnSelection(NamedTuple):
    """The names of the columns to read: by rating role, by item attribute, and those of the context variables."""

    roles: dict[str, Any]
    attributes: dict[str, Any]
    variables: list[Any]
    notes: tuple[str, ...]


def select_rating_columns(
    names: list[Any], options: Options, get_column: Callable[[Any], Any], header_hint: str = ""
) -> ColumnSelection:
    """Select the columns that `options` specifies, and find the others by their conventional names.

    `header_hint` is appended to the error for a missing user or item column.
    """
    variables = options.variables
    if variables is None:
        variables = [name for name in names if re.fullmatch(r"variable_\d+", str(name))]
    variables = [_find_column("variables", variable, names) for variable in to_sequence(variables)]
    roles = _assign_roles(names, options.requested_columns, RATING_NAMES, variables)
    notes: tuple[str, ...] = ()
    if "user" in roles and "item" not in roles and options.item is None:
        free_names = [name for name in names if name not in (*roles.values(), *variables)]
        id_names = [name for name in free_names if ID_NAME.search(str(name))]
        id_names = [name for name in id_names if not IGNORED_NAME.fullmatch(normalize_name(name))]
        if len(id_names) == 1:
            roles["item"] = id_names[0]
            notes = (f"Read {id_names[0]!r} as the item. If it is another column, name it with item=.",)
    for role in ("user", "item"):
        if role not in roles:
            raise ReaderOptionError(f"Found no {role} column among {names}. Specify it with {role}=.{header_hint}")
    # Next to a review's text, "title" is the title of the review.
    is_review = any(normalize_name(name) in ("text", "reviewtext") for name in names)
    review_titles = [name for name in names if is_review and normalize_name(name) == "title"]
    attributes = _assign_roles(names, {}, ATTRIBUTE_NAMES, review_titles)

    used_names = (*roles.values(), *attributes.values(), *variables)
    unused = [name for name in names if name not in used_names and not IGNORED_NAME.fullmatch(normalize_name(name))]
    if unused and options.rating is None and "rating" not in roles:
        if numeric_names := [name for name in unused if _is_mostly_numeric(get_column(name))]:
            raise ReaderOptionError(
                f"Found no rating column, but the columns {numeric_names} are numeric. Specify one, as in "
                f"rating={numeric_names[0]!r}, or set rating=False to read each row as implicit feedback."
            )
        notes += (f"Each row counts as a click. If one of {unused} holds ratings, name it with rating=.",)
    elif unused and options.timestamp is None and "timestamp" not in roles:
        notes += (f"The data has no times. If one of {unused} holds them, name it with timestamp=.",)
    return ColumnSelection(roles, attributes, variables, notes)


def select_attribute_columns(names: list[Any], options: Options) -> dict[str, Any]:
    """Return the column name of each role of an item table or a user table. The first role is the id."""
    id_role = options.roles[0]
    name_groups = ITEM_NAMES if id_role == "item" else {"user": (*RATING_NAMES["user"], "id")}
    roles = _assign_roles(names, options.requested_columns, name_groups)
    if id_role not in roles and "title" in roles:  # the ratings may identify items by title
        roles[id_role] = roles["title"]
    if id_role not in roles:
        raise ReaderOptionError(f"Found no id column among {names}. Specify it with {id_role}=.")
    return roles


def assign_roles_by_position(
    column_count: int, options: Options, roles: Sequence[str]
) -> tuple[Options, tuple[str, ...]]:
    """Assign the unspecified `roles` to the unused columns, from the left. Return the new options and a note."""
    requested = options.requested_columns
    used = {str(column) for column in (*requested.values(), *(options.variables or ())) if is_specified(column)}
    unused_indices = [index for index in range(column_count) if str(index) not in used]
    # A role set to False still occupies a column, which is ignored.
    pairs = zip([role for role in roles if not is_specified(requested[role])], unused_indices, strict=False)
    assigned: dict[str, Any] = {role: index for role, index in pairs if requested[role] is None}
    summary = ", ".join(f"{role}={index}" for role, index in assigned.items())
    note = f"There is no header, so the columns were read as {summary}."
    if assigned.keys() >= {"user", "item"}:
        note += f" If the item is first, set user={assigned['item']}, item={assigned['user']}."
    notes = (note,) if assigned else ()
    return replace(options, **assigned), notes


def _find_column(option_name: str, value: Hashable, names: list[Any]) -> Any:
    """Find the column named `value`, ignoring case and punctuation if necessary, or else the one at index `value`."""
    matches = [name for name in names if name == value]
    matches = matches or [name for name in names if normalize_name(name) == normalize_name(value)]
    if not matches and re.fullmatch(r"[0-9]{1,4}", str(value)):
        matches = names[int(str(value)) :][:1]
    if len(matches) != 1:
        raise ReaderOptionError(f"{option_name}={value!r} must match one of {names}; it matches {len(matches)}.")
    return matches[0]


def _assign_roles(
    names: list[Any], requested: Mapping[str, Hashable], name_groups: NameGroups, excluded: Sequence[Any] = ()
) -> dict[str, Any]:
    """Return the column name of each role that has one. Detection by name skips the columns in `excluded`."""
    roles = {role: _find_column(role, option, names) for role, option in requested.items() if is_specified(option)}
    if len(set(roles.values())) < len(roles):
        raise ReaderOptionError(f"One column can't have two roles; got {roles}.")
    for role, groups in name_groups.items():
        unused = [name for name in names if name not in (*roles.values(), *excluded)]
        for group in groups if requested.get(role) is None else ():
            matches = [name for name in unused if normalize_name(name) in group.split()]
            if len(matches) > 1:
                raise ReaderOptionError(f"The {role} column could be any of {matches}. Specify it with {role}=.")
            if matches:
                roles[role] = matches[0]
                break
    for role, name in roles.items():
        if names.count(name) > 1:
            raise ReaderOptionError(f"{role}={name!r} matches {names.count(name)} columns. Rename all but one.")
    return roles


def _is_mostly_numeric(column: Any) -> bool:
    strings = [str(value) for value in column.head(1000).to_list() if value is not None and value is not pd.NA]
    return 2 * sum(bool(NUMBER.fullmatch(string)) for string in strings) > len(strings) - strings.count("nan")
