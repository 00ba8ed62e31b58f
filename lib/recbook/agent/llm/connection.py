"""HTTP access to a model server: its credentials, the headers that it receives, and the limits on one request."""

import asyncio
import base64
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote, urlsplit

from recbook.errors import InputError, import_extra

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
MAX_RESPONSE_BYTES = 4 * 2**20
MIN_SECRET_LENGTH = 6  # A shorter string would also match the ids and tags in a valid reply.


class Connection:
    """Sends requests to `url` only. Credentials are `key`, or the user name and password in `url`."""

    def __init__(self, url: str, key: str | None) -> None:
        self.openai, self._httpx = import_extra("openai", "llm"), import_extra("httpx2", "llm")
        try:
            address = urlsplit(url)
            is_valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            is_valid = False
        # An "@" in the path is the end of a password that contains "/". Its start would be taken for the host.
        if not is_valid or not url.isprintable() or address.query or address.fragment or "@" in address.path:
            raise InputError(
                "The model's URL is malformed. Expected a URL such as http://127.0.0.1:8001/v1, with no query, "
                "and with any /, ? or # in a password percent-encoded."
            )
        if key and not (key.isascii() and key.isprintable()):
            raise InputError("key (RECBOOK_LLM_KEY) must consist of printable ASCII characters.")
        userinfo, _, host = address.netloc.rpartition("@")
        if key and userinfo:
            raise InputError("The model has both a key and credentials in its URL. Give only one of them.")
        self.endpoint = f"{address.scheme}://{host}{address.path.rstrip('/') or '/v1'}"
        username, password = unquote(address.username or ""), unquote(address.password or "")
        token = base64.b64encode(f"{username}:{password}".encode()).decode() if userinfo else key or "none"
        self._authorization = f"{'Basic' if userinfo else 'Bearer'} {token}"
        self._secrets = [secret for secret in (token, password or username) if len(secret) >= MIN_SECRET_LENGTH]
        self._uses_proxy = address.hostname not in LOOPBACK_HOSTS
        self._ssl_context = self._httpx.create_ssl_context()

    def redact_secrets(self, text: str) -> str:
        """Remove credentials that the server echoed."""
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text

    def run_request[T](self, send: Callable[[Any], Awaitable[T]], deadline: float) -> T:
        """Await `send(openai_client)`, or raise TimeoutError when `time.monotonic()` reaches `deadline`.

        An httpx timeout restarts at every byte received. Cancelling a task bounds the total time and closes the socket.
        """

        async def run_until_deadline() -> T:
            async with self._create_client() as client, asyncio.timeout(deadline - time.monotonic()):
                return await send(client)

        executor = ThreadPoolExecutor(1)  # The calling thread may already run an event loop, as in Jupyter.
        try:
            # A DNS lookup cannot be cancelled, so the wait for the thread has a timeout too.
            return executor.submit(asyncio.run, run_until_deadline()).result(deadline - time.monotonic())
        finally:
            executor.shutdown(wait=False)

    def _create_client(self) -> Any:
        http_client = self._httpx.AsyncClient(
            verify=self._ssl_context,
            trust_env=self._uses_proxy,
            follow_redirects=False,
            event_hooks={"request": [self._replace_headers], "response": [self._limit_response_size]},
        )
        return self.openai.AsyncOpenAI(
            base_url=self.endpoint, api_key="none", timeout=None, max_retries=0, http_client=http_client
        )

    async def _replace_headers(self, request: Any) -> None:
        """Discard every header that openai set, since it fills them from the OPENAI_* environment variables."""
        headers = {"Host": request.url.netloc, "Authorization": self._authorization, "User-Agent": "recbook"}
        if body := await request.aread():
            headers |= {"Content-Type": "application/json", "Content-Length": str(len(body))}
        request.headers = self._httpx.Headers(headers | {"Accept": "application/json"})

    async def _limit_response_size(self, response: Any) -> None:
        stream = response.stream

        class LimitedStream(self._httpx.AsyncByteStream):  # type: ignore[name-defined]
            async def __aiter__(self) -> Any:
                async for chunk in stream:
                    if response.num_bytes_downloaded > MAX_RESPONSE_BYTES:
                        raise ResponseTooLargeError
                    yield chunk

            async def aclose(self) -> None:
                await stream.aclose()

        response.stream = LimitedStream()


class ResponseTooLargeError(Exception):
    """The response body exceeds `MAX_RESPONSE_BYTES`."""
