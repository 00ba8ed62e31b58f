"""The interface of a language model, the selection of a model from settings, and the batching of prompts."""

import logging
import os
import re
from collections.abc import Generator, Sequence
from typing import Any

from dotenv import dotenv_values

from recbook.agent.llm.prompts import Prompt
from recbook.errors import InputError

DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


class ModelFailure(Exception):
    """Raised by `Model.ask` when the model gives no response.

    The message is shown to users, so it must contain no key, no URL and no text from the server.
    """


class TruncatedResponseError(ModelFailure):
    """The response reached `max_tokens` before its JSON was complete."""

    def __init__(self, max_tokens: int) -> None:
        super().__init__(f"its reply was cut off at max_tokens={max_tokens}")


type Response = str | ModelFailure
type ModelTask[T] = Generator[Prompt, Response, T]
"""A generator that yields a prompt whenever it needs the model, so that `run_batched` can batch the prompts."""
type ModelSpec = Model | str | None
"""A model, "env", a server's URL, "local", "local:<name or directory>", or None or "none" for no model."""


class Model:
    """The base class of language models. A subclass implements `ask`.

    Attributes
    ----------
    name : str
        The name under which the fusion weight and recorded responses are stored.
    endpoint : str or None
        The server's URL without credentials; None for an in-process model.
    prompt_candidate_count : int
        The number of candidates in a ranking prompt. A long list raises it, to at most 40.
    writes_reasons : bool
        Whether ranking prompts request a reason for each item.
    breaker_open : bool
        Whether the circuit breaker is open after consecutive failures.
    schemas_enforced : bool or None
        Whether decoding is constrained to the prompt's schema; None if unknown.
    """

    name = "model"
    endpoint: str | None = None
    prompt_candidate_count = 20
    writes_reasons = True
    breaker_open = False
    schemas_enforced: bool | None = None

    def resolve_name(self) -> str:
        """Determine `name`, which may require a request to the server.

        Returns
        -------
        str
            The model's name.
        """
        return self.name

    def ask(self, prompt: Prompt) -> str:
        """Generate the response to one prompt.

        Parameters
        ----------
        prompt : Prompt
            The messages, and the JSON schema that the response should satisfy.

        Returns
        -------
        str
            The generated text. The agent validates it.

        Raises
        ------
        ModelFailure
            If there is no response. The agent then falls back to the engine's list.
        """
        raise NotImplementedError

    def ask_many(self, prompts: Sequence[Prompt]) -> list[Response]:
        """Generate the responses to a batch of prompts. Override it to process them concurrently.

        Parameters
        ----------
        prompts : sequence of Prompt
            The prompts.

        Returns
        -------
        list of str or ModelFailure
            The text or the failure for each prompt, in order.
        """
        return [self._try_ask(prompt) for prompt in prompts]

    def _try_ask(self, prompt: Prompt) -> Response:
        try:
            return self.ask(prompt)
        except ModelFailure as failure:
            return failure


def run_batched[T](tasks: Sequence[ModelTask[T]], model: Model | None) -> list[T]:
    """Run each task to completion, sending the pending prompts of all tasks to `model` as one batch per round."""
    results: dict[int, T] = {}
    responses: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while responses:
        prompts = {}
        for index, response in responses.items():
            try:
                prompts[index] = tasks[index].send(response)
            except StopIteration as stop:
                results[index] = stop.value
        batch = model.ask_many(list(prompts.values())) if model and prompts else []
        responses = dict(zip(prompts, batch, strict=True))
    return [results[index] for index in range(len(tasks))]


def redact_urls(text: str) -> str:
    """Replace the user name and password of each URL in `text`."""
    return re.sub(r"(?<=:/)(/?)\S*@", r"\1***@", text)


def resolve_settings(llm: str) -> dict[str, str]:
    """Return every RECBOOK_LLM_* setting that applies to `llm`, from the process environment and ./.env.

    A key applies only if its own source has the selected URL, so one source cannot redirect another's key.
    """
    try:
        sources: list[dict[str, str | None]] = [dict(os.environ), dotenv_values(".env", interpolate=False)]
    except (OSError, UnicodeDecodeError) as error:  # The original error's repr holds the file's bytes.
        raise InputError(f"./.env is not readable as UTF-8 text ({type(error).__name__}).") from None
    merged = sources[1] | sources[0]
    url = (merged.get("RECBOOK_LLM_URL") or "none" if llm == "env" else llm).strip()
    settings = {f"RECBOOK_LLM_{part}": merged.get(f"RECBOOK_LLM_{part}") or "" for part in ("TIMEOUT", "RETRIES")}
    settings |= {"RECBOOK_LLM_URL": url, "RECBOOK_LLM_MODEL": "", "RECBOOK_LLM_KEY": ""}
    for source in reversed(sources):
        source_url = (source.get("RECBOOK_LLM_URL") or "").strip().rstrip("/")
        has_same_url = source_url == url.rstrip("/")
        if has_same_url and source.get("RECBOOK_LLM_KEY"):
            settings["RECBOOK_LLM_KEY"] = source["RECBOOK_LLM_KEY"] or ""
        if (has_same_url or not source_url) and "RECBOOK_LLM_MODEL" in source:
            settings["RECBOOK_LLM_MODEL"] = source["RECBOOK_LLM_MODEL"] or ""
    if merged.get("RECBOOK_LLM_KEY") and not settings["RECBOOK_LLM_KEY"] and url.startswith("http"):
        logging.getLogger("recbook").warning(
            "RECBOOK_LLM_KEY is not sent: its source (the environment or ./.env) does not set RECBOOK_LLM_URL to "
            "this server's URL."
        )
    return settings


def open_model(llm: ModelSpec) -> Model | None:
    """Create the model that `llm` specifies."""
    if llm is None or isinstance(llm, Model):
        return llm
    if not isinstance(llm, str):
        raise InputError(f"llm must be None, a string or a Model; got a {type(llm).__name__}.")
    settings = resolve_settings(llm)
    location = settings["RECBOOK_LLM_URL"]
    if location == "none":
        return None
    if location.partition(":")[0] == "local":
        from recbook.agent.llm.local_model import LocalModel

        return LocalModel(location.partition(":")[2] or DEFAULT_LOCAL_MODEL)
    if not location.startswith(("http://", "https://")):
        # The value is omitted from the message, since it may contain credentials.
        raise InputError("llm must be a URL (http://127.0.0.1:11434/v1), local, local:<name>, env or none.")
    from recbook.agent.llm.remote_model import ServedModel

    return ServedModel.from_settings(settings)
