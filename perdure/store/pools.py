"""A pool's side of batches: the requests that have gathered, and the batches that hold them.

Each method is one transaction, and may be repeated. All that a pool must not forget is here, so
its workflow can be ended at any time and started again.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from perdure.protocol.usage import Spent
from perdure.store.batch_requests import QUEUED, PoolKey, close_requests
from perdure.store.bodies import Bodies
from perdure.store.database import Database, StoreError, Transaction, execute_in, query
from perdure.store.model_calls import settle_batched

PAGE = 200
PAGE_BYTES = 4_000_000

_OURS = "queue = ? AND pool = ?"
_UNTOLD = "is_open AND NOT is_told"
_CALL = "id, conversation, run, step, head, agent, model, asked_model, note"


class PooledCall(NamedTuple):
    """What a pool knows of a request, which is enough to choose its model again."""

    id: str
    conversation: str
    run: str
    step: int
    head: str | None
    agent: str
    model: str
    asked_model: str | None
    note: str


class BatchRow(NamedTuple):
    """A row of `batches`. It `is_wanted` while a run waits for any of its requests."""

    tag: str
    agent: str
    model: str
    created_at: float
    alive_at: float
    due: float
    sent: int | None
    id: str | None
    error: bytes | None
    failing_since: float | None
    problem: str | None
    is_cancelled: bool
    is_collected: bool
    is_wanted: bool


class PoolView(NamedTuple):
    """A pool at the database's time `now`. Its requests were queued from `oldest` to `newest`."""

    now: float
    batches: list[BatchRow]
    queued: int
    size: int
    oldest: float
    newest: float
    has_untold: bool

    @property
    def running(self) -> list[BatchRow]:
        return [batch for batch in self.batches if not batch.is_collected]


class Unsendable(Exception):
    """A batch must not be sent: it is empty, or a later attempt has taken its requests back."""


async def pools_with_work(database: Database, queue: str) -> list[PoolKey]:
    """List the task queue's pools whose workflows must be running."""
    select = f"""
        SELECT pool FROM batches WHERE queue = ?
        UNION SELECT pool FROM batch_requests WHERE queue = ? AND {QUEUED}
        UNION SELECT pool FROM batch_requests WHERE queue = ? AND {_UNTOLD}
    """
    return [PoolKey(queue, pool) for (pool,) in await query(database, select, *[queue] * 3)]


