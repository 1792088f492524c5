"""The A2A routes. They load the SDK at their first use, since it is optional and slow to import."""

from importlib import import_module
from types import ModuleType

from starlette.responses import Response

from perdure.gateway.routing import Endpoint, json_response
from perdure.gateway.scope import RequestScope
from perdure.pacing import LazyImport
from perdure.protocol.errors import Failure


async def agent_card(call: RequestScope) -> Response:
    """Describe an agent to A2A clients."""
    return await _serve("card", call)


async def a2a_request(call: RequestScope) -> Response:
    """Answer a JSON-RPC request of A2A 1.0 or 0.3, with JSON or with server-sent events."""
    return await _serve("answer", call)


async def _serve(name: str, call: RequestScope) -> Response:
    try:
        server = await _server()
    except ImportError as error:
        if (error.name or "perdure").startswith("perdure"):
            raise
        advice = "on the gateway, run: pip install 'perdure[a2a]'"
        reason = f"A2A needs the package {error.name}; {advice}"
        return json_response(Failure(kind="not_installed", message=reason).to_dict(), 501)
    response: Response = await getattr(server, name)(call)
    return response


@LazyImport
def _server() -> ModuleType:
    return import_module("perdure.gateway.a2a.server")


routes = [
    Endpoint(
        "GET", "/agents/{name}/.well-known/agent-card.json", agent_card, responses={200: dict}
    ),
    Endpoint("POST", "/agents/{name}/a2a", a2a_request, responses={200: dict}),
]
