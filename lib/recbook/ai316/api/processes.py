"""The graded API's subprocesses."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")


@asynccontextmanager
async def run_module(
    module: ModuleType, directory: Path, *, reserves_core: bool, **options: Any
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run `module` on `directory`. On exit, kill the process and its descendants.

    The process has its own session, so Ctrl+C reaches only the server, and its descendants are found after it exits.

    With `reserves_core`, its thread pools leave one core free. A query to a given engine passes between two processes,
    and would otherwise wait for a core at each pass.
    """
    thread_count = max((os.process_cpu_count() or 1) - 1, 1)
    thread_limits = dict.fromkeys(THREAD_VARIABLES if reserves_core else (), str(thread_count))
    environment = thread_limits | {"PYTHONUNBUFFERED": "1", **os.environ}
    command = sys.executable, "-P", "-m", module.__name__, directory
    process = await asyncio.create_subprocess_exec(*command, env=environment, start_new_session=True, **options)
    exit_task = asyncio.create_task(process.wait())
    exit_task.add_done_callback(lambda _: _kill_process_group(process))  # Later, another group may have this id.
    try:
        yield process
    finally:
        if not exit_task.done():
            _kill_process_group(process)
        await asyncio.wait([exit_task])


def _kill_process_group(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for a group of zombies.
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
