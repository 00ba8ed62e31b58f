"""A model on an OpenAI-compatible server, such as Ollama or vLLM, with timeouts, retries and a circuit breaker."""

import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, override

import tenacity

from recbook.agent.llm.connection import Connection, ResponseTooLargeError
from recbook.agent.llm.prompts import Prompt, build_object_schema, parse_json_object
from recbook.agent.models import Model, ModelFailure, Response, TruncatedResponseError
from recbook.errors import InputError, import_extra
from recbook.validation import check_integer, check_real

RETRY_STATUS_CODES = (429, 502, 503, 504)
MAX_CONSECUTIVE_FAILURES = 5
MAX_CONCURRENT_REQUESTS = 8
LISTING_TIMEOUT = 2.0
DEFAULT_TIMEOUT = 90.0  # A laptop loads the model during the first request.
# The messages do not contain the expected word, so only a server that enforces the schema can return it.
SCHEMA_PROBE = Prompt(
    "Answer briefly.", "Say hello.", build_object_schema(word={"type": "string", "enum": ["quillwort"]}), 30
)


class ServerError(ModelFailure):
    """A failed request. `status_code` is None if the server sent no error status."""

    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


class RetryableError(ServerError):
    """A connection failure, or a status in `RETRY_STATUS_CODES`."""


class ServerTimeoutError(ServerError):
    """The deadline passed."""


class CircuitBreaker:
    """Opens after consecutive failures. It then admits one trial request every `cooldown` seconds."""

    def __init__(self, cooldown: float) -> None:
        self.cooldown, self._lock = cooldown, threading.Lock()
        self._failure_count, self._retry_time = 0, 0.0

    @property
    def is_open(self) -> bool:
        return self._failure_count >= MAX_CONSECUTIVE_FAILURES

    def admit_request(self) -> None:
        with self._lock:
            if self.is_open and time.monotonic() < self._retry_time:
                raise ModelFailure(f"the breaker is open after {MAX_CONSECUTIVE_FAILURES} failures in a row")
            self._retry_time = time.monotonic() + self.cooldown

    def record_result(self, is_success: bool) -> None:
        with self._lock:
            self._failure_count = 0 if is_success else self._failure_count + 1
            self._retry_time = time.monotonic() + self.cooldown


