import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import httpx
import psutil
import pytest

from recbook.agent import RecClient
from recbook.ai316.graded import graded_app
from recbook.gateway import create_app
from recbook.http import timeouts
from study.ai316.local_server import find_free_port

ORIGIN = "http://localhost:8000"


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("route", ["/recommend", "/train", "/predict"])
async def test_slow_body_gets_408(route, small_ratings, tmp_path, monkeypatch):
    async def generate_slow_body():
        for _ in range(100):
            await asyncio.sleep(0.02)
            yield b" "

    monkeypatch.setattr(timeouts, "BODY_TIMEOUT", 0.1)
    if route == "/recommend":
        app = create_app(RecClient(small_ratings, "popular", llm=None, state=tmp_path))
    else:
        app = graded_app(tmp_path / "model.zip")
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=ORIGIN) as http:
        assert (await http.post(route, content=generate_slow_body())).status_code == 408


# The graded API under uvicorn's defaults, with a trainer that never finishes.
SERVER_SCRIPT = """
import sys, uvicorn
from recbook.http import timeouts
from recbook.ai316 import graded
timeouts.SHUTDOWN_TIMEOUT, graded.compile_kernels, sys.executable = 0.2, lambda **_: None, sys.argv[2]
app = graded.graded_app()
app.get("/large")(lambda: "x" * 30_000_000)
uvicorn.run(app, port=int(sys.argv[1]), log_level="critical")
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_sigterm_stops_server_and_removes_temporary_files(tmp_path):
    temporary_directory, trainer_path, pid_path = tmp_path / "tmp", tmp_path / "trainer", tmp_path / "pid"
    temporary_directory.mkdir()
    trainer_path.write_text(f'#!/bin/sh\necho $$ > "{pid_path}"\nexec sleep 100\n')
    trainer_path.chmod(0o755)
    port = find_free_port()
    environment = os.environ | {"TMPDIR": str(temporary_directory), "RECBOOK_MODEL": str(tmp_path / "model.zip")}
    requests = [
        b"POST /train HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{",  # Half a body.
        b"POST /train HTTP/1.1\r\nHost: localhost\r\n\r\n",  # A running trainer.
        b"POST /train HTTP/1.1\r\nHo",  # Half the headers.
        b"GET /large HTTP/1.1\r\nHost: localhost\r\n\r\n",  # A response that is never read.
    ]
    with ExitStack() as stack:
        command = [sys.executable, "-c", SERVER_SCRIPT, str(port), trainer_path]
        server = stack.enter_context(subprocess.Popen(command, env=environment))
        stack.callback(server.kill)
        wait_until(lambda: is_listening(port))
        connections = [stack.enter_context(socket.create_connection(("127.0.0.1", port), 30)) for _ in requests]
        for connection, request in zip(connections, requests, strict=True):
            connection.sendall(request)
        wait_until(lambda: pid_path.exists() and pid_path.read_text())
        assert connections[3].recv(12) == b"HTTP/1.1 200"
        assert len(list(temporary_directory.iterdir())) == 2
        server.terminate()
        assert server.wait(25) == -signal.SIGTERM
        assert [connection.recv(12) for connection in connections[:2]] == [b"HTTP/1.1 503"] * 2
    assert list(temporary_directory.iterdir()) == []
    assert not psutil.pid_exists(int(pid_path.read_text()))
