"""Readers of text files that are not tables of interactions: lists of items, matrices, and Netflix's blocks."""

import re

import numpy as np
import polars as pl

from recbook.data.locations import SourceLocations
from recbook.data.readers.column_names import is_conventional_name
from recbook.data.readers.column_parsing import TOTAL_LABEL
from recbook.data.readers.options import Options, ReaderOptionError
from recbook.data.readers.tables import File, Table, check_limit, strip_cells
from recbook.data.readers.text import MIXED_SEPARATOR, read_utf8
from recbook.data.readers.value_parsing import parse_numbers
from recbook.errors import InputError

MISSING_VALUES = ("", "NA", "N/A", "NaN", "nan", "null", "None", "?", "-")
NUMBER = r"^[-+]?[\d.,]+([eE][-+]?\d+)?$"
SAMPLE_SIZE = 1000
MAX_AMBIGUOUS_INDEX = 10  # a row that counts up to this value may also be ratings
_TABLE_REMEDY = "Remove format=, and set chronological=True if the rows are in time order."
_LIST_PUNCTUATION = b'\t,;|:[]"'


def read_item_lists(file: File, options: Options) -> Table:
    """Read lines that each have a user id followed by item ids. A user may have several lines."""
    content = read_utf8(file, options)
    if not options.separator and any(byte in content for byte in _LIST_PUNCTUATION) and _has_only_integers(content):
        content = content.translate(bytes.maketrans(_LIST_PUNCTUATION, b" " * len(_LIST_PUNCTUATION)))
    if (pairs := _read_plain_pairs(content, options)) is not None:
        return Table(pairs, pairs.columns, SourceLocations("line"))
    rows, line_numbers, separator = _split_rows(content, options)
    first_row = rows[0].to_list()
    has_header = is_conventional_name("user", first_row[0]) if options.header is None else bool(options.header)
    if has_header:
        if any(is_conventional_name(role, name) for role in ("rating", "timestamp") for name in first_row):
            raise ReaderOptionError(f"The header {first_row} is that of a table. {_TABLE_REMEDY}")
        rows, line_numbers = rows[1:], line_numbers[1:]
    if separator != " ":  # spreadsheets pad short rows with empty cells
        is_used = rows.list.join("") != ""
        rows, line_numbers = rows.filter(is_used), line_numbers[is_used.to_numpy()]
        rows = rows.list.head(1).list.concat(rows.list.slice(1).list.filter(pl.element() != ""))
    _check_item_lists(rows.head(SAMPLE_SIZE), is_separator_detected=not options.separator)

    item_counts = rows.list.len().to_numpy().astype(np.int64) - 1
    check_limit("rows", int(item_counts.sum()))
    locations, notes = SourceLocations("line", line_numbers), []
    if not item_counts.all():
        is_empty = item_counts == 0
        notes = [f"Left out {is_empty.sum():,} users with no items ({locations.describe_rows(is_empty)})."]
    cells = pl.DataFrame({"user": rows.list.first(), "item": rows.list.slice(1)}).explode("item", empty_as_null=False)
    cells = cells if separator == " " else strip_cells(cells)
    return Table(cells, cells.columns, SourceLocations("line", line_numbers.repeat(item_counts)), notes=tuple(notes))


