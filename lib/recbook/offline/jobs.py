"""Execution of independent jobs (folds, seeds, trials): in this process, in worker processes or on a Dask cluster."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import joblib
from tqdm import tqdm

from recbook.errors import InputError, import_extra
from recbook.validation import check_integer


def run_jobs[T](
    function: Callable[..., T], jobs: Sequence[tuple[object, ...]], label: str, workers: int | None = None
) -> list[T]:
    """Return `[function(*job) for job in jobs]`, and show a progress bar named `label` on a terminal.

    Jobs run sequentially unless `workers` or `joblib.parallel_config` is set, or `RECBOOK_SCHEDULER` is the address of
    a Dask scheduler. If `RECBOOK_CHECKPOINTS` names a directory, results are cached in it; each version of the code
    needs its own directory.
    """
    if workers not in (None, -1):
        check_integer("workers", workers)
    if checkpoint_directory := os.environ.get("RECBOOK_CHECKPOINTS"):
        function = joblib.Memory(checkpoint_directory, verbose=0).cache(function)
    with ExitStack() as stack:
        if address := os.environ.get("RECBOOK_SCHEDULER"):
            try:
                stack.enter_context(import_extra("distributed", "cluster").Client(address))
            except OSError as error:
                raise InputError(f"RECBOOK_SCHEDULER must name a running Dask scheduler; got {address!r}.") from error
            stack.enter_context(joblib.parallel_config(backend="dask"))
            workers = -1
        # joblib replaces a worker whose memory has grown, between two jobs, so no result is lost.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning, "joblib")
        results = joblib.Parallel(workers, return_as="generator")(joblib.delayed(function)(*job) for job in jobs)
        return list(tqdm(results, label, len(jobs), leave=False, disable=None))
