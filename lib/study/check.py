"""Rerun the main notebooks in a temporary directory, and compare their tables with those in results/."""

import re
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from statistics import NormalDist

from recbook.report.markdown import is_number, is_p_value
from recbook.report.notebook_runner import find_notebooks
from recbook.report.reproduce import plan_steps, report_errors, run_steps
from recbook.report.result_files import DEFAULT_STUDY, Record, find_project_root, read_pages

# Keyed by a pattern for a word of the column name. One user of ml-100k changes a hit rate by 0.00106.
METRIC_TOLERANCES = {"rmse|mae": 0.001, "ndcg|mrr": 0.002, "hr|recall": 0.0033, "coverage": 0.005}
DEFAULT_ABSOLUTE_TOLERANCE, DEFAULT_RELATIVE_TOLERANCE = 0.002, 0.005
Z_SCORE_TOLERANCE = 0.5


def _to_z_score(p_value: float) -> float:
    """Convert a two-sided p-value to a z-score, on which a small change of the data has a small effect."""
    return -NormalDist().inv_cdf(max(p_value, 1e-4) / 2)


def is_within_tolerance(
    column: str, expected: object, actual: object, tolerance: float | Mapping[str, float] | None
) -> bool:
    """Return whether two cells agree. `tolerance` is the table's. Two non-numeric cells always agree."""
    if not (is_number(expected) and is_number(actual)):
        return is_number(expected) == is_number(actual)
    metric, difference = re.sub(r" (low|high)$", "", column), abs(actual - expected)
    if isinstance(tolerance, Mapping):
        tolerance = tolerance.get(column, tolerance.get(metric))
    elif is_p_value(column):
        tolerance = None
    if tolerance is not None:
        return difference <= tolerance
    if is_p_value(column):
        return abs(_to_z_score(actual) - _to_z_score(expected)) <= Z_SCORE_TOLERANCE
    if isinstance(expected, int):
        return difference == 0
    for pattern, metric_tolerance in METRIC_TOLERANCES.items():
        if re.search(rf"\b({pattern})\b", metric.lower()):
            return difference <= metric_tolerance
    return difference <= max(DEFAULT_ABSOLUTE_TOLERANCE, DEFAULT_RELATIVE_TOLERANCE * abs(expected))


def _find_key_columns(table: Record) -> list[str]:
    """Find the fewest leading label columns that identify each row, so that near ties may change order."""
    rows = table["rows"]
    for index in range(len(table["columns"])):
        if not all(isinstance(row[index], str | int) for row in rows):
            break
        if len({tuple(row[: index + 1]) for row in rows}) == len(rows):
            return table["columns"][: index + 1]
    return []


def _index_rows(table: Record, key_columns: list[str]) -> dict[str, Record]:
    """Key each row by its values in `key_columns`, or by its number if there are none."""
    rows = [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
    keys = [", ".join(str(row.get(column)) for column in key_columns) for row in rows]
    return {key or str(number): row for number, (key, row) in enumerate(zip(keys, rows, strict=True), start=1)}


def _find_missing(kind: str, expected: Collection[str], actual: Collection[str]) -> Iterator[str]:
    yield from (f"the {kind} '{name}' is missing from the new run" for name in expected if name not in actual)
    yield from (f"the {kind} '{name}' is missing from results/" for name in actual if name not in expected)


def _find_table_differences(expected: Record, actual: Record) -> Iterator[str]:
    key_columns = _find_key_columns(expected)
    expected_rows, actual_rows = _index_rows(expected, key_columns), _index_rows(actual, key_columns)
    yield from _find_missing("column", expected["columns"], actual["columns"])
    yield from _find_missing("row", expected_rows, actual_rows)
    if len(actual_rows) < len(actual["rows"]):
        yield "the new run repeats a row"
    for key, row in expected_rows.items():
        for column, value in actual_rows.get(key, {}).items():
            if column in row and not is_within_tolerance(column, row[column], value, expected["tolerance"]):
                yield f"{column} of row '{key}' was {row[column]} and is now {value}"


def find_differences(expected: Mapping[str, Record], actual: Mapping[str, Record]) -> Iterator[str]:
    """Describe each difference between two sets of pages, which are keyed by path. Timings are ignored."""
    expected, actual = (
        {path: page for path, page in pages.items() if "timings" not in Path(path).parts}
        for pages in (expected, actual)
    )
    yield from _find_missing("page", expected, actual)
    for path in sorted(expected.keys() & actual.keys()):
        expected_tables, actual_tables = expected[path]["tables"], actual[path]["tables"]
        if expected[path]["data"] != actual[path]["data"]:
            yield f"{path}: the data was {expected[path]['data']} and is now {actual[path]['data']}"
        for difference in _find_missing("table", expected_tables, actual_tables):
            yield f"{path}: {difference}"
        for name in sorted(expected_tables.keys() & actual_tables.keys()):
            for difference in _find_table_differences(expected_tables[name], actual_tables[name]):
                yield f"{path}, table '{name}': {difference}"


def check_results(project_root: Path) -> int:
    """Print the differences between a new run and results/. Return the exit status: 1 if there are any."""
    long_names = {notebook.path.name for notebook in find_notebooks(project_root) if notebook.kind["long"]}
    expected = {
        path: page
        for path, page in read_pages(project_root).items()
        if page["study"] == DEFAULT_STUDY and page["notebook"] not in long_names
    }
    with tempfile.TemporaryDirectory(prefix="recbook-") as directory:
        run_steps(project_root, plan_steps(project_root), Path(directory))
        differences = list(find_differences(expected, read_pages(Path(directory))))
    summary = f"Differences from results/: {len(differences)}." if differences else "The new run agrees with results/."
    print(*differences, summary, sep="\n")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(report_errors(lambda: check_results(find_project_root())))
