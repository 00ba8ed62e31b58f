import tracemalloc

import pytest
from fastapi.testclient import TestClient

from recbook import InputError
from recbook.ai316 import Environment, environment_pool
from recbook.ai316.environment_server import create_environment_app

SIZE_FIELDS = {"nb_users", "nb_items"}
RATING_FIELDS = SIZE_FIELDS | {"user_history", "item_history", "rating_history", "next_user", "next_item"}
PURCHASE_FIELDS = SIZE_FIELDS | {"state_history", "action_history", "rewards_history", "reward_history", "next_state"}


def create_http(env, seed=0, **settings):
    return TestClient(create_environment_app(env, seed, **settings))


@pytest.mark.parametrize(
    ("env", "reset_fields", "history_length", "answer", "step_fields"),
    [
        (1, RATING_FIELDS, 10_000, "predicted_score=0.761", {"rating", "next_user", "next_item"}),
        (
            2,
            RATING_FIELDS | {"variables_history", "next_variables"},
            2_000,
            "predicted_score=3",
            {"rating", "next_user", "next_item", "next_variables"},
        ),
        (3, PURCHASE_FIELDS, 200, "recommended_item=0", {"reward", "state"}),
    ],
)
def test_server_fields_match_course_protocol(env, reset_fields, history_length, answer, step_fields):
    http = create_http(env)
    response = http.get("/reset?user_id=aaaa").json()
    assert set(response) == reset_fields
    assert {len(values) for name, values in response.items() if name.endswith("_history")} == {history_length}
    assert set(http.get(f"/predict?user_id=aaaa&{answer}").json()) == step_fields


def test_server_episodes_are_independent_and_reproducible_per_token():
    reference, shared = create_http(1, history=20), create_http(1, history=20)
    other = shared.get("/reset?user_id=b").json()
    first = shared.get("/reset?user_id=a").json()
    assert first == reference.get("/reset?user_id=a").json() != other
    shared.get("/predict?user_id=b&predicted_score=1")
    step = "/predict?user_id=a&predicted_score=1"
    assert shared.get(step).json() == reference.get(step).json()
    assert shared.get("/reset?user_id=a").json() != first


@pytest.mark.parametrize(
    ("env", "valid_query", "invalid_query"),
    [(1, "predicted_score=3", f"predicted_score={value}") for value in ("", "abc", "nan", "inf")]
    + [(3, "recommended_item=0", f"recommended_item={value}") for value in ("-1", "30", "1.5", "x")]
    + [(3, "recommended_item=0", "predicted_score=1")],
)
def test_server_refuses_invalid_answer_without_advancing(env, valid_query, invalid_query):
    reference, http_under_test = create_http(env, history=5), create_http(env, history=5)
    for http in (reference, http_under_test):
        http.get("/reset?user_id=a")
    error_response = http_under_test.get(f"/predict?user_id=a&{invalid_query}")
    assert error_response.status_code == 400 and valid_query.split("=")[0] in error_response.json()["detail"]
    assert (
        http_under_test.get(f"/predict?user_id=a&{valid_query}").json()
        == reference.get(f"/predict?user_id=a&{valid_query}").json()
    )


def test_server_refuses_invalid_requests():
    http = create_http(1, history=5)
    assert "user_id" in http.get("/reset").json()["detail"]
    assert http.get("/predict?user_id=a&predicted_score=3").status_code == 409
    assert "Unknown field 'seed'" in http.get("/reset?user_id=a&seed=3").json()["detail"]
    assert "more than one value" in http.get("/reset?user_id=a&user_id=b").json()["detail"]
    assert http.get("/reset?user_id=a&predicted_score=3").status_code == 200
    with pytest.raises(InputError, match="cuts applies"):
        Environment(3, cuts=[1.0])


def test_full_pool_evicts_only_idle_environments(monkeypatch):
    now = 0
    monkeypatch.setattr(environment_pool, "monotonic", lambda: now)
    monkeypatch.setattr(environment_pool, "MAX_ENVIRONMENTS", 2)
    http = create_http(1, history=5)
    assert [http.get(f"/reset?user_id={token}").status_code for token in "ab"] == [200, 200]
    now = 50
    http.get("/predict?user_id=a&predicted_score=3")
    error_response = http.get("/reset?user_id=c")
    assert (error_response.status_code, error_response.headers["retry-after"]) == (429, "10")
    now = 60
    assert http.get("/reset?user_id=c").status_code == 200
    assert [http.get(f"/predict?user_id={token}&predicted_score=3").status_code for token in "abc"] == [200, 409, 200]


def test_expired_token_continues_its_seed_sequence(monkeypatch):
    now = 0
    monkeypatch.setattr(environment_pool, "monotonic", lambda: now)
    reference, http = create_http(1, history=5), create_http(1, history=5)
    expected = [reference.get("/reset?user_id=a").json() for _ in range(2)]
    assert http.get("/reset?user_id=a").json() == expected[0]
    now = environment_pool.IDLE_TIMEOUT
    assert "expired" in http.get("/predict?user_id=a&predicted_score=3").json()["detail"]
    assert http.get("/reset?user_id=a").json() == expected[1]


@pytest.mark.parametrize("settings", [{}, {"users": 100_000, "rank": 20, "history": 1000}])
def test_full_pool_fits_memory_limit(settings):
    pool = environment_pool.EnvironmentPool(1, 0, settings)
    tracemalloc.start()
    try:
        for token in "abc":
            pool.reset_environment(token)
        allocated_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert allocated_bytes / 3 * pool.capacity <= environment_pool.MAX_POOL_BYTES
