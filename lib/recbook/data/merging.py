"""Concatenation of two `Ratings` whose ids, feedback types and time columns may differ."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from recbook.data.csr_index import extend_csr_index
from recbook.errors import InputError

if TYPE_CHECKING:
    from recbook.data.ratings import Ratings


def concatenate_ratings(previous: Ratings, new: Ratings) -> Ratings:
    """Return the rows of `previous`, then those of `new`. Repeated pairs are not resolved."""
    user_map, previous_users, new_users = previous.people.union(new.people)
    item_map, previous_items, new_items = previous.catalogue.union(new.catalogue)
    previous_columns, new_columns = previous.get_columns(), new.get_columns()
    new_columns.update(user=new_users[new.user].astype(np.int32), item=new_items[new.item].astype(np.int32))
    if user_map is not previous.people or item_map is not previous.catalogue:
        previous_columns["user"] = previous_users[previous.user].astype(np.int32)
        previous_columns["item"] = previous_items[previous.item].astype(np.int32)

    feedback = _merge_feedback(previous, new)
    for ratings, columns in ((previous, previous_columns), (new, new_columns)):
        if ratings.rating is None and (feedback == "counts" or (feedback == "binary" and previous.rating is not None)):
            columns["rating"] = np.ones(len(ratings))

    if previous.timestamp is not None and new.timestamp is None:
        new_columns["timestamp"] = np.full(len(new), previous.timestamp.max(initial=0) + 1)
    is_chronological = previous.time_order is not None and (previous.is_chronological or new.is_chronological)
    if previous.time_order is not None and (previous.tie_breaker is not None or new.tie_breaker is not None):
        for ratings, columns in ((previous, previous_columns), (new, new_columns)):
            columns.setdefault("tie_breaker", np.zeros(len(ratings), np.int64))
    if is_chronological:
        ranks = np.arange(len(new)) if new.time_order is None else rank_keys(new.time_order)
        new_columns["tie_breaker"] = previous_columns["tie_breaker"].max(initial=0) + 1 + ranks

    for name, column in previous_columns.items():
        if name not in new_columns or new_columns[name].shape[1:] != column.shape[1:]:
            raise InputError(f"The new ratings must have the same '{name}' columns as the existing ratings.")
    changes: dict[str, Any] = {
        name: np.concatenate([column, new_columns[name]]) for name, column in previous_columns.items()
    }
    changes["includes_unrated"] = previous.includes_unrated or new.includes_unrated
    return replace(
        previous, people=user_map, catalogue=item_map, feedback=feedback, is_chronological=is_chronological, **changes
    )


def reuse_csr_index(result: Ratings, previous: Ratings) -> None:
    """Cache the CSR index of `result`, which starts with the rows of `previous`, if that is possible without a sort."""
    if result.people is previous.people and result.catalogue is previous.catalogue:
        start = len(previous)
        if csr_index := extend_csr_index(previous.csr_index, result.user[start:], result.item[start:]):
            vars(result)["csr_index"] = csr_index


def rank_keys(keys: np.ndarray) -> np.ndarray:
    """Return the index of each key in sorted order. Equal keys keep their order."""
    ranks = np.empty(len(keys), np.int64)
    ranks[np.argsort(keys, kind="stable")] = np.arange(len(keys))
    return ranks


def _merge_feedback(previous: Ratings, new: Ratings) -> str:
    """Return the feedback type of the concatenation. Only inferred binary feedback changes its type."""
    if previous.events.rating is None and new.feedback == "ratings":
        raise InputError(
            "The existing data holds clicks (binary feedback), so the new rating values would be lost. Load the new "
            "rows with rating=False, or with feedback='counts' if their values are counts, or refit."
        )
    if previous.feedback == "counts" and new.rating is not None and new.rating.min(initial=0) < 0:
        raise InputError(f"The existing data holds counts, so values must be at least 0; got {new.rating.min():g}.")
    if previous.is_feedback_declared and previous.rating is None and new.rating is not None and not new.rating.all():
        raise InputError(
            "The existing data has feedback='binary', so counts must be above 0; got 0. Remove those rows."
        )
    return new.feedback if previous.feedback == "binary" and not previous.is_feedback_declared else previous.feedback
