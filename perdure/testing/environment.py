"""All that a test of an agent needs, in one `async with`."""

import asyncio
import tempfile
import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from temporalio.client import Client as TemporalClient
from temporalio.worker import Worker

from perdure.agents.agent import Agent
from perdure.agents.middleware import Middleware
from perdure.client.client import Client
from perdure.client.codec import client_with_codec
from perdure.client.pairing import release
from perdure.testing.isolation import isolated
from perdure.testing.provider import Script, ScriptedProvider
from perdure.worker.dev_server import dev_server
from perdure.worker.plugin import PerdurePlugin


@dataclass(frozen=True)
class Environment:
    """A client of the served agents, and the provider that plays their models."""

    client: Client
    provider: ScriptedProvider


@asynccontextmanager
async def environment(
    agents: Iterable[Agent],
    script: Script,
    *,
    temporal: TemporalClient | None = None,
    middleware: Iterable[Middleware] = (),
) -> AsyncIterator[Environment]:
    """Serve these agents with a scripted provider in place of their models, and a fresh store.

    A Temporal server is started unless `temporal` is a client of one. Until the block ends, each
    request to a provider goes to the scripted one, without its real key, or else fails unsent.
    `middleware` is the worker's, which goes around that of each agent. PERDURE_CODEC and
    PERDURE_MIDDLEWARE apply as they do to any worker.
    """
    async with AsyncExitStack() as stack:
        temporal = temporal or (await stack.enter_async_context(dev_server())).client
        temporal = client_with_codec(temporal)
        provider = await stack.enter_async_context(ScriptedProvider(script))
        stack.enter_context(isolated(provider))
        store = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/store.db"
        task_queue = f"test-{uuid.uuid4()}"
        stack.push_async_callback(release, temporal, task_queue)
        plugin = PerdurePlugin(
            agents, store=store, retry={"backoff": {"initial": 0.01}}, middleware=middleware
        )
        worker = Worker(temporal, task_queue=task_queue, plugins=[plugin])
        await stack.enter_async_context(worker)
        while not worker.is_running:  # Until then, clients can't tell which store is the worker's.
            await asyncio.sleep(0.01)
        client = Client(temporal, task_queue=task_queue, store=store)
        yield Environment(await stack.enter_async_context(client), provider)
