"""Time limits for every server: on receiving a request body, and on shutdown."""

import asyncio
import signal

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

BODY_TIMEOUT = 30.0
SHUTDOWN_TIMEOUT = 3  # With CLEANUP_TIMEOUT, less than the 10 s after which Docker sends SIGKILL.
CLEANUP_TIMEOUT = 5.0
CLOSE_CONNECTION = {"connection": "close"}


class TimeoutMiddleware:
    """Answer 408 to a body that takes over `BODY_TIMEOUT` seconds, and 503 to a request cancelled by shutdown."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.pending_requests: set[asyncio.Future[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._run_lifespan if scope["type"] == "lifespan" else self._run_request)(scope, receive, send)

    async def _run_lifespan(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_after_cleanup() -> Message:
            message = await receive()
            # uvicorn cancels overdue requests but does not await them, so it would exit before their cleanup runs.
            if message["type"] == "lifespan.shutdown" and self.pending_requests:
                await asyncio.wait(self.pending_requests, timeout=CLEANUP_TIMEOUT)
            return message

        set_default_shutdown_timeout()
        await self.app(scope, receive_after_cleanup, send)

    async def _run_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop = asyncio.get_running_loop()
        body_deadline: float | None = loop.time() + BODY_TIMEOUT
        has_response_started = False

        async def receive_with_deadline() -> Message:
            nonlocal body_deadline
            try:
                async with asyncio.timeout_at(body_deadline):
                    message = await receive()
            except TimeoutError:
                detail = f"The request body did not arrive within {BODY_TIMEOUT:g} s."
                raise HTTPException(408, detail, CLOSE_CONNECTION) from None
            if not message.get("more_body"):
                body_deadline = None
            return message

        async def send_and_track(message: Message) -> None:
            nonlocal has_response_started
            has_response_started = True
            await send(message)

        completion = loop.create_future()
        self.pending_requests.add(completion)
        try:
            await self.app(scope, receive_with_deadline, send_and_track)
        except asyncio.CancelledError:
            if has_response_started:
                raise
            await JSONResponse({"detail": "The server is shutting down."}, 503, CLOSE_CONNECTION)(scope, receive, send)
        finally:
            self.pending_requests.remove(completion)
            completion.set_result(None)


def set_default_shutdown_timeout() -> None:
    """Set the running uvicorn server's `timeout_graceful_shutdown`, unless its user did. uvicorn's default is no limit.

    ASGI gives an app no reference to its server, but uvicorn's SIGTERM handler is a bound method of the server.
    """
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    config = getattr(server, "config", None)
    if config is not None and getattr(config, "timeout_graceful_shutdown", 0) is None:
        config.timeout_graceful_shutdown = SHUTDOWN_TIMEOUT
