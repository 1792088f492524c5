"""What a start asks of the store."""

import asyncio
from datetime import timedelta

from perdure.store import catalog
from support import agent


async def test_concurrent_starts_share_reads_of_the_catalog(rig, monkeypatch):
    handle = await rig.serve(lambda request: "Hi", agent())
    await handle.run("Hi")
    read, reads = catalog.read, []

    async def counted(*arguments):
        reads.append(arguments)
        return await read(*arguments)

    monkeypatch.setattr(catalog, "read", counted)
    await asyncio.gather(*(handle.start("Hi", delay=timedelta(hours=1)) for _ in range(30)))
    assert 1 <= len(reads) <= 2


async def test_nobody_gets_a_catalog_that_was_read_before_they_asked(rig, monkeypatch):
    await rig.serve([], agent())
    connection, read = rig.client._connection, catalog.read
    has_read, may_return = asyncio.Event(), asyncio.Event()

    async def held(*arguments):
        found = await read(*arguments)
        has_read.set()
        await may_return.wait()
        return found

    monkeypatch.setattr(catalog, "read", held)
    early = asyncio.create_task(connection.catalog())
    await has_read.wait()
    database = (await connection.require_store()).database
    entry = catalog.AgentEntry(name="new", screens_input=True)
    await catalog.publish(database, rig.temporal.namespace, rig.task_queue, [entry])
    late = asyncio.create_task(connection.catalog())
    await asyncio.sleep(0)
    may_return.set()
    assert "new" not in await early
    assert "new" in await late
