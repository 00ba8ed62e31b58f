"""Record a model's responses and replay them, so that the study can be rerun without the model."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import override

from recbook.agent.llm.prompts import Prompt, parse_json_object
from recbook.agent.models import DEFAULT_LOCAL_MODEL, Model, ModelFailure, Response
from recbook.errors import InputError

BATCH_SIZE = 20
MIN_USABLE_FRACTION = 0.5


class MissingResponseError(InputError):
    """A prompt has no recorded response. A response is never synthesized."""


class ReplayModel(Model):
    """Replays a JSON Lines file of replies, keyed by a hash of the model's name, the prompt and the schema.

    With a `live` model, each distinct prompt is sent once instead, and the file changes only in `save_recording`.
    """

    prompt_candidate_count = 10
    writes_reasons = False

    def __init__(self, path: Path | None, live: Model | None = None) -> None:
        lines = path.read_text("utf-8").splitlines() if path and path.exists() else []
        entries = [json.loads(line) for line in lines]
        self.replies: dict[str, str] = {} if live else {entry["key"]: entry["reply"] for entry in entries}
        self.path, self.live = path, live
        self.endpoint = live.endpoint if live else None
        self._recorded_name = entries[-1]["model"] if entries else None
        self._is_usable: list[bool] = []  # one entry for each live reply to a prompt with a schema
        self.name = live.resolve_name() if live else self._recorded_name or DEFAULT_LOCAL_MODEL

    def compute_key(self, prompt: Prompt) -> str:
        return hashlib.sha256(json.dumps([self.name, prompt.messages, prompt.schema]).encode()).hexdigest()[:24]

    @override
    def ask_many(self, prompts: Sequence[Prompt]) -> list[Response]:
        keys = [self.compute_key(prompt) for prompt in prompts]
        missing = [
            (key, prompt) for key, prompt in dict(zip(keys, prompts, strict=True)).items() if key not in self.replies
        ]
        for start in range(0, len(missing), BATCH_SIZE):
            if self.live is None:
                raise MissingResponseError(
                    f"{len(missing)} of {len(keys)} prompts have no recorded reply. Record them with LLM=local."
                )
            batch = dict(missing[start : start + BATCH_SIZE])
            for key, reply in zip(batch, self.live.ask_many(list(batch.values())), strict=True):
                if isinstance(reply, ModelFailure):
                    raise MissingResponseError(f"The model gave no reply to record: {reply}.")
                self.replies[key] = reply
                if batch[key].schema:
                    self._is_usable.append(any(parse_json_object(reply).values()))
        return [self.replies[key] for key in keys]

    def save_recording(self) -> bool:
        """Write the live replies to `path` if most are usable, and return whether the file was written.

        Only the model that made a recording can replace it, and only in this process: a server can report any name.
        """
        is_replaceable = self._recorded_name is None or (self._recorded_name == self.name and self.endpoint is None)
        if not (self.path and is_replaceable and sum(self._is_usable) > MIN_USABLE_FRACTION * len(self._is_usable)):
            return False
        lines = [json.dumps({"key": key, "model": self.name, "reply": reply}) for key, reply in self.replies.items()]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = self.path.with_suffix(".partial")
        temporary_path.write_text("\n".join(lines) + "\n", "utf-8")
        temporary_path.replace(self.path)
        return True
