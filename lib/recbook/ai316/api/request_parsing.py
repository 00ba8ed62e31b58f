"""Parsing of a grader's requests: JSON, forms and queries. It imports nothing heavy, so refusals are fast."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from recbook.aliases import EntityId
from recbook.errors import InputError

MAX_RATING_COUNT = 2_000_000
MAX_ID_COUNT = 200_000  # Applies separately to distinct users and to distinct items.
ID_UPPER_BOUND = 10**15
MAX_RATING_MAGNITUDE = 10**6
MAX_VARIABLE_COUNT = 100
MAX_VARIABLE_MAGNITUDE = 10**15
TRAIN_FIELD_NAMES = (
    *("user_history", "item_history", "rating_history", "variables_history", "nb_users", "nb_items"),
    # A grader may forward a whole /reset response with its token. These fields hold no training data.
    *("next_user", "next_item", "next_variables", "user_id"),
)
PREDICT_FIELD_NAMES = ("user", "user_id", "item", "item_id", "variables")
REHEARSAL_HEADER = "recbook-rehearsal"


class TooLargeError(InputError):
    """Input that exceeds a documented limit."""

    status_code = 413


class History(NamedTuple):
    users: list[int]
    items: list[int]
    ratings: list[float]
    variables: list[list[float]] | None = None


def parse_fields(query: str, body: bytes, is_form: bool) -> dict[str, Any]:
    """Merge the query's parameters with the body, which is a JSON object or a form."""
    # curl -d labels JSON as a form.
    if is_form and not body.lstrip().startswith((b"{", b"[")):
        query, body = f"{query}&{body.decode(errors='replace')}", b""
    fields: dict[str, Any] = {name: ",".join(values) for name, values in parse_qs(query).items()}
    if not body.strip():
        return fields
    try:
        body_fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not valid JSON: {error}.") from error
    if not isinstance(body_fields, dict):
        raise InputError(f"The body must be a JSON object; got a {type(body_fields).__name__}.")
    for name in fields.keys() & body_fields.keys():
        if _parse_numbers(fields[name]) != _parse_numbers(body_fields[name]):
            raise InputError(f"The query and the body give different values for {name!r:.40}.")
    return fields | body_fields


def check_field_names(names: Iterable[str], valid_names: Sequence[str]) -> None:
    for name in names:
        if name not in valid_names:
            raise InputError(f"Unknown field {name!r:.40}. Valid fields: {', '.join(valid_names)}.")


def parse_predict_request(fields: dict[str, Any]) -> tuple[EntityId, EntityId, list[float] | None]:
    """Return the user id, item id and variables of a /predict request. An out-of-range id is unknown, not invalid."""
    check_field_names(fields, PREDICT_FIELD_NAMES)
    # Beside `user`, `user_id` is the course's name for a student's token. `item_id` has no second meaning.
    if {"item", "item_id"} <= fields.keys() and _parse_number(fields["item"]) != _parse_number(fields["item_id"]):
        raise InputError("item and item_id have different values. Send only one of them.")
    user_id, item_id = _parse_id(fields, "user"), _parse_id(fields, "item")
    variables = fields.get("variables")
    return user_id, item_id, None if variables is None else _parse_variables("variables", variables)


def parse_train_request(fields: dict[str, Any]) -> History:
    """Return the validated history of a /train request."""
    check_field_names(fields, TRAIN_FIELD_NAMES)
    user_count, item_count = _parse_count(fields, "nb_users"), _parse_count(fields, "nb_items")
    for name in ("user_history", "item_history", "rating_history"):
        if name not in fields:
            raise InputError(f"{name} is missing.")
    users = _parse_list("user_history", fields["user_history"], 0, user_count - 1, is_integer=True)
    items = _parse_list("item_history", fields["item_history"], 0, item_count - 1, is_integer=True)
    ratings = _parse_list("rating_history", fields["rating_history"], -MAX_RATING_MAGNITUDE, MAX_RATING_MAGNITUDE)
    if not len(users) == len(items) == len(ratings):
        raise InputError(
            "user_history, item_history and rating_history must have equal lengths; "
            f"got {len(users):,}, {len(items):,} and {len(ratings):,}."
        )
    if not ratings:
        raise InputError("user_history, item_history and rating_history must not be empty.")
    for name, id_count in (("user_history", len(set(users))), ("item_history", len(set(items)))):
        if id_count > MAX_ID_COUNT:
            raise TooLargeError(f"{name} must have at most {MAX_ID_COUNT:,} distinct ids; got {id_count:,}.")
    return History(users, items, ratings, _parse_variables_history(fields.get("variables_history"), len(ratings)))


