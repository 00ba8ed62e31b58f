import sys

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import recbook as rb
from recbook.ai316 import grade
from recbook.ai316.api import model_store
from recbook.ai316.api.model import build_ratings, save_model
from recbook.ai316.api.request_parsing import History
from recbook.ai316.graded import graded_app
from recbook.cli.ai316 import app
from recbook.http.client import create_client


def save_constant_model(rating, path):
    save_model(rb.engine("global-mean").fit(build_ratings(History([0], [0], [rating]))), path)


def get_rating(http):
    return http.get("/predict?user=0&item=0").json()["rating"]


@pytest.fixture
def model_path(tmp_path, monkeypatch):
    """A saved model that predicts 4, and a stub trainer whose model predicts 2."""
    save_constant_model(4, tmp_path / "state" / "model.zip")
    save_constant_model(2, tmp_path / "trained.zip")
    trainer_path = tmp_path / "trainer"
    trainer_path.write_text(
        f"""#!/bin/sh\ncp "{tmp_path}/trained.zip" "$4/model.zip"\necho '{{"status": 200}}' > "$4/report.json"\n"""
    )
    trainer_path.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(trainer_path))
    return tmp_path / "state" / "model.zip"


def test_repeated_grading_keeps_saved_model(model_path, serve_app):
    expected = model_path.read_bytes()
    url = serve_app(graded_app(model_path))
    for _ in range(2):
        # With these cut points every true rating is 1, so the trained model's squared error is 1.
        assert grade(url, runs=2, steps=1, interval=0.3, history=10, cuts=[1e9]).score == 1
    with create_client(url, 30) as http:
        assert get_rating(http) == 4
    assert model_path.read_bytes() == expected


def test_rehearsal_model_answers_only_rehearsal_queries(model_path):
    with TestClient(graded_app(model_path)) as http:
        assert http.post("/train", headers={"recbook-rehearsal": "1"}).json()["saved"] is False
        assert http.get("/predict?user=0&item=0", headers={"recbook-rehearsal": "1"}).json() == {"rating": 2}
        assert get_rating(http) == 4


def test_restore_recovers_model_after_repeated_training(model_path, serve_app):
    expected = model_path.read_bytes()
    url = serve_app(graded_app(model_path))
    with create_client(url, 30) as http:
        assert "no previous model" in http.post("/restore").text
        assert all(http.post("/train").json()["saved"] for _ in range(3))
        assert [entry["version"] for entry in http.get("/models").json()] == [1, 2, 3]
        assert [http.post(f"/restore?version={version}").status_code for version in ("9", "../1")] == [400, 400]
        result = CliRunner().invoke(app, ["restore", url, "--version", "1"], catch_exceptions=False)
        assert (result.stdout, get_rating(http), model_path.read_bytes()) == ("Restored version 1.\n", 4, expected)
        http.post("/restore").raise_for_status()
        assert get_rating(http) == 2


def test_pruning_keeps_first_and_last_versions(model_path, monkeypatch):
    monkeypatch.setattr(model_store, "MAX_HISTORY_BYTES", 0)
    with TestClient(graded_app(model_path)) as http:
        for _ in range(4):
            http.post("/train")
        assert [entry["version"] for entry in http.get("/models").json()] == [1, 4]


@pytest.mark.parametrize(("route", "expected_rating"), [("/train", 2), ("/restore", 4)])
def test_damaged_model_fails_health_and_is_preserved(model_path, route, expected_rating):
    with TestClient(graded_app(model_path)) as http:
        http.post("/train")
    damaged_bytes = model_path.read_bytes()[:100]
    model_path.write_bytes(damaged_bytes)
    with TestClient(graded_app(model_path)) as http:
        assert http.get("/health").status_code == 503
        assert http.get("/predict?user=0&item=0").json() == {"rating": 3, "source": "default"}
        http.post(route).raise_for_status()
        assert (http.get("/health").status_code, get_rating(http)) == (200, expected_rating)
    assert (model_path.parent / "model.zip.previous" / "2.damaged").read_bytes() == damaged_bytes


def test_model_directory_is_private(model_path):
    with TestClient(graded_app(model_path)) as http:
        http.post("/train")
    directory = model_path.parent
    assert "*" in (directory / ".gitignore").read_text().splitlines()
    assert [path for path in (directory, *directory.rglob("*.zip")) if path.stat().st_mode & 0o077] == []
