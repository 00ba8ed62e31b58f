"""The duration of an engine's first call, with and without a cache of compiled kernels."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

from study.benchmarks.timing import Row

FIRST_CALL_SCRIPT = """
import sys, time
start_time = time.perf_counter()
import recbook as rb
from recbook.data.synthetic import generate_ratings
rb.engine(sys.argv[1]).fit(generate_ratings(60, 40, 900)).recommend(1)
print(time.perf_counter() - start_time)
"""


def time_first_calls(kinds: list[str]) -> list[Row]:
    """Time the import, a tiny fit and one list in a new process: with an empty kernel cache, then with a full one."""
    rows = []
    for kind in kinds:
        with TemporaryDirectory() as cache_directory:
            command = [sys.executable, "-c", FIRST_CALL_SCRIPT, kind]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
            cold_seconds, warm_seconds = (float(subprocess.check_output(command, env=environment)) for _ in range(2))
        rows.append(
            {
                "engine": kind,
                "first ever (s)": cold_seconds,
                "later (s)": warm_seconds,
                "compiling (s)": cold_seconds - warm_seconds,
            }
        )
    return rows
