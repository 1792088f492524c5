"""Putting a finished message in the place of its token deltas.

It stands at the offset of the last delta and replaces what came before, so a subscriber folds to
the same result from any offset.
"""

from functools import partial

from perdure.store.conversations import Conversation
from perdure.store.database import Database, Transaction

WHOLE_MESSAGE = b"\x02"
"""Marks such an update. The rest is the message's own body, so that squashing needs no codec."""
BATCH = 100


async def squash_deltas(database: Database, before: float) -> int:
    """Squash the messages that were begun before this time, and return how many."""
    select = (
        "SELECT d.conversation, d.after_offset FROM drafts d "
        "JOIN conversations c ON c.id = d.conversation "
        f"WHERE d.started_at < ? AND d.id <> COALESCE(c.draft, '') LIMIT {BATCH}"
    )
    count = 0
    while drafts := await database.read(lambda tx: tx.execute(select, before)):
        for conversation, after in drafts:
            await database.write(partial(_squash, key=conversation, after=after), durable=False)
        count += len(drafts)
    return count


def _squash(tx: Transaction, key: str, after: int) -> None:
    if not Conversation.is_locked(tx, key):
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
        tx.execute("INSERT INTO updates VALUES (?, ?, ?, ?, ?)", *row)
