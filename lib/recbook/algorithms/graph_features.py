"""Features of the paths from a history to a candidate, for a ranker that reorders the lists of `sparse-ease`.

A linear score is a sum over paths. These features add what the sum hides: whether a few paths or many contribute, and
whether longer paths agree. Saved trees address them by position, so their order is part of the file format.
"""

from typing import TypedDict

import numpy as np
from scipy import sparse

from recbook.algorithms.sparse_weights import SparseLinearEngine
from recbook.algorithms.spectral import compute_item_embedding, normalize_by_degree
from recbook.data.histories import Histories
from recbook.numerics.jit import kernel
from recbook.numerics.sparse_linalg import FAST_MATH, add_product_rows, get_csr_arrays, transpose_csr

EMBEDDING_RANKS = (32, 128, 384)
EPSILON = np.float32(1e-6)


class GraphTables(TypedDict):
    """The matrices that the features are read from, each with a row for each item. The keys are part of the format."""

    coefficients: sparse.csr_array  # for each scored item, the coefficients of its neighbors
    users: sparse.csr_array  # the transpose of `normalize_by_degree`
    embedding: np.ndarray
    statistics: np.ndarray  # the degree, then the other features that depend on the item alone


def fit_graph_tables(member: SparseLinearEngine) -> GraphTables:
    """Compute the tables from a fitted `sparse-ease` and its training data."""
    ratings, coefficients = member.data, transpose_csr(member.similarities)
    degrees = np.maximum(ratings.item_counts, 1).astype(np.float32)
    embedding = compute_item_embedding(ratings, EMBEDDING_RANKS[-1], member.seed)
    statistics = [
        degrees,
        coefficients @ degrees / degrees,  # the item's total score over all users, relative to its rating count
        coefficients.multiply(member.similarities).sum(axis=1),  # the weight of the paths from the item to itself
        np.log(np.maximum(ratings.histories.counts, 1)) @ ratings.seen / degrees,
        *(np.linalg.norm(embedding[:, :rank], axis=1) / np.sqrt(degrees) for rank in EMBEDDING_RANKS),
    ]
    return GraphTables(
        coefficients=coefficients,
        users=transpose_csr(normalize_by_degree(ratings)),
        embedding=embedding,
        statistics=np.column_stack(statistics).astype(np.float32),
    )


def compute_graph_features(
    tables: GraphTables, histories: Histories, weights: np.ndarray, candidates: np.ndarray, scores: np.ndarray
) -> list[np.ndarray]:
    """Compute features that broadcast to `candidates.shape`, from the preference `weights` and the member's `scores`.

    Trees cannot subtract correlated features, so most are ratios, and are relative to the user's other candidates.
    """
    coefficients, users, statistics = tables["coefficients"], tables["users"], tables["statistics"]
    scores, degrees = np.maximum(scores, 0).astype(np.float32), statistics[:, 0]
    history = histories.build_matrix(np.maximum(weights, 0))
    history_degrees = degrees[history.indices]
    indptr = np.arange(len(candidates) + 1, dtype=np.int32) * candidates.shape[1]
    predicted = sparse.csr_array((scores.ravel(), candidates.ravel(), indptr), shape=history.shape)

    def aggregate(sources: np.ndarray, matrix: sparse.csr_array) -> np.ndarray:
        return _aggregate_paths(sources, *get_csr_arrays(matrix), candidates)

    def divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
        return numerator / (np.abs(denominator) + EPSILON)

    def rescale(values: np.ndarray) -> np.ndarray:
        return divide(values, np.abs(values).mean(axis=1, keepdims=True))

    paths = [aggregate(sources.toarray(), coefficients) for sources in (history, predicted)]
    for sources in (history, predicted):
        similarities = add_product_rows(sources, users, 0, np.zeros((len(histories), users.shape[1]), np.float32))
        paths.append(aggregate(similarities, users))
    relative_scores = rescale(scores)
    features = [relative_scores, scores.mean(axis=1, keepdims=True), *np.moveaxis(statistics[candidates], 2, 0)]
    for totals, norms, maxima in paths:
        features += [rescale(norms), rescale(divide(norms, totals)), divide(maxima, norms)]
    features += [divide(rescale(totals), relative_scores) for totals, _, _ in paths[1:]]

    log_degrees = histories.build_matrix(history.data * np.log(history_degrees))
    history_sizes = history.sum(axis=1)[:, None]
    features += [history_sizes, np.log(degrees[candidates]) - divide(log_degrees.sum(axis=1)[:, None], history_sizes)]
    features.append(divide(aggregate(log_degrees.toarray(), coefficients)[0], scores))

    profiles = histories.build_matrix(history.data / np.sqrt(history_degrees)) @ tables["embedding"]
    vectors = tables["embedding"][candidates]
    for column, rank in enumerate(EMBEDDING_RANKS, -len(EMBEDDING_RANKS)):
        products = np.einsum("ucr,ur->uc", vectors[:, :, :rank], profiles[:, :rank])
        norms = statistics[candidates, column] * np.sqrt(degrees[candidates])
        cosines = divide(divide(products, norms), np.linalg.norm(profiles[:, :rank], axis=1, keepdims=True))
        features += [cosines, rescale(cosines), rescale(products * np.sqrt(degrees[candidates]))]
    return features


@kernel(fastmath=FAST_MATH)
def _aggregate_paths(
    sources: np.ndarray, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Multiply each row of `sources` by its candidates' sparse rows. Return the sums, norms and maxima of the terms."""
    result = np.empty((3, *candidates.shape), np.float32)
    for row, source in enumerate(sources):
        for position, item in enumerate(candidates[row]):
            total = squares = maximum = np.float32(0)
            for entry in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                term = values[entry] * source[np.uint32(indices[entry])]
                total, squares, maximum = total + term, squares + term * term, max(maximum, term)
            result[0, row, position], result[1, row, position] = total, np.sqrt(squares)
            result[2, row, position] = maximum
    return result
