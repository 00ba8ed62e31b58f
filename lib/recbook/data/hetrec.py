"""The files of HetRec 2011's MovieLens set: their location, their download and their parsing."""

import csv
import io
import os
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recbook.aliases import FilePath
from recbook.data import downloads
from recbook.data.title_matching import Film
from recbook.errors import InputError, MetadataUnavailableError

NAME = "hetrec-movielens"
ARCHIVE_NAME = "hetrec2011-movielens-2k-v2"
URL = f"https://files.grouplens.org/datasets/hetrec2011/{ARCHIVE_NAME}.zip"
CREDIT = "Cantador, Brusilovsky and Kuflik, HetRec 2011, with data from GroupLens, IMDb and Rotten Tomatoes"
ACTORS_FILE = "movie_actors.dat"
COLUMNS_BY_FILE: Mapping[str, Mapping[int, str]] = {
    "movies.dat": {0: "id", 1: "title", 2: "imdb_id", 3: "spanish_title", 5: "year", 6: "slug"},
    "movie_directors.dat": {0: "id", 1: "slug", 2: "name"},
    "movie_countries.dat": {0: "id", 1: "name"},
    "movie_tags.dat": {0: "id", 1: "tag_id", 2: "weight"},
    "tags.dat": {0: "id", 1: "name"},
    ACTORS_FILE: {0: "id", 1: "slug", 2: "name", 3: "rank"},
}
REQUIRED_FILES = [name for name in COLUMNS_BY_FILE if name != ACTORS_FILE]
INTEGER_COLUMNS = ("id", "year", "tag_id", "weight", "rank")

_SLUG_NUMBERS = re.compile(r"^(?:\d{6,}[-_])+|(?<=\D)(?:19|20)\d\d$")  # as in "1068044-jumanji" and "pulse2004"
_NAME_AFFIX = re.compile(r"^Director | \([IVXL]+\)$")  # as in "Director Ridley Scott" and "Tim Sullivan (III)"


class HetRec(NamedTuple):
    """The records of `movies.dat` and each column's values, by id. The aliases are the Spanish title and the slug."""

    records: dict[int, Film]
    columns: dict[str, dict[int, tuple[str, ...]]]
    tag_weights: dict[int, tuple[int, ...]]


def locate_hetrec(source: FilePath) -> Path:
    """Return the directory or zip archive `source`. For the set's name, that is the stored copy or a new download."""
    if source != NAME:
        if not (isinstance(source, str | os.PathLike) and source and os.path.exists(Path(source).expanduser())):  # noqa: PTH110
            raise InputError(f"metadata must be {NAME!r}, or the path of its directory or zip; got {source!r:.200}.")
        return Path(source).expanduser()
    try:
        return (
            downloads.find_stored_dataset(NAME)
            or downloads.find_stored_dataset(ARCHIVE_NAME)
            or downloads.download_files(NAME, {URL: None}, REQUIRED_FILES, CREDIT, optional_names=[ACTORS_FILE])
        )
    except (InputError, OSError) as error:
        raise MetadataUnavailableError(str(error)) from error


def read_hetrec(path: Path) -> HetRec:
    """Read a directory or a zip archive. Tags are ordered by descending weight, and actors by billing."""
    tables = {name: _parse_table(path, name, content) for name, content in _read_files(path).items()}
    movies = tables["movies.dat"]
    slugs = [_SLUG_NUMBERS.sub("", slug).replace("_", " ").replace("-", " ") for slug in movies["slug"]]
    aliases = zip(movies["spanish_title"], slugs, strict=True)
    records = map(Film, movies["title"], movies["year"].tolist(), aliases, movies["imdb_id"], strict=True)

    columns = {}
    people_files = {"directors": "movie_directors.dat", "actors": ACTORS_FILE}
    for column, table in ((column, tables[name]) for column, name in people_files.items() if name in tables):
        columns[column] = _group_values(table["id"], _clean_names(table["name"], table["slug"]), table.get("rank"))
    columns["countries"] = _group_values(tables["movie_countries.dat"]["id"], tables["movie_countries.dat"]["name"])
    tags, assignments = tables["tags.dat"], tables["movie_tags.dat"]
    name_by_id = dict(zip(tags["id"].tolist(), tags["name"], strict=True))
    tag_names = np.array([name_by_id.get(tag_id, "") for tag_id in assignments["tag_id"].tolist()], object)
    ids, weights, tag_names = (
        column[tag_names != ""] for column in (assignments["id"], assignments["weight"], tag_names)
    )
    columns["tags"] = _group_values(ids, tag_names, -weights)
    return HetRec(
        dict(zip(movies["id"].tolist(), records, strict=True)), columns, _group_values(ids, weights, -weights)
    )


