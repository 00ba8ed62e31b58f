"""The loading pipeline for files: source, table, columns, `Ratings`. Every skipped row and assumption gets a note."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from recbook.data.id_map import Id
from recbook.data.ratings import Ratings
from recbook.data.readers import movielens
from recbook.data.readers.assembly import build_ratings
from recbook.data.readers.attribute_tables import ID_MAP_FIELDS, add_unrated_items, join_attribute_table
from recbook.data.readers.column_parsing import (
    convert_frame,
    parse_attribute_table,
    parse_export_columns,
    parse_rating_columns,
)
from recbook.data.readers.delimited import MIN_LARGE_FILE_BYTES
from recbook.data.readers.exports import build_export_history
from recbook.data.readers.formats import find_format
from recbook.data.readers.frames import collect_frame, is_frame, read_attribute_frame
from recbook.data.readers.options import FORMAT_OPTIONS, TABLE_FILE_OPTIONS, Options, ReaderOptionError
from recbook.data.readers.sources import find_item_file, find_user_file, open_source
from recbook.data.readers.tables import File, get_file_size
from recbook.errors import InputError


class TableRequest(NamedTuple):
    """An item table or a user table to read. `source` is a file, a frame, False, or None for the set's own file."""

    source: Any
    options: Options
    include_unrated: bool = False


def read_source(path: Path, name: str, options: Options, items: TableRequest, users: TableRequest) -> Ratings:
    """Read a directory, a zip archive or a file, with its item table and its user table."""
    with open_source(path) as (ratings_file, files):
        if items.source is None:
            items = items._replace(source=find_item_file(ratings_file, files) or False)
        if users.source is None:
            users = users._replace(source=find_user_file(ratings_file, files) or False)
        sources = (ratings_file, items.source, users.source)
        table_files = [source for source in sources if source is not False and not is_frame(source)]
        if not any("encoding" in find_format(file).options for file in table_files):
            options.check_unset(["encoding"], "no text file is read")
        return attach_table(attach_table(_read_ratings(ratings_file, name, options), users), items)


def attach_table(data: Ratings, request: TableRequest) -> Ratings:
    """Add the columns of an item table or a user table to `data`."""
    source, options, include_unrated = request
    entity_type = options.roles[0]
    id_map, location = getattr(data, ID_MAP_FIELDS[entity_type]), f"it is in {entity_type}_options="
    has_integer_ids = id_map.ids.dtype != object
    # `encoding` is not checked, because it defaults to that of the ratings file.
    if source is None or source is False:
        options.check_unset((*options.roles, *TABLE_FILE_OPTIONS), f"{location}, and no {entity_type} table is read")
        if include_unrated:
            raise InputError("include_unrated=True needs an item table, which lists the items. Pass one with items=.")
        return data
    if is_frame(source):
        options.check_unset(TABLE_FILE_OPTIONS, f"{location}, and {entity_type}s= is a frame")
        with _add_source_to_errors(f"the {entity_type} table", entity_type):
            return join_attribute_table(data, read_attribute_frame(source, options), include_unrated=include_unrated)
    if movielens.has_fixed_layout(source, entity_type):
        options.check_unset((*options.roles, *TABLE_FILE_OPTIONS), f"{location}, and {source.name} has a fixed layout")
        attributes = movielens.read_attributes(source, entity_type, options.encoding, has_integer_ids=has_integer_ids)
        if include_unrated:
            data = add_unrated_items(data, list(attributes["title"]))
            id_map = data.catalogue
        changes: dict[str, Any] = {ID_MAP_FIELDS[entity_type]: id_map.replace_attributes(attributes)}
        return replace(data, **changes)
    with _add_source_to_errors(source, entity_type):
        table = find_format(source).read_table(source, options)
        attribute_table = parse_attribute_table(table, options, has_integer_ids=has_integer_ids)
        return join_attribute_table(data, attribute_table, include_unrated=include_unrated)


def read_export(source: Any, data: Ratings, options: Options) -> dict[Id, float]:
    """Read one person's export, which is a file or a frame, as ratings by item id."""
    with _add_source_to_errors("the frame" if is_frame(source) else source):
        if is_frame(source):
            options.check_unset((*FORMAT_OPTIONS, "encoding"), "the source is a frame")
            table = convert_frame(collect_frame(source))
        else:
            table = find_format(source).read_table(source, options)
        columns = parse_export_columns(table, options)
    return build_export_history(columns, table.names, data)


def _read_ratings(file: File, name: str, options: Options) -> Ratings:
    file_format = find_format(file, options.format)
    options = file_format.apply_defaults(options)
    with _add_source_to_errors(file):
        table = file_format.read_table(file, options)
        columns, selection, locations, notes = parse_rating_columns(table, options)
        # A copy would double the memory of a large file. A view is read-only, for which numba compiles kernels again.
        is_small = get_file_size(file) < MIN_LARGE_FILE_BYTES
        data = build_ratings(columns, selection, options, name=name, locations=locations, copy=is_small)
    return replace(data, notes=(*file_format.notes, *table.notes, *notes, *data.notes))


@contextmanager
def _add_source_to_errors(source: object, entity_type: str = "") -> Iterator[None]:
    """Prefix errors with `source`. For the table of an `entity_type`, say where its options go."""
    option_hint = f" For this table, such options go in {entity_type}_options= (in a shell: {entity_type}s.NAME=)."
    try:
        yield
    except (InputError, OSError, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        message = f"Can't read {source}: {str(error).splitlines()[0]}"
        if isinstance(error, ReaderOptionError):
            raise ReaderOptionError(message + option_hint if entity_type else message) from error
        raise InputError(message) from error
