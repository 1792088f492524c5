"""Getting Temporal to index runs by agent and state, where it lets us."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client
from temporalio.service import RPCError

from perdure.activities.runtime import Runtime
from perdure.log import log
from perdure.protocol import names

ATTRIBUTES = (names.AGENT_ATTRIBUTE.name, names.STATE_ATTRIBUTE.name)
HEAD_START_SECONDS = 2
"""The longest that a starting worker waits for Temporal, so that its first run is indexed too."""
MAX_PAUSE_SECONDS = 60
RPC_TIMEOUT = timedelta(seconds=10)


@asynccontextmanager
async def indexing(client: Client, runtime: Runtime) -> AsyncIterator[None]:
    """Set `runtime.searchable` as soon as Temporal knows the attributes, whoever added them."""
    settled = asyncio.Event()

    async def enable() -> None:
        if not await _are_known(client):
            refusal = await _register(client)
            if refusal and not await _are_known(client):
                log.warning(
                    "runs can't be listed by agent or state until an administrator adds "
                    f"the Keyword search attributes {' and '.join(ATTRIBUTES)}",
                    namespace=client.namespace,
                    reason=refusal,
                )
                settled.set()
            pause = 0.05
            while not await _are_known(client):
                await asyncio.sleep(pause)
                pause = min(pause * 2, MAX_PAUSE_SECONDS)
        runtime.searchable = True
        settled.set()

    task = asyncio.create_task(enable())
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(settled.wait(), HEAD_START_SECONDS)
        yield
    finally:
        task.cancel()


async def _are_known(client: Client) -> bool:
    # A query, because Temporal Cloud refuses the operator service even for reading.
    query = " AND ".join(f"{name} = 'none'" for name in ATTRIBUTES)
    try:
        await client.count_workflows(query, rpc_timeout=RPC_TIMEOUT)
    except RPCError:
        return False
    return True


async def _register(client: Client) -> str | None:
    """Why Temporal refused, if it did."""
    keywords = dict.fromkeys(ATTRIBUTES, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
    request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=keywords)
    try:
        await client.operator_service.add_search_attributes(request, timeout=RPC_TIMEOUT)
    except RPCError as error:
        return error.message
    return None
