from contextlib import AsyncExitStack

import httpx
import pytest
from chatting import Chat

from perdure import tool
from perdure.gateway import create_app
from perdure.gateway.server import serving
from perdure.tools import wait
from support import agent


@pytest.fixture
async def gateway(rig):
    """`await gateway(**settings)` serves the rig on loopback, and returns an HTTP client for it.

    `await gateway(app)` serves any other ASGI app.
    """
    async with AsyncExitStack() as stack:

        async def serve(app=None, **settings):
            app = app or create_app(rig.client, open=True, **settings)
            url = await stack.enter_async_context(serving(app))
            limits = httpx.Limits(max_connections=None)
            http = httpx.AsyncClient(base_url=url, timeout=50, limits=limits, trust_env=False)
            return await stack.enter_async_context(http)

        yield serve


@pytest.fixture
async def chat(rig, gateway):
    @tool(approval=True)
    def pay() -> str:
        chat.paid.append(1)
        return "Paid"

    chat = Chat(rig, await gateway())
    await rig.serve(chat.script, agent(pay, wait, instructions="Ours"))
    yield chat
    chat.hold.set()
