"""The validation split and the published figures of the Gowalla benchmark."""

import numpy as np
import pandas as pd

from recbook.algorithms.spectral import compute_item_embedding
from recbook.data.ratings import Ratings

METRICS = ["Recall@20", "NDCG@20"]
TRAIN_FRACTION = 0.8
EMBEDDING_RANK = 128

# From reczoo/BARS, and for BSPM from its authors.
PUBLISHED = pd.DataFrame.from_dict(
    {
        "ItemCF": [0.1570, 0.1214],
        "SLIM": [0.1699, 0.1382],
        "EASE": [0.1765, 0.1467],
        "LightGCN": [0.1820, 0.1547],
        "GF-CF": [0.1849, 0.1518],
        "SimpleX": [0.1872, 0.1557],
        "BSPM": [0.1920, 0.1597],
    },
    orient="index",
    columns=METRICS,
).rename_axis("model")


def split_validation(ratings: Ratings, seed: int = 0) -> tuple[Ratings, Ratings, np.ndarray]:
    """Hold out a fifth of each history. Return both parts, and the ids of the users with a clustered holdout.

    For a random half of the users, the holdout is the items that are nearest, in the spectral embedding, to a random
    item of the history. For the others it is a random sample.
    """
    rng, histories = np.random.default_rng(seed), ratings.histories
    (indptr, items, positions), rows = histories.csr_index, histories.row_indices
    embedding = compute_item_embedding(ratings, EMBEDDING_RANK, seed)
    embedding /= np.maximum(np.linalg.norm(embedding, axis=1, keepdims=True), 1e-9)
    anchors = items[indptr[rows] + rng.integers(np.maximum(histories.counts, 1))[rows]]
    is_clustered = rng.random(ratings.n_users) < 0.5
    keys = np.where(is_clustered[rows], np.einsum("er,er->e", embedding[items], embedding[anchors]), 0)
    order = np.lexsort((rng.random(len(rows)), keys, rows))
    is_held_out = np.zeros(len(ratings), bool)
    is_held_out[positions[order]] = np.arange(len(rows)) - indptr[rows] >= (
        TRAIN_FRACTION * histories.counts[rows]
    ).astype(int)
    return ratings.take(~is_held_out), ratings.take(is_held_out), ratings.people.ids[is_clustered]
