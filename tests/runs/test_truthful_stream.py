"""Folding a run's updates gives its response, and a subscriber always ends."""

import asyncio
from datetime import timedelta

import pytest

from perdure import Client, RunError, tool
from perdure.testing import Fault, Reply, ToolCall
from support import agent, assert_folds_to, collect, events, on_both_stores, read_until, status_when

pytestmark = on_both_stores


@pytest.mark.slow
@pytest.mark.parametrize("reader", ["client", "remote"])
async def test_live_late_and_resumed_after_retries(rig, reader):
    second_done = asyncio.Event()

    @tool
    async def first() -> str:
        await second_done.wait()
        return "1"

    @tool
    async def second() -> str:
        return "2"

    script = [
        Fault(429, headers={"retry-after-ms": "20"}),
        Reply("Let me", fault="cut"),
        Reply("Looking.", calls=[ToolCall("first"), ToolCall("second")], reasoning="Hm."),
        Reply("Hel", fault="truncate"),
        Reply("Hel", fault="stall"),
        "Hello.",
    ]
    handle = await rig.serve(script, agent(first, second))
    run = getattr(rig, reader).get_run((await handle.start("Hi", options={"idle_timeout": 2})).id)
    stream = run.stream()
    live = await read_until(stream, lambda update: update.role == "tool" and update.contents)
    second_done.set()
    live += await collect(stream)

    response = await run.result()
    assert response.text == "Looking.Hello."
    assert [message.contents[0].result for message in response.messages[1:3]] == ["1", "2"]
    assert_folds_to(live, response)
    retries = events(live, "retry")
    assert [event.kind for event in retries] == ["rate_limit", "network", "network", "timeout"]
    assert retries[0].delay == 0.02
    for seen in range(0, len(live) - 1, 1 if reader == "client" else 8):
        after = live[seen - 1].offset if seen else 0
        assert await collect(run.stream(after=after)) == live[seen:]


async def test_a_wait_shows_its_reason(rig):
    handle = await rig.serve([Fault(429, message="Slow down", headers={"retry-after": "100"})])
    run = await handle.start("Hi")

    status = await status_when(run, lambda status: status.state == "retrying")
    assert "rate_limit" in status.waiting_for and "Slow down" in status.waiting_for
    [history] = await rig.histories(run.id)
    [timer] = [e for e in history.events if e.HasField("timer_started_event_attributes")]
    assert b"Slow down" in timer.user_metadata.summary.data
    await run.cancel()
    assert events(await collect(run.stream()), "end")[0].kind == "cancelled"


@pytest.mark.parametrize("reader", ["client", "remote"])
@pytest.mark.parametrize("kind", ["terminated", "timed_out"])
async def test_a_subscriber_learns_of_an_end_that_runs_no_code(rig, reader, kind):
    await rig.serve([Reply("Never ending", fault="stall")])
    timeout = timedelta(seconds=1) if kind == "timed_out" else None
    handle = await rig.start_json({"agent": "agent", "input": "Hi"}, execution_timeout=timeout)
    run = getattr(rig, reader).get_run(handle.id)
    stream = run.stream()
    if kind == "terminated":
        await read_until(stream, lambda update: update.text == "Never ")
        await handle.terminate()

    assert (await collect(stream))[-1].event.kind == kind
    with pytest.raises(RunError, match=kind):
        await stream.get_final_response()


async def test_a_client_with_another_store_reads_through_temporal(rig):
    other = f"sqlite:///{rig.folder}/other.db"
    (rig.folder / "other.db").touch()
    await rig.serve(["Hello."])
    async with Client(rig.temporal, task_queue=rig.task_queue, store=other) as client:
        run = await client.agent("agent").start("Hi")

        assert_folds_to(await collect(run.stream()), await run.result())
        assert [message.text for message in await run.transcript()] == ["Hi", "Hello."]


@pytest.mark.slow
async def test_subscribers_add_no_history(rig):
    handle = await rig.serve(lambda request: "One two three.")
    quiet, watched = await handle.start("Hi"), await handle.start("Hi")
    readers = [client.get_run(watched.id) for client in [rig.client] * 20 + [rig.remote] * 2]
    streams = await asyncio.gather(*(collect(reader.stream()) for reader in readers))
    await quiet.result()

    assert all(stream == streams[0] for stream in streams)
    [a], [b] = await rig.histories(quiet.id), await rig.histories(watched.id)
    assert [event.event_type for event in a.events] == [event.event_type for event in b.events]
