"""Tables that describe a data set."""

from itertools import pairwise

import numpy as np
import pandas as pd

from recbook.data.ratings import Ratings
from recbook.errors import NotApplicable

MAX_RATING_LEVELS = 12


def summarize_dataset(data: Ratings) -> pd.DataFrame:
    """Return one row with the size, the density and the median counts per user and per item."""
    counts = {"ratings": len(data), "users": data.n_users, "items": data.n_items}
    density = {"% of pairs rated": 100 * len(data) / data.n_users / data.n_items}
    medians = {"median a user": np.median(data.histories.counts), "median an item": np.median(data.item_counts)}
    return pd.DataFrame([counts | density | medians])


def compute_rating_distribution(data: Ratings) -> pd.DataFrame:
    """Compute the fraction of each rating value, or of ten equal bins above `MAX_RATING_LEVELS` values."""
    if data.rating is None:
        raise NotApplicable(f"{data.name} has implicit feedback, so it has no rating distribution.")
    values, counts = np.unique(data.rating, return_counts=True)
    labels = [f"{value:g}" for value in values[:MAX_RATING_LEVELS]]
    if len(values) > MAX_RATING_LEVELS:
        counts, edges = np.histogram(data.rating)
        labels = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)]
    return pd.DataFrame({"rating": labels, "share of ratings": counts / len(data)})


def compute_concentration(data: Ratings) -> pd.DataFrame:
    """Compute the cumulative fraction of ratings by fraction of items, and of users, in descending order of count."""
    top_fractions = np.linspace(0, 1, 51)
    frames = []
    for entity_type, counts in (("items", data.item_counts), ("users", data.histories.counts)):
        cumulative_fractions = np.append(0, np.cumsum(np.sort(counts)[::-1])) / len(data)
        rating_fractions = np.interp(top_fractions, np.linspace(0, 1, len(cumulative_fractions)), cumulative_fractions)
        frames.append(
            pd.DataFrame({"of": entity_type, "top share": top_fractions, "share of ratings": rating_fractions})
        )
    return pd.concat(frames, ignore_index=True)


def count_tied_last_ratings(data: Ratings) -> int:
    """Count the users who have several latest ratings in an unknown order."""
    histories = data.histories
    if histories.time_order is None:
        raise NotApplicable(f"{data.name} has no timestamps, so it has no order in time.")
    latest_keys = np.full(len(histories), np.iinfo(np.int64).min)
    np.maximum.at(latest_keys, histories.row_indices, histories.time_order)
    is_latest = histories.time_order == latest_keys[histories.row_indices]
    return int((np.bincount(histories.row_indices[is_latest]) > 1).sum())
