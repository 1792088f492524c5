"""Locks with which the workers of a store take turns at work outside it."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from perdure.store.database import Database, while_store_is_away

POLL_SECONDS = 0.1

_TAKE = """
    INSERT INTO locks (name, holder) VALUES (?, ?) ON CONFLICT (name) DO UPDATE
    SET holder = CASE WHEN locks.holder = ? THEN excluded.holder ELSE locks.holder END
    RETURNING holder
"""


@asynccontextmanager
async def locked(database: Database, name: str, seconds: float) -> AsyncIterator[None]:
    """Hold the lock `name` during the block, which must take less than `seconds`.

    A waiter that has seen one holder for that long takes its place, so a crash frees the lock, and
    no clocks have to agree. A block that raises or is cancelled keeps the lock until then, since
    its work may still be under way.
    """

    async def write(sql: str, *parameters: str) -> list[tuple[str]]:
        return await while_store_is_away()(database.write, lambda tx: tx.execute(sql, *parameters))

    own, seen, seen_since = uuid.uuid4().hex, "", time.monotonic()
    while True:
        overdue = seen if time.monotonic() - seen_since >= seconds else ""
        [(holder,)] = await write(_TAKE, name, own, overdue)
        if holder == own:
            break
        if holder != seen:
            seen, seen_since = holder, time.monotonic()
        await asyncio.sleep(POLL_SECONDS)
    yield
    await write("DELETE FROM locks WHERE name = ? AND holder = ?", name, own)
