"""Declaring a route once, for both reading its requests and describing it in OpenAPI."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias, get_type_hints
from urllib.parse import unquote

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Scope

from perdure.gateway.bodies import limited, parse_json, read_body
from perdure.gateway.scope import Gateway, RequestScope
from perdure.pacing import off_loop, paced
from perdure.protocol import requests
from perdure.protocol.errors import invalid_input

Handler: TypeAlias = Callable[..., Awaitable[Response]]


@dataclass(frozen=True)
class Endpoint:
    """A route. Its handler's name and docstring describe it, and a PerdureError is its answer.

    The handler takes a `RequestScope`. If it also has a parameter `body` or `query`, that part of
    the request is parsed as the parameter's type. The type of `query` is a pydantic model.
    """

    method: str
    path: str
    """As in Starlette. `{id:path}` may hold slashes."""
    handler: Handler
    responses: Mapping[int, Any]
    """By status: a type, a media type such as EVENT_STREAM, or None for no body."""
    public: bool = False
    """Whether anyone may call it."""

    @cached_property
    def body_type(self) -> Any:
        return get_type_hints(self.handler).get("body")

    @cached_property
    def query_type(self) -> type[BaseModel] | None:
        return get_type_hints(self.handler).get("query")

    def route(self, gateway: Gateway) -> Route:
        async def respond(request: Request) -> Response:
            if not self.public:
                gateway.access.admit(request)
            call = RequestScope(limited(request, gateway.max_body_bytes), gateway)
            response = await self.handler(call, **await self._arguments(call))
            if isinstance(response, EventSourceResponse):
                response.ping_interval = gateway.keep_alive
            return response

        return _Route(self.path, respond, methods=[self.method], name=self.handler.__name__)

    async def _arguments(self, call: RequestScope) -> dict[str, Any]:
        """Parse the parts of the request that the handler takes."""
        arguments: dict[str, Any] = {}
        if self.query_type:
            given = {name: value for name, value in call.request.query_params.items() if value}
            with invalid_input("query"):
                arguments["query"] = self.query_type.model_validate(given)
        if self.body_type:
            data = await read_body(call.request)
            parse = partial(_parse_body, call, self.body_type, data)
            arguments["body"] = await off_loop(parse, size=len(data))
        return arguments


def _parse_body(call: RequestScope, kind: Any, data: bytes) -> object:
    """Validate a body. Perdure's own requests also refuse unknown fields and overrides."""
    body = parse_json(data)
    if isinstance(kind, type) and issubclass(kind, requests.CallerRequest):
        return call.parse(kind, body)
    with invalid_input("request"):
        return TypeAdapter(kind).validate_python(body)


def json_response(data: object, status: int = 200) -> Response:
    return Response(to_json(data, inf_nan_mode="null"), status, media_type="application/json")


async def list_response(items: Iterable[object]) -> Response:
    """Answer with a JSON array of any length. Other requests go on while its items are made."""
    encoded = [to_json(item, inf_nan_mode="null") async for item in paced(items)]
    return Response(b"[%b]" % b",".join(encoded), media_type="application/json")


class _Route(Route):
    """A route whose ids may hold escaped slashes."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        # `/runs/a%2Fresult` is the run `a/result`, and not the result of `a`.
        last = (scope.get("raw_path") or b"").partition(b"?")[0].rpartition(b"/")[2]
        if "/" in unquote(last) and not self.path.endswith("}"):
            return Match.NONE, {}
        return super().matches(scope)
