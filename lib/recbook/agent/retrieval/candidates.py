"""Retrieve the engine's best candidates among the items that satisfy a plan's constraints."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext

import numpy as np

from recbook.agent.catalog import Catalog
from recbook.agent.retrieval.user_profile import UserProfile, build_history
from recbook.agent.schemas import Id, Plan
from recbook.agent.search.relevance import compute_relevance, compute_typicality
from recbook.agent.vocabulary import MOODS, Vocabulary
from recbook.core.engine import Engine
from recbook.errors import FitError
from recbook.numerics.top_n import select_top_per_row

MIN_CANDIDATES = 200
MAX_SEED_ITEMS = 5
# A candidate's utility is -log(position + POSITION_OFFSET) plus the weighted adjustments, so an adjustment of 2
# offsets a position that is seven times worse.
POSITION_OFFSET = 3
MOOD_WEIGHT, DISCOVERY_WEIGHT, PREFERENCE_WEIGHT, SECONDARY_WEIGHT = 2.0, 3.0, 1.0, 0.5
# With search terms the offset is larger, so that the engine's first few items do not displace weak matches.
RELEVANCE_WEIGHT, SEARCH_POSITION_OFFSET = 14.0, 15
# Positions among the candidates understate how obscure a match is, so its log rating count, in [0, 1], is added.
MATCH_POPULARITY_WEIGHT = 2.0
COLD_START_TYPICALITY_WEIGHT = 5.0


class CandidateRetriever:
    """Retrieves candidates with one fitted engine. `item_mask` restricts them to a subset of the catalog."""

    def __init__(self, engine: Engine, item_mask: np.ndarray | bool = True, add_metadata: bool = False) -> None:
        self.engine, self.data, self.item_mask = engine, engine.data, item_mask
        self.catalog = Catalog(self.data, add_metadata)
        self.vocabulary = Vocabulary(self.catalog.genres)
        self.mood_scores = {mood: self._compute_mood_scores(weights) for mood, weights in MOODS.items()}
        self._popularity = np.log1p(self.data.item_counts) / np.log1p(self.data.item_counts.max())
        self._latest_timestamp = None if self.data.timestamp is None else int(self.data.timestamp.max())
        # A user-defined `score` may not be thread-safe.
        self._scoring_lock = nullcontext() if engine.is_built_in else threading.Lock()

    def _compute_mood_scores(self, genre_weights: Mapping[str, float]) -> np.ndarray:
        weights = {self.vocabulary.resolve_genre(genre): weight for genre, weight in genre_weights.items()}
        weight_vector = np.array([weights.get(genre, 0.0) for genre in self.catalog.genres])
        return np.clip(weight_vector @ self.catalog.genre_matrix, -1, 1)

    def build_profile(self, user_id: Id | None, liked: Sequence[Id] = (), disliked: Sequence[Id] = ()) -> UserProfile:
        """Combine the user's history, which is empty for an unknown id, with stated likes and dislikes."""
        catalog, user_index = self.catalog, self.data.people.get(user_id)
        if user_index >= 0:
            rated = self.data.histories.take(np.array([user_index]))
        else:
            rated = build_history(catalog, *np.empty((4, 0), int))
        liked_indices = catalog.get_indices(dict.fromkeys(liked))
        return UserProfile(catalog, rated, liked_indices, catalog.get_indices(disliked), self._latest_timestamp)

    def score_items(self, profile: UserProfile) -> np.ndarray:
        """Return the engine's score of every item, or its rating count if the history is empty."""
        if not len(profile.item_indices):
            return self.data.item_counts.astype(float)
        with self._scoring_lock:
            scores = self.engine.score_block(profile.history)[0]
        if not (scores < np.inf).all():
            raise FitError(f"The {self.engine.kind} engine returned scores that are NaN or infinite.")
        return scores

    def predict_rating(self, profile: UserProfile, item_index: int) -> float:
        """Return the predicted rating of an item. An engine's ranking scores need not be ratings."""
        with self._scoring_lock:
            predictions = self.engine.predict_block(profile.history)[0]
        return float(self.engine.clip_to_scale(predictions[item_index : item_index + 1])[0])

    def compute_eligible_mask(self, plan: Plan, profile: UserProfile, shown_ids: Sequence[Id] = ()) -> np.ndarray:
        """Compute a mask of the items that satisfy `plan` and are not shown, named, disliked or already seen."""
        excluded = self.catalog.get_indices([*shown_ids, *plan.exclude_items, *plan.like, *plan.unlike])
        seen = [profile.rated_indices, profile.item_indices] if plan.rewatch == "no" else []
        excluded_indices = np.concatenate([np.array(excluded + profile.disliked, int), *seen])
        return self.catalog.exclude_from_mask(self.catalog.compute_plan_mask(plan) & self.item_mask, excluded_indices)

    def select_top_items(self, scores: np.ndarray, mask: np.ndarray, count: int) -> np.ndarray:
        masked_scores = np.where(mask, scores, -np.inf)[None]
        item_indices = select_top_per_row(masked_scores, count, self.engine.tie_break_ranks)[0][0]
        return item_indices[item_indices >= 0]

    def retrieve_candidates(self, plan: Plan, profile: UserProfile, scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return item indices from `mask`, best first: the engine's order, adjusted by text and preferences."""
        count, seed_indices = max(MIN_CANDIDATES, 2 * plan.k), self.catalog.get_indices(plan.like)
        primary_scores, secondary_scores = scores, None
        if seed_indices and len(profile.rated_indices):  # A long history would outweigh the seed items.
            primary_scores, secondary_scores = self._compute_mean_similarity(seed_indices), scores
        elif profile.liked and not len(profile.rated_indices):
            secondary_scores = self._compute_mean_similarity(profile.liked)
        candidates, rewatch_count = self.select_top_items(primary_scores, mask, count), 0
        relevance = compute_relevance(self.catalog, plan)
        if relevance is not None:
            candidate_mask = np.zeros(len(mask), bool)
            candidate_mask[candidates] = True
            # Popularity selects among the items of equal relevance, such as all those of one country.
            priorities = relevance + self._popularity / RELEVANCE_WEIGHT
            candidate_mask[self.select_top_items(priorities, mask & (relevance > 0), count)] = True
            candidates = self.select_top_items(primary_scores, candidate_mask, 2 * count)
        if plan.rewatch == "wanted":
            liked_ratings = np.full(len(scores), -np.inf)
            liked_ratings[profile.item_indices[profile.is_liked]] = profile.ratings[profile.is_liked]
            rewatches = self.select_top_items(liked_ratings, mask, count)
            candidates = np.append(rewatches, candidates[~np.isin(candidates, rewatches)])
            rewatch_count = len(rewatches)
        positions = np.arange(len(candidates))
        has_matches = bool(plan.terms) and relevance is not None and relevance.any()
        discounts = np.log(positions + (SEARCH_POSITION_OFFSET if has_matches else POSITION_OFFSET))
        utility = -discounts + self._compute_adjustments(plan, profile, candidates)
        if relevance is not None:
            utility += RELEVANCE_WEIGHT * relevance[candidates]
            utility += MATCH_POPULARITY_WEIGHT * has_matches * self._popularity[candidates]
        elif plan.genres and not len(profile.item_indices):  # The most-rated items have the most genres.
            utility += COLD_START_TYPICALITY_WEIGHT * compute_typicality(self.catalog, plan)[candidates]
        if secondary_scores is not None:
            utility[np.argsort(-secondary_scores[candidates], kind="stable")] -= SECONDARY_WEIGHT * discounts
        return candidates[np.lexsort((-utility, positions >= rewatch_count))]

    def _compute_mean_similarity(self, seed_indices: Sequence[int]) -> np.ndarray:
        return np.mean([self.catalog.get_similarities(index) for index in seed_indices[-MAX_SEED_ITEMS:]], axis=0)

    def _compute_adjustments(self, plan: Plan, profile: UserProfile, candidates: np.ndarray) -> np.ndarray:
        adjustments = np.zeros(len(candidates))
        if plan.mood:
            adjustments += MOOD_WEIGHT * self.mood_scores[plan.mood][candidates]
        if plan.discovery:
            familiarity = profile.compute_familiarity(candidates)
            adjustments -= DISCOVERY_WEIGHT * (familiarity + 2 * self._popularity[candidates])
        for sign, seed_indices in ((1, profile.liked), (-1, profile.disliked + self.catalog.get_indices(plan.unlike))):
            if seed_indices and len(candidates):
                similarities = self._compute_mean_similarity(seed_indices)[candidates]
                adjustments += sign * PREFERENCE_WEIGHT * similarities / max(similarities.max(), 1e-9)
        return adjustments
