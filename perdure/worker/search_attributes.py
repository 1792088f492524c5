"""Getting Temporal to index runs by agent, state, label and wait, where it lets us."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from perdure.activities.runtime import Runtime
from perdure.log import log
from perdure.protocol import names
from perdure.store.database import Database
from perdure.store.locks import locked
from perdure.temporal.failures import RECONNECT_SECONDS, is_outage, reason_of

ATTRIBUTES = {
    names.AGENT_ATTRIBUTE.name: IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD,
    names.STATE_ATTRIBUTE.name: IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD,
    names.LABELS_ATTRIBUTE.name: IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD_LIST,
    names.WAITS_ATTRIBUTE.name: IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD_LIST,
}
HEAD_START_SECONDS = 2
"""The longest that a starting worker waits for Temporal, so that its first run is indexed too."""
MAX_PAUSE_SECONDS = 60
RPC_TIMEOUT = timedelta(seconds=10)
LOCK_SECONDS = 1.5 * RPC_TIMEOUT.total_seconds()


@asynccontextmanager
async def indexing(client: Client, runtime: Runtime) -> AsyncIterator[None]:
    """Tell the runtime as soon as Temporal knows the attributes, whoever added them."""
    settled = asyncio.Event()

    async def look() -> list[str]:
        missing = [name for name in ATTRIBUTES if not await _is_known(client, name)]
        runtime.search_attributes |= ATTRIBUTES.keys() - missing
        return missing

    async def enable() -> None:
        # One at a time, since a namespace can be out of room for only one type.
        database = runtime.store.database
        refusals = {await _register(client, database, name) for name in await look()} - {None}
        if refusals and (missing := await look()):
            wanted = " and ".join(f"{name} ({_type_of(name)})" for name in missing)
            log.warning(
                f"runs can't be listed by the search attributes {wanted} "
                "until an administrator adds them",
                namespace=client.namespace,
                reason="; ".join(map(str, refusals)),
            )
            settled.set()
        pause = 0.05
        while ATTRIBUTES.keys() - runtime.search_attributes and await look():
            await asyncio.sleep(pause)
            pause = min(pause * 2, MAX_PAUSE_SECONDS)
        settled.set()

    task = asyncio.create_task(enable())
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(settled.wait(), HEAD_START_SECONDS)
        yield
    finally:
        task.cancel()


def _type_of(name: str) -> str:
    is_list = ATTRIBUTES[name] == IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD_LIST
    return "KeywordList" if is_list else "Keyword"


async def _is_known(client: Client, name: str) -> bool:
    """Whether Temporal has the attribute. An outage says nothing of that, so it is waited out."""
    while True:
        try:
            # A query, because Temporal Cloud refuses the operator service even for reading.
            await client.count_workflows(f"{name} = 'none'", rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if not is_outage(error):
                return False
            await asyncio.sleep(RECONNECT_SECONDS)
        else:
            return True


async def _register(client: Client, database: Database, name: str) -> str | None:
    """Add an attribute, waiting out any outage. Return why Temporal refused, if it did.

    Temporal on SQL picks a free column for each request, so requests that overlap can give a name
    two columns, or two names one. It ignores a repeat that comes afterwards.
    """
    request = AddSearchAttributesRequest(
        namespace=client.namespace, search_attributes={name: ATTRIBUTES[name]}
    )
    pause = RECONNECT_SECONDS
    while True:
        async with locked(database, f"search attributes of {client.namespace}", LOCK_SECONDS):
            error = await _add(client, request)
        if error is None or error.status == RPCStatusCode.ALREADY_EXISTS:
            return None
        if not is_outage(error):
            return reason_of(error)
        log.warning(f"could not add the search attribute {name} yet", error=reason_of(error))
        await asyncio.sleep(pause)
        pause = min(pause * 2, MAX_PAUSE_SECONDS)


async def _add(client: Client, request: AddSearchAttributesRequest) -> RPCError | None:
    try:
        await client.operator_service.add_search_attributes(request, timeout=RPC_TIMEOUT)
    except RPCError as error:
        return error
    return None
