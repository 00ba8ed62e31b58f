"""Explain an item to a user: evidence from the data, a template text, and a model's rewording if it is grounded."""

from collections.abc import Sequence

import numpy as np

from recbook.agent.catalog import Catalog
from recbook.agent.llm.prompts import build_rewording_prompt, parse_json_object
from recbook.agent.models import ModelFailure, ModelTask
from recbook.agent.reasons import is_grounded
from recbook.agent.retrieval.candidates import CandidateRetriever
from recbook.agent.retrieval.user_profile import UserProfile
from recbook.agent.schemas import Contrast, Explanation, Id, ItemInfo, Plan, RatedItem

MAX_SIMILAR_ITEMS = 3
MAX_EXPLANATION_LENGTH = 800


def build_explanation(
    retriever: CandidateRetriever, user_id: Id, profile: UserProfile, index: int, recommended_ids: Sequence[Id] | None
) -> Explanation:
    """Explain the item at `index` from the data alone."""
    catalog, data, scores = retriever.catalog, retriever.data, retriever.score_items(profile)
    affinity = {
        genre: round(float(profile.genre_affinity[catalog.genre_indices[genre]]), 4)
        for genre in catalog.item_genres[index]
    }
    similar_items = _find_similar_liked_items(catalog, profile, index)
    contrast = None if recommended_ids is None else _build_contrast(retriever, profile, scores, index, recommended_ids)
    item_mean, user_mean = catalog.get_mean_rating(index), profile.mean_rating

    sentences = [f"{catalog.format_name(index)}:"]
    if index in profile.disliked:
        sentences.append("You said you dislike it, so it is never recommended.")
    elif index in profile.rated_indices:
        sentences.append(
            "You have rated it already." if data.feedback == "ratings" else "It is in your history already."
        )
    if not len(profile.item_indices):
        sentences.append("You have no ratings yet, so this goes by what others think.")
    if max(affinity.values(), default=0) >= 0.005:
        genre = max(affinity, key=affinity.__getitem__)
        weighting = {"ratings": ", weighted by your ratings", "counts": ", weighted by your counts", "binary": ""}
        sentences.append(f"It is {genre}, like {affinity[genre]:.0%} of your films{weighting[data.feedback]}.")
    if similar_items:
        names = catalog.format_names(item.item_id for item in similar_items)
        suffixes = ["" if item.rating is None else f", which you rated {item.rating:g}" for item in similar_items]
        sentences.append(f"It is close to {'; '.join(map(str.__add__, names, suffixes, strict=True))}.")
    prediction = boost = None
    if retriever.engine.predicts_ratings and user_mean is not None and len(profile.item_indices):
        prediction = retriever.predict_rating(profile, index)
        boost = prediction - user_mean
        sentences.append(f"You would rate it about {prediction:.1f}, against your mean of {user_mean:.1f}.")
    if not similar_items:
        suffix = "" if item_mean is None else f", averaging {item_mean:.1f}"
        sentences.append(f"{catalog.format_popularity(index)}{suffix}.")
    text = " ".join([*sentences, contrast.text] if contrast else sentences)
    return Explanation(
        **catalog.get_item_fields(index),
        user_id=user_id,
        text=text,
        plain_text=text,
        cold_start=not len(profile.rated_indices),
        score=max(float(scores[index]), float(np.finfo(np.float32).min)),
        genre_affinity=affinity,
        user_mean=user_mean,
        predicted_rating=prediction,
        boost=boost,
        similar_rated=similar_items,
        contrast=contrast,
        ratings=data.item_counts[index],
        mean_rating=item_mean,
    )


def _find_similar_liked_items(catalog: Catalog, profile: UserProfile, item_index: int) -> list[RatedItem]:
    """Return the liked items that are most similar to `item_index`. A stated like has no rating."""
    indices = profile.item_indices
    is_other_item = catalog.canonical_indices[indices] != catalog.canonical_indices[item_index]
    similarities = catalog.get_similarities(item_index)[indices] * (profile.is_liked & is_other_item)
    ratings = {}
    if catalog.data.feedback == "ratings" and profile.rated.rating is not None:
        values = profile.rated.rating[profile.rated.csr_index.positions]
        ratings = dict(zip(profile.rated_indices.tolist(), values.tolist(), strict=True))
    top_positions = np.argsort(-similarities, kind="stable")[:MAX_SIMILAR_ITEMS]
    return [
        RatedItem(**catalog.get_item_fields(index), rating=ratings.get(index), similarity=similarity)
        for index, similarity in zip(indices[top_positions], similarities[top_positions], strict=True)
        if similarity > 0
    ]


def _build_contrast(
    retriever: CandidateRetriever, profile: UserProfile, scores: np.ndarray, index: int, recommended_ids: Sequence[Id]
) -> Contrast | None:
    """Compare the item at `index` with the best eligible item that shares a genre and was not recommended."""
    catalog, genres = retriever.catalog, retriever.catalog.item_genres[index]
    plan = Plan(genres=[[genre] for genre in genres], exclude_items=[catalog.ids[index], *recommended_ids])
    top_items = retriever.select_top_items(scores, retriever.compute_eligible_mask(plan, profile), 1)
    if not len(top_items) or not np.isfinite(scores[index]):
        return None
    alternative = int(top_items[0])
    margin = float(scores[index] - scores[alternative])
    relation = "above" if margin > 0 else "below" if margin < 0 else "level with"
    text = (
        f"It scores {relation} {catalog.format_name(alternative)}, the best film of its kind that was not recommended"
    )
    distinct_genres = set(genres) - set(catalog.item_genres[alternative])
    if favorites := [genre for genre in profile.favorite_genres if genre in distinct_genres]:
        text += f"; unlike that film it is {favorites[0]}, one of your main genres"
    return Contrast(alternative=ItemInfo(**catalog.get_item_fields(alternative)), margin=margin, text=f"{text}.")


def reword_explanation(catalog: Catalog, explanation: Explanation) -> ModelTask[None]:
    """Set `explanation.text` to the model's rewording if it is grounded, and otherwise record a fallback."""
    response = yield build_rewording_prompt(explanation.plain_text)
    if isinstance(response, ModelFailure):
        explanation.fallbacks.append(f"The model gave no reply: {response}. This is the plain sentence.")
        return
    text = parse_json_object(response).get("text")
    items: list[ItemInfo] = [explanation, *explanation.similar_rated]
    if explanation.contrast:
        items.append(explanation.contrast.alternative)
    evidence = " ".join([explanation.plain_text, *explanation.genres])
    indices = catalog.get_indices(item.item_id for item in items)
    if isinstance(text, str) and len(text) <= MAX_EXPLANATION_LENGTH and is_grounded(text, evidence, catalog, indices):
        explanation.text, explanation.source = text.strip(), "model"
    else:
        explanation.fallbacks.append("The model's wording was empty or went beyond the evidence, and was replaced.")
