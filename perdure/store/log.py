"""The update log: writing token deltas in groups, following logs, and squashing old deltas.

A finished message takes the place of its deltas. It stands at the offset of the last one and
replaces what came before, so a subscriber folds to the same result from any offset.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from perdure.protocol.updates import AgentResponseUpdate, join_texts
from perdure.protocol.values import Wire
from perdure.store.bodies import Bodies, Body, save_blobs
from perdure.store.conversations import UPDATES, ConversationRow, Token
from perdure.store.database import (
    Database,
    Fenced,
    Transaction,
    batches,
    insert,
    placeholders,
    while_store_is_away,
)

MAX_STREAMS_PER_GROUP = 1000
CROWD = 16
"""With more streams than this, writes are spaced out, because larger batches cost less."""
PERIOD_PER_STREAM = 0.0003
"""The seconds that each stream then adds between the starts of two writes."""
MAX_PERIOD = 0.06


@dataclass(eq=False)
class DeltaStream:
    """One attempt's deltas. After an `error` none is written, so the log never has a gap."""

    conversation: str
    token: Token
    waiting: list[AgentResponseUpdate] = field(default_factory=list)
    written: asyncio.Event = field(default_factory=asyncio.Event)
    error: Exception | None = None


class DeltaWriter:
    """Writes the deltas of all streams in batches. Those that arrive during a write go next.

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
            return [
                await self._bodies.encode(update.to_json(), stream.conversation)
                for update in updates
            ]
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
        f"WHERE id IN ({placeholders(keys)}) ORDER BY id {tx.for_update}",
        *keys,
    )
    current = {(key, token): (run, last_offset) for key, token, run, last_offset in locked}
    rows = []
    ends = {}
    fenced = []
    for stream, bodies in group.items():
        if (key := stream.conversation, stream.token) not in current:
            fenced.append(stream)
            continue
        run, last = current[key, stream.token]
        rows += [(key, at, run, True, body.data) for at, body in enumerate(bodies, last + 1)]
        ends[key] = last + len(bodies)
        save_blobs(tx, key, bodies)
    if ends:
        insert(tx, UPDATES, rows)
        tx.defer(
            f"WITH ends (id, last_offset) AS (VALUES {', '.join(['(?, ?)'] * len(ends))}) "
            "UPDATE conversations SET last_offset = ends.last_offset "
            "FROM ends WHERE conversations.id = ends.id",
            *(value for end in ends.items() for value in end),
        )
        tx.announce(ends)
    return fenced


def select_deltas(tx: Transaction, conversation: str, draft: str | None) -> list[bytes]:
    """The bodies of the deltas of the conversation's open draft."""
    rows = tx.execute(
        "SELECT body FROM updates WHERE conversation = ? AND is_delta AND log_offset > "
        "(SELECT MAX(after_offset) FROM drafts WHERE conversation = ? AND id = ?) "
        "ORDER BY log_offset",
        *(conversation, conversation, draft),
    )
    return [body for (body,) in rows]


PAGE_ROWS = 500
GROUP_ROWS = 5000
RECENT_BYTES = 256_000
MANY_LOGS = 200
"""While a process follows more logs than this, it looks less often at those that are quiet."""
QUIET_SECONDS = 5
SECONDS_PER_QUIET_LOG = 0.00005
"""What each quiet log adds to the pause between two looks at all of them."""


class UpdateRow(NamedTuple):
    """One stored update, with its position in the conversation's log."""

    offset: int
    run: str
    body: bytes


class _Tail:
    """The rows of one log after `start` and up to `end`. Slower readers go to the database."""

    def __init__(self) -> None:
        self.readers = 0
        self.start: int | None = None
        self.end = 0
        self.recent: deque[UpdateRow] = deque()
        self.size = 0
        self.grown: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def covers(self, offset: int) -> bool:
        return self.start is not None and self.start <= offset

    def restart(self, offset: int) -> None:
        self.start = self.end = offset
        self.recent = deque()
        self.size = 0

    def since(self, offset: int) -> list[UpdateRow]:
        newest = islice(reversed(self.recent), max(self.end - offset, 0))
        return [row for row in newest if row.offset > offset][::-1]

    def extend(self, rows: list[UpdateRow]) -> None:
        while self.size > RECENT_BYTES:
            dropped = self.recent.popleft()
            self.start = dropped.offset
            self.size -= len(dropped.body)
        self.recent.extend(rows)
        self.size += sum(len(row.body) for row in rows)
        self.end = rows[-1].offset
        self.grown.set_result(None)
        self.grown = asyncio.get_running_loop().create_future()