def read_matrix(file: File, options: Options) -> Table:
    """Read a line per user and a column per item. Zero and missing values are not ratings.

    The ids are the labels in the first row and the first column, if there are any, and otherwise indices from 0.
    """
    rows, line_numbers, separator = _split_rows(read_utf8(file, options), options)
    widths = rows.list.len().to_numpy()
    width = int(widths[0])
    if (widths != width).any():
        lines = SourceLocations("line", line_numbers).describe_rows(widths != width)
        raise ReaderOptionError(
            f"The first line of the matrix has {width:,} cells, unlike {lines}. Check separator=, or set "
            "format='adjacency' if each line lists a user's items."
        )
    has_header, has_user_labels = _find_matrix_labels(rows, options)
    first_row, first_column = int(has_header), int(has_user_labels)
    items = rows[0] if has_header else pl.Series(np.arange(width) - first_column).cast(pl.String)
    rows, line_numbers = rows[first_row:], line_numbers[first_row:]
    users = rows.list.first() if has_user_labels else pl.Series(np.arange(len(rows))).cast(pl.String)

    for label in (*users[-1:], items[-1]):
        if TOTAL_LABEL.fullmatch(label):
            raise InputError(f"The last row or column of the matrix is a total, {label!r}. Remove it.")

    cells = rows.explode(empty_as_null=False)
    indices = np.flatnonzero((cells != "0").to_numpy())
    indices = indices[indices % width >= first_column]
    is_present = ~cells.gather(indices).is_in(MISSING_VALUES)
    indices = indices[is_present.to_numpy()]
    row_indices, column_indices = np.divmod(indices, width)
    locations = SourceLocations("line", line_numbers[row_indices])
    values = parse_numbers(cells.gather(indices), options.decimal, locations, separator)
    if values.null_count():
        is_invalid = values.is_null().to_numpy()
        raise ReaderOptionError(
            f"The cell {cells[int(indices[is_invalid][0])][:40]!r} is not a number "
            f"({locations.describe_rows(is_invalid)}). Fix it, or check separator= and header=."
        )
    is_rating = (values != 0).to_numpy()
    frame = pl.DataFrame({"user": users.gather(row_indices), "item": items.gather(column_indices), "value": values})
    frame = frame.filter(is_rating).with_columns(pl.col("user", "item").replace("", None))
    return Table(frame, ["user", "item", "rating"], locations.filter_rows(is_rating))


def read_netflix_blocks(file: File, options: Options) -> Table:
    """Read blocks that have a line such as "7:" with the item id, followed by lines of user, rating and date."""
    lines = pl.read_lines(read_utf8(file, options), row_index_name="number", row_index_offset=1)
    lines = lines.with_columns(pl.col("line").str.strip_chars()).filter(pl.col("line") != "")
    is_item_line = pl.col("line").str.ends_with(":")
    if not lines.head(1).select(is_item_line.any()).item():
        raise ReaderOptionError("The first line is not an item id with a colon, such as '7:'. Remove format=.")
    item = pl.when(is_item_line).then(pl.col("line").str.head(-1)).forward_fill()
    lines = lines.with_columns(item=item).filter(~is_item_line)
    first_line = lines["line"][0] if len(lines) else ""
    names = ["user", "rating", "timestamp"][: first_line.count(",") + 1]
    if re.fullmatch(r"[^,]*,\d{4}-[^,]*", first_line):
        names = ["user", "timestamp"]
    fields = lines["line"].str.split_exact(",", len(names)).struct.unnest()
    cells = strip_cells(fields[:, : len(names)]).with_columns(lines["item"])
    locations = SourceLocations("line", lines["number"].to_numpy())
    return Table(cells, [*names, "item"], locations, overflow_mask=fields[:, -1].is_not_null().to_numpy())


def _read_plain_pairs(content: bytes, options: Options) -> pl.DataFrame | None:
    """Read "user item" lines with the CSV reader, which is several times faster. Return None for other content."""
    if options.separator or options.header or not re.match(rb"\d+ \S+\n\d+ \S+\n", content):
        return None
    if any(byte in content for byte in _LIST_PUNCTUATION):
        return None
    schema = {"user": pl.String, "item": pl.String}
    try:
        pairs = pl.read_csv(content, has_header=False, separator=" ", schema=schema, truncate_ragged_lines=False)
    except pl.exceptions.PolarsError:
        return None
    return None if any(pairs.null_count().row(0)) else pairs


def _has_only_integers(content: bytes) -> bool:
    """Return whether the lines after the first, which may be a header, have only digits and punctuation."""
    return not (content.strip().partition(b"\n")[2] or content).translate(None, b"0123456789 \n" + _LIST_PUNCTUATION)


