"""Build a plan from filters, and find its contradictions."""

from collections.abc import Mapping

from recbook.agent.catalog import Catalog
from recbook.agent.schemas import FILTERS, Plan
from recbook.agent.vocabulary import Vocabulary, parse_mood
from recbook.errors import InputError
from recbook.validation import check_boolean, check_choice, check_integer

MAX_YEAR = 9999

type Filters = Mapping[str, object]


def parse_filters(filters: Filters | None, vocabulary: Vocabulary) -> Plan:
    """Convert `filters` to a plan. A list of genres means any of them, and a value of None is ignored."""
    if not isinstance(filters, Mapping | None):
        raise InputError(f"filters must be a mapping with keys among {', '.join(FILTERS)}; got {filters!r:.60}.")
    plan = Plan()
    for key, value in (filters or {}).items():
        check_choice("filter", key, FILTERS)
        if value is None:
            continue
        values = value if isinstance(value, list | tuple | set | frozenset) else [value]
        if key == "genre":
            plan.genres = [vocabulary.parse_genres(text) for text in values]
        elif key == "exclude_genre":
            plan.exclude_genres = list(dict.fromkeys(name for text in values for name in vocabulary.parse_genres(text)))
        elif key == "mood":
            plan.mood = parse_mood(value)
        elif key == "discovery":
            plan.discovery = check_boolean(key, value)
        else:
            year = check_integer(key, value, minimum=0)
            if year > MAX_YEAR:
                raise InputError(f"{key} must be a year of at most {MAX_YEAR}; got {value!r:.60}.")
            setattr(plan, key, year)
    return plan


def find_plan_problems(plan: Plan, catalog: Catalog) -> list[str]:
    """Describe the constraints of `plan` that are contradictory, or that the catalog cannot satisfy."""
    problems = []
    for genre in dict.fromkeys(genre for group in plan.genres for genre in group):
        if genre in plan.exclude_genres:
            problems.append(f"Contradictory: {genre} is both wanted and refused. The refusal stands.")
        elif genre not in catalog.genre_indices:
            problems.append(
                f"Impossible: the data has no genre {genre}. It has: {', '.join(catalog.genres) or 'none'}."
            )
    if plan.year_min is not None and plan.year_max is not None and plan.year_min > plan.year_max:
        problems.append(f"Contradictory: no year is both from {plan.year_min} and up to {plan.year_max}.")
    if plan.mood and not catalog.genres:
        problems.append("The data has no genres, so the rules can't tell a film's mood.")
    return problems
