"""Keeping token deltas from piling up in the store."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from perdure.log import log
from perdure.store.database import Database
from perdure.store.log import squash_deltas
from perdure.timings import TIMINGS


@asynccontextmanager
async def tidying(database: Database) -> AsyncIterator[None]:
    async def tidy() -> None:
        while True:
            await asyncio.sleep(TIMINGS.tidy_interval)
            try:
                await squash_deltas(database, time.time() - TIMINGS.keep_deltas)
            except Exception as error:
                log.warning("could not squash old deltas", error=str(error))

    task = asyncio.create_task(tidy())
    try:
        yield
    finally:
        task.cancel()
