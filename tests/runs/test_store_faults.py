"""A store that is away, or that has gone back in time."""

import asyncio
import sqlite3
from contextlib import aclosing, closing

import pytest

from perdure import RunError, tool
from perdure.store.locations import sqlite_path
from perdure.store.log import select_next_run
from perdure.testing import Reply, ToolCall
from postgres import Postgres
from support import (
    Rig,
    agent,
    assert_folds_to,
    eventually,
    paused,
    read_until,
    status_when,
    waiting,
)


@pytest.mark.slow
async def test_a_finished_tool_shows_that_it_waits_for_the_store(temporal, tmp_path, monkeypatch):
    started, released = [], asyncio.Event()

    @tool
    async def charge() -> str:
        started.append(1)
        await released.wait()
        return "receipt"

    async with Postgres() as server, Rig(temporal, "outage", server.url(), tmp_path) as rig:
        for name, value in rig.provider.env.items():
            monkeypatch.setenv(name, value)
        handle = await rig.serve([Reply(calls=[ToolCall("charge")]), "Done"], agent(charge))
        run = await handle.start("Go")
        await eventually(lambda: started)
        await server.crash()
        released.set()
        status = await status_when(run, lambda status: status.state == "retrying")
        assert "store_unavailable" in status.waiting_for
        await server.start()
        await run.result()
        assert (rig.provider.requests[-1].tool_results, started) == (["receipt"], [1])
        assert (await run.status()).waiting_for is None


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
        reader.backup(writer)


@pytest.mark.slow
@pytest.mark.parametrize("steps", [1, 2])
async def test_a_run_says_that_its_store_was_restored(rig, tmp_path, steps):
    """The backup lacks the result of a tool, and with two steps a model's message too."""

    @tool(approval=True)
    async def charge() -> str:
        return "receipt"

    calling = Reply(calls=[ToolCall("charge")])
    handle = await rig.serve([*[calling] * steps, "Next turn"], agent(charge, on_failure="pause"))
    run = await handle.start("Go", session=rig.task_queue, limits={"max_steps": steps})
    await waiting(run)
    copy_database(sqlite_path(rig.store), tmp_path / "backup.db")
    for step in range(1, steps + 1):
        status = await status_when(run, lambda s, step=step: s.step == step and s.pending_approvals)
        await run.approve(status.pending_approvals[0].call_id)
    await paused(run)
    copy_database(tmp_path / "backup.db", sqlite_path(rig.store))
    await run.resume(limits={"max_steps": 9})

    with pytest.raises(RunError, match=r"store_behind.*restore"):
        await run.result()
    assert (await handle.run("Again", session=rig.task_queue)).answer == "Next turn"
    [told] = rig.provider.requests[-1].tool_results
    assert "Outcome unknown" in told


async def test_a_restore_in_the_middle_of_a_step_is_named(rig, tmp_path):
    charges = []

    @tool(approval=True)
    async def charge() -> str:
        charges.append("made")
        await asyncio.to_thread(copy_database, tmp_path / "backup.db", sqlite_path(rig.store))
        return "receipt"

    handle = await rig.serve([Reply(calls=[ToolCall("charge")]), "Next turn"], agent(charge))
    run = await handle.start("Go", session=rig.task_queue)
    [call] = (await waiting(run)).pending_approvals
    copy_database(sqlite_path(rig.store), tmp_path / "backup.db")
    await run.approve(call.call_id)

    with pytest.raises(RunError, match=r"store_behind.*restore"):
        await run.result()
    assert (await handle.run("Again", session=rig.task_queue)).answer == "Next turn"
    [told] = rig.provider.requests[-1].tool_results
    assert ("Outcome unknown" in told, charges) == (True, ["made"])


def is_end(update):
    return update.event and update.event.type == "end"


@pytest.mark.slow
@pytest.mark.parametrize("reader", ["client", "remote"])
async def test_a_follower_goes_on_with_the_first_turn_after_a_restore(rig, tmp_path, reader):
    handle, id = await rig.serve(["Old", "Lost", "New", "Newer"]), rig.task_queue
    await handle.run("1", session=id)
    copy_database(sqlite_path(rig.store), tmp_path / "backup.db")
    lost = await handle.run("2", session=id)
    async with aclosing(getattr(rig, reader).follow(id)) as updates:
        assert_folds_to(await read_until(updates, is_end), lost)
        copy_database(tmp_path / "backup.db", sqlite_path(rig.store))
        for response in [await handle.run(text, session=id) for text in "34"]:
            assert_folds_to(await read_until(updates, is_end), response)


async def test_a_new_reader_gets_no_cached_update_that_a_restore_has_lost(rig, tmp_path):
    hold = asyncio.Event()
    handle = await rig.serve(["Old", "Lost " * 20, Reply("New words", hold=hold)])
    id, store = rig.task_queue, await rig.client._connection.require_store()
    key, never = rig.client._connection.conversation(id), asyncio.Future()
    await handle.run("1", session=id)
    copy_database(sqlite_path(rig.store), tmp_path / "backup.db")

    async def keep_cached():
        async for _ in store._tails.follow(key, None, 0, never):
            pass

    keeper = asyncio.create_task(keep_cached())
    try:
        await eventually(lambda: (tail := store._tails._tails.get(key)) and tail.end)
        await handle.run("2", session=id)
        _, end = await store.database.read(lambda tx: select_next_run(tx, key, "", 0))
        await eventually(lambda: store._tails._tails[key].end == end)
        copy_database(tmp_path / "backup.db", sqlite_path(rig.store))
        stream = (run := await handle.start("3", session=id)).stream()
        seen = await read_until(stream, lambda update: update.text == "New ")
        hold.set()
        assert_folds_to(seen + await read_until(stream, is_end), await run.result())
    finally:
        keeper.cancel()
