"""Following update logs, with one listener for all the subscribers of a process."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from perdure.store.database import Database, Transaction
from perdure.store.errors import StoreError

PAGE_ROWS = 500
GROUP_ROWS = 5000
RECENT_BYTES = 256_000
RECONNECT_SECONDS = 0.5


class UpdateRow(NamedTuple):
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
        self.start, self.end, self.recent, self.size = offset, offset, deque(), 0

    def since(self, offset: int) -> list[UpdateRow]:
        newest = islice(reversed(self.recent), max(self.end - offset, 0))
        return [row for row in newest if row.offset > offset][::-1]

    def extend(self, rows: list[UpdateRow]) -> None:
        while self.size > RECENT_BYTES:
            dropped = self.recent.popleft()
            self.start, self.size = dropped.offset, self.size - len(dropped.body)
        self.recent.extend(rows)
        self.size += sum(len(row.body) for row in rows)
        self.end = rows[-1].offset
        self.grown.set_result(None)
        self.grown = asyncio.get_running_loop().create_future()


class Tails:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._tails: dict[str, _Tail] = {}
        self._listener: asyncio.Task[None] | None = None

    async def follow(
        self, conversation: str, run: str, after: int, until: asyncio.Future[Any]
    ) -> AsyncGenerator[list[UpdateRow], None]:
        """Yield a run's rows as they come. End when `until` is done and all have been read."""
        start = partial(_select_start, conversation=conversation, run=run)
        cursor = max(after, await self._database.read(start))
        tail = self._tails.setdefault(conversation, _Tail())
        tail.readers += 1
        try:
            while True:
                ending = until.done()
                if tail.covers(cursor) and not ending:
                    rows = await self._wait(tail, cursor, until)
                elif not (rows := await self._page(conversation, cursor, run if ending else None)):
                    if ending:
                        return
                    self._listen(tail, cursor)
                if rows:
                    cursor = rows[-1].offset
                if mine := [row for row in rows if row.run == run]:
                    yield mine
        finally:
            tail.readers -= 1
            if not tail.readers:
                del self._tails[conversation]
            if not self._tails:
                self.close()

    def close(self) -> None:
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

    def _listen(self, tail: _Tail, cursor: int) -> None:
        if not tail.covers(cursor):
            tail.restart(cursor)
            # A new listener looks before it waits, so it sees what came since the reader looked.
            self.close()
            self._listener = asyncio.create_task(self._listen_forever())

    async def _listen_forever(self) -> None:
        while True:
            try:
                if not await self._fetch():
                    await self._database.changed(self._tails)
            except StoreError:
                await asyncio.sleep(RECONNECT_SECONDS)

    async def _fetch(self) -> bool:
        """Extend every tail with one query. Return whether it left rows behind."""
        tails = {key: tail for key, tail in self._tails.items() if tail.start is not None}
        ends = {key: tail.end for key, tail in tails.items()}
        found = await self._database.read(partial(_select_new, ends=ends)) if ends else []
        by_log: dict[str, list[UpdateRow]] = {}
        for key, *row in found:
            by_log.setdefault(key, []).append(UpdateRow(*row))
        for key, rows in by_log.items():
            tails[key].extend(rows)
        return len(found) == GROUP_ROWS


def _select_start(tx: Transaction, conversation: str, run: str) -> int:
    """The offset before a run's first update, also if it has yet to begin."""
    rows = tx.execute(
        "SELECT COALESCE(r.first_offset - 1, c.last_offset) FROM conversations c "
        "LEFT JOIN runs r ON r.conversation = c.id AND r.run = ? WHERE c.id = ?",
        *(run, conversation),
    )
    return int(rows[0][0]) if rows else 0


def _select_new(tx: Transaction, ends: dict[str, int]) -> list[Any]:
    return tx.execute(
        f"WITH ends (id, last_offset) AS (VALUES {', '.join(['(?, ?)'] * len(ends))}) "
        "SELECT u.conversation, u.log_offset, u.run, u.body FROM ends CROSS JOIN updates u "
        "WHERE u.conversation = ends.id AND u.log_offset > ends.last_offset "
        f"ORDER BY u.log_offset LIMIT {GROUP_ROWS}",
        *(value for end in ends.items() for value in end),
    )
