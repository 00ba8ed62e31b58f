"""Evaluate the agent on the labelled requests. Run this module to record the model's missing replies with Ollama."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import override
from unittest.mock import patch

import pandas as pd

import recbook as rb
from recbook.agent import RecClient
from recbook.agent.conversation import Conversation
from recbook.agent.llm.prompts import Prompt
from recbook.agent.llm.remote_model import ServedModel
from recbook.agent.models import Model, Response, TruncatedResponseError, run_batched
from recbook.agent.parsing.parser import RequestParser
from recbook.agent.pipeline import Pipeline, Request
from recbook.agent.schemas import Recommendations
from recbook.core.engine import Engine
from recbook.report.result_files import find_project_root
from study.agent.ollama_server import serve_model
from study.agent.replay_model import ReplayModel

RECORDING_PATH = Path("results", "agent", "rewrites.jsonl")
RECORDED_REPOSITORY, QUANTIZATION = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "q4_K_M"
LIST_LENGTH, MIN_ACCEPTABLE_COUNT = 5, 3
RULES, RETRIEVAL, WITH_MODEL = "rules alone", "retrieval", "retrieval and model"
DEVELOPMENT, HELD_OUT, FOLLOW_UP = "development", "held-out", "follow-up"
FILE_NAMES = {DEVELOPMENT: "development.jsonl", HELD_OUT: "held_out.jsonl", FOLLOW_UP: "follow_up.jsonl"}
MODEL_SETS = (DEVELOPMENT, FOLLOW_UP)  # The sets on which the model is recorded and compared.


def load_requests() -> pd.DataFrame:
    """Return the columns `set`, `category`, `request` and `acceptable`."""
    directory = Path(__file__).parent / "requests"
    frames = [pd.read_json(directory / name, lines=True).assign(set=label) for label, name in FILE_NAMES.items()]
    return pd.concat(frames, ignore_index=True)


def create_client(engine: Engine, model: Model | None, metadata: bool) -> RecClient:
    """Create a client whose model only rewrites requests: at a fusion weight of 0 it gets no ranking prompt."""
    client = RecClient(engine=engine, llm=model, state=None, metadata=metadata)
    if model:
        client.preference_store.save_weight(client.fusion_weight_key, 0.0)
    return client


def create_rules_function(engine: Engine) -> Callable[[str], Recommendations]:
    """Return a function that answers a message from its parsed constraints, with no text retrieval."""
    retriever = create_client(engine, None, metadata=False).retriever
    parser = RequestParser(retriever.catalog, retriever.vocabulary)

    def answer_message(message: str) -> Recommendations:
        plan = parser.parse_message(message, None, LIST_LENGTH, Conversation())
        plan.terms, plan.exclude_terms, plan.for_children = [], [], False
        return run_batched([Pipeline(retriever, None, Request(plan)).run_stages()], None)[0]

    return answer_message


def score_requests(requests: pd.DataFrame, answer_message: Callable[[str], Recommendations]) -> pd.DataFrame:
    """Add the columns `answered`, `acceptable of 5`, `model calls`, `match` and `titles` to `requests`."""
    rows = []
    for message, acceptable in zip(requests["request"], requests["acceptable"], strict=True):
        response = answer_message(message)
        items = response.items[:LIST_LENGTH]
        count = sum(item.item_id in acceptable for item in items)
        call_count = sum(stage.name == "plan" for stage in response.trace.stages)
        titles = "; ".join(str(item.title) for item in items)
        rows.append((float(count >= MIN_ACCEPTABLE_COUNT), count, call_count, response.match, titles))
    columns = ["answered", "acceptable of 5", "model calls", "match", "titles"]
    return requests.drop(columns="acceptable").join(pd.DataFrame(rows, requests.index, columns))


def score_unconditional_rewrites(requests: pd.DataFrame, client: RecClient) -> pd.DataFrame:
    """Score the development requests with a rewrite of every one, however much it matches."""
    with patch("recbook.agent.client.needs_rewrite", return_value=True):
        return score_requests(requests[requests["set"] == DEVELOPMENT], client.chat)


class AppendingRecorder(ReplayModel):
    """Replays the replies in `path`, and appends the missing ones from `server` one at a time."""

    def __init__(self, path: Path, server: ServedModel) -> None:
        super().__init__(path)
        self.name, self._output_path, self._server = server.name, path, server

    @override
    def ask_many(self, prompts: Sequence[Prompt]) -> list[Response]:
        for prompt in prompts:
            key = self.compute_key(prompt)
            if key not in self.replies:
                try:
                    self.replies[key] = self._server.ask(prompt)
                except TruncatedResponseError:
                    self.replies[key] = ""  # The agent treats both as a failed rewrite.
                with self._output_path.open("a", encoding="utf-8") as file:
                    print(json.dumps({"key": key, "model": self.name, "reply": self.replies[key]}), file=file)
        return super().ask_many(prompts)


def record_replies(ollama_directory: Path) -> None:
    """Record the replies that the notebook needs and the recording lacks."""
    engine, requests = rb.engine("ease").fit(rb.load("ml-100k")), load_requests()
    with serve_model(RECORDED_REPOSITORY, ollama_directory, QUANTIZATION) as (url, name):
        server = ServedModel(url, name, timeout=600)
        server.schemas_enforced = True  # The probe would evict the prompts' prefix from the server's cache.
        recorder = AppendingRecorder(find_project_root() / RECORDING_PATH, server)
        for metadata in (True, False):
            client = create_client(engine, recorder, metadata)
            score_requests(requests[requests["set"].isin(MODEL_SETS)], client.chat)
            score_unconditional_rewrites(requests, client)
    print(f"{RECORDING_PATH} has {len(recorder.replies)} replies.")


if __name__ == "__main__":
    record_replies(Path(sys.argv[1]) if len(sys.argv) > 1 else find_project_root() / "build" / "ollama")
