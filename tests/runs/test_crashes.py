"""Finished work is not redone, and the stream stays true, when a worker dies."""

import asyncio
import signal

import pytest

from perdure.testing import Fault, Reply, ToolCall
from servers import RestartableTemporal
from support import (
    Rig,
    assert_folds_to,
    collect,
    events,
    eventually,
    kill,
    on_both_stores,
    read_until,
    waiting,
)

pytestmark = on_both_stores

TOOLS = """
    import asyncio, pathlib, perdure.activities.claims

    perdure.activities.claims.UNSAFE_LEASE_SECONDS = 6

    async def note(name, context, *, hang):
        with open("calls.txt", "a") as file:
            print(name, context.idempotency_key, file=file)
        if hang and not pathlib.Path("second").exists():
            await asyncio.Event().wait()
        return name + " done"

    @tool
    async def quick(context: ToolContext) -> str:
        return await note("quick", context, hang=False)

    @tool
    async def unsafe(context: ToolContext) -> str:
        return await note("unsafe", context, hang=True)

    @tool(retry_safe=True)
    async def safe(context: ToolContext) -> str:
        return await note("safe", context, hang=True)

    agent = Agent("agent", model="openai:scripted", tools=[quick, unsafe, safe])
"""

REFUND = """
    @tool(approval=True)
    def refund(order: int) -> str:
        with open("calls.txt", "a") as file:
            print(order, file=file)
        return "refunded"

    agent = Agent("agent", model="openai:scripted", tools=[refund])
"""


@pytest.mark.slow
async def test_a_worker_killed_in_mid_stream(rig):
    rig.provider.script = [Reply("Hel lo", fault="stall")]
    worker = await rig.spawn()
    run = await rig.client.agent("agent").start("Hi")
    remote = asyncio.create_task(collect(rig.remote.get_run(run.id).stream()))
    stream = run.stream()
    updates = await read_until(
        stream, lambda each: (each.merge_mode, each.text) == ("append", "Hel ")
    )
    await kill(worker)
    await rig.serve(["Hello again."])
    updates += await collect(stream)

    response = await run.result()
    assert response.text == "Hello again."
    assert [event.kind for event in events(updates, "retry")] == ["worker_lost"]
    assert_folds_to(updates, response)
    assert await remote == updates


@pytest.mark.slow
async def test_only_a_safe_tool_runs_again(rig):
    calls = [ToolCall("safe"), ToolCall("unsafe"), ToolCall("quick")]
    rig.provider.script = [Reply(calls=calls), "Done."]
    log = rig.folder / "calls.txt"
    log.touch()
    worker = await rig.spawn(TOOLS)
    run = await rig.client.agent("agent").start("Go")
    await read_until(run.stream(), lambda update: update.role == "tool" and update.contents)
    await eventually(lambda: len(log.read_text().splitlines()) == 3)
    await kill(worker)
    (rig.folder / "second").touch()
    await rig.spawn(TOOLS)

    response = await run.result()
    lines = sorted(log.read_text().splitlines())
    assert [line.split()[0] for line in lines] == ["quick", "safe", "safe", "unsafe"]
    assert len(set(lines)) == 3
    safe, unsafe, quick = rig.provider.requests[-1].tool_results
    assert (safe, quick) == ("safe done", "quick done")
    assert "Outcome unknown" in unsafe
    assert len(rig.provider.requests) == 2
    assert_folds_to(await collect(run.stream()), response)


@pytest.mark.slow
async def test_a_worker_that_was_presumed_dead_cannot_write(rig):
    stale, fresh = asyncio.Event(), asyncio.Event()
    rig.provider.script = [Reply("Stale words", hold=stale), Reply("Fresh words", hold=fresh)]
    worker = await rig.spawn()
    run = await rig.client.agent("agent").start("Hi")
    stream = run.stream()
    updates = await read_until(
        stream, lambda each: (each.merge_mode, each.text) == ("append", "Stale ")
    )
    worker.send_signal(signal.SIGSTOP)
    second = await rig.spawn()
    updates += await read_until(stream, lambda update: update.text == "Fresh ")
    stale.set()
    worker.send_signal(signal.SIGCONT)
    worker.terminate()
    await worker.wait()
    fresh.set()
    updates += await collect(stream)

    assert second.returncode is None
    assert (await run.result()).text == "Fresh words"
    assert_folds_to(updates, await run.result())


@pytest.mark.slow
async def test_an_approval_survives_killing_the_worker_and_temporal(store_url, tmp_path):
    async with (
        RestartableTemporal(tmp_path) as server,
        Rig(server, "queue", store_url, tmp_path) as rig,
    ):
        calls = [ToolCall("refund", {"order": order}, id=f"c{order}") for order in (1, 2)]
        rig.provider.script = [Reply(calls=calls), "Done."]
        worker = await rig.spawn(REFUND)
        run = await rig.client.agent("agent").start("Refund both")
        live = asyncio.create_task(collect(run.stream()))
        _, undecided = (await waiting(run)).pending_approvals

        # One call goes into the crash with a decision that no worker has seen, and one with none.
        await kill(worker)
        decision = {"call_id": "c1", "approved": True}
        await rig.temporal.get_workflow_handle(run.id).signal("approve", decision)
        await server.kill()
        assert not (tmp_path / "calls.txt").exists()
        await server.start()
        await rig.spawn(REFUND)

        await read_until(run.stream(), lambda update: "refunded" in str(update.contents))
        assert (await waiting(run)).pending_approvals == [undecided]
        await run.approve("c2")
        response = await run.result()
        assert (tmp_path / "calls.txt").read_text().split() == ["1", "2"]
        assert (response.answer, len(rig.provider.requests)) == ("Done.", 2)
        assert_folds_to(await live, response)


@pytest.mark.slow
async def test_a_repeated_turn_does_not_repeat_its_events(rig):
    rig.provider.script = [Fault(401), Reply("One moment", fault="stall"), "Done"]
    source = "agent = Agent('agent', model='openai:scripted', on_failure='pause')"
    worker = await rig.spawn(source)
    run = await rig.client.agent("agent").start("Go")
    await read_until(run.stream(), lambda update: events([update], "paused"))
    await run.resume()
    await rig.provider.wait_for(lambda: len(rig.provider.requests) == 2)
    await kill(worker)
    await rig.spawn(source)

    assert (await run.result()).answer == "Done"
    assert len(events(await collect(run.stream()), "resumed")) == 1
