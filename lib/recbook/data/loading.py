"""`recbook.load`, the entry point for every data source."""

import hashlib
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import sparse

from recbook.aliases import DataFrame, DataSource, FilePath
from recbook.data import downloads
from recbook.data.columns import from_columns
from recbook.data.datasets import DATASETS, locate_dataset
from recbook.data.id_map import Id
from recbook.data.metadata import add_metadata
from recbook.data.ratings import Ratings
from recbook.data.readers.frames import is_frame, read_frame
from recbook.data.readers.options import (
    FORMAT_OPTIONS,
    FRAME_OPTIONS,
    INTERACTION_OPTIONS,
    ITEM_OPTIONS,
    ITEM_ROLES,
    PARSING_OPTIONS,
    RATING_OPTIONS,
    RATING_ROLES,
    USER_OPTIONS,
    USER_ROLES,
    Options,
    create_options,
)
from recbook.errors import InputError

type OptionValue = str | int | bool | Sequence[str | int] | None
"""The value of a reader option."""

PUBLISHED_SIZES = {  # ratings, users, rated items
    "ml-100k": (100_000, 943, 1_682),
    "ml-1m": (1_000_209, 6_040, 3_706),
    "ml-20m": (20_000_263, 138_493, 26_744),
}
PUBLISHED_PAIR_CHECKSUMS = {"ml-100k": 19_771_639_119, "ml-1m": 5_609_916_269_527}  # the sum of user id × item id


def load(
    source: DataSource,
    *,
    items: FilePath | DataFrame | Literal[False] | None = None,
    item_options: Mapping[str, OptionValue] | None = None,
    users: FilePath | DataFrame | Literal[False] | None = None,
    user_options: Mapping[str, OptionValue] | None = None,
    include_unrated: bool = False,
    metadata: FilePath | None = None,
    name: str | None = None,
    **options: OptionValue,
) -> Ratings:
    """Load ratings. Options that are omitted or None are detected; if that is ambiguous, the error names the option.

    Parameters
    ----------
    source : str, path, DataFrame, sparse matrix or Ratings
        A data set's name (`"ml-100k"`, `"ml-1m"`, `"gowalla/test"` and so on, or a directory or zip archive
        in `RECBOOK_DATA`); the path of a directory or zip archive, or of a text, JSON, Parquet or xlsx file; a pandas
        or polars frame; or a scipy sparse matrix of shape (n_users, n_items).
    items : path, DataFrame or False, optional
        A table with one row per item. All its columns are kept. False ignores the item file next to the ratings.
    item_options : mapping, optional
        The options of the item table: the columns `item`, `title`, `genres` and `year`, and `header`, `separator`,
        `encoding`, `sheet`, `multiline`, `decimal` and `dayfirst`.
    users : path, DataFrame or False, optional
        A table with one row per user. All its columns are kept. False ignores the user file next to the ratings.
    user_options : mapping, optional
        The options of the user table: the column `user`, and the same file options as in `item_options`.
    include_unrated : bool, default False
        Whether the items of the item table that have no rating are in the catalog, and so can be recommended.
    metadata : str or path, optional
        `"hetrec-movielens"`, or the path of its directory or zip archive: adds directors, actors, countries and tags
        to a catalog of films. See `recbook.data.metadata.add_metadata`.
    name : str, optional
        The data set's name in messages. The default is the name of the source.
    **options
        The options below.
    user, item, rating, timestamp : str, int or False, optional
        The name of a column, or its index from 0. False ignores the rating or the timestamp column.
    variables : list of str or int, optional
        The columns of numeric context variables.
    feedback : {"ratings", "counts", "binary"}, optional
        The meaning of the values.
    chronological : bool, optional
        Whether each user's rows are oldest first. Row order then orders rows with equal timestamps, or with none.
    format : str, optional
        The file's format, such as `"jsonl"`, or a layout that no suffix identifies: `"adjacency"` (a line per user:
        the id, then the items), `"sequences"` (the same in time order), `"matrix"` or `"netflix"`.
    header : int or False, optional
        The line number of the header, from 1, or False if the file has none.
    separator, encoding : str, optional
        The field separator and the encoding of a text file. The default encoding is UTF-8.
    sheet : str or int, optional
        The name of a workbook's sheet, or its index from 0.
    multiline : bool, optional
        Whether a quoted field may contain lines that look like rows. If False, each line is a row.
    decimal : {".", ","}, optional
        The decimal mark.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February.
    time_format : str, optional
        A `strftime` format, `"epoch"`, or `"excel"` for serial day numbers.
    skip_bad : bool, optional
        Whether to skip invalid rows instead of raising an error.

    Returns
    -------
    Ratings
        One rating per (user, item) pair, in the source's order. `notes` lists what was skipped or assumed.

    Raises
    ------
    InputError
        If the source is missing, invalid, ambiguous or too large, or if an option does not apply to it.

    Examples
    --------
    >>> import pandas as pd
    >>> import recbook as rb
    >>> rb.load(pd.DataFrame({"member": ["ann", "bo"], "item": [7, 7], "stars": [2, 5]}), user="member")
    ratings: 2 ratings of 1 items by 2 users, from 2 to 5, no timestamps
    """
    options = {option: value for option, value in options.items() if value is not None}
    rating_options = create_options(RATING_ROLES, options, RATING_OPTIONS)
    if not isinstance(include_unrated, bool):
        raise InputError(f"include_unrated must be True or False; got {include_unrated!r}.")
    defaults = {"encoding": rating_options.encoding}
    item_table_options = create_options(ITEM_ROLES, {**defaults, **(item_options or {})}, ITEM_OPTIONS)
    user_table_options = create_options(USER_ROLES, {**defaults, **(user_options or {})}, USER_OPTIONS)
    items, users = (
        table if table is None or table is False else _check_table_source(parameter, table)
        for parameter, table in (("items=", items), ("users=", users))
    )
    data = None if isinstance(source, str | os.PathLike) else _load_object(source, name, rating_options)
    if data is None or items is not None or users is not None or item_options or user_options or include_unrated:
        from recbook.data.readers.files import TableRequest, attach_table  # imports polars, which frames do not need

        item_table = TableRequest(items, item_table_options, include_unrated)
        user_table = TableRequest(users, user_table_options)
        if data is None:
            data = _load_path(source, name, rating_options, item_table, user_table)
        else:
            data = attach_table(attach_table(data, user_table), item_table)
    return data if metadata is None else add_metadata(data, metadata)


