"""The route that AG-UI clients talk to. A thread is a session, as a chat is."""

from typing import Any

from starlette.responses import Response

from perdure.gateway.routing import EVENT_STREAM, Endpoint
from perdure.gateway.scope import RequestScope
from perdure.protocol.errors import PerdureError


async def run_ag_ui(call: RequestScope) -> Response:
    """Take AG-UI's `RunAgentInput`, and stream the thread's latest turn as AG-UI events."""
    try:
        # An older install of the `gateway` extra lacks this package, and no other route needs it.
        from perdure.gateway.ag_ui.handler import respond
    except ModuleNotFoundError as error:
        reason = f"AG-UI needs {error.name}: pip install 'perdure[gateway]'"
        raise PerdureError("not_installed", reason) from None
    return await respond(call)


routes = [Endpoint("POST", "/agents/{name}/ag-ui", run_ag_ui, dict[str, Any], {200: EVENT_STREAM})]
