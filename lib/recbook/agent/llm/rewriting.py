"""Extend a plan with a model's rewrite of the request: a translation, keywords and titles.

The rules parse the translation, so the model reaches a plan only through terms and titles that the catalog has.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from recbook.agent.catalog import Catalog
from recbook.agent.conversation import Conversation
from recbook.agent.llm.prompts import MAX_KEYWORDS, MAX_TITLES, build_planning_prompt, get_list_field, parse_json_object
from recbook.agent.models import ModelFailure, ModelTask
from recbook.agent.parsing.parser import RequestParser
from recbook.agent.parsing.terms import MAX_TERMS
from recbook.agent.schemas import MAX_TEXT_LENGTH, Id, Plan
from recbook.data.titles import normalize_title, split_year

MAX_STRING_LENGTH = 80
ADDITION_LABELS = {
    "terms": "a search for {}",
    "genres": "{}",
    "exclude_genres": "no {}",
    "exclude_terms": "no {}",
    "year_min": "from {}",
    "year_max": "up to {}",
    "exclude_years": "not {}",
    "mood": "a {} mood",
    "discovery": "discovery",
    "for_children": "for children",
    "proposed_items": "{count} of the catalogue's titles",
}

type EligibleMaskFunction = Callable[[Plan], np.ndarray]


def needs_rewrite(plan: Plan, message: str, parser: RequestParser) -> bool:
    """Return whether `message` has words that match nothing, or terms that match too few items to fill the list."""
    if plan.not_understood or not plan.terms:
        return bool(plan.not_understood)
    strengths = np.sum([parser.catalog.text_index.match_term(term).item_strengths for term in plan.terms], axis=0)
    # A follow-up such as "more" only inherits its terms, so there is nothing in it to rewrite.
    return bool(np.count_nonzero(strengths) < plan.k and _parse_alone(parser, message, plan).terms)


def rewrite_plan(
    plan: Plan, message: str, parser: RequestParser, compute_eligible_mask: EligibleMaskFunction
) -> ModelTask[Plan | ModelFailure]:
    """Return a copy of `plan` with the model's additions. They relax no constraint, and never shorten the list."""
    catalog, summary = parser.catalog, _summarize_catalog(parser.catalog)
    response = yield build_planning_prompt(message, summary)
    if isinstance(response, ModelFailure):
        return response
    fields = parse_json_object(response)
    if not isinstance(fields.get("english"), str):
        return ModelFailure("its reply was not the JSON asked for")
    english, extended = fields["english"][:MAX_TEXT_LENGTH], plan.model_copy(deep=True)
    translated = _parse_alone(parser, english if plan.not_understood else "", plan)
    constrained = _add_constraints(plan, translated, catalog)
    if compute_eligible_mask(constrained).sum() >= min(plan.k, compute_eligible_mask(plan).sum()):
        extended = constrained
    _add_terms(extended, translated.terms, catalog)
    if extended == plan:  # Keywords are less exact than a translation, so they are the fallback.
        keywords = ", ".join(_get_strings(fields, "keywords", MAX_KEYWORDS))
        _add_terms(extended, _parse_alone(parser, keywords, plan).terms, catalog)
    if extended != plan:
        _remove_replaced_terms(extended, plan, _parse_alone(parser, message, plan).terms, english)
    titles = [title for title in _get_strings(fields, "titles", MAX_TITLES) if title not in summary]
    extended.proposed_items = _find_items(titles, catalog, compute_eligible_mask(extended))
    return extended


def describe_rewrite(original: Plan, extended: Plan) -> str:
    """Describe the changes from `original` to `extended`. The text has none of the model's own prose."""
    additions = []
    for name, label in ADDITION_LABELS.items():
        old, new = getattr(original, name), getattr(extended, name)
        values = [value for value in new if value not in old] if isinstance(new, list) else [new] * (new != old)
        if values:
            texts = [" + ".join(value) if isinstance(value, list) else str(value) for value in values]
            additions.append(label.format(", ".join(texts), count=len(texts)))
    if not additions:
        return "The model added nothing."
    replaced = ", ".join(f'"{term:.{MAX_STRING_LENGTH}}"' for term in original.terms if term not in extended.terms)
    return f"The model {f'replaced {replaced} with' if replaced else 'added'}: {'; '.join(additions)}."


