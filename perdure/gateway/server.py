"""Serving the gateway inside a program that has other work, and its own signal handlers."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from perdure.protocol.errors import PerdureError

GRACE_SECONDS = 1
BACKLOG = 2048


class _EmbeddedServer(uvicorn.Server):
    """A server that leaves signals to the program around it."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


@asynccontextmanager
async def serving(app: ASGIApp, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[str]:
    """Serve `app` during the block, which gets its URL."""
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        reason = f"the gateway can't listen on {name}:{port}: {error.strerror}"
        raise PerdureError("unavailable", reason) from None
    # asyncio does this only for sockets made with an explicit protocol. Connections inherit it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=3
    )
    server = _EmbeddedServer(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://{name}:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        await asyncio.wait([running], timeout=GRACE_SECONDS)
        # A stream lasts as long as its run. Its reader sees that it broke off, and can resume.
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await running
        listener.close()
