"""The end of a conversation's life."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from perdure.client.connection import Connection
from perdure.client.executions import describe, is_open
from perdure.client.histories import erase
from perdure.client.pairing import check_namespace
from perdure.protocol.errors import PerdureError
from perdure.protocol.labels import check_labels
from perdure.protocol.queue import can_queue, queue_id
from perdure.store import removal
from perdure.store.labels import Selection


@dataclass
class Pruned:
    """How many of each `prune` deleted."""

    conversations: int = 0
    updates: int = 0


async def delete(
    connection: Connection, id: str | None, labels: Mapping[str, str] | None, histories: bool
) -> int:
    await check_namespace(connection.temporal, await connection.require_store())
    doomed = await _select(connection, id, labels)
    database = (await connection.require_store()).database
    for conversation in doomed:
        if await _is_running(connection, conversation):
            raise _busy(connection, conversation)
        await _refuse_if_queued(connection, _id_of(connection, conversation))
    # The store leads to the histories, so it is deleted last, and a second call can finish the job.
    for conversation in reversed(doomed):
        if histories:
            executions = await database.read(partial(removal.executions, key=conversation.id))
            if await _is_running(connection, conversation):
                raise _busy(connection, conversation)
            await erase(connection.temporal, _id_of(connection, conversation), executions)
        if not await database.write(partial(removal.delete, conversation=conversation)):
            raise _busy(connection, conversation)
    return len(doomed)


async def _select(
    connection: Connection, id: str | None, labels: Mapping[str, str] | None
) -> list[removal.Listed]:
    selection = Selection(connection.conversation(""), check_labels(labels))
    if (id is None) != bool(selection.labels):
        raise PerdureError("invalid_input", "give either an id or at least one label")
    database = (await connection.require_store()).database
    if id is None:
        return await database.read(partial(removal.labelled, selection=selection))
    family = await database.read(partial(removal.family, key=connection.conversation(id)))
    if not family:
        raise PerdureError("not_found", f"{database.location} has no conversation {id!r}")
    return family


def _busy(connection: Connection, conversation: removal.Listed) -> PerdureError:
    id = _id_of(connection, conversation)
    return PerdureError("already_running", f"{id!r} is running; cancel it first")


async def _refuse_if_queued(connection: Connection, id: str) -> None:
    """A turn that waits would bring the conversation back."""
    if can_queue(id) and is_open(await describe(connection.temporal, queue_id(id))):
        raise PerdureError("already_running", f"{id!r} has queued turns; cancel them first")


async def prune(
    connection: Connection, conversations: timedelta | None, updates: timedelta | None
) -> Pruned:
    ages = [age.total_seconds() for age in (conversations, updates) if age is not None]
    if not ages or min(ages) < 0:
        raise PerdureError("invalid_input", "give an age for conversations, updates or both")
    await check_namespace(connection.temporal, await connection.require_store())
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
    return is_open(await describe(connection.temporal, _id_of(connection, conversation)))


def _id_of(connection: Connection, conversation: removal.Listed) -> str:
    return conversation.id.removeprefix(connection.conversation(""))
