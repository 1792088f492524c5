import json
import sys
from asyncio.subprocess import PIPE, STDOUT, create_subprocess_exec
from contextlib import suppress
from datetime import timedelta
from functools import partial

import pytest
from temporalio.client import ScheduleOverlapPolicy, SchedulePolicy
from temporalio.service import RPCError

from perdure import PerdureError, RunError, tool
from perdure.protocol.labels import keywords_of
from perdure.protocol.names import LABELS_ATTRIBUTE
from perdure.testing import Fault, Reply, ToolCall
from support import agent, eventually, waiting

NEVER = "0 0 1 1 *"
"""Rare enough that a test's ticks are those that it triggers."""


@pytest.fixture
async def name(rig):
    """An id for a schedule, which must not outlive its test."""
    yield rig.task_queue
    with suppress(RPCError):  # The test has deleted it.
        await rig.temporal.get_schedule_handle(rig.task_queue).delete()


@tool(approval=True)
def refund() -> str:
    return "done"


async def ticks(schedule, count):
    async def started():
        actions = (await schedule.describe()).info.recent_actions
        return len(actions) >= count and [action.action.workflow_id for action in actions]

    return await eventually(started)


@pytest.mark.slow
async def test_a_scheduled_session_remembers_earlier_ticks(rig, name):
    handle = await rig.serve(lambda request: Reply(f"Tick {len(rig.provider.requests)}"))
    await handle.schedule(name, "Report", every=timedelta(seconds=1), session=f"{name}-session")
    await eventually(lambda: len(rig.provider.requests) >= 3)
    sent = json.dumps(rig.provider.requests[2].body["input"])
    assert (sent.count("Report"), sent.count("Tick")) == (3, 2)


@pytest.mark.slow
async def test_a_tick_waits_for_a_busy_session_and_lasts_as_long_as_its_run(rig, name):
    call = Reply(calls=[ToolCall("refund")])
    script = [call, Reply("Done"), call, Fault(401)]
    handle, session = await rig.serve(script, agent(refund)), f"{name}-session"
    run = await handle.start("Refund", session=session)
    [pending] = (await waiting(run)).pending_approvals
    policy = SchedulePolicy(pause_on_failure=True)
    schedule = await handle.schedule(
        name, "Report", cron=NEVER, policy=policy, session=session, instructions="Be a reporter."
    )
    await schedule.trigger()
    await ticks(schedule, 1)
    await run.approve(pending.call_id)
    assert (await run.result()).answer == "Done"

    await eventually(lambda: len(rig.provider.requests) == 3)
    assert "Be a reporter." in rig.provider.requests[2].body["instructions"]
    await waiting(first := rig.client.get_run(session))
    await schedule.trigger()

    async def has_skipped():
        return (await schedule.describe()).info.num_actions_skipped_overlap

    await eventually(has_skipped)
    await schedule.trigger(overlap=ScheduleOverlapPolicy.CANCEL_OTHER)
    with pytest.raises(RunError, match="cancelled"):
        await first.result()

    async def is_paused():
        return (await schedule.describe()).schedule.state.paused

    await eventually(is_paused)
    assert len(rig.provider.requests) == 4


async def test_a_mistake_in_a_schedule_is_refused_at_once(rig, name):
    handle = rig.client.agent("agent")
    await handle.schedule(name, "Report", cron=NEVER)
    for mistake, cause in [
        ({"cron": NEVER}, "exists already"),
        ({}, "one of cron, every and spec"),
        ({"cron": "daily"}, "five fields"),
        ({"cron": NEVER, "time_zone": "Mars/Olympus"}, "Mars/Olympus"),
        ({"every": 60}, "timedelta"),
        ({"spec": NEVER}, "pass a cron expression as cron"),
        ({"cron": NEVER, "policy": "skip"}, "SchedulePolicy"),
        ({"cron": NEVER, "options": {"temprature": 1}}, "temprature"),
        ({"cron": NEVER, "input": "x" * 300_000}, "limit is 256,000"),
    ]:
        with pytest.raises(PerdureError, match=cause):
            await handle.schedule(name, **mistake)


@pytest.mark.parametrize("kind", ["id", "session"])
async def test_a_delayed_run_shows_its_time_and_can_be_cancelled(rig, kind):
    handle = await rig.serve(lambda request: Reply("Hello"))
    named = {kind: rig.task_queue}
    late = await handle.start("Later", delay=timedelta(days=1), **named)
    status = await late.status()
    assert (status.state, status.waiting_for[:14]) == ("sleeping", "its start, at ")
    if kind == "session":
        await handle.run("Now", if_busy="reject", **named)
    await late.cancel()
    with pytest.raises(RunError, match="cancelled"):
        await late.result()

    soon = await handle.start("Soon", delay=timedelta(seconds=1), **named)
    assert (await soon.result()).text == "Hello"
    asked = [message.text for message in await soon.transcript() if message.role == "user"]
    assert asked == (["Now", "Soon"] if kind == "session" else ["Soon"])


async def test_a_message_that_is_sent_begins_a_delayed_run(rig):
    handle = await rig.serve([Reply(calls=[ToolCall("refund")])], agent(refund))
    run = await handle.start("Later", delay=timedelta(days=1))
    await run.send("Now")
    assert (await waiting(run)).pending_approvals


@pytest.mark.slow
async def test_the_command_line_manages_a_schedule(rig, name):
    async def perdure(*arguments):
        command = (sys.executable, "-m", "perdure", "schedule", *arguments)
        process = await create_subprocess_exec(*command, env=rig.env, stdout=PIPE, stderr=STDOUT)
        return (await process.communicate())[0].decode()

    handle = await rig.serve([Reply("Hello")])
    schedule = await handle.schedule(name, "Old", every=timedelta(days=3000))
    await schedule.pause()
    when = ("--cron", NEVER, "--time-zone", "Asia/Tokyo")
    await perdure("create", name, "agent", "New", *when, "--replace")
    assert await perdure("trigger", name) == f"Triggered {name}.\n"
    [run_id] = await ticks(schedule, 1)
    await (run := rig.client.get_run(run_id)).result()
    assert [message.text for message in await run.transcript()] == ["New", "Hello"]

    async def listed():
        return [row for row in json.loads(await perdure("list", "--json")) if row["id"] == name]

    assert (await eventually(listed))[0]["paused"]
    assert (await schedule.describe()).info.next_action_times[0].hour == 15
    assert await perdure("delete", name) == f"Deleted {name}.\n"
    assert "no schedule" in await perdure("pause", name)


@pytest.mark.slow
async def test_a_replaced_schedule_has_only_its_new_labels(rig, name):
    handle = await rig.serve(["Hello"])
    assert (await handle.run("Hi")).text == "Hello"  # The worker has registered the attributes.

    async def has(labels):
        described = await rig.temporal.get_schedule_handle(name).describe()
        both = (described, described.schedule.action)
        found = [list(each.typed_search_attributes.get(LABELS_ATTRIBUTE) or ()) for each in both]
        return found == [list(keywords_of(labels))] * 2

    for labels in ({"tenant": "old"}, {"tenant": "new"}, {}):
        await handle.schedule(name, "Go", cron=NEVER, labels=labels, replace=True)
        await eventually(partial(has, labels))
