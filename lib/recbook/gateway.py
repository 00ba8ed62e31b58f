"""The agent over HTTP. Each route calls the `RecClient` method of the same name."""

import gc
import logging
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

import recbook as rb
from recbook.agent import schemas
from recbook.agent.client import FEEDBACK_FILE, RecClient
from recbook.agent.schemas import MAX_ITEMS, Id
from recbook.data.loading import parse_id_or_title
from recbook.errors import InputError, import_extra

import_extra("fastapi", "serve")
from fastapi import Depends, FastAPI, HTTPException, Request, Response  # noqa: E402
from fastapi.security import HTTPBearer  # noqa: E402

from recbook.http.access import AccessPolicy, is_remote_address  # noqa: E402
from recbook.http.auth import resolve_token  # noqa: E402
from recbook.http.server import create_base_app  # noqa: E402

MAX_BODY_BYTES = 2**20


class StrictRequest(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class UserRequest(StrictRequest):
    user_id: Id


class ItemRequest(StrictRequest):
    item_id: Id


class RankingRequest(StrictRequest):
    user_id: Id | None = None
    k: int = Field(5, ge=1, le=MAX_ITEMS)
    remember: bool = True
    reflect: bool = False
    diversity: bool = False
    lambda_param: float = 0.5


class RecommendRequest(RankingRequest):
    filters: dict[str, Any] | None = Field(None, examples=[{"genre": "Sci-Fi", "year_min": 1990}])
    like: list[Id] | Id = []


class ChatRequest(RankingRequest):
    message: str


class ExplainRequest(UserRequest, ItemRequest):
    recommended_ids: list[Id] | Id | None = None


class PreferenceRequest(UserRequest):
    category: str
    item_ids: list[Id] | Id


class SavePreferenceRequest(PreferenceRequest):
    note: str | None = ""
    source: str = "user"


class FeedbackRequest(UserRequest, ItemRequest):
    liked: bool


class IngestFeedbackRequest(StrictRequest):
    feedback_path: str | None = None


class Summary(BaseModel):
    user_id: Id
    summary: str


# The POST routes whose fields are the method's keyword arguments: (request type, response type) by method name.
FORWARDED_ROUTES: dict[str, tuple[type[BaseModel], type[BaseModel] | None]] = {
    "recommend": (RecommendRequest, schemas.Recommendations),
    "chat": (ChatRequest, schemas.Recommendations),
    "explain": (ExplainRequest, schemas.Explanation),
    "save_preference": (SavePreferenceRequest, schemas.Saved),
    "delete_preference": (PreferenceRequest, schemas.Deleted),
    "feedback": (FeedbackRequest, schemas.Saved),
    "get_preferences": (UserRequest, schemas.Preferences),
    "reset_session": (UserRequest, None),
    "catalog": (ItemRequest, schemas.CatalogItem),
}


def create_app(client: RecClient, hosts: Sequence[str] = (), token: str | None = None) -> FastAPI:
    """Create the gateway's ASGI application.

    Parameters
    ----------
    client : RecClient
        The client that handles the requests.
    hosts : sequence of str, default ()
        Names accepted in the Host header without a token, besides localhost and IP addresses.
    token : str, optional
        The bearer token that every request needs; by default RECBOOK_TOKEN. Without one, the application accepts only
        loopback connections.

    Returns
    -------
    FastAPI
        The application.

    Raises
    ------
    InputError
        If the token contains a space or a character that is not printable ASCII.
    """
    policy = AccessPolicy(is_private=True, token=resolve_token(token), hosts=[host.lower() for host in hosts])
    dependencies = [Depends(_refuse_query_parameters)]
    if policy.token:
        dependencies.append(Depends(HTTPBearer(auto_error=False)))  # Adds the Authorize button to /docs.
    app = create_base_app(
        "recbook",
        policy,
        version=rb.__version__,
        max_body_size=MAX_BODY_BYTES,
        redoc_url=None,
        dependencies=dependencies,
    )
    for name, (request_type, response_type) in FORWARDED_ROUTES.items():
        endpoint = _create_endpoint(getattr(client, name), request_type)
        app.post(f"/{name}", name=name, response_model=response_type)(endpoint)

    @app.get("/health")
    def get_health() -> schemas.Health:
        return client.health()

    @app.post("/verify")
    def verify_answer(answer: schemas.Recommendations) -> list[str]:
        return client.verify(answer)

    @app.post("/ingest_feedback")
    def ingest_feedback(body: IngestFeedbackRequest | None = None) -> schemas.Ingested:
        feedback_path = (body and body.feedback_path) or FEEDBACK_FILE
        return client.ingest_feedback(_resolve_feedback_path(client.state, feedback_path))

    @app.post("/get_preference_summary")
    def get_preference_summary(body: UserRequest) -> Summary:
        return Summary(user_id=body.user_id, summary=client.get_preference_summary(body.user_id))

    @app.post("/session_summary")
    def get_session_summary(body: UserRequest) -> Summary:
        return Summary(user_id=body.user_id, summary=client.session_summary(body.user_id))

    @app.get("/catalog/{item_id:path}")
    def get_catalog_item(item_id: str) -> schemas.CatalogItem:
        try:
            return client.catalog(parse_id_or_title(client.data, item_id))
        except InputError as error:
            raise HTTPException(404, str(error)) from error

    return app


def _create_endpoint(method: Callable[..., object], request_type: type[BaseModel]) -> Callable[..., object]:
    def call_method(body: request_type) -> object:  # type: ignore[valid-type]  # FastAPI reads the annotation.
        result = method(**dict(body))
        # FastAPI would validate a returned model again, on a second worker thread.
        return (
            Response(result.model_dump_json(), media_type="application/json")
            if isinstance(result, BaseModel)
            else result
        )

    return call_method


async def _refuse_query_parameters(request: Request) -> None:
    if request.scope["query_string"]:
        raise HTTPException(422, "The gateway takes no query parameters. Send the fields as a JSON object in a POST.")


def _resolve_feedback_path(state_directory: Path | None, raw_path: str) -> Path:
    """Resolve `raw_path` to a file in `state_directory`. All failures share one message, which reveals no file."""
    if state_directory:
        for base_directory in (state_directory, Path.cwd()):
            with suppress(OSError, ValueError):
                # Without `strict`, a symlink loop would leave the symlinks after it unresolved.
                path = Path(os.path.realpath(base_directory / raw_path, strict=True))
                if path.is_relative_to(state_directory.resolve()) and path.is_file():
                    return path
    raise InputError(f"feedback_path must be a file inside the gateway's state directory; got {raw_path!r:.200}.")


def check_bind_host(host: str, token: str | None = None) -> None:
    """Raise InputError if `host` is not loopback and neither `token` nor RECBOOK_TOKEN is set."""
    if resolve_token(token):
        return
    try:
        addresses = [str(entry[4][0]) for entry in socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)]
    except (OSError, UnicodeError) as error:
        raise InputError(f"Can't listen on {host}: {error}.") from error
    if any(map(is_remote_address, addresses)):
        raise InputError(
            f"host {host!r} is not loopback, so the gateway needs a token. Set RECBOOK_TOKEN for it and for its "
            "clients, for example to the output of `openssl rand -hex 32`."
        )


