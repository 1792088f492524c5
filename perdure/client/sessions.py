"""Following a conversation from each run to the next."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from perdure.client.connection import Connection
from perdure.client.executions import RunAddress, address_of, describe
from perdure.client.relay import Relay
from perdure.client.run import Run
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.updates import AgentResponseUpdate
from perdure.store.database import StoreError

POLL_SECONDS = 1.0
"""How often a follower looks for an id that has no run yet, or tries again after an outage."""
_PAST_ALL_OFFSETS = 2**61


async def runs_of(connection: Connection, id: str, after: int | None) -> AsyncGenerator[Run, None]:
    """Yield the run at the offset `after`, or else the latest, and then each run that begins."""
    previous, offset = "", _PAST_ALL_OFFSETS if after is None else after
    relay: Relay | None = None
    conversation = connection.conversation(id)
    while True:
        try:
            store = await connection.store()
            if store and await store.has_any_run(conversation):
                found = await store.next_run(conversation, previous, offset)
            elif latest := await describe(connection.temporal, id):
                relay = relay or Relay(connection.temporal, address_of(latest))
                found = await relay.next_run(previous, offset)
            else:
                found, offset = None, 0  # Every run that comes is news.
                await asyncio.sleep(POLL_SECONDS)
            if found:
                yield await _run(connection, id, found)
                previous = found
        except PerdureError as error:
            if not (isinstance(error, StoreError) or error.kind == "unavailable"):
                raise
            await asyncio.sleep(POLL_SECONDS)


async def updates_of(run: Run, after: int) -> AsyncGenerator[AgentResponseUpdate, None]:
    """A run's part of a conversation's updates. Only its `end` event reports a failure.

    That event repeats the offset before it, because the next offset is the next run's.
    """
    with suppress(RunError):
        async with run.stream(after) as updates:
            async for update in updates:
                if update.offset and update.event and update.event.type == "end":
                    update.offset -= 1
                yield update


async def follow(
    connection: Connection, id: str, after: int | None
) -> AsyncGenerator[AgentResponseUpdate, None]:
    async with aclosing(runs_of(connection, id, after)) as runs:
        async for run in runs:
            async with aclosing(updates_of(run, after or 0)) as updates:
                async for update in updates:
                    yield update
            after = 0


async def _run(connection: Connection, id: str, first_execution: str) -> Run:
    address = RunAddress(id, first_execution, first_execution, connection.task_queue)
    latest = await describe(connection.temporal, id)
    if latest and address_of(latest).run == first_execution:
        address = address_of(latest)
    run = Run(connection, id)
    run._address = address
    return run
