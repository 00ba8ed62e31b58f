"""Checks of arguments. Each error names the parameter, the constraint and the value."""

import math
from collections.abc import Iterable
from numbers import Integral, Real

from recbook.errors import InputError


def check_integer(name: str, value: object, minimum: int = 1) -> int:
    """Return `value` as an int, or raise `InputError` unless it is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    return int(value)


def check_real(name: str, value: object, minimum: float = 0.0, maximum: float = math.inf) -> float:
    """Return `value` as a float, or raise `InputError` unless it is a finite number in [`minimum`, `maximum`]."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number; got {value!r}.")
    if not minimum <= float(value) <= maximum:
        bounds = f"at least {minimum:g}" if maximum == math.inf else f"between {minimum:g} and {maximum:g}"
        raise InputError(f"{name} must be {bounds}; got {value!r}.")
    return float(value)


def check_boolean(name: str, value: object) -> bool:
    """Return `value` as a bool, or raise `InputError` unless it is a Python or numpy boolean."""
    if not isinstance(value, bool) and getattr(value, "dtype", None) != "bool":
        raise InputError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Raise `InputError` unless `value` is one of `choices`."""
    valid_values = list(choices)
    if value not in valid_values:
        raise InputError(f"Unknown {name} {value!r}. Choose from: {', '.join(valid_values)}.")
