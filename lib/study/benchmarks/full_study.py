"""Time and memory of a whole `make reproduce` on one data set. Its results are discarded."""

import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from recbook.report.result_files import find_project_root

RUN_SCRIPT = """
import sys
from pathlib import Path
from recbook.report.reproduce import plan_steps, run_steps
project_root, source, target_root = sys.argv[1:]
run_steps(Path(project_root), plan_steps(Path(project_root), source), Path(target_root))
"""


def time_full_study(data_directory: Path) -> tuple[pd.DataFrame, float, float]:
    """Return each notebook's minutes, the total minutes, and the peak GB of all processes together."""
    target_root = find_project_root() / "build" / "timed-study"
    shutil.rmtree(target_root, ignore_errors=True)  # so that nothing is resumed
    target_root.mkdir(parents=True)
    start_time, peak_bytes = time.perf_counter(), 0
    log_path = target_root / "log.txt"
    command = [sys.executable, "-c", RUN_SCRIPT, find_project_root(), data_directory, target_root]
    with log_path.open("w") as stream:
        runner = psutil.Popen(command, stdout=stream, stderr=subprocess.STDOUT)
        while runner.poll() is None:
            with suppress(psutil.NoSuchProcess):
                processes = [runner, *runner.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))
            time.sleep(0.2)
    minutes, output = (time.perf_counter() - start_time) / 60, log_path.read_text()
    if runner.returncode:
        raise RuntimeError(f"The study failed:\n{output}")
    shutil.rmtree(target_root)
    steps = re.findall(r"\] (\w+)\.ipynb.*?(\d+) s$", output, re.DOTALL | re.MULTILINE)
    table = pd.DataFrame([(name, int(seconds) / 60) for name, seconds in steps], columns=["notebook", "minutes"])
    return table, minutes, peak_bytes / 1e9
