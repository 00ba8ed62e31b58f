"""The encoding of item and user columns as features, which `fm`, `blend` and `content` share."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from recbook.data.attributes import TAG_WEIGHTS
from recbook.data.id_map import IdMap

# The columns of MovieLens, which are always usable. All other usable columns are called extra.
STANDARD_COLUMNS = {"item": ("year", "genres"), "user": ("age", "gender", "occupation", "zip")}
QUANTILE_BIN_COUNT = 12
MIN_VALUE_COUNT = 5
MAX_DISTINCT_FRACTION = 0.95
MAX_CATEGORY_WORD_COUNT = 8
IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|isbn\d*|key))$|[a-z](Id|ID)$|(?i:[it]mdbid)$")

type Column = list[Any]
"""One cell for each id: a number, a string, a tuple of strings, or None."""


def select_columns(id_map: IdMap) -> dict[str, Column]:
    """Return the usable columns: all but the title, identifiers, URLs, free text and those with no value."""
    columns = {}
    for name, values in id_map.attributes.items():
        column = _convert_cells(values)
        cells = [cell for cell in column if cell is not None]
        if name in ("title", TAG_WEIGHTS) or not cells:
            continue
        if name in STANDARD_COLUMNS[id_map.entity_type]:
            columns[name] = column
        elif not all(isinstance(cell, Real) for cell in cells):
            if not _is_text(cells):
                columns[name] = [tuple(cell.split("|")) if isinstance(cell, str) else cell for cell in column]
        elif not IDENTIFIER_NAME.search(str(name)):
            columns[name] = column
        elif not _is_distinct(cells):  # A foreign key, such as author_id, is a category and has no order.
            columns[name] = [None if cell is None else str(cell) for cell in column]
    return columns


def select_extra_columns(id_map: IdMap) -> dict[str, Column]:
    """Return the usable columns that are not in `STANDARD_COLUMNS`."""
    standard_names = STANDARD_COLUMNS[id_map.entity_type]
    attributes = {name: values for name, values in id_map.attributes.items() if name not in ("title", *standard_names)}
    return select_columns(IdMap(id_map.entity_type, id_map.ids, attributes))


def encode_columns(columns: dict[str, Column], min_count: int = MIN_VALUE_COUNT) -> dict[str, sparse.csr_array]:
    """Build a values × entities indicator matrix for each column that has a value with `min_count` entities."""
    matrices = {name: _encode_multi_hot(column, min_count) for name, column in columns.items()}
    return {name: matrix for name, matrix in matrices.items() if matrix.nnz}


def compute_quantile_ranks(columns: dict[str, Column]) -> list[np.ndarray]:
    """Map each numeric column to the quantiles of its cells, in (0, 1). A missing cell gets the median, 0.5."""
    ranks = []
    for column in columns.values():
        if all(isinstance(cell, Real | None) for cell in column):
            values = np.array(column, float)
            known = np.sort(values[~np.isnan(values)])
            midpoints = (known.searchsorted(values) + known.searchsorted(values, "right")) / (2 * len(known))
            ranks.append(np.where(np.isnan(values), 0.5, midpoints))
    return ranks


def _convert_cells(values: Sequence[Any] | np.ndarray) -> Column:
    """Return Python values, with dates as seconds, and with None for NaN, NaT and infinity."""
    if isinstance(values, np.ndarray):
        is_date = values.dtype.kind == "M"
        values = ((values - np.datetime64(0, "s")) / np.timedelta64(1, "s") if is_date else values).tolist()
    return [None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in values]


def _is_distinct(cells: Column) -> bool:
    return len(set(cells)) > MAX_DISTINCT_FRACTION * len(cells)


def _is_text(cells: Column) -> bool:
    """Return whether `cells` are identifiers, URLs or free text, as opposed to categories or tags."""
    if not all(isinstance(cell, str) for cell in cells):
        return False
    values = [value for cell in cells for value in cell.split("|")]
    text_count = sum("://" in value or len(value.split()) > MAX_CATEGORY_WORD_COUNT for value in values)
    return 2 * text_count > len(values) or _is_distinct(values)


def _encode_multi_hot(column: Column, min_count: int) -> sparse.csr_array:
    """Build a values × entities matrix. Numbers are binned by quantile, and rare values are dropped."""
    numbers = [cell for cell in column if isinstance(cell, Real)]
    if len(set(numbers)) > QUANTILE_BIN_COUNT:
        edges = np.quantile(np.array(numbers, float), np.arange(1, QUANTILE_BIN_COUNT) / QUANTILE_BIN_COUNT)
        column = [int(edges.searchsorted(float(cell))) if isinstance(cell, Real) else cell for cell in column]
    entries = [
        (str(value), entity_index)
        for entity_index, cell in enumerate(column)
        for value in (cell if isinstance(cell, tuple | list) else [cell])
        if value is not None
    ]
    counts = Counter(value for value, _ in entries)
    frequent_values = sorted(value for value in counts if counts[value] >= min_count)
    rows = {value: row for row, value in enumerate(frequent_values)}
    coordinates = np.array([(rows[value], index) for value, index in entries if value in rows], np.int32).reshape(-1, 2)
    ones = np.ones(len(coordinates), np.float32)
    return sparse.csr_array((ones, tuple(coordinates.T)), shape=(len(rows), len(column)))
