import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import pytest

import recbook as rb
from recbook.ai316 import Remote, environment_client, grade, grader
from recbook.http.client import create_client
from recbook.sdk import RecommendClient


@contextmanager
def serve_slow_response(prefix):
    """Answer each request with `prefix`, then one byte every 20 ms until the client disconnects."""

    class SlowHandler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                self.request.sendall(prefix)
                while True:
                    time.sleep(0.02)
                    self.request.sendall(b"x")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SlowHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("prefix", [b"HTTP/1.1 200 OK\r\nslow: ", b"HTTP/1.1 200 OK\r\ncontent-length: 99999\r\n\r\n"])
def test_client_timeouts_limit_total_duration(prefix, monkeypatch):
    monkeypatch.setattr(environment_client, "MAX_ATTEMPTS", 1)
    monkeypatch.setattr(grader, "TRAIN_TIMEOUT", 0.5)
    with serve_slow_response(prefix) as url:
        with Remote(url, "a", timeout=0.5) as environment, pytest.raises(rb.InputError, match="No complete response"):
            environment.reset()
        with RecommendClient(url, timeout=0.5) as client, pytest.raises(ConnectionError, match="No complete response"):
            client.health()
        result = grade(url, runs=1, steps=2, history=10)
    assert result.score == grader.MISS_PENALTY and "took longer" in repr(result)


def test_timeout_limits_upload_to_slow_reader():
    def read_slowly(listener):
        with listener.accept()[0] as connection:
            while not is_finished.wait(0.02):
                connection.recv(2**19)

    is_finished = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=read_slowly, args=(listener,), daemon=True).start()
        with create_client(f"127.0.0.1:{listener.getsockname()[1]}", 0.5) as client:
            start_time = time.monotonic()
            with pytest.raises(httpx.ReadTimeout, match="No complete response"):
                client.post("/", content=bytes(2**27))  # The server needs over 5 s to read it.
        is_finished.set()
    assert time.monotonic() - start_time < 3


def test_timeout_limits_name_resolution(monkeypatch):
    is_finished = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args: is_finished.wait(20) and [])
    with create_client("localhost", 0.1) as client, pytest.raises(httpx.ConnectTimeout):
        client.get("/")
    is_finished.set()


def test_timeout_limits_request_through_proxy(monkeypatch):
    with serve_slow_response(b"HTTP/1.1 200 OK\r\nslow: ") as url:
        monkeypatch.setenv("http_proxy", url)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setattr("recbook.http.client.LOOPBACK_HOSTS", ())
        with create_client(url, 0.3) as client, pytest.raises(httpx.ReadTimeout):
            client.get("/")


UNCLOSED_CLIENTS_SCRIPT = """
import os, signal, sys
from recbook.ai316 import Remote
from recbook.http.client import create_client
from recbook.sdk import RecommendClient
environment, client = Remote(sys.argv[1], "a"), RecommendClient(sys.argv[1], timeout=0.2)
if os.fork():
    os.wait()
signal.alarm(20)
try:
    client.health()
except ConnectionError:
    print("timeout", flush=True)
"""


def test_unclosed_clients_survive_fork_and_do_not_block_exit():
    with serve_slow_response(b"HTTP/1.1 200 OK\r\nslow: ") as url:
        output = subprocess.check_output([sys.executable, "-c", UNCLOSED_CLIENTS_SCRIPT, url], text=True, timeout=90)
    assert output.split() == ["timeout", "timeout"]


@pytest.mark.parametrize("url", ["ftp://me:secret@localhost", "http://me:secret@localhost?a=1", "http://", None])
def test_client_refuses_invalid_url_without_echoing_password(url):
    with pytest.raises(rb.InputError, match="url must") as caught:
        create_client(url, 1)
    assert "secret" not in str(caught.value)
