"""The FastAPI application that every server starts from."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from recbook.errors import InputError
from recbook.http.access import AccessMiddleware, AccessPolicy
from recbook.http.timeouts import TimeoutMiddleware

MAX_DETAIL_LENGTH = 2000
MAX_REPORTED_ERRORS = 10


def create_base_app(title: str, policy: AccessPolicy, **options: Any) -> FastAPI:
    """Create an app with access control and timeouts. An InputError gets its `status_code`, by default 400."""
    app = FastAPI(title=title, **options)
    app.add_middleware(TimeoutMiddleware)
    app.add_middleware(AccessMiddleware, policy=policy)
    app.add_exception_handler(InputError, _handle_input_error)
    app.add_exception_handler(RequestValidationError, _handle_input_error)
    return app


async def _handle_input_error(request: Request, error: Exception) -> JSONResponse:
    status_code, detail = getattr(error, "status_code", 400), str(error)
    if isinstance(error, RequestValidationError):
        messages = [f"{'.'.join(map(str, entry['loc'][1:2])) or 'body'}: {entry['msg']}" for entry in error.errors()]
        status_code, detail = 422, "; ".join(messages[:MAX_REPORTED_ERRORS])
    # The detail may quote a lone surrogate from the request, which UTF-8 cannot encode.
    return JSONResponse({"detail": detail[:MAX_DETAIL_LENGTH].encode(errors="replace").decode()}, status_code)
