"""Parsing of item titles, genres and years."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from recbook.data.id_map import to_sequence
from recbook.data.ratings import Ratings
from recbook.data.titles import split_year

GENRE_PLACEHOLDERS = {"", "unknown", "(no genres listed)", "\\N"}
CONTROL_SEQUENCE = re.compile(r"(\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f])+")
YEAR = re.compile(r"(?<![\d.])[12]\d{3}(?!\d)")


def parse_genres(value: object) -> tuple[str, ...]:
    """Parse "Action|Comedy", "Action, Comedy" or a list, and drop placeholders such as "unknown"."""
    if isinstance(value, str):
        return _split_genres(value)
    names = (_sanitize_text(name) for name in to_sequence(value) if isinstance(name, str))
    return tuple(name for name in names if name not in GENRE_PLACEHOLDERS)


@lru_cache(4096)
def _split_genres(text: str) -> tuple[str, ...]:
    if text.startswith("[") and text.endswith("]"):  # a Python or JSON list
        return parse_genres([name.strip(" '\"") for name in text[1:-1].split(",")])
    return parse_genres(re.split(r"\|" if "|" in text else "[,;]", text))


def _sanitize_text(text: str) -> str:
    """Return `text` as one printable line, with composed accents."""
    return unicodedata.normalize("NFC", text if text.isprintable() else CONTROL_SEQUENCE.sub(" ", text)).strip()


def _parse_title(value: Any) -> str | None:
    return None if pd.isna(value) else _sanitize_text(str(value)) or None


def parse_year(value: object) -> int | None:
    """Return the first year in `value`, which may be a number, a date or a string."""
    match = YEAR.search(str(value))
    return int(match[0]) if match else None


def set_item_attributes(data: Ratings, item_indices: np.ndarray, columns: Mapping[str, list[Any]]) -> Ratings:
    """Set the attributes of `item_indices` from the rows of `columns`. A missing year is taken from the title."""

    def parse_column(role: str, parse_value: Callable[[Any], Any]) -> list[Any]:
        value_by_index = dict(zip(item_indices.tolist(), columns.get(role, ()), strict=False))
        return [parse_value(value_by_index.get(index)) for index in range(data.n_items)]

    titles = parse_column("title", _parse_title)
    attributes = {"title": titles} if "title" in columns else {}
    if "title" in columns or "year" in columns:
        years = parse_column("year", parse_year)
        attributes["year"] = [year or split_year(title or "")[1] for year, title in zip(years, titles, strict=True)]
    if "genres" in columns:
        attributes["genres"] = parse_column("genres", parse_genres)
    return replace(data, catalogue=replace(data.catalogue, attributes={**data.catalogue.attributes, **attributes}))
