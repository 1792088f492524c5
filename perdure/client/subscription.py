"""A run's updates, from the store where the client has it, and else through Temporal."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from perdure.client.connection import Connection
from perdure.client.relay import Relay
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.store.database import StoreError
from perdure.store.store import Store
from perdure.temporal.executions import Ending, RunAddress
from perdure.temporal.failures import RECONNECT_SECONDS, gone

OPENING_SECONDS = 2.0
"""How long a run may take to appear in the client's store before a worker is asked about it."""


async def subscribe(
    connection: Connection, address: RunAddress, after: int
) -> AsyncGenerator[AgentResponseUpdate, None]:
    """Yield what follows `after`, then an `end` event, then raise if the run didn't complete."""
    with connection.ending(address) as ending:
        try:
            async with aclosing(_updates(connection, address, after, ending)) as updates:
                async for update in updates:
                    if update.event and update.event.type == "pruned":
                        raise gone(address.id)
                    after = update.offset or after
                    update.response_id = address.run  # A worker of release 0.1.0 leaves it out.
                    yield update
        except PerdureError as error:
            if not (ending.done() and _prefers_run_error(ending.result(), error)):
                raise
        end = ending.result()
    # A run cannot know that it will be terminated, so this update is in no log.
    kind, message = (end.kind, end.message) if isinstance(end, RunError) else ("completed", "")
    event = RunEvent(type="end", kind=kind, message=message)
    yield AgentResponseUpdate(offset=after + 1, response_id=address.run, event=event)
    if isinstance(end, RunError):
        raise RunError(end.kind, end.message, end.partial_text)


def _prefers_run_error(end: object, error: PerdureError) -> bool:
    """Whether the run's own error is to be reported, in place of one in reading its updates.

    A run that Temporal stopped may never have had a worker. Any other has left updates, and a
    stream that ended without them would pass as whole.
    """
    if not isinstance(end, RunError):
        return False
    was_stopped = end.kind in ("terminated", "timed_out")
    return error.kind == "pruned" or (error.kind == "unavailable" and was_stopped)


async def _updates(
    connection: Connection, address: RunAddress, after: int, ending: Ending
) -> AsyncGenerator[AgentResponseUpdate, None]:
    relay, conversation = Relay(connection.temporal, address), connection.conversation(address.id)
    store = await connection.store()
    while store:
        try:
            if not await _holds(store, conversation, address, relay, ending):
                break
            async with aclosing(store.follow(conversation, address.run, after, ending)) as log:
                async for rows in log:
                    for row in rows:
                        update = await store.update(row)
                        after = row.offset
                        yield update
            if not await store.has_run(conversation, address.run):
                raise gone(address.id)
            return
        except StoreError:
            if ending.done():
                break
            await asyncio.sleep(RECONNECT_SECONDS)
    async with aclosing(relay.updates(after, ending)) as updates:
        async for update in updates:
            yield update


async def _holds(
    store: Store, conversation: str, address: RunAddress, relay: Relay, ending: Ending
) -> bool:
    """Whether the run is in this store, or will be once it has begun."""
    if await store.has_run(conversation, address.run):
        return True
    until = asyncio.ensure_future(asyncio.wait([ending], timeout=OPENING_SECONDS))
    try:
        async with aclosing(store.follow(conversation, address.run, 0, until)) as log:
            if await anext(log, None):
                return True
    finally:
        until.cancel()
    return await relay.store_identity(ending) == store.identity
