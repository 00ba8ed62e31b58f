"""Benchmark the file readers against polars' bare read of the same synthetic file."""

import gzip
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import recbook as rb
from recbook.data.readers.formats import find_format
from recbook.data.readers.options import RATING_ROLES, Options
from study.benchmarks.timing import Row, build_speedup_row

MAX_SLOWDOWN = 1.5
ITEMS_PER_USER = 50
MATRIX_WIDTH = 1000

type Case = tuple[Path, str | None, Callable[[Path], object]]


def _read_bare_lists(path: Path) -> pl.DataFrame:
    """Read lines of unequal lengths, which `read_csv` can't, as a user column and an item column."""
    cells = pl.read_lines(path).to_series().str.split(" ")
    return pl.DataFrame({"user": cells.list.first(), "item": cells.list.slice(1)}).explode("item")


def _write_cases(directory: Path, row_count: int) -> dict[str, Case]:
    """Write a file of each format. Return its path, its value of `format=` and the bare read, by job."""
    generator, indices = np.random.default_rng(0), np.arange(row_count)
    frame = pl.DataFrame(
        {
            "user": indices // ITEMS_PER_USER,
            "item": indices % ITEMS_PER_USER * 400 + generator.integers(400, size=row_count),
            "rating": generator.integers(1, 6, row_count),
            "timestamp": generator.integers(10**9, 15 * 10**8, row_count),
        }
    )
    frame.write_ndjson(directory / "a.json")
    (directory / "a.csv.gz").write_bytes(gzip.compress(frame.write_csv().encode(), compresslevel=1))
    recbole_names = ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]
    frame.rename(dict(zip(frame.columns, recbole_names, strict=True))).write_csv(directory / "a.inter", separator="\t")
    frame.select("user", "item").write_csv(directory / "pairs.txt", include_header=False, separator=" ")
    lists = frame.group_by("user", maintain_order=True).agg(pl.col("item").cast(pl.String).str.join(" "))
    lists.write_csv(directory / "lists.txt", include_header=False, separator=" ", quote_style="never")
    matrix = (frame["rating"].to_numpy() * (generator.random(row_count) < 0.1)).reshape(-1, MATRIX_WIDTH)
    pl.DataFrame(matrix, orient="row").write_csv(directory / "matrix.txt", include_header=False, separator=" ")

    read_spaced = partial(pl.read_csv, has_header=False, separator=" ")
    return {
        "JSON lines": (directory / "a.json", None, pl.read_ndjson),
        "gzip CSV": (directory / "a.csv.gz", None, pl.read_csv),
        "RecBole": (directory / "a.inter", None, partial(pl.read_csv, separator="\t")),
        "adjacency": (directory / "lists.txt", "adjacency", _read_bare_lists),
        "sequences, a pair per line": (directory / "pairs.txt", "sequences", read_spaced),
        "matrix": (directory / "matrix.txt", "matrix", read_spaced),
    }


def _measure_wall_and_cpu_seconds(function: Callable[[], object], repeats: int) -> tuple[float, float]:
    durations = []
    for _ in range(repeats):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        function()
        durations.append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
    return min(wall for wall, _ in durations), min(cpu for _, cpu in durations)


def run_benchmarks(row_count: int = 5_000_000, repeats: int = 3) -> list[Row]:
    """Time each reader on `row_count` interactions, or matrix cells, which must be a multiple of `MATRIX_WIDTH`.

    The target applies to the reader, from the file to a table of cells. "load (s)" is all of `recbook.load`, which
    also parses and validates the values, encodes the ids and looks for repeated pairs.
    """
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for job, (path, name, read_bare) in _write_cases(Path(directory), row_count).items():
            read_table = partial(find_format(path, name).read_table, path, Options(RATING_ROLES, format=name))
            bare, reader, load = (
                _measure_wall_and_cpu_seconds(function, repeats)
                for function in (partial(read_bare, path), read_table, partial(rb.load, path, format=name))
            )
            row = build_speedup_row(f"Read {job}", "polars", bare[0], reader[0], 1 / MAX_SLOWDOWN)
            extra = {
                "peer CPU (s)": bare[1],
                "recbook CPU (s)": reader[1],
                "load (s)": load[0],
                "load CPU (s)": load[1],
            }
            rows.append(row | extra)
    return rows
