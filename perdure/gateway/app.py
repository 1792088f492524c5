"""The ASGI app: its settings, its routes, and how it answers errors."""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import get_args

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocketClose

from perdure.client.client import Client
from perdure.gateway import runs, updates, workspaces
from perdure.gateway.a2a import handlers as a2a
from perdure.gateway.access import Access, names
from perdure.gateway.ag_ui import handlers as ag_ui
from perdure.gateway.ai_sdk import handlers as ai_sdk
from perdure.gateway.bodies import MAX_BODY_BYTES
from perdure.gateway.grants import Authorize
from perdure.gateway.openai import errors as openai_errors
from perdure.gateway.openai import responses as openai_responses
from perdure.gateway.openai import routes as openai
from perdure.gateway.openapi import document
from perdure.gateway.overrides import OVERRIDES
from perdure.gateway.routing import Endpoint, json_response
from perdure.gateway.scope import Gateway, RequestScope
from perdure.gateway.threads.events import Retries
from perdure.protocol.errors import PerdureError, RunError, failure_of
from perdure.protocol.values import preview

_STATUSES = {
    "invalid_input": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "too_large": 413,
    "unsupported_media_type": 415,
    "internal": 500,
    "temporal": 502,
    "unavailable": 503,
    "store_unavailable": 503,
}
"""Other kinds, such as `run_ended`, are conflicts with the run's state, and get a 409."""


def create_app(
    client: Client | None = None,
    *,
    token: str | None = None,
    authorize: Authorize | None = None,
    open: bool = False,
    allow_origins: Collection[str] = (),
    allow_hosts: Collection[str] = (),
    allow_overrides: Collection[str] = (),
    max_body_bytes: int = MAX_BODY_BYTES,
    keep_alive: float = 15,
    retries: Retries = "hold",
) -> Starlette:
    """The gateway, to serve or to mount. It needs a token or a hook, unless it is `open`.

    Args:
        client: By default, `perdure.connect()` at the first request.
        token: The bearer token that callers must send. PERDURE_GATEWAY_TOKEN by default.
        authorize: `(request, agent, run_id)`, sync or async. Only True or a `Grant` lets the
            request through.
        open: Without a token or a hook, serve every caller on this machine. That includes all
            whom a local proxy passes on.
        allow_origins: Other web origins that may call, such as `https://app.example.com`.
        allow_hosts: Names besides loopback's to accept in `Host`, where that is checked.
        allow_overrides: What callers may set besides input, such as `instructions`.
        keep_alive: Seconds between the comments that keep a stream open.
        retries: For chat requests that name none. `reset` streams tokens and takes back a failed
            attempt's, and `hold` sends each step once it is final.
    """
    if retries not in get_args(Retries):
        raise PerdureError("invalid_input", f"retries is 'hold' or 'reset', not {retries!r}")
    overrides = names(allow_overrides)
    if unknown := overrides.difference(OVERRIDES):
        reason = f"there is no override {min(unknown)!r}; use {', '.join(OVERRIDES)}"
        raise PerdureError("invalid_input", reason)
    access = Access.of(
        token=token,
        authorize=authorize,
        open=open,
        allow_origins=allow_origins,
        allow_hosts=allow_hosts,
    )
    origins = access.origins
    gateway = Gateway(client, access, overrides, max_body_bytes, keep_alive, retries)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        if gateway.client and gateway.client is not client:
            await gateway.client.close()

    cors = Middleware(
        CORSMiddleware,
        allow_origins=list(origins),
        allow_methods=("GET", "POST", "DELETE"),
        expose_headers=("x-should-retry",),
        allow_headers=("*",),
        allow_credentials="*" not in origins,
    )
    app = Starlette(
        routes=[endpoint.route(gateway) for endpoint in ENDPOINTS],
        middleware=[cors] if origins else [],
        exception_handlers=dict.fromkeys((PerdureError, HTTPException, Exception), _answer_error),
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    app.router.default = _refuse_unknown_route
    return app


async def health(call: RequestScope) -> Response:
    """Say that the gateway is up. It asks nothing of Temporal."""
    return json_response({"status": "ok"})


async def openapi(call: RequestScope) -> Response:
    """Describe the routes."""
    return json_response(document(ENDPOINTS, call.request.scope.get("root_path") or "/"))


ENDPOINTS = [
    Endpoint("GET", "/health", health, responses={200: dict[str, str]}, public=True),
    Endpoint("GET", "/openapi.json", openapi, responses={200: dict}, public=True),
    *ai_sdk.routes,
    *ag_ui.routes,
    *a2a.routes,
    *openai.routes,
    *openai_responses.routes,
    *updates.routes,
    *workspaces.routes,
    *runs.routes,
]


async def _refuse_unknown_route(scope: Scope, receive: Receive, send: Send) -> None:
    """Name the path, and the right address if a client was probably given a wrong one."""
    if scope["type"] == "websocket":
        await WebSocketClose()(scope, receive, send)
        return
    path, root = scope["path"], scope.get("root_path", "")
    if path.endswith(("/v1", "/chat/completions", "/responses", "/models")):
        advice = f"give OpenAI's clients a base URL with the path {root}/v1"
    elif path.endswith(("/agent-card.json", "/agent.json")):
        advice = f"give A2A clients a URL with the path {root}/agents/NAME/, with its last slash"
    else:
        advice = f"GET {root}/openapi.json lists the routes"
    raise PerdureError("not_found", f"there is no route {preview(path)!r}; {advice}")


async def _answer_error(request: Request, error: Exception) -> Response:
    headers: Mapping[str, str] | None
    if isinstance(error, HTTPException):
        kinds = {401: "unauthorized", 404: "not_found", 405: "method_not_allowed"}
        status, headers = error.status_code, error.headers
        failure: object = {"kind": kinds.get(status, "forbidden"), "message": error.detail}
        error = PerdureError(kinds.get(status, "forbidden"), str(error.detail))
    else:
        if not isinstance(error, PerdureError):  # The server logs it; its text may hold secrets.
            error = PerdureError("internal", "the gateway failed; see its log")
        # A run's own failure is a 424, whatever its kind: the request for it was in order.
        status = 424 if isinstance(error, RunError) else _STATUSES.get(error.kind, 409)
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
        failure = failure_of(error).to_dict()
    if request.scope["path"].removeprefix(request.scope.get("root_path", "")).startswith("/v1/"):
        return openai_errors.error_response(error, status, headers)
    return JSONResponse(failure, status, headers)
