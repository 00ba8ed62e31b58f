import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn

from study.ai316.local_server import find_free_port


@contextmanager
def run_app(app):
    server = uvicorn.Server(uvicorn.Config(app, port=find_free_port(), log_level="critical"))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        while not server.started:
            assert thread.is_alive()
            time.sleep(0.01)
        yield f"http://127.0.0.1:{server.config.port}"
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture
def serve_app():
    """A function that serves an app on loopback until the test ends, and returns its URL."""
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(run_app(app))
