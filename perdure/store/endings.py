"""How a run ended, for those who ask after Temporal has forgotten it.

The closing activity stores an ending. For a run without one, see `inferred_endings`.
"""

from collections.abc import Sequence

from perdure.pacing import paced
from perdure.protocol.pages import RunRecord
from perdure.store.bodies import save_blobs
from perdure.store.conversations import ConversationRow
from perdure.store.database import Transaction, query
from perdure.store.inferred_endings import infer_record
from perdure.store.store import Store
from perdure.store.transactions import Writer

_IS_CURRENT = """NOT EXISTS (
    SELECT 1 FROM updates u
    WHERE u.conversation = e.conversation AND u.log_offset > e.log_offset AND u.run = e.run
)"""
"""Whether the ending `e` still holds. After a reset, its run's log goes on past it."""


async def save_ending(store: Store, writer: Writer, record: RunRecord) -> None:
    """Store how the writer's run ended, unless another turn has begun since."""
    key = writer.conversation
    body = await store.bodies.encode(record.to_json(), key)

    def save(tx: Transaction) -> None:
        if ConversationRow.is_locked(tx, key) and tx.execute(
            """
            INSERT INTO endings (conversation, run, log_offset, body)
            SELECT id, run, last_offset, ? FROM conversations
            WHERE id = ? AND execution = ? AND turn = ?
            ON CONFLICT (conversation, run) DO UPDATE SET
                log_offset = excluded.log_offset, body = excluded.body
            RETURNING 1
            """,
            *(body.data, key, writer.execution, writer.turn),
        ):
            save_blobs(tx, key, [body])

    await store.database.write(save)


async def read_record(store: Store, conversation: str, run: str) -> RunRecord | None:
    """Return the record of a run that is known to be over, or of the latest if `run` is empty."""
    select = f"""
        SELECT r.run, e.body FROM conversations c JOIN runs r ON r.conversation = c.id
        LEFT JOIN endings e ON e.conversation = c.id AND e.run = r.run AND {_IS_CURRENT}
        WHERE c.id = ? AND r.run = COALESCE(?, c.run)
    """
    if not (rows := await query(store.database, select, conversation, run or None)):
        return None
    [(run, body)] = rows
    if body:
        return await store.bodies.load(RunRecord, body)
    return await infer_record(store, conversation, run)


async def endings_at(
    store: Store, conversation: str, places: Sequence[tuple[str | None, str | None]]
) -> list[RunRecord | None]:
    """Return the stored ending of the run that ended at each place, if there is one.

    A place is the ids of two messages. A run that wrote both of them didn't end between them.
    """
    select = "SELECT id, run FROM messages WHERE conversation = ?"
    runs = dict(await query(store.database, select, conversation))
    select = f"SELECT run, body FROM endings e WHERE conversation = ? AND {_IS_CURRENT}"
    endings = dict(await query(store.database, select, conversation))
    records = []
    async for last, following in paced(places):
        body = endings.get(runs.get(last)) if runs.get(last) != runs.get(following) else None
        records.append(await store.bodies.load(RunRecord, body) if body else None)
    return records
