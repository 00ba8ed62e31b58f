import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.responses import PlainTextResponse

import recbook as rb
from recbook.ai316 import Environment, Remote, environment_client, play
from recbook.ai316.players import Player
from study.ai316.local_server import find_free_port

SMALL_SETTINGS = {"users": 20, "items": 30, "history": 200}


class RecordingPlayer(Player):
    observations = []

    def learn(self, rows, outcomes):
        self.observations.extend(zip(rows.user, rows.item, outcomes, strict=True))

    def answer(self, question):
        return 1.2345


def create_lossy_app(calls, status_by_step):
    """Serve environment 1, but corrupt the responses to the steps in `status_by_step` after it advances."""
    lossy_app, environment = FastAPI(), Environment(1, 0, **SMALL_SETTINGS)
    lossy_app.get("/reset")(lambda: environment.reset())

    @lossy_app.get("/predict")
    def predict(predicted_score: float):
        calls.append(predicted_score)
        response = environment.predict(predicted_score)
        return PlainTextResponse("{cut", status_by_step[len(calls)]) if len(calls) in status_by_step else response

    return lossy_app, environment


def test_remote_lost_step_is_neither_retried_nor_learned(serve_app):
    calls = []
    lossy_app, environment = create_lossy_app(calls, {3: 502, 7: 200})
    RecordingPlayer.observations.clear()
    with Remote(serve_app(lossy_app), "a", delay=0) as remote:
        scores = play(RecordingPlayer(every=1), remote, runs=1, steps=12)
    assert [step for step, score in enumerate(calls, 1) if score != 1.2345] == [4, 8] and len(calls) == 12
    assert scores.per_run["steps"].item() == 10 and "Replies lost: 2" in repr(scores)
    users, items, ratings = map(np.array, zip(*RecordingPlayer.observations, strict=True))
    assert len(ratings) == 200 + 8
    assert (
        ratings == 1 + environment.settings.cuts.searchsorted(environment.episode.compute_affinities(users, items))
    ).all()


def test_remote_error_names_server_failure(serve_app, monkeypatch):
    monkeypatch.setattr(environment_client, "MAX_ATTEMPTS", 1)
    unrelated_app = FastAPI()
    unrelated_app.get("/reset")(lambda: {"hello": 1})
    cases = {
        f"127.0.0.1:{find_free_port()}": "Cannot connect",
        serve_app(unrelated_app): "not an AI316 environment",
        serve_app(create_lossy_app([], dict.fromkeys(range(99), 500))[0]): "5 consecutive lost",
    }
    for url, expected_message in cases.items():
        with Remote(url, "a", delay=0) as remote, pytest.raises(rb.InputError, match=expected_message):
            play("global-mean", remote)
