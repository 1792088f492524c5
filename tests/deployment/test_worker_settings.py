"""Draining, concurrency and the rate limit."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client

from perdure import PerdureError
from perdure.testing import Reply, ToolCall
from perdure.worker import create_worker
from support import agent, assert_folds_to, collect, events, eventually, read_until

SLOW_TOOL = """
    import pathlib, time

    def pay() -> str:
        with open("calls.txt", "a") as file:
            print("paying", file=file)
        while not pathlib.Path("go").exists():
            time.sleep(0.02)
        return "paid"

    agent = Agent("agent", model="openai:scripted", tools=[pay])
"""


async def start_two_calls(rig, hold):
    """A worker in the middle of one run's tool call and another's model call."""
    rig.provider.script = [Reply(calls=[ToolCall("pay")]), Reply("First try", hold=hold)]
    worker = await rig.spawn(SLOW_TOOL)
    paying = await rig.client.agent("agent").start("Pay")
    await eventually((rig.folder / "calls.txt").exists)
    talking = await rig.client.agent("agent").start("Talk")
    await read_until(talking.stream(), lambda update: update.text == "First ")
    return worker, paying, talking


def echo_tools(request):
    return "".join(request.tool_results) or "Second try"


@pytest.mark.slow
async def test_sigterm_lets_the_calls_under_way_finish(rig, capfd):
    worker, paying, talking = await start_two_calls(rig, hold := asyncio.Event())
    worker.terminate()
    await eventually(lambda: "finishing the calls" in capfd.readouterr().err)
    hold.set()
    (rig.folder / "go").touch()
    assert await worker.wait() == 0

    await rig.serve(echo_tools)
    assert ((await paying.result()).answer, (await talking.result()).text) == ("paid", "First try")
    assert not events(await collect(talking.stream()), "retry")
    assert (rig.folder / "calls.txt").read_text() == "paying\n"


@pytest.mark.slow
async def test_calls_that_outlast_the_drain_move_to_another_worker(rig, monkeypatch):
    monkeypatch.setenv("PERDURE_DRAIN_SECONDS", "0.2")
    worker, paying, talking = await start_two_calls(rig, asyncio.Event())
    worker.terminate()
    assert await worker.wait() == 0

    rig.provider.script = echo_tools
    await rig.spawn(SLOW_TOOL)
    assert "Outcome unknown" in (await paying.result()).answer
    assert (rig.folder / "calls.txt").read_text() == "paying\n"
    updates, response = await collect(talking.stream()), await talking.result()
    assert response.text == "Second try"
    assert [event.kind for event in events(updates, "retry")] == ["worker_lost"]
    assert_folds_to(updates, response)


async def start_on_two_workers(rig, stack, count):
    for _ in range(2):
        client = await Client.connect(rig.server.address)
        worker = create_worker(client, [agent()], task_queue=rig.task_queue, store=rig.store)
        await stack.enter_async_context(worker)
    return [await rig.client.agent("agent").start("Hi") for _ in range(count)]


async def still_queued(rig, runs):
    """How many model calls Temporal has not handed out, once it has been asked for them all."""

    async def is_queued(run):
        async def pending():
            described = await rig.temporal.get_workflow_handle(run.id).describe()
            return described.raw_description.pending_activities

        [call] = await eventually(pending)
        return call.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED

    return sum([await is_queued(run) for run in runs])


async def test_each_worker_keeps_to_its_number_of_calls(rig, monkeypatch):
    monkeypatch.setenv("PERDURE_MAX_ACTIVITIES", "2")
    hold = asyncio.Event()
    rig.provider.script = lambda request: Reply("Hello there", hold=hold)
    async with AsyncExitStack() as stack:
        runs = await start_on_two_workers(rig, stack, 10)
        await eventually(lambda: len(rig.provider.requests) >= 4)
        assert (await still_queued(rig, runs), len(rig.provider.requests)) == (6, 4)
        hold.set()
        assert {(await run.result()).text for run in runs} == {"Hello there"}


async def test_workers_share_one_rate_limit(rig, monkeypatch):
    monkeypatch.setenv("PERDURE_MAX_ACTIVITIES_PER_SECOND", "0.001")
    monkeypatch.setenv("PERDURE_DRAIN_SECONDS", "0")
    rig.provider.script = lambda request: Reply("Hello there", fault="stall")
    async with AsyncExitStack() as stack:
        runs = await start_on_two_workers(rig, stack, 20)
        await eventually(lambda: rig.provider.requests)
        # Temporal lets a first few through, at most one for each of the queue's four partitions.
        assert await still_queued(rig, runs) >= 16


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_activities", "0"),
        ("max_activities_per_second", "0"),
        ("max_activities_per_second", "10/s"),
        ("drain_seconds", "inf"),
    ],
)
def test_a_bad_setting_is_named(temporal, monkeypatch, name, value):
    monkeypatch.setenv(f"PERDURE_{name.upper()}", value)
    with pytest.raises(PerdureError, match=f"PERDURE_ settings: {name}: "):
        create_worker(temporal.client, [agent()])
