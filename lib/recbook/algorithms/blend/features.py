"""The features of `blend`'s ranker. A saved ranker addresses them by position, so their order is in the file format."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
from scipy import sparse

from recbook.algorithms.attributes import compute_quantile_ranks, select_extra_columns
from recbook.algorithms.blend.attribute_features import AttributeTables, fit_attribute_tables
from recbook.algorithms.blend.members import rank_member_scores
from recbook.algorithms.blend.session_features import SessionTables, fit_session_tables
from recbook.algorithms.graph_features import GraphTables, fit_graph_tables
from recbook.algorithms.head_truncation import MIN_HEAD_FRACTION
from recbook.algorithms.item_weights import build_weight_matrix
from recbook.algorithms.recency import apply_recency_decay, split_into_segments
from recbook.algorithms.weighting import compress_counts
from recbook.core.engine import Engine
from recbook.core.registry import engine
from recbook.data.histories import Histories
from recbook.data.id_map import IdMap
from recbook.data.ratings import Ratings
from recbook.numerics.jit import kernel
from recbook.numerics.sparse_linalg import FAST_MATH, multiply_dense

BASE_WEIGHTS = {"ease": 0.15, "ials": 0.18, "peak 24": 0.05, "peak 8": 0.05, "nearby": 0.1, "soon": 0.1, "later": 0.15}
MEMBER_WEIGHT = 0.4
FACTOR_COUNT = 64
SEGMENT_LENGTHS = (24, 8)
PERIOD_COUNT = 128
MAX_GENRE_COUNT = 30


class FeatureTables(TypedDict, total=False):
    """The fitted base engines and the item tables. The keys are part of the file format."""

    engines: dict[str, Any]  # the base engines, by name; "ease" may be a `sparse-ease`
    traits: np.ndarray  # numeric item features
    genres: np.ndarray
    attributes: AttributeTables  # needs an extra item column or a user column
    graph: GraphTables  # for the task "any" with `sparse-ease`
    sessions: SessionTables  # for the task "next"
    nearby: dict[int, Any]  # `ease` fitted to history segments, by segment length; needs a time order
    edges: np.ndarray  # the boundaries of the periods; this and the following need timestamps
    trends: list[np.ndarray]
    debut: np.ndarray  # each item's first rating time


def fit_feature_tables(ratings: Ratings, task: str, seed: int, binary: bool, most_items: int | None) -> FeatureTables:
    """Fit the base engines, and compute the item tables that the features are read from."""
    params: dict[str, Any] = {"seed": seed, "binary": binary}
    head_params = params | {"most_items": most_items}
    is_wide = np.sort(ratings.item_counts)[::-1][:most_items].sum() < MIN_HEAD_FRACTION * len(ratings)

    def fit_ease(data: Ratings, **dense_params: float) -> Any:
        return (engine("sparse-ease", **params) if is_wide else engine("ease", **head_params, **dense_params)).fit(data)

    engines = {"ease": fit_ease(ratings)}
    tables = FeatureTables(engines=engines, traits=_compute_item_features(ratings), genres=_encode_genres(ratings))
    if is_wide and task == "any":
        tables["graph"] = fit_graph_tables(engines["ease"])
    else:
        engines["ials"] = engine("ials", **params, factors=FACTOR_COUNT).fit(ratings)
        engines["knn"] = engine("knn", **params).fit(ratings)
    is_sequential = task == "next" and ratings.time_order is not None
    if attribute_tables := fit_attribute_tables(ratings, is_sequential):
        tables["attributes"] = attribute_tables
    if ratings.time_order is None:
        return tables
    if is_sequential:
        engines["soon"] = engine("sequence", **head_params, decay=0.5, lookahead=0.0, regularization=50).fit(ratings)
        engines["later"] = engine("sequence", **head_params, decay=0.85, lookahead=0.5).fit(ratings)
        tables["sessions"] = fit_session_tables(ratings, engines["ials"].item_factors, seed)
    # Items rated close together in time are more related than items rated years apart.
    tables["nearby"] = {
        length: fit_ease(_build_segment_data(ratings, length), regularization=40 + 4 * length)
        for length in (SEGMENT_LENGTHS[:1] if task == "next" else SEGMENT_LENGTHS)
    }
    if ratings.timestamp is not None:
        tables["edges"] = np.quantile(ratings.timestamp, np.arange(1, PERIOD_COUNT) / PERIOD_COUNT)
        tables["trends"] = _compute_trends(ratings, tables["edges"].searchsorted(ratings.timestamp), task)
        tables["debut"] = np.full(ratings.n_items, ratings.timestamp.max())
        np.minimum.at(tables["debut"], ratings.item, ratings.timestamp)
    return tables


def compute_base_scores(
    tables: FeatureTables, members: Sequence[Engine], histories: Histories, weights: np.ndarray, task: str
) -> tuple[np.ndarray, dict[str, tuple[np.ndarray, np.ndarray]]]:
    """Return the initial scores, with rated items last, and each base engine's scores with each user's divisor."""
    item_indices = histories.csr_index.indices
    base_scores = {name: member.score_block(histories) for name, member in tables["engines"].items()}
    # A rarely rated item is more informative about a user than a popular one.
    inverse_popularity = np.exp(-0.4 * tables["traits"][item_indices, 0])
    base_scores["rare"] = tables["engines"]["ease"].score_weighted(histories.build_matrix(inverse_popularity * weights))
    for length, segment_engine in tables.get("nearby", {}).items():
        if task == "next":
            base_scores["nearby"] = segment_engine.score_weighted(_build_recency_matrix(histories, weights, 0.9, 30))
        else:
            segments, indptr = split_into_segments(histories, length)
            by_segment = sparse.csr_array((weights, (segments, item_indices)), (indptr[-1], histories.n_items))
            segment_scores = np.maximum(segment_engine.score_weighted(by_segment), 0)
            by_user = sparse.csr_array((np.ones(indptr[-1], np.float32), np.arange(indptr[-1]), indptr))
            base_scores[f"sum {length}"] = by_user @ segment_scores
            base_scores[f"peak {length}"] = np.sqrt(by_user @ segment_scores**2)
    total, results = np.zeros(histories.shape), {}
    for name, scores in base_scores.items():
        scores[histories.row_indices, item_indices] = 0
        results[name] = scores, _add_standardized_rows(scores, BASE_WEIGHTS.get(name, 0.0), total)
    for index, member in enumerate(members):
        reciprocal_ranks, gaps = rank_member_scores(member, histories)
        results[f"rank {index}"] = reciprocal_ranks, _add_standardized_rows(reciprocal_ranks, MEMBER_WEIGHT, total)
        results[f"gap {index}"] = gaps, np.ones((len(histories), 1))
    total[histories.row_indices, item_indices] = (total.min(axis=1) - 1)[histories.row_indices]
    return total, results


@kernel(fastmath=FAST_MATH)
def _add_standardized_rows(scores: np.ndarray, weight: float, total: np.ndarray) -> np.ndarray:
    """Add to `total` each row of `scores` times `weight`, divided by its standard deviation. Return those divisors."""
    stds, column_count = np.empty((len(scores), 1)), scores.shape[1]
    for row in range(len(scores)):
        mean = mean_square = 0.0
        for column in range(column_count):
            value = np.float64(scores[row, column])
            mean, mean_square = mean + value, mean_square + value * value
        stds[row] = max(np.sqrt(max(mean_square / column_count - (mean / column_count) ** 2, 0.0)), 1e-9)
        factor = weight / stds[row, 0]
        for column in range(column_count if weight else 0):
            total[row, column] += factor * scores[row, column]
    return stds


def compute_context_features(
    tables: FeatureTables, histories: Histories, weights: np.ndarray, candidates: np.ndarray, task: str
) -> list[np.ndarray]:
    """Compute features of the user, of the candidates and of each pair. Each broadcasts to `candidates.shape`."""
    item_features, genres = tables["traits"], tables["genres"]
    features = [histories.counts[:, None], *np.moveaxis(item_features[candidates], 2, 0)]
    profiles = [histories.build_matrix(np.maximum(weights, 0))]
    if task == "next" and "nearby" in tables:
        # These profiles describe the current session, so they include dislikes.
        for decay, window in ((0.8, 15), (0.1, 1)):
            profiles.append(_build_recency_matrix(histories, histories.seen.data, decay, window))
    for profile in profiles:
        totals = np.maximum(profile.sum(axis=1), 1e-9)[:, None]
        means = profile @ item_features / totals
        stds = np.sqrt(np.maximum(profile @ item_features**2 / totals - means**2, 0))
        features += [*np.moveaxis(item_features[candidates] - means[:, None], 2, 0), *stds.T[:, :, None]]
        features.append((genres[candidates] * (profile @ genres / totals)[:, None]).sum(axis=2))
    if "debut" in tables:
        selected = histories.seen if task == "any" else _select_latest(histories, 0)
        periods = tables["edges"].searchsorted(np.asarray(histories.times))
        fractions = selected.data / np.maximum(selected.sum(axis=1), 1)[histories.row_indices]
        activity = sparse.csr_array((fractions, (histories.row_indices, periods)), (len(histories), PERIOD_COUNT))
        for trend in tables["trends"]:
            popularity = np.take_along_axis(multiply_dense(activity, trend), candidates, axis=1)
            lift = popularity / np.exp(item_features[candidates, 0]) * np.exp(item_features[:, 0]).sum()
            features += [popularity, lift]
        features.append(histories.latest_times[:, None] - tables["debut"][candidates])
        features += [_select_latest(histories, seconds).sum(axis=1)[:, None] for seconds in (0, 120, 3600)]
    return features


def _build_segment_data(ratings: Ratings, length: int) -> Ratings:
    """Build implicit feedback in which each segment of a history is a separate user."""
    segments, indptr = split_into_segments(ratings.histories, length)
    id_maps = IdMap("user", np.arange(indptr[-1])), IdMap("item", np.arange(ratings.n_items))
    return Ratings(*id_maps, segments, ratings.csr_index.indices)


def _compute_item_features(ratings: Ratings) -> np.ndarray:
    """Compute log popularity, shrunk deviation from the global mean, year, and each extra numeric column's quantile."""
    if ratings.feedback == "counts":
        ratings = replace(ratings, rating=compress_counts(np.asarray(ratings.rating), ratings))
    counts = ratings.item_counts
    years = np.array(ratings.catalogue.attributes.get("year", [None] * ratings.n_items), float)
    years[np.isnan(years)] = 0 if np.isnan(years).all() else np.nanmedian(years)
    deviations = (ratings.item_means - ratings.mean) * counts / (counts + 5)
    quantile_ranks = compute_quantile_ranks(select_extra_columns(ratings.catalogue))
    return np.column_stack([np.log1p(counts), deviations, years, *quantile_ranks])


