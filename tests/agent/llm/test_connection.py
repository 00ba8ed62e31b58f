"""What a model server receives, and how long it can delay a request."""

import asyncio
import base64
import json
import logging
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from recbook.agent import RecClient
from recbook.agent.llm.remote_model import SCHEMA_PROBE, ServedModel
from recbook.agent.models import ModelFailure, open_model
from recbook.errors import InputError


class EchoHandler(BaseHTTPRequestHandler):
    """Records each request, and replies with its Authorization header unless the server has `raw_response`."""

    def do_GET(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append(f"{self.path}\n{self.headers}")
        authorization = self.headers["Authorization"]
        body = json.dumps({"data": [{"id": authorization}], "choices": [{"message": {"content": authorization}}]})
        default = f"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{body}"
        with suppress(ConnectionError):
            self.wfile.write((self.server.raw_response or default).encode())
            while self.server.endless_chunk:
                self.wfile.write(self.server.endless_chunk)
                time.sleep(0.01)
        self.server.disconnected.set()

    do_POST = do_GET


@pytest.fixture
def echo_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), EchoHandler) as server:
        vars(server).update(requests=[], raw_response=None, endless_chunk=None, disconnected=threading.Event())
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def clear_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in ("URL", "KEY", "MODEL"):
        monkeypatch.delenv(f"RECBOOK_LLM_{part}", raising=False)


def test_openai_variables_are_not_sent(echo_server, server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: secret\nAuthorization: secret\nUser-Agent: secret")
    for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, server.url)
    assert open_model(echo_server.url).ask(SCHEMA_PROBE) == "Bearer none"
    assert "secret" not in "".join(echo_server.requests)
    assert not server.bodies


def test_redirect_is_not_followed(echo_server, server):
    echo_server.raw_response = f"HTTP/1.0 307 Redirect\r\nLocation: {server.url}/v1/chat/completions\r\n\r\n"
    assert "307" in str(ServedModel(echo_server.url, "m", "secret-key").ask_many([SCHEMA_PROBE])[0])
    assert not server.bodies


def test_url_credentials_are_sent_and_redacted(echo_server, ease, caplog):
    caplog.set_level(logging.DEBUG)
    client = RecClient(engine=ease, llm=echo_server.url.replace("//", "//me:se%2Fcret@"), state=None)
    response = client.recommend(1, remember=False)
    output = f"{response.model_dump_json()} {client.health()} {client!r} {client.model.ask(SCHEMA_PROBE)} {caplog.text}"
    token = base64.b64encode(b"me:se/cret").decode()
    assert f"Basic {token}" in echo_server.requests[-1]
    assert client.model.endpoint == f"{echo_server.url}/v1"
    assert "cret" not in output
    assert token not in output


@pytest.mark.parametrize("url", ["me:1/secret@127.0.0.1", "me:1#secret@127.0.0.1", "127.0.0.1/v1?key=secret"])
def test_ambiguous_url_is_rejected_without_echo(url):
    with pytest.raises(InputError, match="malformed") as raised:
        open_model(f"http://{url}")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "prefix", ["HTTP/1.0 200 OK\r\nX-Header: ", "HTTP/1.0 200 OK\r\n\r\n", "HTTP/1.0 503 No\r\n\r\n"]
)
def test_timeout_bounds_endless_response_and_closes_socket(echo_server, prefix):
    echo_server.raw_response, echo_server.endless_chunk = prefix, b"x"
    with pytest.raises(ModelFailure, match="timed out"):
        ServedModel(echo_server.url, "m", timeout=1).ask(SCHEMA_PROBE)
    assert echo_server.disconnected.wait(10)


def test_timeout_bounds_retries(server):
    server.statuses += [503] * 4
    assert isinstance(ServedModel(server.url, "m", timeout=5, backoff=3600).ask_many([SCHEMA_PROBE])[0], ModelFailure)
    assert len(server.bodies) == 1


def test_oversized_response_is_rejected(echo_server):
    echo_server.raw_response, echo_server.endless_chunk = "HTTP/1.0 200 OK\r\n\r\n", b" " * 2**20
    with pytest.raises(ModelFailure, match="too large"):
        ServedModel(echo_server.url, "m").ask(SCHEMA_PROBE)


def test_request_works_inside_event_loop(server):
    async def ask_model():
        return ServedModel(server.url).ask(SCHEMA_PROBE)

    assert asyncio.run(ask_model()) == '{"word": "quillwort"}'
