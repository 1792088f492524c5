"""What a chat needs beside its transcript: which calls pages have, and how turns ended."""

from collections.abc import Iterable, Sequence
from urllib.parse import quote

from perdure.protocol.pages import RunRecord
from perdure.store.conversations import Conversation
from perdure.store.database import Database, StoreError, Transaction
from perdure.store.store import Store


async def claim_calls(
    database: Database, conversation: str, calls: Iterable[tuple[str, str]]
) -> list[str]:
    """Claim these calls, each a message's id and a call's. Return the call ids that were free."""

    def write(tx: Transaction) -> list[str]:
        if not Conversation.is_locked(tx, conversation):
            reason = f"{database.location} lacks this run; set PERDURE_STORE to the workers' store"
            raise StoreError("store_mismatch", reason)
        add = (
            "INSERT INTO handovers (conversation, message, call_id) VALUES (?, ?, ?) "
            "ON CONFLICT DO NOTHING RETURNING 1"
        )
        # A call's id is the model's text, which can hold a NUL that PostgreSQL would refuse.
        return [id for message, id in wanted if tx.execute(add, conversation, message, quote(id))]

    wanted = list(calls)
    return await database.write(write)


async def endings_at(
    store: Store, conversation: str, places: Sequence[tuple[str | None, str | None]]
) -> list[RunRecord | None]:
    """The stored ending of the run that ended at each place, if there is one.

    A place is the ids of two messages. A run that wrote both of them didn't end between them.
    """

    def select(tx: Transaction) -> tuple[dict[str | None, str], dict[str | None, bytes]]:
        runs = tx.execute("SELECT id, run FROM messages WHERE conversation = ?", conversation)
        endings = tx.execute(
            """
            SELECT run, body FROM endings e WHERE conversation = ? AND NOT EXISTS (
                SELECT 1 FROM updates u
                WHERE u.conversation = e.conversation AND u.log_offset > e.log_offset
                    AND u.run = e.run
            )
            """,
            conversation,
        )
        return dict(runs), dict(endings)

    runs, endings = await store.database.read(select)
    records = []
    for last, following in places:
        body = endings.get(runs.get(last)) if runs.get(last) != runs.get(following) else None
        records.append(
            RunRecord.model_validate_json(await store._bodies.decode(body)) if body else None
        )
    return records
