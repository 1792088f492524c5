"""Removing conversations and old updates. Whoever calls this has asked Temporal what still runs."""

from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.store.bodies import Bodies, drop_unused_blobs
from perdure.store.borrowing import let_go, return_borrowed
from perdure.store.budgets import settle_conversation
from perdure.store.conversations import LINEAGE, UPDATES, ConversationRow
from perdure.store.database import Database, Transaction, batches, execute_in, insert, query
from perdure.store.labels import Selection
from perdure.store.model_calls import abandon_batched
from perdure.store.spending import keep_spend
from perdure.store.sqlite import SqliteDatabase
from perdure.store.trees import PACK, Trees

PAGE = 500
KEEP_ERASED_SECONDS = 7 * 86_400
"""How long the id of an erased run is kept, for a worker that was frozen in its first step."""
TABLES = (
    "batch_requests",
    "batch_bodies",
    "runs",
    "messages",
    "inputs",
    "steps",
    "updates",
    "drafts",
    "endings",
    "rate_waits",
    "reservations",
    "model_calls",
    "request_parts",
    "checkpoints",
    "call_ids",
    "handovers",
    "labels",
    "forks",
    "borrowed_blobs",
    "uploads",
    "jobs",
    "job_inputs",
    "job_files",
    "job_items",
    "job_results",
)
POSITION_KEY, ERASED_KEY = b"", b"?"
"""What stands for the key of a job's item if that is its position, and once it has been erased."""
_PRUNED = AgentResponseUpdate(event=RunEvent(type="pruned")).to_json()


class Listed(NamedTuple):
    """A conversation as it was last seen. If it has been touched since, it is left alone."""

    id: str
    touched_at: float


class Removal:
    """Finds what is to be removed from a store, and removes it."""

    def __init__(self, database: Database, bodies: Bodies, trees: Trees) -> None:
        self._database = database
        self._bodies = bodies
        self._trees = trees

    async def now(self) -> float:
        """Return the database's time, from which ages are counted."""
        [(now,)] = await self._database.read(lambda tx: tx.execute(f"SELECT {tx.now}"))
        return float(now)

    async def older(self, prefix: str, time: float) -> AsyncIterator[Listed]:
        """Yield the conversations that were idle by then, or that began a run before then."""
        select = f"""
            SELECT id, touched_at FROM conversations c WHERE id > ? AND substr(id, 1, ?) = ? AND (
                touched_at < ?
                OR EXISTS (SELECT 1 FROM runs WHERE conversation = c.id AND began_at < ?)
            ) ORDER BY id LIMIT {PAGE}
        """
        last = ""

        def page(tx: Transaction) -> list[Listed]:
            return list(
                map(Listed._make, tx.execute(select, last, len(prefix), prefix, time, time))
            )

        while found := await self._database.read(page, long=True):
            for conversation in found:
                yield conversation
            last = found[-1].id

    async def family(self, key: str) -> list[Listed]:
        """List a conversation, and those of its sub-agents at any depth."""
        return await self._database.read(partial(_family, key=key))

    async def labelled(self, selection: Selection) -> list[Listed]:
        """List the selected conversations, and their forks from format 1, which have no labels."""
        return await self._database.read(partial(_labelled, selection=selection), long=True)

    async def callers(self, key: str) -> list[str]:
        """List the conversations that called this one as a sub-agent, at any distance."""
        select = f"{LINEAGE} SELECT id FROM lineage WHERE id <> ?"
        return [caller for (caller,) in await query(self._database, select, key, key)]

    async def executions(self, keys: Sequence[str]) -> set[str]:
        """List the Temporal run ids that began these conversations' runs, or wrote to them last."""
        return await self._database.read(partial(_executions, keys=keys))

    async def note_erased(self, runs: Collection[str]) -> None:
        """Note that these runs were deleted before they could end by themselves."""
        await self._database.write(partial(_note_erased, runs=runs))

    async def delete(self, conversation: Listed, *, cut_off: str | None = None) -> bool:
        """Delete a conversation. Return False if it has been touched since it was listed.

        A run of it that was `cut_off` is noted as erased in the same transaction.
        """

        def work(tx: Transaction) -> bool:
            if (is_deleted := _delete(tx, conversation)) and cut_off:
                _note_erased(tx, [cut_off])
            return is_deleted

        return await self._database.write(work, long=True)

    async def prune_updates(self, listed: Listed, time: float, *, is_over: bool) -> int:
        """Remove the logs of runs that had ended by then, and return the number of updates.

        Each run keeps one update, which says so.
        """
        work = partial(_prune_updates, listed=listed, time=time, is_over=is_over)
        return await self._database.write(work, long=True)

    async def finish(self, prefix: str, *, rewrite: bool) -> None:
        """Remove the copies of what was deleted: in forks, and in SQLite's files."""
        await return_borrowed(self._database, self._bodies, self._trees, prefix)
        if isinstance(self._database, SqliteDatabase):
            if rewrite:
                await self._database.rewrite()
            await self._database.empty_log()


def _family(tx: Transaction, key: str) -> list[Listed]:
    rows = tx.execute(
        """
        WITH RECURSIVE family AS (
            SELECT id, touched_at FROM conversations WHERE id = ?
            UNION
            SELECT c.id, c.touched_at FROM family JOIN conversations c ON c.owner = family.id
        )
        SELECT * FROM family
        """,
        key,
    )
    return list(map(Listed._make, rows))


