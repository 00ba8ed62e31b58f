"""The reader of delimited text files. It tries three parsers, from the fastest to the most general."""

import re
from dataclasses import replace
from functools import partial

import polars as pl

from recbook.data.locations import SourceLocations
from recbook.data.readers.column_names import RECBOLE_TYPE, has_default_order
from recbook.data.readers.header_detection import (
    UNIT_SEPARATOR,
    Header,
    find_header,
    find_separator,
    get_sample_size,
    split_lines,
)
from recbook.data.readers.layout_checks import check_first_line, check_layout, check_unsplit_rows
from recbook.data.readers.numeric_csv import scan_ratings
from recbook.data.readers.options import Options
from recbook.data.readers.quoting import parse_quoted_rows
from recbook.data.readers.tables import File, Table, check_limit, get_file_size, strip_cells
from recbook.data.readers.text import MIXED_SEPARATOR, check_is_text, decode_text, read_utf8, unify_separators

RECBOLE_LABELS = re.compile(r"(class|genres?|tags):token_seq", re.IGNORECASE)
SAMPLE_BYTES = 2**18
MIN_LARGE_FILE_BYTES = 2**25  # for a smaller file, numba's start-up costs more than the numeric parser saves

_read_unquoted_csv = partial(pl.read_csv, has_header=False, quote_char=None, truncate_ragged_lines=False)


def read_delimited(file: File, options: Options) -> Table:
    """Read a CSV file with any separator, encoding and line terminator."""
    lines = _read_sample_lines(file, options)
    check_first_line(lines, options)
    separator = "\t" if options.separator == MIXED_SEPARATOR else options.separator or find_separator(lines, options)
    rows = split_lines(lines, separator)
    header = check_layout(rows, find_header(rows, options), options)
    check_limit("columns", len(header.names))  # before parsing, which is slow for very many columns
    locations = SourceLocations("line", header.line_count + 1)
    create_table = partial(Table, names=header.names, separator=separator, notes=header.notes)
    if get_file_size(file) >= MIN_LARGE_FILE_BYTES:
        cells = _parse_numeric_rows(file, separator, header, options)
        if cells is not None:
            return create_table(cells, locations=locations, is_typed=True)

    content = read_utf8(file, options)
    check_limit("rows", content.count(b"\n") - header.line_count)
    if len(separator.encode()) > 1:
        content, separator = content.replace(separator.encode(), UNIT_SEPARATOR.encode()), UNIT_SEPARATOR
    cells, overflow_mask = _parse_simple_rows(content, separator, header), None
    if cells is None:
        cells, locations, overflow_mask = parse_quoted_rows(content, separator, header, options.multiline)
    table = create_table(cells, locations=locations, overflow_mask=overflow_mask).drop_empty_rows()
    check_unsplit_rows(table, options)
    return _remove_recbole_types(table)


def _remove_recbole_types(table: Table) -> Table:
    """Rename columns such as "user_id:token", and separate the labels in a sequence of genres with bars."""
    if not all(RECBOLE_TYPE.search(str(name)) for name in table.names):
        return table
    label_indices = [index for index, name in enumerate(table.names) if RECBOLE_LABELS.fullmatch(name)]
    cells = table.cells.with_columns(pl.nth(label_indices).str.replace_all(r"(\w) +", "${1}|"))
    return replace(table, cells=cells, names=[RECBOLE_TYPE.sub("", name) for name in table.names])


def _read_sample_lines(file: File, options: Options) -> list[str]:
    with file.open("rb") as stream:
        content = stream.read(SAMPLE_BYTES)
    check_is_text(content, options)
    # A full sample may end within a multi-byte character.
    text = decode_text(content, options.encoding, "ignore" if len(content) == SAMPLE_BYTES else "strict")
    lines = re.split(r"\r\n?|\n", text)[: get_sample_size(options)]
    return list(map(unify_separators, lines)) if options.separator == MIXED_SEPARATOR else lines


def _parse_numeric_rows(file: File, separator: str, header: Header, options: Options) -> pl.DataFrame | None:
    """Parse ratings into typed columns. Return None unless they are plain numbers in the default column order."""
    if options.encoding or options.time_format or options.decimal or len(separator.encode()) > 1:
        return None
    if options.separator == MIXED_SEPARATOR or header.line_count > 1 or not has_default_order(header.names, options):
        return None
    with file.open("rb") as stream:
        if header.line_count and b"\r" in stream.readline(SAMPLE_BYTES).rstrip():
            return None
        arrays = scan_ratings(stream, get_file_size(file), separator, len(header.names))
    if not arrays or not len(arrays[0]):
        return None
    return pl.DataFrame({str(index): array for index, array in enumerate(arrays)})


def _parse_simple_rows(content: bytes, separator: str, header: Header) -> pl.DataFrame | None:
    """Parse with polars. Return None unless each line is one row that splits at every separator."""
    schema = {str(index): pl.String for index in range(len(header.names))}
    try:
        cells = _read_unquoted_csv(content, separator=separator, schema=schema, skip_lines=header.line_count)
    except pl.exceptions.PolarsError:
        return None
    if not content.isascii() or b" " in content or (separator != "\t" and b"\t" in content):
        cells = strip_cells(cells)
    if b'"' not in content:
        return cells
    cell = pl.all()
    is_quoted = cell.str.starts_with('"') & cell.str.ends_with('"') & (cell.str.len_bytes() > 1)
    cells = strip_cells(cells.select(pl.when(is_quoted).then(cell.str.slice(1).str.head(-1)).otherwise(cell)))
    return None if any(cells.select(cell.str.contains('"', literal=True).any()).row(0)) else cells
