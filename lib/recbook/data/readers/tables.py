"""`Table`, which the reader of every file format returns, and the size limits of a file."""

import io
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from isal import igzip, isal_zlib  # about three times as fast as the standard library's gzip

from recbook.data.locations import SourceLocations
from recbook.errors import InputError

type File = Path | zipfile.Path | DecompressedFile

LIMITS = {"bytes": 2**31, "uncompressed bytes": 2**29, "rows": 50_000_000, "columns": 1_000}
GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class DecompressedFile:
    """The content of a gzip file, with the methods of `Path` that readers use."""

    name: str
    content: bytes

    def read_bytes(self) -> bytes:
        return self.content

    def open(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self.content)


@dataclass(frozen=True)
class Table:
    """The contents of a file, before its columns have roles.

    Attributes
    ----------
    cells : polars.DataFrame
        One column for each of `names`, in order. Unless `is_typed`, each cell is a stripped string, or null if empty.
    names : list
        The column names, which may repeat, or the integers from 0 if the file has no header.
    locations : SourceLocations
        The line or row number of each row in the file, for messages.
    is_typed : bool
        Whether the file defines the column types, so that ids need no parsing.
    separator : str
        The field separator of a text file, which is evidence of the decimal mark.
    notes : tuple of str
        What the reader skipped or assumed.
    overflow_mask : ndarray of bool, optional
        True for each row that has more cells than the table has columns.
    """

    cells: pl.DataFrame
    names: list[Any]
    locations: SourceLocations
    is_typed: bool = False
    separator: str = ""
    notes: tuple[str, ...] = ()
    overflow_mask: np.ndarray | None = None

    @property
    def has_header(self) -> bool:
        return self.names[:1] != [0]

    def get_column(self, name: object) -> pl.Series:
        return self.cells.to_series(self.names.index(name))

    def drop_empty_rows(self) -> Table:
        if not all(self.cells.null_count().row(0)):
            return self
        mask = self.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        overflow_mask = self.overflow_mask
        if overflow_mask is not None:
            mask = mask | overflow_mask
            overflow_mask = overflow_mask[mask]
        locations = self.locations.filter_rows(mask)
        return replace(self, cells=self.cells.filter(mask), locations=locations, overflow_mask=overflow_mask)


def decompress_file(file: File) -> File:
    """Return the content of `file` if it is a gzip file, whatever its name, and otherwise `file`."""
    with file.open("rb") as stream:
        if stream.read(len(GZIP_MAGIC)) != GZIP_MAGIC:
            return file
    try:
        with file.open("rb") as stream, igzip.open(stream) as decompressed:
            content = decompressed.read(LIMITS["bytes"] + 1)
    except (EOFError, isal_zlib.error, igzip.BadGzipFile) as error:  # type: ignore[misc]  # wrong in the stub
        raise InputError(f"The gzip file is truncated or corrupt: {error}.") from error
    if len(content) > LIMITS["bytes"]:
        raise InputError(f"The file decompresses to more than the limit of {LIMITS['bytes']:,} bytes.")
    return DecompressedFile(file.name, content)


def get_directory_name(file: File) -> str:
    """Return the name of the directory that contains `file`."""
    return "" if isinstance(file, DecompressedFile) else Path(str(file)).parent.name


def get_file_size(file: File) -> int:
    """Return the size of `file` in bytes. That of a zip archive's member is its uncompressed size."""
    if isinstance(file, DecompressedFile):
        return len(file.content)
    return file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size


def check_limit(unit: str, count: int, *, is_lower_bound: bool = False) -> None:
    """Raise `InputError` if `count` exceeds `LIMITS[unit]`."""
    if count > LIMITS[unit]:
        raise InputError(f"The file has {'at least ' * is_lower_bound}{count:,} {unit}; the limit is {LIMITS[unit]:,}.")


def strip_cells(cells: pl.DataFrame) -> pl.DataFrame:
    """Strip the whitespace around each string, and replace empty strings with null."""
    stripped = pl.all().str.strip_chars()
    return cells.select(pl.when(stripped != "").then(stripped))
