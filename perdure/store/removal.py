"""Removing conversations and old updates. Whoever calls this has asked Temporal what still runs."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from perdure.protocol.errors import PerdureError
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.store.conversations import Conversation
from perdure.store.database import Database, Transaction, marks
from perdure.store.labels import Selection

PAGE = 500
TABLES = (
    "runs",
    "messages",
    "inputs",
    "steps",
    "updates",
    "drafts",
    "endings",
    "rate_waits",
    "model_calls",
    "request_parts",
    "checkpoints",
    "labels",
    "forks",
    "borrowed_blobs",
    "uploads",
)
_PRUNED = AgentResponseUpdate(event=RunEvent(type="pruned")).to_json()


class Listed(NamedTuple):
    """A conversation as it was last seen. If it has been touched since, it is left alone."""

    id: str
    touched_at: float


async def older(database: Database, prefix: str, time: float) -> AsyncIterator[Listed]:
    """The conversations that were idle by then, or that began a run before then."""
    select = (
        "SELECT id, touched_at FROM conversations c WHERE id > ? AND substr(id, 1, ?) = ? AND ("
        "touched_at < ? OR EXISTS (SELECT 1 FROM runs WHERE conversation = c.id AND started_at < ?)"
        f") ORDER BY id LIMIT {PAGE}"
    )
    last = ""

    def page(tx: Transaction) -> list[Listed]:
        return list(map(Listed._make, tx.execute(select, last, len(prefix), prefix, time, time)))

    while found := await database.read(page):
        for conversation in found:
            yield conversation
        last = found[-1].id


def family(tx: Transaction, key: str) -> list[Listed]:
    """A conversation, and those of its sub-agents at any depth."""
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


def labelled(tx: Transaction, selection: Selection) -> list[Listed]:
    where, parameters = selection.where("id")
    rows = tx.execute(f"SELECT id, touched_at FROM conversations WHERE {where}", *parameters)
    return list(map(Listed._make, rows))


def executions(tx: Transaction, key: str) -> list[str]:
    """The Temporal run ids with which a conversation's runs began, and of its latest writer."""
    rows = tx.execute(
        "SELECT run FROM runs WHERE conversation = ? "
        "UNION SELECT execution FROM conversations WHERE id = ?",
        *(key, key),
    )
    return [execution for (execution,) in rows]


def delete(tx: Transaction, conversation: Listed) -> bool:
    key = conversation.id
    if not tx.execute(
        "DELETE FROM conversations WHERE id = ? AND touched_at = ? RETURNING 1", *conversation
    ):
        return False
    for table in TABLES:
        tx.execute(f"DELETE FROM {table} WHERE conversation = ?", key)
    tx.execute("DELETE FROM forks WHERE source = ?", key)
    # Another conversation can take this id, and must not pass its labels on to these.
    tx.execute("UPDATE conversations SET owner = NULL WHERE owner = ?", key)
    used = tx.execute("DELETE FROM blob_uses WHERE conversation = ? RETURNING hash", key)
    hashes = sorted(hash for (hash,) in used)
    for start in range(0, len(hashes), PAGE):
        batch = hashes[start : start + PAGE]
        these = f"FROM blobs WHERE hash IN ({marks(batch)})"
        # The lock waits for those who are saving the same blob, so the next statement sees them.
        tx.execute(f"SELECT 1 {these} ORDER BY hash {tx.for_update}", *batch)
        unused = "NOT EXISTS (SELECT 1 FROM blob_uses u WHERE u.hash = blobs.hash)"
        tx.execute(f"DELETE {these} AND {unused}", *batch)
    return True


def refuse_if_erased(tx: Transaction, run: str) -> None:
    """Keep a late activity of a deleted run from storing the run's input again."""
    if tx.execute("SELECT 1 FROM erased_runs WHERE run = ?", run):
        raise PerdureError("not_found", "this run's conversation has been deleted from the store")


def prune_updates(tx: Transaction, listed: Listed, time: float, *, is_over: bool) -> int:
    """Remove the logs of runs that had ended by then. Each keeps one update, which says so."""
    if not Conversation.is_locked(tx, key := listed.id):
        return 0
    [(end,)] = tx.execute(
        "SELECT MAX(first_offset) - 1 FROM runs WHERE conversation = ? AND started_at < ?",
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
    for offset, run, _ in logs:
        tx.execute("INSERT INTO updates VALUES (?, ?, ?, ?, ?)", key, offset, run, False, _PRUNED)
    return sum(count for _, _, count in logs)
