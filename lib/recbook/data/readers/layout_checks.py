"""Checks of a delimited file's first lines, which reject layouts that would be misread as a table of interactions."""

import re
from collections import Counter

import polars as pl

from recbook.data.readers.column_names import is_conventional_name, is_header_row, is_specified
from recbook.data.readers.header_detection import Header
from recbook.data.readers.options import RATING_ROLES, Options, ReaderOptionError
from recbook.data.readers.tables import Table
from recbook.data.readers.text import unify_separators

ASIN = re.compile(r"B[0-9A-Z]{9}|\d{9}[\dX]")
AMAZON_USER_ID = re.compile(r"A[0-9A-Z]{8,}")
DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([ T].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?")
TIMESTAMP = re.compile(rf"\d{{8,}}(\.\d+)?|{DATE.pattern}")
SMALL_NUMBER = re.compile(r"-?(\d|10)([.,]\d+(e[-+]00)?)?|nan|NaN|NA|")
COMPOUND_ID = re.compile(r"[\w.-]+(( *[\t,;|]|::) *[\w.-]*\d[\w.-]*)+|[A-Za-z]?\d+( +[A-Za-z]?[\d.]+)+")
ITEM_WITH_RATING = re.compile(r"\d+:\d(\.\d+)?")
MIXED_REMEDY = "Set separator='mixed' to split at every comma, semicolon, bar, tab and space."
MATRIX_REMEDY = "If it has a line per user and a column per item, set format='matrix'."
LISTS_REMEDY = "If each line is a user followed by items, set format='adjacency', or format='sequences' for time order."
COLUMNS_REMEDY = (
    "If it is a table, specify its columns by index from 0, as in user=0, item=1, rating=2, timestamp=False."
)


def check_first_line(lines: list[str], options: Options) -> None:
    """Reject JSON, and Netflix's blocks."""
    first_line = next((line.strip() for line in lines if line.strip()), "")
    if re.match(r'(\[\s*)?\{\s*"[^"]*"\s*:', first_line):
        raise ReaderOptionError("The file contains JSON. Set format='jsonl'.")
    if options.roles == RATING_ROLES and re.fullmatch(r"\d+:", first_line):
        raise ReaderOptionError(f"The line {first_line!r} starts a block of one item's ratings. Set format='netflix'.")


def check_layout(rows: list[list[str]], header: Header, options: Options) -> Header:
    """Reject sample `rows` that are not a table of interactions. Return `header`, with names for Amazon's files."""
    if options.roles == RATING_ROLES and header.line_count and not options.separator:
        split_names = [part for name in header.names for part in re.split(r"[\t,;|]|::", name)]
        if is_header_row(split_names, options) and not is_header_row(header.names, options):
            raise ReaderOptionError(f"The header has more than one kind of separator. {MIXED_REMEDY}")
    if options.roles != RATING_ROLES or any(is_conventional_name("user", name) for name in header.names):
        return header
    rows = [row for row in rows[header.line_count :] if any(row)]
    if not (header.line_count or options.separator):
        _check_single_separator(rows)
    if not rows or is_specified(options.user) or is_specified(options.item):
        return header
    _check_equal_widths(rows, has_header=bool(header.line_count))
    if header.line_count:
        return header
    _check_column_order(rows)
    width = len(header.names)
    is_amazon = all(len(row) > 1 and ASIN.fullmatch(row[0]) and AMAZON_USER_ID.fullmatch(row[1]) for row in rows)
    if is_amazon and width <= len(RATING_ROLES):
        names = ["item", "user", "rating", "timestamp"][:width]
        if width == 3 and TIMESTAMP.fullmatch(rows[0][-1]):
            names[-1] = "timestamp"
        note = (
            f"There is no header. The first column has Amazon's product ids, so the columns were read as "
            f"{', '.join(names)}. If the user is first, set user=0, item=1."
        )
        return Header(names, 0, (note,))
    return header


def check_unsplit_rows(table: Table, options: Options) -> None:
    """Reject a table with a short row that would be complete if it were split at another separator."""
    last_column = table.cells.to_series(-1)
    if options.separator or options.roles != RATING_ROLES or not last_column.null_count():
        return
    has_separator = pl.any_horizontal(pl.all().str.contains(r"[\t,;| ]|::"))
    short_rows = table.cells.select((pl.last().is_null() & has_separator).fill_null(False)).to_series().arg_true()
    for index in short_rows.head(100):
        cells = [cell for cell in table.cells.row(index) if cell]
        parts = unify_separators("\t".join(cells)).split("\t")
        if len(parts) == len(table.names) and any(COMPOUND_ID.fullmatch(cell) for cell in cells[:2]):
            line = table.locations.describe_rows([index])
            raise ReaderOptionError(f"The separator is {table.separator!r}, but {line} has another. {MIXED_REMEDY}")


def _check_single_separator(rows: list[list[str]]) -> None:
    for row in rows:
        cells = [cell for cell in row[:2] if COMPOUND_ID.fullmatch(cell)]
        cells += [cell for cell in row[2:3] if re.fullmatch(r"[\d.]{1,4}[,;| ]\d{9,13}", cell)]
        cells += [cell for cell in row[1:2] if len(row) == 2 and ITEM_WITH_RATING.fullmatch(cell)]
        if cells:
            raise ReaderOptionError(
                f"The file has more than one kind of separator, as in {cells[0][:40]!r}. {MIXED_REMEDY} If that is one "
                "value, set separator= to the one that the file uses."
            )


def _count_cells(row: list[str]) -> int:
    return max(index for index, cell in enumerate(row, start=1) if cell)


def _check_equal_widths(rows: list[list[str]], *, has_header: bool) -> None:
    """Reject lines of ids whose lengths vary more than a few damaged rows of a table would explain."""
    if not all(re.fullmatch(r"[\w-]+:?", cell) for row in rows for cell in row[: _count_cells(row)]):
        return
    if any(TIMESTAMP.fullmatch(row[-1]) and not TIMESTAMP.fullmatch(row[1]) for row in rows if len(row) > 2):
        return
    row_counts = Counter(map(_count_cells, rows))
    is_ragged = len(row_counts) > 2 or (len(row_counts) == 2 and not has_header and max(row_counts) > 3)
    has_unique_users = len({row[0] for row in rows}) == len(rows)
    if is_ragged and (has_unique_users or 2 * max(row_counts.values()) < len(rows)):
        raise ReaderOptionError(
            f"The lines have from {min(row_counts)} to {max(row_counts)} cells. {LISTS_REMEDY} {COLUMNS_REMEDY}"
        )


def _check_column_order(rows: list[list[str]]) -> None:
    """Reject a file without a header whose columns can't be user, item, rating and timestamp."""
    width = max(map(_count_cells, rows))
    cells = [cell for row in rows for cell in row]
    zero_count = sum(not cell.strip("0.,") for cell in cells)
    has_repeated_pairs = len({tuple(row[:2]) for row in rows}) < len(rows)
    is_grid = all(map(SMALL_NUMBER.fullmatch, cells)) and 3 * zero_count >= len(cells)
    is_grid &= width > 3 or (width == 3 and has_repeated_pairs)
    has_timestamps = all(TIMESTAMP.fullmatch(row[3]) and len(row[2]) < 8 for row in rows if len(row) > 3)
    if is_grid or (
        width > len(RATING_ROLES) and not has_timestamps and 2 * sum(len(row) > 4 for row in rows) > len(rows)
    ):
        raise ReaderOptionError(
            f"The file has {width:,} columns and no header. {MATRIX_REMEDY} {LISTS_REMEDY} {COLUMNS_REMEDY}"
        )
    corner, *labels = rows[0]
    is_user_label = is_conventional_name("user", corner) and all(row[0] != corner for row in rows[1:])
    if len(rows) > 1 and len(labels) > 1 and is_user_label and all(map(str.isdecimal, labels)):
        raise ReaderOptionError(f"The first row {rows[0]} looks like item ids. {MATRIX_REMEDY} {COLUMNS_REMEDY}")
    for index in (0, 1):
        if all(len(row) > index and DATE.fullmatch(row[index]) for row in rows):
            raise ReaderOptionError(
                f"The file has no header, and column {index} has dates, not ids. Specify the columns by index from 0, "
                f"as in user={1 - index}, item=2, timestamp={index}, rating=False."
            )
