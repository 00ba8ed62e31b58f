"""Format strings and tables as Markdown."""

import html
import math
import re
import statistics
from collections.abc import Sequence
from typing import Any, TypeGuard

from recbook.errors import import_extra
from recbook.report.result_files import Record


def text(value: object) -> str:
    """Escape a value, so that Markdown renders it literally and on one line.

    Parameters
    ----------
    value : object
        A title, an id or any other value. It is converted with `str`.

    Returns
    -------
    str
        The string with its whitespace collapsed, and its HTML and Markdown syntax escaped.
    """
    line = html.escape(" ".join(str(value).split()), quote=False)
    return re.sub(r"[\\`*_\[\]|~$#]", r"\\\g<0>", line)


def display_markdown(markdown: str) -> None:
    import_extra("IPython.display", "study").display({"text/markdown": markdown}, raw=True)


def format_anchor(heading: str) -> str:
    """Return the URL fragment that GitHub generates for `heading`."""
    return re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_p_value(column: str) -> bool:
    return column == "p" or column.startswith("p ") or column.endswith(" p")


def _count_decimals(values: Sequence[object]) -> int:
    """Choose a column's precision: 3 decimals for a metric, more if small, fewer if large, and no trailing zeros."""
    numbers = [abs(value) for value in values if is_number(value) and value]
    if not numbers:
        return 0
    magnitude = math.floor(math.log10(statistics.median(numbers)))
    maximum = 3 if -2 <= magnitude <= 0 else min(max(2 - magnitude, 0), 8)
    if max(numbers) >= 0.01:
        maximum = min(maximum, 4)
    maximum = max(maximum, min(-math.floor(math.log10(min(numbers))), 4))
    return next((count for count in range(maximum) if all(round(value, count) == value for value in numbers)), maximum)


def _format_cell(value: Any, column: str, decimal_count: int) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not is_number(value):
        return text(", ".join(map(str, value)) if isinstance(value, list) else value)
    if is_p_value(column):
        return "p&lt;0.001" if value < 0.001 else f"{value:.3f}"
    is_identifier = re.search(r"\b(id|user|item|year|seed)$", column, re.IGNORECASE)
    return f"{value:z{'' if is_identifier else ','}.{decimal_count}f}"


def format_table(table: Record) -> str:
    """Format a recorded table under its caption. The columns `X`, `X low` and `X high` share one cell."""
    columns = {name: [row[index] for row in table["rows"]] for index, name in enumerate(table["columns"])}
    interval_names = [name for name in columns if f"{name} low" in columns and f"{name} high" in columns]
    bounds = {name: (columns.pop(f"{name} low"), columns.pop(f"{name} high")) for name in interval_names}
    formatted_columns = []
    for name, values in columns.items():
        lows, highs = bounds.get(name, ([None] * len(values),) * 2)
        decimal_count = _count_decimals([*values, *lows, *highs])
        cells = [text(name), "--:" if any(map(is_number, values)) else ":--"]
        for numbers in zip(values, lows, highs, strict=True):
            value, low, high = (_format_cell(number, name, decimal_count) for number in numbers)
            cells.append(value if None in numbers else f"{value} [{low}, {high}]")
        formatted_columns.append(cells)
    lines = "\n".join(f"| {' | '.join(row)} |" for row in zip(*formatted_columns, strict=True))
    return f"{table['caption']}\n\n{lines}".strip()
