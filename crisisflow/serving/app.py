"""The FastAPI application: routes, error handlers and bearer-token authentication."""

import json
import math
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from secrets import compare_digest
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache
from fastapi import APIRouter, FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from crisisflow.errors import CrisisflowError
from crisisflow.inference.base import Predictor
from crisisflow.inference.inputs import RowReader
from crisisflow.io.records import ParsedPost
from crisisflow.serving.bodies import BODY_TOO_LARGE, MAX_JSON_VALUES, BodyBudget
from crisisflow.serving.reloader import LoadedModel, ModelReloader
from crisisflow.serving.scheduler import ScoringScheduler
from crisisflow.serving.schemas import (
    MAX_POSTS,
    ErrorResponse,
    HealthResponse,
    PredictRequest,
    PredictResponse,
)

if TYPE_CHECKING:
    from crisisflow.locations.locator import Locator

type _RouteHandler = Callable[[Request], Awaitable[Response]]

MAX_FEEDS = 16
_ERROR_DESCRIPTIONS = {
    401: "The bearer token is missing or invalid",
    408: "The upload stalled or was too slow",
    413: f"Too large: {BODY_TOO_LARGE} or {MAX_JSON_VALUES:,} JSON values",
    422: f"The request has over {MAX_POSTS:,} posts, or no list `posts`",
    503: "The scoring queue is full",
}


def create_app(
    reloader: ModelReloader, token: str | None, locate: bool = False, probabilities: bool = False
) -> FastAPI:
    """Serve the current model of `reloader`. If `token` is set, `/predict` requires it.

    `locate` and `probabilities` are the defaults of a request's fields of those names.
    """
    app: FastAPI = FastAPIOffline(
        title="crisisflow",
        version=version("crisisflow"),
        summary="Classify social-media posts in a disaster.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # the default calls a public validator
    )
    scheduler = ScoringScheduler()
    locators = LRUCache[str, "Locator"](MAX_FEEDS)  # only the scoring thread uses it

    def score_request(predictor: Predictor, body: PredictRequest) -> list[dict[str, Any]]:
        adds_probabilities = probabilities if body.probabilities is None else body.probabilities
        if not (locate if body.locate is None else body.locate):
            return _score_posts(predictor, body.posts, None, adds_probabilities)
        try:
            locator = predictor.create_locator()
        except CrisisflowError as error:
            raise HTTPException(422, f"body.locate: {error}") from None
        if body.feed:
            locator = locators.setdefault(body.feed, locator)
        return _score_posts(predictor, body.posts, locator, adds_probabilities)

    protected_router = APIRouter(
        route_class=_create_protected_route_class(token),
        dependencies=[Security(HTTPBearer(auto_error=False))] if token else [],
    )

    @protected_router.post(
        "/predict",
        name="predict",
        response_model=PredictResponse,
        responses={
            status_code: {"model": ErrorResponse, "description": description}
            for status_code, description in _ERROR_DESCRIPTIONS.items()
        },
    )
    async def predict_posts(body: PredictRequest, request: Request) -> Response:
        """Predict a label and a score for each target. Per-post failures are in `error`."""
        model = reloader.current
        job = partial(score_request, model.predictor, body)
        return _build_response(model, predictions=await scheduler.run_job(request, job))

    @app.get("/health", name="health", response_model=HealthResponse)
    async def get_health() -> Response:
        """Return the name and version of the served model. No token is required."""
        return _build_response(reloader.current, status="ok")

    @app.exception_handler(HTTPException)
    async def handle_http_error(_: Request, error: HTTPException) -> Response:
        response = _build_response(reloader.current, error.status_code, detail=error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        for detail in error.errors():
            detail.pop("ctx", None)  # its exception is in a reference cycle with the parsed body
        return _build_response(reloader.current, 422, detail=_format_validation_error(error))

    app.include_router(protected_router)
    return app


def _score_posts(
    predictor: Predictor, posts: list[ParsedPost], locator: Locator | None, probabilities: bool
) -> list[dict[str, Any]]:
    rows = RowReader(predictor.input_fields).build_rows(posts)
    predictions = predictor.score_rows(rows)
    records = [
        {"id": post.id, **prediction.to_record(predictor.targets, predictor.has_urgency)}
        for post, prediction in zip(posts, predictions, strict=True)
    ]
    if probabilities:
        for name, column in predictor.build_probability_columns(predictions).items():
            for record, value in zip(records, column.tolist(), strict=True):
                record[name] = None if math.isnan(value) else value  # JSON has no NaN
    if locator:
        locations = predictor.locate_rows(rows, predictions, locator)
        for record, location in zip(records, locations, strict=True):
            record.update(location._asdict())
    return records


def _build_response(model: LoadedModel, status_code: int = 200, **content: object) -> Response:
    body = json.dumps({"model": model.name, "version": model.version, **content})
    return Response(body, status_code, media_type="application/json")


def _format_validation_error(error: RequestValidationError) -> str:
    """Describe the first error only. FastAPI's default response would echo the whole body."""
    detail = error.errors()[0]
    if detail["loc"] == ("body",):
        return 'body: send {"posts": [...]} as application/json'
    location = ".".join(map(str, detail["loc"]))
    return f"{location}: {detail['msg']}"


def _validate_token(request: Request, expected_token: str) -> None:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    is_match = compare_digest(credentials.encode("latin-1"), expected_token.encode())
    if scheme.lower() != "bearer" or not is_match:
        message = "send the server's token as `Authorization: Bearer TOKEN`"
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _create_protected_route_class(token: str | None) -> type[APIRoute]:
    """Check `token` and the body limits before the body is read. A dependency would run after."""
    budget = BodyBudget()

    class ProtectedRoute(APIRoute):
        def get_route_handler(self) -> Any:
            handler: _RouteHandler = super().get_route_handler()

            async def handle_request(request: Request) -> Response:
                if token:
                    _validate_token(request, token)
                return await budget.handle_request(request, handler)

            return handle_request

    return ProtectedRoute
