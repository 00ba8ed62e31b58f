"""The item and user files of ml-100k, of ml-1m, and of RecBole's copy of ml-100k, which have fixed layouts."""

import io
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from recbook.data.id_map import AttributesById, Id
from recbook.data.readers.item_metadata import parse_genres
from recbook.data.readers.tables import File
from recbook.data.readers.text import decode_text
from recbook.data.titles import split_year
from recbook.errors import InputError

GENRES_100K = (
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama", "Fantasy",
    "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western",
)  # fmt: skip
OCCUPATIONS_1M = (
    "other", "academic/educator", "artist", "clerical/admin", "college/grad student", "customer service",
    "doctor/health care", "executive/managerial", "farmer", "homemaker", "K-12 student", "lawyer", "programmer",
    "retired", "sales/marketing", "scientist", "self-employed", "technician/engineer", "tradesman/craftsman",
    "unemployed", "writer",
)  # fmt: skip
ATTRIBUTES = {"item": ("title", "year", "genres"), "user": ("age", "gender", "occupation", "zip")}

_parse_genres = cache(parse_genres)


class AttributeFile(NamedTuple):
    """The layout of a file. `parse_fields` converts one line's fields to an id followed by its `ATTRIBUTES`."""

    separator: str
    parse_fields: Callable[[list[str]], tuple]
    header_line_count: int = 0


def _build_item(item_id: str, title: str, genres: Iterable[str]) -> tuple:
    return item_id, title.strip(), split_year(title)[1], _parse_genres(tuple(genres))


def _parse_item_100k(fields: list[str]) -> tuple:
    genres = (name for name, flag in zip(GENRES_100K, fields[5:], strict=True) if int(flag))
    return _build_item(fields[0], fields[1], genres)


def _parse_item_1m(fields: list[str]) -> tuple:
    item_id, title, genres = fields
    return _build_item(item_id, title, genres.split("|"))


def _parse_item_recbole(fields: list[str]) -> tuple:
    item_id, title, year, genres = fields
    # RecBole stores each title's last parenthesis as its year, even "(V)", and misspells the one title without any.
    return _build_item(item_id, "unknown" if title == "unkonwn" else f"{title} ({year})", genres.split())


def _parse_user_100k(fields: list[str]) -> tuple:
    user_id, age, gender, occupation, zip_code = fields
    return user_id, int(age), gender, occupation, zip_code


def _parse_user_1m(fields: list[str]) -> tuple:
    user_id, gender, age, occupation, zip_code = fields
    return user_id, int(age), gender, OCCUPATIONS_1M[int(occupation)], zip_code


ITEM_FILES = {
    "u.item": AttributeFile("|", _parse_item_100k),
    "movies.dat": AttributeFile("::", _parse_item_1m),
    "ml-100k.item": AttributeFile("\t", _parse_item_recbole, 1),
}
USER_FILES = {
    "u.user": AttributeFile("|", _parse_user_100k),
    "users.dat": AttributeFile("::", _parse_user_1m),
    "ml-100k.user": AttributeFile("\t", _parse_user_100k, 1),
}


def has_fixed_layout(file: File, entity_type: str) -> bool:
    """Return whether `file` has the name and the separator of a file above. HetRec's movies.dat is a plain table."""
    layout = (ITEM_FILES if entity_type == "item" else USER_FILES).get(file.name)
    if layout is None or layout.separator != "::":
        return layout is not None
    with file.open("rb") as stream:
        return b"\t" not in stream.readline(2**16).partition(b"::")[0]


def read_attributes(file: File, entity_type: str, encoding: str | None, *, has_integer_ids: bool) -> AttributesById:
    """Return the attributes in a `file` that has a fixed layout. `has_integer_ids` describes the ratings."""
    layout, names = (ITEM_FILES | USER_FILES)[file.name], ATTRIBUTES[entity_type]
    content = file.read_bytes()
    try:
        text = decode_text(content, encoding)
    except InputError as error:
        if encoding:
            raise InputError(f"Can't read {file}: {error}") from error
        text = content.decode("latin-1")  # ml-100k and ml-1m are Latin-1; later sets with these names are UTF-8
    lines = [line.rstrip("\n").split(layout.separator) for line in io.StringIO(text, newline=None)]
    parse_fields = layout.parse_fields
    if file.name == "users.dat" and {len(fields) for fields in lines if any(fields)} == {2}:
        names, parse_fields = ("external_id",), tuple  # MovieTweetings maps each user to an account
    rows: dict[Id, tuple] = {}
    for line_number, fields in enumerate(lines, start=1):
        try:
            if line_number > layout.header_line_count and any(fields):
                key = fields[0].strip()
                rows[int(key) if has_integer_ids and key.isdecimal() else key] = parse_fields(fields)
        except (ValueError, IndexError) as error:
            raise InputError(
                f"Can't read line {line_number:,} of {file} in MovieLens's layout: {error}. Set {entity_type}s=False "
                f"to ignore the file, or give it a header and another name, and pass it as {entity_type}s=."
            ) from error
    return {name: {key: row[index] for key, row in rows.items()} for index, name in enumerate(names, start=1)}
