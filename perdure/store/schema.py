"""Numbered migrations, and the identity of a store."""

import re
import uuid
from contextlib import suppress
from importlib.resources import files

from perdure.store.database import Database, StoreError, Transaction, query

MIGRATIONS = sorted((files(__package__) / "migrations").iterdir(), key=lambda file: file.name)


async def prepare(database: Database, *, upgrade: bool) -> str:
    """Bring the schema up to date, and return the store's identity."""
    # Looking first takes no lock, and needs no right to write.
    with suppress(StoreError):
        select = "SELECT identity FROM store WHERE version = ?"
        if rows := await query(database, select, len(MIGRATIONS)):
            return str(rows[0][0])
    return await database.write(lambda tx: _migrate(tx, database.location, upgrade))


def _migrate(tx: Transaction, location: str, upgrade: bool) -> str:
    tx.lock_schema()
    tx.execute("CREATE TABLE IF NOT EXISTS store (identity TEXT NOT NULL, version BIGINT NOT NULL)")
    if not (rows := tx.execute("SELECT identity, version FROM store")):
        rows = [(uuid.uuid4().hex[:12], 0)]
        tx.execute("INSERT INTO store (identity, version) VALUES (?, ?)", *rows[0])
    [(identity, version)] = rows
    if version > len(MIGRATIONS):
        raise StoreError(
            "store_mismatch",
            f"{location} has format version {version}, and this release of Perdure knows only "
            f"up to {len(MIGRATIONS)}; upgrade Perdure",
        )
    if 0 < version < len(MIGRATIONS) and not upgrade:
        advice = "upgrade the workers first"
        raise StoreError("store_mismatch", f"{location} has format version {version}; {advice}")
    for number, file in enumerate(MIGRATIONS[version:], version + 1):
        for statement in re.sub("--.*", "", file.read_text("utf-8")).split(";"):
            if statement.strip():
                tx.execute(statement)
        tx.execute("UPDATE store SET version = ?", number)
    return str(identity)
