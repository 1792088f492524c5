"""The end of a conversation's life."""

import time
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from perdure.client.connection import Connection
from perdure.client.executions import describe, is_open
from perdure.protocol.errors import PerdureError
from perdure.store import removal


@dataclass
class Pruned:
    """How many of each `prune` deleted."""

    conversations: int = 0
    updates: int = 0


async def delete(connection: Connection, id: str) -> None:
    database = (await connection.require_store()).database
    family = await database.read(partial(removal.family, key=connection.conversation(id)))
    if not family:
        raise PerdureError("not_found", f"{database.location} has no conversation {id!r}")
    busy = PerdureError("already_running", f"{id!r} or a sub-agent is running; cancel it first")
    for conversation in family:
        if await _is_running(connection, conversation):
            raise busy
    for conversation in reversed(family):
        if not await database.write(partial(removal.delete, conversation=conversation)):
            raise busy


async def prune(
    connection: Connection, conversations: timedelta | None, updates: timedelta | None
) -> Pruned:
    ages = [age.total_seconds() for age in (conversations, updates) if age is not None]
    if not ages or min(ages) < 0:
        raise PerdureError("invalid_input", "give an age for conversations, updates or both")
    database, pruned, now = (await connection.require_store()).database, Pruned(), time.time()
    delete_before, trim_before = (
        0 if age is None else now - age.total_seconds() for age in (conversations, updates)
    )
    cutoff = max(delete_before, trim_before)
    async for listed in removal.older(database, connection.conversation(""), cutoff):
        is_over = listed.touched_at < cutoff and not await _is_running(connection, listed)
        if is_over and listed.touched_at < delete_before:
            pruned.conversations += await database.write(
                partial(removal.delete, conversation=listed)
            )
        elif updates is not None:
            pruned.updates += await database.write(
                partial(removal.prune_updates, listed=listed, time=trim_before, is_over=is_over)
            )
    return pruned


async def _is_running(connection: Connection, conversation: removal.Listed) -> bool:
    id = conversation.id.removeprefix(connection.conversation(""))
    return is_open(await describe(connection.temporal, id))
