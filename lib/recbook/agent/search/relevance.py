"""The relevance of each item to a plan's terms: direct matches, and the items that resemble those matches."""

import math
import re

import numpy as np

from recbook.agent.catalog import Catalog
from recbook.agent.schemas import Plan
from recbook.agent.search.index import TextIndex
from recbook.agent.search.thesaurus import is_violence_term
from recbook.agent.vocabulary import MOOD_PATTERNS
from recbook.numerics.top_n import select_top_per_row

# A summed strength x scores x / (x + SATURATION), as in BM25, so that two terms outweigh many matches of one.
SATURATION = 0.4
# A term that matches more than exp(-FULL_WEIGHT_IDF), or 5%, of the items has less than full weight.
FULL_WEIGHT_IDF = 3.0
# Weak matches, such as words of titles, are scaled up to this if there are no better ones.
MIN_TOP_RELEVANCE = 0.8
# The weights are set by hand, on the development requests.
EXPANSION_WEIGHT, NEIGHBOR_WEIGHT, TYPICALITY_WEIGHT, MOOD_TERM_WEIGHT, PHRASE_WORD_WEIGHT = 0.5, 0.15, 0.35, 0.6, 0.4
PROPOSAL_WEIGHT, EXCLUSION_WEIGHT, SEED_WEIGHT = 0.6, 0.4, 0.6
GENRE_WEIGHT, SEED_GENRE_WEIGHT, RESEMBLANCE_WEIGHT = 0.2, 0.25, 1.0
# An expansion score is divided by the square root of this plus the item's number of values.
VALUE_COUNT_OFFSET = 10
# An item is penalized for resembling the matches of the last excluded terms, above this expansion score.
MIN_RESEMBLANCE, MAX_EXPANDED_EXCLUSIONS = 0.5, 3
MAX_FEEDBACK_ITEMS, MAX_EXPANSION_VALUES, MAX_PROPAGATED_ITEMS, MIN_PHRASE_ITEMS, MAX_PHRASE_WORDS = 40, 20, 3, 8, 5


def is_mood_term(plan: Plan, term: str) -> bool:
    """Return whether `term` is a word for the mood of `plan`."""
    return bool(re.fullmatch(MOOD_PATTERNS.get(plan.mood or "", ""), term))


def compute_relevance(catalog: Catalog, plan: Plan) -> np.ndarray | None:
    """Compute each item's relevance, of which a term contributes about 1 at most. None if `plan` has no text."""
    if not (plan.terms or plan.proposed_items or plan.exclude_terms):
        return None
    index, relevance = catalog.text_index, np.zeros(catalog.data.n_items)
    for term in plan.terms:
        weight = MOOD_TERM_WEIGHT if is_mood_term(plan, term) else 1
        relevance += weight * _score_matches(index, index.match_term(term).item_strengths)
        if " " in term and index.count_described_items(term) < MIN_PHRASE_ITEMS:  # "prison escape" also finds "prison".
            is_prose = bool(index.find_values(term)) and not index.has_descriptor(term)
            for word in (word for word in term.split()[:MAX_PHRASE_WORDS] if is_prose or index.has_descriptor(word)):
                relevance += PHRASE_WORD_WEIGHT * _score_matches(index, index.match_term(word).item_strengths)
    if relevance.any():
        relevance *= max(MIN_TOP_RELEVANCE / relevance.max(), 1)
        relevance += _propagate_matches(catalog, relevance)
    if plan.genres and (relevance.any() or plan.exclude_terms):
        relevance += TYPICALITY_WEIGHT * compute_typicality(catalog, plan)
    if plan.like and plan.exclude_terms:  # "like X but less violent"
        is_seed = np.zeros(len(relevance))
        is_seed[catalog.get_indices(plan.like)] = 1
        relevance += SEED_WEIGHT * expand_matches(index, is_seed)
        relevance += SEED_GENRE_WEIGHT * catalog.compute_genre_jaccard(np.flatnonzero(is_seed)[:1], slice(None)).sum(
            axis=0
        )
    for term in list(filter(is_violence_term, plan.exclude_terms))[:1]:  # Many violent items lack the tag.
        relevance -= EXCLUSION_WEIGHT * expand_matches(index, index.match_term(term).item_strengths)
    for term in [term for term in plan.exclude_terms if not is_violence_term(term)][-MAX_EXPANDED_EXCLUSIONS:]:
        relevance -= RESEMBLANCE_WEIGHT * _compute_resemblance(index, term)
    relevance[catalog.canonical_indices[catalog.get_indices(plan.proposed_items)]] += PROPOSAL_WEIGHT
    return relevance


