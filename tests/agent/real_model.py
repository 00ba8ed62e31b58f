"""Tests with a real model, in process and on Ollama. `make test-llm` runs this file, and `make test` does not."""

import json
from dataclasses import replace

import pytest

from recbook.agent import RecClient
from recbook.agent.evaluation import AgentEvaluator, sample_users
from recbook.agent.llm.remote_model import SCHEMA_PROBE, ServedModel
from recbook.agent.models import ModelFailure, TruncatedResponseError, open_model
from recbook.agent.schemas import TAGS
from recbook.data.splits import leave_one_out
from study.agent.ollama_server import serve_model

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def served_model(request):
    with serve_model(REPOSITORY, request.config.rootpath / "build" / "ollama") as (url, name):
        yield ServedModel(url, name)


@pytest.fixture(scope="module")
def local_model():
    return open_model(f"local:{REPOSITORY}")


@pytest.fixture(scope="module", params=["local_model", "served_model"])
def model(request):
    return request.getfixturevalue(request.param)


def test_schema_is_enforced(model):
    assert json.loads(model.ask(SCHEMA_PROBE)) == {"word": "quillwort"}


def test_batch_applies_separate_schema_to_each_prompt(local_model, small_ratings, ease):
    split = leave_one_out(small_ratings)
    pipelines = AgentEvaluator(ease, split, sample_users(split, 2, 0), k=2).build_pipelines(local_model)
    responses = local_model.ask_many([pipeline.build_prompt(pipeline.candidates[:3]) for pipeline in pipelines])
    for pipeline, response in zip(pipelines, responses, strict=True):
        entries = json.loads(response)["items"]
        assert len(entries) == 2
        assert {entry["id"] for entry in entries} <= {*pipeline.catalog.get_ids(pipeline.candidates[:3])}
        assert {tag for entry in entries for tag in entry["tags"]} <= {*TAGS}


def test_model_ranks_within_constraints(model, ease):
    client = RecClient(engine=ease, llm=model, state=None)
    response = client.recommend(1, 2, {"genre": "Drama", "exclude_genre": "Comedy", "mood": "dark"})
    assert (response.source, len(response.items), client.verify(response)) == ("model", 2, [])
    assert all("Drama" in item.genres and "Comedy" not in item.genres for item in response.items)
    assert client.health().schemas_enforced


def test_model_rewrites_request_within_constraints(model, ease):
    client = RecClient(engine=ease, llm=model, state=None)
    response = client.chat("3 Lynchian dramas, no comedy", 1)
    assert (len(response.items), client.verify(response), response.trace.fallbacks) == (3, [], [])
    assert all("Drama" in item.genres and "Comedy" not in item.genres for item in response.items)
    assert response.trace.stages[0].name == "plan"


def test_server_reports_truncation_and_unknown_model(served_model):
    with pytest.raises(TruncatedResponseError):
        served_model.ask(replace(SCHEMA_PROBE, max_tokens=2))
    with pytest.raises(ModelFailure, match=r"404.*RECBOOK_LLM_MODEL"):
        ServedModel(served_model.endpoint, "absent").ask(SCHEMA_PROBE)
    assert ServedModel(served_model.endpoint).resolve_name().startswith("smollm2")