class PoolRows:
    """The rows of one pool. A `tag` of None stands for the requests that no batch has yet."""

    def __init__(self, database: Database, bodies: Bodies, key: PoolKey) -> None:
        self._database, self._bodies, self._key = database, bodies, key

    async def view(self) -> PoolView:
        def select(tx: Transaction) -> PoolView:
            batches = tx.execute(
                f"""
                SELECT tag, agent, model, created_at, alive_at, due, count, id, error,
                    failing_since, problem, is_cancelled, is_collected,
                    EXISTS (SELECT 1 FROM batch_requests r WHERE r.tag = b.tag AND is_open)
                FROM batches b WHERE {_OURS} ORDER BY created_at
                """,
                *self._key,
            )
            [(now, count, size, oldest, newest, has_untold)] = tx.execute(
                f"""
                SELECT {tx.now}, COUNT(*), SUM(size), MIN(queued_at), MAX(queued_at),
                    EXISTS (SELECT 1 FROM batch_requests WHERE {_OURS} AND {_UNTOLD})
                FROM batch_requests WHERE {_OURS} AND {QUEUED}
                """,
                *self._key * 2,
            )
            rows, times = list(map(BatchRow._make, batches)), (oldest or now, newest or now)
            return PoolView(now, rows, count, int(size or 0), *times, bool(has_untold))

        return await self._database.read(select)

    async def sample(self, tag: str | None, limit: int) -> list[PooledCall]:
        where, values = self._holding(tag)
        select = f"SELECT {_CALL} FROM batch_requests WHERE {where} LIMIT ?"
        return list(map(PooledCall._make, await query(self._database, select, *values, limit)))

    async def unanswered(self, tag: str, ids: Sequence[str]) -> list[PooledCall]:
        where = "tag = ? AND NOT is_done AND id IN ({})"
        select = f"SELECT {_CALL} FROM batch_requests WHERE {where}"
        rows = await self._database.read(lambda tx: execute_in(tx, select, tag, among=ids))
        return list(map(PooledCall._make, rows))

    async def claim(self, tag: str, max_requests: int, max_bytes: int) -> int:
        """Move the oldest requests into a new batch, and return their number."""

        def take(tx: Transaction) -> int:
            rows = tx.execute(
                f"SELECT id, size, agent, model FROM batch_requests WHERE {_OURS} AND {QUEUED} "
                "ORDER BY queued_at, id LIMIT ?",
                *(*self._key, max_requests),
            )
            # A request that is too large goes alone, and the vendor's refusal is its result.
            fitting = sum(size <= max_bytes for size in accumulate(row[1] for row in rows)) or 1
            move = f"UPDATE batch_requests SET tag = ? WHERE {QUEUED} AND id IN ({{}}) RETURNING 1"
            if taken := execute_in(tx, move, tag, among=sorted(r[0] for r in rows[:fitting])):
                tx.defer(
                    "INSERT INTO batches "
                    "(tag, queue, pool, agent, model, created_at, alive_at, due) "
                    f"VALUES (?, ?, ?, ?, ?, {tx.now}, {tx.now}, {tx.now})",
                    *(tag, *self._key, *rows[0][2:]),
                )
            return len(taken)

        return await self._database.write(take)

    async def bodies(self, tag: str, unreadable: bytes) -> AsyncIterator[tuple[str, bytes]]:
        """Yield a batch's requests, and then note that it is being sent, or raise `Unsendable`.

        A vendor hears of a batch only after that note. So one without it surely doesn't exist.
        A request that the codec can't decode gets the result `unreadable`, and holds up no other.
        """
        sizes = "SELECT id, size FROM batch_requests WHERE tag = ? AND id > ? ORDER BY id LIMIT ?"
        select, last, count = "SELECT id, body FROM batch_bodies WHERE id IN ({})", "", 0
        while rows := await query(self._database, sizes, tag, last, PAGE):
            fitting = sum(size <= PAGE_BYTES for size in accumulate(size for _, size in rows)) or 1
            ids = [id for id, _ in rows[:fitting]]
            page = await self._database.read(lambda tx: execute_in(tx, select, among=ids))  # noqa: B023
            for id, body in page:
                try:
                    request = await self._bodies.unseal(body)
                except StoreError:
                    await self.answer(tag, {id: (unreadable, Spent())})
                else:
                    count += 1
                    yield id, request
            last = ids[-1]
        if not (count and await self.update(tag, count=count, is_alive=True)):
            raise Unsendable

    async def update(
        self, tag: str, *, due_in: float = 0, is_alive: bool = False, **columns: Any
    ) -> bool:
        """Set a batch's columns, and when it is due. Return False if its row is gone."""

        def write(tx: Transaction) -> bool:
            sets = [f"due = {tx.now} + ?", *(f"{name} = ?" for name in columns)]
            sets += [f"alive_at = {tx.now}"] if is_alive else []
            update = f"UPDATE batches SET {', '.join(sets)} WHERE tag = ? RETURNING 1"
            return bool(tx.execute(update, due_in, *columns.values(), tag))

        return await self._database.write(write)

    async def report(self, tag: str, problem: str | None) -> None:
        """Note why a batch is out of reach, or that it no longer is, as news for its runs."""

        def write(tx: Transaction) -> None:
            tx.defer("UPDATE batches SET problem = ? WHERE tag = ?", problem, tag)
            tx.defer("UPDATE batch_requests SET is_told = FALSE WHERE tag = ? AND NOT is_done", tag)

        await self._database.write(write)

    async def answer(self, tag: str | None, results: Mapping[str, tuple[bytes, Spent]]) -> None:
        """Store results by their requests' ids, and record their cost. The first one wins."""
        sealed = {id: await self._bodies.seal(result) for id, (result, _) in results.items()}
        where, values = self._holding(tag)

        def write(tx: Transaction) -> None:
            finish = (
                f"UPDATE batch_requests SET is_done = TRUE, is_told = FALSE WHERE {where} "
                "AND NOT is_done AND id IN ({}) RETURNING conversation, run, id"
            )
            for conversation, run, id in execute_in(tx, finish, *values, among=sorted(results)):
                tx.defer("UPDATE batch_bodies SET body = ? WHERE id = ?", sealed[id], id)
                settle_batched(tx, conversation, run, id, results[id][1])

        await self._database.write(write)

    async def answer_rest(self, tag: str | None, result: bytes, spent: Spent) -> None:
        """Give this result to each request that has none yet."""
        where, values = self._holding(tag)
        select = f"SELECT id FROM batch_requests WHERE {where} AND NOT is_done LIMIT {PAGE}"
        while rows := await query(self._database, select, *values):
            await self.answer(tag, {id: (result, spent) for (id,) in rows})

    async def drop(self, tag: str, *, if_unsent: bool = False) -> None:
        """Forget a batch. Its open requests without a result are queued again."""

        def write(tx: Transaction) -> None:
            condition = "tag = ? AND count IS NULL" if if_unsent else "tag = ?"
            if not tx.execute(f"DELETE FROM batches WHERE {condition} RETURNING 1", tag):
                return
            tx.defer("UPDATE batch_requests SET tag = NULL WHERE tag = ? AND is_open", tag)
            for conversation, run, id, is_done in tx.execute(
                "DELETE FROM batch_requests WHERE tag = ? RETURNING conversation, run, id, is_done",
                tag,
            ):
                if not is_done:
                    settle_batched(tx, conversation, run, id, Spent())

        await self._database.write(write)

    async def untold(self, after: str) -> list[tuple[str, str]]:
        """List a page of the requests with news for their runs: each id, with its conversation."""
        select = (
            f"SELECT id, conversation FROM batch_requests WHERE {_OURS} AND {_UNTOLD} AND id > ? "
            f"ORDER BY id LIMIT {PAGE}"
        )
        return await query(self._database, select, *self._key, after)

    async def note_told(self, told: Collection[str], orphans: Sequence[str]) -> None:
        """Note whose runs were woken, and drop the requests whose runs have ended."""

        def write(tx: Transaction) -> None:
            update = "UPDATE batch_requests SET is_told = TRUE WHERE id IN ({})"
            execute_in(tx, update, among=sorted(told))
            close_requests(tx, orphans)

        await self._database.write(write, durable=False)

    def _holding(self, tag: str | None) -> tuple[str, Sequence[str]]:
        return ("tag = ?", [tag]) if tag else (f"{_OURS} AND {QUEUED}", self._key)
