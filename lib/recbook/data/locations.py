"""The locations of rows in their source, for error messages and notes."""

from typing import NamedTuple

import numpy as np

from recbook.errors import InputError

MAX_LISTED_ROWS = 5


class SourceLocations(NamedTuple):
    """The `unit` ("line", "row") and number of each row, or the number of the first row if they are consecutive."""

    unit: str = "data row"
    numbers: np.ndarray | int = 1

    def filter_rows(self, rows: np.ndarray) -> SourceLocations:
        """Return the locations of the rows in the mask `rows`."""
        return SourceLocations(self.unit, self._get_numbers(rows))

    def describe_rows(self, rows: np.ndarray | list[int]) -> str:
        """Format a mask or indices of rows, as in "lines 4, 9"."""
        numbers = np.unique(self._get_numbers(np.asarray(rows)))  # a line of a matrix has many rows
        suffix = f" and {len(numbers) - MAX_LISTED_ROWS:,} more" if len(numbers) > MAX_LISTED_ROWS else ""
        return f"{self.unit}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:MAX_LISTED_ROWS]))}{suffix}"

    def _get_numbers(self, rows: np.ndarray) -> np.ndarray:
        indices = np.flatnonzero(rows) if rows.dtype == bool else rows
        return indices + self.numbers if isinstance(self.numbers, int) else self.numbers[indices]


def check_rows(invalid_mask: np.ndarray, problem: str) -> None:
    """Raise `InputError` with `problem` and the row numbers if any entry of `invalid_mask` is true."""
    if invalid_mask.any():
        row_mask = invalid_mask.reshape(len(invalid_mask), -1).any(axis=1)
        raise InputError(f"{problem} in {SourceLocations().describe_rows(row_mask)}.")
