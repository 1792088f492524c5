"""Dropping the long strings that a fork took over from its source, and doesn't refer to.

A fork takes over all of them, because a transaction can't read bodies that a codec has sealed.
That keeps nothing longer while the source exists, so a fork is read only once the source is gone.
"""

from functools import partial

from perdure.store.bodies import Bodies, drop_unused_blobs
from perdure.store.conversations import ConversationRow
from perdure.store.database import Database, Transaction
from perdure.store.labels import Selection
from perdure.store.log import WHOLE_MESSAGE

BODIES = (
    ("messages", "body"),
    ("steps", "result"),
    ("steps", "notes"),
    ("runs", "settings"),
    ("checkpoints", "body"),
    ("request_parts", "body"),
    ("model_calls", "request"),
    ("endings", "body"),
    ("updates", "body"),
)
"""The columns that can refer to a long string."""


async def settle(database: Database, bodies: Bodies, prefix: str) -> None:
    """Keep only what is needed of each string that only borrowers in this namespace hold."""
    while forks := await database.read(partial(_sole_holders, prefix=prefix)):
        for key in forks:
            runs = await database.read(partial(_count_runs, key=key))
            unneeded = await database.read(partial(_borrowed, key=key))
            for table, column in BODIES:
                select = partial(_select_bodies, key=key, table=table, column=column)
                for body in await database.read(select) if unneeded else ():
                    unneeded -= await bodies.references(body.removeprefix(WHOLE_MESSAGE))
            await database.write(partial(_release, key=key, runs=runs, unneeded=unneeded))


def _sole_holders(tx: Transaction, prefix: str) -> list[str]:
    where, parameters = Selection(prefix, {}).where("b.conversation")
    select = f"""
        SELECT DISTINCT b.conversation FROM borrowed_blobs b WHERE {where} AND NOT EXISTS (
            SELECT 1 FROM blob_uses u WHERE u.hash = b.hash AND NOT EXISTS (
                SELECT 1 FROM borrowed_blobs o
                WHERE o.conversation = u.conversation AND o.hash = u.hash
            )
        )
    """
    return [key for (key,) in tx.execute(select, *parameters)]


def _count_runs(tx: Transaction, key: str) -> int:
    return int(tx.execute("SELECT COUNT(*) FROM runs WHERE conversation = ?", key)[0][0])


def _borrowed(tx: Transaction, key: str) -> set[str]:
    rows = tx.execute("SELECT hash FROM borrowed_blobs WHERE conversation = ?", key)
    return {hash for (hash,) in rows}


def _select_bodies(tx: Transaction, key: str, table: str, column: str) -> list[bytes]:
    select = f"SELECT {column} FROM {table} WHERE conversation = ? AND {column} IS NOT NULL"
    return [body for (body,) in tx.execute(select, key)]


def _release(tx: Transaction, key: str, runs: int, unneeded: set[str]) -> None:
    """Do nothing if a run has begun since the bodies were read. It may have copied more of them."""
    if ConversationRow.is_locked(tx, key) and _count_runs(tx, key) != runs:
        return
    tx.execute("DELETE FROM borrowed_blobs WHERE conversation = ?", key)
    for hash in unneeded:
        tx.execute("DELETE FROM blob_uses WHERE conversation = ? AND hash = ?", key, hash)
    drop_unused_blobs(tx, unneeded)
