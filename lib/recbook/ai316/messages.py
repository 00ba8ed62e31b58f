"""Parsing and validation of an environment's responses."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from recbook.ai316.environments import MAX_ID_COUNT, Response
from recbook.errors import InputError
from recbook.validation import check_integer, check_real


class LostReplyError(Exception):
    """A request was sent and no valid response arrived, so the environment may or may not have advanced."""


@runtime_checkable
class EnvironmentProtocol(Protocol):
    """An environment, in process or remote."""

    def reset(self) -> Response: ...

    def predict(self, answer: float) -> Response: ...


class PairBatch(NamedTuple):
    """(user, item) pairs with their variables: a history, a query, or a state, whose variable 0 is the price."""

    user: np.ndarray
    item: np.ndarray
    variables: np.ndarray

    def at(self, position: int) -> PairBatch:
        """Return the batch of the one pair at `position`."""
        return PairBatch(*(column[position : position + 1] for column in self))


def concatenate_batches(batches: Sequence[PairBatch]) -> PairBatch:
    return PairBatch(*map(np.concatenate, zip(*batches, strict=True)))


class ResponseParser:
    """The parser of one run's responses, built from the response to its reset. `Player.begin` lists its attributes."""

    def __init__(self, response: Response) -> None:
        self.env = 3 if "next_state" in response else 2 if "next_variables" in response else 1
        self.n_users, self.n_items = _parse_count(response, "nb_users"), _parse_count(response, "nb_items")
        self.width: int | None = None
        first_query = self.parse_query(response)
        if first_query is None:
            raise InputError("The environment's response to reset contains no query.")
        self.first, self.width = first_query, first_query.variables.shape[1]
        if self.env == 3:
            states, actions = _get_field(response, "state_history"), _parse_array(response, "action_history")
            try:
                selected_rows = [state[action] for state, action in zip(states, actions.astype(int), strict=True)]
            except IndexError, TypeError, ValueError:
                raise InputError("The environment's action_history does not match its state_history.") from None
            self.rows = self._parse_state({"state_history": selected_rows}, "state_history")
            outcome_field = "reward_history" if "reward_history" in response else "rewards_history"
        else:
            self.rows, outcome_field = self._parse_pairs(response, "{}_history"), "rating_history"
        self.outcomes = _parse_array(response, outcome_field)
        if self.outcomes.shape != self.rows.user.shape:
            raise InputError(
                f"The environment's {outcome_field} must have {len(self.rows.user)} entries, one per pair."
            )

    def parse_query(self, response: Response) -> PairBatch | None:
        """Return the next query, or None at the end of the episode."""
        if self.env == 3:
            name = "next_state" if "next_state" in response else "state"
            return self._parse_state(response, name) if _get_field(response, name) else None
        return None if _get_field(response, "next_user") is None else self._parse_pairs(response, "next_{}")

    def parse_outcome(self, response: Response) -> float:
        name = "reward" if self.env == 3 else "rating"
        return check_real(f"The environment's {name}", _get_field(response, name), minimum=-np.inf)

    def _parse_pairs(self, response: Response, name_template: str) -> PairBatch:
        users, items = (_parse_array(response, name_template.format(name)).ravel() for name in ("user", "item"))
        variables = _parse_array(response, name_template.format("variables")) if self.env == 2 else np.empty(0)
        return self._build_batch(users, items, variables)

    def _parse_state(self, response: Response, name: str) -> PairBatch:
        table = _parse_array(response, name)
        if not table.size:
            table = np.empty((0, 3))
        if table.ndim != 2 or table.shape[1] < 3:
            raise InputError(f"Each row of the environment's {name} must be [user, item, price, variables...].")
        return self._build_batch(table[:, 0], table[:, 1], table[:, 2:])

    def _build_batch(self, users: np.ndarray, items: np.ndarray, variables: np.ndarray) -> PairBatch:
        variable_count = variables.size // max(len(users), 1) if self.width is None else self.width
        if len(items) != len(users) or variables.size != len(users) * variable_count:
            raise InputError("The environment's users, items and variables must have equal lengths.")
        for entity_type, ids, count in (("user", users, self.n_users), ("item", items, self.n_items)):
            if ((ids < 0) | (ids >= count) | (ids % 1 != 0)).any():
                raise InputError(f"The environment's {entity_type} ids must be integers from 0 to {count - 1}.")
        return PairBatch(users.astype(np.int32), items.astype(np.int32), variables.reshape(len(users), variable_count))


def _get_field(response: Response, name: str) -> Any:
    if name not in response:
        raise InputError(f"The response has no field {name!r}, so the server is not an AI316 environment.")
    return response[name]


def _parse_count(response: Response, name: str) -> int:
    return int(check_real(name, check_integer(name, _get_field(response, name)), 1, 10 * MAX_ID_COUNT))


def _parse_array(response: Response, name: str) -> np.ndarray:
    values = _get_field(response, name)
    try:
        return np.asarray_chkfinite(values, np.float64)
    except TypeError, ValueError:
        raise InputError(f"The environment's {name} must hold finite numbers, in rows of equal length.") from None