def _read_files(path: Path) -> dict[str, bytes]:
    try:
        if path.is_dir():
            contents = {name: (path / name).read_bytes() for name in COLUMNS_BY_FILE if (path / name).exists()}
        else:
            with zipfile.ZipFile(path) as archive:
                members = {PurePosixPath(member).name: member for member in archive.namelist()}
                contents = {name: archive.read(members[name]) for name in COLUMNS_BY_FILE if name in members}
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise MetadataUnavailableError(f"Can't read the metadata in {path}: {error}. Replace it with {URL}.") from error
    if missing_names := [name for name in REQUIRED_FILES if name not in contents]:
        raise MetadataUnavailableError(f"{path} lacks {', '.join(missing_names)}. These files are in {URL}.")
    return contents


def _parse_table(path: Path, file_name: str, content: bytes) -> dict[str, np.ndarray]:
    try:
        text = content.decode()
    except UnicodeDecodeError:
        text = content.decode("latin-1")  # GroupLens's files are Latin-1; some copies were converted to UTF-8
    columns = COLUMNS_BY_FILE[file_name]
    types = {index: np.int64 if name in INTEGER_COLUMNS else object for index, name in columns.items()}
    options: dict[str, Any] = {"header": None, "skiprows": 1, "quoting": csv.QUOTE_NONE, "na_filter": False}
    try:
        frame = pd.read_csv(io.StringIO(text), sep="\t", usecols=list(columns), dtype=types, **options)
    except (ValueError, OverflowError) as error:
        raise MetadataUnavailableError(
            f"{file_name} in {path} does not have HetRec's tab-separated layout ({error}). Replace it from {URL}."
        ) from error
    return {name: frame[index].to_numpy() for index, name in columns.items()}


def _clean_names(names: np.ndarray, slugs: np.ndarray) -> np.ndarray:
    """Remove affixes. Where a copy has U+FFFD for an accented letter, use the spelling in one of the name's slugs."""
    cleaned = {name: _NAME_AFFIX.sub("", name) for name in set(names)}
    for name, slug in zip(names, slugs, strict=True):
        if "\ufffd" in name:
            for word in re.findall(r"\w*\ufffd[\w\ufffd]*", cleaned[name]):
                pattern = word.lower().replace("\ufffd", "[a-z]{0,2}")
                if match := re.search(rf"(?<![a-z]){pattern}(?![a-z])", slug):
                    spelling = match[0] if word[0].islower() else match[0].capitalize()
                    cleaned[name] = cleaned[name].replace(word, spelling)
    return np.array([cleaned[name] for name in names], object)


def _group_values(ids: np.ndarray, values: np.ndarray, ranks: np.ndarray | None = None) -> dict[int, tuple[Any, ...]]:
    """Return each id's values, except empty strings, ordered by rank and then by position."""
    order = np.lexsort((ids,) if ranks is None else (ranks, ids))
    order = order[values[order] != ""] if values.dtype == object else order
    unique_ids, starts = np.unique(ids[order], return_index=True)
    ordered_values, bounds = tuple(values[order].tolist()), [*starts.tolist(), len(order)]
    return {key: ordered_values[bounds[index] : bounds[index + 1]] for index, key in enumerate(unique_ids.tolist())}
