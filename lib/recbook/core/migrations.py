"""Migration of a saved engine's state from format 1. It works on stored keys, and preserves the engine's scores."""

from typing import Any

import numpy as np

_RAW_CONFIDENCE = {"has_raw_confidence": True, "dislike_only_users": np.empty(0, np.intp)}
# For each kind, the keys that format 1 lacks, with the values that reproduce its scores.
FORMAT_1_DEFAULTS: dict[str, dict[str, Any]] = {
    "user": {"preset": "recagent", "binary": False},
    "item": {"preset": "recagent", "binary": False},
    "mf": {"preset": "recagent"},
    "als": {"preset": "recagent", **_RAW_CONFIDENCE},
    "ials": _RAW_CONFIDENCE,
    "knn": {"binary": True},
    "ease": {"binary": True, "device": "cpu", "most_items": None, "tail_weights": None},
    "sequence": {"binary": True, "tail_weights": None},
    "blend": {"binary": True, "members": ()},
}


def migrate_format_1(kind: str | None, state: dict[str, Any]) -> dict[str, Any]:
    """Return the format-2 state of an engine that is, or derives from, the built-in `kind`."""
    state = FORMAT_1_DEFAULTS.get(kind or "", {}) | state
    if kind == "als":
        state |= {"fitted_alpha": state["alpha"], "fitted_regularization": state["regularization"]}
    elif kind == "ease" and "precision" in state:
        state["covered"] = np.arange(len(state["precision"]))
    elif kind == "fm":
        # Format 1 stores a number also where it is the default, or where the method does not use it.
        if state["method"] == "mcmc" or state["regularization"] == 15.0:
            state["regularization"] = None
        if state["method"] != "sgd" or state["learning_rate"] == 0.01:
            state["learning_rate"] = None
        if state["features"] and state.get("groups") in ((), []):
            state["features"] = ()
    return state
