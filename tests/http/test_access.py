from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from recbook.agent import RecClient
from recbook.ai316.environment_server import create_environment_app
from recbook.ai316.graded import graded_app
from recbook.gateway import create_app

ORIGIN = "http://localhost:8000"
BROWSER = {"user-agent": "Mozilla/5.0", "accept-language": "en"}
CROSS_SITE_HEADERS = [
    {"sec-fetch-site": "cross-site"},
    {"sec-fetch-site": "same-site"},
    {"sec-fetch-site": "none", "sec-purpose": "prefetch"},
    {"origin": "https://other.invalid"},
    {"origin": "http://localhost:8001"},
    {"origin": "null"},
    {"referer": "https://other.invalid/localhost:8000"},
    {"accept": "image/avif,image/webp,*/*"},
    BROWSER | {"accept": "*/*"},
]
ALLOWED_HEADERS = [
    {},
    {"user-agent": "Mozilla/5.0 (Windows NT 10.0) PowerShell/7.5"},
    BROWSER | {"sec-fetch-site": "none"},
    BROWSER | {"sec-fetch-site": "same-origin", "origin": ORIGIN},
    BROWSER | {"referer": f"{ORIGIN}/docs"},
]
NAVIGATION_HEADERS = BROWSER | {"accept": "text/html,*/*"}  # Plain HTTP off loopback: a typed URL, link or frame.
REBOUND_HEADERS = BROWSER | {"host": "other.invalid:8000", "origin": "http://other.invalid:8000"}


@pytest.mark.parametrize("server", ["gateway", "graded", "environment"])
def test_cross_site_requests_are_refused(server, small_ratings, tmp_path):
    if server == "gateway":
        app, allowed_path = create_app(RecClient(small_ratings, "popular", llm=None, state=tmp_path)), "/health"
    elif server == "graded":
        app, allowed_path = graded_app(tmp_path / "model.zip"), "/predict?user=0&item=0"
    else:
        app, allowed_path = create_environment_app(history=5), "/reset?user_id=a"
    http = TestClient(app, base_url=ORIGIN)
    routes = [(method, path) for path, methods in app.openapi()["paths"].items() for method in methods]
    for headers in CROSS_SITE_HEADERS:
        assert {http.request(*route, headers=headers).status_code for route in routes} == {403}, headers
        assert http.get("/docs", headers=headers).status_code == 200
    for headers in ALLOWED_HEADERS:
        assert http.get(allowed_path, headers=headers).status_code == 200, headers
    assert http.get(allowed_path, headers=NAVIGATION_HEADERS).status_code == (403 if server == "environment" else 200)
    if server == "graded":
        assert http.get("/train", headers=NAVIGATION_HEADERS).status_code == 403
    assert http.get(allowed_path, headers=REBOUND_HEADERS).status_code == 400
    expected = 400 if server == "gateway" else 200
    assert http.get(allowed_path, headers={"host": "tunnel.invalid"}).status_code == expected


@pytest.mark.parametrize(("published_address", "expected"), [("127.0.0.1", 400), ("0.0.0.0", 200)])
def test_container_checks_host_when_published_on_loopback(tmp_path, monkeypatch, published_address, expected):
    monkeypatch.setenv("RECBOOK_PUBLISH", published_address)
    http = TestClient(graded_app(tmp_path / "model.zip"), base_url="http://192.0.2.1")  # In process: no socket.
    assert http.get("/health", headers=REBOUND_HEADERS).status_code == expected


def test_compose_publishes_on_loopback_by_default():
    assert '- "${RECBOOK_PUBLISH:-127.0.0.1}:5002:5002"' in (Path(__file__).parents[2] / "compose.yaml").read_text()
