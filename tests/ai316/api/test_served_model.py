"""`graded_app(engine=...)`, with real processes."""

import importlib
import logging
import os
import re
import shutil
import sys
import threading
import time
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil
import pytest
from fastapi.testclient import TestClient

import recbook as rb
from recbook.ai316 import grade
from recbook.ai316.api import served_model
from recbook.ai316.api.engine_package import EnginePackage
from recbook.ai316.api.engine_worker import ENGINE_FILE, EngineWorker
from recbook.ai316.api.model import build_ratings, save_model
from recbook.ai316.api.request_parsing import History
from recbook.ai316.graded import graded_app
from recbook.http.client import create_client
from study.ai316.local_server import find_free_port, run_server

FIXTURES = Path(__file__).parents[1] / "fixtures"
BODY = {"user_history": [0, 0, 7], "item_history": [0, 1, 1], "rating_history": [1, 3, 5]}
LEARNED_VALUES = []


def hang_with_gil():
    re.match("(a+)+$", "a" * 99 + "b")


class ConstantEngine(rb.Engine):
    predicts_ratings = True

    def __init__(self, action=None):
        self.action = action

    def learn(self, ratings):
        assert ratings.shape == (2, 2)
        print("This must not corrupt the replies.")
        if self.action:
            self.action(self)

    def score_pairs(self, users, items, timestamps=None, variables=None):
        actions = {1: lambda: 1 / 0, 2: lambda: np.nan, 3: hang_with_gil, 4: lambda: os._exit(7)}
        return np.array([actions.get(0 if variables is None else variables[0, 0], lambda: 4.25)()])


@pytest.fixture
def model_path(tmp_path, monkeypatch):
    """A saved fallback that predicts 3, with one variable. The timeouts allow for a busy machine."""
    monkeypatch.setattr(served_model, "PREDICT_TIMEOUT", 0.3)
    ratings = build_ratings(History(*BODY.values(), [[0.0]] * 3))
    save_model(rb.engine("global-mean").fit(ratings), tmp_path / "model.zip")
    return tmp_path / "model.zip"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_failed_prediction_gets_fallback_and_engine_recovers(model_path, caplog, capfd, monkeypatch):
    # A server that an earlier test started leaves uvicorn's logger with its own handlers and level.
    monkeypatch.setattr(served_model, "logger", logging.getLogger(__name__))
    children = set(psutil.Process().children())
    with TestClient(graded_app(model_path, engine=ConstantEngine())) as http:
        for variable, expected_cause in enumerate(["ZeroDivisionError", "NaN", "after 1 s", "status 7"], 1):
            wait_until(lambda: http.get("/predict?user=7&item=0").json() == {"rating": 4.25})
            # The mean rating of user 7 is 5, shrunk toward 3 by five ratings.
            assert http.get("/predict?user=7&item=9").json() == {"rating": pytest.approx(20 / 6), "source": "prior"}
            assert http.get(f"/predict?user=7&item=0&variables={variable}").json() == {
                "rating": 3,
                "source": "fallback",
            }
            wait_until(lambda cause=expected_cause: cause in http.get("/health").json()["error"])
            assert expected_cause in caplog.text
    assert "hang_with_gil" in capfd.readouterr().err
    assert set(psutil.Process().children()) <= children


def test_failed_training_is_reported_by_grade(model_path, serve_app):
    shutil.copy(FIXTURES / "sampler-1.zip", model_path)  # The saved model has an error of its own.
    url = serve_app(graded_app(model_path, engine=ConstantEngine()))
    result = grade(url, runs=1, steps=1, interval=0.5, history=50)  # `learn` asserts another shape.
    assert result.score < 16 and "answered 1 of 1" in repr(result) and "training: AssertionError" in repr(result)
    with create_client(url, 30) as http:
        assert "another engine" in http.get("health").json()["error"]


def test_hanging_training_is_stopped_at_deadline(model_path):
    with TestClient(graded_app(model_path, 1.5, engine=ConstantEngine(lambda _: hang_with_gil()))) as http:
        assert "training: timed out after 1.5 s" in http.get("/health").json()["error"]
        assert http.get("/predict?user=7&item=0").json() == {"rating": 3, "source": "fallback"}


SERVE_SCRIPT = """
import functools, sys, time, numpy as np, uvicorn, recbook as rb
from recbook.ai316.api import served_model
from recbook.ai316.graded import graded_app
class Mine(rb.Engine):
    predicts_ratings = True
    def learn(self, ratings):
        self.value = get_offset() + np.random.default_rng().random()
    def score(self, histories):
        return np.full(histories.shape, self.value)
app = graded_app(engine=Mine())
get_offset = functools.cache(lambda: 1)
if __name__ == "__main__":
    served_model.PREDICT_TIMEOUT = 0.5
    uvicorn.run(app, port=int(sys.argv[1]), log_level="error")
"""


