"""Reorder a list of candidates: rank fusion and diversification."""

from collections.abc import Sequence

import numpy as np

from recbook.agent.catalog import Catalog
from recbook.agent.schemas import Plan

MAX_INTRA_LIST_SIMILARITY = 0.6


def fuse_rankings[T](candidates: Sequence[T], model_ranking: Sequence[T], weight: float) -> list[T]:
    """Sort by (1 - weight) × the engine's position + weight × the model's, in which unranked candidates come last."""
    model_positions = {item: position for position, item in enumerate(dict.fromkeys([*model_ranking, *candidates]))}
    fused = {item: (1 - weight) * position + weight * model_positions[item] for position, item in enumerate(candidates)}
    return sorted(candidates, key=fused.__getitem__)


def rerank_with_mmr(catalog: Catalog, item_indices: Sequence[int], k: int, lambda_param: float) -> list[int]:
    """Select `k` of the first 4k items by maximal marginal relevance (Carbonell and Goldstein 1998) on genre Jaccard.

    Relevance decreases linearly from 1 to 0 with position, so `lambda_param` means the same for every engine.
    """
    candidates = list(item_indices[: 4 * k])
    relevance = np.linspace(1, 0, len(candidates))
    similarities = catalog.compute_genre_jaccard(candidates, candidates)
    max_similarity = np.zeros(len(candidates))
    selected: list[int] = []
    for _ in range(min(k, len(candidates))):
        marginal_relevance = lambda_param * relevance - (1 - lambda_param) * max_similarity
        marginal_relevance[selected] = -np.inf
        selected.append(int(np.argmax(marginal_relevance)))
        max_similarity = np.maximum(max_similarity, similarities[selected[-1]])
    return [candidates[position] for position in selected]


def compute_intra_list_similarity(catalog: Catalog, item_indices: Sequence[int]) -> float:
    """Compute the mean genre Jaccard similarity over the pairs in a list."""
    pairs = np.triu_indices(len(item_indices), 1)
    return float(catalog.compute_genre_jaccard(item_indices, item_indices)[pairs].mean()) if len(pairs[0]) else 0.0


def find_diversity_errors(catalog: Catalog, plan: Plan, item_indices: Sequence[int]) -> list[str]:
    """Report a homogeneous list, unless `plan` requests genres or similar items. The text is sent to the model."""
    is_applicable = len(item_indices) > 2 and not plan.genres and not plan.like
    if is_applicable and compute_intra_list_similarity(catalog, item_indices) > MAX_INTRA_LIST_SIMILARITY:
        return ["the films are too alike in genre"]
    return []
