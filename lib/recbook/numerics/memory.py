"""Large allocations: a check of the available memory, and alignment."""

import numpy as np
import psutil

from recbook.errors import FitError

CACHE_LINE_BYTES = 64


def check_available_memory(required_bytes: float, task: str, remedy: str) -> None:
    """Raise `FitError`, with `task` and `remedy` in its message, unless `required_bytes` are available."""
    required_gb, free_gb = required_bytes / 1e9, psutil.virtual_memory().available / 1e9
    if required_gb > free_gb:
        raise FitError(f"{task} needs about {required_gb:,.1f} GB of memory, and {free_gb:,.1f} GB is free. {remedy}")


def allocate_factors(row_count: int, factor_count: int) -> np.ndarray:
    """Return float32 zeros that start on a cache line, so that no vector load spans two and no threads share one."""
    buffer = np.zeros(row_count * factor_count + CACHE_LINE_BYTES // 4, np.float32)
    offset = -buffer.ctypes.data % CACHE_LINE_BYTES // 4
    return buffer[offset : offset + row_count * factor_count].reshape(row_count, factor_count)
