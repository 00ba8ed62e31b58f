"""The environment server, with one environment for each `user_id`."""

from contextlib import suppress
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from recbook.ai316.api.request_parsing import check_field_names
from recbook.ai316.environment_pool import EnvironmentPool
from recbook.ai316.environments import SettingValue
from recbook.errors import InputError
from recbook.http.access import AccessPolicy
from recbook.http.server import create_base_app

# The course's clients reuse one dictionary of parameters for both routes.
COURSE_PARAMETERS = ("user_id", "predicted_score", "recommended_item")


def create_environment_app(env: int = 1, seed: int | None = None, **settings: SettingValue) -> FastAPI:
    """Serve `Environment(env, **settings)`. With a `seed`, a token's episodes depend only on the seed and the token."""
    app = create_base_app(f"AI316 environment {env}", AccessPolicy(stateful_paths=["/reset", "/predict"]))
    pool = EnvironmentPool(env, seed, settings)
    answer_field, answer_type = ("recommended_item", int) if env == 3 else ("predicted_score", float)

    # The handlers never await, so requests cannot interleave.
    @app.get("/reset")
    async def reset_environment(request: Request) -> JSONResponse:
        check_field_names(request.query_params, COURSE_PARAMETERS)
        return JSONResponse(pool.reset_environment(_get_parameter(request, "user_id")))

    @app.get("/predict")
    async def step_environment(request: Request) -> JSONResponse:
        check_field_names(request.query_params, COURSE_PARAMETERS)
        environment = pool.get_environment(_get_parameter(request, "user_id"))
        answer: Any = _get_parameter(request, answer_field)
        with suppress(ValueError):  # The environment refuses a non-numeric string, and names the field.
            answer = answer_type(answer)
        return JSONResponse(environment.predict(answer))

    return app


def _get_parameter(request: Request, name: str) -> str:
    value = request.query_params.get(name)
    if not value:
        raise InputError(f"The query parameter {name} is missing.")
    if len(set(request.query_params.getlist(name))) > 1:
        raise InputError(f"The query parameter {name} has more than one value.")
    return value
