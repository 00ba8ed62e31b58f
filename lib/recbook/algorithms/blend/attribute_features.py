"""The features of `blend`'s ranker that come from the extra columns of the item table, and from the user table."""

from typing import TypedDict

import numpy as np
from scipy import sparse

from recbook.algorithms.attributes import encode_columns, select_columns, select_extra_columns
from recbook.algorithms.recency import apply_recency_decay
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings

PRIOR_USER_COUNT = 10  # A group's rate is shrunk toward the rate of all users by this many users.
RECENCY_DECAYS = [(0.1, 1), (0.5, 5), (0.85, 20)]  # the decay and the window of each recent profile


class AttributeTables(TypedDict):
    """The encoded columns and their statistics. The keys are part of the file format."""

    items: list[tuple[sparse.csr_array, np.ndarray]]  # TF-IDF rows of unit norm; each item's mean affinity
    users: list[tuple[sparse.csr_array, sparse.csr_array, np.ndarray]]  # users × values; values × items; group sizes
    item_rates: np.ndarray  # the fraction of the users who rated each item
    decays: list[tuple[float, int]]


def fit_attribute_tables(ratings: Ratings, is_sequential: bool) -> AttributeTables | None:
    """Encode the extra item columns and the user columns. Return None if none has a frequent value."""
    is_active = ratings.histories.counts > 0
    decays = RECENCY_DECAYS if is_sequential else []
    tables = AttributeTables(items=[], users=[], item_rates=ratings.item_counts / is_active.sum(), decays=decays)
    for matrix in encode_columns(select_extra_columns(ratings.catalogue)).values():
        values = matrix.T @ sparse.diags_array(np.log((ratings.n_items + 1) / matrix.sum(axis=1)))
        values = sparse.csr_array(sparse.diags_array(np.maximum(values.power(2).sum(axis=1), 1e-18) ** -0.5) @ values)
        tables["items"].append((values, values @ (ratings.item_counts / len(ratings) @ values)))
    for matrix in encode_columns(select_columns(ratings.people)).values():
        tables["users"].append((matrix.T.tocsr(), matrix @ ratings.seen, matrix @ is_active.astype(np.float32)))
    return tables if tables["items"] or tables["users"] else None


def compute_attribute_features(
    tables: AttributeTables,
    histories: Histories,
    weights: np.ndarray,
    user_indices: np.ndarray | None,
    candidates: np.ndarray,
) -> list[np.ndarray]:
    """Compute features with the shape of `candidates`, from the histories' positive preference `weights`.

    An item column gives the affinity (the mean cosine between the candidate's values and those of the history's items),
    its mean over all ratings, their difference, and the affinities of the latest items. A user column gives the log
    lift of the candidate among the users who share a value, which is 0 if `user_indices` is None.
    """
    features, weights = [], np.maximum(weights, 0)
    recent_weights = [apply_recency_decay(histories, weights, *decay) for decay in tables["decays"]]
    for values, mean_affinities in tables["items"]:
        entries, affinities = values[candidates.ravel()].tocoo(), []
        for profiles in map(histories.build_matrix, [weights, *recent_weights]):
            value_weights = (profiles @ values).toarray() / np.maximum(profiles.sum(axis=1), 1e-9)[:, None]
            products = value_weights[entries.row // candidates.shape[1], entries.col] * entries.data
            affinities.append(np.bincount(entries.row, products, candidates.size).reshape(candidates.shape))
        features += [*affinities, mean_affinities[candidates], affinities[0] - mean_affinities[candidates]]
    rates = np.maximum(tables["item_rates"][candidates], 1e-9)
    for memberships, group_counts, group_sizes in tables["users"]:
        if user_indices is None:
            features.append(np.zeros(candidates.shape))
            continue
        groups = memberships[user_indices]
        counts = np.take_along_axis((groups @ group_counts).toarray(), candidates, axis=1)
        sizes = (groups @ group_sizes)[:, None]
        features.append(np.log((counts / rates + PRIOR_USER_COUNT) / (sizes + PRIOR_USER_COUNT)))
    return features