def _compute_resemblance(index: TextIndex, term: str) -> np.ndarray:
    """Score each item, in [0, 1], by how likely it is an untagged match of `term`, such as a sequel of a match."""
    strengths = index.match_term(term).item_strengths
    if not strengths.any():
        return strengths
    scores = np.maximum(expand_matches(index, strengths) - MIN_RESEMBLANCE, 0) / (1 - MIN_RESEMBLANCE)
    scores[index.find_sequels(_select_top_indices(strengths, MAX_FEEDBACK_ITEMS))] = 1
    return scores


def _score_matches(index: TextIndex, strengths: np.ndarray) -> np.ndarray:
    if not strengths.any():
        return strengths
    scores = strengths / (strengths + SATURATION)
    weight = min(math.log1p(len(scores) / np.count_nonzero(strengths)) / FULL_WEIGHT_IDF, 1)
    return weight * (scores + EXPANSION_WEIGHT * scores.max() * expand_matches(index, strengths))


def _propagate_matches(catalog: Catalog, relevance: np.ndarray) -> np.ndarray:
    """Score each item by its collaborative and genre similarity to the best matches, which needs no tags."""
    top_indices = _select_top_indices(relevance, MAX_PROPAGATED_ITEMS)
    similarities = np.array([catalog.get_similarities(index) for index in top_indices.tolist()])
    similarities[np.arange(len(top_indices)), top_indices] = 0
    similarities[np.arange(len(top_indices)), top_indices] = similarities.max(axis=1)
    scores = similarities.sum(axis=0)
    genre_scores = catalog.compute_genre_jaccard(top_indices, slice(None)).mean(axis=0)
    return NEIGHBOR_WEIGHT * scores / max(scores.max(), 1e-9) + GENRE_WEIGHT * genre_scores


def compute_typicality(catalog: Catalog, plan: Plan) -> np.ndarray:
    """Score 1 if `plan` requests half of an item's genres, and less below that: Star Wars is a poor war film."""
    indices = list({catalog.genre_indices.get(genre, -1) for group in plan.genres for genre in group} - {-1})
    return np.minimum(2 * catalog.genre_matrix[indices].sum(axis=0) / np.maximum(catalog.genre_counts, 1), 1)


def _select_top_indices(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` highest positive scores. Ties go to the lower index."""
    indices, _ = select_top_per_row(np.where(scores > 0, scores, -np.inf)[None], count, np.arange(len(scores)))
    return indices[indices >= 0]


def expand_matches(index: TextIndex, strengths: np.ndarray) -> np.ndarray:
    """Score each item, in [0, 1], by the descriptors that are overrepresented among the strongest matches.

    This is pseudo-relevance feedback. A descriptor's weight is its frequency among the matches × the logarithm of its
    lift within its field, so a tag that all well-tagged items have gets none (Carpineto et al. 2001).
    """
    matches = _select_top_indices(strengths, MAX_FEEDBACK_ITEMS)
    min_support = min(len(matches), 2)
    rows = index.weights_by_item[matches]
    values, positions, match_counts = np.unique(rows.indices, return_inverse=True, return_counts=True)
    support = np.bincount(positions, rows.data * np.repeat(strengths[matches], np.diff(rows.indptr)), len(values))
    fields = index.field_indices[values]
    lift = support / np.bincount(fields, support)[fields] / index.value_frequencies[values]
    weights = support * np.log(np.maximum(lift, 1)) * (match_counts >= min_support) * index.is_descriptor[values]
    top_positions = np.argsort(-weights, kind="stable")[:MAX_EXPANSION_VALUES]
    scores = index.sum_weights(values[top_positions], np.sqrt(weights[top_positions]))
    scores /= np.sqrt(np.diff(index.weights_by_item.indptr) + VALUE_COUNT_OFFSET)
    # The matches have their own descriptors, so the scale is set between their best score and the other items' best.
    scale = np.sqrt(scores.max() * scores.max(where=strengths == 0, initial=0)) or scores.max()
    return np.minimum(scores / max(scale, 1e-9), 1)
