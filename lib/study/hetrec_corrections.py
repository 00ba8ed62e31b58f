"""Derive `recbook/data/hetrec_corrections.json`, by comparing HetRec 2011's records with MovieLens's own titles.

Run `python -m study.hetrec_corrections ML_20M`, where `ML_20M` is the name or the path of a set with all of ml-20m's
`movies.csv`. The result holds ids only.
"""

import json
import sys
from difflib import SequenceMatcher
from typing import Any

import recbook as rb
from recbook.data.hetrec import NAME, HetRec, locate_hetrec, read_hetrec
from recbook.data.metadata import CORRECTIONS_PATH, list_films, match_films_to_ids
from recbook.data.title_matching import Film, build_film_keys, build_keys, match_films
from recbook.data.titles import normalize_title

MAX_CONFIRMED_YEAR_DIFFERENCE = 5
MIN_SLUG_SIMILARITY = 0.87
MIN_DISTINCTIVE_KEY_LENGTH = 7
STOP_WORDS = {"movie", "the", "a", "an", "of", "and", "in", "to"}


def compute_corrections(ml_20m: str) -> dict[str, Any]:
    """Return the ids of the records and the credits that describe another film, and the id pairs that ml-100k needs."""
    hetrec = read_hetrec(locate_hetrec(NAME))
    films = {film.identity: film for film in list_films(rb.load(ml_20m, include_unrated=True))}
    wrong_ids = find_wrong_records(hetrec, films)
    wrong_credits = [
        key
        for key, record in hetrec.records.items()
        if not (
            _is_slug_related(record, None if key in wrong_ids else films.get(key))
            or (key not in wrong_ids and _is_director_tagged(hetrec, key))
        )
    ]
    corrections = {"wrong_records": sorted(wrong_ids), "wrong_credits": wrong_credits, "ml-100k": []}

    ml_100k = rb.load("ml-100k")
    items = list_films(ml_100k)
    movielens_ids: dict[Any, Any] = {}
    for catalog in (list_films(rb.load("ml-1m", include_unrated=True)), list(films.values())):
        for item, index in zip(items, match_films(items, catalog), strict=True):
            if index >= 0 and catalog[index].identity in hetrec.records:
                movielens_ids.setdefault(item.identity, catalog[index].identity)
    tag_ids, _ = match_films_to_ids(items, "", hetrec.records, corrections)
    matched_pairs = set(zip(ml_100k.catalogue.ids.tolist(), tag_ids, strict=True))
    return corrections | {"ml-100k": [list(pair) for pair in sorted(movielens_ids.items() - matched_pairs)]}


def find_wrong_records(hetrec: HetRec, films: dict[Any, Film]) -> set[int]:
    """Return the ids whose record disagrees with MovieLens's film of that id, or agrees better with another id's."""
    ids = [key for key in hetrec.records if key in films]
    records = [hetrec.records[key] for key in ids]
    prefixes = build_keys([record.title.partition(":")[0] for record in records])
    key_lists = zip(build_film_keys(records), build_film_keys([films[key] for key in ids]), prefixes, strict=True)
    scores: dict[int, tuple[int, ...]] = {}
    best_scores: dict[object, tuple[int, ...]] = {}
    for key, record, (record_keys, film_keys, prefix) in zip(ids, records, key_lists, strict=True):
        has_same_title = bool(set(film_keys) & set(record_keys) - {""})
        year_difference = abs((films[key].year or 0) - (record.year or 0))
        if has_same_title:
            is_plausible = year_difference <= (MAX_CONFIRMED_YEAR_DIFFERENCE if _is_director_tagged(hetrec, key) else 1)
        else:  # IMDb puts the title of a television series in quotes
            is_film = not record.title.startswith(('"', "The Making of"))
            is_plausible = is_film and year_difference <= (prefix == film_keys[0])
        if is_plausible:
            scores[key] = score = (
                has_same_title,
                -year_difference,
                len(_get_words(record.title) & _get_words(films[key].title)),
            )
            best_scores[record.identity] = max(score, best_scores.get(record.identity, score))
    return {key for key in ids if key not in scores or scores[key] < best_scores[hetrec.records[key].identity]}


def _is_slug_related(record: Film, film: Film | None) -> bool:
    """Return whether the Rotten Tomatoes page, from which the credits come, is named after the film, or is absent."""
    titles = [record._replace(aliases=record.aliases[:-1]), *([film] if film else [])]
    slug = record.aliases[-1]
    title_words = _get_words(" ".join(title.title for title in titles))
    if all(word in title_words or word.isdigit() for word in _get_words(slug)):
        return True
    (slug_key,) = build_keys([slug])
    return any(
        (len(key) >= MIN_DISTINCTIVE_KEY_LENGTH and key in slug_key)
        or SequenceMatcher(None, key, slug_key).ratio() >= MIN_SLUG_SIMILARITY
        for keys in build_film_keys(titles)
        for key in keys
    )


def _is_director_tagged(hetrec: HetRec, key: int) -> bool:
    """Return whether a tag has the director's surname. Tags belong to the id, whatever its record describes."""
    surnames = {name.split()[-1] for name in hetrec.columns["directors"].get(key, ())}
    return bool(_get_words(" ".join(surnames)) & _get_words(" ".join(hetrec.columns["tags"].get(key, ()))))


def _get_words(text: str) -> set[str]:
    return set(normalize_title(text).split()) - STOP_WORDS


if __name__ == "__main__":
    entries = (f'"{name}": {json.dumps(ids)}' for name, ids in compute_corrections(sys.argv[1]).items())
    CORRECTIONS_PATH.write_text("{\n" + ",\n".join(entries) + "\n}\n")
