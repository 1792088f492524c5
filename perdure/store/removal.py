"""Removing conversations and old updates. Whoever calls this has asked Temporal what still runs."""

import time
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import NamedTuple

from perdure.protocol.errors import PerdureError
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.store.bodies import drop_unused_blobs
from perdure.store.conversations import Conversation
from perdure.store.database import Database, Transaction, insert, placeholders
from perdure.store.labels import Selection

PAGE = 500
KEEP_ERASED_SECONDS = 7 * 86_400
"""How long the id of an erased run is kept, for a worker that was frozen in its first step."""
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
    "call_ids",
    "handovers",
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
        "touched_at < ? OR EXISTS (SELECT 1 FROM runs WHERE conversation = c.id AND began_at < ?)"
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


def callers(tx: Transaction, key: str) -> list[str]:
    """The conversations that called this one as a sub-agent, at any distance."""
    select = """
        WITH RECURSIVE callers (id) AS (
            SELECT owner FROM conversations WHERE id = ?
            UNION SELECT owner FROM conversations JOIN callers USING (id)
        )
        SELECT id FROM callers WHERE id <> ?
    """
    return [caller for (caller,) in tx.execute(select, key, key)]


def labelled(tx: Transaction, selection: Selection) -> list[Listed]:
    """The selected conversations, and their forks from format 1, which no label has reached."""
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
    heirs = (family(tx, key) if labels == "{}" else [Listed(key, at)] for key, at, labels in rows)
    return list(dict.fromkeys(listed for some in heirs for listed in some))


def executions(tx: Transaction, keys: Sequence[str]) -> set[str]:
    """The Temporal run ids with which conversations' runs began, and of their latest writers."""
    found: set[str] = set()
    for start in range(0, len(keys), PAGE):
        batch = keys[start : start + PAGE]
        rows = tx.execute(
            f"SELECT run FROM runs WHERE conversation IN ({placeholders(batch)}) "
            f"UNION SELECT execution FROM conversations WHERE id IN ({placeholders(batch)})",
            *(*batch, *batch),
        )
        found.update(execution for (execution,) in rows)
    return found


def delete(tx: Transaction, conversation: Listed) -> bool:
    key = conversation.id
    if not tx.execute(
        "DELETE FROM conversations WHERE id = ? AND touched_at = ? RETURNING 1", *conversation
    ):
        return False
    # Its forks have text of its sources too, so those sources' later labels must still reach them.
    tx.execute(
        "INSERT INTO forks SELECT DISTINCT heir.conversation, own.source "
        "FROM forks heir, forks own WHERE heir.source = ? AND own.conversation = ? "
        "ON CONFLICT DO NOTHING",
        *(key, key),
    )
    for table in TABLES:
        tx.execute(f"DELETE FROM {table} WHERE conversation = ?", key)
    tx.execute("DELETE FROM forks WHERE source = ?", key)
    # Another conversation can take this id, and must not pass its labels on to these.
    tx.execute("UPDATE conversations SET owner = NULL WHERE owner = ?", key)
    used = tx.execute("DELETE FROM blob_uses WHERE conversation = ? RETURNING hash", key)
    drop_unused_blobs(tx, (hash for (hash,) in used))
    return True


def note_erased(tx: Transaction, runs: Iterable[str]) -> None:
    now = time.time()
    tx.execute("DELETE FROM erased_runs WHERE erased_at < ?", now - KEEP_ERASED_SECONDS)
    insert(tx, "erased_runs", [(run, now) for run in sorted(runs)], "ON CONFLICT DO NOTHING")


def refuse_if_erased(tx: Transaction, run: str) -> None:
    """Keep a late activity of a deleted run from storing the run's input again."""
    if tx.execute("SELECT 1 FROM erased_runs WHERE run = ?", run):
        raise PerdureError("not_found", "this run's conversation has been deleted from the store")


def prune_updates(tx: Transaction, listed: Listed, time: float, *, is_over: bool) -> int:
    """Remove the logs of runs that had ended by then. Each keeps one update, which says so."""
    if not Conversation.is_locked(tx, key := listed.id):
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
    for offset, run, _ in logs:
        tx.execute("INSERT INTO updates VALUES (?, ?, ?, ?, ?)", key, offset, run, False, _PRUNED)
    return sum(count for _, _, count in logs)
