import asyncio

import pytest

from perdure.store.locks import locked
from perdure.store.store import Store

pytestmark = pytest.mark.parametrize("store_url", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
async def databases(store_url):
    """Two workers' connections to one store."""
    stores = [await Store.open(store_url, None, upgrade=True) for _ in range(2)]
    yield [store.database for store in stores]
    for store in stores:
        await store.close()


async def test_holders_take_turns(databases):
    events = []

    async def work(database):
        async with locked(database, "name", 600):
            events.append("in")
            async with locked(database, "another name", 600):
                pass
            events.append("out")

    await asyncio.gather(*map(work, databases * 2))
    assert events == ["in", "out"] * 4


async def test_an_overdue_holder_loses_the_lock_and_cannot_free_it(databases):
    first, second = databases
    overdue = locked(first, "name", 0.2)
    await overdue.__aenter__()
    async with locked(second, "name", 0.2):
        await overdue.__aexit__(None, None, None)
        assert await second.read(lambda tx: tx.execute("SELECT name FROM locks")) == [("name",)]
    assert await second.read(lambda tx: tx.execute("SELECT name FROM locks")) == []
