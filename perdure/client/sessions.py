"""A conversation's runs: listing them, finding one, and following from each to the next."""

import asyncio
import sys
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from datetime import UTC, datetime

from perdure.client.connection import Connection
from perdure.client.listing import check_limit
from perdure.client.run import Run
from perdure.protocol.errors import PerdureError, RunError, invalid_input
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import Wire
from perdure.readers import PAST_ALL_OFFSETS
from perdure.temporal.executions import RunAddress, address_of, describe, last_execution
from perdure.temporal.failures import until_answered

POLL_SECONDS = 1.0
"""How often a follower looks for an id that has no run yet."""
STORE_WAITS = 12
"""How many waits on the workers' store, of a few seconds each, take the place of that pause."""


class RecordedRun(Wire):
    """One of a conversation's runs."""

    response_id: str
    """`Client.get_run` finds the run by this."""
    started_at: datetime
    agent: str | None = None
    """The agent that made the last of its steps."""
    steps: int
    """How many steps are on record."""


async def recorded_runs(connection: Connection, id: str, limit: int) -> list[RecordedRun]:
    check_limit(limit, sys.maxsize)
    store = await connection.require_store()
    if not (rows := await store.runs(connection.conversation(id), limit)):
        raise PerdureError("not_found", f"the store has no run {id!r}")
    return [
        RecordedRun(
            response_id=run, started_at=datetime.fromtimestamp(start, UTC), agent=agent, steps=steps
        )
        for run, start, agent, steps in rows
    ]


def run_named(connection: Connection, id: str, response_id: str) -> Run:
    """A handle that looks for this run when it is first used."""

    async def find() -> tuple[RunAddress, bool]:
        # Temporal would take an empty id for the latest run.
        with invalid_input("response_id"):
            run = str(uuid.UUID(str(response_id)))
        address = connection.address(id, run)
        if last := await last_execution(connection.temporal, address):
            return address_of(last), False
        reader = await connection.reader(replace(address, execution=""))
        if await reader.is_served() and not await reader.has_run():
            raise PerdureError("not_found", f"{id!r} has no run {run!r}")
        return address, False

    return Run(connection, id, find)


async def runs_of(connection: Connection, id: str, after: int | None) -> AsyncGenerator[Run, None]:
    """Yield the run at the offset `after`, or else the latest, and then each run that begins."""
    # The place is an offset at first, and then the cursor of the previous run.
    previous, place = "", PAST_ALL_OFFSETS if after is None else after

    async def next_run() -> tuple[RunAddress, int]:
        nonlocal place
        while not (conversation := await _address_of_any_run(connection, id)):
            place = place if previous else 0  # Every run that comes is news.
            await _await_first_run(connection, id)
        reader, found = await connection.reader(conversation), None
        while not found:
            found = await reader.next_run(previous, place)
        latest = await describe(connection.temporal, id)
        if latest and address_of(latest).run == found.run:
            return address_of(latest), found.cursor
        return connection.address(id, found.run), found.cursor

    while True:
        run = Run(connection, id)
        run._address, place = await until_answered(next_run, "store_unavailable")
        previous = run._address.run
        yield run


async def _await_first_run(connection: Connection, id: str) -> None:
    """Wait until it is worth asking Temporal again about an id that has no run."""
    if not await connection.catalog():
        await asyncio.sleep(POLL_SECONDS)
        return
    store = await connection.require_store()
    for _ in range(STORE_WAITS):
        if await store.next_run(connection.conversation(id), "", 0):
            return


async def _address_of_any_run(connection: Connection, id: str) -> RunAddress | None:
    """Where to look for the id's runs. None if neither Temporal nor the store knows of any."""
    if latest := await describe(connection.temporal, id):
        return replace(address_of(latest), run="")
    store = await connection.store()
    is_stored = store and await store.has_any_run(connection.conversation(id))
    return connection.address(id) if is_stored else None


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
