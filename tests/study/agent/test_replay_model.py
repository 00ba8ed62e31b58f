import json

import pytest

import recbook as rb
from recbook.agent import RecClient
from recbook.agent.llm.remote_model import SCHEMA_PROBE
from recbook.agent.models import Model
from study.agent.replay_model import MissingResponseError, ReplayModel

URL = "http://127.0.0.1:1/v1"


def test_replay_returns_only_recorded_responses(small_ratings, tmp_path):
    path, prompts, engine = tmp_path / "replies.jsonl", [], rb.engine("ease").fit(small_ratings)

    class ReversingModel(Model):
        def ask(self, prompt):
            prompts.append(prompt)
            return json.dumps({"items": [{"id": item_id} for item_id in json.loads(prompt.user)["candidates"]][:-6:-1]})

    def recommend_with(model):
        return RecClient(engine=engine, llm=model, state=None).recommend(1, filters={"mood": "dark"})

    recorder = ReplayModel(path, ReversingModel())
    expected = recommend_with(recorder)
    assert expected.source == "model"
    assert recorder.save_recording()
    assert recommend_with(recorder) == recommend_with(ReplayModel(path)) == expected
    assert len(prompts) == 1
    with pytest.raises(MissingResponseError):
        ReplayModel(path).ask_many([SCHEMA_PROBE])


@pytest.mark.parametrize(
    ("name", "endpoint", "reply", "expected"),
    [
        ("recorded", None, '{"word": "new"}', True),
        ("recorded", None, "Hello!", False),
        ("recorded", None, '{"items": []}', False),
        ("recorded", URL, '{"word": "new"}', False),
        ("other", None, '{"word": "new"}', False),
    ],
)
def test_recording_is_replaced_only_by_usable_responses_of_its_model(tmp_path, name, endpoint, reply, expected):
    path, original = tmp_path / "replies.jsonl", '{"key": "0", "model": "recorded", "reply": "{}"}\n'
    path.write_text(original)
    live = Model()
    vars(live).update(name=name, endpoint=endpoint, ask=lambda prompt: reply)
    recorder = ReplayModel(path, live)
    assert recorder.ask_many([SCHEMA_PROBE]) == [reply]
    assert recorder.save_recording() is expected
    assert (path.read_text() != original) is expected
