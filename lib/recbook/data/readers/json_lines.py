"""The reader of JSON files: one object per line, an array of objects, or one object that maps ids to values."""

import io
import json
import re
from contextlib import suppress

import polars as pl

from recbook.data.locations import SourceLocations
from recbook.data.readers.options import RATING_ROLES, Options
from recbook.data.readers.tables import LIMITS, File, Table
from recbook.data.readers.text import read_utf8
from recbook.errors import InputError

SCHEMA_SAMPLE_SIZE = 20_000
LAYOUT_REQUIREMENT = "The file must have one JSON object per line, or one array of objects"


def read_json(file: File, options: Options) -> Table:
    """Read each object as a row, with its keys as columns, and with JSON's own types."""
    content = read_utf8(file, options)
    start = re.match(rb"\s*(.?)", content)[1]  # type: ignore[index]
    if not start:
        raise InputError("The file is empty.")
    try:
        if start == b"[":
            cells = pl.read_json(content, infer_schema_length=None)
        elif options.roles == RATING_ROLES:
            cells = _read_lines(content)
        elif (cells := _read_lists_by_id(content)).is_empty():
            cells = pl.read_ndjson(content, infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        cause = _describe_syntax_error(content) or str(error).splitlines()[0][:200]
        raise InputError(f"{LAYOUT_REQUIREMENT}: {cause}") from error
    if cells.height == 1 and all(dtype.is_nested() for dtype in cells.dtypes) and options.roles == RATING_ROLES:
        raise InputError(
            f"{LAYOUT_REQUIREMENT}; it has one object of nested values. Read it into a data frame, as with "
            "pandas.read_json, and load the frame."
        )
    return Table(cells, cells.columns, SourceLocations("record"), is_typed=True)


def _describe_syntax_error(content: bytes) -> str:
    """Describe the first line that is not valid JSON, or return "". The errors of polars have no line number."""
    is_array = content.lstrip().startswith(b"[")
    for line_number, text in enumerate([content] if is_array else io.BytesIO(content), start=1):
        try:
            json.loads(text.strip() or b"{}", parse_constant=int)  # int rejects NaN and Infinity, as polars does
        except json.JSONDecodeError as error:
            if text.lstrip(b"[ \n").startswith(b"{'"):
                return f"line {line_number:,} is a Python literal. Parse it with ast.literal_eval, and load a frame."
            return f"line {line_number + error.lineno - 1:,} is not valid JSON ({error.msg})."
        except ValueError:
            return "NaN and Infinity are not JSON. Replace them with null."
        except RecursionError:
            break
    return ""


def _read_lines(content: bytes) -> pl.DataFrame:
    """Infer the types from a sample, and from all lines only if a later value does not fit them."""
    row_limit = LIMITS["rows"] + 1
    with suppress(pl.exceptions.ComputeError):
        return pl.read_ndjson(content, infer_schema_length=SCHEMA_SAMPLE_SIZE, n_rows=row_limit)
    return pl.read_ndjson(content, infer_schema_length=None, n_rows=row_limit)


def _read_lists_by_id(content: bytes) -> pl.DataFrame:
    """Read an object such as {"7": [1, 2]}, as in S3-Rec's attribute files. Other content gives an empty frame."""
    with suppress(ValueError, RecursionError):
        lists = json.loads(content)
        if isinstance(lists, dict) and all(isinstance(values, list) for values in lists.values()):
            return pl.DataFrame(
                {"id": list(lists), "attributes": [list(map(str, values)) for values in lists.values()]}
            )
    return pl.DataFrame()
