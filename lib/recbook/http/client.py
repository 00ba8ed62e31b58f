"""An HTTP client whose timeout limits each request's total duration."""

import ssl
import time
from concurrent.futures import Future
from contextvars import ContextVar
from threading import Thread
from typing import Any, override

import httpcore
import httpx

from recbook.errors import InputError

KEEP_ALIVE_TIMEOUT = 1.0  # Shorter than the servers', so that no request uses a connection that is being closed.
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
CONNECT_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout)  # After these, the request was certainly not sent.
WRITE_CHUNK_BYTES = 2**14

_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)  # Of this thread's request, if it has one.


def create_client(url: str, timeout: float, *, is_scheme_required: bool = False) -> httpx.Client:
    """Create a client whose `timeout` limits each request's total duration. Loopback requests bypass proxies."""
    # The messages omit the URL, which may contain a password.
    try:
        base_url = httpx.URL(url if is_scheme_required or "://" in url else f"http://{url}")
    except (httpx.InvalidURL, TypeError) as error:
        raise InputError(f"url must be a valid URL: {error}") from error
    if base_url.scheme not in ("http", "https") or not base_url.host:
        raise InputError("url must be an HTTP or HTTPS URL with a host, such as http://127.0.0.1:8000.")
    if base_url.query or base_url.fragment:
        raise InputError("url must have no query or fragment.")
    limits = httpx.Limits(keepalive_expiry=KEEP_ALIVE_TIMEOUT)
    return DeadlineClient(
        base_url=base_url, timeout=timeout, limits=limits, trust_env=base_url.host not in LOOPBACK_HOSTS
    )


class DeadlineClient(httpx.Client):
    """Apply a request's read timeout to the whole exchange. httpx restarts that timeout at every byte received.

    Each socket operation gets the time that remains, so a request on an open connection uses only the caller's thread.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        transports: list[Any] = [self._transport, *self._mounts.values()]
        for transport in filter(None, transports):  # httpx has no parameter for httpcore's `network_backend`.
            transport._pool._network_backend = DeadlineBackend()

    @override
    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        timeout = request.extensions.get("timeout", self.timeout.as_dict())["read"]
        with _deadline.set(None if timeout is None else time.monotonic() + timeout):
            try:
                return super().send(request, **options)
            except httpx.ReadTimeout, httpx.WriteTimeout, httpx.PoolTimeout:
                raise httpx.ReadTimeout(f"No complete response within {timeout:g} s.", request=request) from None


class DeadlineBackend(httpcore.SyncBackend):
    @override
    def connect_tcp(self, host: str, port: int, timeout: float | None = None, *args: Any, **options: Any) -> Any:
        """Connect from a daemon thread, because name resolution has no timeout."""
        timeout, connect = _get_remaining_time(httpcore.ConnectTimeout), super().connect_tcp
        connection: Future[httpcore.NetworkStream] = Future()

        def run_connect() -> None:
            try:
                connection.set_result(connect(host, port, timeout, *args, **options))
            except Exception as error:
                connection.set_exception(error)

        Thread(target=run_connect, name="recbook-connect", daemon=True).start()
        try:
            return DeadlineStream(connection.result(timeout))
        except TimeoutError:
            connection.add_done_callback(_close_late_connection)
            raise httpcore.ConnectTimeout("timed out") from None


def _close_late_connection(connection: Future[httpcore.NetworkStream]) -> None:
    if not connection.exception():
        connection.result().close()


class DeadlineStream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream

    @override
    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _get_remaining_time(httpcore.ReadTimeout))

    @override
    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), WRITE_CHUNK_BYTES):  # httpcore restarts the timeout at each partial send.
            self._stream.write(buffer[start : start + WRITE_CHUNK_BYTES], _get_remaining_time(httpcore.WriteTimeout))

    @override
    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        try:
            timeout = _get_remaining_time(httpcore.ConnectTimeout)
        except httpcore.ConnectTimeout:
            self.close()
            raise
        return DeadlineStream(self._stream.start_tls(ssl_context, server_hostname, timeout))

    @override
    def close(self) -> None:
        self._stream.close()

    @override
    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


def _get_remaining_time(error_type: type[httpcore.TimeoutException]) -> float | None:
    """Return the seconds until the current request's deadline, or raise `error_type` if it has passed."""
    deadline = _deadline.get()
    if deadline is None:
        return None
    remaining_time = deadline - time.monotonic()
    if remaining_time <= 0:
        raise error_type("timed out")
    return remaining_time
