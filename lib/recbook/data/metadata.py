"""The join of HetRec 2011's directors, actors, countries and tags to a catalog of films.

HetRec's ids and tags are MovieLens's. Its other fields were scraped, so a record may describe another film than its id
and its tags do. `hetrec_corrections.json`, which `study.hetrec_corrections` writes, lists the ids of such records.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from recbook.aliases import FilePath
from recbook.data.attributes import TAG_WEIGHTS, AttributeColumn, to_object_array
from recbook.data.hetrec import CREDIT, NAME, locate_hetrec, read_hetrec
from recbook.data.ratings import Ratings
from recbook.data.title_matching import Film, build_film_keys, match_films
from recbook.data.titles import split_year
from recbook.errors import NotApplicable

CORRECTIONS_PATH = Path(__file__).with_name("hetrec_corrections.json")
MAX_YEAR_DIFFERENCE = 3  # between an item and the record of its id, unless their titles match


def add_metadata(data: Ratings, metadata: FilePath = NAME) -> Ratings:
    """Add HetRec 2011's directors, actors, countries and tags to the items, matched by title and year.

    Parameters
    ----------
    data : Ratings
        Ratings of films that have titles. They are not modified.
    metadata : str or path, default "hetrec-movielens"
        The set's name, which is read from `RECBOOK_DATA` or downloaded, or the path of its directory or zip archive.

    Returns
    -------
    Ratings
        The same ratings, with the same `fingerprint`. `items` gains those of `directors`, `actors` (by billing),
        `countries` and `tags` (by descending weight) that it lacks. A cell is a tuple of strings, or None.

    Raises
    ------
    MetadataUnavailableError
        If the files are missing and cannot be downloaded, or are damaged.
    NotApplicable
        If the items have no titles, or if no title matches.
    """
    if not data.has_titles:
        raise NotApplicable(f"metadata= joins by title, and {data.name} has no titles. Pass an item table as items=.")
    hetrec = read_hetrec(locate_hetrec(metadata))
    corrections = json.loads(CORRECTIONS_PATH.read_bytes())
    films = list_films(data)
    tag_ids, record_ids = match_films_to_ids(films, data.origin, hetrec.records, corrections)
    match_count = sum(ids != (None, None) for ids in zip(tag_ids, record_ids, strict=True))
    if not match_count:
        raise NotApplicable(f"No title and year of {data.name} matches {NAME}, which has films up to 2008.")

    wrong_credits = set(corrections["wrong_credits"])
    credit_ids = [None if record_id in wrong_credits else record_id for record_id in record_ids]
    ids_by_column = {"directors": credit_ids, "actors": credit_ids, "countries": record_ids, "tags": tag_ids}
    existing_names = {str(name).casefold() for name in data.catalogue.attributes}
    columns = {
        name: _build_column(values, ids_by_column[name])
        for name, values in hetrec.columns.items()
        if name not in existing_names
    }
    if not columns:
        return data
    note = f"Joined {', '.join(columns)} to {match_count:,} of {data.n_items:,} items. Cite {CREDIT}."
    if kept_names := [name for name in hetrec.columns if name in existing_names]:
        note += f" Kept the existing {', '.join(kept_names)}."
    if not any(film.year for film in films):
        note += " The items have no years, so a remake that HetRec lacks cannot be distinguished from its original."
    if "tags" in columns:
        columns[TAG_WEIGHTS] = _build_column(hetrec.tag_weights, tag_ids)
    catalog = replace(data.catalogue, attributes={**data.catalogue.attributes, **columns})
    return replace(data, catalogue=catalog, notes=(*data.notes, note))


def _build_column(value_by_id: Mapping[Any, object], ids: list[int | None]) -> AttributeColumn:
    return to_object_array([value_by_id.get(key) for key in ids])


def list_films(data: Ratings) -> list[Film]:
    """Return the title and the year of each item. Its identity is its id."""
    titles = data.catalogue.attributes["title"]
    years = data.catalogue.attributes.get("year", [None] * data.n_items)
    films = []
    for text, year, item_id in zip(titles, years, data.catalogue.ids.tolist(), strict=True):
        title, title_year = split_year(str(text or ""))
        films.append(Film(title, title_year or year, (), item_id))
    return films


def match_films_to_ids(
    films: list[Film], origin: str, records: dict[int, Film], corrections: dict[str, Any]
) -> tuple[list[int | None], list[int | None]]:
    """Return for each film the id that has its tags, and the id of the record that describes it; None if unknown."""
    wrong_ids = set(corrections["wrong_records"])
    ids = sorted(records, key=wrong_ids.__contains__)  # of a film's records, the one that has its tags is first
    record_ids: list[int | None] = []
    for film, index in zip(films, match_films(films, [records[key] for key in ids]), strict=True):
        # A wrong record is often a namesake, so an adjacent year is not enough.
        is_match = index >= 0 and (ids[index] not in wrong_ids or film.year in (None, records[ids[index]].year))
        record_ids.append(ids[index] if is_match else None)
    tag_ids = [None if key in wrong_ids else key for key in record_ids]

    own_ids = _find_movielens_ids([film.identity for film in films], tag_ids) & records.keys()
    key_by_item_id = dict(corrections["ml-100k"]) if origin == "ml-100k" else {key: key for key in own_ids}
    for index, film in enumerate(films):
        key = key_by_item_id.get(film.identity)
        if tag_ids[index] != key and tag_ids[index] in own_ids:  # a namesake, since another item has that id
            tag_ids[index] = record_ids[index] = None
        if key in wrong_ids:
            tag_ids[index] = key
        elif key is not None and _is_compatible(film, records[key]):
            tag_ids[index] = record_ids[index] = key
    return tag_ids, record_ids


def _is_compatible(film: Film, record: Film) -> bool:
    if not film.year or abs(film.year - (record.year or 0)) <= MAX_YEAR_DIFFERENCE:
        return True
    film_keys, record_keys = build_film_keys([film, record])
    return bool(set(film_keys) & set(record_keys))


def _find_movielens_ids(item_ids: list[Any], matched_ids: list[int | None]) -> set[int]:
    """Return the item ids that are MovieLens's: if most titles match a record of their own id, those in their range."""
    equal_ids = [item_id for item_id, key in zip(item_ids, matched_ids, strict=True) if item_id == key]
    if 2 * len(equal_ids) <= len(matched_ids) - matched_ids.count(None):
        return set()
    candidate_ids = {item_id for item_id in item_ids if equal_ids[0] <= item_id <= equal_ids[-1]}
    return candidate_ids if 2 * len(equal_ids) > len(candidate_ids) else set()