class Tails:
    """Follows logs for all the readers in a process, with one query for all of them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._tails: dict[str, _Tail] = {}
        self._listener: asyncio.Task[None] | None = None
        self._lively: dict[str, float] = {}
        """When each log last grew or got a reader, unless that is long ago."""
        self._all_due_at = 0.0
        self._restarted: set[str] | None = None
        """The logs whose tails have begun anew during the listener's read, while it makes one."""

    async def follow(
        self, conversation: str, run: str | None, after: int, until: asyncio.Future[Any]
    ) -> AsyncGenerator[list[UpdateRow], None]:
        """Yield a run's rows, or any run's, until `until` is done and all have been read."""
        cursor = after
        if run is not None:
            start = partial(_select_start, conversation=conversation, run=run)
            cursor = max(after, await self._database.read(start))
        tail = self._tails.setdefault(conversation, _Tail())
        tail.readers += 1
        # What the tail has from before may have been lost in a restore, so the database is asked.
        trusted_from = tail.end
        try:
            while True:
                ending = until.done()
                if cursor >= trusted_from and tail.covers(cursor) and not ending:
                    rows = await self._wait(tail, cursor, until)
                elif not (rows := await self._page(conversation, cursor, run if ending else None)):
                    if ending:
                        return
                    if cursor < trusted_from or not tail.covers(cursor):
                        self._listen(conversation, cursor)
                    trusted_from = 0
                if rows:
                    cursor = rows[-1].offset
                if mine := [row for row in rows if run in (None, row.run)]:
                    yield mine
        finally:
            tail.readers -= 1
            if not tail.readers:
                del self._tails[conversation]
                self._lively.pop(conversation, None)
            if not self._tails:
                self.close()

    def close(self) -> None:
        self._restarted = None
        if self._listener:
            self._listener.cancel()

    async def _wait(self, tail: _Tail, cursor: int, until: asyncio.Future[Any]) -> list[UpdateRow]:
        if tail.end <= cursor:
            await asyncio.wait([tail.grown, until], return_when=asyncio.FIRST_COMPLETED)
        return tail.since(cursor) if tail.covers(cursor) else []

    async def _page(self, conversation: str, after: int, run: str | None) -> list[UpdateRow]:
        rows = await self._database.read(
            lambda tx: tx.execute(
                "SELECT log_offset, run, body FROM updates WHERE conversation = ? "
                f"AND log_offset > ? AND run = COALESCE(?, run) ORDER BY 1 LIMIT {PAGE_ROWS}",
                *(conversation, after, run),
            )
        )
        return list(map(UpdateRow._make, rows))

    def _listen(self, conversation: str, cursor: int) -> None:
        """Begin the tail anew at the log's end, which a reader has just found at `cursor`."""
        self._tails[conversation].restart(cursor)
        self._lively[conversation] = time.monotonic()
        if self._restarted is not None and self._listener and not self._listener.done():
            # If each new reader ended the read, a steady flow of them would starve all others.
            self._restarted.add(conversation)
            return
        # A new listener looks before it waits, so it sees what came since the reader looked.
        self.close()
        self._listener = asyncio.create_task(self._listen_forever())

    async def _listen_forever(self) -> None:
        async for attempt in while_store_is_away():
            with attempt:
                while True:
                    due, patience = self._due()
                    if await self._fetch(due):
                        continue
                    with suppress(TimeoutError):
                        async with asyncio.timeout(patience):
                            await self._database.changed(self._tails)

    def _due(self) -> tuple[dict[str, _Tail], float | None]:
        """Return the tails to extend now, and if that leaves any out, the time until their turn."""
        now = time.monotonic()
        if len(self._tails) <= MANY_LOGS:
            return self._tails, None
        if now < self._all_due_at:
            return {key: self._tails[key] for key in self._lively}, self._all_due_at - now
        self._lively = {key: at for key, at in self._lively.items() if at > now - QUIET_SECONDS}
        self._all_due_at = now + (len(self._tails) - len(self._lively)) * SECONDS_PER_QUIET_LOG
        return self._tails, None

    async def _fetch(self, due: dict[str, _Tail]) -> bool:
        """Extend these tails with one read. Return whether it may have left rows behind."""
        tails = {key: tail for key, tail in due.items() if tail.start is not None}
        ends = {key: tail.end for key, tail in tails.items()}
        restarted: set[str] = set()
        self._restarted = restarted
        found = await self._database.read(partial(_select_new, ends=ends)) if ends else []
        self._restarted = None
        by_log: dict[str, list[UpdateRow]] = {}
        for key, *row in found:
            if key not in restarted:
                by_log.setdefault(key, []).append(UpdateRow(*row))
        for key, rows in by_log.items():
            tails[key].extend(rows)
            if key in self._tails:
                self._lively[key] = time.monotonic()
        return len(found) >= GROUP_ROWS or bool(restarted)


