"""The location and the JSON format of the result files."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recbook.errors import InputError

DEFAULT_STUDY = "ml-100k"
PUBLIC_DATASET_SIZES = {  # the counts of ratings, users and items in each data set whose results git may track
    "ml-100k": (100_000, 943, 1_682),
    "ml-1m": (1_000_209, 6_040, 3_706),
    "ml-20m": (20_000_263, 138_493, 26_744),
    "ml-20m-first-1000-users": (150_629, 1_000, 9_746),
}
SIGNIFICANT_DIGITS = 6
LINE_WIDTH = 120

type Record = dict[str, Any]
"""A page, or one of its tables or blocks, in JSON types."""


def find_project_root() -> Path:
    """Find the nearest directory that contains `notebooks/`, from the working directory up. Default to the latter."""
    start = Path.cwd()
    return next((directory for directory in (start, *start.parents) if (directory / "notebooks").is_dir()), start)


def ignore_in_git(directory: Path) -> None:
    """Make git ignore all of `directory`, whatever the repository's own rules are."""
    write_atomically(directory / ".gitignore", b"*\n")


def to_json_value(value: object) -> Any:
    """Convert `value` to JSON types, with floats rounded. Missing and infinite values become None."""
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        value = value.tolist()
    if isinstance(value, Mapping | pd.Series):
        return {str(key): to_json_value(element) for key, element in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value)
    if isinstance(value, list | tuple | range):
        return [to_json_value(element) for element in value]
    if value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if isinstance(value, float):
        # Adding 0.0 turns -0.0 into 0.0.
        return value + 0.0 if value.is_integer() else float(f"{value:.{SIGNIFICANT_DIGITS}g}")
    if isinstance(value, Path):
        return value.name
    if isinstance(value, str | int):
        return value
    raise InputError(f"A result must consist of numbers, strings, lists and dicts; got {type(value).__name__}.")


def format_json(value: object, indent: str = "") -> str:
    """Format JSON for readable diffs, with each row of a table on one line."""
    single_line = json.dumps(value, ensure_ascii=False)
    inner_indent = indent + " "
    if isinstance(value, dict) and len(single_line) > LINE_WIDTH:
        lines = [f"{inner_indent}{format_json(key)}: {format_json(value[key], inner_indent)}" for key in value]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and any(isinstance(element, list | dict) for element in value):
        lines = [inner_indent + format_json(element, inner_indent) for element in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return single_line


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file with one rename, so that an interruption leaves either the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.partial")
    temporary_path.write_bytes(content)
    temporary_path.replace(path)


def read_page(path: Path) -> Record:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"The result file {path} is not valid JSON: {error}") from error


def read_pages(root: Path) -> dict[str, Record]:
    """Read every saved page, keyed by its path under results/."""
    directory = root / "results"
    return {path.relative_to(directory).as_posix(): read_page(path) for path in sorted(directory.rglob("*.json"))}


def to_frame(table: Record) -> pd.DataFrame:
    return pd.DataFrame(table["rows"], columns=table["columns"])
