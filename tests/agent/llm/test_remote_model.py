import json
import socket
import threading

import pytest

from recbook.agent import RecClient
from recbook.agent.llm.remote_model import SCHEMA_PROBE, ServedModel
from recbook.agent.models import open_model
from recbook.agent.schemas import TAGS

LIGHT_MOOD = {"mood": "light"}


def create_remote_client(ease, url, **options):
    return RecClient(engine=ease, llm=ServedModel(url, **{"backoff": 0.001} | options), state=None)


def request_list(client, filters=None):
    return client.recommend(1, filters=filters, remember=False)


def test_request_uses_only_supported_schema_fields(ease, server):
    client = create_remote_client(ease, server.url)
    response, body = request_list(client, LIGHT_MOOD), server.bodies[0]
    entry = body["response_format"]["json_schema"]["schema"]["properties"]["items"]["items"]["properties"]
    assert entry["id"] == {"type": "integer", "enum": response.trace.evidence.candidates}
    assert entry["tags"]["items"]["enum"] == list(TAGS)
    assert not {"guided_json", "structured_outputs"} & body.keys()
    assert (body["model"], body["chat_template_kwargs"]) == ("mock", {"enable_thinking": False})
    assert body["reasoning_effort"] == "none"
    assert body["max_tokens"] > 0
    assert [item.item_id for item in response.items] == response.trace.evidence.candidates[::-1][:5]
    assert client.health().schemas_enforced is True


def test_probe_detects_unenforced_schemas(ease, server):
    server.text = "Hello!"
    client = create_remote_client(ease, server.url)
    assert "does not enforce" in " ".join(request_list(client).notes)
    assert client.health().schemas_enforced is False


def test_empty_enum_is_never_sent(ease, server):
    assert not request_list(create_remote_client(ease, server.url), {"year_max": 1800}).items
    assert not server.bodies


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_transient_failures_are_retried(ease, server, status):
    server.statuses += [status] * 3
    assert request_list(create_remote_client(ease, server.url), LIGHT_MOOD).source == "model"


@pytest.mark.parametrize("status", [400, 401, 404])
def test_client_errors_are_not_retried_and_leak_no_key(ease, client, server, status):
    server.statuses.append(status)
    response = request_list(create_remote_client(ease, server.url, key="secret-key-123"))
    assert (response.source, len(server.bodies), response.items) == ("fallback", 1, request_list(client).items)
    assert str(status) in response.trace.fallbacks[0]
    assert server.keys == ["Bearer secret-key-123"]
    assert "secret" not in response.model_dump_json()


def test_breaker_opens_after_five_failures_and_closes_on_success(ease, server):
    server.statuses += [503] * 5
    client = create_remote_client(ease, server.url, retries=0, pause=3600)
    responses = [request_list(client) for _ in range(7)]
    assert (len(server.bodies), client.health().status) == (5, "degraded")
    assert "breaker" in responses[-1].trace.fallbacks[0]
    client.model._breaker._retry_time = 0
    assert (request_list(client).source, client.health().status) == ("engine", "ok")


def test_timeout_and_connection_failure_fall_back_to_engine(ease, server):
    server.delay = 0.3
    assert "timed out" in request_list(create_remote_client(ease, server.url, name="m", timeout=0.05)).notes[0]
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        response = request_list(create_remote_client(ease, f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}"))
    assert (len(response.items), response.source) == (5, "fallback")


@pytest.mark.parametrize("text", ['{"items": [{"id": 1', " " * 300, json.dumps({"items": [{"id": 10**9}]})])
def test_invalid_output_gives_valid_list_and_reports_fallback(ease, server, text):
    server.text = text
    client = create_remote_client(ease, server.url)
    response = request_list(client, LIGHT_MOOD)
    assert (len(response.items), response.source, client.verify(response)) == (5, "fallback", [])
    assert "engine's order" in response.trace.fallbacks[0]


@pytest.mark.parametrize("text", ['{"items": [{"id": 1', ""])
def test_truncated_response_is_reported_and_does_not_open_breaker(ease, server, text):
    server.text, server.finish_reason = text, "length"
    client = create_remote_client(ease, server.url)
    responses = [request_list(client) for _ in range(5)]
    assert f"cut off at max_tokens={server.bodies[0]['max_tokens']}" in responses[-1].notes[0]
    assert (responses[-1].source, client.health().status, len(server.bodies)) == ("fallback", "ok", 6)


def test_complete_json_followed_by_whitespace_is_accepted(server):
    server.text, server.finish_reason = '{"word": "quillwort"}' + " " * 50, "length"
    assert ServedModel(server.url, "m").ask(SCHEMA_PROBE) == server.text


def test_ask_many_sends_prompts_concurrently(server):
    model = ServedModel(server.url, "m")
    model.schemas_enforced, server.barrier = True, threading.Barrier(4)
    assert model.ask_many([SCHEMA_PROBE] * 4) == ['{"word": "quillwort"}'] * 4


def test_dotenv_key_is_sent_only_to_its_url(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECBOOK_LLM_URL", raising=False)
    assert open_model("env") is None
    (tmp_path / ".env").write_text(f"RECBOOK_LLM_URL={server.url}/v1\nRECBOOK_LLM_KEY=mine\n")
    open_model("env").ask(SCHEMA_PROBE)
    open_model(f"{server.url}/other").ask(SCHEMA_PROBE)
    assert (server.keys[0], server.keys[-1]) == ("Bearer mine", "Bearer none")


@pytest.mark.parametrize(("status", "expected"), [(500, "mock"), (503, "mock"), (404, "served model")])
def test_model_listing_is_repeated_only_after_transient_failure(ease, server, status, expected):
    client, server.listing_status = create_remote_client(ease, server.url), status
    request_list(client)
    server.listing_status = 200
    assert request_list(client).trace.model == expected


@pytest.mark.parametrize(("status", "expected"), [(400, "ok"), (401, "degraded")])
def test_breaker_ignores_only_rejected_prompts(ease, server, status, expected):
    server.statuses += [status] * 5
    client = create_remote_client(ease, server.url)
    assert {request_list(client).source for _ in range(5)} == {"fallback"}
    assert client.health().status == expected
