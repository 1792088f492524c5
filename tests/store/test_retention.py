import asyncio
from datetime import timedelta

import pytest

from perdure import PerdureError, tool
from perdure.store.log import squash_deltas
from perdure.testing import Reply, ToolCall
from support import agent, assert_folds_to, collect, eventually, on_both_stores, read_until, waiting

pytestmark = on_both_stores
NOW = timedelta(0)
LONG = "long " * 10_000


@tool(approval=True)
async def ask() -> str:
    return "yes"


async def rows(rig, table):
    database = (await rig.client._connection.require_store()).database
    return (await database.read(lambda tx: tx.execute(f"SELECT COUNT(*) FROM {table}")))[0][0]


@pytest.mark.slow
async def test_squashed_deltas_fold_alike_from_any_offset(rig):
    hold = asyncio.Event()
    script = [
        Reply("Lost words here", fault="cut"),
        Reply("Let me look at it", [ToolCall("gone")], reasoning="Hm, well"),
        Reply(["Still ", "going ", LONG], hold=hold),
    ]
    run = await (await rig.serve(script)).start("Hi")
    stream = run.stream()
    seen = await read_until(stream, lambda u: u.merge_mode != "replace" and u.text == "Still ")
    database = (await rig.client._connection.require_store()).database
    assert await squash_deltas(database, 0) == 2
    hold.set()
    seen += await collect(stream)
    assert await squash_deltas(database, 0) == 1

    response, late = await run.result(), await collect(run.stream())
    assert [update.text for update in late if update.role == "assistant" and update.text] == [
        "Let me look at it",
        f"Still going {LONG}",
    ]
    for count in range(1, len(seen)):
        resumed = await collect(run.stream(after=seen[count - 1].offset))
        assert_folds_to(seen[:count] + resumed, response)


async def test_a_worker_squashes_old_deltas_by_itself(rig, timings):
    timings.tidy_interval = 0.05
    timings.keep_deltas = 0
    await (await rig.serve(["word " * 100])).run("Hi")

    async def is_small():
        return await rows(rig, "updates") == 4

    await eventually(is_small)


@pytest.mark.slow
async def test_pruning_spares_running_runs_and_forks(rig):
    script = [LONG, Reply(calls=[ToolCall("ask", id="a")]), "Done"]
    handle = await rig.serve(script, agent(ask))
    old = await handle.start("First")
    fork = await handle.start("Second", fork_from=(await old.result()).head)
    await waiting(fork)

    assert (await rig.client.prune(older_than=timedelta(days=1))).conversations == 0
    assert (await rig.client.prune(older_than=NOW)).conversations == 1
    with pytest.raises(PerdureError, match="already_running"):
        await rig.client.delete(fork.id)
    for client in (rig.client, rig.remote):
        with pytest.raises(PerdureError, match="pruned or deleted"):
            await collect(client.get_run(old.id).stream(after=2))

    await fork.approve("a")
    assert_folds_to(await collect(fork.stream()), await fork.result())
    cold = await rig.client._connection.require_store()
    assert (await cold.transcript(f"default/{fork.id}"))[1].text == LONG


async def test_pruned_updates_leave_the_session_whole(rig):
    handle = await rig.serve(["One", Reply(calls=[ToolCall("ask", id="a")]), "Two"], agent(ask))
    first = await handle.start("Hi", session=rig.task_queue)
    await first.result()
    second = await handle.start("Again", session=rig.task_queue)
    await waiting(second)

    assert (await rig.client.prune(updates_older_than=NOW)).updates > 0
    assert (await rig.client.prune(updates_older_than=NOW)).updates == 0
    with pytest.raises(PerdureError, match="pruned"):
        await collect(first.stream(after=2))
    await second.approve("a")
    assert_folds_to(await collect(second.stream()), await second.result())
    await rig.client.prune(updates_older_than=NOW)
    assert (await rows(rig, "updates"), len(await second.transcript())) == (2, 6)


@pytest.mark.slow
async def test_deleting_leaves_nothing_of_a_conversation_or_its_sub_agents(rig):
    script = [Reply(calls=[ToolCall("helper", {"input": LONG})]), LONG + "!", "Done", "Anew"]
    handle = await rig.serve(script, agent(agent(name="helper")))
    await handle.run("Hi", session=rig.task_queue)
    await rig.client.delete(rig.task_queue)

    tables = [
        "conversations",
        "runs",
        "messages",
        "inputs",
        "steps",
        "updates",
        "drafts",
        "endings",
        "blobs",
        "blob_uses",
    ]
    assert {table: await rows(rig, table) for table in tables} == dict.fromkeys(tables, 0)
    with pytest.raises(PerdureError, match="not_found"):
        await rig.client.get_run(rig.task_queue).transcript()
    with pytest.raises(PerdureError, match="has no conversation"):
        await rig.client.delete(rig.task_queue)
    await handle.run("Hello", session=rig.task_queue)
    assert rig.provider.requests[-1].user_texts == ["Hello"]