def _parse_alone(parser: RequestParser, text: str, plan: Plan) -> Plan:
    """Parse `text` for the user of `plan`, without their conversation."""
    return parser.parse_message(text, plan.user_id, plan.k, Conversation())


def _remove_replaced_terms(extended: Plan, original: Plan, message_terms: list[str], english: str) -> None:
    """Remove the unmatched terms that were translated. One that `english` repeats, such as a name, stays unmatched."""
    english_words = set(normalize_title(english).split())
    unmatched = [term for term in original.terms if term in original.not_understood]
    replaced = {term for term in unmatched if english_words.isdisjoint(term.split())}
    if replaced and set(message_terms) <= set(unmatched) and len(extended.terms) > len(original.terms):
        # The parser took a message with no known term for a follow-up, but it has a new subject.
        replaced |= set(original.terms) - set(message_terms)
    extended.terms = [term for term in extended.terms if term not in replaced][:MAX_TERMS]
    extended.not_understood = [term for term in extended.not_understood if term not in replaced]


def _summarize_catalog(catalog: Catalog) -> list[str]:
    """Return the two most-rated titles, which tell films from books or songs, and the range of years."""
    titles = [catalog.titles[index] for index in np.argsort(-catalog.data.item_counts, kind="stable")[:2]]
    summary = [split_year(str(title))[0][:MAX_STRING_LENGTH] for title in titles if title]
    years = [year for year in catalog.years if year]
    return [*summary, f"{min(years)} to {max(years)}"] if years else summary


def _get_strings(fields: Mapping[str, Any], name: str, max_count: int) -> list[str]:
    return [value[:MAX_STRING_LENGTH] for value in get_list_field(fields, name)[:max_count] if isinstance(value, str)]


def _add_constraints(plan: Plan, translated: Plan, catalog: Catalog) -> Plan:
    """Return a copy of `plan` with the constraints of `translated` that it neither has nor contradicts."""
    plan = plan.model_copy(deep=True)
    parsed_genres = {*plan.exclude_genres, *(genre for group in plan.genres for genre in group)}
    plan.genres = plan.genres or [group for group in translated.genres if parsed_genres.isdisjoint(group)]
    plan.exclude_genres += [genre for genre in translated.exclude_genres if genre not in parsed_genres]
    parsed_terms = {*plan.terms, *plan.exclude_terms}
    plan.exclude_terms += [
        term for term in translated.exclude_terms[:MAX_TERMS] if _is_new(term, parsed_terms, catalog)
    ]
    if plan.year_min is None and plan.year_max is None:
        plan.year_min, plan.year_max = translated.year_min, translated.year_max
    plan.exclude_years += [years for years in translated.exclude_years if years not in plan.exclude_years]
    plan.mood, plan.discovery = plan.mood or translated.mood, plan.discovery or translated.discovery
    plan.for_children |= translated.for_children
    return plan


def _add_terms(plan: Plan, terms: list[str], catalog: Catalog) -> None:
    plan.terms += [term for term in terms if _is_new(term, {*plan.terms, *plan.exclude_terms}, catalog)]


def _is_new(term: str, known_terms: set[str], catalog: Catalog) -> bool:
    return term not in known_terms and bool(catalog.text_index.match_term(term).value_strengths)


def _find_items(titles: list[str], catalog: Catalog, eligible_mask: np.ndarray) -> list[Id]:
    """Look up each title, and drop those that are unknown or ineligible. Of several matches, the most rated is used."""
    title_index = catalog.data.titles
    matches = [
        title_index.find_exact_matches(title) or [title_index.find_index(*split_year(title))] for title in titles
    ]
    indices = [int(catalog.canonical_indices[match[0]]) for match in matches if match[0] >= 0]
    return catalog.get_ids(index for index in dict.fromkeys(indices) if eligible_mask[index])
