"""Declarations of a built-in engine's parameters and fitted attributes.

A parameter is a dataclass field, and a fitted attribute is a field from `declare_state`. Saved files use the declared
keys, so attribute names are not part of the file format. A user-defined engine needs no declaration: its attributes are
saved by name.
"""

from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal, dataclass_transform

DECLARED_CLASSES: set[type] = set()
# The state of every engine. It is not declared as fields, which a user's dataclass would inherit.
_BASE_STATE_KEYS = {"_ratings": "_ratings", "_unfitted_attributes": "_before_learning"}


def declare_state(key: str, *, default: Any = MISSING, init: Literal[False] = False) -> Any:
    """Declare a fitted attribute that saved files store under `key`. Rename the attribute freely, but never `key`.

    `init` exists for type checkers, which read its default to omit the attribute from the constructor.
    """
    return field(default=default, init=init, repr=False, compare=False, metadata={"state_key": key})


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field, declare_state))
def declare_engine[T](engine_class: type[T]) -> type[T]:
    """Make `engine_class` a keyword-only dataclass whose `learn` modifies neither the ratings nor its parameters.

    Any other engine, including a subclass of a declared one, learns from a copy of the ratings.
    """
    DECLARED_CLASSES.add(engine_class)
    return dataclass(engine_class, kw_only=True, eq=False, repr=False)  # type: ignore[call-overload]


def get_param_names(engine_class: type) -> list[str]:
    """Return the names of the dataclass fields that are not fitted attributes."""
    return [entry.name for entry in fields(engine_class) if "state_key" not in entry.metadata]


def get_state_keys(engine_class: type) -> dict[str, str]:
    """Map each declared attribute to its stored key. A parameter's key is its name."""
    return _BASE_STATE_KEYS | {
        entry.name: entry.metadata.get("state_key", entry.name) for entry in fields(engine_class)
    }


# These two are not methods, because a user's engine may define methods with the same names.
def get_state(engine: object) -> dict[str, Any]:
    """Return the parameters and the declared fitted attributes of `engine`, by stored key."""
    return {key: vars(engine)[name] for name, key in get_state_keys(type(engine)).items() if name in vars(engine)}


def set_state(engine: object, state: dict[str, Any]) -> None:
    """Restore the result of `get_state`."""
    vars(engine).update({name: state[key] for name, key in get_state_keys(type(engine)).items() if key in state})