def prepare_worker(model_path, engine):
    """Return an in-process worker that has loaded or fitted `engine`, and whether it changed the model file."""
    model_path.with_name(ENGINE_FILE).write_bytes(EnginePackage(engine).payload)
    worker = EngineWorker(model_path.parent)
    return worker, worker.prepare_engine()["is_new"]


def test_restart_reuses_fit_until_script_is_edited(tmp_path, monkeypatch):
    script_path, model_path, port = tmp_path / "my_serve.py", tmp_path / "model.zip", find_free_port()
    script_path.write_text(SERVE_SCRIPT)
    monkeypatch.setenv("RECBOOK_MODEL", str(model_path))
    with run_server([sys.executable, script_path, str(port)], port, os.environ) as http:
        report = http.post("train", json=BODY).json()
        assert (report["engine"], report["finished"], report["saved"]) == ("Mine", True, True)
        wait_until(lambda: "source" not in http.get("predict?user=0&item=0").json())
        ratings = [http.get("predict?user=0&item=0").json()["rating"]]
    monkeypatch.syspath_prepend(tmp_path)
    for script in (SERVE_SCRIPT, SERVE_SCRIPT.replace("lambda: 1", "lambda: 4.0")):
        script_path.write_text(script)
        worker, _ = prepare_worker(model_path, importlib.import_module("my_serve").Mine())
        del sys.modules["my_serve"]
        ratings.append(worker.predict_rating(0, 0, None)["rating"])
    assert 1 < ratings[0] == ratings[1] < 2 and 4 < ratings[2] < 5


class PlainEngine(ConstantEngine):
    def learn(self, ratings):
        self.state = {"mean": np.float64(1), "rows": [np.ones(2), ratings.stars]}
        if self.action == "global":
            LEARNED_VALUES.append(1)
        self.extra = {"defaultdict": defaultdict(float), "object": object()}.get(self.action)


@pytest.mark.parametrize("action", [None, "defaultdict", "object", "global"])
def test_fit_is_repeated_unless_saving_preserves_it(model_path, action):
    # A repeated fit leaves the file unchanged, or each restart would add a version for /restore to select.
    assert [prepare_worker(model_path, PlainEngine(action))[1] for _ in range(2)] == [True, False]
    with zipfile.ZipFile(model_path) as archive:
        assert (archive.infolist()[-1].file_size > 0) == (action is None)


def test_default_api_reports_file_of_given_engine(model_path, monkeypatch):
    monkeypatch.setattr("recbook.ai316.graded.compile_kernels", lambda **_: None)
    prepare_worker(model_path, PlainEngine())
    with TestClient(graded_app(model_path)) as http:
        assert "another engine" in http.get("/health").json()["error"]


def test_fingerprint_covers_parameters_and_neighboring_modules(tmp_path, monkeypatch):
    (tmp_path / "my_model.py").write_text("import recbook\nclass Mine(recbook.Engine):\n    predicts_ratings = True")
    monkeypatch.syspath_prepend(tmp_path)
    engine_class = __import__("my_model").Mine
    fingerprints = [EnginePackage(engine_class(seed=seed)).fingerprint for seed in (0, 0, 1)]
    (tmp_path / "helpers.py").write_text("RANK = 3")
    fingerprints.append(EnginePackage(engine_class()).fingerprint)
    engine_class.rank = 5
    fingerprints.append(EnginePackage(engine_class()).fingerprint)
    del sys.modules["my_model"]
    assert fingerprints[0] == fingerprints[1] and len(set(fingerprints)) == 4


@pytest.mark.parametrize(("name", "expected_source"), [("fm-1.zip", None), ("sampler-1.zip", "fallback")])
def test_format_1_model_opens_with_given_kind(model_path, name, expected_source):
    shutil.copy(FIXTURES / name, model_path)
    with TestClient(graded_app(model_path, engine="global-mean")) as http:
        wait_until(lambda: http.get("/predict?user=0&item=0").json().get("source") == expected_source)
        expected = 4.996252 if expected_source else rb.load_engine(FIXTURES / name).data.mean
        assert http.get("/predict?user=0&item=0").json()["rating"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"engine": "popular"}, "only ranks"),
        ({"engine": "absent"}, "Choose from"),
        ({"engine": ConstantEngine}, "Engine instance"),
        ({"engine": ConstantEngine(threading.Lock())}, "cannot be sent.*lock"),
        ({"path": ConstantEngine()}, "engine="),
    ],
)
def test_invalid_engine_is_refused(arguments, expected_message):
    with pytest.raises(rb.InputError, match=expected_message):
        graded_app(**arguments)
