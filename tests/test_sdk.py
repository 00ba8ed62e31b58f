import inspect
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import uvicorn

import recbook as rb
from recbook.agent import RecClient
from recbook.gateway import create_app
from recbook.sdk import RecommendClient


@pytest.fixture
def remote(small_ratings, tmp_path, request, monkeypatch):
    monkeypatch.delenv("RECBOOK_TOKEN", raising=False)
    app = create_app(RecClient(small_ratings, llm=None, state=tmp_path), token=getattr(request, "param", None))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        with RecommendClient(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
            yield client
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize(
    "name", [name for name, value in vars(RecClient).items() if callable(value) and name[0] != "_"]
)
def test_method_signature_matches_rec_client(name):
    actual, expected = (
        [(parameter.name, parameter.default) for parameter in inspect.signature(getattr(cls, name)).parameters.values()]
        for cls in (RecommendClient, RecClient)
    )
    assert actual == [(name, default) for name, default in expected if name != "empty"]


def test_conversation_matches_local_client(remote, small_ratings):
    def run_conversation(client):
        first = client.recommend(np.int64(7), k=3, filters={"exclude_genre": {small_ratings.items["genres"][3][0]}})
        return [
            first,
            client.verify(first),
            client.save_preference(7, "loved", np.array([3, 5]), note="zoë"),
            client.feedback("7", 9, liked=False),
            client.chat("2 more like that", user_id=7, diversity=True),
            client.recommend(like=small_ratings.items["title"][3]),
            client.explain(7, 11, recommended_ids={11, 13}),
            [entry.item_id for entry in client.get_preferences(7).preferences["loved"]],
            client.delete_preference(7, "loved", np.array([5])),
            client.get_preference_summary(7),
            client.session_summary(7),
            client.reset_session(7),
            client.session_summary(7),
            client.catalog(3),
            client.health(),
        ]

    assert run_conversation(remote) == run_conversation(RecClient(small_ratings, llm=None, state=None))


def test_unmatched_request_is_reported_over_http(remote):
    response = remote.chat("about knitting", 1)
    assert (response.match, response.plan.terms, remote.verify(response)) == ("none", ["knitting"], [])
    assert response.notes[0].startswith("Nothing in the catalogue matches")


def test_ingest_feedback_reads_server_file(remote, tmp_path):
    (tmp_path / "feedback.jsonl").write_text('{"user_id": 7, "item_id": 3, "liked": true}\nnonsense\n')
    assert [bad_line.line for bad_line in remote.ingest_feedback().bad_lines] == [2]
    assert remote.ingest_feedback(tmp_path / "feedback.jsonl").known == 1


def test_invalid_input_raises_input_error(remote):
    for arguments, expected_message in (
        ({"k": 0}, "k"),
        ({"filters": {"colour": 1}}, "Unknown filter"),
        ({"like": object()}, "object"),
    ):
        with pytest.raises(rb.InputError, match=expected_message):
            remote.recommend(7, **arguments)
    with pytest.raises(rb.InputError, match="Too Large"):
        remote.chat("x" * 2**20)
    with pytest.raises(rb.InputError, match="URL"):
        RecommendClient("127.0.0.1:8000")


def test_concurrent_requests_share_no_item(remote):
    with ThreadPoolExecutor(8) as pool:
        items = [
            item.item_id for answer in pool.map(lambda _: remote.recommend(7, 2), range(8)) for item in answer.items
        ]
    assert len(set(items)) == 16


def test_unreachable_gateway_raises_connection_error():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="recbook serve"):
            RecommendClient(f"http://127.0.0.1:{closed.getsockname()[1]}").health()


@pytest.mark.parametrize(("host", "expected"), [("localhost", "Bearer secret"), ("other.invalid", None)])
def test_exported_token_is_used_only_for_loopback(monkeypatch, host, expected):
    monkeypatch.setenv("RECBOOK_TOKEN", "secret")
    with RecommendClient(f"http://{host}") as client:  # No request is sent.
        assert client._http.headers.get("authorization") == expected


@pytest.mark.parametrize("remote", ["secret"], indirect=True)
def test_token_is_sent_from_the_argument_or_the_environment(remote, monkeypatch):
    url = str(remote._http.base_url)
    with pytest.raises(rb.InputError, match="RECBOOK_TOKEN"):
        remote.get_preferences(7)
    with RecommendClient(url, token="secret") as client:
        assert client.get_preferences(7).user_id == 7
    monkeypatch.setenv("RECBOOK_TOKEN", "secret")
    with RecommendClient(url) as client:
        assert client.get_preferences(7).user_id == 7