def _parse_id(fields: dict[str, Any], name: str) -> EntityId:
    raw_id = fields.get(name, fields.get(f"{name}_id"))
    if isinstance(raw_id, bool) or not isinstance(raw_id, int | float | str):
        raise InputError(f"{name} or {name}_id must be one id; got {raw_id!r:.40}.")
    return _parse_number(raw_id)


def _parse_variables(name: str, values: object) -> list[float]:
    return _parse_list(name, values, -MAX_VARIABLE_MAGNITUDE, MAX_VARIABLE_MAGNITUDE)


def _parse_variables_history(rows: object, row_count: int) -> list[list[float]] | None:
    if rows is None:
        return None
    if not isinstance(rows, list) or len(rows) != row_count:
        raise InputError(f"variables_history must be a JSON list of {row_count:,} lists, one for each rating.")
    variables = [_parse_variables(f"variables_history[{index}]", row) for index, row in enumerate(rows)]
    if len(set(map(len, variables))) > 1 or len(variables[0]) > MAX_VARIABLE_COUNT:
        raise InputError(f"The rows of variables_history must have equal lengths, of at most {MAX_VARIABLE_COUNT}.")
    return variables if variables[0] else None


def _split_list(text: str) -> list[str]:
    """Split "[1, 2]" or "1,2", which is also the form of a repeated parameter."""
    return text.strip("[] ").split(",") if text.strip("[] ") else []


def _parse_numbers(value: object) -> list[Any]:
    values = _split_list(value) if isinstance(value, str) else value if isinstance(value, list) else [value]
    return list(map(_parse_number, values))


def _parse_number(value: object) -> Any:
    """Convert a numeric string to a float, and return any other value unchanged."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _parse_count(fields: dict[str, Any], name: str) -> int:
    count = _parse_number(fields.get(name))
    if count is None:
        return ID_UPPER_BOUND
    if type(count) not in (int, float) or count < 1 or count % 1 != 0:
        raise InputError(f"{name} must be an integer of at least 1; got {fields[name]!r:.40}.")
    if count > MAX_ID_COUNT:
        raise TooLargeError(f"{name} must be at most {MAX_ID_COUNT:,}; got {fields[name]!s:.40}.")
    return int(count)


def _parse_list(name: str, values: object, minimum: int, maximum: int, *, is_integer: bool = False) -> list[Any]:
    if isinstance(values, str):
        values = _split_list(values)
    if not isinstance(values, list):
        raise InputError(f"{name} must be a list; got {values!r:.40}.")
    if len(values) > MAX_RATING_COUNT:
        raise TooLargeError(f"{name} must have at most {MAX_RATING_COUNT:,} entries; got {len(values):,}.")
    if set(map(type, values)) == {int} and minimum <= min(values) and max(values) <= maximum:
        return values
    numbers = list(map(_parse_number, values))
    for index, number in enumerate(numbers):
        if type(number) not in (int, float) or not minimum <= number <= maximum or (is_integer and number % 1):
            constraint = f"{'an integer' if is_integer else 'a number'} from {minimum:,} to {maximum:,}"
            raise InputError(f"{name}[{index}] must be {constraint}; got {values[index]!r:.40}.")
    return list(map(int, numbers)) if is_integer else numbers
