"""The client of an environment server."""

import math
import time
from typing import Self

import httpx
import tenacity

from recbook.ai316.environments import Response
from recbook.ai316.messages import LostReplyError
from recbook.errors import InputError
from recbook.http.client import CONNECT_ERRORS, create_client
from recbook.validation import check_real

DEFAULT_DELAY = 0.05
MAX_ATTEMPTS = 4


class RetryableError(InputError):
    """A request failed, and certainly did not advance the environment."""


class Remote:
    """An environment behind HTTP, for `play`. Use it as a context manager, which closes its connections.

    A step is retried only if it was certainly not sent, or the server refused it with status 429.

    Parameters
    ----------
    url : str
        The server's URL.
    user_id : str
        The student's token, which selects an environment on the server.
    delay : float, default 0.05
        The minimum interval between requests, in seconds.
    timeout : float, default 30.0
        The limit on each request's total duration, in seconds.

    Raises
    ------
    InputError
        If `url` is malformed, or `delay` or `timeout` is negative.
    """

    def __init__(self, url: str, user_id: str, *, delay: float = DEFAULT_DELAY, timeout: float = 30.0) -> None:
        self.url, self.user_id, self.delay = url, user_id, check_real("delay", delay)
        self.client = create_client(url, check_real("timeout", timeout))
        self._answer_field, self._last_response_time = "predicted_score", -math.inf

    def reset(self) -> Response:
        """Start a new episode.

        Returns
        -------
        dict
            `nb_users`, `nb_items`, the history and the first query.

        Raises
        ------
        InputError
            If the server refuses the request, or sends no valid response after retries.
        """
        try:
            response = self._send_with_retries("reset", {}, (RetryableError, LostReplyError))  # Safe to repeat.
        except LostReplyError as error:
            raise InputError(f"{self.url} sent no valid response to /reset: {error}") from error
        self._answer_field = "recommended_item" if "next_state" in response else "predicted_score"
        return response

    def predict(self, answer: float) -> Response:
        """Answer the pending query, and advance one step.

        Parameters
        ----------
        answer : float or int
            The predicted rating, or in environment 3 the position of the recommended item in the last state.

        Returns
        -------
        dict
            The true rating or the reward, and the next query.

        Raises
        ------
        InputError
            If the server refuses the request, or is unreachable after retries.
        LostReplyError
            If the request was sent and no valid response arrived.
        """
        return self._send_with_retries("predict", {self._answer_field: answer}, (RetryableError,))

    def _send_with_retries(self, path: str, query: dict[str, float], errors: tuple[type[Exception], ...]) -> Response:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(errors),
            stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
            wait=tenacity.wait_exponential(0.25),
            reraise=True,
        )(self._send_request, path, query)

    def _send_request(self, path: str, query: dict[str, float]) -> Response:
        time.sleep(max(self._last_response_time + self.delay - time.monotonic(), 0))
        try:
            response = self.client.get(path, params={"user_id": self.user_id, **query})
        except CONNECT_ERRORS as error:
            raise RetryableError(f"Cannot connect to {self.url}: {error}") from error
        except httpx.RequestError as error:
            raise LostReplyError(repr(error)) from error
        finally:
            self._last_response_time = time.monotonic()
        if response.is_server_error:
            raise LostReplyError(f"status {response.status_code}")
        if not response.is_success:
            error_type = RetryableError if response.status_code == httpx.codes.TOO_MANY_REQUESTS else InputError
            raise error_type(f"{self.url} refused /{path} with status {response.status_code}: {response.text[:300]!r}")
        try:
            return dict(response.json())
        except (TypeError, ValueError) as error:
            raise LostReplyError("the body is not a JSON object") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.client.close()
