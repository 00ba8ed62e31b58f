import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fastapi.testclient import TestClient

import recbook as rb
from recbook.ai316 import Environment, graded
from recbook.ai316.api.model import build_ratings, fit_engines, save_model
from recbook.ai316.api.request_parsing import History
from recbook.ai316.graded import graded_app
from study.ai316.validation import compute_mse, request_api_predictions, split_history

VALID_BODY = {"nb_users": 2, "nb_items": 3, "user_history": [0, 1], "item_history": [2, 0], "rating_history": [5, 1]}


@pytest.fixture
def model_path(tmp_path):
    """A saved model that predicts 4."""
    save_model(rb.engine("global-mean").fit(build_ratings(History([0, 1], [0, 1], [4, 4]))), tmp_path / "model.zip")
    return tmp_path / "model.zip"


def test_api_responds_during_training_and_after_restart(tmp_path):
    train, test = split_history(Environment(1, 7).reset(), 0)
    test, model_path = test.take(np.arange(200)), tmp_path / "new" / "model.zip"
    with TestClient(graded_app(model_path)) as http, ThreadPoolExecutor(1) as pool:
        predictions = pool.submit(request_api_predictions, http, train, test)
        while not http.get("/health").json()["training"]:
            assert not predictions.done()
        assert http.get("/predict?user=1&item=2").json() == {"rating": 3.0, "source": "default"}
        assert compute_mse(predictions.result(), test) < 0.08
        expected = http.get("/predict?user=1&item=2").json()
        priors = [http.get(f"/predict?user=nobody&item={item}").json() for item in range(40)]
    assert list(expected) == ["rating"] and {prior["source"] for prior in priors} == {"prior"}
    assert np.corrcoef([prior["rating"] for prior in priors], train.item_means[:40])[0, 1] > 0.9
    with TestClient(graded_app(model_path)) as http:
        assert http.get("/predict?user=1&item=2").json() == expected


def test_predict_accepts_every_encoding(model_path):
    with TestClient(graded_app(model_path)) as http:
        responses = [
            http.get("/predict?user=1&item=0"),
            http.post("/predict?user_id=1.0&item_id=0"),
            http.post("/predict", json={"user": "1", "item": 0}),
            http.post("/predict", data={"user": 1, "item": 0}),
            http.request("GET", "/predict", json={"user_id": 1, "item_id": 0}),
        ]
        assert [response.json() for response in responses] == [{"rating": 4.0}] * 5
        for unknown_id in ("-1", "nan", "inf", "1e400", "0.5", "9" * 30):
            assert http.get(f"/predict?user={unknown_id}&item=0").json() == {"rating": 4.0, "source": "prior"}
        assert "item" in http.get("/predict?user=1").json()["detail"]


@pytest.mark.parametrize(
    ("query", "body", "expected_message"),
    [
        ("user=1&item=0&engine=mf", None, "Unknown field 'engine'"),
        ("user=1&item=0&item_id=1", None, "different values"),
        ("user=1&item=0", {"item": 1}, "different values"),
        ("user=1&item=0&variables=1,2", None, "trained on 0"),
    ],
)
def test_predict_refuses_inapplicable_fields(model_path, query, body, expected_message):
    with TestClient(graded_app(model_path)) as http:
        response = http.post(f"/predict?{query}", json=body)
        assert response.status_code == 400 and expected_message in response.json()["detail"]
        assert http.post("/predict?user=1&item=0&user_id=token", json={"item": 0}).json() == {"rating": 4.0}


def test_variables_affect_predictions(tmp_path):
    indices = np.arange(120)
    variables = np.random.default_rng(0).uniform(1, 5, (120, 1))
    history = History(list(indices // 12), list(indices % 12), list(variables[:, 0]), variables.tolist())
    *_, engine = fit_engines(build_ratings(history))
    save_model(engine, tmp_path / "model.zip")
    with TestClient(graded_app(tmp_path / "model.zip")) as http:
        actual = [http.get(f"/predict?user=1&item=0&variables={value}").json()["rating"] for value in (2, 4)]
    assert actual == pytest.approx([2, 4], abs=0.3)


def test_refused_training_keeps_current_model(model_path, monkeypatch):
    monkeypatch.setattr(graded, "MAX_TRAIN_BODY_BYTES", 500)
    expected = model_path.read_bytes()
    with TestClient(graded_app(model_path)) as http:
        bodies = b"{cut", json.dumps(VALID_BODY | {"nb_users": 10**9}), b" " * 501, iter([b" " * 300] * 2)
        assert [http.post("/train", content=body).status_code for body in bodies] == [400, 413, 413, 413]
        assert http.get("/train").json() == {"detail": "user_history is missing."}
        assert http.get("/predict?user=1&item=0").json() == {"rating": 4.0}
    assert model_path.read_bytes() == expected


def test_training_timeout_serves_fallback_or_current_model(model_path, tmp_path, monkeypatch):
    save_model(rb.engine("global-mean").fit(build_ratings(History([1], [0], [2]))), tmp_path / "fallback.zip")
    trainer_path = tmp_path / "trainer"
    monkeypatch.setattr(sys, "executable", str(trainer_path))
    with TestClient(graded_app(model_path, deadline=0.5)) as http:
        for command, expected_status, expected_rating in (
            ("true", 503, 4),
            (f'cp "{tmp_path}/fallback.zip" "$4/model.zip"', 200, 2),
        ):
            trainer_path.write_text(f"#!/bin/sh\n{command}\nexec sleep 60\n")
            trainer_path.chmod(0o755)
            response = http.post("/train", json=VALID_BODY)
            assert response.status_code == expected_status and not response.json().get("finished")
            assert http.get("/predict?user=1&item=0").json() == {"rating": expected_rating}