def _split_rows(content: bytes, options: Options) -> tuple[pl.Series, np.ndarray, str]:
    """Return a list of stripped cells for each non-empty line from the header on, their numbers, and the separator."""
    separator = options.separator or next((mark for mark in "\t;,|" if mark.encode() in content), " ")
    separator = "\t" if separator == MIXED_SEPARATOR else separator
    lines = pl.read_lines(content).to_series() if content else pl.Series(dtype=pl.String)
    lines = lines.str.strip_chars(" ")
    is_used = lines != ""
    line_numbers = np.flatnonzero(is_used.to_numpy()).astype(np.uint32) + 1
    skipped_count = np.searchsorted(line_numbers, options.header or 1)
    rows = lines.filter(is_used)[int(skipped_count) :].str.split(separator)
    if rows.is_empty():
        raise InputError("The file is empty.")
    if separator == " " and lines.str.contains("  ", literal=True).any():
        rows = rows.list.filter(pl.element() != "")
    if b'"' in content or (separator != " " and b" " in content):
        if lines.str.contains(rf'(^|{re.escape(separator)})"[^"]*{re.escape(separator)}').any():
            raise InputError(f"A quoted cell contains the separator {separator!r}. Save the file with another one.")
        rows = rows.list.eval(pl.element().str.strip_chars(' "'))
    return rows, line_numbers[skipped_count:], separator


def _check_item_lists(rows: pl.Series, *, is_separator_detected: bool) -> None:
    """Reject a sample that is a table, or whose cells contain a second separator."""
    widths, users, cells = rows.list.len(), rows.list.first(), rows.explode(empty_as_null=False)
    if widths.n_unique() == 1 and widths[0] > 2 and users.n_unique() < len(users):
        raise ReaderOptionError(
            f"Every line has {widths[0]} cells and the first one repeats, as in a table. {_TABLE_REMEDY} For a grid of "
            "users and items, set format='matrix'."
        )
    if is_separator_detected and len(compound_cells := cells.filter(cells.str.contains(r"[ ,;|]"))):
        raise ReaderOptionError(
            f"The cell {compound_cells[0][:40]!r} contains a second separator. Set separator='mixed' to split it, or "
            "set separator= to the first one to keep it whole."
        )


def _find_matrix_labels(rows: pl.Series, options: Options) -> tuple[bool, bool]:
    """Return whether the first row has item ids, and whether the first column has user ids."""

    def has_text(cells: pl.Series) -> bool:
        return bool((~cells.str.contains(NUMBER) & ~cells.is_in(MISSING_VALUES)).any())

    def has_unique_values(cells: pl.Series) -> bool:
        return cells.n_unique() == len(cells) > 1 and not cells.is_in(MISSING_VALUES).any()

    corner, top, left = rows[0][0], rows[0][1:], rows.list.first()[1:]
    has_named_corner = corner not in MISSING_VALUES and is_conventional_name("user", corner)
    has_header = bool(options.header)
    if options.header is None:
        if not corner and has_unique_values(top) and (left == "").all():
            raise ReaderOptionError("The first column is empty. Add user ids, or set header=False if it is an item.")
        has_header = has_named_corner or has_text(top) or (not corner and all(map(has_unique_values, (top, left))))
        # pandas writes the column indices as the header of a frame that has no column names.
        if not has_header and len(top) > 1 and rows[0].to_list() == list(map(str, range(len(top) + 1))):
            has_header = len(top) > MAX_AMBIGUOUS_INDEX
            if not has_header:
                raise ReaderOptionError(
                    f"The first row, 0 to {len(top)}, may be item ids or ratings. Set header=1 or header=False."
                )
    is_left_text = len(left) > 0 and not left.str.contains(NUMBER).any() and has_text(left)
    is_corner_label = has_named_corner or not corner or (has_text(pl.Series([corner])) and not has_text(top))
    return has_header, is_left_text or (has_header and is_corner_label)