def _encode_genres(ratings: Ratings) -> np.ndarray:
    """Encode each item's genres as a multi-hot row of unit norm, over the most frequent genres."""
    item_genres = [genres or () for genres in ratings.catalogue.attributes.get("genres", [None] * ratings.n_items)]
    top_genres = Counter(genre for genres in item_genres for genre in genres).most_common(MAX_GENRE_COUNT)
    indicators = np.array([[genre in genres for genre, _ in top_genres] for genres in item_genres], np.float32)
    return indicators / np.sqrt(np.maximum(indicators.sum(axis=1, keepdims=True), 1))


def _compute_trends(ratings: Ratings, periods: np.ndarray, task: str) -> list[np.ndarray]:
    """Compute each item's fraction of the ratings around each period, at two time scales; for `next`, before it."""
    ones = np.ones(len(ratings), np.float32)
    period_counts = sparse.csr_array((ones, (periods, ratings.item)), shape=(PERIOD_COUNT, ratings.n_items))
    lags = np.subtract.outer(np.arange(PERIOD_COUNT), np.arange(PERIOD_COUNT))
    trends = []
    for decay in (0.6, 0.92):
        counts = (decay ** np.abs(lags) * (lags > 0 if task == "next" else 1)) @ period_counts
        trends.append(np.ascontiguousarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), np.float32))
    return trends


def _build_recency_matrix(histories: Histories, weights: np.ndarray, decay: float, window: int) -> sparse.csr_array:
    return build_weight_matrix(histories, apply_recency_decay(histories, weights, decay, window))


def _select_latest(histories: Histories, seconds: int) -> sparse.csr_array:
    """Build a matrix that is 1 for the ratings within `seconds` of the user's last one, and 0 for the others."""
    ages = histories.latest_times[histories.row_indices] - histories.times
    return histories.build_matrix((ages <= seconds).astype(np.float32))
