"""`make record`: save what is missing. What has been saved is never written again."""

import asyncio
import json
import logging
import os
import sys
import tempfile
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import structlog

from compatibility import SAVED, SCHEMA, histories, stores
from compatibility.scenarios import SCENARIOS, SUGGEST_ROLLOVER_AT
from compatibility.surfaces import refuse_breaks
from perdure.protocol.schema import wire_schema
from perdure.store.schema import MIGRATIONS
from perdure.worker.dev_server import DYNAMIC_CONFIG, dev_server
from postgres import Postgres
from support import Rig


@asynccontextmanager
async def new_rig(temporal, name, store=None):
    with tempfile.TemporaryDirectory() as folder:
        url = store or f"sqlite:///{folder}/store.db"
        async with asyncio.timeout(120), Rig(temporal, name, url, Path(folder)) as rig:
            os.environ.update(rig.provider.env)
            yield rig


def create(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8") as stream:
        stream.write(text)
    print("recorded", file.relative_to(SAVED))


async def record_histories(temporal, label):
    for scenario in SCENARIOS:
        file = histories.HISTORIES / label / f"{scenario.__name__}.json"
        if not file.exists():
            async with new_rig(temporal, scenario.__name__) as rig:
                id = await scenario(rig) or rig.task_queue
                create(file, histories.dumps(await histories.family(rig, id)))


async def record_stores(temporal):
    async with Postgres() as postgres:
        for database, url in zip(stores.DATABASES, (None, postgres.url()), strict=True):
            if not (file := stores.dump_file(len(MIGRATIONS), database)).exists():
                async with new_rig(temporal, database, url) as rig:
                    sql, contents = await stores.fill(rig)
                create(file.with_suffix(".json"), contents)
                create(file, sql)


async def main(label=None):
    label = label or version("perdure")
    refuse_breaks()
    SCHEMA.write_text(json.dumps(wire_schema(), indent=1) + "\n", "utf-8")
    DYNAMIC_CONFIG["limit.historyCount.suggestContinueAsNew"] = str(SUGGEST_ROLLOVER_AT)
    async with dev_server() as temporal:
        await record_stores(temporal)
        await record_histories(temporal, label)


if __name__ == "__main__":
    # The scenarios fail on purpose, and their logs would bury what was recorded.
    logging.disable(logging.WARNING)
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    asyncio.run(main(*sys.argv[1:]))
