"""Combine the requested genres into conjunctions and disjunctions."""

from itertools import pairwise, product

from recbook.agent.catalog import Catalog
from recbook.agent.parsing.tokens import ITEM_NOUNS, Mention, Message, build_word_set
from recbook.agent.schemas import Plan

MAX_GENRE_GROUPS, MIN_CONJUNCTION_ITEMS = 64, 20
_IGNORED_WORDS = ITEM_NOUNS | build_word_set("film movie flick a an some maybe perhaps good also even the")


def set_genres(message: Message, plan: Plan, catalog: Catalog) -> None:
    """Set the genres of `plan` in disjunctive normal form, and its excluded genres."""
    clauses = _parse_clauses(message, catalog)
    groups: list[list[str]] = [[]] if clauses else []
    for options in clauses:
        merged = {frozenset(left + right): [*dict.fromkeys(left + right)] for left, right in product(groups, options)}
        groups = [group for key, group in merged.items() if not any(other < key for other in merged)][:MAX_GENRE_GROUPS]
    plan.genres = groups
    requested = {genre for group in groups for genre in group}
    for mention in message.get_mentions("G", "excluded"):
        # "Comedies, but no rom-coms" excludes romance, and not comedy.
        is_compound = mention.is_compound or len(mention.value) > 1
        genre = next((genre for genre in mention.value if not (is_compound and genre in requested)), None)
        if genre in catalog.genre_indices and genre not in plan.exclude_genres:
            plan.exclude_genres.append(genre)
        if mention.value and not catalog.genres:
            plan.problems.append(f"Impossible: the data has no genres, so {mention.value[0]} can't be ruled out.")


def _parse_clauses(message: Message, catalog: Catalog) -> list[list[list[str]]]:
    """Return a conjunction of disjunctions of genre groups.

    Adjacency ("action comedy") has the highest precedence, then "or", then any longer phrase ("with some romance").
    """
    mentions = message.get_mentions("G", "requested" if message.get_mentions("GT", "requested") else "accepted")
    mentions = [mention for mention in mentions if mention.value]
    words = message.text.split()
    positions = [
        position
        for position, word in enumerate(words)
        if any(message.mentions.get(word) is mention for mention in mentions)
    ]
    gaps = [words[left + 1 : right] for left, right in pairwise(positions)]
    operators = [
        _parse_operator(gap, *pair, catalog, message) for gap, pair in zip(gaps, pairwise(mentions), strict=True)
    ]
    for index in reversed(range(len(operators))):  # A comma takes the operator at the end of its list.
        if operators[index] == ",":
            is_long_list = "," in operators[index - 1 : index] and not mentions[index].is_adjective
            operators[index] = "or" if operators[index + 1 : index + 2] == ["or"] or is_long_list else "and"
    clauses: list[list[list[str]]] = []
    for index, (mention, operator) in enumerate(zip(mentions, ["and", *operators], strict=False)):
        # In "funny sci-fi or fantasy", the adjective applies to both genres.
        has_article = any({"a", "an"} & {*gap} for gap in gaps[index:])
        is_distributed = operator == "with" and mentions[index - 1].is_adjective and not has_article
        if operator == "and" or (is_distributed and len(clauses[-1]) == 1):
            clauses.append([[*mention.value]])
        elif operator == "or":
            clauses[-1].append([*mention.value])
        else:
            clauses[-1][-1] += mention.value
    return clauses


def _parse_operator(gap: list[str], left: Mention, right: Mention, catalog: Catalog, message: Message) -> str:
    """Classify the words between two genres as "with" (adjacency), "or", "and" or ","."""
    if not gap:
        return "with"
    connectives = [word for word in gap if word not in _IGNORED_WORDS and not word.startswith(tuple("CGMYV"))]
    if {"or", "ISFINE"} & {*connectives} and not {"NOT", "EXCEPT"} & {*connectives}:
        return "or"
    if connectives == ["/"]:  # "action/comedy" is a conjunction, and the rare "western/musical" a disjunction.
        match_count = catalog.compute_plan_mask(Plan(genres=[left.value + right.value])).sum()
        return "with" if match_count >= MIN_CONJUNCTION_ITEMS else "or"
    texts = (left.text, right.text)
    is_plural = any(text.endswith(("s", "s ")) and not text.startswith(("kid", "child", "laugh")) for text in texts)
    is_counted = any(word.startswith("C") for word in gap) or not ITEM_NOUNS.isdisjoint(gap)
    are_nouns = not left.is_adjective and not right.is_adjective
    is_list = connectives and are_nouns and {*connectives} <= {"and", ",", "plus", "+", "as", "well"}
    if is_list and (is_plural or is_counted) and not message.has_pattern("both|at once|same time"):
        return "or"
    return "," if connectives == [","] else "and"
