"""The graded API as a process on loopback, for checks and measurements over real HTTP."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from recbook.http.client import create_client

STARTUP_TIMEOUT = 300.0
SERVER_SCRIPT = """
import sys, uvicorn
from recbook.ai316.graded import graded_app
uvicorn.run(graded_app(engine=sys.argv[2] or None), port=int(sys.argv[1]), log_level="warning")
"""


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def run_server(
    command: Sequence[str], port: int, environment: Mapping[str, str], working_directory: Path | None = None
) -> Iterator[httpx.Client]:
    """Start a server, wait until it responds on `port`, and stop it afterwards."""
    with (
        subprocess.Popen(command, env=environment, cwd=working_directory) as server,
        create_client(f"http://127.0.0.1:{port}", 90) as client,
    ):
        try:
            deadline = time.monotonic() + STARTUP_TIMEOUT
            while not _is_responding(client):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"The server did not start: {' '.join(command)}")
                time.sleep(0.05)
            yield client
        finally:
            server.terminate()


@contextmanager
def run_local_api(
    kind: str | None = None, model_path: Path | None = None, *, empty_cache: bool = False
) -> Iterator[httpx.Client]:
    """Yield a client of a new graded API for `kind`. By default it has no model; with `empty_cache`, no kernels."""
    port = find_free_port()
    command = [sys.executable, "-c", SERVER_SCRIPT, str(port), kind or ""]
    with TemporaryDirectory() as temporary_directory:
        environment = os.environ | {"RECBOOK_MODEL": str(model_path or Path(temporary_directory, "model.zip"))}
        if empty_cache:
            environment["NUMBA_CACHE_DIR"] = temporary_directory
        with run_server(command, port, environment) as client:
            yield client


def _is_responding(client: httpx.Client) -> bool:
    with suppress(httpx.ConnectError):
        client.get("health")
        return True
    return False