def serve(client: RecClient, host: str = "127.0.0.1", port: int = 8000, token: str | None = None) -> None:
    """Run the gateway until it is interrupted.

    Parameters
    ----------
    client : RecClient
        The client that handles the requests.
    host : str, default "127.0.0.1"
        The address to listen on. Any address except loopback needs a token.
    port : int, default 8000
        The port to listen on. 0 selects a free port, which the start-up line reports.
    token : str, optional
        The bearer token that every request needs; by default RECBOOK_TOKEN.

    Raises
    ------
    InputError
        If `host` is not loopback and there is no token, or the address cannot be bound.
    """
    check_bind_host(host, token)
    uvicorn = import_extra("uvicorn", "serve")
    client.retriever.catalog.text_index.spelling_corrector.correct_word("")  # No request waits for the metadata.
    if not client.model:  # Warm up, so that no request waits for kernel compilation or index construction.
        user_id, item_id = client.data.people.ids.item(0), client.data.catalogue.ids.item(0)
        client.chat("something like that, about travel", user_id, remember=False)
        client.explain(user_id, item_id)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Can't listen on {host} port {port}: {error.strerror}.") from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Avoids a 40 ms delayed ACK on each response.
        address, port = listener.getsockname()[:2]
        url_host = f"[{address}]" if ":" in address else address
        config = uvicorn.Config(create_app(client, [host], token), log_level="warning", access_log=False)
        gc.freeze()  # Later garbage collections skip the imported libraries, so their pauses are short.
        logging.getLogger("recbook").warning(
            "Serving %s on %s at http://%s:%d (see /docs). Preferences and feedback are in %s.",
            *(client.engine.kind, client.data.name, url_host, port, client.state),
        )
        uvicorn.Server(config).run([listener])
