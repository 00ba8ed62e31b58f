"""Check a response and its trace against the data, independently of the masks that the pipeline uses."""

import math
from collections.abc import Sequence

from recbook.agent.catalog import Catalog
from recbook.agent.preferences.weight_keys import describes_engine
from recbook.agent.retrieval.candidates import CandidateRetriever
from recbook.agent.schemas import Plan, Recommendations
from recbook.agent.search.evidence import assess_match, describe_match
from recbook.agent.search.index import normalize_text
from recbook.agent.search.thesaurus import list_excluded_terms


def satisfies_constraints(plan: Plan, genres: Sequence[str], year: int | None) -> bool:
    """Return whether an item with `genres` and `year` satisfies the genre and year constraints of `plan`."""
    genre_set = set(genres)
    if genre_set.intersection(plan.exclude_genres) or (plan.genres and not any(map(genre_set.issuperset, plan.genres))):
        return False
    if year is None:
        return plan.year_min is None and plan.year_max is None and not plan.exclude_years
    is_in_range = (plan.year_min or 0) <= year <= (year if plan.year_max is None else plan.year_max)
    return is_in_range and not any(first <= year <= last for first, last in plan.exclude_years)


def _find_excluded_term(catalog: Catalog, terms: Sequence[str], item_index: int) -> str | None:
    """Return the first of `terms` that the item's columns contain. The index's inflections are not checked."""
    text = " | ".join(map(normalize_text, catalog.text_index.get_item_texts(item_index))) if terms else ""
    return next((term for term in terms if normalize_text(term) and f" {normalize_text(term)} " in f" {text} "), None)


def find_violations(retriever: CandidateRetriever, response: Recommendations) -> list[str]:
    """Describe each violation. The trace is trusted only for stated preferences and previous turns."""
    catalog, trace, plan, evidence = retriever.catalog, response.trace, response.trace.plan, response.trace.evidence
    item_ids = [item.item_id for item in response.items]
    referenced_ids = dict.fromkeys([*item_ids, *evidence.candidates])
    if unknown_ids := [item_id for item_id in referenced_ids if item_id not in catalog.index_by_id]:
        return [f"Item {item_id!r} is not in the catalogue." for item_id in unknown_ids]
    profile = retriever.build_profile(plan.user_id, [*evidence.liked, *plan.like], evidence.disliked)
    scores, canonical = retriever.score_items(profile), catalog.canonical_indices.tolist()
    exclusions = {
        "was seen already": profile.rated_indices.tolist() + profile.liked if plan.rewatch == "no" else [],
        "is disliked": profile.disliked,
        "was named in the request": catalog.get_indices([*plan.exclude_items, *plan.like, *plan.unlike]),
        "was shown earlier": catalog.get_indices(evidence.already_shown),
    }
    exclusion_reasons = {canonical[index]: reason for reason, indices in exclusions.items() for index in indices}
    violations, excluded_terms = [], list_excluded_terms(plan)
    is_text_excluded = catalog.compute_text_exclusion_mask(plan)
    for index in catalog.get_indices(referenced_ids):
        if canonical[index] in exclusion_reasons:
            violations.append(f"{catalog.format_name(index)} {exclusion_reasons[canonical[index]]}.")
        if not satisfies_constraints(plan, catalog.item_genres[index], catalog.years[index]):
            violations.append(f"{catalog.format_name(index)} breaks a constraint on genre or year.")
        if term := _find_excluded_term(catalog, excluded_terms, index):
            violations.append(f"{catalog.format_name(index)} matches the excluded term {term!r}.")

    listed, candidate_ids = {canonical[index] for index in catalog.get_indices(item_ids)}, set(evidence.candidates)
    is_incomplete = len(item_ids) < plan.k and any(
        canonical[index] not in exclusion_reasons
        and canonical[index] not in listed
        and scores[index] > -math.inf
        and not is_text_excluded[index]
        and satisfies_constraints(plan, genres, catalog.years[index])
        for index, genres in enumerate(catalog.item_genres)
    )
    reported_scores = list(zip(evidence.candidates, evidence.scores, strict=False))
    reported_scores += [(item.item_id, item.score) for item in response.items]
    has_engine_scores = len(evidence.scores) == len(evidence.candidates) and all(
        math.isclose(score, scores[catalog.index_by_id[item_id]], rel_tol=1e-4, abs_tol=1e-5)
        for item_id, score in reported_scores
    )
    has_only_candidates = all(candidate_ids.issuperset(stage.items) for stage in trace.stages)
    has_catalog_metadata = all(
        getattr(item, name) == value
        for item in response.items
        for name, value in catalog.get_item_fields(catalog.index_by_id[item.item_id]).items()
    )
    has_true_matches = all(
        item.matched_terms == describe_match(catalog, plan, index, retriever.mood_scores)[0]
        for item, index in zip(response.items, catalog.get_indices(item_ids), strict=True)
    )
    checks = {
        "A reported match is wrong.": has_true_matches
        and response.match == assess_match(catalog, plan, response.items)[0],
        "A film is repeated.": len(listed) == len(item_ids),
        "The list is longer than k.": len(item_ids) <= plan.k,
        "The list is short, though more films meet the constraints.": not is_incomplete,
        "The answer's plan or user is not the trace's.": response.plan == plan and response.user_id == plan.user_id,
        "The trace is from another engine.": describes_engine(trace.engine, retriever.engine),
        "The user's number of ratings is wrong.": evidence.ratings == len(profile.rated_indices),
        "A score is not the engine's.": has_engine_scores,
        "A stage holds a film that was no candidate.": has_only_candidates,
        "The list is not the last stage's.": bool(trace.stages) and trace.stages[-1].items == item_ids,
        "A title, year or genre is not the catalogue's.": has_catalog_metadata,
    }
    return violations + [violation for violation, has_passed in checks.items() if not has_passed]
