"""The files of `recbook eval`: given splits, other models' output, metric functions, and the output directory."""

import runpy
from pathlib import Path

import pandas as pd
import polars as pl

import recbook as rb
from recbook.cli.engine_cache import EngineCache
from recbook.cli.eval_options import EvalOptions
from recbook.data.readers.options import RATING_OPTIONS
from recbook.data.splits import Split
from recbook.errors import InputError
from recbook.offline.metrics import MetricFunction
from recbook.offline.results import Comparison


def load_pairs(cache: EngineCache, data: rb.Ratings, options: EvalOptions) -> list[tuple[rb.Ratings, rb.Ratings]]:
    """Load the files of --train and --test with the reader options of --data."""
    train_paths, test_paths = options.train or [], options.test or []
    if len(train_paths) != len(test_paths) and (train_paths or len(test_paths) > 1):
        raise InputError(f"Each --test needs one --train; got {len(test_paths)} and {len(train_paths)}.")
    reader_options = {name: value for name, value in cache.reader_options.items() if name in RATING_OPTIONS}
    parts = [[rb.load(path, **reader_options) for path in paths] for paths in (train_paths, test_paths)]
    return list(zip(parts[0] or [data], parts[1], strict=False))


def read_frames(paths: list[Path]) -> dict[str, pl.DataFrame]:
    """Read each file of lists or predictions, by file name. Text stays text, so that ids keep their leading zeros."""
    frames = {}
    for path in paths:
        try:
            if path.suffix == ".parquet":
                frame = pl.read_parquet(path, glob=False)
            else:
                separator = "\t" if ".tsv" in path.suffixes else ","
                frame = pl.read_csv(path, separator=separator, infer_schema=False, glob=False)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"--lists must be a CSV, TSV or Parquet file with a header; {path}: {error}") from error
        frames[str(path) if path.name in frames else path.name] = frame
    return frames


def load_metric(text: str) -> str | MetricFunction:
    """Return the function that FILE.py:FUNCTION names, or else `text`."""
    path, _, name = text.rpartition(":")
    if not path.endswith(".py"):
        return text
    function = runpy.run_path(path).get(name)
    if not callable(function):
        raise InputError(f"--metric must name a function of {path}; got {name!r}.")
    return function


def write_outputs(directory: Path, result: Comparison, splits: list[Split], groups: pd.DataFrame | None) -> None:
    """Write each table of the result, and each part of each split, as CSV."""
    tables = {"per_user": result.per_user, "trials": result.trials}
    if result.stored_lists:
        tables["lists"] = result.lists
    if groups is not None:
        tables["groups"] = groups.reset_index(allow_duplicates=True)
    directory.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        if len(table):
            table.to_csv(directory / f"{name}.csv", index=False)
    for index, split in enumerate(splits):
        for name in ("train", "test", "fold_in", "validation"):
            if (part := getattr(split, name)) is not None:
                part.to_frame().to_csv(directory / f"{name}_{index}.csv", index=False)