def load_history(source: FilePath | DataFrame, data: Ratings, **options: OptionValue) -> dict[Id, float]:
    """Load one person's export from Letterboxd, IMDb or Goodreads, or any table of titles without a user column.

    Parameters
    ----------
    source : path or DataFrame
        A table with a title column, and optionally a year, a rating and a date.
    data : Ratings
        The data set whose items the titles are matched with.
    **options
        The options `header`, `separator`, `encoding`, `sheet`, `multiline`, `decimal`, `dayfirst` and `time_format`,
        as in `load`.

    Returns
    -------
    dict
        The rating of each item id on the scale of `data`, oldest first. The number of unmatched titles is logged.

    Raises
    ------
    InputError
        If the table is invalid, if `data` has no titles, or if no title matches.
    """
    from recbook.data.readers.files import read_export  # imports polars

    valid_names = (*FORMAT_OPTIONS, "encoding", "decimal", "dayfirst", "time_format")
    return read_export(_check_table_source("An export", source), data, create_options(ITEM_ROLES, options, valid_names))


def locate_source(source: FilePath) -> tuple[Path, str]:
    """Return the path and the name of `source`. A string is a published set, else a path, else a stored data set."""
    if isinstance(source, str) and source in downloads.CHECKSUMS:
        local_directory = Path(source) if Path(source).is_dir() else None
        return downloads.find_stored_dataset(source) or local_directory or downloads.download_dataset(source), source
    if dataset_path := locate_dataset(source):
        return dataset_path, str(source)
    path = Path(source).expanduser()
    if source and os.path.exists(path):  # noqa: PTH110  # Path.exists raises for a string too long to be a path
        return path, path.resolve().name if path.is_dir() else path.stem
    stored_path = downloads.find_stored_dataset(path.name) if source == path.name != "" else None
    if stored_path:
        return stored_path, path.name.removesuffix(".zip")
    raise InputError(
        f"{os.fspath(source)!r} is not a file, a directory or a data set. The data sets are "
        f"{', '.join((*downloads.CHECKSUMS, *DATASETS))}, and the directories in {downloads.get_data_directory()}."
    )


def parse_id_or_title(data: Ratings, text: str) -> Id:
    """Return the item id that `text`, from a shell or a URL, spells. If there is none, return `text` as a title."""
    index = data.catalogue.get(text)
    return data.catalogue.ids.item(index) if index >= 0 else text


