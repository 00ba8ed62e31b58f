import json
import os
import socket
from unittest.mock import Mock

import pytest
from fastapi.testclient import TestClient

import recbook as rb
from recbook.agent import RecClient
from recbook.gateway import MAX_BODY_BYTES, create_app, serve

FEEDBACK_LINE = json.dumps({"user_id": 7, "item_id": 3, "liked": True})


@pytest.fixture
def client(small_ratings, tmp_path):
    (tmp_path / "state").mkdir()
    return RecClient(small_ratings, "popular", llm=None, state=tmp_path / "state")


@pytest.fixture
def http(client):
    with TestClient(create_app(client)) as http:
        yield http


def test_gateway_serves_docs_and_catalog(http, small_ratings):
    assert http.get("/docs").status_code == 200
    assert "/ingest_feedback" in http.get("/openapi.json").json()["paths"]
    assert http.get("/catalog/3").json()["title"] == small_ratings.items["title"][3]
    assert http.get("/catalog/4").status_code == 404


@pytest.mark.parametrize(
    ("route", "body", "expected_message"),
    [
        ("recommend", '{"user_id": 7, "k": 1000000}', "k: "),
        ("recommend", '{"user_id": true}', "user_id"),
        ("recommend", '{"user_id": 7, "genre": "Drama"}', "genre"),
        ("recommend", '{"user_id": 7, "filters": {"colour": "red"}}', "Unknown filter"),
        ("recommend", '{"user_id": 7, "lambda_param": NaN}', "finite"),
        ("recommend", '{"user_id": 7, "\\ud800": 1}', ""),
        ("recommend", '{"user_id": 1' + "0" * 30 + "}", "id"),
        ("recommend", "{", "JSON"),
        ("recommend?k=3", '{"user_id": 7}', "query parameters"),
        ("recommend", "[" * 100_000, "body"),
        ("chat", '{"message": " "}', "empty"),
        ("explain", '{"user_id": 7, "item_id": 4}', "Unknown item"),
        ("save_preference", '{"user_id": 7, "category": "best", "item_ids": [3]}', "loved"),
        ("feedback", '{"user_id": 7, "item_id": 3, "liked": "no"}', "liked"),
    ],
    ids=lambda value: value[:40],
)
def test_invalid_input_gets_4xx_with_message(http, route, body, expected_message):
    response = http.post(route, content=body, headers={"content-type": "application/json"})
    assert response.status_code in (400, 422)
    assert expected_message in response.json()["detail"]


def test_verify_detects_altered_answer(http):
    answer = http.post("/recommend", json={"user_id": 7}).json()
    assert http.post("/verify", json=answer).json() == []
    for overrides in ({"exclude_genres": ["Nope"]}, {"like": [4]}, {"user_id": "x"}, {"k": -1}, {"mood": "nope"}):
        plan = answer["plan"] | overrides
        altered = answer | {"plan": plan, "trace": answer["trace"] | {"plan": plan}}
        assert http.post("/verify", json=altered).status_code < 500
    answer["items"][0]["item_id"] = 4
    assert http.post("/verify", json=answer).json()


@pytest.mark.parametrize("is_chunked", [False, True])
def test_large_body_gets_413(http, is_chunked):
    body = b'{"user_id": 7}' + b" " * MAX_BODY_BYTES
    headers = {"content-type": "application/json"}
    assert http.post("/recommend", content=iter([body]) if is_chunked else body, headers=headers).status_code == 413


def test_ingest_feedback_reads_only_state_directory(http, client, tmp_path):
    outside = tmp_path / "state-2.jsonl"
    outside.write_text(FEEDBACK_LINE)
    (client.state / "feedback.jsonl").symlink_to(outside)
    (client.state / "up").symlink_to(tmp_path)
    (client.state / "loop").symlink_to("loop")
    os.mkfifo(client.state / "pipe")
    for path in (str(outside), "../state-2.jsonl", "up/state-2.jsonl", "loop/../up/state-2.jsonl", None, "pipe", "a\0"):
        response = http.post("/ingest_feedback", json={"feedback_path": path})
        assert (response.status_code, "state directory" in response.text) == (400, True), path
    (client.state / "inside.jsonl").write_text(FEEDBACK_LINE)
    paths = ("inside.jsonl", str(client.state / "inside.jsonl"))
    assert [http.post("/ingest_feedback", json={"feedback_path": path}).json()["added"] for path in paths] == [1, 0]


def test_gateway_refuses_untrusted_host_and_plain_text(http):
    assert http.get("/health", headers={"host": "other.invalid"}).status_code == 400
    assert http.post("/feedback", content=FEEDBACK_LINE, headers={"content-type": "text/plain"}).status_code == 422


def test_cross_site_ingest_feedback_changes_nothing(http, client):
    (client.state / "feedback.jsonl").write_text(FEEDBACK_LINE)
    assert http.post("/ingest_feedback", headers={"origin": "https://other.invalid"}).status_code == 403
    assert http.post("/ingest_feedback").json()["added"] == 1


def test_delete_preference_removes_item(http):
    body = {"user_id": 7, "category": "loved", "item_ids": [3]}
    http.post("/save_preference", json=body)
    assert [http.post("/delete_preference", json=body).json()["deleted"] for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("server_host", "client_host", "expected"),
    [
        ("127.0.0.1", "127.0.0.1", 200),
        ("127.0.0.1", "::ffff:127.0.0.1", 200),
        ("192.0.2.1", "192.0.2.2", 403),
        ("127.0.0.1", "192.0.2.2", 403),  # A proxy's X-Forwarded-For.
    ],
)
def test_app_without_token_serves_only_loopback(client, server_host, client_host, expected):
    # TestClient opens no socket: these addresses are only values in the ASGI scope.
    http = TestClient(create_app(client), base_url=f"http://{server_host}", client=(client_host, 1))
    assert http.post("/get_preferences", json={"user_id": 7}).status_code == expected


@pytest.mark.parametrize("host", ["127.0.0.1", "192.0.2.1"])
def test_token_is_required_on_every_route(client, monkeypatch, host):
    monkeypatch.setenv("RECBOOK_TOKEN", "secret")
    http = TestClient(create_app(client), base_url=f"http://{host}", client=(host, 1))
    schema = http.get("/openapi.json").json()
    assert "HTTPBearer" in schema["components"]["securitySchemes"]
    for path, operations in schema["paths"].items():
        for headers in ({}, {"authorization": "Bearer secre"}, {"authorization": b"Bearer \xe9"}):
            assert http.request(next(iter(operations)), path, headers=headers).status_code == 401
    assert http.get("/health", headers={"authorization": "Bearer secret", "host": "a.invalid"}).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0", "192.0.2.1"])
def test_serve_off_loopback_requires_token_before_binding(client, monkeypatch, host):
    monkeypatch.setattr(socket, "create_server", Mock(side_effect=OSError(0, "mock bind")))
    monkeypatch.setenv("RECBOOK_TOKEN", " ")
    with pytest.raises(rb.InputError, match="RECBOOK_TOKEN"):
        serve(client, host)
    with pytest.raises(rb.InputError, match="mock bind"):
        serve(client, host, token="secret")


def test_serve_reports_port_in_use(client):
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(rb.InputError, match="Can't listen"):
        serve(client, port=listener.getsockname()[1])
