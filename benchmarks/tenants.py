"""`python -m benchmarks.tenants`: list, total and delete one tenant in stores of two sizes.

One real run is the template. SQL copies its rows, so that a large store takes seconds to fill.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from temporalio.client import Client as TemporalClient
from temporalio.worker import Worker

import perdure
from benchmarks.processes import postgres
from perdure.store.database import Transaction
from perdure.store.locations import open_database
from perdure.testing import ScriptedProvider
from perdure.worker import PerdurePlugin
from perdure.worker.dev_server import dev_server

SIZES = (10_000, 100_000)
PER_TENANT = 100
REPEATS = 15
SECRET = "the-secret-of-one-tenant"

Schema = dict[str, list[str]]
"""The columns of each table."""


def read_schema(tx: Transaction, is_sqlite: bool) -> Schema:
    select = (
        "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table'"
        if is_sqlite
        else "SELECT table_name, column_name FROM information_schema.columns "
        "WHERE table_schema = current_schema()"
    )
    schema: Schema = {}
    for table, column in tx.execute(select):
        schema.setdefault(table, []).append(column)
    return schema


def copy(tx: Transaction, schema: Schema, template: str, numbers: range, tenant: str) -> None:
    """Copy a conversation once for each number `n`. `tenant` is an SQL expression of `n`."""
    # Scattered ids put a tenant's rows on different pages, as in a store that grew over time.
    key = "'default/' || (n * 7919 - n * 7919 / 1000003 * 1000003)"
    counter = (
        f"WITH RECURSIVE numbers (n) AS (SELECT CAST({numbers.start} AS BIGINT) "
        f"UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {numbers.stop})"
    )
    changed = {
        ("conversations", "labels"): f"""'{{"tenant": "' || {tenant} || '"}}'""",
        ("labels", "value"): tenant,
    }
    for table, columns in schema.items():
        owner = "id" if table == "conversations" else "conversation"
        if owner in columns:
            values = [key if c == owner else changed.get((table, c), c) for c in columns]
            tx.execute(
                f"{counter} INSERT INTO {table} ({', '.join(columns)}) "
                f"SELECT {', '.join(values)} FROM numbers, {table} WHERE {owner} = ?",
                template,
            )


def rows_with_secret(tx: Transaction, schema: Schema, is_sqlite: bool) -> int:
    """Search every column of every table."""
    count = 0
    for table, columns in schema.items():
        if is_sqlite:
            tests = [
                f"instr(CAST({column} AS BLOB), CAST('{SECRET}' AS BLOB))" for column in columns
            ]
        else:  # As text, a row has its bytes in hexadecimal.
            tests = [f"strpos(CAST(t AS TEXT), '{s}') > 0" for s in (SECRET, SECRET.encode().hex())]
        count += tx.execute(f"SELECT COUNT(*) FROM {table} t WHERE {' OR '.join(tests)}")[0][0]
    return count


async def milliseconds(call: Callable[[], Awaitable[object]], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        await call()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


async def converse(client: perdure.Client, url: str, text: str, tenant: str) -> str:
    plugin = PerdurePlugin([perdure.Agent("agent", model="openai:gpt-5-mini")], store=url)
    async with Worker(client.temporal, task_queue=client.task_queue, plugins=[plugin]):
        run = await client.agent("agent").start(text, labels={"tenant": tenant})
        await run.result()
    return f"default/{run.id}"


async def measure(temporal: TemporalClient, url: str, name: str) -> bool:
    """Print a row for each size, and return whether all results were right."""
    is_sqlite, labels = name == "SQLite", {"tenant": SECRET}
    database, filled, is_right = open_database(url), 0, True
    async with perdure.Client(temporal, store=url) as client:
        ordinary = await converse(client, url, "Hello", "template")
        schema = await database.read(partial(read_schema, is_sqlite=is_sqlite))
        search = partial(rows_with_secret, schema=schema, is_sqlite=is_sqlite)
        fill = partial(copy, schema=schema)
        for size in SIZES:
            others = range(filled, size - PER_TENANT)
            for start in others[::2000]:
                numbers, tenant = (
                    range(start, min(start + 2000, others.stop)),
                    f"'t' || (n / {PER_TENANT})",
                )
                await database.write(
                    partial(fill, template=ordinary, numbers=numbers, tenant=tenant), long=True
                )
            filled = others.stop
            # A long text goes to the table of blobs, and a short one stays in its row.
            own = await converse(client, url, f"{SECRET} " * 2000, SECRET)
            numbers = range(filled + 1, size)
            await database.write(partial(fill, template=own, numbers=numbers, tenant=f"'{SECRET}'"))

            listing = partial(client.conversations, labels=labels, limit=2 * PER_TENANT)
            totalling = partial(client.usage, labels=labels)
            counts = (len(await listing()), (await totalling())[0].calls)
            times = [await milliseconds(call, REPEATS) for call in (listing, totalling)]
            before = await database.read(search, long=True)
            times.append(await milliseconds(partial(client.delete, labels=labels), 1))
            after = await database.read(search, long=True)
            shown = " | ".join(f"{each:,.1f} ms" for each in times)
            print(f"| {name} | {size:,} | {shown} | {before:,} | {after} |", flush=True)
            is_right &= counts == (PER_TENANT, PER_TENANT) and before > 0 and after == 0
    await database.close()
    return is_right


async def main() -> bool:
    print("| Store | Conversations | List | Total | Delete | Rows with its text | Afterwards |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        async with (
            dev_server() as server,
            postgres(Path(folder, "postgres.log")) as postgres_url,
            ScriptedProvider(lambda request: f"You said {request.user_texts[0][:50]}") as provider,
        ):
            os.environ.update(provider.env)
            stores = {"SQLite": f"sqlite:///{folder}/store.db", "PostgreSQL": postgres_url}
            return all([await measure(server.client, url, name) for name, url in stores.items()])


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
