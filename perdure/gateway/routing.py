"""Declaring a route together with what the OpenAPI document says of it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from urllib.parse import unquote

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Scope

from perdure.gateway.scope import Gateway, RequestScope

Handler: TypeAlias = Callable[[RequestScope], Awaitable[Response]]

EVENT_STREAM = "text/event-stream"


@dataclass(frozen=True)
class Endpoint:
    """A route. Its handler's name and docstring describe it, and a PerdureError is its answer.

    Args:
        path: As in Starlette. `{id:path}` may hold slashes.
        body: The type of the JSON body, for the document only.
        responses: By status, a type, a media type such as EVENT_STREAM, or None for no body.
        query: The type of each optional query parameter, for the document only.
        public: Whether anyone may call it.
    """

    method: str
    path: str
    handler: Handler
    body: Any = None
    responses: Mapping[int, Any] = field(default_factory=dict)
    query: Mapping[str, Any] = field(default_factory=dict)
    public: bool = False

    def route(self, gateway: Gateway) -> Route:
        async def respond(request: Request) -> Response:
            if not self.public:
                gateway.access.admit(request)
            return await self.handler(RequestScope(request, gateway))

        return _Route(self.path, respond, methods=[self.method], name=self.handler.__name__)


def json_response(data: object, status: int = 200) -> Response:
    return Response(to_json(data, inf_nan_mode="null"), status, media_type="application/json")


class _Route(Route):
    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """An escaped slash belongs to the id, so `/runs/a%2Fresult` is not the result of `a`."""
        last = (scope.get("raw_path") or b"").partition(b"?")[0].rpartition(b"/")[2]
        if "/" in unquote(last) and not self.path.endswith("}"):
            return Match.NONE, {}
        return super().matches(scope)
