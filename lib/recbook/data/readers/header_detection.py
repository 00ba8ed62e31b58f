"""Detection of a table's separator and header from a sample of its first lines."""

import csv
import re
from collections import Counter
from typing import Any, NamedTuple

from recbook.data.readers.column_names import is_header_row
from recbook.data.readers.options import Options, ReaderOptionError
from recbook.errors import InputError

SAMPLE_SIZE = 50
# In order of priority. A comma may be a decimal mark, and a bar may separate genres.
SEPARATORS = ("\t", "::", ";", ",", "|", " ")
UNIT_SEPARATOR = "\x1f"  # replaces a longer separator, because the parsers split at one character
NUMBER_OR_DATE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ TZeE]*")


class Header(NamedTuple):
    """The column names (the integers from 0 if there is no header), and the number of lines before the data."""

    names: list[Any]
    line_count: int
    notes: tuple[str, ...] = ()


def get_sample_size(options: Options) -> int:
    """Return the number of lines to search for the header."""
    return max(SAMPLE_SIZE, options.header or 0)


def split_lines(lines: list[str], separator: str) -> list[list[str]]:
    """Split each line into stripped cells."""
    if len(separator) > 1:
        lines, separator = [line.replace(separator, UNIT_SEPARATOR) for line in lines], UNIT_SEPARATOR
    try:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]
    except (csv.Error, ValueError) as error:
        raise ReaderOptionError(f"The first lines can't be split with separator={separator!r}: {error}.") from error
    return [[cell.strip() for cell in row] for row in rows]


def find_separator(lines: list[str], options: Options) -> str:
    """Return the first separator that gives a header with known names, or else the first that splits most lines."""
    lines = [line for line in lines if line.strip()]
    if not lines:
        raise InputError("The file is empty.")
    rows_by_separator = {separator: split_lines(lines, separator) for separator in SEPARATORS}
    for separator, rows in rows_by_separator.items():
        if separator != " " and any(is_header_row(row, options) for row in rows):
            return separator
    for separator, rows in rows_by_separator.items():
        if 2 * sum(len(row) > 1 for row in rows) > len(rows):
            return separator
    raise ReaderOptionError(
        f"Found no separator that splits most lines, such as {lines[0][:80]!r}. Specify it with separator=, or set "
        "separator='mixed' if there are several."
    )


def find_header(rows: list[list[str]], options: Options) -> Header:
    """Find the widest row with known names, or else the first full row, unless that row contains values."""
    widths = [sum(map(bool, row)) for row in rows]
    width_counts = Counter(filter(None, widths))
    if not width_counts:
        raise InputError("The file is empty.")
    modal_width = max(width_counts, key=lambda width: (width_counts[width], width))
    index = next(index for index, width in enumerate(widths) if width >= modal_width)
    has_header = options.header is not False
    if options.header is None:
        candidates = [index for index, row in enumerate(rows) if is_header_row(row, options)]
        # A caption such as "user, item and stars" is narrower than the header below it.
        index = max(candidates, key=widths.__getitem__, default=index)
        has_header = bool(candidates) or not _has_values(rows[index])
    elif not isinstance(options.header, bool):
        index = options.header - 1
    if not has_header:
        return Header(list(range(len(rows[index]))), 0)
    if index >= len(rows) or not widths[index]:
        raise ReaderOptionError(f"header must be the number of a non-empty line; got header={options.header}.")
    skipped_count = sum(map(bool, widths[:index]))
    note = f"The header is on line {index + 1}. Skipped the text above it: {skipped_count} of {index} lines."
    return Header(rows[index], index + 1, (note,) if skipped_count else ())


def _has_values(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    # pandas writes 0, 1, 2 as the header of a frame that has no column names.
    is_index_header = len(cells) > 2 and cells == [str(index) for index in range(len(cells))]
    return not is_index_header and any(map(NUMBER_OR_DATE.fullmatch, cells))
