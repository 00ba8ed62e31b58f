"""The graded API: /train, /predict and /health, and the routes that restore a replaced model."""

import asyncio
import gc
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from recbook.ai316.api import request_parsing, trainer
from recbook.ai316.api.engine_package import EnginePackage
from recbook.ai316.api.model import compile_kernels
from recbook.ai316.api.request_parsing import REHEARSAL_HEADER
from recbook.ai316.api.service import ModelService
from recbook.ai316.players import DEFAULT_RATING
from recbook.aliases import FilePath
from recbook.core.engine import Engine
from recbook.errors import InputError
from recbook.http.access import AccessPolicy, parse_address
from recbook.http.server import create_base_app
from recbook.validation import check_integer, check_real

DEFAULT_DEADLINE = 55.0
MAX_TRAIN_BODY_BYTES = 64 * 2**20
MAX_BODY_BYTES = 2**16


def graded_app(
    path: FilePath | None = None, deadline: float = DEFAULT_DEADLINE, *, engine: Engine | str | None = None
) -> FastAPI:
    """Create the ASGI application of the graded API.

    Parameters
    ----------
    path : path, optional
        The model file; by default RECBOOK_MODEL, or else .recbook/ai316-model.zip.
    deadline : float, default 55.0
        The training timeout in seconds. After it, a fallback `mf` model is served.
    engine : Engine or str, optional
        An engine that predicts ratings, or its kind. /train fits a clone, which runs in a process of its own. If it
        raises, hangs or returns NaN, the fallback model answers, and the log and /health give the cause. By default
        /train selects `OrdinalSampler` or `fm`.

    Returns
    -------
    FastAPI
        The application. It compiles its kernels and loads the model file at start-up.

    Raises
    ------
    InputError
        If `deadline` is not a finite, non-negative number, or `engine` does not predict ratings.
    """
    if isinstance(path, Engine | type):
        raise InputError(f"path must be a file's path; got {path!r}. Pass an engine as engine=.")
    path = path or os.environ.get("RECBOOK_MODEL") or ".recbook/ai316-model.zip"
    package = None if engine is None else EnginePackage(engine)
    service = ModelService(Path(path), check_real("deadline", deadline), package)

    @asynccontextmanager
    async def run_lifespan(app: FastAPI) -> AsyncIterator[None]:
        if package:
            _ = package.payload  # Raises if the engine cannot be serialized.
        compile_kernels(is_fallback_only=package is not None)
        async with service.serve_saved_model():
            gc.freeze()  # Otherwise a full garbage collection would traverse numba's objects during a request.
            yield

    # compose.yaml passes on the address that it publishes, which a container cannot see.
    published_address = parse_address(os.environ.get("RECBOOK_PUBLISH", "").strip("[]"))
    is_published_on_loopback = bool(published_address and published_address.is_loopback)
    policy = AccessPolicy(stateful_paths=["/train"], is_published_on_loopback=is_published_on_loopback)
    app = create_base_app("AI316 graded API", policy, lifespan=run_lifespan)

    @app.get("/predict")
    @app.post("/predict")
    async def predict_rating(request: Request) -> JSONResponse:
        """Predict the rating that `user` would give `item`."""
        fields = await _read_fields(request)
        model = service.rehearsal_model if REHEARSAL_HEADER in request.headers else service.model
        user, item, variables = request_parsing.parse_predict_request(fields)
        if model is None:
            return JSONResponse({"rating": DEFAULT_RATING, "source": "default"})
        return JSONResponse(await model.build_response(user, item, variables))

    @app.get("/train")
    @app.post("/train")
    async def train_model(request: Request) -> JSONResponse:
        """Train on `user_history`, `item_history` and `rating_history`. Respond once the new model is served."""
        with TemporaryDirectory(prefix="recbook-train-") as temporary_directory:
            directory = Path(temporary_directory)
            with (directory / trainer.BODY_FILE).open("wb") as file:
                async for chunk in _stream_body(request, MAX_TRAIN_BODY_BYTES):
                    file.write(chunk)
            metadata = {"query": request.url.query, "is_form": _is_form(request)}
            (directory / trainer.REQUEST_FILE).write_text(json.dumps(metadata))
            return JSONResponse(await service.train_model(directory, REHEARSAL_HEADER in request.headers))

    @app.get("/health")
    async def get_health(request: Request) -> JSONResponse:
        status = service.get_status(REHEARSAL_HEADER in request.headers)
        if service.is_file_damaged and service.model is None:
            detail = "The saved model is damaged or unreadable. Call /restore or /train."
            return JSONResponse(status | {"detail": detail}, 503)
        return JSONResponse(status)

    @app.get("/models")
    async def list_models() -> list[dict[str, Any]]:
        """List the replaced models that /restore accepts, oldest first."""
        return service.store.list_versions()

    @app.post("/restore")
    async def restore_model(request: Request) -> dict[str, Any]:
        """Serve and save the replaced model `version`, by default the previous one."""
        fields = await _read_fields(request)
        request_parsing.check_field_names(fields, ["version"])
        version: Any = fields.get("version")
        with suppress(ValueError):
            version = int(version) if isinstance(version, str) else version
        return await service.restore_model(None if version is None else check_integer("version", version))

    return app


async def _read_fields(request: Request) -> dict[str, Any]:
    body = b"".join([chunk async for chunk in _stream_body(request, MAX_BODY_BYTES)])
    return request_parsing.parse_fields(request.url.query, body, _is_form(request))


def _is_form(request: Request) -> bool:
    return request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded")


async def _stream_body(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    """Yield the body's chunks. Raise 413 as soon as its declared or received length exceeds `max_bytes`."""
    error, received_bytes = HTTPException(413, f"The body is larger than the limit of {max_bytes:,} bytes."), 0
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise error
    try:
        async for chunk in request.stream():
            received_bytes += len(chunk)
            if received_bytes > max_bytes:
                raise error
            if chunk:
                yield chunk
                await asyncio.sleep(0)  # Yield to the event loop, so that a fast upload does not delay predictions.
    except ClientDisconnect:
        raise InputError("The client disconnected before the end of the body.") from None
