"""Heartbeats are rare, so a call learns from the store that it is no longer wanted."""

import asyncio
from datetime import timedelta

import pytest
from temporalio import activity
from temporalio.api.enums.v1 import EventType

from perdure import PerdureError, RunError, tool
from perdure.testing import Reply, ToolCall
from support import agent, eventually, on_both_stores


@pytest.fixture(autouse=True)
def no_heartbeats(monkeypatch):
    monkeypatch.setattr(activity, "heartbeat", lambda: None)


@on_both_stores
async def test_a_cancel_reaches_tools_in_the_foreground_and_the_background(rig):
    running = set()

    async def hang(name):
        running.add(name)
        try:
            await asyncio.Event().wait()
        finally:
            running.remove(name)

    @tool(background=True)
    async def behind() -> str:
        return await hang("behind")

    @tool
    async def ahead() -> str:
        return await hang("ahead")

    script = [Reply(calls=[ToolCall("behind")]), Reply(calls=[ToolCall("ahead")])]
    handle = await rig.serve(script, agent(behind, ahead), heartbeat_seconds=60)
    run = await handle.start("Go")
    await eventually(lambda: len(running) == 2)
    await run.cancel()
    with pytest.raises(RunError, match="cancelled"):
        await run.result()
    await eventually(lambda: not running)


async def test_an_interrupted_model_call_ends_as_cancelled_and_not_as_failed(rig):
    hold = asyncio.Event()
    script = [Reply("Never", hold=asyncio.Event()), Reply("Done", hold=hold)]
    run = await (await rig.serve(script, heartbeat_seconds=60)).start("Go")
    await eventually(lambda: rig.provider.requests)
    await run.inject("Stop", mode="interrupt")

    async def is_cancelled():
        [history] = await rig.histories(run.id)
        kinds = {event.event_type for event in history.events}
        return EventType.EVENT_TYPE_ACTIVITY_TASK_CANCELED in kinds

    await eventually(is_cancelled)
    hold.set()
    assert (await run.result()).text == "Done"


async def test_the_timeout_is_a_setting_and_the_throttle_stays_the_users(rig):
    run = await (await rig.serve(["Hi"], heartbeat_seconds=20)).start("Go")
    await run.result()
    [history] = await rig.histories(run.id)
    scheduled = [event.activity_task_scheduled_event_attributes for event in history.events]
    assert {each.heartbeat_timeout.seconds for each in scheduled if each.activity_id} == {20}

    rig.task_queue += "-other"
    async with rig.worker() as worker:
        throttle = worker.config(active_config=True)["max_heartbeat_throttle_interval"]
    assert throttle == timedelta(seconds=60)
    for wrong in (0, 61, float("nan"), "8"):
        with pytest.raises(PerdureError, match="heartbeat_seconds must be a number from 3 to 60"):
            rig.worker(heartbeat_seconds=wrong)