class ServedModel(Model):
    """A remote model. `name` defaults to the first model that the server lists.

    `timeout` bounds the total time of one `ask`, including the model listing, the retries and the schema probe.
    `backoff` is the initial delay between retries, and `pause` the circuit breaker's cooldown. All are in seconds.
    """

    def __init__(
        self,
        url: str,
        name: str | None = None,
        key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        retries: int = 3,
        backoff: float = 1.0,
        pause: float = 30.0,
    ) -> None:
        self._connection, self._outlines = Connection(url, key), import_extra("outlines", "llm")
        self.endpoint, self._timeout = self._connection.endpoint, check_real("timeout", timeout, 0.001)
        self._name = name or None
        self._breaker, self._probe_lock = CircuitBreaker(pause), threading.Lock()
        self._stop = tenacity.stop_after_attempt(check_integer("retries", retries, minimum=0) + 1)
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(RetryableError),
            wait=tenacity.wait_exponential(backoff) + tenacity.wait_random(0, backoff),
            reraise=True,
        )

    @classmethod
    def from_settings(cls, settings: Mapping[str, str]) -> ServedModel:
        """Create the model from the result of `resolve_settings`."""
        try:
            timeout = float(settings.get("RECBOOK_LLM_TIMEOUT") or DEFAULT_TIMEOUT)
            retries = int(settings.get("RECBOOK_LLM_RETRIES") or 3)
        except ValueError:
            raise InputError(
                "RECBOOK_LLM_TIMEOUT must be a number of seconds, and RECBOOK_LLM_RETRIES an integer; got "
                f"{settings['RECBOOK_LLM_TIMEOUT']!r:.20} and {settings['RECBOOK_LLM_RETRIES']!r:.20}."
            ) from None
        url, name, key = (settings[f"RECBOOK_LLM_{part}"] for part in ("URL", "MODEL", "KEY"))
        return cls(url, name, key, timeout, retries)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._name or "served model"

    @property
    def breaker_open(self) -> bool:  # type: ignore[override]
        return self._breaker.is_open

    @override
    def resolve_name(self) -> str:
        if self._name is None and not self._breaker.is_open:
            deadline = time.monotonic() + min(LISTING_TIMEOUT, self._timeout)
            try:
                name = self._translate_errors(lambda: self._connection.run_request(_fetch_model_name, deadline))
                self._name = self._connection.redact_secrets(name)
            except ServerError as error:
                is_transient = isinstance(error, RetryableError | ServerTimeoutError) or error.status_code == 500
                self._name = None if is_transient else ""  # A server with no model list gets an empty name.
        return self.name

    @override
    def ask(self, prompt: Prompt) -> str:
        deadline = time.monotonic() + self._timeout
        self.resolve_name()
        self._breaker.admit_request()
        retrying = self._retrying.copy(stop=self._stop | tenacity.stop_before_delay(deadline - time.monotonic()))
        try:
            response, is_truncated = retrying(self._translate_errors, lambda: self._send_prompt(prompt, deadline))
        except ServerError as error:
            # A rejected prompt is not a server failure, and must not open the breaker for other users.
            self._breaker.record_result(is_success=error.status_code == 400)
            raise
        self._breaker.record_result(is_success=True)
        if self.schemas_enforced is None and prompt.schema:
            self._probe_schema_support(deadline)
        # A complete object may be followed by whitespace up to the limit.
        if is_truncated and prompt.schema and not parse_json_object(response):
            raise TruncatedResponseError(prompt.max_tokens)
        return self._connection.redact_secrets(response)

    @override
    def ask_many(self, prompts: Sequence[Prompt]) -> list[Response]:
        with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as executor:
            return list(executor.map(self._try_ask, prompts))

    def _translate_errors[T](self, send: Callable[[], T]) -> T:
        """Call `send`, and convert any failure to a ServerError without the server's text, which may echo the key."""
        openai = self._connection.openai
        try:
            return send()
        except Exception as error:  # The client raises many exception types for a malformed body.
            cause = getattr(error, "original_exception", None) or error
            if isinstance(cause, TimeoutError | openai.APITimeoutError):
                raise ServerTimeoutError(f"the server timed out (RECBOOK_LLM_TIMEOUT={self._timeout:g})") from None
            if isinstance(cause.__cause__ or cause, ResponseTooLargeError):
                raise ServerError("the server's response was too large") from None
            if isinstance(cause, openai.APIConnectionError):
                raise RetryableError("the server could not be reached") from None
            if isinstance(cause, openai.APIStatusError):
                error_type = RetryableError if cause.status_code in RETRY_STATUS_CODES else ServerError
                hint = "; check RECBOOK_LLM_URL and RECBOOK_LLM_MODEL" * (cause.status_code == 404)
                raise error_type(f"the server answered {cause.status_code}{hint}", cause.status_code) from None
            raise ServerError(f"the server's answer was no completion ({type(cause).__name__})") from None

    def _probe_schema_support(self, deadline: float) -> None:
        if self._probe_lock.acquire(blocking=False):
            try:
                with suppress(Exception):  # The caller's response is valid, and the next request probes again.
                    response, _ = self._send_prompt(SCHEMA_PROBE, deadline)
                    self.schemas_enforced = parse_json_object(response) == {"word": "quillwort"}
            finally:
                self._probe_lock.release()

    def _send_prompt(self, prompt: Prompt, deadline: float) -> tuple[str, bool]:
        """Send one request. Return the text, and whether it reached `max_tokens`.

        `from_openai` sends the schema as `response_format`, which Ollama, llama-server and vLLM all enforce.
        """
        finish_reasons = []
        schema = prompt.schema and self._outlines.types.JsonSchema(json.dumps(prompt.schema))

        async def generate_response(client: Any) -> Any:
            create_completion = client.chat.completions.create

            async def record_finish_reason(**arguments: Any) -> Any:  # outlines returns only the text.
                completion = await create_completion(**arguments)
                finish_reasons.append(completion.choices[0].finish_reason)
                return completion

            client.chat.completions.create = record_finish_reason
            return await self._outlines.from_openai(client, self._name or "")(
                self._outlines.inputs.Chat(prompt.messages),
                schema,
                max_tokens=prompt.max_tokens,
                temperature=0,
                reasoning_effort="none",  # Ollama's switch for thinking. vLLM and llama-server read the next one.
                extra_body={"chat_template_kwargs": {"enable_thinking": False}},
            )

        response = self._connection.run_request(generate_response, deadline)
        return response if isinstance(response, str) else "", "length" in finish_reasons


async def _fetch_model_name(client: Any) -> str:
    return str((await client.models.list()).data[0].id)
