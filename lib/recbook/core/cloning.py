"""Copies of engines: an unfitted clone for each split or trial, and a working copy for each fit.

A user-defined engine may have any constructor, and its `learn` may modify any attribute in place. So it is cloned from
a snapshot of its attributes before the first fit, which keeps the ratings of one split out of the next.
"""

from __future__ import annotations

import copy
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from recbook.core.npy_archive import LazyMatrix
from recbook.core.state import DECLARED_CLASSES

if TYPE_CHECKING:
    from recbook.core.scorer import Scorer


def get_uncached_attributes(engine_class: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return `attributes` without the values of cached properties."""
    return {
        name: value
        for name, value in attributes.items()
        if not isinstance(getattr(engine_class, name, None), cached_property)
    }


def copy_unfitted[T: Scorer](engine: T, params: dict[str, Any]) -> T:
    """Return an unfitted deep copy of `engine`, with `params` set as attributes."""
    if engine.is_built_in:
        attributes = engine.get_params()
    else:
        # Scalars cannot hold ratings, so they keep their current values, which may have been set after the fit.
        scalars = {name: value for name, value in vars(engine).items() if isinstance(value, Real | str | None)}
        attributes = vars(engine).get("_unfitted_attributes", vars(engine)) | scalars
        attributes.pop("_ratings", None)
    clone = copy.copy(engine)
    clone.__dict__ = get_uncached_attributes(type(engine), copy.deepcopy(attributes) | params)
    return clone


def copy_for_fit[T: Scorer](engine: T) -> T:
    """Return a shallow copy of `engine` with no cached values and no matrix left on disk."""
    attributes = {
        name: np.asarray(value) if isinstance(value, LazyMatrix) else value
        for name, value in get_uncached_attributes(type(engine), vars(engine)).items()
    }
    if type(engine) not in DECLARED_CLASSES and not engine.is_fitted:
        attributes["_unfitted_attributes"] = {
            name: copy.copy(value) if isinstance(value, dict | list | set | np.ndarray) else value
            for name, value in attributes.items()
        }
    working_copy = copy.copy(engine)
    working_copy.__dict__ = attributes
    return working_copy
