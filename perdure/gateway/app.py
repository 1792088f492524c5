"""The ASGI app."""

import os
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response

from perdure.client.client import Client
from perdure.gateway.access import Access, Authorize
from perdure.gateway.bodies import MAX_BODY_BYTES
from perdure.gateway.call import Gateway
from perdure.gateway.errors import error_response
from perdure.gateway.overrides import OVERRIDES
from perdure.protocol.errors import PerdureError


def create_app(
    client: Client | None = None,
    *,
    token: str | None = None,
    authorize: Authorize | None = None,
    allow_origins: Collection[str] = (),
    allow_hosts: Collection[str] = (),
    allow_overrides: Collection[str] = (),
    max_body_bytes: int = MAX_BODY_BYTES,
    keep_alive: float = 15,
) -> Starlette:
    """The gateway, to serve or to mount."""
    access = Access(token or os.environ.get("PERDURE_GATEWAY_TOKEN"), authorize, allow_origins, allow_hosts)
    gateway = Gateway(client, access, allow_overrides, max_body_bytes, keep_alive)
    from perdure.gateway.chat import routes
    return Starlette(
        routes=[endpoint.route(gateway) for endpoint in routes],
        exception_handlers={PerdureError: lambda request, error: error_response(error)},
    )