def _check_table_source(description: str, source: Any) -> Any:
    """Return `source` as a frame or as the path of an existing file."""
    if is_frame(source):
        return source
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(Path(source).expanduser()):  # noqa: PTH113
        raise InputError(f"{description} must be an existing file or a data frame; got {str(source)[:200]!r}.")
    return Path(source).expanduser()


def _load_path(source: Any, name: str | None, options: Options, items: Any, users: Any) -> Ratings:
    from recbook.data.readers.files import read_source  # imports polars, which data frames do not need

    path, source_name = locate_source(source)
    data = read_source(path, name or source_name, options, items, users)
    data = replace(data, origin=_compute_origin(path.resolve(), source_name, options.sheet, data))
    if source in downloads.CHECKSUMS:
        if data.origin == source:
            return data  # the notes of a published set are not warnings
        data = replace(data, notes=(*data.notes, f"{path} holds other ratings than the published {source}."))
    if isinstance(source, str) and source in DATASETS and DATASETS[source].test_file:
        data = replace(data, notes=(*data.notes, f"This is the training part. The test part is '{source}/test'."))
    for note in data.notes:
        logging.getLogger("recbook").warning("%s: %s", data.name, note)
    return data


def _compute_origin(path: Path, name: str, sheet: object, data: Ratings) -> str:
    """Identify the source. A MovieLens directory and its ratings file have one origin, and two sheets have two."""
    if path.name in ("u.data", "ratings.dat", "ratings.csv"):
        path, name = path.parent, path.parent.name
    if _is_published_set(data, name):
        return name
    return hashlib.sha256(repr((str(path), sheet)).encode()).hexdigest()[:12]


def _is_published_set(data: Ratings, name: str) -> bool:
    """Return whether `data` has the (user, item) pairs of the published set `name`, whichever columns were read."""
    user_ids, item_ids = data.people.ids, data.catalogue.ids
    if name not in PUBLISHED_SIZES or object in (user_ids.dtype, item_ids.dtype):
        return False
    if PUBLISHED_SIZES[name] != (len(data), data.n_users, np.count_nonzero(data.item_counts)):
        return False
    expected_checksum = PUBLISHED_PAIR_CHECKSUMS.get(name)
    return expected_checksum is None or expected_checksum == user_ids[data.user] @ item_ids[data.item]


def _load_object(source: Any, name: str | None, options: Options) -> Ratings:
    """Load a data frame, a sparse matrix or `Ratings`."""
    if is_frame(source):
        valid_names = (*FRAME_OPTIONS, *PARSING_OPTIONS)
        options.check_unset((key for key in RATING_OPTIONS if key not in valid_names), "the source is a frame")
        return read_frame(source, name or "ratings", options)
    if isinstance(source, Ratings):
        options.check_unset(RATING_OPTIONS, "the source is Ratings. Pass the option when loading their source")
        return source if name is None else replace(source, name=name)
    if not sparse.issparse(source):
        raise InputError(
            f"source must be a name, a path, a data frame or a sparse matrix; got {type(source).__name__}."
        )
    options.check_unset(
        (key for key in RATING_OPTIONS if key not in INTERACTION_OPTIONS), "a matrix has a fixed layout"
    )
    if options.chronological:
        raise InputError("chronological=True does not apply to a sparse matrix, whose entries have no row order.")
    if source.ndim != 2:
        raise InputError(f"The matrix must have shape (n_users, n_items); got {source.shape}.")
    return _load_matrix(source, name or "ratings", options.feedback)


def _load_matrix(matrix: Any, name: str, feedback: str | None) -> Ratings:
    """Load the entries by row and then by column, so that the layout of the matrix does not matter."""
    entries = matrix.tocoo()
    order = np.argsort(entries.row.astype(np.int64) * matrix.shape[1] + entries.col, kind="stable")
    # A stored zero is a rating, unless it is False or the padding of a block.
    if entries.dtype == bool or (matrix.format == "bsr" and matrix.blocksize != (1, 1)):
        order = order[entries.data[order] != 0]
    values = None if entries.dtype == bool else entries.data[order]
    data = from_columns(entries.row[order], entries.col[order], values, name=name, feedback=feedback)
    if matrix.format in ("bsr", "dia") and len(order) < matrix.nnz and values is not None:
        note = f"Read the zeros of the {matrix.format.upper()} matrix as padding. Use CSR or COO to keep ratings of 0."
        return replace(data, notes=(*data.notes, note))
    return data
