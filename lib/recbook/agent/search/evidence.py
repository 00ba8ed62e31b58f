"""Report what matched: the evidence for each item, and how completely a list answers the request."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from recbook.agent.catalog import Catalog
from recbook.agent.schemas import Item, Match, Plan
from recbook.agent.search.index import TextIndex
from recbook.agent.search.relevance import is_mood_term

MAX_VALUE_LENGTH = 50
# The words before a value, by the singular of its column's name. Any other column is named.
FIELD_PHRASES = {"tag": "tagged", "director": "directed by", "actor": "with", "author": "by", "artist": "by"}
CHILDREN_NOTE = (
    "For a child, items whose metadata mentions violence, sex, drugs, horror or the like are left out. "
    "This is not an age rating, and the metadata may be incomplete."
)


def _quote_terms(terms: Iterable[str]) -> str:
    return ", ".join(f'"{term:.{MAX_VALUE_LENGTH}}"' for term in terms)


def _format_evidence(index: TextIndex, term: str, item_index: int) -> str | None:
    """Describe the item's strongest value that matches `term`, or return None if it has none."""
    strengths, matrix = index.match_term(term).value_strengths, index.weights_by_item
    entries = slice(*matrix.indptr[item_index : item_index + 2])
    pairs = zip(matrix.indices[entries].tolist(), matrix.data[entries].tolist(), strict=True)
    scores = {value_index: weight * strengths[value_index] for value_index, weight in pairs if value_index in strengths}
    if not scores:
        return None
    field, value = index.values[max(scores, key=scores.__getitem__)]
    name = field.replace("_", " ")
    if field == "title" or len(value) > MAX_VALUE_LENGTH or not value.isprintable():
        return f"{_quote_terms([term])} is in its {name}"
    return f"{FIELD_PHRASES.get(name.lower().removesuffix('s'), f'{name}:')} {value.strip()}"


def describe_match(
    catalog: Catalog, plan: Plan, item_index: int, mood_scores: Mapping[str, np.ndarray]
) -> tuple[list[str], str]:
    """Return the terms of `plan` that the item matches, and a sentence with the evidence or with its absence."""
    evidence = {term: _format_evidence(catalog.text_index, term, item_index) for term in plan.terms}
    suits_mood = plan.mood is not None and plan.mood in mood_scores and mood_scores[plan.mood][item_index] > 0
    matched_terms = [term for term, text in evidence.items() if text or (suits_mood and is_mood_term(plan, term))]
    phrases = list(dict.fromkeys(filter(None, evidence.values())))
    if item_index in catalog.canonical_indices[catalog.get_indices(plan.proposed_items)]:
        phrases.append("proposed by the model")
    elif plan.terms and not matched_terms:
        phrases.append(f"no match for {_quote_terms(plan.terms)}")
    sentence = "; ".join(phrases)
    return matched_terms, sentence and f"{sentence[0].upper()}{sentence[1:]}."


def _assess_evidence(catalog: Catalog, plan: Plan, items: Sequence[Item]) -> tuple[Match, list[str]]:
    """Assess a list whose items match every term. A title word or a mood's genres alone make it "partial"."""
    index, item_indices = catalog.text_index, catalog.get_indices([item.item_id for item in items])
    matrix, count = index.weights_by_item, 0
    term_values = [index.match_term(term).value_strengths.keys() for term in plan.terms]
    for item_index in item_indices:
        value_indices = matrix.indices[slice(*matrix.indptr[item_index : item_index + 2])]
        descriptor_indices = value_indices[index.is_descriptor[value_indices]].tolist()
        count += any(values.isdisjoint(descriptor_indices) for values in term_values)
    if not count:
        return "full", []
    return "partial", [f"Partial match: {count} of {len(items)} match only by their title or genres."]


def assess_match(catalog: Catalog, plan: Plan, items: Sequence[Item]) -> tuple[Match | None, list[str]]:
    """Return how completely `items` match the terms of `plan` and, unless they do so fully, a note that says so."""
    if not plan.terms:
        return None, []
    full_count = sum(len(item.matched_terms) == len(plan.terms) for item in items)
    if items and full_count == len(items):
        return _assess_evidence(catalog, plan, items)
    index, matched_terms = catalog.text_index, {term for item in items for term in item.matched_terms}
    absent_terms = [term for term in plan.terms if not index.match_term(term).value_strengths]
    absent_terms = [term for term in absent_terms if term not in matched_terms]
    unlisted_terms = [term for term in plan.terms if term not in matched_terms and term not in absent_terms]
    sentences = []
    if absent_terms:
        fields = ", ".join(index.fields) or "no text"
        sentences.append(f"Nothing in the catalogue matches {_quote_terms(absent_terms)} (searched: {fields}).")
        if "directors" in index.fields and "actors" not in index.fields and any(" " in term for term in absent_terms):
            sentences.append("The metadata has no cast lists, so an actor's films may be here without a match.")
    if unlisted_terms:
        sentences.append(
            f"Nothing in this list matches {_quote_terms(unlisted_terms)}: the matches are rated, shown already, "
            "ruled out, or a worse fit for the rest of the request."
        )
    proposed_count = sum(item.item_id in plan.proposed_items for item in items)
    if not matched_terms:
        if proposed_count:
            sentences.append(
                f"The model proposed {proposed_count} of these {len(items)}; the metadata can't confirm it."
            )
        elif items:
            sentences.append("These are other suggestions, not matches.")
        return "none", [" ".join(sentences)]
    listed_terms = [term for term in plan.terms if term in matched_terms]
    count = sum(len(item.matched_terms) == len(listed_terms) for item in items)
    quantifier = "all of " * (len(listed_terms) > 1)
    sentences.insert(0, f"Partial match: {count} of {len(items)} match {quantifier}{_quote_terms(listed_terms)}.")
    return "partial", [" ".join(sentences)]


def build_search_notes(catalog: Catalog, plan: Plan) -> list[str]:
    """Return the notes on corrected spellings, on excluded terms, and on the limits of the filter for children."""
    notes = [f'Read "{word}" as "{term}".' for word, term in plan.corrections.items()]
    known_terms = [term for term in plan.exclude_terms if catalog.text_index.match_term(term).value_strengths]
    if known_terms:
        notes.append(f"Items whose metadata mentions {_quote_terms(known_terms)} are left out; it may be incomplete.")
    if unknown_terms := [term for term in plan.exclude_terms if term not in known_terms]:
        notes.append(f"No metadata mentions {_quote_terms(unknown_terms)}, so that can't be ruled out.")
    return notes + [CHILDREN_NOTE] * plan.for_children
