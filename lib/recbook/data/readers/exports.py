"""The reader of one person's export, such as Letterboxd's: titles with optional years, ratings and dates."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from recbook.data.feedback import RATING_SCALE_MAXIMA
from recbook.data.id_map import Id
from recbook.data.ratings import Ratings
from recbook.data.readers.column_names import RATING_NAMES, normalize_name
from recbook.data.readers.options import Options, ReaderOptionError
from recbook.data.titles import split_year
from recbook.errors import InputError

# The normalized column names of each role, in order of priority.
EXPORT_NAMES = {
    "title": ("title", "name", "movietitle", "filmtitle", "booktitle", "movie", "film", "book"),
    "year": ("year", "releaseyear", "originalpublicationyear", "yearpublished"),
    "rating": ("yourrating", "myrating", "rating", "stars", "score"),
    "timestamp": ("watcheddate", "daterated", "dateread", "date", "dateadded", "timestamp"),
    "shelf": ("exclusiveshelf",),
}
# A column name that identifies Letterboxd, IMDb or Goodreads, and that service's maximum rating.
MAX_RATING_BY_COLUMN = {"letterboxduri": 5, "const": 10, "exclusiveshelf": 5, "bookshelves": 5}
SERIES_SUFFIX = re.compile(r"\s*\([^()]*#[\d.-]+\)$")  # as in "Dune (Dune, #1)"
HISTORY_HINT = (
    "One person's export is a history, not a data set. Fit an engine on a data set that has titles, and pass this "
    "file to engine.recommend_for(path), or in a shell to: recbook recommend --like PATH."
)


def select_export_columns(names: list[Any]) -> dict[str, Any]:
    """Return the column name of each role of `EXPORT_NAMES` that has one."""
    name_by_key = {normalize_name(name): name for name in reversed(names)}
    return {role: name_by_key[key] for role, keys in EXPORT_NAMES.items() for key in keys[::-1] if key in name_by_key}


@contextmanager
def add_history_hint(names: list[Any], options: Options) -> Iterator[None]:
    """Add `HISTORY_HINT` to an error of column selection if the columns `names` have a title and no user."""
    try:
        yield
    except ReaderOptionError as error:
        has_user = not set(map(normalize_name, names)).isdisjoint(" ".join(RATING_NAMES["user"]).split())
        if has_user or options.user is not None or "title" not in select_export_columns(names):
            raise
        if _find_service_maximum(names):
            raise InputError(f"Found no user column among {names}. {HISTORY_HINT}") from error
        raise ReaderOptionError(f"{error} {HISTORY_HINT}") from error


def build_export_history(columns: Mapping[str, np.ndarray], names: list[Any], data: Ratings) -> dict[Id, float]:
    """Return ratings by item id, oldest first. `columns` has the parsed values by role; `names` is the header."""
    if not data.has_titles:
        raise InputError(f"{data.name} has no titles to match an export with. Load it with items=.")
    rows = pd.DataFrame(dict(columns)).reindex(columns=list(EXPORT_NAMES))
    rows = rows[rows["title"].notna() & (rows["shelf"] != "to-read")]
    rows = rows.sort_values("timestamp", kind="stable", na_position="first")
    ratings = _convert_ratings(rows["rating"].to_numpy(float), _find_service_maximum(names), data)
    titles = rows["title"].tolist()
    history: dict[Id, float] = {}
    unmatched_titles = []
    for title, year, rating in zip(titles, rows["year"].tolist(), ratings.tolist(), strict=True):
        name, title_year = split_year(SERIES_SUFFIX.sub("", title))
        index = data.titles.find_index(name, title_year if pd.isna(year) else int(year))
        if index < 0:
            unmatched_titles.append(title)
            continue
        item_id = data.catalogue.ids.item(index)
        default = data.mean if data.feedback == "ratings" and not np.isnan(ratings).all() else data.positive_rating
        previous_rating = history.pop(item_id, default)
        history[item_id] = previous_rating if np.isnan(rating) else rating
    if data.feedback != "ratings":
        history = {item_id: value for item_id, value in history.items() if value}
    summary = f"{len(unmatched_titles):,} of the export's {len(titles):,} titles match no single item of {data.name}"
    summary += f", such as {unmatched_titles[:3]}." if unmatched_titles else "."
    if not history:
        raise InputError(f"The export gives an empty history: {summary}")
    if unmatched_titles:
        logging.getLogger("recbook").warning("%s", summary)
    return history


def _find_service_maximum(names: list[Any]) -> int | None:
    return next(filter(None, (MAX_RATING_BY_COLUMN.get(normalize_name(name)) for name in names)), None)


def _convert_ratings(values: np.ndarray, maximum: float | None, data: Ratings) -> np.ndarray:
    """Convert to the scale of `data`. NaN is unrated. For implicit feedback, the lower half of the scale gives 0."""
    low, high = data.scale
    if maximum:
        values = np.where(values == 0, np.nan, values)  # Goodreads writes 0 for an unrated book
    known_values = values[~np.isnan(values)]
    if not len(known_values):
        return values
    if not maximum:
        if data.feedback == "ratings" and low <= known_values.min() and known_values.max() <= high:
            return values
        maximum = next((limit for limit in RATING_SCALE_MAXIMA if known_values.max() <= limit), RATING_SCALE_MAXIMA[-1])
    if known_values.min() < 0 or known_values.max() > maximum:
        raise InputError(
            f"The export's ratings must be from 0 to {maximum}; got {known_values.min():g} to {known_values.max():g}."
        )
    if data.feedback != "ratings":
        return np.where(np.isnan(values), np.nan, (values > maximum / 2) * data.positive_rating)
    origin = min(low, 0)
    return np.clip(origin + values * (high - origin) / maximum, low, high)