def _select_start(tx: Transaction, conversation: str, run: str) -> int:
    """The offset before a run's first update, also if it has yet to begin."""
    rows = tx.execute(
        "SELECT COALESCE(r.first_offset - 1, c.last_offset) FROM conversations c "
        "LEFT JOIN runs r ON r.conversation = c.id AND r.run = ? WHERE c.id = ?",
        *(run, conversation),
    )
    return int(rows[0][0]) if rows else 0


class NextRun(Wire):
    """The run that a follower of a conversation reads next."""

    run: str
    cursor: int = 0
    """Finds the run after this one, even if the store has lost this one by then.

    It is the first millisecond after the run began.
    """


def select_next_run(
    tx: Transaction, conversation: str, previous: str, after: int
) -> tuple[NextRun | None, int]:
    """Return the run after `previous`, whose cursor is `after`, and the log's last offset.

    Without a previous run, it is the run at the offset `after`.
    """
    if previous:
        # After a restore or a deletion, offsets are used again. Only time tells old runs from new.
        # A cursor from the future says nothing, and must not keep its follower waiting.
        is_next = f"""COALESCE(
            r.first_offset > (SELECT first_offset FROM runs WHERE conversation = ? AND run = ?),
            r.began_at >= ? OR {tx.now} + 1 < ?
        )"""
        values: tuple[object, ...] = (previous, after / 1000, after / 1000)
    else:
        is_next = """r.first_offset >= (
            SELECT COALESCE(MAX(first_offset), 0) FROM runs
            WHERE conversation = ? AND first_offset <= ?
        )"""
        values = (after,)
    rows = tx.execute(
        "SELECT r.run, r.began_at, c.last_offset FROM conversations c "
        f"LEFT JOIN runs r ON r.conversation = c.id AND {is_next} "
        "WHERE c.id = ? ORDER BY r.first_offset LIMIT 1",
        *(conversation, *values, conversation),
    )
    run, began_at, end = rows[0] if rows else (None, 0, 0)
    return NextRun(run=run, cursor=round(began_at * 1000) + 1) if run else None, end


def _select_new(tx: Transaction, ends: dict[str, int]) -> list[Any]:
    return [row for batch in batches(list(ends.items())) for row in _select_past(tx, batch)]


def _select_past(tx: Transaction, ends: Sequence[tuple[str, int]]) -> list[Any]:
    return tx.execute(
        f"WITH ends (id, last_offset) AS (VALUES {', '.join(['(?, ?)'] * len(ends))}) "
        "SELECT u.conversation, u.log_offset, u.run, u.body FROM ends CROSS JOIN updates u "
        "WHERE u.conversation = ends.id AND u.log_offset > ends.last_offset "
        f"ORDER BY u.log_offset LIMIT {GROUP_ROWS}",
        *(value for end in ends for value in end),
    )


WHOLE_MESSAGE = b"\x02"
"""Marks such an update. The rest is the message's own body, so that squashing needs no codec."""
BATCH = 100


async def squash_deltas(database: Database, age: float) -> int:
    """Squash the messages that were begun at least this many seconds ago, and return how many."""

    def select(tx: Transaction) -> list[Any]:
        # In a subquery the clock is read once, so an index can be used.
        return tx.execute(
            "SELECT d.conversation, d.after_offset FROM drafts d "
            "JOIN conversations c ON c.id = d.conversation "
            f"WHERE d.started_at <= (SELECT {tx.now} - ?) AND d.id <> COALESCE(c.draft, '') "
            f"LIMIT {BATCH}",
            age,
        )

    count = 0
    while drafts := await database.read(select):
        for conversation, after in drafts:
            await database.write(partial(_squash, key=conversation, after=after), durable=False)
        count += len(drafts)
    return count


def _squash(tx: Transaction, key: str, after: int) -> None:
    if not ConversationRow.is_locked(tx, key):
        return
    delete = "DELETE FROM drafts WHERE conversation = ? AND after_offset = ? RETURNING id"
    if not (taken := tx.execute(delete, key, after)):
        return
    following = "SELECT MIN(after_offset) FROM drafts WHERE conversation = ? AND after_offset > ?"
    [(end,)] = tx.execute(following, key, after)
    deltas = tx.execute(
        "DELETE FROM updates WHERE conversation = ? AND log_offset > ? AND log_offset <= ? "
        "AND is_delta RETURNING log_offset, run",
        *(key, after, end or 2**62),
    )
    # A draft that was withdrawn has no message, and leaves nothing.
    select = "SELECT body FROM messages WHERE conversation = ? AND id = ?"
    if deltas and (found := tx.execute(select, key, taken[0][0])):
        row = (key, *max(deltas), False, WHOLE_MESSAGE + found[0][0])
        insert(tx, UPDATES, [row])