def _labelled(tx: Transaction, selection: Selection) -> list[Listed]:
    where, parameters = selection.where("id")
    select = f"""
        WITH RECURSIVE found AS (
            SELECT id, touched_at, labels FROM conversations WHERE {where}
            UNION
            SELECT c.id, c.touched_at, c.labels FROM found JOIN forks ON forks.source = found.id
            JOIN conversations c ON c.id = forks.conversation AND c.labels = '{{}}'
        )
        SELECT * FROM found
    """
    rows = tx.execute(select, *parameters)
    heirs = (_family(tx, key) if labels == "{}" else [Listed(key, at)] for key, at, labels in rows)
    return list(dict.fromkeys(listed for some in heirs for listed in some))


def _executions(tx: Transaction, keys: Sequence[str]) -> set[str]:
    first = execute_in(tx, "SELECT run FROM runs WHERE conversation IN ({})", among=keys)
    latest = execute_in(tx, "SELECT execution FROM conversations WHERE id IN ({})", among=keys)
    return {execution for (execution,) in first + latest}


def _delete(tx: Transaction, conversation: Listed) -> bool:
    key = conversation.id
    if not tx.execute(
        "DELETE FROM conversations WHERE id = ? AND touched_at = ? RETURNING 1", *conversation
    ):
        return False
    # Its forks have text of its sources too, so those sources' later labels must still reach them.
    tx.execute(
        "INSERT INTO forks (conversation, source) SELECT DISTINCT heir.conversation, own.source "
        "FROM forks heir, forks own WHERE heir.source = ? AND own.conversation = ? "
        "ON CONFLICT DO NOTHING",
        *(key, key),
    )
    _erase_from_job(tx, key)
    # A pack can hold files that only this conversation has needed. Its other holders now count as
    # borrowers, so that `finish` overwrites those.
    tx.execute(
        """
        INSERT INTO borrowed_blobs (conversation, hash)
        SELECT other.conversation, other.hash FROM blob_uses own
        JOIN blob_uses other ON other.hash = own.hash AND other.conversation <> own.conversation
        WHERE own.conversation = ? AND substr(own.hash, 1, ?) = ? AND NOT EXISTS (
            SELECT 1 FROM borrowed_blobs b
            WHERE b.conversation = own.conversation AND b.hash = own.hash
        )
        ON CONFLICT DO NOTHING
        """,
        *(key, len(PACK), PACK),
    )
    # A pool locks a request before its reservations, so this must take them in the same order.
    abandon_batched(tx, key)
    settle_conversation(tx, key)
    keep_spend(tx, key)
    for table in TABLES:
        tx.execute(f"DELETE FROM {table} WHERE conversation = ?", key)
    tx.execute("DELETE FROM forks WHERE source = ?", key)
    # Another conversation can take this id, and must not pass its labels on to these.
    tx.execute("UPDATE conversations SET owner = NULL WHERE owner = ?", key)
    used = tx.execute("DELETE FROM blob_uses WHERE conversation = ? RETURNING hash", key)
    drop_unused_blobs(tx, (hash for (hash,) in used))
    return True


def _erase_from_job(tx: Transaction, key: str) -> None:
    """Remove what a job has of the item that this conversation was a try of."""
    items = tx.execute(
        "SELECT job, position FROM job_results WHERE conversation = ? "
        "UNION SELECT conversation, position FROM job_items WHERE run_key = ?",
        *(key, key),
    )
    of_item = "WHERE conversation = ? AND position = ?"
    for job, position in items:
        tx.execute(f"DELETE FROM job_inputs {of_item}", job, position)
        # A later try's result still needs the key.
        tx.execute(
            f"UPDATE job_items SET item_key = ? {of_item} AND run_key = ? AND item_key <> ?",
            *(ERASED_KEY, job, position, key, POSITION_KEY),
        )
        rows = tx.execute(f"DELETE FROM job_files {of_item} RETURNING hash", job, position)
        hashes = sorted(hash for (hash,) in rows)
        let_go(tx, job, borrowed=hashes, unneeded=hashes)


def _note_erased(tx: Transaction, runs: Iterable[str]) -> None:
    tx.execute(f"DELETE FROM erased_runs WHERE erased_at < {tx.now} - ?", KEEP_ERASED_SECONDS)
    for batch in batches(sorted(runs)):
        rows = ", ".join([f"(?, {tx.now})"] * len(batch))
        add = f"INSERT INTO erased_runs (run, erased_at) VALUES {rows} ON CONFLICT DO NOTHING"
        tx.execute(add, *batch)


def is_erased(tx: Transaction, run: str) -> bool:
    """Whether the run was deleted, so that a late activity must not store its input again."""
    return bool(tx.execute("SELECT 1 FROM erased_runs WHERE run = ?", run))


def _prune_updates(tx: Transaction, listed: Listed, time: float, *, is_over: bool) -> int:
    if not ConversationRow.is_locked(tx, key := listed.id):
        return 0
    [(end,)] = tx.execute(
        "SELECT MAX(first_offset) - 1 FROM runs WHERE conversation = ? AND began_at < ?",
        *(key, time),
    )
    select = "SELECT last_offset FROM conversations WHERE id = ? AND touched_at = ?"
    if is_over and (unchanged := tx.execute(select, *listed)):
        [(end,)] = unchanged
    these = "WHERE conversation = ? AND log_offset <= ? AND body <> ?"
    logs = tx.execute(
        f"SELECT MAX(log_offset), run, COUNT(*) FROM updates {these} GROUP BY run",
        *(key, end or 0, _PRUNED),
    )
    tx.execute(f"DELETE FROM updates {these}", key, end or 0, _PRUNED)
    insert(tx, UPDATES, [(key, offset, run, False, _PRUNED) for offset, run, _ in logs])
    return sum(count for _, _, count in logs)
