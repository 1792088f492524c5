"""Removing what a deleted conversation has left with others: blobs, and its files in packs."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from perdure.store.bodies import Bodies, drop_unused_blobs, hashes_in
from perdure.store.conversations import ConversationRow
from perdure.store.database import Database, Transaction, execute_in
from perdure.store.labels import Selection
from perdure.store.log import WHOLE_MESSAGE
from perdure.store.trees import PACK, ROOT, Piece, Trees

BODIES = (
    ("messages", "body"),
    ("steps", "result"),
    ("steps", "notes"),
    ("runs", "settings"),
    ("checkpoints", "body"),
    ("request_parts", "body"),
    ("model_calls", "request"),
    ("endings", "body"),
    ("job_results", "body"),
    ("updates", "body"),
)
"""The columns that can refer to a long string."""


async def return_borrowed(database: Database, bodies: Bodies, trees: Trees, prefix: str) -> None:
    """Drop the blobs that a fork took over from its source, and doesn't refer to.

    A fork takes over all of them, because a transaction can't read bodies that a codec has sealed.
    That keeps nothing longer while the source exists, so a fork is read only once the source is
    gone.
    """
    select = partial(_sole_holders, prefix=prefix)
    while forks := await database.read(select, long=True):
        sweep = _Sweep(database, bodies, trees)
        for key in forks:
            await sweep.release(key)


class _Needs(NamedTuple):
    """What a conversation refers to, as of when it had begun this many `runs`."""

    runs: int
    borrowed: set[str]
    unneeded: set[str]
    """Those of the borrowed blobs that it can do without."""
    pieces: dict[str, set[Piece]]
    """The parts of each pack that are in its snapshots."""


class _Sweep:
    """One pass over the conversations that have borrowed blobs. It reads each of them once."""

    def __init__(self, database: Database, bodies: Bodies, trees: Trees) -> None:
        self._database, self._bodies, self._trees = database, bodies, trees
        self._needs: dict[str, _Needs] = {}
        self._blanked: set[str] = set()

    async def release(self, key: str) -> None:
        """Leave a conversation only what it needs. A new run leaves that to the next pass."""
        needs = await self._needs_of(key)
        for pack in sorted(needs.borrowed - self._blanked):
            if pack.startswith(PACK) and not await self._blank(pack):
                return
        await self._database.write(partial(_release, key=key, needs=needs), long=True)

    async def _needs_of(self, key: str) -> _Needs:
        if known := self._needs.get(key):
            return known
        read = partial(self._database.read, long=True)
        runs = await read(partial(_count_runs, key=key))
        borrowed = await read(partial(_borrowed, key=key))
        # The input that names one of its own roots may still be on its way.
        roots = await read(partial(_roots, key=key)) - borrowed
        unneeded = set(borrowed)
        for table, column in BODIES:
            select = partial(_select_bodies, key=key, table=table, column=column)
            for body in await read(select) if unneeded else ():
                json = await self._bodies.unseal(body.removeprefix(WHOLE_MESSAGE))
                unneeded -= hashes_in(json)
                roots.update(ROOT.findall(json.decode(errors="replace")))
        pieces = await self._trees.needed(key, roots)
        return self._needs.setdefault(key, _Needs(runs, borrowed, unneeded - pieces.keys(), pieces))

    async def _blank(self, pack: str) -> bool:
        """Overwrite the parts of a pack that no holder needs. Return False if those changed."""
        holders = await self._database.read(partial(_holders, hash=pack))
        needs = {key: await self._needs_of(key) for key in holders}
        kept = {piece for each in needs.values() for piece in each.pieces.get(pack, ())}

        def overwrite(tx: Transaction) -> bool:
            runs = {key: _count_runs(tx, key) for key in _holders(tx, pack)}
            if is_same := runs == {key: each.runs for key, each in needs.items()}:
                tx.execute("UPDATE blobs SET body = ? WHERE hash = ?", blank, pack)
            return is_same

        # A holder that has neither used nor borrowed it was read before its save had ended.
        is_known = all(pack in each.pieces or pack in each.borrowed for each in needs.values())
        blank = await self._trees.blanked(holders[0], pack, kept) if kept and is_known else None
        if is_done := not blank or await self._database.write(overwrite):
            self._blanked.add(pack)
        return is_done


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


def _holders(tx: Transaction, hash: str) -> list[str]:
    return [key for (key,) in tx.execute("SELECT conversation FROM blob_uses WHERE hash = ?", hash)]


def _roots(tx: Transaction, key: str) -> set[str]:
    rows = tx.execute("SELECT hash FROM blob_uses WHERE conversation = ?", key)
    return {hash for (hash,) in rows if ROOT.fullmatch(hash)}


def _borrowed(tx: Transaction, key: str) -> set[str]:
    rows = tx.execute("SELECT hash FROM borrowed_blobs WHERE conversation = ?", key)
    return {hash for (hash,) in rows}


def _select_bodies(tx: Transaction, key: str, table: str, column: str) -> list[bytes]:
    select = f"SELECT {column} FROM {table} WHERE conversation = ? AND {column} IS NOT NULL"
    return [body for (body,) in tx.execute(select, key)]


def _release(tx: Transaction, key: str, needs: _Needs) -> None:
    """Drop the strings, unless a run has begun since. That may have copied more bodies."""
    if ConversationRow.is_locked(tx, key) and _count_runs(tx, key) != needs.runs:
        return
    let_go(tx, key, needs.borrowed, needs.unneeded)


def let_go(tx: Transaction, key: str, borrowed: Collection[str], unneeded: Collection[str]) -> None:
    """Stop counting some blobs as borrowed, and stop holding those that are unneeded."""
    for table, hashes in (("borrowed_blobs", borrowed), ("blob_uses", unneeded)):
        delete = f"DELETE FROM {table} WHERE conversation = ? AND hash IN ({{}})"
        execute_in(tx, delete, key, among=sorted(hashes))
    drop_unused_blobs(tx, unneeded)
