"""Parallel execution on threads.

Kernels are serial and release the GIL, and `map_blocks` distributes fixed blocks of work over threads. So results do
not depend on the thread count, and any number of threads may run one kernel concurrently.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

_blas_lock = threading.Lock()
_blas_context_count = 0
_blas_limiter: Any = None
_is_in_task = ContextVar("is_in_task", default=False)


def get_thread_count() -> int:
    """Return numba's thread count (see `NUMBA_NUM_THREADS`), or 1 within a parallel task."""
    return 1 if _is_in_task.get() else numba.get_num_threads()


@cache
def _get_blas_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # scipy bundles its own BLAS, which must be loaded to be limited

    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so the last context to exit removes it."""
    global _blas_context_count, _blas_limiter
    with _blas_lock:
        if _blas_context_count == 0:
            _blas_limiter = _get_blas_controller().limit(limits=1, user_api="blas")
        _blas_context_count += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_context_count -= 1
            if _blas_context_count == 0:
                _blas_limiter.restore_original_limits()


@cache
def _get_executor(process_id: int) -> ThreadPoolExecutor:
    """Return the executor of one process: a forked child does not inherit threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="recbook")


def run_tasks[T](tasks: Sequence[Callable[[], T]], thread_count: int) -> list[T]:
    """Run independent `tasks`, starting them in order, and return their results. An error cancels the pending ones.

    A task may take only a millisecond, so the threads persist between calls, and the calling thread is one of them.
    """
    thread_count = min(thread_count, len(tasks))
    if thread_count <= 1:
        return [task() for task in tasks]
    results: list[Any] = [None] * len(tasks)
    pending = deque([*enumerate(tasks), *[None] * thread_count])  # None stops one thread.

    def run_pending() -> None:
        _is_in_task.set(True)
        try:
            for index, task in iter(pending.popleft, None):
                results[index] = task()
        except BaseException:
            pending.extendleft([None] * thread_count)
            raise

    # The context also holds numpy's error state.
    futures = [_get_executor(os.getpid()).submit(copy_context().run, run_pending) for _ in range(thread_count - 1)]
    try:
        copy_context().run(run_pending)
    finally:
        started_futures = [future for future in futures if not future.cancel()]
        errors = [future.exception() for future in started_futures]
    for error in filter(None, errors):
        raise error
    return results


def map_blocks[T](
    function: Callable[[int, int], T], length: int, block_size: int, thread_count: int | None = None
) -> list[T]:
    """Call `function(start, stop)` on each block of `range(length)` in parallel, and return the results in order."""
    tasks = [partial(function, start, min(start + block_size, length)) for start in range(0, length, block_size)]
    if len(tasks) <= 1:
        return run_tasks(tasks, 1)
    with limit_blas_threads():
        return run_tasks(tasks, thread_count or get_thread_count())
