"""Times in the store are the database's, whatever the clocks of workers and clients say."""

import asyncio
import time
from dataclasses import replace
from datetime import timedelta

import pytest
from temporalio.testing import ActivityEnvironment

from perdure.activities.claims import Claims
from perdure.protocol.requests import RunRequest
from perdure.store.leases import Leases
from perdure.store.log import squash_deltas
from perdure.store.store import Store
from perdure.store.transactions import Claimed, Writer
from support import MODEL, PATIENCE, on_both_stores

HOUR = 3600
TURN = Writer("talk", "run", "run", scheduled_at=0, started_at=0, turn=1, step=1, lease_seconds=60)
true_time = time.time


@pytest.fixture
def skew(monkeypatch):
    """Sets this process's clock ahead by some seconds."""
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: true_time() + seconds)


@pytest.fixture
async def store(store_url):
    store = await Store.open(store_url)
    yield store
    await store.close()


async def execute(store, sql):
    return await store.database.write(lambda tx: tx.execute(sql))


@on_both_stores
@pytest.mark.parametrize("seconds", [HOUR, -HOUR])
async def test_a_lease_lasts_as_long_whatever_the_workers_clocks_say(store, skew, seconds):
    async def seconds_left():
        [(until,)] = await execute(store, "SELECT leased_until FROM steps")
        return until - true_time()

    skew(seconds)
    attempt = await store.begin(TURN, RunRequest(agent="agent"))
    assert 30 < await seconds_left() < 61
    await execute(store, "UPDATE steps SET leased_until = 0")
    await Leases(store.database).renew([attempt])
    assert 30 < await seconds_left() < 61
    skew(-seconds)
    with pytest.raises(Claimed):
        await store.begin(TURN)
    await execute(store, "UPDATE steps SET leased_until = leased_until - 61")
    assert (await store.begin(TURN)).number == 2
    assert 30 < await seconds_left() < 61


@on_both_stores
async def test_a_lease_ends_on_time_after_the_databases_clock_was_set_back(store):
    async def number(attempt):
        return attempt.number

    writer = replace(TURN, lease_seconds=0.05)
    await store.begin(writer, RunRequest(agent="agent"))
    await execute(store, f"UPDATE steps SET leased_until = leased_until + {HOUR}")
    claims = Claims(store.database, 0)
    try:
        run = ActivityEnvironment().run(claims.run, writer, lambda: store.begin(writer), number)
        assert await asyncio.wait_for(run, PATIENCE) == 2
    finally:
        claims.close()


@on_both_stores
async def test_a_run_is_dated_and_aged_by_the_database(rig, store, skew):
    handle = await rig.serve(["Hello there"], rate_limits={MODEL: {"tokens_per_minute": 1000}})
    skew(HOUR)
    began = true_time()
    await handle.run("Hi")
    await store.removal.note_erased(["gone"])
    times = {
        "conversations": "touched_at",
        "runs": "began_at",
        "drafts": "started_at",
        "model_calls": "started_at",
        "rate_limits": "counted_at",
        "erased_runs": "erased_at",
    }
    for table, column in times.items():
        [(at,)] = await execute(store, f"SELECT {column} FROM {table}")
        assert began - 1 < at < true_time() + 1, table

    skew(2 * HOUR)
    assert await squash_deltas(store.database, HOUR / 2) == 0
    assert (await rig.client.prune(older_than=timedelta(hours=0.5))).conversations == 0
