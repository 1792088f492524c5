"""Model objects that are made at each step, with a key for each tenant."""

import asyncio
import gc
import weakref

import pytest

from perdure import Message
from perdure.models import ModelError, ModelRequest
from perdure.testing import Fault, Reply

REQUEST = ModelRequest([Message("user", "Hi")])


@pytest.fixture(params=["responses", "chat", "claude"])
def model_of(request, server, monkeypatch):
    adapter = request.getfixturevalue(request.param).adapter
    # Other tests have used this event loop, and its bound was set then.
    monkeypatch.setattr(adapter("m")._shared_client, "_by_loop", {})
    return lambda tenant: adapter("m", base_url=server.url, api_key=f"sk-of-tenant-{tenant}")


async def answer(model):
    return "".join([update.text async for update in model.stream(REQUEST)])


async def test_tenants_share_a_connection_but_no_key_or_cookie(server, model_of, timings):
    timings.response_drain = 60
    server.script = [Fault(500, headers={"set-cookie": "session=of-a"}), "One", "Two"]
    with pytest.raises(ModelError):
        await answer(model_of("a"))
    await answer(model_of("b"))
    connections = set(server._connections)
    await answer(model_of("a"))

    assert len(connections) == 1
    assert set(server._connections) == connections
    _, of_b, of_a = (str(dict(request.headers)) for request in server.requests)
    assert "tenant-b" in of_b and "tenant-a" not in of_b and "session=" not in of_b
    assert "tenant-a" in of_a and "session=of-a" in of_a


async def test_the_least_recently_used_client_goes(model_of, monkeypatch):
    monkeypatch.setattr("perdure.providers.clients.MAX_CLIENTS", 2)
    clients = {tenant: weakref.ref(model_of(tenant)._connect()) for tenant in "abac"}
    gc.collect()
    assert [tenant for tenant, client in clients.items() if client()] == ["a", "c"]


async def test_eviction_spares_a_request_in_flight(server, model_of, monkeypatch):
    monkeypatch.setattr("perdure.providers.clients.MAX_CLIENTS", 1)
    evicted = asyncio.Event()

    async def script(request):
        if "tenant-a" in str(request.headers):
            await evicted.wait()
        return Reply("Whole")

    server.script = script
    first = asyncio.create_task(answer(model_of("a")))
    await server.wait_for(lambda: server.requests)
    assert await answer(model_of("b")) == "Whole"
    gc.collect()
    evicted.set()
    assert await first == "Whole"


async def test_a_tenants_key_is_redacted(server, model_of):
    server.script = [Fault(401, message="The key sk-of-tenant-a is revoked")]
    with pytest.raises(ModelError, match=r"The key \[redacted\] is revoked"):
        await answer(model_of("a"))
