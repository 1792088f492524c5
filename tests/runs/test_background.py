"""A background response is generated once, whatever happens to the worker or the connection."""

import asyncio

import pytest

from perdure.testing import Fault, Reply
from support import assert_folds_to, collect, events, eventually, kill, read_until

TEXT = "one two three"


async def begin(rig):
    """A run whose background response is held after its first word."""
    hold = asyncio.Event()
    rig.provider.script = [Reply(TEXT, hold=hold)]
    run = await rig.client.agent("agent").start("Hi", options={"background": True})
    async with run.stream() as stream:
        await read_until(stream, lambda update: update.role == "assistant" and update.text)
    return run, rig.provider.generations[0], hold


async def assert_generated_once(rig, run):
    response, updates = await run.result(), await collect(run.stream())
    assert response.text == TEXT
    assert_folds_to(updates, response)
    assert len(rig.provider.requests) == len(rig.provider.generations) == 1
    return updates


@pytest.mark.slow
async def test_a_killed_worker_s_response_is_resumed(rig):
    worker = await rig.spawn()
    run, generation, hold = await begin(rig)
    await kill(worker)
    hold.set()
    async with rig.worker():
        await assert_generated_once(rig, run)
    assert generation.cursors == [None]


@pytest.mark.parametrize("expired", [False, True])
async def test_a_dropped_connection_needs_no_retry(rig, expired):
    async with rig.worker():
        run, generation, hold = await begin(rig)
        generation.expired = expired
        generation.drop()
        await rig.provider.wait_for(lambda: generation.cursors)
        hold.set()
        assert events(await assert_generated_once(rig, run), "retry") == []
    assert bool(generation.polls) == expired


async def test_a_retry_after_an_outage_returns_to_the_response(rig):
    async with rig.worker(retry={"max_retries": 100, "backoff": {"initial": 0.05}}):
        run, generation, hold = await begin(rig)
        generation.outage = Fault(503)
        generation.drop()
        async with run.stream() as stream:
            await read_until(stream, lambda update: events([update], "retry"))
        generation.outage = None
        hold.set()
        await assert_generated_once(rig, run)


async def test_a_failed_response_is_replaced_by_a_new_one(rig):
    agent = await rig.serve([Reply("lost", fault=Fault(500)), TEXT])
    assert (await agent.run("Hi", options={"background": True})).text == TEXT
    assert [each.status for each in rig.provider.generations] == ["failed", "completed"]


async def test_cancelling_the_run_cancels_the_response(rig):
    async with rig.worker():
        run, generation, _ = await begin(rig)
        await run.cancel()
        await eventually(lambda: generation.status == "cancelled")
        assert (await collect(run.stream()))[-1].event.kind == "cancelled"
