"""Tags and a reason for each recommended item, and the check that a model's text is grounded in the evidence."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from recbook.agent.catalog import Catalog
from recbook.agent.llm.prompts import MAX_REASON_LENGTH, Ranking
from recbook.agent.parsing.tokens import build_word_set
from recbook.agent.retrieval.candidates import CandidateRetriever
from recbook.agent.retrieval.user_profile import UserProfile
from recbook.agent.schemas import TAGS, Item, Plan, Tag, Trace
from recbook.agent.search.evidence import describe_match
from recbook.algorithms.item_weights import LinearEngine
from recbook.data.titles import normalize_title

MOOD_TAGS: dict[str, Tag] = {
    "light": "mood-light",
    "dark": "mood-dark",
    "late-night": "context-late-night",
    "comfort": "comfort",
}
FAST_CONTRIBUTION_KINDS = ("ease", "knn", "slim", "rp3beta")
# Words that may be capitalized without being names.
SENTENCE_OPENERS = build_word_set(
    "a an the this that it its you your youll youve youre if as since because given with for and but in on like i we "
    "fans people viewers those they based considering another both "
    "one try enjoy expect great good perfect matches fits "
    "similar recommended popular highly here there while also so not of to by from"
)
_NUMBER = re.compile(
    r"\d+(?:[.,]\d+)*|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six"
    r"|seven|eigh|nine)ty|dozens?|hundreds?|thousands?|millions?|billions?|percent)\b"
)


def is_grounded(text: str, evidence: str, catalog: Catalog, item_indices: Sequence[int]) -> bool:
    """Return whether every number, name and title in `text` is in `evidence` or `item_indices`. It errs to False."""
    if not text.strip() or not text.isprintable() or re.search(r"[<>]|://|www\.", text):
        return False
    if not _find_numbers(text) <= _find_numbers(evidence):
        return False
    evidence = f" {normalize_title(evidence)} "
    names = {normalize_title(word) for word in re.findall(r"[^\W\d_]+", text) if word[0].isupper()}
    if not names <= SENTENCE_OPENERS.union(evidence.split()):
        return False
    words, allowed_items = normalize_title(text).split(), set(catalog.canonical_indices[list(item_indices)])
    for start in range(len(words)):
        # A single lowercase word counts as a title only after a word that introduces a title.
        min_length = 1 if start and words[start - 1] in ("liked", "loved", "enjoyed", "like") else 2
        for stop in range(start + min_length, min(start + 8, len(words)) + 1):
            phrase = " ".join(words[start:stop])
            if f" {phrase} " in evidence or SENTENCE_OPENERS.issuperset(words[start:stop]):
                continue
            matches = catalog.data.titles.find_exact_matches(phrase)
            if matches and allowed_items.isdisjoint(catalog.canonical_indices[matches]):
                return False
    return True


def _find_numbers(text: str) -> set[str]:
    return {number.removesuffix(".0") for number in _NUMBER.findall(text.lower())}


def build_items(
    retriever: CandidateRetriever, profile: UserProfile, trace: Trace, scores: Mapping[int, float], ranking: Ranking
) -> list[Item]:
    """Build the final list. `scores` maps its item indices, in order, to their scores."""
    catalog, plan, items, ungrounded_count = retriever.catalog, trace.plan, [], 0
    seen = set(catalog.canonical_indices[profile.item_indices].tolist()) if plan.rewatch != "no" else set()
    is_unfamiliar = profile.compute_familiarity(np.array(list(scores), int)) < (0.75 if plan.discovery else 0.25)
    sources = _find_source_items(retriever, profile, list(scores)) if not plan.like else {}
    for position, (index, score) in enumerate(scores.items()):
        tags = set(ranking.tags.get(catalog.ids[index], ())) - {"rewatch"}
        for mood, tag in MOOD_TAGS.items():
            if retriever.mood_scores[mood][index] >= (0.3 if mood == plan.mood else 1):
                tags.add(tag)
            elif retriever.mood_scores[mood][index] < 0:
                tags.discard(tag)
        is_seen = catalog.canonical_indices[index] in seen
        if is_seen:
            tags.add("rewatch")
        elif is_unfamiliar[position] and profile.favorite_genres:
            tags.add("discovery")
        matched_terms, evidence = describe_match(catalog, plan, index, retriever.mood_scores)
        reason = _format_reason(retriever, profile, plan, index, sources.get(index))
        reason = "You have seen it before." if is_seen else reason
        model_reason = ranking.reasons.get(catalog.ids[index])
        if model_reason is not None:
            indices = [index, *profile.favorite_indices, *catalog.get_indices(plan.like)]
            facts = [reason, *map(catalog.format_name, indices), *catalog.item_genres[index], *profile.favorite_genres]
            facts.append(evidence)
            if len(model_reason) <= MAX_REASON_LENGTH and is_grounded(model_reason, " ".join(facts), catalog, indices):
                reason = model_reason
            else:
                ungrounded_count += 1
        fields = catalog.get_item_fields(index)
        fields.update(reason=f"{evidence} {reason}".lstrip(), score=score)
        items.append(Item(**fields, rank=position + 1, tags=sorted(tags, key=TAGS.index), matched_terms=matched_terms))
    if ungrounded_count:
        trace.fallbacks.append(
            f"{ungrounded_count} of the model's reasons went beyond the evidence, and were replaced."
        )
    return items


def _find_source_items(retriever: CandidateRetriever, profile: UserProfile, item_indices: list[int]) -> dict[int, int]:
    """Map each item to the liked item that contributes most to its score, if any contributes."""
    engine, sources = retriever.engine, {}
    if engine.kind in FAST_CONTRIBUTION_KINDS and isinstance(engine, LinearEngine) and len(profile.item_indices):
        weights = np.maximum(engine.compute_weights(profile.history), 0) * profile.is_liked
        for index in item_indices:
            contributions = weights * engine.get_coefficients(profile.item_indices, index).astype(np.float64)
            if contributions.max() > 0:
                sources[index] = int(profile.item_indices[contributions.argmax()])
    return sources


def _format_reason(
    retriever: CandidateRetriever, profile: UserProfile, plan: Plan, index: int, source_index: int | None
) -> str:
    catalog, sentences = retriever.catalog, []
    if seed_indices := catalog.get_indices(plan.like[-5:]):
        nearest_seed = max(seed_indices, key=lambda seed_index: catalog.get_similarities(seed_index)[index])
        if catalog.get_similarities(nearest_seed)[index] > 0:
            verb = "rated" if retriever.data.feedback == "ratings" else "chose"
            sentences.append(f"People who {verb} {catalog.format_name(nearest_seed)} also {verb} it.")
    elif source_index is not None:
        sentences.append(f"Goes with {catalog.format_name(source_index)}, which you liked.")
    if plan.mood and retriever.mood_scores[plan.mood][index] > 0:
        sentences.append(f"Its genres suit a {plan.mood} mood.")
    elif favorites := [genre for genre in profile.favorite_genres if genre in catalog.item_genres[index]]:
        sentences.append(f"{favorites[0]} is one of your main genres.")
    return " ".join(sentences) or f"{catalog.format_popularity(index)}."
