"""Matching of two lists of films by title and year, in bulk. `titles` looks up one title that a person typed."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from recbook.data.titles import ARTICLES, NUMBERS, SPELLINGS, split_names

_ACCENT = re.compile("[\u0300-\u036f]")
_TRAILING_ARTICLE = re.compile(rf", (?:{ARTICLES}) *(?=[:\n])")
_LEADING_ARTICLE = re.compile(rf"\n(?:l'|(?:{ARTICLES}) )(?=\w)")
_PUNCTUATION = re.compile(r"[^\w\n ]|_")
_REPLACEMENT_BY_WORD = NUMBERS | {"and": "", "the": "", "part": "", "vol": "", "volume": ""}


class Film(NamedTuple):
    """A film's title without its year, its other titles, and an id that is equal in all records of one film."""

    title: str
    year: int | None
    aliases: Sequence[str] = ()
    identity: object = None


def build_keys(names: Sequence[str]) -> list[str]:
    """Return each name without case, accents, punctuation or articles. Each step is one pass over all the names."""
    text = "\n".join(["", *(name.replace("\n", " ").strip() for name in names), ""])
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold()
    text = _TRAILING_ARTICLE.sub("", _LEADING_ARTICLE.sub("\n", text.replace("’", "'")))
    for character, spelling in SPELLINGS.items():
        text = text.replace(chr(character), spelling)
    words = _PUNCTUATION.sub(" ", text).replace("\n", " \n ").split(" ")
    return "".join(map(_REPLACEMENT_BY_WORD.get, words, words, strict=True)).split("\n")[1:-1]


def build_film_keys(films: Sequence[Film]) -> list[list[str]]:
    """Return each film's keys: that of its main title, then those of its titles in parentheses and of its aliases."""
    names = [[*(split_names(film.title) if "(" in film.title else [film.title]), *film.aliases] for film in films]
    keys = iter(build_keys([name for film_names in names for name in film_names]))
    return [[next(keys) for _ in film_names] for film_names in names]


def match_films(films: Sequence[Film], records: Sequence[Film]) -> list[int]:
    """Return for each film the index of its first record, or -1 if records of no film or of several films match.

    Matches are assigned in passes: the same year before an adjacent one, main titles before aliases, and a film whose
    titles all match before one that has another. A record that one pass assigns is unavailable in later passes, so a
    namesake does not get it too. If no film has a year, records of all years are compared.
    """
    has_years = any(film.year for film in films)
    indices_by_key: dict[str, list[int]] = {}
    record_keys = build_film_keys(records)
    for index, keys in enumerate(record_keys):
        for key in set(keys):
            indices_by_key.setdefault(key, []).append(index)
    indices_by_key.pop("", None)

    candidates_by_pass: dict[tuple[int, bool, bool], dict[int, list[int]]] = {}
    for film_index, (film, keys) in enumerate(zip(films, build_film_keys(films), strict=True)):
        for key in keys:
            for index in indices_by_key.get(key, ()):
                year_difference = abs((film.year or 0) - (records[index].year or 0)) if has_years else 0
                if year_difference <= 1 and (film.year or not has_years):
                    is_alias = has_years and keys[0] != record_keys[index][0]
                    has_other_title = not set(keys) <= set(record_keys[index])
                    candidates = candidates_by_pass.setdefault((year_difference, is_alias, has_other_title), {})
                    candidates.setdefault(film_index, []).append(index)

    matches: dict[int, int] = {}
    for _, candidates in sorted(candidates_by_pass.items()):
        assigned = {records[index].identity for index in matches.values() if index >= 0}
        for film_index, indices in candidates.items():
            identities = {records[index].identity for index in indices}
            if film_index not in matches:
                matches[film_index] = min(indices) if len(identities) == 1 and not identities & assigned else -1
    return [matches.get(film_index, -1) for film_index in range(len(films))]
