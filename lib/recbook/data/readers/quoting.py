"""Parsing of quoted CSV fields, with detection of stray quotes, which would merge several rows into one field."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import batched, islice

import numpy as np
import polars as pl

from recbook.data.locations import SourceLocations
from recbook.data.readers.header_detection import NUMBER_OR_DATE, Header
from recbook.data.readers.options import ReaderOptionError
from recbook.data.readers.tables import strip_cells

ROWS_PER_BATCH = 2**16
STRAY_QUOTE_REMEDY = "Set multiline=False to read each line as a row, with unbalanced quotes as text."


def parse_quoted_rows(
    content: bytes, separator: str, header: Header, multiline: bool | None
) -> tuple[pl.DataFrame, SourceLocations, np.ndarray]:
    """Parse UTF-8 `content` into the `cells`, `locations` and `overflow_mask` of a `Table`."""
    schema = {"line": pl.Int64, "overflow": pl.Boolean, **{str(index): pl.String for index in range(len(header.names))}}
    batches = batched(_iterate_rows(content, separator, header, multiline), ROWS_PER_BATCH, strict=False)
    frame = pl.concat([pl.DataFrame(schema=schema), *(pl.DataFrame(batch, schema, orient="row") for batch in batches)])
    locations = SourceLocations("line", frame["line"].to_numpy())
    return strip_cells(frame.drop("line", "overflow")), locations, frame["overflow"].to_numpy()


def _iterate_rows(content: bytes, separator: str, header: Header, multiline: bool | None) -> Iterator[tuple]:
    """Yield each row's line number, whether it has too many cells, and its cells."""
    # Spaces after a closing quote would fail the strict mode, which is what detects an unclosed quote.
    padding = re.compile(rf'(?<=[^"{re.escape(separator)} ]") +(?={re.escape(separator)}|$)')
    # A cell such as "Slim" Example Trio starts with a quotation, and is not a quoted field.
    mark = re.escape(separator)
    quotation = re.compile(rf'(?:^|(?<={mark}))"[^"{mark}\n]+" *[^"{mark}\s][^{mark}\n]*')
    record_lines: list[str] = []

    def read_lines() -> Iterator[str]:
        for line in islice(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="\n"), header.line_count, None):
            record_lines.append(line)
            if '"' in line and len(record_lines) == 1 and separator != " " and not _is_valid_row(line, separator):
                line = quotation.sub(lambda match: '"' + match[0].replace('"', '""') + '"', line)
            yield padding.sub("", line) if '" ' in line else line

    records: Iterator[list[str]] = csv.reader(read_lines(), delimiter=separator, skipinitialspace=True, strict=True)
    if multiline is False:
        records = (_split_line(line, separator) for line in read_lines())
    width, line_number = len(header.names), header.line_count + 1
    try:
        for cells in records:
            line_count = len(record_lines)
            if line_count > 1 and not multiline and _spans_several_rows(record_lines, cells, separator, width):
                raise ReaderOptionError(
                    f"Line {line_number:,} opens a quote that closes on line {line_number + line_count - 1:,}, but the "
                    f"lines look like separate rows. {STRAY_QUOTE_REMEDY} If they are one row, set multiline=True."
                )
            yield line_number, any(map(str.strip, cells[width:])), *cells[:width], *[""] * (width - len(cells))
            line_number += line_count
            record_lines.clear()
    except csv.Error as error:
        raise ReaderOptionError(
            f"Line {line_number:,} has a quote that is not closed in its cell ({error}). {STRAY_QUOTE_REMEDY}"
        ) from error


def _is_valid_row(line: str, separator: str) -> bool:
    try:
        next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True), None)
    except csv.Error:
        return False
    return True


def _split_line(line: str, separator: str) -> list[str]:
    """Split one line into cells. If its quotes are unbalanced, they are ordinary characters."""
    if not _is_valid_row(line, separator):
        return line.rstrip("\n").split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _spans_several_rows(lines: list[str], record: list[str], separator: str, column_count: int) -> bool:
    """Return whether two or more of the `lines` that were parsed as one `record` are each a row of the table.

    In a valid record at most one is: the first line if the multi-line field is last, or the last line if it is first.
    """
    field_index = next(index for index, cell in enumerate(record) if "\n" in cell)
    numeric_indices = [index for index, cell in enumerate(record) if NUMBER_OR_DATE.fullmatch(cell.strip())]

    def has_space_after_separator(cells: list[str]) -> bool:
        return any(cell.startswith(" ") for cell in (cells[1 : field_index + 1] if field_index else cells[-1:]))

    def is_numeric(cells: list[str], index: int) -> bool:
        # Unquoted separators in the field shift the later cells, so those are also looked up from the end.
        offsets = (index,) if index < field_index else (index, index - len(record))
        candidates = [cells[offset].strip() for offset in offsets if -len(cells) <= offset < len(cells)]
        return any(map(NUMBER_OR_DATE.fullmatch, candidates))

    def is_row(cells: list[str]) -> bool:
        is_prose = separator == " " or (has_space_after_separator(cells) and not is_table_padded)
        matches = [is_numeric(cells, index) for index in numeric_indices]
        if len(cells) >= column_count and not is_prose:
            return len(matches) < 2 or any(matches)
        # A short row, or one with a space after a separator, counts only if its numbers are where the record's are.
        min_match_count = 2 if is_prose else 1
        return len(cells) >= max(2, field_index) and len(matches) >= min_match_count and all(matches)

    rows = [line.split(separator) for line in lines]
    is_table_padded = has_space_after_separator(rows[0] if field_index else rows[-1])
    return sum(map(is_row, rows)) > 1
