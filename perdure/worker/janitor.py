"""Keeping token deltas from piling up in the store."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from perdure.log import log
from perdure.store.database import Database
from perdure.store.log import squash_deltas

KEEP_DELTAS_SECONDS = 3600.0
INTERVAL_SECONDS = 60.0


@asynccontextmanager
async def tidying(database: Database) -> AsyncIterator[None]:
    async def tidy() -> None:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            try:
                await squash_deltas(database, time.time() - KEEP_DELTAS_SECONDS)
            except Exception as error:
                log.warning("could not squash old deltas", error=str(error))

    task = asyncio.create_task(tidy())
    try:
        yield
    finally:
        task.cancel()
