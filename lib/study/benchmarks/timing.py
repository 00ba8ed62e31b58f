"""Timing helpers, and the table rows that the benchmarks report."""

import platform
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import threadpool_info

from recbook.numerics.parallel import get_thread_count

type Row = dict[str, Any]


def measure_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """Return the minimum wall time of `repeats` calls. Load the kernels first: `startup` times their compilation."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def build_speedup_row(
    job: str, baseline: str, baseline_seconds: float, recbook_seconds: float, target: float | None = None
) -> Row:
    """Build a row that compares recbook with a baseline library. `target` is the required speed-up."""
    durations = {"peer (s)": baseline_seconds, "recbook (s)": recbook_seconds}
    return {"job": job, "peer": baseline, **durations, "speed-up": baseline_seconds / recbook_seconds, "target": target}


def build_limit_row(job: str, measured: float, limit: float | None = None, unit: str = "s") -> Row:
    """Build a row that compares a measurement with its upper limit."""
    return {"job": job, "measured": measured, "limit": limit, "unit": unit}


def get_peak_gigabytes() -> float:
    """Return this process's peak resident memory. Linux only, because `ru_maxrss` inherits the parent's value."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9


def describe_hardware() -> str:
    """Describe the CPU, the memory, Python and BLAS in one sentence."""
    cpu_info = dict(re.findall(r"^(model name)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    architectures = {pool["architecture"] for pool in threadpool_info() if pool["user_api"] == "blas"}
    return (
        f"{cpu_info.get('model name', platform.machine())}, {get_thread_count()} threads, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}, "
        f"OpenBLAS kernels for {' and '.join(sorted(architectures))}."
    )


def summarize_targets(rows: list[Row]) -> str:
    """Count the speed-up targets and limits that `rows` meet, and list the others."""
    target_rows = [row for row in rows if row.get("target") is not None or row.get("limit") is not None]
    missed = [
        f"{row['job']} against {row['peer']} ({row['speed-up']:.1f}×, not {row['target']:g}×)"
        if "target" in row
        else f"{row['job']} ({row['measured']:.3g} {row['unit']}, over {row['limit']:g})"
        for row in target_rows
        if (row["speed-up"] < row["target"] if "target" in row else row["measured"] > row["limit"])
    ]
    summary = f"{len(target_rows) - len(missed)} of our {len(target_rows)} targets are met."
    return f"{summary} Missed: {'; '.join(missed)}." if missed else summary
