"""Writing the token deltas of all of a worker's runs in groups."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial

from perdure.protocol.updates import AgentResponseUpdate, join_texts
from perdure.store.bodies import Bodies, Body, save_blobs
from perdure.store.database import Database, Transaction, insert, marks
from perdure.store.errors import Fenced

MAX_STREAMS_PER_GROUP = 1000
CROWD = 16
"""With more streams than this, each costs a worker and its subscribers less in larger pieces."""
PERIOD_PER_STREAM, MAX_PERIOD = 0.0003, 0.06
"""Seconds from the start of one write for a crowd to the start of the next."""


@dataclass(eq=False)
class DeltaStream:
    """One attempt's deltas. After an `error` none is written, so the log never has a gap."""

    conversation: str
    token: int
    waiting: list[AgentResponseUpdate] = field(default_factory=list)
    written: asyncio.Event = field(default_factory=asyncio.Event)
    error: Exception | None = None


class DeltaWriter:
    """Starts a write at once. What arrives in the meantime makes up the next one.

    A payload codec works on each stream in a task of its own, so it can hold up only that stream.
    """

    def __init__(self, database: Database, bodies: Bodies) -> None:
        self._database = database
        self._bodies = bodies
        self._due: dict[DeltaStream, None] = {}
        self._encoding: dict[DeltaStream, asyncio.Task[list[Body]]] = {}
        self._task: asyncio.Task[None] | None = None

    def add(self, stream: DeltaStream, update: AgentResponseUpdate) -> None:
        if stream.error:
            raise stream.error
        stream.waiting.append(update)
        stream.written.clear()
        self._schedule(stream)

    def _schedule(self, stream: DeltaStream) -> None:
        self._due[stream] = None
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._write_all())

    async def _write_all(self) -> None:
        while self._due:
            streams = list(self._due)[:MAX_STREAMS_PER_GROUP]
            is_crowded = len(streams) > CROWD
            next_write = time.monotonic() + min(len(streams) * PERIOD_PER_STREAM, MAX_PERIOD)
            group = {}
            for stream in streams:
                del self._due[stream]
                if bodies := await self._take(stream, is_crowded):
                    group[stream] = bodies
            if group:
                await self._write(group)
            for stream in streams:
                if stream.error or not (stream.waiting or stream in self._encoding):
                    stream.written.set()
            if is_crowded and (rest := next_write - time.monotonic()) > 0:
                await asyncio.sleep(rest)

    async def _take(self, stream: DeltaStream, join: bool) -> list[Body]:
        """What the stream has ready to be written. This never waits for a codec."""
        ready: list[Body] = []
        if encoding := self._encoding.get(stream):
            if not encoding.done():
                return []
            ready = self._encoding.pop(stream).result()
        deltas, stream.waiting = stream.waiting, []
        if stream.error:
            return []
        if not self._bodies.has_codec:
            return await self._encode(stream, deltas, join)
        if deltas:
            encoding = asyncio.create_task(self._encode(stream, deltas, join))
            encoding.add_done_callback(lambda _: self._schedule(stream))
            self._encoding[stream] = encoding
        return ready

    async def _encode(
        self, stream: DeltaStream, deltas: list[AgentResponseUpdate], join: bool
    ) -> list[Body]:
        try:
            updates = join_texts(deltas) if join else deltas
            return [await self._bodies.encode(update.to_json()) for update in updates]
        except Exception as error:
            stream.error = error
            return []

    async def _write(self, group: dict[DeltaStream, list[Body]]) -> None:
        try:
            for stream in await self._database.write(partial(_append, group=group), durable=False):
                stream.error = Fenced()
        except Exception as error:
            for stream in group:
                stream.error = error


def _append(tx: Transaction, group: dict[DeltaStream, list[Body]]) -> list[DeltaStream]:
    """Write the group, and return the streams that have been fenced out."""
    keys = {stream.conversation for stream in group}
    # Locking in sorted order keeps workers from deadlocking.
    locked = tx.execute(
        "SELECT id, token, run, last_offset FROM conversations "
        f"WHERE id IN ({marks(keys)}) ORDER BY id {tx.for_update}",
        *keys,
    )
    current = {(key, token): (run, last_offset) for key, token, run, last_offset in locked}
    rows, ends, fenced = [], {}, []
    for stream, bodies in group.items():
        if (key := stream.conversation, stream.token) not in current:
            fenced.append(stream)
            continue
        run, last = current[key, stream.token]
        rows += [(key, at, run, True, body.data) for at, body in enumerate(bodies, last + 1)]
        ends[key] = last + len(bodies)
        save_blobs(tx, key, bodies)
    if ends:
        insert(tx, "updates", rows)
        tx.execute(
            f"WITH ends (id, last_offset) AS (VALUES {', '.join(['(?, ?)'] * len(ends))}) "
            "UPDATE conversations SET last_offset = ends.last_offset "
            "FROM ends WHERE conversations.id = ends.id",
            *(value for end in ends.items() for value in end),
        )
        tx.announce(ends)
    return fenced
