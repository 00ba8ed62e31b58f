"""Readers of Parquet files and xlsx workbooks."""

import io
import zipfile
from pathlib import Path

import polars as pl

from recbook.data.locations import SourceLocations
from recbook.data.readers.column_names import is_header_row
from recbook.data.readers.header_detection import find_header, get_sample_size
from recbook.data.readers.options import Options, ReaderOptionError
from recbook.data.readers.tables import File, Table, check_limit, strip_cells
from recbook.errors import InputError


def read_parquet(file: File, options: Options) -> Table:
    """Read a Parquet file, with its own column types."""
    scan = pl.scan_parquet(file if isinstance(file, Path) else io.BytesIO(file.read_bytes()), glob=False)
    check_limit("rows", scan.select(pl.len()).collect().item())  # from the metadata, before any row is read
    cells = scan.collect()
    return Table(cells, cells.columns, SourceLocations("row"), is_typed=True)


def read_workbook(file: File, options: Options) -> Table:
    """Read the sheet `options.sheet`, or else the only sheet, or else the only one with known column names."""
    import fastexcel

    content = file.read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_limit("uncompressed bytes", sum(member.file_size for member in archive.infolist()))
    try:
        workbook = fastexcel.read_excel(content)
        names = workbook.sheet_names
        if options.sheet is not None:
            name_by_key = {str(index): name for index, name in enumerate(names)} | {name: name for name in names}
            names = [name for key, name in name_by_key.items() if key == str(options.sheet)]
        sheets = [workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names]
        frames = [strip_cells(sheet.to_polars()) for sheet in sheets if sheet.width]
    except fastexcel.FastExcelError as error:
        raise InputError(f"The file is not a valid workbook: {error}") from error
    if len(frames) > 1:
        frames = [frame for frame in frames if any(is_header_row(row, options) for row in _sample_rows(frame, options))]
    if len(frames) != 1:
        raise ReaderOptionError(f"{len(frames)} of the sheets {workbook.sheet_names} match. Specify one with sheet=.")
    (frame,) = frames
    header = find_header(_sample_rows(frame, options), options)
    locations = SourceLocations("row", header.line_count + 1)
    return Table(frame[header.line_count :], header.names, locations, notes=header.notes).drop_empty_rows()


def _sample_rows(frame: pl.DataFrame, options: Options) -> list[list[str]]:
    return [list(row) for row in frame.head(get_sample_size(options)).fill_null("").rows()]
